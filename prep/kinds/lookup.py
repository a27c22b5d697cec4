"""Finding a field's kind, and checking a field's declaration."""

import re
from collections.abc import Iterable
from functools import cache

import numpy as np

from prep import fields
from prep.errors import PrepError
from prep.fields import Field
from prep.kinds import base, cameras, depths, maps, points

# In the order in which a page draws them.
_KINDS: dict[str, type[base.Kind]] = {
    "depth": depths.DenseDepth,
    "sparse_depth": depths.SparseDepth,
    "disparity": depths.Disparity,
    "mask": maps.Mask,
    "sky": maps.Sky,
    "pairs": points.PointPairs,
    "ordinal": depths.Ordinal,
    "sparse_ordinal": depths.SparseOrdinal,
    "flow": maps.Flow,
    "image": maps.Image,
    "image_file": maps.ImageFile,
    "right_image": maps.RightImage,
    "layer": maps.Layer,
    "normals": maps.Normals,
    "label": maps.Label,
    "intrinsics": cameras.Intrinsics,
    "right_intrinsics": cameras.RightIntrinsics,
    "distortion": cameras.Distortion,
    "pose": cameras.Pose,
    "relative_pose": cameras.RelativePose,
    "fundamental": cameras.Fundamental,
    "matches": points.Matches,
    "points": points.Points,
    "scalar": base.Scalar,
    "plain": base.Kind,
    "": base.Unknown,
}
NAMES = tuple(_KINDS)
_NAME = re.compile(r"(?!(id|split|ok|_.*|.*_shape)$)\w{1,100}")


def has_usual_name(field: Field) -> bool:
    """Whether a field's name tells what it holds. A `disparity` may be in pixels or not, and `points` in any frame."""
    return field.name in fields.STANDARD and not (field.name in ("disparity", "points") and field.per_pixel)


@cache
def of(field: Field) -> base.Kind:
    """The field's kind: the one that it names, or else that of its usual name. If it does not fit that, it has none."""
    name = field.kind or (fields.STANDARD[field.name] if has_usual_name(field) else fields.RGB_FILE).kind
    name = name if name in _KINDS and _KINDS[name].fits(field) else ""
    # The field itself where that is complete, as the cache finds an identical key sooner than an equal one.
    return _KINDS[name](field if field.kind == name else field.but(kind=name))


def declared(given: Iterable[Field], owner: str) -> tuple[Field, ...]:
    """The fields that a recipe or a pass declares, checked, and with their kinds filled in."""
    found: dict[str, Field] = {}
    for field in given:
        field = field.but(shape=tuple(field.shape), dtype=np.dtype(field.dtype).name)
        if not _NAME.fullmatch(field.name):
            problem = "its name must be one word, and not id, split, ok, _<word> or <word>_shape"
        elif field.kind not in _KINDS:
            problem = f"there is no kind {field.kind!r}. Choose from {', '.join(filter(None, NAMES))}"
        elif not all(axis in ("y", "x", "n") if isinstance(axis, str) else axis > 0 for axis in field.shape):
            problem = f'its shape {field.shape} may hold only "y", "x", "n" and lengths'
        elif field.kind and field.has_stray_axes:
            problem = 'the shape of a map starts with "y", "x", and has any channels last'
        elif not base.Kind.fits(field) or np.dtype(field.dtype).itemsize > 8:
            problem = f"{field.dtype} is no type of numbers that a store can hold"
        else:
            found[field.name] = of(field).field
            continue
        raise PrepError(f"{owner} cannot store `{field.name}`: {problem}.")
    return tuple(found.values())

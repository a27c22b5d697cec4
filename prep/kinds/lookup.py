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
    "pairs": points.Pairs,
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


@cache
def of(field: Field) -> base.Kind:
    """The field's kind. One that names none has the kind of the standard field of its name, if it fits that."""
    usual = fields.STANDARD.get(field.name, fields.RGB_FILE)
    if not field.kind and _KINDS[usual.kind].fits(field):
        field = field.but(kind=usual.kind)
    return _KINDS.get(field.kind, base.Unknown)(field)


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
        elif not _KINDS[field.kind].fits(field):
            problem = f"{field.dtype} {field.shape} does not suit the kind {field.kind or 'plain'}"
        else:
            found[field.name] = of(field).field
            continue
        raise PrepError(f"{owner} cannot store `{field.name}`: {problem}.")
    return tuple(found.values())

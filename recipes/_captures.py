"""What people's own captures need: frames of any size, maps of any size and unit, and takes of one place."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np

from prep.errors import Damaged, PrepError
from prep.fields import Array, Sample, Size
from prep.formats import images
from prep.geometry import resample
from prep.geometry.curves import Curve, known
from prep.places import BY_FOLDER
from prep.recipe import Note
from prep.source.scenes import SceneFiles, SceneFolders

_WHOLE_PIXELS = 1_300_000
_SATURATED, _FAR = 65535, 255
_NO_SURFACE = 1e9  # renderers give their background 1e10, or the largest number of its type


def tiling(sizes: Collection[Size]) -> tuple[Size, Size]:
    """The `tile` and `largest` for frames like these. Small frames of about one size are stored whole."""
    heights, widths = zip(*sizes or [(2048, 2048)], strict=True)
    whole = max(heights), max(widths)
    room = 1 << (2 * max(whole) - 1).bit_length()  # in steps, since another `largest` converts everything again
    is_whole = whole[0] * whole[1] <= min(_WHOLE_PIXELS, 1.25 * min(heights) * min(widths))
    return whole if is_whole else (256, 256), (room, room)


def with_depth(photo: Sample, depth: Array) -> Sample:
    """A sample of the photo and the map, which is brought to the photo's size without blending any values."""
    size = resample.size_of(photo["rgb"]) if "rgb" in photo else images.size(photo["rgb_file"].tobytes())
    if not resample.have_one_shape(size, resample.size_of(depth)):
        sizes = f"photo {size[1]}x{size[0]}, depth {depth.shape[1]}x{depth.shape[0]}"
        raise Damaged("photo and depth differ in shape, so one is cropped or turned", sizes)
    return photo | {"depth": resample.nearest(depth, size)}


def grouping(scenes: SceneFolders) -> Iterator[Note]:
    """Say which scenes have been taken for one place, since only their names tell."""
    takes = defaultdict[tuple[str, str], list[str]](list)
    for scene in sorted(scenes.paths):
        takes[BY_FOLDER.of(scene), scenes.split(scene)].append(scene)
    if several := sorted((-len(names), *key, names) for key, names in takes.items() if len(names) > 1):
        _, place, split, names = several[0]
        more = f" {len(several) - 1:,} more places have several scenes." * (len(several) > 1)
        yield Note(
            f"{len(names):,} scenes, such as {names[0]} and {names[1]}, count as the one place {place}, in {split}."
            f"{more} --splits moves any scene."
        )


def photo_sizes(photos: SceneFiles) -> set[Size]:
    """The sizes of the smallest and the largest file of each scene, which stand for all of its photos."""
    ordered, sizes = sorted(photos.items(), key=lambda each: (each[1].size, each[0])), set()
    for way in (ordered, ordered[::-1]):
        for file in {scene: file for (scene, _), file in way}.values():
            with suppress(Damaged):
                sizes.add(file.read(images.size))
    return sizes


def in_metres(values: Array, per_metre: float | None, file: str) -> Array:
    """A map of any type as float32 metres, NaN where unknown. One whose unit is in doubt stops the run."""
    if values.itemsize == 1:
        raise Damaged("depth has 8 bits, and so is a preview and no measurement", "", file)
    if values.dtype.kind != "f" and (per_metre or 0) < 1:
        raise PrepError(f"{file} holds whole numbers. Give --per-metre, their count to a metre: 1000 for millimetres.")
    if values.dtype == np.uint16:
        return Curve().encode_counts(values, per_metre or 1, _SATURATED)
    below = np.finfo(np.float16).max if values.dtype == np.float16 else _NO_SURFACE
    values = known(values if values.dtype == np.float32 else values.astype(float), below=float(below))
    values[values == _SATURATED] = np.nan
    far = 0 if per_metre else np.count_nonzero((some := values[::4, ::4]) > _FAR)
    if far and (far > np.count_nonzero(some <= _FAR) or not (some % 1 > 0).any()):
        raise PrepError(f"{file} has values like those of millimetres. Give --per-metre: 1000, or 1 for metres.")
    return Curve().encode(values / per_metre if per_metre else values)

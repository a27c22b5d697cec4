"""What the recipes for people's own captures share: frames of any size, and maps of another size than their photos."""

from collections.abc import Collection

from prep.errors import Damaged
from prep.fields import Array, Sample, Size
from prep.formats import images
from prep.geometry import resample

_WHOLE_PIXELS = 1_300_000


def tiling(sizes: Collection[Size]) -> tuple[Size, Size]:
    """The `tile` and `largest` for frames like these. Small frames of one size are stored whole."""
    longest = max((side for size in sizes for side in size), default=2048)
    [tile] = set(sizes) if len(set(sizes)) == 1 else [(256, 256)]
    room = 1 << (2 * longest - 1).bit_length()  # in steps, since another `largest` converts everything again
    return tile if tile[0] * tile[1] <= _WHOLE_PIXELS else (256, 256), (room, room)


def with_depth(photo: Sample, depth: Array) -> Sample:
    """A sample of the photo and the map, which is brought to the photo's size without blending any values."""
    size = resample.size_of(photo["rgb"]) if "rgb" in photo else images.size(photo["rgb_file"].tobytes())
    if not resample.have_one_shape(size, resample.size_of(depth)):
        sizes = f"photo {size[1]}x{size[0]}, depth {depth.shape[1]}x{depth.shape[0]}"
        raise Damaged("photo and depth differ in shape, so one is cropped or turned", sizes)
    return photo | {"depth": resample.nearest(depth, size)}

"""Fitting a photo to a depth map that was rendered for it: which way up it goes, and where it is blank."""

import cv2
import numpy as np

from prep.errors import Damaged
from prep.fields import Array
from prep.geometry.resample import fitted, nearest, size_of, smooth

_NEARLY_SQUARE = 1.05
_BLACK = 12  # JPEG leaves black at up to about this grey level
_RINGING = 3  # pixels beside a black area that are blended with it


def _turned(photo: Array, orientation: int) -> Array:
    """The photo as its EXIF orientation, 2 to 8, says to show it."""
    if orientation >= 5:
        photo = cv2.transpose(photo)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return photo if flip is None else cv2.flip(photo, flip)


def _portrait_and_landscape(a: Array, b: Array) -> bool:
    low, high = sorted(image.shape[1] / image.shape[0] for image in (a, b))
    return bool(low < 1 / _NEARLY_SQUARE and high > _NEARLY_SQUARE)


def _sky_roughness(photo: Array, sky: Array) -> float:
    """Mean contrast of the photo where the map has sky. Real sky is smooth, so the right way up scores lower."""
    size = fitted(size_of(sky), 256)
    contrast = np.abs(cv2.Laplacian(cv2.cvtColor(smooth(photo, size), cv2.COLOR_RGB2GRAY), cv2.CV_16S))
    where = nearest(sky, size)
    return float(contrast[where].mean()) if where.any() else 0.0


def upright(photo: Array, orientation: int, sky: Array) -> Array:
    """The photo, turned by its EXIF tag unless the map's shape or sky shows that the tag is stale."""
    choices = [_turned(photo, orientation), photo] if 2 <= orientation <= 8 else [photo]
    choices = [choice for choice in choices if not _portrait_and_landscape(choice, sky)]
    if not choices:
        sizes = f"photo {photo.shape[1]}x{photo.shape[0]}, depth {sky.shape[1]}x{sky.shape[0]}"
        raise Damaged("one of photo and depth is portrait and the other landscape", sizes)
    if len(choices) == 2 and _sky_roughness(choices[0], sky) > 1.5 * _sky_roughness(choices[1], sky):
        return choices[1]
    return choices[0]


def black_border(photo: Array) -> Array:
    """The black areas that touch the frame, which a warp leaves where it has no picture."""
    dark = (cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) <= _BLACK).view(np.uint8)
    framed = cv2.copyMakeBorder(dark, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=1)
    cv2.floodFill(framed, None, (0, 0), (2,), flags=8)
    blank = (framed[1:-1, 1:-1] == 2).view(np.uint8)
    return cv2.dilate(blank, np.ones((2 * _RINGING + 1,) * 2, np.uint8)).astype(bool)

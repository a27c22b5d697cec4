"""Ranges so pale with distance that the network takes them for sky."""

import cv2
import numpy as np

from prep.fields import Array
from prep.masks.scores import HAZY
from prep.masks.shot import Shot

_WINDOW = 1 / 8  # of the width
_NEARBY, _GAP = 5, 25  # columns
_STEP = 3  # rows averaged on each side of an edge
_ON, _ABOVE, _BELOW = range(-1, 2), range(-12, -4), range(3, 6)  # rows from the rendered skyline
_FAINTEST = 3.0  # grey levels
_CONTRAST = 2.0
_MOSTLY = 0.5
_MOST_CHANGE = 20.0  # grey levels


def faint_ranges(shot: Shot) -> Array:
    """Far ground that is seen as sky, though the photo has an edge along its rendered skyline.

    Cloud in front of a range does not follow its outline, and stays out.
    """
    photo, metres = shot.photo, shot.metres
    far = metres > HAZY
    top, columns = np.isfinite(metres).argmax(axis=0), np.arange(metres.shape[1])
    candidates = far[top, columns] & (top > _STEP - _ABOVE[0])
    if not (far & shot.pale & candidates).any():
        return np.zeros(metres.shape, bool)
    means = cv2.blur(photo.astype(np.float32), (1, _STEP), anchor=(0, 0))

    def edge(offsets: range, window: int) -> Array:
        rows = (top + np.array(offsets)[:, None] - np.array([0, _STEP])[:, None, None]).clip(0, len(means) - 1)
        below, above = means[rows, columns]
        # Averaged with its sign along the skyline, so that the texture of clouds cancels and an outline does not.
        return np.asarray(
            np.linalg.norm(cv2.blur((below - above) * candidates[:, None], (window, 1)), axis=2).max(axis=0)
        )

    window = int(_WINDOW * len(top)) | 1
    outline, clouds = edge(_ON, window), edge(_ABOVE, window)
    visible = candidates & (outline > np.maximum(_FAINTEST, _CONTRAST * clouds))
    # A summit in cloud gets no credit for the outline on either side of it, nor for the cloud's base below it.
    around: Array = np.maximum(outline / 3, edge(_BELOW, _NEARBY) / 2)
    visible &= edge(_ON, _NEARBY) > around.clip(min=_FAINTEST)
    # The texture of a cloud passes here and there, and a range for most of the way.
    visible &= cv2.blur(np.float32([visible]), (window, 1))[0] > _MOSTLY
    # Down to the first land that the network does see, or to a change of colour: what lies below may be fog.
    wide = cv2.blur(means, (int(_WINDOW * len(top) / 4) | 1, 1))
    changed = np.linalg.norm(wide - wide[(top + 1).clip(max=len(wide) - 1), columns], axis=2) > _MOST_CHANGE
    ended = np.logical_or.accumulate(np.isfinite(metres) & (changed | ~shot.pale), axis=0)
    # A short stretch of another colour is a snowfield or a cliff.
    found = cv2.morphologyEx((far & ~ended & visible).view(np.uint8), cv2.MORPH_CLOSE, np.ones((1, _GAP), np.uint8))
    return np.asarray(far & shot.pale & visible & found.view(bool))

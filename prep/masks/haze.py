"""Ranges so pale with distance that the network takes them for sky."""

import cv2
import numpy as np

from prep.fields import Array

HAZY = 20_000.0  # metres: a range beyond this may be lost
_WINDOW = 1 / 8  # of the width
_STEP = 3  # rows averaged on each side of an edge
_ON, _ABOVE = range(-1, 2), range(-12, -4)  # rows from the rendered skyline
_FAINTEST = 3.0  # grey levels
_CONTRAST = 2.0
_MOST_CHANGE = 20.0  # grey levels


def faint_ranges(photo: Array, metres: Array, seen_sky: Array) -> Array:
    """Far ground that is seen as sky, though the photo has an edge along its rendered skyline.

    Cloud in front of a range does not follow its outline, and stays out. All three maps are about 512 pixels wide.
    """
    far = metres > HAZY
    top, columns = np.isfinite(metres).argmax(axis=0), np.arange(metres.shape[1])
    candidates = far[top, columns] & (top > _STEP - _ABOVE[0])
    if not (far & seen_sky & candidates).any():
        return np.zeros(metres.shape, bool)
    means = cv2.blur(photo.astype(np.float32), (1, _STEP), anchor=(0, 0))

    def edge(offset: int) -> Array:
        below, above = (means[(top + offset - rows).clip(0, len(means) - 1), columns] for rows in (0, _STEP))
        # Averaged with its sign along the skyline, so that the texture of clouds cancels and an outline does not.
        along = cv2.blur(((below - above) * candidates[:, None])[None], (int(_WINDOW * len(top)) | 1, 1))
        return np.asarray(np.linalg.norm(along[0], axis=1))

    outline, clouds = (np.max([edge(offset) for offset in offsets], axis=0) for offsets in (_ON, _ABOVE))
    visible = candidates & (outline > np.maximum(_FAINTEST, _CONTRAST * clouds))
    # Down to the first land that the network does see, or to a change of colour: what lies below may be fog.
    wide = cv2.blur(means, (int(_WINDOW * len(top) / 4) | 1, 1))
    changed = np.linalg.norm(wide - wide[(top + 1).clip(max=len(wide) - 1), columns], axis=2) > _MOST_CHANGE
    ended = np.logical_or.accumulate(np.isfinite(metres) & (changed | ~seen_sky), axis=0)
    return np.asarray(far & ~ended & visible)

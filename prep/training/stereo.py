"""A transform that gives each stereo pair a fundamental matrix of its own."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from prep.errors import PrepError
from prep.fields import STEREO, Array, Size
from prep.geometry import cameras, epipolar
from prep.kinds.frame import Frame

_VIEWS = (("rgb", "intrinsics"), ("rgb_right", "intrinsics_right"))
_KNOWN = {"rgb", "intrinsics", "pose", *(field.name for field in STEREO)}


class RotateZoom:
    """Turn each camera of a pair about its own centre and zoom it, which is exact whatever the scene's depth.

    Each of a camera's three angles is drawn within `degrees` either way, and its zoom between the bounds of `zoom`.
    Both views are also enlarged just enough to fill the frame, since blank corners would give the rotation away.
    Matches that leave the frame are dropped.
    """

    def __init__(self, degrees: float = 2.0, zoom: Sequence[float] = (1.0, 1.1)) -> None:
        if not 0 <= degrees < 45:
            raise PrepError(f"`degrees` is from 0 to under 45, not {degrees!r}.")
        if not (isinstance(zoom, Sequence) and len(zoom) == 2 and 1 <= zoom[0] <= zoom[1] < math.inf):
            raise PrepError(f"`zoom` is a lowest and a highest factor, both 1 or more, not {zoom!r}.")
        self.degrees, self.zoom = degrees, zoom

    def __call__(self, frame: Frame, random: np.random.Generator) -> Frame:
        others = sorted(frame.arrays.keys() - {*_KNOWN, *frame.plain})
        frame.refuse([name for name in others if frame.kind(name).field.kind != "scalar"], self)
        old, (height, width) = frame.arrays, frame.size
        if not {"intrinsics", "intrinsics_right"} <= old.keys():
            raise PrepError("RotateZoom needs both cameras. Add `intrinsics` and `intrinsics_right` to the fields.")
        turns = [epipolar.rotation(angles) for angles in np.radians(random.uniform(-1, 1, (2, 3)) * self.degrees)]
        turned = [old[k] @ turn @ np.linalg.inv(old[k]) for (_, k), turn in zip(_VIEWS, turns, strict=True)]
        zooms = random.uniform(self.zoom[0], self.zoom[1], 2) * max(self._zoom_to_fill(h, frame.size) for h in turned)
        new, homographies = {}, []
        for (photo, k), homography, zoom in zip(_VIEWS, turned, zooms, strict=True):
            enlarge = cameras.intrinsics(zoom, zoom, (1 - zoom) * (width - 1) / 2, (1 - zoom) * (height - 1) / 2)
            homographies.append(enlarge @ homography)
            new[k] = enlarge @ old[k]
            if photo in old:
                new[photo] = cv2.warpPerspective(
                    old[photo], homographies[-1], (width, height), borderMode=cv2.BORDER_REPLICATE
                )
        if "fundamental" in old:
            new["fundamental"] = epipolar.warped(old["fundamental"], *homographies)
        if "matches" in old:
            new["matches"] = epipolar.within(epipolar.moved(old["matches"], *homographies), frame.size)
        left, right = (cameras.pose(turn, [0, 0, 0]) for turn in turns)
        if "relative_pose" in old:
            new["relative_pose"] = right @ old["relative_pose"] @ left.T
        if "pose" in old:
            new["pose"] = old["pose"] @ left.T
        return frame.but(new)

    def _zoom_to_fill(self, homography: Array, size: Size) -> float:
        """The least zoom about the middle, from 1, at which every pixel comes from inside the old frame."""
        x, y = size[1] - 1, size[0] - 1
        edges = np.array([[1, 0, 0], [-1, 0, x], [0, 1, 0], [0, -1, y]]) @ np.linalg.inv(homography)
        room = edges @ [x / 2, y / 2, 1]
        if room.min() <= 0:
            raise PrepError(f"A turn of {self.degrees:g} degrees leaves the camera's field of view. Lower `degrees`.")
        return max(1.0, float((np.abs(edges[:, :2]) @ [x / 2, y / 2] / room).max()))

"""The usual ways to misread a pose, and how to undo each."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from prep.checking.selection import Reader
from prep.fields import Array
from prep.geometry import axes, cameras

_AXES_NAMES = {"opengl": "OpenGL's", "ned": "north-east-down"}
_DIRECTIONS = ("world-to-camera", "camera-to-world")


def _reordered(shift: int, inverted: bool, pose: Array, applied: str = "opencv") -> Array:
    """The pose with its quaternion's parts rolled. The recipe may have `inverted` it since, and `applied` axes."""
    pose = axes.reposed(pose, axes.matrix(applied).T)
    pose = cameras.inverted(pose) if inverted else pose
    vector = cv2.Rodrigues(pose[:3, :3])[0].ravel()
    angle = float(np.linalg.norm(vector))
    wxyz = np.r_[np.cos(angle / 2), vector / 2 * np.sinc(angle / 2 / np.pi)]
    pose = cameras.pose(cameras.from_quaternion(np.roll(wxyz, shift).tolist()), pose[:3, 3])
    return axes.reposed(cameras.inverted(pose) if inverted else pose, axes.matrix(applied))


class Slip(NamedTuple):
    """A mistake in reading a pose, before any question of axes."""

    looks: str
    fix: str
    undo: Callable[[Array], Array]


_ORDERS = ((1, "x, y, z, w", "w, x, y, z"), (-1, "w, x, y, z", "x, y, z, w"))
AS_STORED = Slip("", "", lambda pose: pose)
INVERTED = Slip("world-to-camera", "Store cameras.inverted(pose)", cameras.inverted)
SLIPS = (
    AS_STORED,
    INVERTED,
    Slip("to have a transposed rotation", "Transpose the rotation", lambda p: cameras.pose(p[:3, :3].T, p[:3, 3])),
    *(
        Slip(
            f"to come from quaternions of the order {right}, read as {wrong}",
            f"Read the quaternion as {right}",
            partial(_reordered, shift, inverted, applied=applied),
        )
        for applied in ("opencv", *_AXES_NAMES)
        for inverted in (False, True)
        for shift, right, wrong in _ORDERS
    ),
)


class Convention(NamedTuple):
    """A slip, and the change that takes the camera's axes to OpenCV's."""

    slip: Slip
    change: Array

    @property
    def has_other_axes(self) -> bool:
        return bool(self.change.trace() < 3)

    @property
    def oddness(self) -> int:
        """How many unusual things it assumes."""
        mirrored_only = np.count_nonzero(self.change.diagonal() - 1) == 1
        usual_axes = axes.spelt(self.change) in axes.NAMED or mirrored_only
        return (self.slip is not AS_STORED) + (self.slip not in SLIPS[:2]) + self.has_other_axes + (not usual_axes)

    def looks(self) -> str:
        spelt, mirrored = axes.spelt(self.change), np.linalg.det(self.change) < 0
        other = f"to have {_AXES_NAMES[spelt]} camera axes" if spelt in _AXES_NAMES else ""
        other = other or f"to have the {'mirrored ' * bool(mirrored)}camera axes {spelt}"
        return ", and ".join(filter(None, [self.slip.looks, other * self.has_other_axes]))

    def fix(self, reader: Reader) -> str:
        other = f'Store axes.reposed(pose, axes.matrix("{axes.spelt(self.change)}"))' * self.has_other_axes
        change = f"{'. Then: '.join(filter(None, [self.slip.fix, other]))}, in the recipe's `convert`."
        given, options = reader.origin.options, dict[str, object]()
        if self.slip is INVERTED and (given.get("pose") in _DIRECTIONS or "world_to_camera" in given):
            if "world_to_camera" in given:
                options["world_to_camera"] = not given["world_to_camera"]
            else:
                options["pose"] = _DIRECTIONS[given["pose"] == _DIRECTIONS[0]]
            # Inverting has moved any axes that were given to the world's side, where they do nothing.
            if self.has_other_axes or given.get("pose_axes") not in (None, "opencv"):
                options["pose_axes"] = axes.spelt(self.change)
        elif self.slip is not AS_STORED:
            return change
        elif self.has_other_axes:
            options["pose_axes"] = reader.axes_after("pose_axes", self.change)
        return reader.advice(change, **options)


@cache
def every() -> list[Convention]:
    """In the order of `transforms`. The stored one is the first."""
    return [Convention(slip, change) for slip in SLIPS for change in axes.every()]


def transforms(first: Array, second: Array) -> Array:
    """The transform from one camera's frame to another's, under `every` convention."""
    changes = np.tile(np.eye(4), (len(axes.every()), 1, 1))
    changes[:, :3, :3] = axes.every()
    between = np.array([np.linalg.solve(slip.undo(second), slip.undo(first)) for slip in SLIPS])
    return np.asarray((changes @ between[:, None] @ changes.transpose(0, 2, 1)).reshape(-1, 4, 4))

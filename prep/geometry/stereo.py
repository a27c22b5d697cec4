"""A calibrated pair of pinhole cameras, and depth from its disparity."""

from dataclasses import dataclass

import numpy as np

from prep.errors import Damaged
from prep.fields import Array, Sample
from prep.geometry import cameras, epipolar
from prep.geometry.curves import known


def depth_from_disparity(disparity: Array, focal: float, baseline: float, offset: float = 0.0) -> Array:
    """Turn disparity, x left - x right in pixels, into z in the baseline's unit. NaN unless z is finite and positive.

    `offset` is the right principal point's x less the left one's, which Middlebury's files call doffs.
    """
    return np.asarray(focal * baseline / known(np.asarray(disparity, np.float64) + offset))


def disparity_from_depth(depth: Array, focal: float, baseline: float, offset: float = 0.0) -> Array:
    """The inverse of `depth_from_disparity`. NaN unless the depth is finite and positive."""
    return np.asarray(focal * baseline / known(np.asarray(depth, np.float64)) - offset)


@dataclass(frozen=True)
class Rig:
    """A calibrated stereo pair: both intrinsics, and the 4x4 transform from the left camera's frame to the right's."""

    left: Array
    right: Array
    relative_pose: Array

    def __post_init__(self) -> None:
        if not self.relative_pose[0, 3] < 0:
            raise Damaged("calibration does not put the right camera to the right of the left one")

    @classmethod
    def rectified(cls, left: Array, right: Array) -> "Rig":
        """The rig of two 3x4 projection matrices K [I | t]."""
        (k1, t1), (k2, t2) = split_projection(left), split_projection(right)
        return cls(k1, k2, cameras.pose(np.eye(3), t2 - t1))

    def fields(self) -> Sample:
        """Both intrinsics, the relative pose and the fundamental matrix, under the names that a sample has for them."""
        return {
            "intrinsics": self.left,
            "intrinsics_right": self.right,
            "relative_pose": self.relative_pose,
            "fundamental": epipolar.from_calibration(self.left, self.right, self.relative_pose),
        }

    def depth(self, disparity: Array) -> Array:
        """The left view's z, for a rectified pair."""
        offset = self.right[0, 2] - self.left[0, 2]
        return depth_from_disparity(disparity, self.left[0, 0], -self.relative_pose[0, 3], offset)


def split_projection(projection: Array) -> tuple[Array, Array]:
    """The K and the t of a 3x4 matrix K [I | t]."""
    k = cameras.checked(projection[:, :3])
    return k, cameras.product(epipolar.inverse(k), projection[:, 3:])[:, 0]

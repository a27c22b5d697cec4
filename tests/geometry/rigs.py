"""A stereo rig with nothing special about it, and exact correspondences, made without the code under test."""

import cv2
import numpy as np

from prep.geometry.stereo import Rig

SIZE = (120, 200)
LEFT = np.array([[150.0, 0, 97], [0, 146, 55], [0, 0, 1]])
RIGHT = np.array([[141.0, 0, 104], [0, 139, 63], [0, 0, 1]])


def motion(turn, shift):
    return np.vstack([np.column_stack([cv2.Rodrigues(np.array(turn, float))[0], shift]), [0, 0, 0, 1]])


RIG = Rig(LEFT, RIGHT, motion([0.02, -0.03, 0.04], [-0.5, 0.02, -0.01]))


def points(count=200, seed=0):
    """In the left camera's frame, 5 to 60 m ahead and in view of both."""
    x, y, z = np.random.default_rng(seed).uniform([-0.45, -0.25, 5], [0.45, 0.25, 60], (count, 3)).T
    return np.column_stack([x * z, y * z, z])


def project(k, points):
    image = points @ k.T
    return image[:, :2] / image[:, 2:]


def seen(sample, points):
    """Where the sample's cameras see points of the left one's frame, as matches."""
    rotation, shift = sample["relative_pose"][:3, :3], sample["relative_pose"][:3, 3]
    sides = project(sample["intrinsics"], points), project(sample["intrinsics_right"], points @ rotation.T + shift)
    return np.hstack(sides)


def spots(centres, size=SIZE):
    """A photo with a small red blur at each centre."""
    y, x = np.mgrid[: size[0], : size[1]]
    light = sum(np.exp(-((x - u) ** 2 + (y - v) ** 2) / 4.5) for u, v in centres)
    return np.rint(light[..., None] * [250, 100, 0]).astype(np.uint8)


def assert_spots_at(photo, centres, tolerance=0.1):
    y, x = np.mgrid[: photo.shape[0], : photo.shape[1]]
    assert len(centres)
    for u, v in centres:
        weights = photo[..., 0] * (np.hypot(x - u, y - v) < 9)
        found = np.average(x, weights=weights), np.average(y, weights=weights)
        np.testing.assert_allclose(found, (u, v), atol=tolerance)


# Far enough apart that their spots never touch.
LANDMARKS = np.array([[-2.4, -1.1, 8], [3.3, 1.6, 10], [0.2, 0.1, 20], [-1.5, 1.0, 6], [8.0, -4.5, 30]])

"""Cameras with OpenCV's axes, in a world with x east, y north and z up. Vectors lie along the first axis."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from prep.fields import Array, Size

Triple = tuple[float, float, float]
Lens = Callable[[Array, Array], tuple[Array, Array]]
"""From (pixel - principal point) / focal length to the ray's x / z and y / z."""


def sin(angle: float) -> float:
    """The sine, rounded because maths libraries differ in the last bit."""
    return round(math.sin(angle), 9)


def cos(angle: float) -> float:
    return sin(angle + math.pi / 2)


def focal_length(width: int, view: float) -> float:
    """The focal length at which `width` pixels span the angle `view`."""
    return width / 2 * cos(view / 2) / sin(view / 2)


def tan_ratio(square: Array) -> Array:
    """tan(a) / a from a * a, by Lambert's continued fraction."""
    return 1 / (1 - square / (3 - square / (5 - square / (7 - square / (9 - square / 11)))))


def dot(a: Array, b: Array) -> Array:
    total: Array = a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
    return total


def matmul(matrix: Array, vectors: Array) -> Array:
    """The matrix product, in a fixed order of operations, which BLAS does not have."""
    return np.stack([dot(row, vectors) for row in matrix.astype(vectors.dtype)])


def unit(vectors: Array) -> Array:
    return vectors / np.sqrt(dot(vectors, vectors))


def constant(vector: Triple | Array) -> Array:
    """One vector or colour, shaped to combine with a picture of them."""
    return np.array(vector, np.float32)[:, None, None]


def turn(right: float, up: float, roll: float) -> Array:
    """The axes of a camera turned right, then up, then counter-clockwise, in the frame that it had before."""
    (a, b), (c, d), (e, f) = ((cos(angle), sin(angle)) for angle in (right, up, roll))
    pan = np.array([[a, 0, b], [0, 1, 0], [-b, 0, a]])
    tilt = np.array([[1, 0, 0], [0, c, -d], [0, d, c]])
    return matmul(pan, matmul(tilt, np.array([[e, f, 0], [-f, e, 0], [0, 0, 1]])))


def quaternion(rotation: Array) -> Array:
    """A rotation matrix as w, x, y, z."""
    (a, b, c), (d, e, f), (g, h, i) = rotation
    products = [
        [1 + a + e + i, h - f, c - g, d - b],
        [h - f, 1 + a - e - i, b + d, c + g],
        [c - g, b + d, 1 - a + e - i, f + h],
        [d - b, c + g, f + h, 1 - a - e + i],
    ]
    best = max(range(4), key=lambda k: products[k][k])
    return np.array([product / (2 * math.sqrt(products[best][best])) for product in products[best]])


@dataclass(frozen=True)
class Viewpoint:
    """A place, a compass heading, a pitch (up) and a roll (counter-clockwise), in metres and radians."""

    centre: Triple
    heading: float = 0.0
    pitch: float = 0.0
    roll: float = 0.0


@dataclass(frozen=True)
class Camera:
    size: Size
    fx: float
    fy: float
    cx: float
    cy: float
    lens: Lens | None = None
    rotation: Array = field(default_factory=lambda: np.eye(3))
    """The rotation from camera to world."""
    centre: Array = field(default_factory=lambda: np.zeros(3))

    @staticmethod
    def centred(size: Size, focal: float, lens: Lens | None = None) -> "Camera":
        return Camera(size, focal, focal, (size[1] - 1) / 2, (size[0] - 1) / 2, lens)

    def at(self, pose: Viewpoint) -> "Camera":
        north = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
        rotation = matmul(north, turn(pose.heading, pose.pitch, pose.roll))
        return replace(self, rotation=rotation, centre=np.array(pose.centre))

    def shifted(self, offset: Triple | Array) -> "Camera":
        """This camera, moved along its own axes."""
        return replace(self, centre=self.centre + matmul(self.rotation, np.array(offset, np.float64)))

    def resized(self, size: Size) -> "Camera":
        y, x = size[0] / self.size[0], size[1] / self.size[1]
        cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return replace(self, size=size, fx=self.fx * x, fy=self.fy * y, cx=cx, cy=cy)

    @property
    def intrinsics(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def extrinsics(self) -> Array:
        """[R | t], from world to camera."""
        return np.column_stack([self.rotation.T, -matmul(self.rotation.T, self.centre)])

    def rays(self, rows: range | None = None) -> Array:
        """Each pixel's ray in the camera's frame, with z = 1."""
        u = ((np.arange(self.size[1]) - self.cx) / self.fx).astype(np.float32)
        v = ((np.array(rows or range(self.size[0]))[:, None] - self.cy) / self.fy).astype(np.float32)
        x, y = self.lens(u, v) if self.lens else (u, v)
        return np.stack(np.broadcast_arrays(x, y, np.float32(1)))

    def flow(self, depth: Array, other: "Camera") -> tuple[Array, Array]:
        """How far each pixel moves on the way to the pinhole camera `other`, and its depth there. Sky is infinite."""
        rays = self.rays().astype(np.float64)
        shift = matmul(other.rotation.T, self.centre - other.centre)[:, None, None]
        x, y, z = matmul(matmul(other.rotation.T, self.rotation), rays) + shift / depth
        rows, columns = np.indices(self.size)
        moves = [other.fx * x / z + other.cx - columns, other.fy * y / z + other.cy - rows]
        return np.stack(moves, axis=-1).astype(np.float32), z * depth

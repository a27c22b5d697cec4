"""Mountains around a valley at the origin: a height for every place, and what grows on it."""

import math
from dataclasses import dataclass

import numpy as np

from prep.demo.camera import Camera, Triple, constant, matmul, unit
from prep.demo.noise import fractal, mix, ramp
from prep.fields import Array

VALLEY_FLOOR = 900.0
"""Metres above the sea."""
STEPS = 256
DISTANCES = (80 * np.cumprod(np.full(STEPS, 1.026))).astype(np.float32)


@dataclass(frozen=True)
class Terrain:
    offset: tuple[float, float]
    relief: float
    valley: float
    treeline: float
    snowline: float
    grass: Triple
    rock: Triple

    def height(self, x: Array, y: Array, footprint: Array | None = None) -> Array:
        u, v = x + self.offset[0], y + self.offset[1]
        peaks = fractal(u, v, 64, footprint, ridged=True) + 0.75
        crags = fractal(0.8 * u + 0.6 * v, 0.8 * v - 0.6 * u, 7, footprint, ridged=True)
        away = (x * x + y * y) / (self.valley * self.valley)
        height: Array = (peaks + crags * (0.02 + 0.03 * peaks)) * (self.relief * (away + 0.25) / (away + 1))
        return height

    def normal(self, point: Array, footprint: Array) -> Array:
        (x, y, _), step = point, np.maximum(footprint, 4)
        here = self.height(x, y, footprint)
        return unit(
            np.stack([here - self.height(x + step, y, footprint), here - self.height(x, y + step, footprint), step])
        )

    def cover(self, point: Array, normal: Array, footprint: Array) -> tuple[Array, Array]:
        """The albedo, and the land cover: 0 for grassland, 1 for forest, 2 for bare rock and 3 for glacier."""
        x, y, z = point
        patches, grain = fractal(x, y + z, 11, footprint), fractal(y + z, x - z, 1.3, footprint)
        altitude, flatness = z + patches * 170, normal[2] + grain * 0.05
        forest = ramp(altitude + patches * 250, self.treeline + 40, self.treeline - 40)
        rock = np.maximum(ramp(flatness, 0.76, 0.68), ramp(altitude, self.snowline - 350, self.snowline - 100))
        snow = ramp(altitude + (flatness - 0.8) * 1700, self.snowline - 50, self.snowline + 50)
        albedo = mix(constant(self.grass), constant((0.13, 0.22, 0.13)), forest)
        albedo = mix(albedo, constant(self.rock), rock) * (1 + grain * (0.16 + 0.2 * forest) + patches * 0.1)
        label = np.select([snow > 0.5, rock > 0.5, forest > 0.5], [3, 2, 1], 0)
        return mix(albedo, constant((0.9, 0.92, 0.95)), snow), label


class Horizon:
    """The terrain's profiles along a fan of bearings, a pixel apart, so that a ray needs only a binary search."""

    def __init__(self, terrain: Terrain, camera: Camera) -> None:
        east, north, _ = camera.rotation[:, 2]
        self.axes = np.array([[north, -east, 0], [east, north, 0], [0, 0, 0]]) / math.sqrt(east * east + north * north)
        self.axes[2, 2] = 1
        edges = camera.rays(range(0, camera.size[0], max(camera.size[0] - 1, 1)))
        right, forward, _ = matmul(matmul(self.axes, camera.rotation), edges)
        self.first, self.last = (right / forward).min(), (right / forward).max()
        self.count = camera.size[1] + 1
        bearings = mix(self.first, self.last, np.arange(self.count, dtype=np.float32)[:, None] / (self.count - 1))
        fan = np.stack(np.broadcast_arrays(bearings * DISTANCES, DISTANCES, np.float32(0)))
        x, y, z = matmul(self.axes.T, fan) + constant(camera.centre)
        self.slopes = (terrain.height(x, y) - z) / DISTANCES
        self.highest = np.maximum.accumulate(self.slopes, axis=1)

    def trace(self, direction: Array) -> Array:
        right, forward, up = matmul(self.axes, direction)
        slope = up / forward
        start = np.rint(ramp(right / forward, self.first, self.last) * (self.count - 1)).astype(np.intp) * STEPS
        before = start.copy()
        for bit in reversed(range(STEPS.bit_length() - 1)):
            before += (self.highest.take(before + (1 << bit)) < slope) << bit
        step = np.minimum(before - start, STEPS - 2)
        near, far = DISTANCES.take(step), DISTANCES.take(step + 1)
        above = np.maximum(slope - self.slopes.take(start + step), 1e-9) * near
        below = np.abs(self.slopes.take(start + step + 1) - slope) * far
        return np.asarray(
            np.where(before - start == STEPS - 1, np.inf, mix(near, far, above / (above + below)) / forward)
        )

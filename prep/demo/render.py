"""The ray caster. It works on strips of rows, which stay in the cache and bound the memory that a large frame takes."""

from functools import cached_property

import numpy as np

from prep.demo.camera import Camera, constant, dot, matmul
from prep.demo.noise import Random, fractal, mix, ramp, white_noise
from prep.demo.scenes import Scene
from prep.demo.terrain import Horizon
from prep.fields import Array

STRIP_PIXELS = 30_000


def eight_bit(colour: Array) -> Array:
    return np.asarray(np.clip(colour * 255 + 0.5, 0, 255), np.uint8)


class Strip:
    """Some rows of a view. Each layer is worked out when it is first asked for."""

    def __init__(self, scene: Scene, camera: Camera, horizon: Horizon | None, rows: range) -> None:
        self.scene, self.camera, self.rows = scene, camera, rows
        rays = camera.rays(rows)
        self.direction = matmul(camera.rotation, rays)
        self.stretch = np.sqrt(dot(rays, rays))
        self.depth = horizon.trace(self.direction) if horizon else np.full(rays.shape[1:], np.inf, np.float32)
        """z in the camera's frame; infinite for the sky."""
        self.solid = np.full(self.depth.shape, -1)
        """The index into the scene's parts; -1 for terrain and sky."""
        if scene.parts:
            self.solid = scene.solids.trace(camera, rays, self.direction, self.depth)
        self.sky = np.isinf(self.depth)
        self.distance = self.depth * self.stretch

    @cached_property
    def _surface(self) -> tuple[Array, Array, Array, Array]:
        """Normal, albedo, the share of sunlight, and land cover."""
        scene, depth = self.scene, np.where(self.sky, 1, self.depth)
        point, footprint = constant(self.camera.centre) + self.direction * depth, depth / float(self.camera.fx)

        def solids(index: Array, point: Array, direction: Array, footprint: Array) -> tuple[Array, Array]:
            normal = scene.solids.normal(index, point)
            slant = np.sqrt(np.clip(np.abs(dot(normal, direction)), 0.02, 1))
            return normal, scene.solids.albedo(index, point, normal, footprint / slant)

        if not scene.terrain:
            normal, albedo = solids(self.solid, point, self.direction, footprint)
            return normal, albedo, scene.shadows.sunlit(point, normal), np.zeros_like(self.solid)
        normal = scene.terrain.normal(point, footprint)
        albedo, cover = scene.terrain.cover(point, normal, footprint)
        if (near := self.solid >= 0).any():
            normal[:, near], albedo[:, near] = solids(
                self.solid[near], point[:, near], self.direction[:, near], footprint[near]
            )
        return normal, albedo, np.ones_like(depth), cover

    @property
    def normal(self) -> Array:
        """The surface's normal in the world's frame; zero for the sky."""
        return np.where(self.sky, 0, self._surface[0])

    @property
    def albedo(self) -> Array:
        return np.where(self.sky, 0, np.clip(self._surface[1], 0, 1))

    @property
    def cover(self) -> Array:
        return np.where(self.sky, -1, self._surface[3])

    @property
    def shading(self) -> Array:
        (normal, _, sunlit, _), light = self._surface, self.scene.light
        direct = np.maximum(dot(normal, constant(self.scene.sun)), 0) * sunlit
        diffuse = 0.86 + dot(normal, constant((0.05, -0.06, 0.14)))
        return np.asarray(np.where(self.sky, 0, constant(light.ambient) * diffuse + constant(light.sun) * direct))

    @cached_property
    def clean(self) -> Array:
        """Albedo times shading, under the sky."""
        colour: Array = self.albedo * self.shading
        if self.sky.any():
            light, (east, north, up) = self.scene.light, (self.direction / self.stretch)[:, None, self.sky]
            up = np.maximum(up, 0)
            blue = mix(constant(light.horizon), constant(light.zenith), up / (up + 0.22) * 1.2)
            u, v = east / (up + 0.15) + self.scene.haze, north / (up + 0.15) + self.scene.sun[0] * 99
            billows = fractal(u, v, 0.02, np.full_like(u, 0.04)) + fractal(v, u, 0.11) * 0.7 + light.cloud
            white = (constant(light.horizon) + 1.4 * max(light.horizon)) * 0.44 - ramp(billows, 0.8, 2.5) * 0.2
            colour[:, self.sky] = mix(blue, white, ramp(billows, 0.3, 1.3) * ramp(up, 0, 0.15))[:, 0]
        return colour

    @property
    def photo(self) -> Array:
        """The clean colours with haze and a sensor's noise, in eight bits."""
        distance = np.where(self.sky, 0, self.distance)
        air = mix(constant(self.scene.light.horizon), constant(self.scene.light.zenith), 0.25)
        seed = Random(*(round(value * 1e4) for value in self.camera.centre.tolist())).below(1 << 30)
        grain = white_noise(distance.shape, seed, self.rows.start) * constant((1, 37, 1369))
        grain = (grain - np.floor(grain) - 0.5) * (3.5 / 255)
        return eight_bit(mix(self.clean, air, distance / (distance + self.scene.haze)) + grain)


def render(scene: Scene, camera: Camera, *layers: str) -> list[Array]:
    """The named attributes of `Strip` for a whole frame, with colours and vectors along the last axis."""
    height, width = camera.size
    horizon = Horizon(scene.terrain, camera) if scene.terrain else None
    strips = -(-height * width // STRIP_PIXELS)
    step = -(-height // strips)
    frames: dict[str, Array] = {}
    for top in range(0, height, step):
        strip = Strip(scene, camera, horizon, range(top, min(top + step, height)))
        for layer in layers:
            part = getattr(strip, layer)
            if not top:
                frames[layer] = np.empty((height, width, *part.shape[:-2]), part.dtype)
            planes = np.atleast_3d(frames[layer])[top : top + step]
            for channel, plane in enumerate(part.reshape(-1, *part.shape[-2:])):
                planes[..., channel] = plane
    return list(frames.values())

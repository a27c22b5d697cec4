"""Boxes and ellipsoids along the world's axes: where rays meet them, their normals, their paint and their shadows."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from prep.demo.camera import Camera, Triple, constant, dot, matmul, unit
from prep.demo.noise import fractal, hashed, mix
from prep.fields import Array

CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)), np.float32).T
SHADOW_SIDE = 256


class Finish(NamedTuple):
    """A mottled surface of cells (bricks, boards, panes) with joints between them. Lengths are in metres."""

    mottle: float
    width: float = 1000.0
    height: float = 1000.0
    joint: float = 0.0
    stagger: float = 0.0
    variety: float = 0.0


class Solid(NamedTuple):
    kind: str
    thing: int
    """The object's number, which its parts share."""
    centre: Triple
    half: Triple
    rounded: bool
    colour: Triple
    joint_colour: Triple
    finish: Finish


def _overlaps(values: Array, axis: int, low: Array, high: Array) -> tuple[list[int], list[int]]:
    """For each range from `low` to `high`, the first and one past the last line of `values` that reaches into it."""
    inside = (values.max(axis) >= low[:, None]) & (values.min(axis) <= high[:, None])
    return inside.argmax(1).tolist(), ((inside.shape[1] - inside[:, ::-1].argmax(1)) * inside.any(1)).tolist()


class Solids:
    """A scene's solids, as tables with one column for each."""

    def __init__(self, solids: list[Solid]) -> None:
        def table(name: str) -> Array:
            return np.ascontiguousarray(np.array([getattr(solid, name) for solid in solids], np.float32).T)

        self.centre, self.half, self.rounded = table("centre"), table("half"), table("rounded") > 0
        self.colour, self.joint_colour, self.finish = table("colour"), table("joint_colour"), table("finish")
        self.corners = self.centre[:, None] + self.half[:, None] * CORNERS[:, :, None]

    def windows(self, x: Array, y: Array, low: Array, high: Array) -> Iterator[tuple[int, slice, slice]]:
        """The part of a picture with coordinates x, y that each solid can cover, given its bounds in them."""
        bounds = zip(*_overlaps(y, 1, low[1], high[1]), *_overlaps(x, 0, low[0], high[0]), strict=True)
        for index, (top, bottom, left, right) in enumerate(bounds):
            if bottom and right:
                yield index, slice(top, bottom), slice(left, right)

    def meet(self, index: int, origin: Array, direction: Array) -> Array:
        """How many times `direction` from `origin` a solid begins; infinity for a miss."""
        half = self.half[:, index, None, None]
        offset = self.centre[:, index, None, None] - origin
        if self.rounded[index]:
            offset, direction = offset / half, direction / half
            square = dot(direction, direction)
            middle = dot(offset, direction) / square
            closest = direction * middle - offset
            inside = 1 - dot(closest, closest)
            enter, hit = middle - np.sqrt(np.abs(inside) / square), inside > 0
        else:
            low, high = (offset - half) / direction, (offset + half) / direction
            enter = np.minimum(low, high).max(0)
            hit = enter <= np.maximum(low, high).min(0)
        return np.asarray(np.where(hit & (enter > 0), enter, np.inf))

    def trace(self, camera: Camera, rays: Array, direction: Array, depth: Array) -> Array:
        """Lower `depth` wherever a solid is nearer. Returns the solid of each pixel, or -1."""
        seen = matmul(camera.rotation.T, self.corners - constant(camera.centre))
        flat, far = seen[:2] / np.maximum(seen[2], 1e-6), np.maximum(seen[2].max(0), 1e-6)
        ahead, least, most = seen[2].min(0) > 0, seen[:2].min(1), seen[:2].max(1)
        # A solid that reaches behind the camera has no bound on a side where it has a corner.
        low = np.where(ahead, flat.min(1), np.where(least > 0, least / far, -np.inf))
        high = np.where(ahead, flat.max(1), np.where(most < 0, most / far, np.inf))
        low[:, far <= 1e-6] = np.inf
        solid, origin = np.full(depth.shape, -1, np.intp), constant(camera.centre)
        direction = np.where(direction == 0, 1e-12, direction)
        for index, rows, columns in self.windows(rays[0], rays[1], low, high):
            distance = self.meet(index, origin, direction[:, rows, columns])
            nearer = distance < depth[rows, columns]
            np.copyto(depth[rows, columns], distance, where=nearer)
            np.copyto(solid[rows, columns], index, where=nearer)
        return solid

    def normal(self, solid: Array, point: Array) -> Array:
        half = self.half.take(solid, 1)
        local = (point - self.centre.take(solid, 1)) / half
        reach = np.abs(local)
        outward = local * ((reach == reach.max(0)) | self.rounded.take(solid))
        return unit(outward / half + 1e-12)

    def albedo(self, solid: Array, point: Array, normal: Array, footprint: Array) -> Array:
        mottle, width, height, joint, stagger, variety = self.finish.take(solid, 1)
        x, y, z = point - (self.centre - self.half).take(solid, 1)
        facing = np.abs(normal)
        level = facing[2] > 0.7
        u, v = np.where(level | (facing[1] > facing[0]), x, y), np.where(level, y, z)
        row = np.floor(v / height)
        along = u / width + row * stagger
        column = np.floor(along)
        inset = np.minimum(
            (0.5 - np.abs(along - column - 0.5)) * width, (0.5 - np.abs(v / height - row - 0.5)) * height
        )
        # Cells that are smaller than a pixel fade to their mean colour.
        sharp = np.clip(np.minimum(width, height) / footprint - 1, 0, 1)
        mean = (1 - 2 * joint / width) * (1 - 2 * joint / height)
        cell = mix(mean, np.clip((inset - joint) / footprint + 0.5, 0, 1), sharp * (joint > 0))
        number = solid.astype(np.float32)
        tint = 1 + (hashed(column + number * 97, row) - 0.5) * variety * sharp
        u, v = u + number * 1.37, v + number * 2.91
        stains = fractal(u, v, 0.009, footprint) + fractal(v + u / 2, u - v / 2, 0.11, footprint) * 0.6
        paint: Array = mix(self.joint_colour.take(solid, 1), self.colour.take(solid, 1) * tint, cell)
        paint *= 1 + stains * mottle
        return paint


class Shadows:
    """A shadow map: the height at which each sunbeam is stopped, on a grid of where they would meet z = 0."""

    def __init__(self, solids: Solids, casting: Array, sun: Triple) -> None:
        self.slant = constant(sun) / np.float32(sun[2])
        feet = (solids.corners - solids.corners[2] * self.slant)[:2]
        low, high = np.where(casting, feet.min(1), np.inf), np.where(casting, feet.max(1), -np.inf)
        self.step = ((high.max(1) - low.min(1)) / (SHADOW_SIDE - 5))[:, None, None]
        self.start = low.min(1)[:, None, None] - 2 * self.step
        x, y = np.indices((SHADOW_SIDE, SHADOW_SIDE), np.float32)[::-1] * self.step + self.start
        ceiling = solids.corners[2].max() + 1
        origin = np.stack([x, y, 0 * x]) + self.slant * ceiling
        self.heights = np.full(x.shape, -np.inf, np.float32)
        for index, rows, columns in solids.windows(x, y, low, high):
            part = self.heights[rows, columns]
            np.maximum(part, ceiling - solids.meet(index, origin[:, rows, columns], -self.slant), out=part)

    def sunlit(self, point: Array, normal: Array) -> Array:
        # Stepping off the surface keeps it from shadowing itself between the grid's lines.
        point = point + normal * (self.step.max() * 1.5)
        place = np.clip(((point - point[2] * self.slant)[:2] - self.start) / self.step, 0, SHADOW_SIDE - 2)
        cell = np.floor(place)
        index, (across, down) = (cell[1] * SHADOW_SIDE + cell[0]).astype(np.intp), place - cell
        a, b, c, d = (
            (self.heights.ravel()[skip:].take(index) < point[2]).astype(np.float32)
            for skip in (0, 1, SHADOW_SIDE, SHADOW_SIDE + 1)
        )
        return mix(mix(a, b, across), mix(c, d, across), down)

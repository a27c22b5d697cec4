"""Four kinds of place, each built anew from a stream of random numbers, with its light and a path for the camera."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from prep.demo.camera import Triple, Viewpoint, cos, sin
from prep.demo.noise import Random
from prep.demo.solids import Finish, Shadows, Solid, Solids
from prep.demo.terrain import Terrain
from prep.fields import Array

Span = tuple[float, float]
PLASTER, PAINT, CLOTH, STONE, LEAVES = Finish(0.05), Finish(0.07), Finish(0.13), Finish(0.2), Finish(0.42)
BOARDS = Finish(0.12, 1.3, 0.14, 0.003, 0.37, 0.3)
TILES = Finish(0.1, 0.45, 0.45, 0.008, 0.0, 0.2)
BRICKS = Finish(0.15, 0.42, 0.17, 0.012, 0.5, 0.45)
BOOKS = Finish(0.1, 0.06, 0.36, 0.008, 0.31, 1.3)
BLOSSOM = Finish(0.35, 0.13, 0.12, 0.025, 0.4, 0.8)
SLABS = Finish(0.16, 0.7, 0.7, 0.015, 0.5, 0.35)
BRICK_RED, GREEN = (0.66, 0.4, 0.3), (0.2, 0.37, 0.16)
WOOD, DARK, WHITE = (0.55, 0.38, 0.23), (0.14, 0.14, 0.16), (0.9, 0.89, 0.85)
BRIGHT = ((0.7, 0.2, 0.17), (0.2, 0.34, 0.58), (0.82, 0.66, 0.25), (0.24, 0.47, 0.42), (0.5, 0.5, 0.54), WHITE)
PALE = ((0.86, 0.8, 0.68), (0.74, 0.8, 0.82), (0.82, 0.66, 0.55), (0.77, 0.81, 0.7), (0.85, 0.84, 0.81))
SHELL = ("floor", "wall", "ceiling", "grass", "road", "pavement", "marking")
"""Kinds that cast no shadow: a room is lit through its walls."""


class Light(NamedTuple):
    sun: Triple
    ambient: Triple
    zenith: Triple
    horizon: Triple
    cloud: float


LIGHTS = {
    "clear": Light((0.68, 0.63, 0.52), (0.5, 0.54, 0.62), (0.2, 0.42, 0.8), (0.7, 0.8, 0.92), 0.0),
    "cloudy": Light((0.5, 0.48, 0.43), (0.6, 0.62, 0.66), (0.3, 0.5, 0.8), (0.76, 0.82, 0.9), 0.5),
}
LAMPS = Light((0.42, 0.39, 0.33), (0.76, 0.75, 0.74), DARK, DARK, 0.0)


@dataclass
class Scene:
    random: Random
    start: Viewpoint
    sway: Triple
    """How far the camera strays from its start along each axis."""
    light: Light
    sun: Triple
    haze: float
    """The distance at which half of a colour is the horizon's."""
    terrain: Terrain | None = None
    parts: list[Solid] = field(default_factory=list)
    things: int = 0

    def pose(self, time: float) -> Viewpoint:
        """The camera's viewpoint at a time. It wanders back and forth, so it stays in the scene however long."""
        (x, y, z), (dx, dy, dz), start = self.start.centre, self.sway, self.start
        centre = (x + dx * sin(0.9 * time), y + dy * sin(0.6 * time), z + dz * sin(1.3 * time))
        pitch, roll = start.pitch + 0.03 * sin(1.1 * time), start.roll + 0.02 * sin(1.7 * time)
        return Viewpoint(centre, start.heading + 0.16 * sin(0.7 * time), pitch, roll)

    @cached_property
    def solids(self) -> Solids:
        return Solids(self.parts)

    @cached_property
    def shadows(self) -> Shadows:
        return Shadows(self.solids, np.array([part.kind not in SHELL for part in self.parts]), self.sun)

    def classes(self, ids: dict[str, int], sky: int = 0) -> tuple[Array, Array]:
        """Each solid's class, and its object's number within the class, from 1. The sky comes last."""
        objects: dict[int, list[int]] = {}
        numbers = []
        for part in self.parts:
            seen = objects.setdefault(ids[part.kind], [])
            seen += [] if part.thing in seen else [part.thing]
            numbers.append(seen.index(part.thing) + 1)
        return np.array([*(ids[part.kind] for part in self.parts), sky]), np.array([*numbers, 0])

    def tint(self, *colours: Triple) -> Triple:
        gain = self.random(0.85, 1.08)
        red, green, blue = (value * gain * self.random(0.95, 1.05) for value in self.random.choice(colours))
        return red, green, blue

    def add(
        self, kind: str, centre: Triple, half: Triple, colour: Triple, finish: Finish = PAINT, *,
        joint: Triple = DARK, rounded: bool = True, joined: bool = False,
    ) -> None:  # fmt: skip
        self.things += not joined
        self.parts.append(Solid(kind, self.things, centre, half, rounded, colour, joint, finish))

    def box(
        self, kind: str, x: Span, y: Span, z: Span, colour: Triple, finish: Finish = PAINT, *,
        joint: Triple = DARK, joined: bool = False,
    ) -> None:  # fmt: skip
        (cx, hx), (cy, hy), (cz, hz) = (((low + high) / 2, abs(high - low) / 2) for low, high in (x, y, z))
        self.add(kind, (cx, cy, cz), (hx, hy, hz), colour, finish, joint=joint, rounded=False, joined=joined)


def around(middle: float, half: float) -> Span:
    return middle - half, middle + half


def _sun(random: Random, heading: float = 0.0) -> Triple:
    """The sun's direction: to one side of the camera and a little behind it, where it shows shapes best."""
    bearing, up = heading + random.choice((-1, 1)) * random(1.5, 2.4), random(0.55, 0.95)
    return sin(bearing) * cos(up), cos(bearing) * cos(up), sin(up)


def _table(scene: Scene, x: float, y: float) -> None:
    random, wood = scene.random, scene.tint(WOOD, WOOD, WHITE)
    wide, deep = random(0.45, 0.8), random(0.3, 0.45)
    scene.box("table", around(x, wide), around(y, deep), (0.7, 0.75), wood, CLOTH)
    for dx in (0.06 - wide, wide - 0.06):
        for dy in (0.06 - deep, deep - 0.06):
            scene.box("table", around(x + dx, 0.03), around(y + dy, 0.03), (0, 0.7), wood, joined=True)
    scene.box("book", around(x - wide / 2, 0.12), around(y, 0.15), (0.75, random(0.8, 0.95)), scene.tint(*BRIGHT))
    scene.add("vase", (x + wide / 2, y, 0.88), (0.08, 0.08, 0.14), scene.tint(*BRIGHT))


def _sofa(scene: Scene, x: float, y: float) -> None:
    wide, cloth = scene.random(0.4, 0.95), scene.tint(*BRIGHT)
    scene.box("sofa", around(x, wide), around(y, 0.4), (0.05, 0.42), cloth, CLOTH)
    scene.box("sofa", around(x, wide), (y + 0.25, y + 0.45), (0.05, 0.88), cloth, CLOTH, joined=True)
    for side in (-wide, wide):
        scene.box("sofa", around(x + side, 0.09), around(y, 0.43), (0, 0.62), cloth, CLOTH, joined=True)
    scene.add("pillow", (x + wide / 3, y + 0.15, 0.58), (0.22, 0.1, 0.18), scene.tint(*BRIGHT), CLOTH)


def _bush(scene: Scene, kind: str, centre: Triple, radius: float, lumps: int, joined: bool = False) -> None:
    random, green = scene.random, scene.tint((0.24, 0.42, 0.16), (0.32, 0.45, 0.15), (0.17, 0.34, 0.17))
    for lump in range(lumps):
        x, y, z = (value + radius * random(-0.55, 0.55) for value in centre)
        size = radius * random(0.45, 0.7)
        scene.add(kind, (x, y, z), (size, size, size * 0.85), scene.tint(green), LEAVES, joined=joined or lump > 0)


def _plant(scene: Scene, x: float, y: float) -> None:
    scene.box("flowerpot", around(x, 0.17), around(y, 0.17), (0, 0.45), scene.tint((0.68, 0.38, 0.25)), CLOTH)
    _bush(scene, "plant", (x, y, 0.66), 0.36, 4)


def _cabinet(scene: Scene, x: float, y: float) -> None:
    doors, top = Finish(0.1, 0.4, 0.45, 0.008, 0, 0.12), scene.random.choice((0.45, 0.9, 1.35))
    scene.box("cabinet", around(x, 0.4), around(y, 0.22), (0, top), scene.tint(WOOD, *BRIGHT), doors)
    scene.add("vase", (x, y, top + 0.15), (0.13, 0.13, 0.16), scene.tint(*BRIGHT))


def _tree(scene: Scene, x: float, y: float, top: float) -> None:
    trunk = top / 40
    scene.box("tree", around(x, trunk), around(y, trunk), (0, top * 0.7), scene.tint((0.33, 0.25, 0.18)), LEAVES)
    _bush(scene, "tree", (x, y, top * 0.7), top * 0.36, 6, joined=True)


def _garden_feature(scene: Scene, x: float, y: float, size: float) -> None:
    match scene.random.below(5):
        case 0:
            _plant(scene, x, y)
        case 1:
            scene.add("stone", (x, y, 0.05), (size, size * 0.8, size * 0.6), scene.tint(BRIGHT[4]), STONE)
        case 2:
            scene.box("hedge", around(x, size), around(y, 0.4), (0, size + 0.2), scene.tint((0.25, 0.42, 0.17)), LEAVES)
        case 3:
            scene.add("rose", (x, y, 0.3), (0.45, 0.45, 0.4), scene.tint((0.8, 0.25, 0.35)), BLOSSOM, joint=GREEN)
        case _:
            half = size * 0.8, size * 0.8, size * 1.3
            scene.add("topiary", (x, y, size), half, scene.tint((0.22, 0.42, 0.2)), LEAVES)


def room(random: Random) -> Scene:
    left, right, back, top = -random(1.8, 3.4), random(1.8, 3.4), random(3.8, 7.0), random(2.5, 3.1)
    start = Viewpoint(
        (random(-0.5, 0.5), 0, random(1.2, 1.6)), random(-0.45, 0.45), random(-0.26, -0.1), random(-0.04, 0.04)
    )
    scene = Scene(random, start, (0.5, 0.5, 0.1), LAMPS, _sun(random), 30.0)
    across, along, paint = (left - 1, right + 1), (-2, back + 1), scene.tint(*PALE)
    scene.box("floor", across, along, (-1, 0), scene.tint(WOOD, (0.66, 0.6, 0.5)), random.choice((BOARDS, TILES)))
    scene.box("ceiling", across, along, (top, top + 1), WHITE, PLASTER)
    feature = random.choice(((paint, PLASTER), (scene.tint(*PALE), PLASTER), (scene.tint(BRICK_RED), BRICKS)))
    scene.box("wall", across, (back, back + 1), (0, top), *feature, joint=PALE[0])
    for wall, out in ((left, -1), (right, 1)):
        scene.box("wall", (wall, wall + out), along, (0, top), paint, PLASTER)
        art, y = Finish(0.6, 0.9, 0.7, 0.04), random(2, back - 0.8)
        scene.box("picture", around(wall, 0.03), around(y, 0.45), (1.25, 1.95), scene.tint(*BRIGHT), art)
    shelf, window = random.choice(((left + 0.9, right - 1), (right - 0.9, left + 1)))
    scene.box("bookshelf", around(shelf, 0.6), (back - 0.35, back), (0, 2.16), scene.tint(*BRIGHT[:4]), BOOKS)
    panes = Finish(0.04, 0.6, 0.6, 0.03, 0, 0.1)
    scene.box("window", around(window, 0.6), around(back, 0.04), (1, 2.2), (0.75, 0.9, 1.05), panes, joint=WHITE)
    rug, x = Finish(0.2, 0.3, 0.3, 0.03, 0.5, 0.4), random(-0.6, 0.6)
    ground, pattern = scene.tint(*PALE), scene.tint(*BRIGHT)
    scene.box("rug", around(x, 1.05), around(back / 2, 0.75), (0, 0.015), ground, rug, joint=pattern)
    columns = int((right - left) / 1.7)
    for row in range(max(int((back - 1.9) / 1.4), 1)):
        for column in range(columns):
            x = left + (column + random(0.4, 0.6)) * (right - left) / columns
            random.choice((_table, _table, _sofa, _plant, _cabinet))(scene, x, 2.3 + 1.4 * row + random(0, 0.4))
    return scene


def garden(random: Random) -> Scene:
    start = Viewpoint(
        (random(-0.5, 0.5), 0, random(0.9, 1.7)), random(-0.4, 0.4), random(-0.12, 0.02), random(-0.03, 0.03)
    )
    scene = Scene(random, start, (0.7, 1.0, 0.08), LIGHTS[random.choice(("clear", "cloudy"))], _sun(random), 250.0)
    side, back, path = random(5, 9), random(10, 19), random(0.5, 1.0)
    scene.box("grass", (-200, 200), (-200, 200), (-9, 0), scene.tint((0.36, 0.5, 0.2)), STONE)
    slabs = random.choice((TILES, BRICKS))
    scene.box("pavement", around(0, path), (-4, back), (-1, 0.02), scene.tint(*PALE), slabs, joint=(0.4, 0.38, 0.3))
    top, fence = random(1.3, 2.4), scene.tint(BRICK_RED, WOOD)
    scene.box("fence", around(0, side), (back, back + 0.3), (0, top), fence, BRICKS, joint=PALE[0])
    for sign in (-1, 1):
        scene.box("hedge", around(sign * side, 0.5), (-4, back), (0, random(1.1, 2.2)), scene.tint(GREEN), LEAVES)
        for _ in range(2):
            _tree(scene, sign * random(2.5, side + 3), random(7, back + 5), random(3.5, 7))
        for _ in range(4):
            _garden_feature(scene, sign * random(path + 0.9, side - 1), random(3.5, back - 1), random(0.3, 0.75))
    return scene


def _car(scene: Scene, x: float, y: float) -> None:
    paint = scene.tint(DARK, *BRIGHT)
    scene.box("car", around(x, 0.85), around(y, 2.0), (0.28, 0.9), paint)
    glass = Finish(0.1, 1.48, 0.55, 0.07)
    scene.box(
        "car", around(x, 0.74), (y - 1.6, y + 1), (0.9, 1.45), (0.17, 0.22, 0.28), glass, joint=paint, joined=True
    )
    for side in (-1, 1):
        scene.box("car", around(x + side * 0.62, 0.17), around(y - 2, 0.02), (0.66, 0.8), (0.8, 0.12, 0.1), joined=True)
        for axle in (-1.3, 1.3):
            scene.add("car", (x + side * 0.78, y + axle, 0.32), (0.16, 0.33, 0.33), (0.08, 0.08, 0.09), joined=True)


def street(random: Random) -> Scene:
    start = Viewpoint((random(-0.8, 0.8), 0, 1.65), random(-0.2, 0.2), random(-0.01, 0.02))
    scene = Scene(random, start, (0.4, 9.0, 0.02), LIGHTS[random.choice(("clear", "cloudy"))], _sun(random), 400.0)
    end = random(45, 85)
    scene.box("road", (-300, 300), (-300, 300), (-9, 0), scene.tint((0.42, 0.42, 0.43)), STONE)
    for dash in range(-1, 6):
        scene.box("marking", around(0, 0.08), around(7 * dash, 1.5), (-1, 0.004), WHITE, CLOTH)

    def building(x: Span, y: Span) -> None:
        windows = Finish(0.17, random(2.2, 3), random(2.8, 3.3), random(0.55, 0.8), 0, 1.1)
        top = windows.height * (2 + random.below(3))
        scene.box("building", x, y, (0, top), (0.22, 0.27, 0.34), windows, joint=scene.tint(*PALE, (0.68, 0.42, 0.32)))
        eaves = (min(x) - 0.3, max(x) + 0.3), (y[0] - 0.3, y[1] + 0.3)
        scene.box("building", *eaves, (top, top + 0.4), scene.tint((0.45, 0.27, 0.22)), STONE, joined=True)

    building((-25, 25), (end, end + 10))
    for sign in (-1, 1):
        kerb, y = random(4.2, 6.5), -12.0
        scene.box("pavement", (sign * kerb, sign * 30), (-15, end), (-1, 0.12), scene.tint((0.62, 0.6, 0.56)), SLABS)
        while y < end - 8:
            length, front = random(8, 16), kerb + random(2.5, 7)
            building((sign * front, sign * (front + 9)), (y, y + length))
            y += length + random(0.7, 5)
        for slot in range(5):
            y = 8 + 7.5 * slot + random(-1.5, 1.5)
            if random.below(2):
                _car(scene, sign * (kerb - 1.05), y)
            elif random.below(3):
                _tree(scene, sign * (kerb + 1.3), y, random(4, 7.5))
    return scene


def _fir(scene: Scene, east: float, north: float, tip: float) -> None:
    for tier in range(22):
        reach = (0.12 + 0.095 * tier) * scene.random(0.8, 1.15)
        x, y = (middle + reach * scene.random(-0.15, 0.15) for middle in (east, north))
        centre, half = (x, y, tip - tier * (0.3 + 0.012 * tier)), (reach, reach, 0.3 + 0.008 * tier)
        scene.add("tree", centre, half, scene.tint((0.13, 0.24, 0.12)), LEAVES, joined=tier > 0)


def mountains(random: Random) -> Scene:
    """Mountains, seen from a high spur. The solids are the tops of near firs, which no elevation model has."""
    relief, offset = random(1300, 2000), (random(0, 32768), random(0, 32768))
    grass, rock = (random(0.34, 0.44), random(0.42, 0.47), 0.22), (random(0.46, 0.52), 0.45, random(0.41, 0.46))
    terrain = Terrain(
        offset, relief, random(3000, 5500), relief * random(0.15, 0.35), relief * random(0.7, 1.05), grass, rock
    )
    x, y = (np.indices((9, 9), np.float32) - 4) * 180
    eye, heading = float(terrain.height(x, y).max()) + random(60, 160), random(-math.pi / 2, math.pi * 1.5)
    start = Viewpoint((0, 0, eye), heading, random(0.04, 0.11), random(-0.04, 0.04))
    light = LIGHTS[random.choice(("clear", "clear", "cloudy"))]
    scene = Scene(random, start, (1.5, 1.5, 0.3), light, _sun(random, heading), random(18e3, 35e3), terrain)
    for _ in range(2 + random.below(2)):
        bearing, away = heading + random.choice((-1, 1)) * random(0.22, 0.45), random(22, 32)
        _fir(scene, away * sin(bearing), away * cos(bearing), eye - away * random(-0.02, 0.13))
    return scene


def terrain_only(scene: Scene) -> Scene:
    """Mountains as an elevation model has them."""
    return replace(scene, parts=[])

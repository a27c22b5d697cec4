"""Drawn scenes, whose classes a faultless network gives."""

import numpy as np

from prep.masks import filters
from prep.masks.settings import Settings

CLASSES = ("sky", "mountain", "snow", "ground", "tree", "water", "road", "building", "object")
GEOPOSE = ("mountain", "snow", "ground", "water")
COLOURS = np.array([230, 90, 250, 140, 20, 50, 180, 210, 10], np.uint8)
HEIGHT, WIDTH, HORIZON = 384, 512, 128


class Scene:
    """Sky over a slope 1 km away, seen by a network that makes no mistakes."""

    def __init__(self):
        self.labels = np.ones((HEIGHT, WIDTH), int)
        self.labels[:HORIZON] = 0
        self.sky = self.labels == 0
        self.metres = np.where(self.sky, np.nan, 1000).astype(np.float32)

    def paint(self, box, name):
        self.labels[box] = CLASSES.index(name)

    def mask(self, classes=GEOPOSE, confidence=1.0, scale=1, depth=True, render=None, measured=False, **options):
        found = np.stack([self.labels == index for index in range(len(CLASSES))]) * np.float32(confidence)
        found[0] += 1 - confidence
        maps = (np.dstack([COLOURS[self.labels]] * 3), self.metres, self.sky)
        rgb, metres, sky = (each.repeat(scale, axis=0).repeat(scale, axis=1) for each in maps)
        maps = (metres, sky) if depth else (None, None)
        return filters.terrain(found, CLASSES, Settings(classes, **options), rgb, *maps, render, measured=measured)

"""Training views that show what labelled photos lack: hazy ranges behind towns, clouds on slopes, tiny hikers.

Each effect works on the classes that it names, and does nothing in a folder without them.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from prep.fields import Array
from prep.geometry import resample
from prep.masks.labelled import UNLABELLED, LabelledPhoto

SIDE = 336
_LONG_SIDES = (380, 740)  # around the size at which photos are predicted
_ALPINE = ("mountain", "snow")
_LAND = (*_ALPINE, "ground")
_ALPINE_REPEATS = 7
_LAND_REPEATS = 4


class Augmenter:
    """An endless source of square crops. Photos of mountains and snow, which are rare, come up more often."""

    def __init__(self, photos: Sequence[LabelledPhoto], classes: Sequence[str], seed: int) -> None:
        self._photos, self._random = photos, np.random.default_rng(seed)
        self._label = {name: index for index, name in enumerate(classes)}
        alpine = np.array([self._mask(photo.labels, *_ALPINE).mean() for photo in photos])
        land = np.array([self._mask(photo.labels, *_LAND).mean() for photo in photos])
        odds = 1 + _ALPINE_REPEATS * np.minimum(1, 8 * alpine) + _LAND_REPEATS * np.minimum(1, 4 * land)
        self._odds = odds / odds.sum()
        self._queue: list[int] = []
        self._ranges = [
            photo
            for photo in photos
            if self._mask(photo.labels, "mountain").mean() > 0.15 and self._mask(photo.labels, "sky").mean() > 0.1
        ]
        self._skies = [patch for photo in photos if (patch := self._cloudy_patch(photo)) is not None]
        self._things = {name: self._cutouts(name) for name in ("object", "building", "tree")}
        # Most objects are cars and cattle. Those that stand upright are mostly people, who matter more on a mountain.
        self._things["object"] += 3 * [each for each in self._things["object"] if len(each[1]) > 1.7 * len(each[1].T)]

    def draw(self) -> LabelledPhoto:
        if not self._queue:
            # Evenly spaced picks, so that every photo is seen as often as its odds say, with none left to chance.
            count = int(np.ceil(1 / self._odds.min()))
            picks = np.searchsorted(self._odds.cumsum(), (np.arange(count) + self._random.random()) / count)
            self._queue = self._random.permutation(np.minimum(picks, len(self._photos) - 1)).tolist()
        rgb, labels = self._crop(self._photos[self._queue.pop()])
        alpine = self._mask(labels, *_ALPINE).mean() > 0.1
        if self._chance(0.35):
            self._backdrop(rgb, labels)
        elif self._chance(0.3):
            self._haze(rgb, labels)
        if self._chance(0.35):
            self._clouds(rgb, labels)
        if self._chance(0.5 if alpine else 0.2):
            for _ in range(self._random.integers(1, 7)):
                self._paste_on_land(rgb, labels)
        if alpine and self._chance(0.15):
            self._village(rgb, labels)
        if alpine and self._chance(0.2):
            self._poles(rgb, labels)
        return LabelledPhoto(self._colour_jitter(rgb), labels)

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _scale(self, low: float, high: float) -> float:
        return float(np.exp(self._random.uniform(np.log(low), np.log(high))))

    def _mask(self, labels: Array, *names: str) -> Array:
        wanted = np.zeros(256, bool)
        wanted[[self._label[name] for name in names if name in self._label]] = True
        return wanted[labels]

    def _cloudy_patch(self, photo: LabelledPhoto) -> Array | None:
        """The rows at the top of a photo that are all sky, if they are pale and have some texture."""
        rows = int(np.append(self._mask(photo.labels, "sky")[3:].mean(axis=1) > 0.95, False).argmin())
        patch = photo.rgb[3 : 3 + rows, 4:-4]
        if not 24 <= rows < len(photo.rgb) - 3 or not patch.size:
            return None
        red, _, blue = patch.mean(axis=(0, 1))
        return patch if abs(blue - red) < 45 and red > 110 and patch[..., 0].std() > 8 else None

    def _cutouts(self, name: str) -> list[tuple[Array, Array]]:
        """Regions of a class with their outlines. Objects that the frame cuts would be pasted as odd fragments."""
        found = []
        for photo in self._photos:
            _, regions, boxes, _ = cv2.connectedComponentsWithStats(self._mask(photo.labels, name).view(np.uint8))
            for index, (x, y, width, height, area) in enumerate(boxes[1:], 1):
                cut = sum((x < 2, y < 2, x + width > regions.shape[1] - 2))
                if area > 500 and area > 0.35 * width * height and width < 2.5 * height and cut <= (name == "building"):
                    box = np.s_[y : y + height, x : x + width]
                    found.append((photo.rgb[box], regions[box] == index))
        return found

    def _crop(self, photo: LabelledPhoto) -> tuple[Array, Array]:
        scale = self._scale(*_LONG_SIDES) / max(photo.labels.shape)
        height, width = (max(SIDE, round(side * scale * self._scale(0.9, 1.1))) for side in photo.labels.shape)
        y, x = self._random.integers(height - SIDE + 1), self._random.integers(width - SIDE + 1)
        box, step = np.s_[y : y + SIDE, x : x + SIDE], self._random.choice((-1, 1))
        rgb = resample.smooth(photo.rgb, (height, width))[box][:, ::step]
        return rgb.astype(np.float32), resample.nearest(photo.labels, (height, width))[box][:, ::step].copy()

    def _haze(self, rgb: Array, labels: Array) -> None:
        """Fade mountains toward the colour of the sky just above them."""
        sky, far = self._mask(labels, "sky"), self._mask(labels, "mountain")
        horizon = sky & cv2.dilate(far.view(np.uint8), np.ones((31, 1), np.uint8)).view(bool)
        if horizon.any():
            air = rgb[horizon].mean(axis=0) * (1 - self._random.random() * np.array([0.25, 0.15, 0.03]))
            far = cv2.morphologyEx(far.view(np.uint8), cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
            alpha = cv2.blur(cv2.dilate(far, np.ones((3, 3), np.uint8)).astype(np.float32), (3, 3))
            rgb += self._random.uniform(0.3, 0.85) * alpha[..., None] * (air - rgb)

    def _snowcaps(self, air: Array, rgb: Array, land: Array) -> Array:
        """The `land` of `rgb` as it looks from 50 km: rock has the colour of the `air`, and snow is a little paler."""
        grey = rgb.mean(axis=2)
        low, high = np.percentile(grey[land], (self._random.uniform(10, 55), 90))
        lit = np.clip((grey - low) / (high - low + 1), 0, 1)[..., None]
        above = np.clip(land.any(axis=1).argmax() - np.arange(SIDE), 0, None)[:, None, None]
        horizon = np.array([200, 215, 232]) * self._random.uniform(0.8, 1.05)
        air = air + self._random.uniform(0.5, 1) * np.exp(-above / self._scale(40, 150)) * (horizon - air)
        rock = air * self._random.random() * np.array([0.13, 0.09, 0.02])
        snow = self._random.uniform(15, 50) * self._random.uniform((1, 0.5, 0), (1, 0.8, 0.4))
        alpha = cv2.blur(land.astype(np.float32), (2, 2))[..., None]
        return np.asarray(air + alpha * (lit * snow - rock), np.float32)

    def _backdrop(self, rgb: Array, labels: Array) -> None:
        """Replace the sky by another photo's, with its mountains shrunk to a range just above the old skyline."""
        sky = self._mask(labels, "sky")
        if not self._ranges or sky.mean() < 0.08:
            return
        source = self._ranges[self._random.integers(len(self._ranges))]
        width = int(SIDE * self._scale(0.35, 1.3))
        size = max(8, int(width * self._scale(0.45, 1) * source.rgb.shape[0] / source.rgb.shape[1])), width
        far_rgb, far_labels = resample.smooth(source.rgb, size), resample.nearest(source.labels, size)
        # The outermost pixels are often a scanner's border, and unlabelled.
        far_rgb, far_labels = far_rgb[2:-2, 3:-3], far_labels[2:-2, 3:-3]
        ridge = np.median(self._mask(far_labels, "sky").sum(axis=0))
        top = round(np.percentile(sky.sum(axis=0), 75) - self._scale(10, 90) - ridge)
        if top > 0 and self._mask(far_labels[0], "sky").mean() < 0.9:
            return
        # Mirrored sideways to fill the width. Above and below, the first and last rows are stretched.
        rows = np.arange(SIDE) - top
        columns = np.pad(np.arange(far_rgb.shape[1]), (0, SIDE + width), "reflect")[self._random.integers(width) :]
        grid = np.ix_(rows.clip(0, len(far_rgb) - 1), columns[:SIDE])
        far, below, far_labels = far_rgb[grid].astype(np.float32), rows >= len(far_rgb), far_labels[grid]
        far[rows < 0], far_labels[rows < 0] = cv2.blur(far[:1], (61, 1)), self._label["sky"]
        land = ~self._mask(far_labels, "sky") & (far_labels != UNLABELLED)
        if land.any() and self._chance(0.5):
            # The photo keeps its own sky and clouds, so that only the range itself tells that there is one.
            far, far_labels[land] = self._snowcaps(rgb, far, land), self._label["mountain"]
        elif self._chance(0.7):
            self._haze(far, far_labels)
        far_labels[below] = UNLABELLED
        alpha = cv2.blur(cv2.dilate(sky.view(np.uint8), np.ones((3, 3), np.uint8)).astype(np.float32), (3, 3))
        rgb += alpha[..., None] * (far - rgb)
        labels[sky] = far_labels[sky]

    def _noise(self, stretch: float) -> Array:
        """Fractal noise with unit deviation, `stretch` times as wide as it is high."""
        total = np.zeros((SIDE, SIDE), np.float32)
        for cells in (4, 8, 16, 32, 64, 128):
            grid = self._random.standard_normal((cells, max(2, round(cells / stretch))), np.float32)
            total += cv2.resize(grid, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC) * cells**-0.95
        return np.asarray((total - total.mean()) / total.std())

    def _bank(self, mountain: Array) -> Array:
        """The density of a cloud that lies across the slopes."""
        level = self._random.choice(np.nonzero(mountain)[0])
        fading = np.square((np.arange(SIDE, dtype=np.float32)[:, None] - level) / self._scale(25, 110))
        return np.asarray(self._noise(self._scale(1, 2.5)) + self._random.uniform(0.2, 1.3) - fading)

    def _overcast(self, mountain: Array) -> Array:
        """The density of a cloud that hides the summits, from one side of the view or across all of it."""
        base = np.percentile(np.nonzero(mountain)[0], self._random.uniform(5, 55))
        rows, columns = np.ogrid[:SIDE, :SIDE]
        across = self._random.uniform(0.3, 1.5) * SIDE - columns[:, :: self._random.choice((-1, 1))]
        inside = np.minimum(base - rows, across)
        return np.asarray(inside / self._scale(5, 25) + self._random.random() * self._noise(2.5), np.float32)

    def _clouds(self, rgb: Array, labels: Array) -> None:
        """Draw cloud in front of the mountains. It is labelled sky, and its thin fringe not at all."""
        mountain = self._mask(labels, "mountain")
        if "sky" not in self._label or mountain.mean() < 0.03:
            return
        density = self._overcast(mountain) if self._chance(0.5) else self._bank(mountain)
        behind = self._mask(labels, *_ALPINE, "sky") | (labels == UNLABELLED)
        alpha = np.clip(density / self._scale(0.15, 1.3), 0, 1) * cv2.blur(behind.astype(np.float32), (5, 5))
        if self._chance(0.3):  # fog, which has hardly any texture
            tint = np.array([0.9, 0.94, 1]) ** self._random.uniform(0, 1.5)
            cloud = (self._random.uniform(140, 250) + self._scale(0.3, 8) * self._noise(2)[..., None]) * tint
        elif self._skies and self._chance(0.5):
            patch = self._skies[self._random.integers(len(self._skies))]
            patch = resample.smooth(patch, (max(len(patch), SIDE // 2), SIDE))
            cloud = np.pad(patch, ((0, SIDE), (0, 0), (0, 0)), "symmetric")[:SIDE].astype(np.float32)
        else:
            # Lit from above: bright where the cloud thickens downward, and blue-grey in its own shadow.
            lit = cv2.GaussianBlur(density - np.roll(density, 6, axis=0), (0, 0), self._scale(1.5, 4))
            shade = np.clip(self._random.uniform(0.1, 0.6) - 0.35 * lit + 0.15 * self._noise(1.5), 0, 1)
            shadow = self._random.uniform(60, 120) * np.array([1, 0.9, self._random.uniform(0.55, 0.9)])
            cloud = self._random.uniform(215, 255) - shade[..., None] * shadow
        rgb += alpha[..., None] * (cloud - rgb)
        labels[alpha > 0.35] = UNLABELLED
        labels[alpha > 0.65] = self._label["sky"]

    def _paste_on_land(self, rgb: Array, labels: Array) -> None:
        """Paste a small object, hut or tree, standing on land."""
        name = self._random.choice(("object", "building", "tree"), p=(0.7, 0.2, 0.1))
        land = np.flatnonzero(self._mask(labels, *_LAND))
        if not self._things[name] or not land.size:
            return
        height = self._scale(*{"object": (9, 60), "building": (12, 70), "tree": (40, 140)}[name])
        foot, centre = divmod(int(self._random.choice(land, 2).max()), SIDE)
        self._paste(rgb, labels, name, int(height), foot, centre, self._random.uniform(0.4, 1.1))

    def _village(self, rgb: Array, labels: Array) -> None:
        """Paste houses of a few pixels each, crowded together as in a valley seen from above."""
        land = self._mask(labels, *_LAND, "tree")
        if not self._things["building"] or not land.any():
            return
        middle = divmod(int(self._random.choice(np.flatnonzero(land), 3).max()), SIDE)
        height, spread = self._scale(3, 8), self._scale(20, 70)
        count = min(400, int(3 * (spread / height) ** 2))
        places = self._random.normal(middle, (spread / self._scale(2.5, 6), spread), (count, 2)).astype(int)
        for foot, centre in sorted(places.tolist()):
            if 0 <= foot < SIDE and 0 <= centre < SIDE and land[foot, centre]:
                size = round(height * self._scale(0.7, 1.3))
                self._paste(rgb, labels, "building", size, foot, centre, self._scale(0.6, 2.2))

    def _paste(self, rgb: Array, labels: Array, name: str, height: int, foot: int, centre: int, gain: float) -> None:
        pixels, outline = self._things[name][self._random.integers(len(self._things[name]))]
        width = max(3, height * outline.shape[1] // outline.shape[0])
        y, x = max(0, foot - height), max(0, min(centre - width // 2, SIDE - width))
        box = np.s_[y : y + height, x : x + width]
        alpha = resample.smooth(outline.view(np.uint8) * 255, (height, width))[:, :SIDE] / np.float32(255)
        pixels = np.minimum(resample.smooth(pixels, (height, width))[:, :SIDE] * gain, 255)
        change: Array = pixels - rgb[box]
        rgb[box] += alpha[..., None] * change
        labels[box][alpha > 0.3] = self._label[name]

    def _poles(self, rgb: Array, labels: Array) -> None:
        """Draw a row of posts, sometimes with a rail: a fence, piste markers or a lift."""
        land = np.flatnonzero(self._mask(labels, *_LAND))
        if "object" not in self._label or not land.size:
            return
        foot, left = divmod(int(self._random.choice(land, 3).max()), SIDE)
        height, thickness, slope = self._scale(14, 90), int(self._random.integers(1, 4)), self._random.normal(0, 0.15)
        feet = [(left + gap, foot + slope * gap) for gap in np.arange(self._random.integers(1, 9)) * height * 0.7]
        lines = [[(x, y), (x + self._random.normal(0, 1), y - height)] for x, y in feet]
        if self._chance(0.4):
            lines.append([(x, y - 0.8 * height) for x, y in (feet[0], feet[-1])])
        drawn = np.zeros((SIDE, SIDE), np.uint8)
        cv2.polylines(drawn, list(np.array(lines, np.int32)), False, (255,), thickness, cv2.LINE_AA)
        colour = self._random.uniform(20, 110, 3) if self._chance(0.6) else self._random.uniform(0, 230, 3)
        rgb += drawn[..., None] / np.float32(255) * (colour - rgb)
        labels[cv2.dilate(drawn, np.ones((3, 3), np.uint8)) > 100] = self._label["object"]

    def _colour_jitter(self, rgb: Array) -> Array:
        """Vary colour, exposure and sharpness, as another camera would. It also hides the seams of what was pasted."""
        grey = rgb.mean(axis=2, keepdims=True)
        rgb = grey + (0 if self._chance(0.03) else self._scale(0.7, 1.4)) * (rgb - grey)
        gain = self._scale(0.75, 1.2) * self._random.uniform(0.94, 1.06, 3).astype(np.float32)
        gamma = self._scale(1.3, 2.4) if self._chance(0.12) else self._scale(0.75, 1.3)
        pixels = (255 * np.clip(rgb * gain / 255, 0, 1) ** gamma).astype(np.uint8)
        if self._chance(0.2):
            pixels = cv2.GaussianBlur(pixels, (0, 0), self._random.uniform(0.4, 1.1))
        return np.ascontiguousarray(pixels)

"""How well the edges of a depth map lie on those of a photo, at every shift between the two.

Each picture's gradients become vectors of twice their angle, so that it does not matter which side is darker or nearer.
The two fields are cross-correlated, and a fit is counted in standard deviations of that surface. Unrelated pictures
give 2 to 4 near one shift, and true pairs 8 to 80.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from prep.checking.views import Surface
from prep.fields import Array, Size
from prep.geometry import resample

REACH, SLACK = 63, 4
"""Pixels of a view: the largest shift that is looked at, and how far a sensor's edges may stray."""
BEYOND_CHANCE = 10.0  # a fit that no wrong pair has come near
SMALLEST = 48  # pixels of a side, below which a picture has no edges to speak of
_FAINT_GREY, _FAINT_DEPTH = 4.0, 0.02  # steps for each pixel, in grey levels and in the logarithm
TURNS: dict[str, Callable[[Array], Array]] = {
    "mirrored left to right": np.fliplr,
    "upside down": np.flipud,
    "turned by 180 degrees": lambda values: np.rot90(values, 2),
    "transposed": np.transpose,
    "turned clockwise": np.rot90,
    "turned counter-clockwise": lambda values: np.rot90(values, -1),
    "transposed and turned by 180 degrees": lambda values: np.rot90(values, 2).T,
}
"""What may have happened to a map, and how to undo it."""
FLIPS = tuple(TURNS)[:3]


def turned(values: Array, turn: str) -> Array:
    """A map with a turn undone, stretched to its former size."""
    return np.ascontiguousarray(resample.nearest(TURNS[turn](values), resample.size_of(values)))


def _spectrum(picture: Array, faint: float, weight: Array | None = None) -> Array:
    x, y = (cv2.Sobel(picture, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    xx, yy = x * x, y * y
    # An edge counts by how far it stands out from those around it, so that texture counts for little.
    scale = 1 / ((energy := xx + yy) + cv2.blur(energy, (7, 7)) + faint**2)
    if weight is not None:
        scale *= weight
        scale[:2], scale[-2:], scale[:, :2], scale[:, -2:] = 0, 0, 0, 0  # where a slope ends, and looks like an edge
    field = cv2.merge([(xx - yy) * scale, 2 * x * y * scale])
    field = cv2.subtract(field, cv2.blur(field, (41, 41)))
    height, width = (cv2.getOptimalDFTSize(max(side, 2 * REACH + 1)) - side for side in picture.shape)
    return np.asarray(cv2.dft(cv2.copyMakeBorder(field, 0, height, 0, width, cv2.BORDER_CONSTANT)))


def of_photo(grey: Array, faint: float = _FAINT_GREY) -> Array:
    return _spectrum(grey, faint)


@dataclass(frozen=True)
class Relief:
    """The logarithm of depth without holes, and where its edges count."""

    values: Array
    weight: Array

    @classmethod
    def of(cls, surface: Surface) -> "Relief":
        values, holes = surface.logarithm.copy(), np.isnan(surface.logarithm)
        if holes.all():
            return cls(np.zeros_like(values), np.zeros(holes.shape, np.uint8))
        values[holes & surface.beyond] = np.nanmax(values) + 0.5
        if (holes := holes & ~surface.beyond).any():
            by_pixel = {"labelType": cv2.DIST_LABEL_PIXEL}
            _, nearest = cv2.distanceTransformWithLabels(holes.view(np.uint8), cv2.DIST_L2, 3, **by_pixel)  # type: ignore[call-overload]
            values = values[~holes][nearest - 1]
        weight: Array = (~holes).view(np.uint8)
        if surface.trusted is not None:  # grown, to take in the skyline
            weight = weight & cv2.dilate(surface.trusted.view(np.uint8), np.ones((7, 7), np.uint8))
        return cls(values, weight)

    @cached_property
    def spectrum(self) -> Array:
        return _spectrum(self.values, _FAINT_DEPTH, self.weight)

    @cached_property
    def _steps(self) -> Array:
        """The row and column of each pixel at a step. A slope is none, however steep."""
        bent = np.abs(cv2.Laplacian(self.values, cv2.CV_32F)) > 2 * _FAINT_DEPTH
        return np.argwhere((bent & (self.weight > 0))[1:-1, 1:-1])

    @property
    def has_edges(self) -> bool:
        return bool(len(self._steps) > min(self.values.shape) / 2)

    @property
    def is_one_line(self) -> bool:
        """Whether the edges are one straight line, which fits any line of a photo."""
        centred = self._steps - np.median(self._steps, axis=0)
        across = np.linalg.eigh(centred.T @ centred)[1][:, 0]
        return bool(np.quantile(np.abs(centred @ across), 0.8) < 2 * SLACK)

    def turned(self, turn: str) -> "Relief":
        return Relief(turned(self.values, turn), turned(self.weight, turn))

    def stretched(self, size: Size) -> "Relief":
        return Relief(resample.bilinear(self.values, size), resample.nearest(self.weight, size))

    def zoomed(self, across: float, down: float) -> "Relief":
        """The map, enlarged about its centre."""
        height, width = self.values.shape
        move = np.array([[across, 0, (1 - across) * (width - 1) / 2], [0, down, (1 - down) * (height - 1) / 2]])
        values = cv2.warpAffine(self.values, move, (width, height), borderMode=cv2.BORDER_REPLICATE)
        return Relief(values, cv2.warpAffine(self.weight, move, (width, height), flags=cv2.INTER_NEAREST))


def fits(photo: Array, relief: Relief) -> Array:
    """The fit once the map is moved by up to `REACH` pixels. No move is in the middle."""
    product = cv2.mulSpectrums(photo, relief.spectrum, 0, conjB=True)
    # Half whitened, or a long straight edge would fit wherever the photo has another.
    strength = cv2.blur(cv2.magnitude(*cv2.split(product)), (3, 3))
    if not (mean := strength.mean()) > 1e-3:
        return np.zeros((2 * REACH + 1,) * 2, np.float32)
    weight = 1 / np.sqrt(strength + mean)
    surface = cv2.extractChannel(cv2.idft(product * cv2.merge([weight, weight])), 0)
    near = np.arange(-REACH, REACH + 1)
    return np.asarray(surface[np.ix_(near, near)] / cv2.meanStdDev(surface)[1].item())


def in_place(surface: Array, slack: int = SLACK) -> float:
    """The best of the `fits` that need no move beyond the slack."""
    return float(surface[REACH - slack : REACH + slack + 1, REACH - slack : REACH + slack + 1].max())


def peak(surface: Array) -> Array:
    """The move, x then y, with the best of the `fits`."""
    return np.array(np.unravel_index(surface.argmax(), surface.shape))[::-1] - REACH

"""Transforms of colour. They change photos, and leave every target as it is."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from prep.errors import PrepError
from prep.fields import Array
from prep.kinds import Frame
from prep.training.tensors import PHOTOS

_LUMA = np.array([0.299, 0.587, 0.114])
_GEOMETRIC = re.compile(
    r"\b\w*(Flip|Crop|Resize|Rotat|Affine|Perspective|Pad|Elastic|Zoom|ScaleJitter|ShortestSize|Augment|AugMix)\w*(?=\()"
    r"|(?<=Lambda\()\w*(flip|crop|rotate)\w*"
)
_UNSEEDED = {f"torchvision.transforms.transforms.Random{name}" for name in ("Choice", "Order")}
_DRAWING = {"rand", "randn", "randint", "randperm", "normal", "bernoulli", "multinomial", "poisson"}
_DRAWING |= {"uniform_", "normal_", "random_", "bernoulli_", "exponential_", "_sample_dirichlet", "_standard_gamma"}


def _photos(frame: Frame) -> list[str]:
    return [name for name in frame.arrays if frame.kind(name).field.kind in PHOTOS]


class ColorJitter:
    """Change the brightness, contrast, saturation and hue of photos at random.

    The first three are scaled by a factor within that share of 1, so 0.2 draws from 0.8 to 1.2. The hue turns by up to
    `hue` of a full circle, either way.
    """

    def __init__(
        self, brightness: float = 0.2, contrast: float = 0.2, saturation: float = 0.2, hue: float = 0.05
    ) -> None:
        self.spans = np.array([brightness, contrast, saturation, hue])
        if self.spans.shape != (4,) or not ((self.spans >= 0) & (self.spans <= (1, 1, 1, 0.5))).all():
            raise PrepError(f"ColorJitter takes shares from 0 to 1, and a hue up to 0.5, not {self.spans.tolist()}.")

    def __call__(self, frame: Frame, random: np.random.Generator) -> Frame:
        brightness, contrast, saturation, hue = (random.uniform(-1, 1, 4) * self.spans + (1, 1, 1, 0)).tolist()
        # All four are linear, so one matrix makes them in one pass. Hue turns about the axis of greys.
        turn = cv2.Rodrigues(np.full(3, 2 * math.pi * hue / math.sqrt(3)))[0]
        mixing = brightness * contrast * turn @ (saturation * np.eye(3) + (1 - saturation) * _LUMA)
        changed = {}
        for name in _photos(frame):
            values = frame.arrays[name] if frame.arrays[name].dtype.kind == "u" else frame.arrays[name].astype("f4")
            matrix = mixing if values.ndim == 3 else np.array([[brightness * contrast]])
            grey = float(_LUMA @ cv2.mean(values)[:3]) if values.ndim == 3 else cv2.mean(values)[0]
            offset = np.full((len(matrix), 1), (1 - contrast) * brightness * grey)
            changed[name] = cv2.transform(values, np.hstack([matrix, offset]))
            if values.dtype.kind == "f" and values.min() >= 0:
                changed[name] = changed[name].clip(0, max(frame.white(name), float(values.max())))
        return frame.but(changed)


class Normalize:
    """Subtract `mean` from photos of 0 to 1, and divide by `std`. By default they are ImageNet's.

    It takes effect last, as the photo becomes a tensor, wherever it stands among the transforms.
    """

    def __init__(
        self, mean: Sequence[float] = (0.485, 0.456, 0.406), std: Sequence[float] = (0.229, 0.224, 0.225)
    ) -> None:
        if np.shape(mean) != (3,) or np.shape(std) != (3,) or not all(each > 0 for each in std):
            raise PrepError(f"Normalize takes three means and three deviations above 0, not {mean} and {std}.")
        self.values = tuple(map(float, mean)), tuple(map(float, std))

    def __call__(self, frame: Frame, random: np.random.Generator) -> Frame:
        return replace(frame, normalization=self.values)


class _DrawingFrom(TorchFunctionMode):
    """Gives PyTorch's random functions a generator, in this thread alone. The global one is the model's."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in ("rand_like", "randn_like"):
            like = torch.empty_like(*args, **kwargs)
            return (like.uniform_ if name == "rand_like" else like.normal_)(generator=self._generator)
        if name in _DRAWING and kwargs.get("generator") is None:
            kwargs = kwargs | {"generator": self._generator}
        return function(*args, **kwargs)


def _parts(transform: Any) -> Iterator[Any]:
    yield transform
    for part in transform if isinstance(transform, torch.nn.Sequential) else getattr(transform, "transforms", ()):
        yield from _parts(part)


class Photometric:
    """Apply a function of one (channels, height, width) tensor to each photo, such as a transform of torchvision.

    What it draws from PyTorch's generator comes from the sample's own instead, so both photos of a stereo pair and all
    views get the same change. A transform of torchvision in a dataset's `transforms` is wrapped in this by itself.
    """

    def __init__(self, transform: Callable[[Any], Any]) -> None:
        if moving := _GEOMETRIC.search(repr(transform)):
            raise PrepError(
                f"{moving[0]} would move the photo's pixels, and not those of its depth. Use Resize, Crop and Flip of "
                "prep.training, which move all fields."
            )
        parts = list(_parts(transform))
        if unseeded := {f"{type(part).__module__}.{type(part).__name__}" for part in parts} & _UNSEEDED:
            raise PrepError(f"{min(unseeded)} ignores the sample's seed. Use that of torchvision.transforms.v2.")
        self.transform = transform
        self.normalizations = [(tuple(p.mean), tuple(p.std)) for p in parts if type(p).__name__ == "Normalize"]

    def _changed(self, values: Array, white: float, seed: int) -> Array:
        given = np.atleast_3d(
            values.copy()
            if values.dtype == np.uint8 and not self.normalizations
            else np.divide(values, white, dtype="f4")
        )
        with _DrawingFrom(seed), torch.no_grad():
            result = self.transform(torch.from_numpy(given).permute(2, 0, 1))
        if not isinstance(result, torch.Tensor) or result.shape not in [(n, *given.shape[:2]) for n in (1, 3)]:
            found = tuple(result.shape) if isinstance(result, torch.Tensor) else type(result).__name__
            raise PrepError(f"{self.transform!r} must return a tensor of the photo's size, and not {found}.")
        whole = result.expand(given.shape[2], -1, -1).permute(1, 2, 0).contiguous()
        return whole.numpy().reshape(values.shape)

    def __call__(self, frame: Frame, random: np.random.Generator) -> Frame:
        seed = int(random.integers(1 << 62))
        changed = {name: self._changed(frame.arrays[name], frame.white(name), seed) for name in _photos(frame)}
        # By torchvision's rule floats run from 0 to 1, but ToDtype may leave them on the scale of bytes.
        unscaled = all(each.dtype.kind == "f" and each.min() >= 0 and each.max() > 1.001 for each in changed.values())
        return frame.but(changed) if unscaled and not self.normalizations else frame.with_colours(changed)

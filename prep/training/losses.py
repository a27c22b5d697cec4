"""Masked losses. Each is a mean over valid elements, and is zero, with zero gradients, where there are none.

Maps are (batch, channels, height, width), and may leave out a single channel. Masks are (batch, height, width).
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from prep.errors import PrepError

_SMALLEST = 1e-12


def _with_channels(values: Tensor) -> Tensor:
    return values[:, None] if values.ndim == 3 else values


def _at_least_float32(values: Tensor) -> Tensor:
    """Promote half precision, which overflows in sums over pixels, and ends at 65 km."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _maps(prediction: Tensor, target: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Give all three a channel axis, and check their shapes. Broadcasting would turn a wrong one into a wrong loss."""
    shapes = [tuple(values.shape) for values in (prediction, target, valid)]
    prediction, target, valid = map(_with_channels, (prediction, target, valid))
    if prediction.ndim != 4 or prediction.shape != target.shape or valid.shape != target[:, :1].shape:
        raise PrepError(
            "Prediction {}, target {} and mask {} do not fit together. Give the first two as (batch, channels, "
            "height, width), and the mask as (batch, height, width).".format(*shapes)
        )
    return _at_least_float32(prediction), _at_least_float32(target), valid.bool()


def _mean(values: Tensor, valid: Tensor) -> Tensor:
    """The mean over `valid` of `values`, which must be zero elsewhere."""
    return values.sum() / valid.sum().clamp(min=1)


def scale_invariant(prediction: Tensor, target: Tensor, valid: Tensor, weight: float = 0.5) -> Tensor:
    """mean(g²) - weight mean(g)² for each image, where g = log prediction - log target, averaged over the images.

    At a `weight` of 1 it learns no scale. Predictions must be positive: end the network in exp or softplus.
    """
    if not 0 <= weight <= 1:
        raise PrepError(f"The scale-invariant loss takes a `weight` from 0 to 1, not {weight}.")
    prediction, target, valid = _maps(prediction, target, valid)
    valid = valid & (target > 0)
    if (valid & (prediction < 0)).any():
        raise PrepError("A predicted depth is negative, and would get no gradient. End the network in exp or softplus.")
    # Masking comes before the logarithm, since a NaN would survive being multiplied by a zero gradient.
    gap = (prediction.where(valid, 1).clamp(min=_SMALLEST).log() - target.where(valid, 1).log()).flatten(1)
    counts = valid.flatten(1).sum(dim=1)
    pixels = counts.clamp(min=1)
    return _mean(gap.square().sum(dim=1) / pixels - weight * (gap.sum(dim=1) / pixels).square(), counts > 0)


def mse(prediction: Tensor, target: Tensor, valid: Tensor) -> Tensor:
    """The mean squared error over pixels and channels: for normals, albedo, shading and sparse maps."""
    prediction, target, valid = _maps(prediction, target, valid)
    return _mean((prediction - target).where(valid, 0).square().mean(dim=1), valid)


def l2(prediction: Tensor, target: Tensor, valid: Tensor) -> Tensor:
    """The mean length of the error vector, which for flow is the end-point error."""
    prediction, target, valid = _maps(prediction, target, valid)
    return _mean(torch.linalg.vector_norm((prediction - target).where(valid, 0), dim=1), valid)


def cross_entropy(prediction: Tensor, target: Tensor, valid: Tensor) -> Tensor:
    """The mean cross-entropy, from one channel of logits for each label: for segmentation and instances."""
    _, target, valid = _maps(prediction[:, :1], target, valid)
    labels = target.where(valid, 0).long()[:, 0]
    if (largest := int(labels.max())) >= prediction.shape[1]:
        raise PrepError(f"The label {largest} needs {largest + 1} channels of logits, not {prediction.shape[1]}.")
    each = functional.cross_entropy(_at_least_float32(prediction).where(valid, 0), labels, reduction="none")
    return _mean(each.where(valid[:, 0], 0), valid)


def pairs(prediction: Tensor, target: Tensor, valid: Tensor) -> Tensor:
    """Binary cross-entropy on "A is farther than B", whose logit is the prediction at A minus that at B.

    `target` is (batch, pairs, 5) and `valid` (batch, pairs). The prediction grows with distance, as log depth does.
    """
    scores, valid = _at_least_float32(_with_channels(prediction)), valid.bool()
    if scores.ndim != 4 or scores.shape[1] != 1 or target.shape != (len(scores), *valid.shape[1:], 5):
        raise PrepError(
            f"Prediction {tuple(prediction.shape)} and pairs {tuple(target.shape)} do not fit together. "
            "Give one channel for each image, and pairs as (batch, pairs, 5)."
        )
    images = valid.nonzero()[:, 0]
    ya, xa, yb, xb, sign = target[valid].long().unbind(dim=1)
    if (torch.maximum(ya, yb).ge(scores.shape[2]) | torch.maximum(xa, xb).ge(scores.shape[3])).any():
        raise PrepError(f"A pair lies outside the prediction {tuple(prediction.shape)}. Resize it to the input's size.")
    logits = scores[images, 0, ya, xa] - scores[images, 0, yb, xb]
    return _mean(functional.binary_cross_entropy_with_logits(logits, (sign > 0).to(logits), reduction="none"), valid)


BY_MODALITY: Mapping[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "depth": scale_invariant,
    "relative_depth": partial(scale_invariant, weight=1.0),
    "pairs": pairs,
    "ordinal": mse,
    "segmentation": cross_entropy,
    "instances": cross_entropy,
    "normals": mse,
    "albedo": mse,
    "shading": mse,
    "flow": l2,
}


def for_batch(prediction: Tensor, batch: Mapping[str, Any]) -> Tensor:
    """The loss of a curriculum batch's modality, on the prediction's device."""
    # Pairs have no map to compare shapes with, and in one of another size they would point at other pixels.
    if "input" in batch and batch["modality"] == "pairs" and prediction.shape[-2:] != batch["input"].shape[-2:]:
        raise PrepError(f"Resize the prediction {tuple(prediction.shape)} to the input {tuple(batch['input'].shape)}.")
    target, valid = (batch[name].to(prediction.device, non_blocking=True) for name in ("target", "valid"))
    return BY_MODALITY[batch["modality"]](prediction, target, valid)

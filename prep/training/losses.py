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


def _require(holds: Tensor, message: str) -> None:
    """Raise an error unless all hold. On a GPU, a later call raises it, since asking now would wait for the card."""
    if holds.device.type != "cpu":
        torch._assert_async(holds.all(), message)
    elif not holds.all():
        raise PrepError(message)


def scale_invariant(prediction: Tensor, target: Tensor, valid: Tensor, weight: float = 0.5) -> Tensor:
    """The scale-invariant loss on log depth, for each image and then averaged over the images.

    It is mean(g²) - `weight` mean(g)², where g = log prediction - log target. At a `weight` of 1 it learns no scale.
    Predictions must be positive: end the network in exp or softplus.
    """
    if not 0 <= weight <= 1:
        raise PrepError(f"The scale-invariant loss takes a `weight` from 0 to 1, not {weight}.")
    prediction, target, valid = _maps(prediction, target, valid)
    valid = valid & (target > 0)
    _require(
        ~(valid & (prediction < 0)),
        "A predicted depth is negative, and would get no gradient. End the network in exp or softplus.",
    )
    # Masking comes before the logarithm, since a NaN would survive being multiplied by a zero gradient.
    gap = (prediction.where(valid, 1).clamp(min=_SMALLEST).log() - target.where(valid, 1).log()).flatten(1)
    counts = valid.flatten(1).sum(dim=1)
    pixels = counts.clamp(min=1)
    return _mean(gap.square().sum(dim=1) / pixels - weight * (gap.sum(dim=1) / pixels).square(), counts > 0)


def _standardised(values: Tensor, valid: Tensor) -> Tensor:
    """Each image less its median, over its mean distance from that, and zero where it is not valid."""
    counts = valid.flatten(1).sum(dim=1).clamp(min=1)[:, None, None, None]
    middle = values.where(valid, torch.nan).flatten(1).nanmedian(dim=1).values
    centred = (values.where(valid, 0) - middle.nan_to_num()[:, None, None, None]).where(valid, 0)
    spread = centred.abs().sum(dim=(1, 2, 3), keepdim=True) / counts
    return centred / spread.where(spread > _SMALLEST, 1)


def _errors(prediction: Tensor, target: Tensor, valid: Tensor, align: bool) -> tuple[Tensor, Tensor]:
    """The error at each valid pixel of maps with one channel, zero elsewhere, and the mask."""
    prediction, target, valid = _maps(prediction, target, valid)
    if prediction.shape[1] != 1:
        raise PrepError(
            f"This loss takes maps of one channel, not {tuple(prediction.shape)}. Flatten views into images."
        )
    if align:
        return _standardised(prediction, valid) - _standardised(target, valid), valid
    return prediction.where(valid, 0) - target.where(valid, 0), valid


def scale_shift_invariant(prediction: Tensor, target: Tensor, valid: Tensor, trim: float = 0.0) -> Tensor:
    """The mean absolute error of each image once both maps have median 0 and mean deviation 1, averaged over images.

    The share `trim` of each image's pixels with the largest errors counts as having none. MiDaS trims 0.2.
    """
    if not 0 <= trim < 1:
        raise PrepError(f"The scale-and-shift-invariant loss takes a `trim` from 0 to under 1, not {trim}.")
    errors, valid = _errors(prediction, target, valid, True)
    sizes, counts = errors.abs().flatten(1), valid.flatten(1).sum(dim=1)
    if trim:
        ranks = torch.arange(sizes.shape[1], device=sizes.device)
        sizes = sizes.sort(dim=1, descending=True).values.where(ranks >= (counts * trim).long()[:, None], 0)
    return _mean(sizes.sum(dim=1) / counts.clamp(min=1), counts > 0)


def gradient_matching(prediction: Tensor, target: Tensor, valid: Tensor, scales: int = 4, align: bool = True) -> Tensor:
    """The multi-scale gradient loss: how much the error changes between neighbouring valid pixels, on average.

    It is summed over `scales` resolutions, each half the last. With `align`, both maps are first brought to one scale
    and shift, as in `scale_shift_invariant`.
    """
    if scales < 1:
        raise PrepError(f"Gradient matching takes 1 or more `scales`, not {scales}.")
    errors, valid = _errors(prediction, target, valid, align)
    total = errors.new_zeros(())
    for step in (2**scale for scale in range(scales)):
        error, known = errors[..., ::step, ::step], valid[..., ::step, ::step]
        across = error.diff(dim=3).abs().where(known[..., 1:] & known[..., :-1], 0)
        down = error.diff(dim=2).abs().where(known[..., 1:, :] & known[..., :-1, :], 0)
        total = total + _mean(across, known) + _mean(down, known)
    return total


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
    _require(labels < prediction.shape[1], f"A label needs more than the {prediction.shape[1]} channels of logits.")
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
    ya, xa, yb, xb, sign = target.where(valid[..., None], 0).long().unbind(dim=2)
    (height, width), flat = scores.shape[2:], scores.flatten(1)
    inside = (torch.maximum(ya, yb) < height) & (torch.maximum(xa, xb) < width)
    _require(inside, f"A pair lies outside the prediction {tuple(prediction.shape)}. Resize it to the input's size.")
    logits = (flat.gather(1, ya * width + xa) - flat.gather(1, yb * width + xb)).where(valid, 0)
    each = functional.binary_cross_entropy_with_logits(logits, (sign > 0).to(logits), reduction="none")
    return _mean(each.where(valid, 0), valid)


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
"""The loss that `for_batch` uses for each modality of a curriculum."""


def for_batch(prediction: Tensor, batch: Mapping[str, Any]) -> Tensor:
    """The loss of a `Curriculum`'s batch, chosen by its modality and computed on the prediction's device."""
    # Pairs have no map to compare shapes with, and in one of another size they would point at other pixels.
    if "input" in batch and batch["modality"] == "pairs" and prediction.shape[-2:] != batch["input"].shape[-2:]:
        raise PrepError(f"Resize the prediction {tuple(prediction.shape)} to the input {tuple(batch['input'].shape)}.")
    target, valid = (batch[name].to(prediction.device, non_blocking=True) for name in ("target", "valid"))
    return BY_MODALITY[batch["modality"]](prediction, target, valid)

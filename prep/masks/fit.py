"""Training a head on labelled photos. The backbone is frozen, so its features are computed once and kept in memory."""

import json
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn.functional import softplus

from prep.errors import PrepError
from prep.masks import labelled, network, quality, weights
from prep.masks.augment import SIDE, Augmenter
from prep.masks.backbone import fetch_backbone
from prep.masks.layers import CELL, PATCH, prepared
from prep.masks.predict import Predictor, checked_device
from prep.store.folder import LocalFolder

# Short and strongly regularised: in cross-validation, longer fits learn the photos and do worse on others.
STEPS = 750
_BATCH = 8
_VIEWS_PER_STEP = 4
_MOST_VIEWS = 3000  # 1.8 MB of features each
_RATE, _DECAY = 1.5e-3, 0.5
_FEATURE_DROPOUT = 0.5
_HIDING = {"sky": 1.0, "tree": 0.5, "building": 2.5, "object": 2.5}  # what it costs to take each for terrain
_MASK_LOSS = 2.0  # its weight beside the loss of the classes
_SMALL = 0.01  # share of a view below which a class gains no more weight


def _encode(
    views: Augmenter, count: int, backbone: bytes, device: torch.device, say: Callable[[str], None]
) -> tuple[Tensor, Tensor]:
    """Features (N, h, w, C) and labels (N, H, W) of `count` views."""
    dtype = network.fast_dtype(device)
    encoder = network.Features(backbone).eval().to(device, dtype)
    side, batch = SIDE // PATCH, 2 if device.type == "cpu" else 16
    features = torch.empty((count, side, side, network.CHANNELS), dtype=torch.bfloat16)
    labels = torch.empty((count, SIDE, SIDE), dtype=torch.uint8)
    for start in range(0, count, batch):
        if start % 320 == 0:
            say(f"Encoding view {start + 1} of {count}")
        drawn = [views.draw() for _ in range(min(batch, count - start))]
        photos = torch.from_numpy(np.stack([view.rgb for view in drawn])).to(device)
        features[start : start + batch] = encoder(network.normalised(photos).to(dtype))["out"].permute(0, 2, 3, 1)
        labels[start : start + batch] = torch.from_numpy(np.stack([view.labels for view in drawn]))
    return features, labels


def _shares(labels: Tensor, classes: int) -> Tensor:
    """How much of each output cell each class covers, so that a post narrower than a cell still counts."""
    cells = labels.unflatten(2, (-1, CELL)).unflatten(1, (-1, CELL)).permute(0, 2, 4, 1, 3).flatten(1, 2)
    counts = torch.zeros((len(labels), classes + 1, *cells.shape[2:]), device=labels.device)
    counts.scatter_add_(1, cells.long().clamp(max=classes), torch.ones(cells.shape, device=labels.device))
    return counts[:, :classes] / CELL**2


def _mask_loss(logits: Tensor, shares: Tensor, classes: Sequence[str]) -> Tensor:
    """The loss of the one choice that a mask needs: terrain, or something that hides it."""
    wanted = torch.tensor([name in quality.TERRAIN for name in classes], device=logits.device)
    costs = torch.tensor([_HIDING.get(name, 0.0) for name in classes], device=logits.device)
    if not wanted.any() or not costs.any():
        return logits.new_zeros(())
    lead = logits[:, wanted].logsumexp(dim=1) - logits[:, costs > 0].logsumexp(dim=1)
    terrain, hiding = shares[:, wanted].sum(dim=1), (shares * costs[:, None, None]).sum(dim=1)
    return (terrain * softplus(-lead) + hiding * softplus(lead)).sum() / (terrain + hiding).sum().clamp(min=1)


def _train(
    features: Tensor,
    labels: Tensor,
    classes: Sequence[str],
    steps: int,
    device: torch.device,
    say: Callable[[str], None],
) -> network.Head:
    pixels = torch.bincount(labels.flatten(), minlength=256)[: len(classes)].float()
    weight = (pixels.mean() / pixels.clamp(min=1)).sqrt().clamp(max=3).to(device)[:, None, None]
    head = network.Head(len(classes)).to(device)
    optimiser = torch.optim.AdamW(head.parameters(), _RATE, weight_decay=_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, total_steps=steps, pct_start=0.15)
    epochs = math.ceil(steps * _BATCH / len(features))
    order = torch.cat([torch.randperm(len(features)) for _ in range(epochs)])
    bfloat16 = network.fast_dtype(device) == torch.bfloat16
    for step, chosen in enumerate(order.split(_BATCH)[:steps], 1):
        kept = torch.rand(_BATCH, 1, 1, network.CHANNELS) > _FEATURE_DROPOUT
        gain = (kept / (1 - _FEATURE_DROPOUT)).to(device, features.dtype)
        batch = (features[chosen].to(device) * gain).permute(0, 3, 1, 2)
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
            logits = head(batch if bfloat16 else batch.float()).float()
        shares = _shares(labels[chosen].to(device), len(classes))
        # A hiker or a far range fills little of its view, and by area alone would not be worth learning.
        target = shares * weight * (shares.mean(dim=(2, 3), keepdim=True) + _SMALL) ** -0.5
        loss = -(target * logits.log_softmax(dim=1)).sum() / target.sum().clamp(min=1)
        loss = loss + _MASK_LOSS * _mask_loss(logits, shares, classes)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 100 == 0 or step == steps:
            say(f"Step {step} of {steps}: loss {loss.item():.3f}")
    return head


def _check_writable(out: Path) -> None:
    """Check before training that the head can be written, so that a mistyped path does not cost the run."""
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PrepError(f"Cannot write {out}: {error.strerror}. Choose another place for the head.") from None
    if out.is_dir() or not os.access(out.parent, os.W_OK):
        raise PrepError(f"Cannot write {out}: it is a folder, or in a read-only one. Name a file for the head.")


def _save(head: network.Head, classes: Sequence[str], out: Path) -> None:
    tensors = {
        name: tensor.to("cpu", torch.float16 if tensor.dim() > 1 else tensor.dtype).contiguous()
        for name, tensor in head.state_dict().items()
    }
    # One key, since safetensors writes several in no fixed order and the digest would vary.
    data = safetensors.torch.save(tensors, {weights.HEAD_KEY: json.dumps({"classes": list(classes)})})
    try:
        LocalFolder(str(out.parent)).write(out.name, data)
    except OSError as error:
        raise PrepError(f"Cannot write {out}: {error.strerror}. Choose another place for the head.") from None


def fit(
    folder: Path,
    out: Path,
    *,
    steps: int = STEPS,
    seed: int = 0,
    device: str = "cpu",
    say: Callable[[str], None] = lambda text: None,
) -> dict[str, float]:
    """Train on train/ and extra/, write the head to `out`, and return `quality.measure` on val/, if there is one."""
    if steps < 1 or seed < 0:
        raise PrepError(f"--steps must be at least 1 and --seed at least 0, not {steps} and {seed}.")
    processor = checked_device(device)
    classes = labelled.class_names(folder)
    photos = labelled.read(folder / "train", len(classes))
    photos += labelled.read(folder / "extra", len(classes), optional=True)
    val = labelled.read(folder / "val", len(classes), optional=True)
    if all((photo.labels == labelled.UNLABELLED).all() for photo in photos):
        raise PrepError(f"Every pixel in {folder / 'train'} is {labelled.UNLABELLED}, unlabelled. Label some.")
    _check_writable(out)
    say(f"Training on {len(photos)} photos of {len(classes)} classes")
    count = min(math.ceil(steps * _VIEWS_PER_STEP), _MOST_VIEWS)
    features, labels = _encode(Augmenter(photos, classes, seed), count, fetch_backbone(), processor, say)
    torch.manual_seed(seed)
    _save(_train(features, labels, classes, steps, processor, say), classes, out)
    if not val:
        return {}
    say(f"Scoring on {len(val)} photos")
    predictor = Predictor(weights.fetch(str(out.resolve())), device)
    return quality.measure(val, predictor.predict([prepared(photo.rgb) for photo in val]), classes)

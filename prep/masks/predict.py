"""Class probabilities for photos from torch, in batches and at the device's fast precision."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch

from prep.cluster import gpus
from prep.errors import PrepError
from prep.fields import Array, Size
from prep.geometry import resample
from prep.masks import network
from prep.masks.layers import checked
from prep.masks.weights import Weights

_GPU_BATCH = 32


def checked_device(device: str) -> torch.device:
    if (chosen := torch.device(device)).type == "cuda":
        gpus.check(gpus.problem(device))
    return chosen


def _out_of_memory(error: RuntimeError) -> bool:
    """Whether an error means that memory ran out. cuBLAS and cuDNN say so in words of their own."""
    return isinstance(error, torch.OutOfMemoryError) or bool(re.search("out of memory|_ALLOC\\w*_FAILED", str(error)))


class Predictor:
    """One network on one device, for one thread at a time.

    `float32` turns half precision off. `batch` is the most photos that go through the network together.
    """

    def __init__(self, weights: Weights, device: str, *, float32: bool = False) -> None:
        self.device, self.classes = checked_device(device), weights.classes
        self.dtype = torch.float32 if float32 else network.fast_dtype(self.device)
        # A CPU is already busy with one photo, and more would only spill out of its cache.
        self.batch = _GPU_BATCH if self.device.type == "cuda" else 1
        model = network.build(weights.name, weights.tensors, len(weights.classes), weights.backbone)
        try:
            self.network = model.to(self.device, self.dtype, memory_format=torch.channels_last)
        except RuntimeError as error:
            if not _out_of_memory(error):
                raise
            raise self._no_memory_error() from None

    def predict(self, photos: Sequence[Array], skies: Sequence[Array | None] = ()) -> list[Array]:
        """float32 (classes, h, w) for each prepared photo, in order, on a coarse grid that spans the whole photo.

        `skies` is not used, as the photos of a batch must have the same patches.
        """
        groups: defaultdict[Size, list[int]] = defaultdict(list)
        for index, photo in enumerate(photos):
            groups[resample.size_of(photo)].append(index)
        results: dict[int, Array] = {}
        for waiting in groups.values():
            while waiting:
                chosen = waiting[: self.batch]
                try:
                    results.update(zip(chosen, self._forward(np.stack([photos[i] for i in chosen])), strict=True))
                except RuntimeError as error:
                    if not _out_of_memory(error):
                        raise
                    if len(chosen) == 1:
                        raise self._no_memory_error() from None
                    self.batch = len(chosen) // 2
                else:
                    del waiting[: len(chosen)]
        return [results[index] for index in range(len(photos))]

    @torch.inference_mode()
    def _forward(self, photos: Array) -> Array:
        pixels = network.normalised(torch.from_numpy(photos).to(self.device)).to(self.dtype)
        # DeepLabV3.forward would enlarge every class to the photo's size, and the filters need only a few sums of them.
        logits = self.network.classifier(self.network.backbone(pixels)["out"])
        return checked(logits.float().softmax(dim=1).contiguous().cpu().numpy())

    def _no_memory_error(self) -> PrepError:
        return PrepError(f"{self.device} has too little free memory for one photo. Free some, or leave out --gpu.")

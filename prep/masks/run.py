"""`prep masks`: the pass that marks where rendered depth can be trusted."""

import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from prep import fields, registry
from prep.errors import PrepError, missing_extra
from prep.fields import Array
from prep.locations import Location
from prep.masks import filters
from prep.masks.layers import prepared
from prep.masks.settings import VERSION, Settings
from prep.masks.weights import Weights, fetch
from prep.passes.derive.contract import Pass
from prep.passes.derive.run import derive
from prep.passes.results import Result
from prep.schema.records import METRES
from prep.store.reader import finished


def missing_libraries(who: str, *, with_torch: bool = False) -> str | None:
    """Why masks cannot be made, or None. Only a GPU, a checkpoint and fitting need torch."""
    lacking = missing_extra(who, "torch", "torch", "torchvision", "transformers") if with_torch else None
    return lacking or missing_extra(who, "masks", "onnxruntime", "onnx", "safetensors", "huggingface_hub")


def predictor_for(weights: Weights, device: str) -> Any:
    """The fastest way to run these weights on this device."""
    if device == "cpu" and weights.backbone:
        from prep.masks.quantized import QuantizedPredictor

        return QuantizedPredictor(weights)
    if missing := missing_libraries("This way of making masks", with_torch=True):
        raise PrepError(missing)
    from prep.masks.predict import Predictor

    return Predictor(weights, device)


@dataclass(frozen=True)
class TerrainMasks(Pass):
    """Runs the network on a batch of photos, and filters each mask in a thread, so that a GPU need not wait."""

    name, version = "masks", VERSION
    reads, optional, writes = ("rgb", METRES), ("sky", "render"), (fields.DEPTH_MASK,)
    scores = {"terrain_pixels": "int", "sky_agreement": "float", "pose_wrong": "bool"}  # noqa: RUF012

    weights: Weights
    settings: Settings
    measured: bool

    def recorded_options(self) -> dict[str, Any]:
        model = {"weights": self.weights.name, "weights_digest": self.weights.digest, "version": self.version}
        return model | vars(self.settings) | {"classes": sorted(self.settings.classes)}

    def _may_fork(self) -> bool:
        return self.weights.backbone is not None  # a checkpoint has started torch

    def setup(self, device: str) -> None:
        predictor, threads = predictor_for(self.weights, device), 1 if device == "cpu" else min(os.cpu_count() or 1, 8)
        vars(self).update(predictor=predictor, batch_size=predictor.batch, threads=ThreadPoolExecutor(threads))

    def apply(self, samples: list[dict[str, Any]]) -> list[Future[dict[str, Any]]]:
        predictor, threads = vars(self)["predictor"], vars(self)["threads"]
        predicted = predictor.predict(
            [prepared(each["rgb"]) for each in samples], [each.get("sky") for each in samples]
        )
        return [threads.submit(self._filtered, *both) for both in zip(samples, predicted, strict=True)]

    def _filtered(self, sample: dict[str, Any], probabilities: Array) -> dict[str, Any]:
        arrays = sample["rgb"], sample[METRES], sample.get("sky"), sample.get("render")
        mask = filters.terrain(probabilities, self.weights.classes, self.settings, *arrays, measured=self.measured)
        return vars(mask) | {"terrain_pixels": np.count_nonzero(mask.terrain)}


def masks_pass(
    place: str,
    weights: Location | None = None,
    class_names: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    threshold: float = Settings.threshold,
    margin: int = Settings.margin,
) -> Pass:
    """The pass that masks this store, with its weights loaded."""
    if missing := missing_libraries("prep masks"):
        raise PrepError(missing)
    attributes = finished(place)[1]
    if not {"depth", "rgb"} <= set(map(fields.decoded_name, attributes.fields)):
        raise PrepError(f"{place} has no photos with depth, so there is nothing to mask.")
    if classes is None and not attributes.mask_classes:
        raise PrepError(
            f"The depth of {attributes.recipe.name} is not rendered from an elevation model, and needs no masks. "
            "To make some anyway, give --classes."
        )
    settings = Settings(attributes.mask_classes if classes is None else classes, threshold, margin)  # type: ignore[arg-type]
    model = fetch(None if weights is None else str(weights), class_names)
    return TerrainMasks(model, model.resolve(settings, chosen=classes is not None), not attributes.mask_classes)


def add_masks(
    store: Location,
    *,
    weights: Location | None = None,
    class_names: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    threshold: float = Settings.threshold,
    margin: int = Settings.margin,
    **options: Any,
) -> Result:
    """Add terrain masks to a store, as `prep masks` does. It takes the keywords of `prep.derive` too, such as `gpu`.

    `weights` replaces the shipped model with a head from `prep fit-masks`, "voc", or a DeepLabv3 checkpoint whose
    outputs are `class_names`. `classes` are those that count as terrain, by default the recipe's, and `threshold` is
    the probability that they must exceed together. `margin` is how many pixels are left out beside objects, sky and
    jumps in depth, at a longer side of 512.
    """
    place = registry.store_of(store)
    return derive(place, masks_pass(place, weights, class_names, classes, threshold, margin), **options)

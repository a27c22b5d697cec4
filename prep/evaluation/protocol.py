"""The choices that decide a score: which pixels count, and how predictions are aligned first."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np

from prep import registry
from prep.errors import PrepError
from prep.fields import Array, Size
from prep.recipe import Benchmark, PublishedProtocol
from prep.store.reader import Store

type Alignment = Literal["median", "scale-shift"]
type CropName = Literal["garg", "eigen"]

FLOOR = 1e-3
"""The least predicted depth. Lower ones are raised to it, as in KITTI's usual scripts, so that logarithms exist."""
# Top, bottom, left and right, as shares of the height and width.
_CROPS = {
    "garg": (0.40810811, 0.99189189, 0.03594771, 0.96405229),
    "eigen": (0.3324324, 0.91351351, 0.0359477, 0.96405229),
}


@cache
def benchmarks() -> dict[str, Benchmark]:
    """Each built-in recipe's conventions of evaluation, by the recipe's name."""
    return {name: registry.find(name).benchmark for name in registry.built_in()}


def _recipes_with(protocol: str) -> dict[str, PublishedProtocol]:
    return {name: b.protocol for name, b in benchmarks().items() if b.protocol and b.protocol.name == protocol}


@dataclass(frozen=True)
class Protocol:
    """The options of an evaluation that decide its scores."""

    name: Literal["eigen"] | None = None
    ray: bool = False
    align: Alignment | None = None
    max_depth: float | None = None
    crop: CropName | None = None
    masks: bool = True

    def __post_init__(self) -> None:
        for option, value, choices in (
            ("--protocol", self.name, ("eigen",)),
            ("--align", self.align, ("median", "scale-shift")),
            ("--crop", self.crop, tuple(_CROPS)),
        ):
            if value is not None and value not in choices:
                raise PrepError(f"{option} is {' or '.join(choices)}, not {value!r}.")
        if self.max_depth is not None and not FLOOR < self.max_depth < math.inf:
            raise PrepError(f"--max-depth must be a distance above {FLOOR} m, not {self.max_depth}.")

    @property
    def published(self) -> PublishedProtocol | None:
        """The recipe's definition of the protocol that `name` names."""
        return next(iter(_recipes_with(self.name).values())) if self.name else None

    def resolved(self, store: Store, has_ids: bool) -> "Protocol":
        """Check that the protocol suits the store, and fill in the crop and the cap that its name implies."""
        meaning = store.depth
        if not meaning and replace(self, masks=True) != Protocol():
            raise PrepError(f"{store.location} holds no depth, and is scored by WHDR alone. Give no depth options.")
        if meaning and meaning.unit != "metres":
            if not self.align:
                raise PrepError(
                    f"{store.location} has relative depth, in a unit of each scene's own. "
                    "Give --align median or --align scale-shift."
                )
            if self.max_depth:
                raise PrepError(f"--max-depth is in metres, and {store.location} has relative depth. Leave it out.")
        if not meaning or not self.name:
            return self
        option, recipes = f"--protocol {self.name}", _recipes_with(self.name)
        if not (published := recipes.get(store.attributes.recipe.name)):
            raise PrepError(
                f"{option} is for a store of the recipe {' or '.join(recipes)}, which {store.location} is not."
            )
        if not has_ids:
            raise PrepError(f"{option} needs --ids with {published.test_list}.")
        crop, cap = published.crop, published.max_depth
        if (truth := store.attributes.info.get("truth", published.truth)) != published.truth:
            raise PrepError(
                f"{option} is scored on {published.truth} depth, and {store.location} holds {truth} depth. "
                f"To score on that, give --crop {crop} --max-depth {cap:g} instead."
            )
        if self.crop not in (None, crop) or self.max_depth not in (None, cap):
            raise PrepError(
                f"{option} means the {crop.title()} crop and {cap:g} m. Leave out --crop and --max-depth, or it."
            )
        if meaning.curve.far < cap or meaning.curve.near > FLOOR:
            raise PrepError(
                f"{option} scores depth up to {cap:g} m, and {store.location} is clipped within that. "
                "Build a store with the default --near and --far."
            )
        return replace(self, crop=crop, max_depth=cap)

    def window(self, size: Size, recipe: str) -> tuple[slice, slice]:
        """The rows and columns that are scored, in a frame of this size from a store of this recipe."""
        if not self.crop:
            return slice(0, size[0]), slice(0, size[1])
        top, bottom, left, right = benchmarks().get(recipe, Benchmark()).crops.get(self.crop, _CROPS[self.crop])
        return slice(int(top * size[0]), int(bottom * size[0])), slice(int(left * size[1]), int(right * size[1]))

    def aligned(self, prediction: Array, truth: Array, source: str) -> Array:
        """One image's valid predictions, fitted to the truth."""
        if self.align == "median":
            if (middle := np.median(prediction)) <= 0:
                raise PrepError(f"{source} has a median of {middle:g}, so it is not depth. Try --align scale-shift.")
            return np.asarray(prediction * (np.median(truth) / middle))
        if self.align == "scale-shift":
            centred = prediction - prediction.mean()
            scale = (centred * truth).sum() / np.square(centred).sum() if np.ptp(prediction) else 0.0
            return np.asarray(centred * scale + truth.mean())
        return prediction

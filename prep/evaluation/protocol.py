"""The choices that decide a score: which pixels count, and how predictions are aligned first."""

import math
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from prep.errors import PrepError
from prep.fields import Array, Size
from prep.store.reader import Store

Alignment: TypeAlias = Literal["median", "scale-shift"]
CropName: TypeAlias = Literal["garg", "eigen"]

FLOOR = 1e-3
"""Predictions are raised to this, as in KITTI's usual scripts, so that ratios and logarithms exist."""
EIGEN_CAP = 80.0
# Top, bottom, left and right, as shares of the height and width.
_CROPS = {
    "garg": (0.40810811, 0.99189189, 0.03594771, 0.96405229),
    "eigen": (0.3324324, 0.91351351, 0.0359477, 0.96405229),
}
# On NYU, "the Eigen crop" is rows 45:471 and columns 41:601. Half a pixel keeps rounding from moving an edge.
_NYU_CROP = (45.5 / 480, 471.5 / 480, 41.5 / 640, 601.5 / 640)


@dataclass(frozen=True)
class Protocol:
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

    def settled(self, store: Store, has_ids: bool) -> "Protocol":
        """The protocol with what its name implies, once it is seen to suit the store."""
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
        if not meaning or self.name != "eigen":
            return self
        if store.attributes.recipe.name != "kitti":
            raise PrepError(f"--protocol eigen is for a store of the recipe kitti, which {store.location} is not.")
        if not has_ids:
            raise PrepError(
                "--protocol eigen needs --ids with the Eigen test list, such as eigen_test_files_with_gt.txt."
            )
        if self.crop not in (None, "garg") or self.max_depth not in (None, EIGEN_CAP):
            raise PrepError("--protocol eigen means the Garg crop and 80 m. Leave out --crop and --max-depth, or it.")
        if meaning.curve.far < EIGEN_CAP or meaning.curve.near > FLOOR:
            raise PrepError(
                f"--protocol eigen scores depth up to 80 m, and {store.location} is clipped within that. "
                "Build a store with the default --near and --far."
            )
        return replace(self, crop="garg", max_depth=EIGEN_CAP)

    def window(self, size: Size, recipe: str) -> tuple[slice, slice]:
        if not self.crop:
            return slice(0, size[0]), slice(0, size[1])
        top, bottom, left, right = _NYU_CROP if (self.crop, recipe) == ("eigen", "nyu") else _CROPS[self.crop]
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

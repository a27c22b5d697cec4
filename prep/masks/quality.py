"""How much of each class the masks keep, on labelled photos without depth."""

from collections.abc import Sequence

import numpy as np

from prep.fields import Array
from prep.geometry import resample
from prep.masks import filters
from prep.masks.labelled import LabelledPhoto
from prep.masks.settings import Settings

TERRAIN = ("mountain", "snow", "ground")
OBSTACLES = ("building", "object")


def measure(
    photos: Sequence[LabelledPhoto],
    probabilities: Sequence[Array],
    classes: Sequence[str],
    settings: Settings | None = None,
) -> dict[str, float]:
    """Shares of pixels, pooled over the photos: "accuracy" of the likeliest class, and "kept <class>" by the mask.

    The mask accepts those of `TERRAIN` that are among the classes, unless `settings` says otherwise.
    """
    if settings is None and (known := tuple(name for name in TERRAIN if name in classes)):
        settings = Settings(known)
    total, kept, correct = np.zeros(256), np.zeros(256), 0
    for photo, found in zip(photos, probabilities, strict=True):
        total += np.bincount(photo.labels.ravel(), minlength=256)
        likeliest = np.argmax([resample.bilinear(plane, photo.labels.shape) for plane in found], axis=0)
        correct += int((likeliest == photo.labels).sum())
        if settings:
            mask = filters.terrain(found, classes, settings, photo.rgb, None, None)
            kept += np.bincount(photo.labels[mask.terrain], minlength=256)
    result = {"accuracy": correct / max(1, float(total[: len(classes)].sum()))}
    if settings:
        # Water counts only where it is distant, which a photo without depth cannot show.
        terrain = tuple(name for name in settings.classes if name != "water")
        groups = {"terrain": terrain, "buildings and objects": OBSTACLES} | {name: (name,) for name in classes}
        for title, names in groups.items():
            labels = [label for label, name in enumerate(classes) if name in names]
            if total[labels].any():
                result[f"kept {title}"] = float(kept[labels].sum() / total[labels].sum())
    return result

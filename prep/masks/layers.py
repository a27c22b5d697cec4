"""What goes into the network and what comes out, whichever library runs it."""

import numpy as np

from prep.errors import PrepError
from prep.fields import Array
from prep.geometry import resample

TRAINED_SIDE, PATCH, WIDTH, HEADS = 518, 14, 384, 6
"""DINOv2-small: pixels of a photo and of a patch, channels of a token, and attention heads."""
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BLOCKS = (3, 6, 9, 12)
"""The blocks whose tokens feed the head: early ones place edges, and late ones name things."""
RATES = (2, 4, 6)
CELL = 7  # the head labels each quarter of a patch, which sharpens outlines at almost no cost


def prepared(rgb: Array) -> Array:
    """Resize a photo for the network: to a whole number of patches, which also leaves few shapes to batch."""
    height, width = (PATCH * max(1, round(side / max(rgb.shape[:2]) * TRAINED_SIDE / PATCH)) for side in rgb.shape[:2])
    return resample.smooth(rgb, (height, width))


def checked(probabilities: Array) -> Array:
    if not np.isfinite(probabilities).all():
        raise PrepError("The network gives NaN. Its weights are damaged: choose other --weights.")
    return probabilities


def misfit(name: str, wanted: str, classes: int, cause: str) -> PrepError:
    """The error for tensors that do not fit the layers."""
    return PrepError(
        f"--weights {name} is not {wanted} with {classes} classes ({cause}). Use a head from `prep fit-masks`, or "
        "the state dict of deeplabv3_resnet50, deeplabv3_resnet101 or deeplabv3_mobilenet_v3_large."
    )

"""The values of the pixel under the pointer, in words."""

import numpy as np

from prep.errors import NotFound
from prep.report.pictures import DEPTH, PHOTO, SKY, Pictures


def _depth(sample: Pictures, y: int, x: int) -> str:
    assert sample.store.depth
    curve, stored = sample.store.depth.curve, sample.stored(DEPTH)[y, x]
    is_sky = SKY in sample.names and sample.stored(SKY).shape == sample.size and sample.stored(SKY)[y, x]
    if np.isnan(stored):
        return "sky" if is_sky else "no depth"
    words = f"{curve.decode(stored):.6g} {'m' if sample.is_metric else '(relative)'}"
    words += " along the ray" * (sample.store.depth.kind == "ray")
    bottom, top = curve.encode([curve.near, curve.far])
    if is_sky or stored >= top or (curve.near and stored <= bottom):
        return f"{'sky, stored as' if is_sky else 'clipped to'} {words}"
    return words


def _value(sample: Pictures, name: str, y: int, x: int) -> str:
    if sample.has_curve(name):
        return _depth(sample, y, x)
    values = np.ravel(sample.stored(name)[y, x])[:8].tolist()
    return ", ".join(f"{each:.6g}" if isinstance(each, float) else str(each).lower() for each in values)


def at(sample: Pictures, field: str, y: int, x: int) -> str:
    """What a pixel holds in the depth, in one more field and in the photo."""
    if not (0 <= y < sample.size[0] and 0 <= x < sample.size[1]):
        raise NotFound(f"The sample has no pixel at x {x}, y {y}.")
    names = (n for n in dict.fromkeys((DEPTH, field, PHOTO)) if n in sample.names and sample.store.types[n].per_pixel)
    return " · ".join([f"x {x}, y {y}", *(f"{name}: {_value(sample, name, y, x)}" for name in names)])

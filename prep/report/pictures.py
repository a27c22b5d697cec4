"""A sample's fields as pictures."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from prep import fields, units
from prep.fields import Array
from prep.geometry import resample
from prep.store.reader import Store

SIDE = 560
SKY, UNKNOWN, NEAR, FAR, MARK = (205, 222, 238), (24, 24, 24), (255, 120, 0), (0, 140, 255), (255, 0, 200)
# Near is red and far is blue. The darkest ends are left out, as they would pass for holes.
PALETTE = cv2.applyColorMap(np.linspace(240, 12, 256).astype(np.uint8), cv2.COLORMAP_TURBO).reshape(256, 3)[:, ::-1]
_LABEL_COLOURS = np.random.default_rng(0).integers(50, 256, (4096, 3), np.uint8)
_LINES = 10


class Panel(NamedTuple):
    """`ticks` label a colour bar, at equal steps. `key` names flat colours."""

    field: str
    title: str
    image: Array
    ticks: Sequence[str] = ()
    key: Sequence[tuple[tuple[int, int, int], str]] = ()


def load(store: Store, id: str) -> dict[str, Any]:
    """The sample at the size of a picture. Its depth, less the sky, is in `distance`."""
    sample = {name: value for name, value in store[id].items() if isinstance(value, np.ndarray)}
    types = {"rgb": fields.RGB, **store.types}
    if size := next((resample.size_of(value) for name, value in sample.items() if types[name].per_pixel), None):
        sample = resample.resize(sample, types, size, resample.fitted(size, SIDE))
    if "depth" in sample and store.depth:
        sample["distance"] = np.where(sample.get("sky", False), np.nan, store.depth.curve.decode(sample["depth"]))
    return sample


def span(*samples: dict[str, Any]) -> tuple[float, float]:
    """The ends of a colour bar. They are the extremes, so that one wild pixel shows in the labels."""
    values = np.concatenate([np.ravel(sample.get("distance", [])) for sample in samples])
    values = values[(values > 0) & (values < np.inf)]
    return (float(values.min()), float(max(values.max(), values.min() * 1.01))) if values.size else (1.0, 10.0)


def _grown(values: Array, reach: int) -> Array:
    """With the holes closed that lie within reach of a value, by the least such value."""
    grown = cv2.erode(np.nan_to_num(values, nan=np.inf), np.ones((reach, reach), np.uint8))
    return np.where(np.isnan(values) & (grown < 1e38), grown, values)


def _coloured(shares: Array, behind: Array | tuple[int, int, int]) -> Array:
    colours = PALETTE[(np.nan_to_num(shares).clip(0, 1) * 255).astype(np.uint8)]
    return np.where(np.isnan(shares)[..., None], np.asarray(behind, np.uint8), colours)


def _depth(sample: dict[str, Any], photo: Array | None, ends: tuple[float, float], metric: bool) -> Iterator[Panel]:
    logarithm, (low, high) = np.log(np.maximum(sample["distance"], ends[0])), np.log(ends)
    sky = sample.get("sky", np.zeros(logarithm.shape, bool))
    holes = np.isnan(logarithm) & ~sky
    image = _coloured((logarithm - low) / (high - low), UNKNOWN)
    image[sky] = SKY
    ticks = [units.distance(amount, metric) for amount in np.geomspace(*ends, 5)]
    key = [(colour, name) for colour, name, where in ((SKY, "sky", sky), (UNKNOWN, "no depth", holes)) if where.any()]
    yield Panel("depth", "Depth" if metric else "Relative depth", image, ticks, key)
    if photo is None:
        return
    if holes.mean() > 0.5:
        points = _coloured((logarithm - low) / (high - low), photo)
        yield Panel("depth", "Depth points over the photo", cv2.addWeighted(points, 0.7, photo, 0.3, 0))
        return
    # The second difference, since a floor seen at a low angle is steep and yet no edge.
    surface, edges = _grown(np.where(sky, high + 1, logarithm), 9), np.zeros(sky.shape, bool)
    edges[1:-1] |= np.diff(surface, 2, axis=0) > 0.08
    edges[:, 1:-1] |= np.diff(surface, 2, axis=1) > 0.08
    yield Panel("depth", "Depth edges over the photo", np.where(edges[..., None], np.array(MARK, np.uint8), photo))


def _flow(flow: Array) -> Panel:
    length, angle = cv2.cartToPolar(np.nan_to_num(flow[..., 0]), np.nan_to_num(flow[..., 1]), angleInDegrees=True)
    longest = max(float(np.percentile(length, 99)), 1e-3)
    wheel = np.dstack([angle, (length / longest).clip(0, 1), np.isfinite(flow).all(axis=2)]).astype(np.float32)
    key = [((255, 0, 0), "right"), ((128, 255, 0), "down"), ((0, 255, 255), "left"), ((128, 0, 255), "up")]
    return Panel("flow", "Flow", (255 * cv2.cvtColor(wheel, cv2.COLOR_HSV2RGB)).astype(np.uint8), key=key)


def _eight_bit(name: str, values: Array) -> Array:
    if values.dtype.kind != "f":
        return (values >> 8 * (values.itemsize - 1)).astype(np.uint8)
    values = np.nan_to_num(values)
    shares = (values + 1) / 2 if name == "normals" and values.min() < 0 else values / max(1, values.max())
    return np.asarray(255 * shares.clip(0, 1), np.uint8)


def _pairs(photo: Array, pairs: Array) -> Panel:
    image = photo.copy()
    for ya, xa, yb, xb, sign in pairs[:50].tolist():
        cv2.line(image, (xa, ya), (xb, yb), (255, 255, 255), 1, cv2.LINE_AA)
        for point, farther in (((xa, ya), sign > 0), ((xb, yb), sign < 0)):
            for radius, colour in ((7, (255, 255, 255)), (5, FAR if farther else NEAR)):
                cv2.circle(image, point, radius, colour, -1, cv2.LINE_AA)
    return Panel("pairs", "Point pairs", image, key=[(NEAR, "nearer"), (FAR, "farther")])


def _epipolar(sample: dict[str, Any]) -> Iterator[Panel]:
    left, right = sample["rgb"].copy(), sample["rgb_right"].copy()
    matches, width = sample.get("matches", np.zeros((0, 4))), left.shape[1]
    some = matches[np.argsort(matches[:, 1])][len(matches) // (2 * _LINES) :: max(1, len(matches) // _LINES)]
    for index, (x, y, u, v) in enumerate(some.tolist()):
        colour = PALETTE[index * 97 % 256].tolist()
        a, b, c = sample["fundamental"] @ (x, y, 1)
        if abs(b) > 1e-3 * abs(a):
            cv2.line(right, (0, round(-c / b)), (width, round(-(c + a * width) / b)), colour, 1, cv2.LINE_AA)
        for image, point in ((left, (x, y)), (right, (u, v))):
            cv2.circle(image, (round(point[0]), round(point[1])), 4, colour, 2, cv2.LINE_AA)
    yield Panel("matches", "Matches, left", left)
    yield Panel("fundamental", "Their epipolar lines, right", right)


def panels(store: Store, sample: dict[str, Any], ends: tuple[float, float]) -> Iterator[Panel]:
    photo = sample.get("rgb")
    if photo is not None:
        yield Panel("rgb", "Photo", photo := _eight_bit("rgb", photo))
    if "distance" in sample:
        yield from _depth(sample, photo, ends, bool(store.depth and store.depth.unit == "metres"))
    if photo is not None:
        if "terrain" in sample:
            tinted = cv2.addWeighted(photo, 0.45, np.full_like(photo, MARK), 0.55, 0)
            image = np.where(sample["terrain"][..., None], photo, tinted)
            yield Panel("terrain", "Terrain mask", image, key=[(MARK, "not trained on")])
        if "pairs" in sample:
            yield _pairs(photo, sample["pairs"])
        elif "ordinal" in sample:
            image = cv2.addWeighted(_coloured(_grown(sample["ordinal"], 3), photo), 0.6, photo, 0.4, 0)
            yield Panel("ordinal", "Ordinal labels", image, ["nearer", "farther"])
        if "fundamental" in sample and "rgb_right" in sample:
            yield from _epipolar(sample)
    if "flow" in sample:
        yield _flow(sample["flow"])
    for name in ("render", "shading", "albedo", "normals"):
        if name in sample:
            yield Panel(name, name.capitalize(), _eight_bit(name, sample[name]))
    for name in ("segmentation", "instances"):
        if name in sample:
            yield Panel(name, name.capitalize(), _LABEL_COLOURS[sample[name] % 4096] * (sample[name] > 0)[..., None])

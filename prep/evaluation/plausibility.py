"""Telling when predictions are plainly not of the stated kind or unit, so that they get no believable score.

The verdict is on all images together, since any real model is far off on a few.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prep.evaluation.options import Options
from prep.evaluation.protocol import Protocol
from prep.fields import Array, Window

_PLACES = np.random.default_rng(0).random((2, 1024))  # of the pixels that are looked at
_CLEAR_ORDER, _OTHER_UNIT, _MOST_REVERSED, _FEWEST_PAIRS = 0.5, 50, 0.1, 10
_FLIPS = {"upside down": (-1, 1), "mirrored": (1, -1), "turned by 180 degrees": (-1, -1)}


class Signs(NamedTuple):
    """What some of an image's pixels show.

    `order` is the share of pairs that are in the truth's order, less the share that are reversed, and `flipped` is
    that after each of `_FLIPS`. `ratio` is the typical depth over the truth. `past_cap` and `negative` are shares, and
    `highest` is the greatest value before any alignment.
    """

    order: float
    flipped: tuple[float, ...] = (0.0,) * len(_FLIPS)
    ratio: float = 1.0
    past_cap: float = 0.0
    negative: float = 0.0
    highest: float = np.inf


def orders(values: Array, window: Window, truth: Array, valid: Array, sign: int) -> Signs:
    """The orders of a whole map, which times `sign` grows with distance. `truth` and `valid` are of its `window`."""
    rows, columns = (_PLACES * np.array(valid.shape)[:, None]).astype(int)
    rows, columns = rows[known := valid[rows, columns]], columns[known]

    def order(picked: Array) -> Array:
        rises: Array = picked[1:] > picked[:-1]
        falls: Array = picked[1:] < picked[:-1]
        return np.asarray(rises.astype(int) - falls)

    true = order(truth[rows, columns])
    views = (values[::down, ::along][window] for down, along in ((1, 1), *_FLIPS.values()))
    pairs = int(np.count_nonzero(true)) or 1
    own, *flipped = (sign * int(order(view[rows, columns]) @ true) / pairs for view in views)
    return Signs(own, tuple(flipped))


def with_values(signs: Signs, given: Array, depth: Array, truth: Array, cap: float | None) -> Signs:
    """Add what the scored pixels' values show. `depth` is `given` after alignment, and not yet clipped."""
    some = (_PLACES[0] * len(truth)).astype(int)
    depth, highest = depth[some].astype(float), float(given[some].max())
    ratio = float(np.sort(depth / truth[some])[len(some) // 2])
    past_cap, negative = (np.count_nonzero(which) / len(some) for which in (depth > (cap or np.inf), depth <= 0))
    return signs._replace(ratio=ratio, past_cap=float(past_cap), negative=float(negative), highest=highest)


def _wrong_order(signs: Sequence[Signs], scales: Sequence[float], options: Options) -> str | None:
    order, flipped = np.mean([each.order for each in signs]), np.mean([each.flipped for each in signs], axis=0)
    # By chance, a flip suits one image far more often than many.
    if flipped.max() > max(_CLEAR_ORDER, abs(order) + 0.1 + 0.1 / len(signs) ** 0.5):
        return (
            f"they fit the truth far better {[*_FLIPS][flipped.argmax()]}. Write them as the photo is, with the top "
            "row first. A PFM file holds its bottom row first."
        )
    if options.kind == "disparity":
        other_kind = "They are probably depth: leave out --kind disparity."
    else:
        other_kind = "They are probably inverse depth, as MiDaS and Depth Anything give: add --kind disparity."
    if (reversed := sum(scale < 0 for scale in scales)) > _MOST_REVERSED * len(scales):
        return f"the fitted scale is negative for {reversed:,} of {len(scales):,} images. {other_kind}"
    if order < -_CLEAR_ORDER and (scales or len(signs) >= _FEWEST_PAIRS):
        return f"they put the nearer of two points farther {(1 - order) / 2:.0%} of the time. {other_kind}"
    return None


def _wrong_unit(signs: Sequence[Signs], options: Options, rules: Protocol) -> str | None:
    is_depth, typical = options.kind == "depth", float(np.median([each.ratio for each in signs]))
    order, past_cap, negative = np.mean([(each.order, each.past_cap, each.negative) for each in signs], axis=0)
    within_one = is_depth and max(each.highest for each in signs) <= 1 and order > _CLEAR_ORDER
    if within_one and rules.inverse and rules.align == "scale-shift":
        return (
            f"they lie between 0 and 1, and so probably have a shift, which --protocol {rules.name} cannot fit in "
            "depth. Give --protocol marigold, or --align scale-shift and no protocol."
        )
    if rules.align:
        return None
    unit = "Correct --per-metre" if options.per_metre else "Give --per-metre, their count to a metre"
    other_unit = f"They are probably not in metres. {unit}, or give --align if their scale is unknown."
    if negative > 0.5:
        return "most of their values are 0 or less. They may be logarithms, or depth along an axis that points back."
    if past_cap > 0.5 and typical > 2:  # under a near cap, a good model passes it too
        return f"most of their values are past the cap, at about {typical:.3g} times the truth. {other_unit}"
    if typical > _OTHER_UNIT or (typical < 1 / _OTHER_UNIT and not is_depth):
        return f"they give about {typical:.4g} times the truth. {other_unit}"
    if within_one and typical < 0.5:
        target = " If they are the store's target, apply `store.metres`." * (not options.per_metre)
        return f"they lie between 0 and 1, at about {typical:.2g} times the truth. {other_unit}{target}"
    return None


def objection(signs: Sequence[Signs], scales: Sequence[float], options: Options, rules: Protocol) -> str | None:
    """What is plainly wrong with the predictions, and its likely cause. `scales` has one for each image with depth."""
    return _wrong_order(signs, scales, options) or (_wrong_unit(signs, options, rules) if scales else None)

"""Whether a map was rendered from where its photo was taken, judged by what cloud and haze leave to be seen."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from prep.checking import edges
from prep.checking.views import Surface
from prep.fields import Array
from prep.masks.scores import HAZY
from prep.masks.shot import Shot

_LEAST_TOLERANCE, _MOST_TOLERANCE = 0.005, 0.02  # shares of the longer side
_NEARER = 1.3  # ratio of the distances of separate ridges
_STRAY, _ENOUGH_COLUMNS, _MOST_COLUMNS = 0.1, 0.15, 0.75
_ACROSS = np.arange(-7, 9)[:, None]  # rows around the end of the photo's sky
_ALONG = 15  # columns
_VISIBLE, _FAINT = 20.0, 1.5  # grey levels
# Shares of the columns. A covered one is a fifth as much against a pose as one that contradicts it. The edge test's
# fit, in standard deviations, buys allowance from where chance ends.
_COVERED = 0.2
_LEAST_ALLOWED, _ALLOWED_PER_FIT, _MOST_ALLOWED = 0.05, 0.09, 0.4
_CHANCE, _SIGNIFICANT, _CLEAR, _BETTER = 3.25, 4.8, 6.5, 0.8
_USUAL_SCATTER = 1.4  # in a photo with texture
_COST_OF_MOVING = 0.04  # of fit, for each pixel
_LEVEL, _SLACK, _SEARCH = 2, 8, 24  # pixels
# A move is known only roughly, and least along x, as ridges are mostly level. So it is taken further, by a share and up
# to some pixels, and under 20% counts as a change of depth.
_OVERSHOOT, _MOST_OVERSHOOT = np.array([1, 0.5]), np.array([6, 3])
_CHANGED = 1.15
_LIKE_DEPTH = 200  # grey levels whose edge is as strong as one of 1 in the logarithm of depth
_AS_GOOD = 0.85  # of the best fit


class PoseFit(NamedTuple):
    """`agreement` is the share of the skyline's judged columns that fit, or None if too few can be judged.

    `moves` has a row of x and y for each way in which the map may have to move, in pixels, to lie on the photo.
    """

    agreement: float | None
    wrong: bool
    moves: Array


def _tolerance(shot: Shot, distance: Array) -> Array:
    """How many pixels a skyline may be off, if it is `distance` metres away."""
    least = _LEAST_TOLERANCE * max(shot.sky.shape)
    return np.asarray(least + shot.parallax(distance, _MOST_TOLERANCE - _LEAST_TOLERANCE))


def _on_inner_ridge(shot: Shot, line: Array) -> Array:
    """Columns in which the photo's sky covers a far range, and ends at the crest of a nearer ridge."""
    metres = shot.metres
    rows, columns = np.nonzero((metres[:-1] > HAZY) & (metres[1:] < metres[:-1] / _NEARER))
    matched = np.abs(rows + 1 - line[columns]) <= _tolerance(shot, metres[rows + 1, columns])
    return np.bincount(columns[matched], minlength=len(line)) > 0


def _like_a_crest(shot: Shot, line: Array) -> Array:
    """Columns in which land meets the photo's sky at a crisp and uneven edge. A cloud's base is soft, or level."""
    rows, columns = (line + _ACROSS).clip(0, len(shot.sky) - 1), np.arange(len(line))
    colours = shot.photo[rows, columns].astype(np.float32)
    change = np.linalg.norm(colours - colours[:2].mean(axis=0), axis=2)
    most = change.max(axis=0)
    begun, halfway = ((change > share * most).argmax(axis=0) for share in (0.15, 0.5))
    crisp = (most > _VISIBLE) & (halfway - begun <= 1) & shot.seen_land[rows[-1], columns]
    steps = np.diff(line + halfway, prepend=0) != 0
    often_crisp, uneven = (cv2.blur(np.float32([each]), (_ALONG, 1))[0] for each in (crisp, steps))
    return np.asarray(crisp & (often_crisp > 0.6) & (uneven > 0))


def _columns(shot: Shot, proven: bool) -> tuple[Array, Array, Array, Array]:
    """Which columns of the skyline agree, contradict the map, may be covered by cloud, and agree at an inner ridge.

    Trees and houses prove nothing, as the map has neither. Once edges have `proven` the pose, any sky on the map's
    land is taken for cloud, unless land rises into the map's sky as well.
    """
    land, side = np.isfinite(shot.metres), max(shot.sky.shape)
    crests = shot.metres[land.argmax(axis=0), np.arange(land.shape[1])]
    tolerance = _tolerance(shot, np.nan_to_num(crests, nan=np.inf))
    # Only sky that reaches the top: a cloud that lies in front of a slope says nothing about the pose.
    open_sky = shot.seen_sky & ~np.logical_or.accumulate(shot.seen_land & (land | shot.sky), axis=0)
    line = len(land) - open_sky[::-1].argmax(axis=0)
    lower, higher = (each.sum(axis=0) > tolerance for each in (open_sky & land, shot.seen_land & shot.sky))
    hazy = lower & _on_inner_ridge(shot, line)
    wrong = higher if proven and higher.mean() < _STRAY else higher | (lower & ~hazy & _like_a_crest(shot, line))
    window = np.ones((2 * round(_MOST_TOLERANCE * side) + 1, 1), np.uint8)
    under_sky = cv2.dilate((shot.seen_sky & shot.sky).view(np.uint8), window).view(bool)
    over_land = cv2.dilate((shot.seen_land & land).view(np.uint8), window).view(bool)
    right = ((under_sky & over_land).any(axis=0) & ~lower | hazy) & ~wrong
    return right, wrong, lower & ~right & ~wrong, hazy


def _fit(photo: Array, relief: edges.Relief) -> Array:
    """The edge test, held to the scatter among nearby heights, where any bare skyline fits any other quite well."""
    fits = edges.fits(photo, relief)
    scatter = np.sqrt(np.square(fits[edges.REACH - _SLACK * 2 : edges.REACH + _SLACK * 2 + 1]).mean())
    return np.asarray(fits / max(1, scatter / _USUAL_SCATTER))


def _fits(shot: Shot) -> tuple[Array, Array]:
    """The edge test of `prep check` at each move: for the map's edges on land in the photo, and on land or sky.

    The first is not put off by cloud. The second finds a skyline that lies in the photo's sky, or is faint against it.
    """
    grey = edges.of_photo(cv2.cvtColor(shot.photo, cv2.COLOR_RGB2GRAY), _FAINT)
    blueness = edges.of_photo(np.subtract(shot.photo[..., 2], shot.photo[..., 0], dtype=np.float32), _FAINT)
    land, unhidden = (
        edges.Relief.of(Surface(np.log(shot.metres), shot.sky, shot.sky, where, 1, 0))
        for where in (shot.seen_land, shot.seen_land | shot.seen_sky)
    )
    on_land = _fit(grey, land)
    if shot.render is not None:
        shaded = replace(land, values=cv2.cvtColor(shot.render, cv2.COLOR_RGB2GRAY) / np.float32(_LIKE_DEPTH))
        on_land = np.maximum(on_land, _fit(grey, shaded))
    return on_land, _fit(grey + blueness, unhidden)


def _moved(shot: Shot, move: Array) -> Shot:
    """The shot with its maps moved by x and y."""
    grid = np.ix_(
        *((np.arange(side) - by).clip(0, side - 1) for side, by in zip(shot.sky.shape, move[::-1], strict=True))
    )
    return replace(shot, metres=shot.metres[grid], sky=shot.sky[grid])


def _weighed(shot: Shot, fit: float, proven: bool = False) -> tuple[bool, float | None]:
    """Whether the pose is wrong, given the edge test's fit, and the skyline's agreement."""
    right, wrong, covered, hazy = (float(each.mean()) for each in _columns(shot, proven))
    allowed = min(_LEAST_ALLOWED + _ALLOWED_PER_FIT * max(fit - _CHANCE, 0), _MOST_ALLOWED)
    # Where the far range is seen to be lost, it is no surprise that it is lost next door.
    doubted = wrong + _COVERED * max(covered - hazy / 3, 0) > allowed and right < _MOST_COLUMNS
    judged = right + wrong + covered * doubted
    return doubted, right / judged if judged >= _ENOUGH_COLUMNS else None


def _likely(moves: Array, merits: Array) -> Array:
    """The moves that fit about as well as the best. There are none if that is chance, or is no move at all."""
    # The base of a cloud fits some ridge at some move. That casts no doubt on a map that fits at its own height.
    level = np.abs(moves[:, 1]) <= _LEVEL
    if merits.max() < merits[level].max() + _BETTER:
        moves, merits = moves[level], merits[level]
    is_off = merits.max() > _SIGNIFICANT and moves[merits.argmax()].any()
    return np.asarray(moves[is_off & (merits >= _AS_GOOD * merits.max())])


def judge(shot: Shot) -> PoseFit:
    """Judge the map where it lies, and failing that where its edges clearly fit the photo's."""
    (on_land, unhidden), around = _fits(shot), slice(edges.REACH - _SEARCH, edges.REACH + _SEARCH + 1)
    moves = np.indices(on_land.shape)[::-1, around, around].reshape(2, -1).T - edges.REACH
    merits = np.maximum(on_land, unhidden)[around, around].ravel() - _COST_OF_MOVING * np.hypot(*moves.T)
    in_place = (np.abs(moves) <= (_SLACK, _LEVEL)).all(axis=1)
    proof, support = (each[around, around].ravel()[in_place].max() for each in (on_land, unhidden))
    wrong, agreement = _weighed(shot, (edges.in_place(on_land, _SLACK) + support) / 2, proof > _CLEAR)
    if wrong and merits.max() > _CLEAR:
        wrong = _weighed(_moved(shot, moves[merits.argmax()]), merits.max())[0]
    return PoseFit(agreement, wrong, _likely(moves, merits))


def displaced(shot: Shot, moves: Array) -> Array:
    """Pixels whose depth would be another, if the map made one of these moves or a part of it."""
    further = np.trunc(moves * _OVERSHOOT).clip(-_MOST_OVERSHOOT, _MOST_OVERSHOOT)
    offsets = -np.vstack([moves + further, [0, 0]]).astype(np.int32)
    reach = np.zeros((2 * (most := np.abs(offsets).max()) + 1,) * 2, np.uint8)
    cv2.fillConvexPoly(reach, cv2.convexHull(offsets + most), (1,))
    holes = np.isnan(shot.metres)
    nearest = cv2.erode(np.where(holes, np.inf, shot.metres), reach, borderValue=(0,))  # unknown beyond the frame
    farthest = cv2.dilate(np.where(shot.sky, np.inf, np.nan_to_num(shot.metres)), reach)
    return np.asarray((nearest < shot.metres / _CHANGED) | (farthest > shot.metres * _CHANGED))

"""Whether depth maps lie on their photos: `depth-orientation` and `depth-registration`."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from prep.checking import edges
from prep.checking.edges import BEYOND_CHANCE, REACH, SLACK, Relief
from prep.checking.judgement import Judgement, doubted, failed, not_judged, passed
from prep.checking.selection import Selection
from prep.checking.views import View
from prep.fields import Array

KINDS = ORIENTATION, REGISTRATION = "depth-orientation", "depth-registration"
_LUCK, _SEVERAL = 2.0, 8
_SEARCHED, _TRIED = 4, 12  # samples in a wide search, and in the trial of one reading
_ZOOM_STEP, _ZOOM_STEPS = 1.025, 14


class Overlay(NamedTuple):
    position: int
    view: View
    photo: Array
    relief: Relief
    stored: Array


class Alternative(NamedTuple):
    """Another reading, with its mean fit and that of the stored one, on the same samples."""

    kind: str
    looks: str
    fix: str
    fit: float
    stored: float
    samples: int
    margin: float = 1.5
    grave: bool = True
    luck: float = 0.0
    """What the search for it may have added to its fit."""

    @property
    def wins(self) -> bool:
        return self.fit - self.luck > max(_needed(self.samples), self.margin * self.stored)

    def finding(self) -> Judgement:
        fits = (
            f"their edges fit the photos' by {self.stored:.1f} standard deviations, and by {self.fit:.1f} once undone"
        )
        clear = self.grave and self.fit > max(_needed(self.samples) + 3, 2 * self.stored)
        return failed(self.kind, f"depth maps look {self.looks}: {fits}", self.fix, clear)


def turn_fix(turn: str) -> str:
    return (
        f"The recipe reads depth {turn}. Undo that in `convert` or in the files. Check the order of their rows and "
        "axes, and whether the photos have an EXIF rotation, which prep does not apply."
    )


def _needed(samples: int) -> float:
    """The mean fit that is more than chance."""
    return 4 + 3 / math.sqrt(samples)


def _overlay(position: int, view: View) -> Overlay:
    assert view.grey is not None and view.surface
    photo, relief = edges.of_photo(view.grey), Relief.of(view.surface)
    return Overlay(position, view, photo, relief, edges.fits(photo, relief))


def _mean_fit(surfaces: list[Array], slack: int = SLACK) -> float:
    return float(np.mean([edges.in_place(surface, slack) for surface in surfaces]))


def _pooled(surfaces: list[Array]) -> Array:
    """The mean fit at each move, where each sample may stray from it by the slack."""
    return np.asarray(np.mean([cv2.dilate(each, np.ones((2 * SLACK + 1,) * 2, np.uint8)) for each in surfaces], axis=0))


class _Search:
    def __init__(self, selection: Selection, overlays: list[Overlay]) -> None:
        self._selection, self._all = selection, overlays
        self._few, self._tried = (overlays[: most if selection.thorough else most // 3] for most in (_SEARCHED, _TRIED))
        self.stored = _mean_fit([each.stored for each in overlays])

    def _changed(self, change: Callable[[Relief], Relief], overlays: list[Overlay]) -> list[Array]:
        return self._selection.map(lambda each: edges.fits(each.photo, change(each.relief)), overlays)

    def turns(self) -> Alternative:
        names = edges.TURNS if self._selection.searches else edges.FLIPS
        turn = max(names, key=lambda name: _mean_fit(self._changed(lambda each: each.turned(name), self._few)))
        fit = _mean_fit(self._changed(lambda each: each.turned(turn), self._tried))
        stored = _mean_fit([each.stored for each in self._tried])
        return Alternative(ORIENTATION, turn, turn_fix(turn), fit, stored, len(self._tried))

    def offset(self) -> tuple[Array, float, float, int]:
        """The move that suits most samples, the mean fit there, and the scatter and number of those samples."""
        pooled = _pooled([each.stored for each in self._all])
        x, y = (edges.peak(pooled) + REACH).tolist()
        window: Array = np.zeros(pooled.shape, bool)
        window[max(y - 2 * SLACK, 0) : y + 2 * SLACK + 1, max(x - 2 * SLACK, 0) : x + 2 * SLACK + 1] = True
        fitting = [each for each in self._all if each.stored[window].max() > 0.7 * pooled.max()]
        moves = np.array([edges.peak(np.where(window, each.stored, 0)) for each in fitting])
        move = np.median(moves, axis=0)
        # A camera in motion exposes colour and depth at different moments, by more in some frames than in others.
        scatter = np.median(np.hypot(*(moves - move).T))
        return move, float(pooled.max()), float(scatter), len(moves)

    def shift(self, move: Array, fit: float) -> Alternative:
        view = self._all[0].view
        x, y = -move * view.full[1] / view.size[1]
        ways = ((x, "right" if x > 0 else "left"), (y, "down" if y > 0 else "up"))
        looks = "shifted " + " and ".join(f"{abs(by):.0f} px {way}" for by, way in ways if round(by))
        fix = "Crop and pad depth as the photo is, or register it to the colour camera."
        stored = _mean_fit([each.stored for each in self._all], 1)
        grave = np.hypot(*move) > (2 if len(self._all) >= _SEVERAL else 5) * SLACK
        return Alternative(REGISTRATION, looks, fix, fit, stored, len(self._all), 1.3, grave, _LUCK / 2)

    def zoom(self, wide: bool) -> Alternative:
        """The best zoom, at any shift. Unless the search is `wide`, it goes on only while the fit gets better."""
        few, found = self._few, dict[tuple[int, int], float]()

        def surfaces(steps: tuple[int, int], overlays: list[Overlay]) -> list[Array]:
            return self._changed(lambda each: each.zoomed(*(_ZOOM_STEP**step for step in steps)), overlays)

        def fit(steps: tuple[int, int]) -> float:
            if steps not in found:
                found[steps] = float(_pooled(surfaces(steps, few)).max())
            return found[steps]

        steps = range(-_ZOOM_STEPS, _ZOOM_STEPS + 1) if wide else ()
        best = max([(0, 0), *(each for n in steps for each in ((n, n), (n, 0), (0, n)))], key=fit)
        ways = ((0, 0), (1, 1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1))
        while (better := max(((best[0] + a, best[1] + b) for a, b in ways), key=fit)) != best:
            best = better
        across, down = (_ZOOM_STEP**-step for step in best)
        looks = f"zoomed by {across:.2f}" + f" across and {down:.2f} down" * (across != down)
        fix = "Crop depth as the photo is, and do not stretch it to fit. Or register it to the colour camera."
        far = max(map(abs, best))
        best_fit = (
            float(_pooled(surfaces(best, self._tried)).max()) if far > (1 if len(self._tried) > 2 else 2) else 0.0
        )
        stored = float(_pooled([each.stored for each in self._tried]).max())
        return Alternative(REGISTRATION, looks, fix, best_fit, stored, len(self._tried), 1.25, far > 3, _LUCK)

    def right_view(self) -> Iterator[Alternative]:
        if pairs := [(each, each.view.right.grey) for each in self._tried if each.view.right]:
            fit, stored = np.mean([self._on_photo(*pair) for pair in pairs]), _mean_fit([e.stored for e, _ in pairs])
            fix = "`rgb` and `depth` are both the left camera's. Swap the photos, or read the left view's map."
            yield Alternative("stereo", "to belong to the right photo", fix, float(fit), stored, len(pairs))

    @staticmethod
    def _on_photo(overlay: Overlay, grey: Array | None) -> float:
        assert grey is not None
        relief = overlay.relief if grey.shape == overlay.view.size else overlay.relief.stretched(grey.shape)
        return edges.in_place(edges.fits(edges.of_photo(grey), relief))

    def frames(self, wide: bool) -> Iterator[Alternative]:
        """The maps on the photos before and after their own, and if the search is `wide`, on any that were read."""
        selection, fix = self._selection, "Join photos and depth by name or by time stamp, and never by position."
        photos = selection.holding("image")

        def alternative(which: str, choices: list[tuple[Overlay, list[int]]], margin: float) -> Alternative:
            fits = selection.map(lambda c: max(self._on_photo(c[0], selection.view(n).grey) for n in c[1]), choices)
            stored, looks = _mean_fit([each.stored for each, _ in choices]), f"to belong to {which}"
            return Alternative(REGISTRATION, looks, fix, float(np.mean(fits)), stored, len(choices), margin)

        for step, which in ((-1, "the frame before"), (1, "the frame after")):
            beside = ((each, dict(selection.beside(each.position, photos))) for each in self._tried)
            if choices := [(each, [others[step]]) for each, others in beside if step in others]:
                yield alternative(which, choices, 1.3)._replace(luck=_LUCK / 2)
        if wide and photos.sum() > 1:
            read = {each.position for each in self._all if selection.thorough}
            near = ((each, {*range(each.position - 3, each.position + 4), *read}) for each in self._few)
            pool = [(e, [n for n in others - {e.position} if 0 <= n < len(photos) and photos[n]]) for e, others in near]
            if choices := [(each, others) for each, others in pool if others]:
                yield alternative("other frames", choices, 1.5)._replace(luck=_LUCK)


def judge(selection: Selection) -> list[Judgement]:
    views = selection.some("image", "depth")
    if not views:
        return not_judged("no sample has both a photo and depth", *KINDS)
    large = [(position, view) for position, view in views.items() if min(view.size) >= edges.SMALLEST]
    overlays = [
        each
        for each in selection.map(lambda pair: _overlay(*pair), large)
        if each.stored.any() and each.relief.has_edges
    ]
    if not overlays:
        why = "the photos or their trusted depth have no edges" if large else "the pictures are too small to have edges"
        return not_judged(why, *KINDS)
    search = _Search(selection, overlays)
    confirmed = search.stored > _needed(len(overlays))
    agree = f"depth edges lie on photo edges, by {search.stored:.1f} standard deviations"
    move, fit, scatter, agreeing = search.offset()
    others = [search.shift(move, fit)] if np.hypot(*move) > 2 + 4 / math.sqrt(agreeing) + 1.5 * scatter else []
    if selection.thorough or search.stored < BEYOND_CHANCE:
        others += [search.turns(), *search.right_view()]
    if selection.thorough or (selection.searches and not confirmed):
        others += [search.zoom(wide=search.stored < BEYOND_CHANCE), *search.frames(wide=search.stored < BEYOND_CHANCE)]
    is_ambiguous = np.mean([each.relief.is_one_line for each in overlays]) > 0.5
    if winners := [each for each in others if each.wins and not is_ambiguous]:
        finding = max(winners, key=lambda each: each.fit).finding()
        return [finding, *not_judged(f"it rests on {finding.kind}", *{*KINDS} - {finding.kind})]
    if not confirmed:
        why = "too few depth edges lie on photo edges under any reading, as with sparse, smooth or rendered depth"
        return not_judged(f"{why} ({search.stored:.1f} standard deviations)", *KINDS)
    found = []
    for kind in KINDS:
        rivals = [
            each for each in others if each.kind == kind and each.fit > each.stored * (0.8, 1.1)[kind != ORIENTATION]
        ]
        if rivals:
            found.append(doubted(kind, f"maps look {rivals[0].looks}"))
        elif kind == REGISTRATION and np.hypot(*move) > min(1.5 + 2 * scatter, SLACK):
            found += not_judged("edges lie a few pixels apart, as a moving camera or a coarse sensor leaves them", kind)
        else:
            found.append(passed(kind, agree))
    return found

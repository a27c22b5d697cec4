"""The pixels in which one sample differs between two stores."""

import numpy as np

from prep import units
from prep.fields import Array
from prep.geometry.curves import Curve
from prep.kinds import drawing
from prep.kinds.drawing import MARK, Panel
from prep.report.pictures import PHOTO, SIDE, Pictures


def _unequal(a: Array, b: Array) -> Array:
    flags = (a != b) & ((a == a) | (b == b))
    return np.asarray(flags.reshape(*flags.shape[:2], -1).any(axis=2))


def _curve(sample: Pictures, name: str) -> Curve:
    return sample.store.depth.curve if sample.store.depth and sample.has_curve(name) else Curve()


def _between(stored: Array, curve: Curve) -> list[Array]:
    """The distances of the two floats on either side of each stored one."""
    ends = (0, np.inf if curve.name == "none" else 1)
    return [curve.decode(np.nextafter(stored, stored.dtype.type(end))) for end in ends]


def _apart(a: Array, first: Curve, b: Array, second: Curve) -> Array:
    """Where two maps on different curves stand for other distances, by more than their rounding can explain."""
    (low, high), (least, most) = _between(a, first), _between(b, second)
    return np.asarray((low > most * (1 + 1e-6)) | (least > high * (1 + 1e-6)) | (np.isnan(a) != np.isnan(b)))


def differing(before: Pictures, after: Pictures, name: str) -> Array | None:
    """The pixels of a field that differ, or None if they cannot be paired. Depth is compared as distance."""
    if not all(name in each.names and each.store.types[name].per_pixel for each in (before, after)):
        return None
    a, b, first, second = before.stored(name), after.stored(name), _curve(before, name), _curve(after, name)
    if a.shape != b.shape:
        return None
    return _unequal(a, b) if first == second else _apart(a, first, b, second)


def _details(before: Pictures, after: Pictures, name: str, flags: Array) -> str:
    """Where the first changed pixel is. For depth, how many have gained or lost it, and which has moved most."""
    rows, columns = np.nonzero(flags)
    if not (before.has_curve(name) and after.has_curve(name)):
        return f"The first is at x {columns[0]}, y {rows[0]}."
    was, now = (_curve(each, name).decode(each.stored(name)[flags]) for each in (before, after))
    counts = {"gained": int(np.isnan(was).sum()), "lost": int(np.isnan(now).sum())}
    sentences = [f"{units.pixels(count)} {verb} depth." for verb, count in counts.items() if count]
    if not np.isnan(moves := np.abs(now - was)).all():
        at = int(np.nanargmax(moves))
        ends = f"from {was[at]:.7g}{' m' * before.is_metric} to {now[at]:.7g}{' m' * after.is_metric}"
        sentences.append(f"The largest {'other ' * bool(sentences)}change is at x {columns[at]}, y {rows[at]}, {ends}.")
    return " ".join(sentences)


def _other_meaning(*samples: Pictures) -> str:
    """A sentence that says so, if the two stores' distances are of different kinds or units."""
    meanings = (each.store.depth for each in samples if each.store.depth)
    was, now = (f"{'z-depth' if each.kind == 'z' else 'ray distance'} ({each.unit})" for each in meanings)
    return f" But Before holds {was}, and After holds {now}." * (was != now)


def title(name: str) -> str:
    return f"Where {'photo' if name == PHOTO else name} differs"


def panel(before: Pictures, after: Pictures, name: str, side: int = SIDE) -> Panel | None:
    """A picture of where a field differs, which two pictures side by side may not show."""
    if (flags := differing(before, after, name)) is None:
        return None
    dimmed, count = after.photo(side) // 2, int(flags.sum())
    caveat = _other_meaning(before, after) if before.has_curve(name) and after.has_curve(name) else ""
    if not count:
        return Panel(title(name), dimmed, note=f"The numbers are equal.{caveat}")
    key = [(MARK, f"{units.pixels(count)} of {flags.size:,}")]
    note = _details(before, after, name, flags) + caveat
    return Panel(title(name), drawing.highlighted(dimmed, flags), key=key, note=note)

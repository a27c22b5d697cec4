"""Numbers and names as people read them."""

import os
import re
import shlex
from collections.abc import Sequence


def size(count: float) -> str:
    power = min(max(len(f"{count:.0f}") - 1, 0) // 3, 4)
    return f"{count / 1000**power:.{1 if power else 0}f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def samples(count: int) -> str:
    return f"{count:,} sample{'' if count == 1 else 's'}"


def pixels(count: int) -> str:
    return f"{count:,} pixel{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + ", ..." * (len(names) > most)


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def path(location: str | os.PathLike[str]) -> str:
    """Relative where it lies below the working folder, and quoted so that it can be pasted into a shell."""
    text = os.fspath(location).removeprefix(os.getcwd().rstrip("/") + "/")
    return shlex.quote(f"./{text}" if text.startswith("-") else text)


def printable(text: str) -> str:
    """Ids and file names come from the data, and must not steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


def markdown(text: str) -> str:
    """Text that stays text in Markdown, also in a table's cell."""
    return re.sub(r"([\\`*_\[\]<>|&~$#!@]|:(?=//)|(?<=www)\.)", r"\\\1", one_line(text))


def table(rows: Sequence[Sequence[str]], left: int) -> list[str]:
    """The lines of a table, in which the first columns are aligned `left`, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = ([*map(str.ljust, row[:left], widths), *map(str.rjust, row[left:], widths[left:])] for row in rows)
    return ["  ".join(row).rstrip() for row in cells]


def distance(amount: float, metric: bool = True) -> str:
    if metric and amount >= 999.5:
        return f"{amount / 1000:.3g} km" if amount < 999.5e3 else f"{amount / 1000:,.0f} km"
    return f"{amount:.3g} m" if metric else f"{amount:.3g}"


def value(setting: object) -> str:
    """An option's value as it would be typed, and a digest cut short."""
    if isinstance(setting, list):
        return ",".join(map(str, setting))
    if isinstance(setting, str) and len(setting) == 64:
        return setting[:12]
    return "none" if setting is None else f"{setting:.12g}" if isinstance(setting, float) else str(setting)

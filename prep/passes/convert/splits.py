"""`--splits FILE`: the user's own splits, by id, scene or place."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass

from prep.errors import Damaged, PrepError
from prep.formats import text
from prep.locations import Location, absolute
from prep.places import SPLITS

_FORM = "Write one `name split` on each line, where the name is a scene or an id, and the split train, val or test."
# The headings of a table's two columns, with the likeliest first.
_SPLIT_HEADINGS = ("split", "set", "subset", "partition")
_NAME_HEADINGS = ("name", "id", "sample", "scene", "sequence", "place")
_MARKS = frozenset((*SPLITS, *_SPLIT_HEADINGS))
_MOST_TITLES = 10


@dataclass(frozen=True)
class Splits:
    path: str
    by_name: dict[str, str]

    @property
    def origin(self) -> str:
        """The same for any file that says the same."""
        return f"--splits {hashlib.sha256(json.dumps(self.by_name, sort_keys=True).encode()).hexdigest()[:12]}"

    def of(self, id: str, scene: str, place: str) -> str | None:
        return self.by_name.get(id) or self.by_name.get(scene) or self.by_name.get(place)

    def check_names(self, known: set[str], example: str) -> None:
        """A mistyped test scene would be trained on."""
        if unknown := sorted(self.by_name.keys() - known):
            raise PrepError(
                f"--splits {self.path} has {len(unknown)} name(s) that are no scene or id in --raw, such as "
                f"{unknown[0]!r}. Correct or remove them. Names look like {example}."
            )


def _cells(line: str) -> list[str]:
    """A line's cells, by the separator that sets a split apart. A name may hold the other separators."""
    for separator in filter(line.__contains__, ",;\t"):
        cells = [cell.partition(" #")[0].rstrip() for cell in text.cells(line, separator)]
        if len(cells) > 1 and not _MARKS.isdisjoint(map(str.lower, cells)):
            return cells
    line = line.partition(" #")[0].partition("\t#")[0].rstrip(" \t,;")
    cells = [cell.strip('"') for cell in line.rsplit(None, 1)]
    turned = [cell.strip('"') for cell in line.split(None, 1)]
    return turned if cells and cells[-1].lower() not in _MARKS and turned[0].lower() in _MARKS else cells


def _headed(cells: list[str]) -> tuple[int, int] | None:
    """The columns of the name and of the split, if these cells are headings."""
    words = [cell.lower() for cell in cells]
    split = next((words.index(word) for word in _SPLIT_HEADINGS if word in words), None)
    others = [column for column, word in enumerate(words) if word and column != split]
    if split is None or not others or not set(SPLITS).isdisjoint(words):
        return None
    names = [words.index(word) for word in _NAME_HEADINGS if word in words] or others[: len(others) == 1]
    if not names:
        raise Damaged("no heading tells which column has the names", "call it `name`")
    return names[0], split


def _unheaded(number: int, line: str, cells: list[str]) -> tuple[str, str]:
    """The name and the split: the first two cells, in either order."""
    cells = list(filter(None, cells))
    if len(cells) == 3 and cells[0].isdigit() and not cells[1].isdigit() and cells[2].lower() in SPLITS:
        del cells[0]  # the index that pandas writes
    known = [cell.lower() in SPLITS for cell in cells]
    if len(cells) < 2 or (not any(known[:2]) and len(cells) > 2):
        raise text.bad_line(number, [line], "a name and a split first, or a line of headings with `name` and `split`")
    return (cells[1], cells[0]) if known[0] and not known[1] else (cells[0], cells[1])


def _table_entries(lines: list[tuple[int, str]]) -> Iterator[tuple[str, str]]:
    columns = None
    for position, (_, line) in enumerate(lines[:_MOST_TITLES]):
        if not set(SPLITS).isdisjoint(map(str.lower, cells := _cells(line))):
            break
        if columns := _headed(cells):
            lines = lines[position + 1 :]
            break
    for number, line in lines:
        if not any(cells := _cells(line)) or (number == 1 and line.startswith("sep=")):  # Excel's hint
            continue
        if not columns:
            yield _unheaded(number, line, cells)
        elif len(cells) > max(columns):
            yield cells[columns[0]], cells[columns[1]]
        else:
            raise text.bad_line(number, [line], "a name and a split")


def _entries(data: bytes) -> Iterator[tuple[str, str]]:
    if not data.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
        yield from _table_entries(list(text.lines(data, longest=text.LONGEST_ROW)))
        return
    if data.count(b",") > text.LIST_LINES:
        raise Damaged(f"over the limit of {text.LIST_LINES:,} names")
    # As pairs, since a dict would hide a name that is given twice.
    for key, value in json.loads(data, object_pairs_hook=list):
        yield from ((str(name), key) for name in value) if isinstance(value, list) else [(key, str(value))]


def read(location: Location) -> Splits:
    """A table of names and splits, or JSON: {name: split} or {split: [names]}."""
    path, by_name = absolute(location), dict[str, str]()
    try:
        for name, split in _entries(text.read_list(path)):
            if split.lower() not in SPLITS:
                raise PrepError(f"--splits {path} puts {name[:200]!r} in {split[:80]!r}. {_FORM}")
            if by_name.setdefault(name, split.lower()) != split.lower():
                raise PrepError(f"--splits {path} puts {name!r} in both {by_name[name]} and {split}. Keep one.")
    except OSError as error:
        raise PrepError(f"Cannot read --splits {path}: {error.strerror or error}.") from None
    except (Damaged, ValueError, RecursionError) as error:
        raise PrepError(f"Cannot use --splits {path}: {error}. {_FORM}") from None
    if not by_name:
        raise PrepError(f"--splits {path} is empty. {_FORM}")
    return Splits(path, by_name)

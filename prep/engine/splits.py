"""`--splits FILE`: the user's own splits, by scene or by id."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from prep.errors import Damaged, PrepError
from prep.formats import text
from prep.locations import Location, absolute, reading
from prep.recipe import SPLITS

_LINE = re.compile(r"""\A"?(.+?)"?\s*[\s,;]\s*"?(\w+)"?[\s,;]*\Z""")
_FORM = "Write one `name split` on each line, where the name is a scene or an id, and the split train, val or test."


@dataclass(frozen=True)
class Splits:
    path: str
    by_name: dict[str, str]

    @property
    def origin(self) -> str:
        """The same for any file that says the same."""
        return f"--splits {hashlib.sha256(json.dumps(self.by_name, sort_keys=True).encode()).hexdigest()[:12]}"

    def of(self, id: str, scene: str, otherwise: str | None) -> str | None:
        return self.by_name.get(id) or self.by_name.get(scene) or otherwise

    def check_names(self, known: set[str], example: str) -> None:
        """A mistyped test scene would be trained on."""
        if unknown := sorted(self.by_name.keys() - known):
            raise PrepError(
                f"--splits {self.path} has {len(unknown)} name(s) that are no scene or id in --raw, such as "
                f"{unknown[0]!r}. Correct or remove them. Names look like {example}."
            )


def _entries(data: bytes) -> Iterator[tuple[str, str]]:
    lines = list(text.lines(data))
    if lines and lines[0][1].startswith("{"):
        # As pairs, since a dict would hide a name that is given twice.
        for key, value in json.loads(data, object_pairs_hook=list):
            yield from ((str(name), key) for name in value) if isinstance(value, list) else [(key, str(value))]
        return
    for number, line in lines:
        if not (match := _LINE.match(line)):
            raise text.bad_line(number, [line], "a name and a split")
        if number != lines[0][0] or match[2].lower() != "split":
            yield match[1], match[2]


def read(location: Location) -> Splits:
    """Lines of `name split` or `name,split`, or JSON: {name: split} or {split: [names]}."""
    path, by_name = absolute(location), dict[str, str]()
    try:
        with reading(path) as stream:
            entries = list(_entries(stream.read()))
    except OSError as error:
        raise PrepError(f"Cannot read --splits {path}: {error.strerror or error}.") from None
    except (Damaged, ValueError) as error:
        raise PrepError(f"Cannot use --splits {path}: {error}. {_FORM}") from None
    for name, split in entries:
        if split.lower() not in SPLITS:
            raise PrepError(f"--splits {path} puts {name!r} in {split!r}. {_FORM}")
        if by_name.setdefault(name, split.lower()) != split.lower():
            raise PrepError(f"--splits {path} puts {name!r} in both {by_name[name]} and {split}. Keep one.")
    if not by_name:
        raise PrepError(f"--splits {path} is empty. {_FORM}")
    return Splits(path, by_name)

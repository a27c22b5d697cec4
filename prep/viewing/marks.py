"""The samples that the user has marked, in a list for `prep exclude`."""

import threading
from pathlib import Path

from prep import units
from prep.errors import PrepError
from prep.formats import text
from prep.passes import exclude
from prep.store.folder import LocalFolder

_CHANGING = threading.Lock()


class Marks:
    """A file with one id on each line. It is read for every use, and a change leaves its other lines as they are."""

    def __init__(self, folder: Path, name: str) -> None:
        self.path = folder / f"{name.replace('/', '-')}.marks.txt"

    def read(self) -> list[str]:
        return exclude.read(self.path) if self.path.exists() else []

    def set(self, id: str, marked: bool) -> None:
        with _CHANGING:
            if marked == (id in self.read()):
                return
            lines = self.path.read_bytes().splitlines() if self.path.exists() else []
            lines = [line for line in lines if id.encode() not in line or text.names_in(line) != [id]]
            real, data = self.path.resolve(), b"".join(line + b"\n" for line in [*lines, *[id.encode()] * marked])
            try:
                LocalFolder(str(real.parent)).write(real.name, data)
            except OSError as error:
                remedy = "Start `prep view` with --marks and a folder that you may write to."
                raise PrepError(f"Cannot save {units.path(self.path)}: {error.strerror}. {remedy}") from None

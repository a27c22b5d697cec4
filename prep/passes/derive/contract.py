"""The contract of a pass that derives fields."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

from prep import usercode
from prep.fields import Field
from prep.schema.records import ScoreType, to_json


def _content(path: Path) -> str:
    """A digest of a file, or of the files directly in a folder. Of more than 100, only names and sizes count."""
    state, files = hashlib.sha256(), [path] if path.is_file() else sorted(filter(Path.is_file, path.iterdir()))
    for file in files:
        state.update(os.fsencode(f"{file.relative_to(path)} {file.stat().st_size}"))
        if len(files) <= 100:
            with file.open("rb") as stream:
                state.update(hashlib.file_digest(stream, "sha256").digest())
    return state.hexdigest()[:12]


def _recorded(value: Any) -> Any:
    if isinstance(value, str | os.PathLike) and os.path.exists(value):
        return f"{Path(value).name} {_content(Path(value))}"
    if isinstance(value, str | int | float | os.PathLike | None):
        return to_json(value)
    if isinstance(value, tuple | list) and len(value) <= 100:
        return list(map(_recorded, value))
    return usercode.version(value, by_values=True)


@dataclass(frozen=True)
class Pass(ABC):
    """The base class of a pass, which reads fields of a finished store and adds others. `prep.derive` runs one.

    A subclass is a frozen dataclass whose fields are its options. It sets `reads` and `writes`, and implements `apply`.
    """

    name: ClassVar[str] = ""
    """What the manifest and messages call it: by default, the name of its class."""
    version: ClassVar[int] = 1
    """The number of the pass's output. Raise it whenever the same samples would give other results."""
    reads: ClassVar[tuple[str, ...]] = ()
    """The fields that it needs. A sample that lacks one is left out. "metres" is `depth` with its curve undone."""
    optional: ClassVar[tuple[str, ...]] = ()
    """The fields that it reads where a sample has them."""
    writes: ClassVar[tuple[Field, ...]] = ()
    """The fields that it adds."""
    scores: ClassVar[Mapping[str, ScoreType]] = {}
    """Further results, one number for each sample, which become columns of the manifest's table."""
    batch_size: ClassVar[int] = 8
    """The most samples that `apply` gets at once. They are fewer if they are very large."""
    memory: ClassVar[float] = 2.5e9
    """Bytes that one worker may need."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        usercode.note_definition(cls)

    def setup(self, device: str) -> None:  # noqa: B027
        """Load what `apply` needs into attributes of `self`, once on each worker. `device` is `cpu` or `cuda:<n>`."""

    @abstractmethod
    def apply(self, samples: list[dict[str, Any]]) -> Iterable[Any]:
        """Return one result for each sample, in order: a dict by name, just the array if it writes one, or None.

        None leaves that sample without the fields. A result may also be a `Future`, which is awaited only once the next
        batch is under way.
        """

    def _may_fork(self) -> bool:
        """Whether forks of the client can run it, which spares a short run the start of a cluster."""
        return False

    def recorded_options(self) -> dict[str, Any]:
        """The options as the manifest records them. One that names a file or a folder stands for its content."""
        names = {*vars(self), *(field.name for field in fields(self) if hasattr(self, field.name))}
        return {name: _recorded(getattr(self, name)) for name in sorted(names)}

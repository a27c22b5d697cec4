"""The list of suspects that `prep exclude` takes."""

import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from prep import units
from prep.errors import Damaged, PrepError
from prep.formats import text


def check_destination(path: Path) -> None:
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise PrepError(f"--suspects {path} must name a file in a folder that exists.")


def _reads_back(id: str) -> bool:
    with contextlib.suppress(Damaged):
        return text.names_in(id.encode()) == [id]
    return False


def can_list(ids: Iterable[str], samples: pa.Table) -> dict[str, bool]:
    """Whether `prep exclude` would take each id, on a line of its own, for that sample and no other."""
    scenes = set(samples.filter(pc.not_equal(samples["id"], samples["scene"]))["scene"].unique().to_pylist())
    return {id: id not in scenes and _reads_back(id) for id in ids}


def write(path: Path, ids: Iterable[str], samples: pa.Table, replaceable: str | None) -> tuple[str, str]:
    """Write the list, and give its digest and a line about it.

    An existing file must be empty, or equal, or have the digest `replaceable`. If that is None, any file is replaced.
    """
    fit = can_list(ids, samples)
    data = "".join(f"{id}\n" for id in fit if fit[id]).encode()
    digest = hashlib.sha256(data).hexdigest()
    if replaceable is not None and path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() not in (digest, replaceable):
                raise PrepError(f"{path} is not the last check's list, or was edited. Give --overwrite to replace it.")
    path.write_bytes(data)
    line, unfit = f"{units.path(path)} lists {units.samples(sum(fit.values()))}.", [id for id in fit if not fit[id]]
    if unfit:
        line += f" It lacks {units.some(list(map(repr, unfit)))}, which `prep exclude` would take for other names."
    return digest, line

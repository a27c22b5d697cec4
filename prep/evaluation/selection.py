"""Which samples are scored: a split, or a list of ids."""

import os
import re
from collections.abc import Sequence

from prep.errors import Damaged, PrepError
from prep.formats import text
from prep.locations import Location
from prep.store.reader import Store

EIGEN_LISTED, EIGEN_FRAMES = 697, 652
_DRIVE = r"(\d{4}_\d\d_\d\d_drive_\d+_sync)"
_BY_PHOTO = re.compile(rf"{_DRIVE}/(image_0[23])/data/(\d+)\.\w+(\s+None\b)?")
_BY_FRAME = re.compile(rf"{_DRIVE}\s+(\d+)\s+([lr])\Z")


def _id(line: str) -> str | None:
    """A line is an id, or names a frame as KITTI's usual lists do. None is a frame that the list gives no depth."""
    if match := _BY_PHOTO.search(line):
        return None if match[4] else f"{match[1]}/{match[2]}/{match[3]}"
    if match := _BY_FRAME.search(line):
        return f"{match[1]}/image_0{'2' if match[3] == 'l' else '3'}/{int(match[2]):010}"
    return line


def _read(file: Location) -> list[str]:
    try:
        lines = text.lines(text.read_list(file), longest=text.LONGEST_ROW)
        return [id for _, line in lines if (id := _id(line.rstrip(",;\t ").strip('"')))]
    except OSError as error:
        raise PrepError(f"Cannot read --ids {file}: {error.strerror or error}.") from None
    except Damaged as error:
        raise PrepError(f"Cannot use --ids {file}: {error}.") from None


def listed(store: Store, ids: Location | Sequence[str], eigen: bool) -> list[str]:
    """The ids of a file or a list, each once."""
    name = f"--ids {ids}" if isinstance(ids, str | os.PathLike) else "`ids`"
    wanted = sorted(set(_read(ids) if isinstance(ids, str | os.PathLike) else ids))
    if not wanted:
        raise PrepError(f"{name} names no sample. Write one id on each line.")
    found = [id for id in wanted if id in store]
    # Some copies of the list do not mark the 45 frames that have no annotated depth.
    if len(found) < len(wanted) and not (eigen and (len(wanted), len(found)) == (EIGEN_LISTED, EIGEN_FRAMES)):
        raise PrepError(
            f"{name} names {len(wanted) - len(found):,} sample(s) that {store.location} lacks, such as "
            f"{min({*wanted} - {*found})!r}. Add them to the store, or correct the list. Ids look like {store.ids[0]}."
        )
    return found

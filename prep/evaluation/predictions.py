"""A folder of predictions: `<id>.npy`, where the slashes of an id are subfolders."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
import numpy.typing as npt

from prep.errors import PrepError
from prep.fields import Array
from prep.formats.checks import MAX_PIXELS, TOO_LARGE
from prep.locations import Location

_LONGEST_HEADER = 1 << 16


def path(folder: Location, id: str) -> Path:
    if id.startswith("/") or ".." in id.split("/") or "\0" in id:
        raise PrepError(f"The id {id!r} names no file inside {folder}. Rename the sample's files, and convert again.")
    return Path(folder).expanduser() / f"{id}.npy"


def save(folder: Location, id: str, prediction: npt.ArrayLike) -> None:
    """Write one sample's prediction where `prep eval` looks for it."""
    file = path(folder, id)
    file.parent.mkdir(parents=True, exist_ok=True)
    np.save(file, np.asarray(prediction), allow_pickle=False)


def check_complete(folder: Location, ids: Sequence[str]) -> None:
    """Refuse a folder that lacks a prediction. Leaving out the samples on which a model failed would flatter it."""
    if not Path(folder).expanduser().is_dir():
        raise PrepError(f"--predictions {folder} is not a folder. Give the one that holds <id>.npy for each sample.")
    if missing := [id for id in ids if not path(folder, id).is_file()]:
        raise PrepError(
            f"--predictions {folder} lacks {len(missing):,} of {len(ids):,} predictions, such as "
            f"{path(folder, missing[0])}. Write them, or choose other samples with --split or --ids."
        )


def _check_header(stream: IO[bytes]) -> None:
    """Refuse a header that claims more than any map has, before NumPy sets that much memory aside."""
    first = np.lib.format.read_magic(stream) == (1, 0)
    head = io.BytesIO(stream.read(_LONGEST_HEADER))
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(head)
    if math.prod(max(side, 1) for side in shape) * max(dtype.itemsize, 8) > 8 * MAX_PIXELS:
        raise ValueError(f"{dtype} {shape} is {TOO_LARGE}")
    stream.seek(0)


def load(folder: Location, id: str) -> Array:
    """A prediction with two axes. Further axes of length 1, such as a network's batch and channel, are dropped."""
    file = path(folder, id)
    try:
        with file.open("rb") as stream:
            _check_header(stream)
            values = np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, EOFError, SyntaxError, TokenError) as error:
        raise PrepError(f"Cannot read {file}: {error}. Write it with numpy.save, as an array of floats.") from None
    shape = values.shape
    while values.ndim > 2 and 1 in (values.shape[0], values.shape[-1]):
        values = values[0] if values.shape[0] == 1 else values[..., 0]
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiu":
        raise PrepError(f"{file} holds {values.dtype} {shape}. Write one map of floats, as (height, width).")
    return values

"""A folder of predictions: `<id>.npy`, where the slashes of an id are subfolders."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt

from prep.errors import PrepError
from prep.fields import Array
from prep.locations import Location


def path(folder: Location, id: str) -> Path:
    return Path(folder, f"{id}.npy").expanduser()


def save(folder: Location, id: str, prediction: npt.ArrayLike) -> None:
    """Write one sample's prediction where `prep eval` looks for it."""
    file = path(folder, id)
    file.parent.mkdir(parents=True, exist_ok=True)
    np.save(file, np.asarray(prediction), allow_pickle=False)


def check_complete(folder: Location, ids: Sequence[str]) -> None:
    """A score that leaves out the samples on which a model failed would flatter it."""
    if not Path(folder).expanduser().is_dir():
        raise PrepError(f"--predictions {folder} is not a folder. Give the one that holds <id>.npy for each sample.")
    if missing := [id for id in ids if not path(folder, id).is_file()]:
        raise PrepError(
            f"--predictions {folder} lacks {len(missing):,} of {len(ids):,} predictions, such as "
            f"{path(folder, missing[0])}. Write them, or choose other samples with --split or --ids."
        )


def load(folder: Location, id: str) -> Array:
    """A prediction with two axes. Further axes of length 1, such as a network's batch and channel, are dropped."""
    file = path(folder, id)
    try:
        with file.open("rb") as stream:
            values = np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, EOFError, SyntaxError) as error:
        raise PrepError(f"Cannot read {file}: {error}. Write it with numpy.save, as an array of floats.") from None
    shape = values.shape
    while values.ndim > 2 and 1 in (values.shape[0], values.shape[-1]):
        values = values[0] if values.shape[0] == 1 else values[..., 0]
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiu":
        raise PrepError(f"{file} holds {values.dtype} {shape}. Write one map of floats, as (height, width).")
    return values

"""A model's predictions: a folder that holds `<id>.npy` or the like, or what a function returns."""

import io
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from prep.errors import Damaged, PrepError
from prep.fields import Array
from prep.formats import maps
from prep.formats.checks import MAX_PIXELS, TOO_LARGE, decoding
from prep.locations import Location

type Predict = Callable[[dict[str, Any]], Any]

SUFFIXES = (".npy", ".npz", ".pfm", ".exr", ".tiff", ".tif", ".png")
"""In order of preference, as programs often write a PNG to look at beside the numbers."""
_MOST_BYTES = 8 * MAX_PIXELS
_KEYS = ("depth", "disparity", "disp", "prediction", "pred")


class Prediction(NamedTuple):
    """One map as it was given, and where it came from, for messages."""

    values: Array
    source: str


def path(folder: Location, id: str, suffix: str = ".npy") -> Path:
    if id.startswith("/") or ".." in id.split("/") or "\0" in id:
        raise PrepError(f"The id {id!r} names no file inside {folder}. Rename the sample's files, and convert again.")
    return Path(folder, id + suffix).expanduser()


def save(folder: Location, id: str, prediction: npt.ArrayLike) -> None:
    """Write one sample's prediction as `<folder>/<id>.npy`, where `prep eval` looks for it."""
    file = path(folder, id)
    file.parent.mkdir(parents=True, exist_ok=True)
    np.save(file, np.asarray(prediction), allow_pickle=False)


def _one_map(values: Array, source: str) -> Prediction:
    """Further axes of length 1, such as a network's batch and channel, are dropped."""
    shape = values.shape
    while values.ndim > 2 and 1 in (values.shape[0], values.shape[-1]):
        values = values[0] if values.shape[0] == 1 else values[..., 0]
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiu":
        raise PrepError(f"{source} holds {values.dtype} {shape}. Give one map of numbers, as (height, width).")
    return Prediction(values, source)


def returned(result: Any, id: str) -> Prediction:
    """A copy of an array or a tensor that a model has returned, since it may write there again."""
    if hasattr(result, "detach"):
        result = result.detach().cpu()
        result = (result.float() if result.is_floating_point() else result).numpy()
    source = f"The prediction for {id}"
    if not hasattr(result, "__array__"):
        raise PrepError(f"{source} is of type {type(result).__name__}. Return one map, as an array or a tensor.")
    return _one_map(np.asarray(result).copy(), source)


def _npz(data: bytes) -> Array:
    """The file's only array, or the one that is named as a prediction."""
    with decoding("NPZ file"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        if len(chosen := [name for name in members if name in _KEYS or len(members) == 1]) != 1:
            raise Damaged(f"it needs just one array that is named {' or '.join(_KEYS)}", ", ".join(members))
        if members[chosen[0]].file_size > _MOST_BYTES:
            raise Damaged(TOO_LARGE)
        return maps.npy(archive.read(members[chosen[0]]))


@dataclass(frozen=True)
class PredictionFiles:
    """A folder with a file for each sample, all of one format. The slashes of an id are subfolders."""

    folder: Path
    suffix: str

    @classmethod
    def find(cls, folders: Sequence[Location], ids: Sequence[str]) -> "PredictionFiles":
        """The first of the folders that holds any of the predictions, in the best format that it has."""
        if not (there := [path for folder in folders if (path := Path(folder).expanduser()).is_dir()]):
            raise PrepError(
                f"--predictions {folders[0]} is not a folder. Give the one that holds <id>.npy for each sample."
            )
        forms = [cls(folder, suffix) for folder in there for suffix in SUFFIXES]
        return next((form for some in (ids[:32], ids) for form in forms if any(map(form.has, some))), forms[0])

    def has(self, id: str) -> bool:
        return path(self.folder, id, self.suffix).is_file()

    def check_complete(self, ids: Sequence[str]) -> None:
        """Refuse a folder that lacks a prediction. Leaving out the samples on which a model failed would flatter it."""
        if missing := [id for id in ids if not self.has(id)]:
            raise PrepError(
                f"--predictions {self.folder} lacks {len(missing):,} of {len(ids):,} predictions, such as "
                f"{path(self.folder, missing[0], self.suffix)}. Write them, or choose other samples with --split or "
                "--ids."
            )

    def load(self, id: str) -> Prediction:
        file = path(self.folder, id, self.suffix)
        try:
            if file.stat().st_size > _MOST_BYTES:
                raise Damaged(TOO_LARGE)
            values = {".npy": maps.npy, ".npz": _npz}.get(self.suffix, maps.one_channel)(file.read_bytes())
        except Damaged as error:
            raise PrepError(f"Cannot read {file}: {error}. Write one map of floats, as with numpy.save.") from None
        return _one_map(values, str(file))

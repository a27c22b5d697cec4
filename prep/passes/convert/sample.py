"""One sample: converted by its recipe, checked against what the recipe declared, and shrunk."""

import errno
import time
import traceback
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from prep.errors import BadSample, Damaged, PrepError
from prep.fields import Array, Field, Sample, Size
from prep.formats import images
from prep.geometry import cameras, resample
from prep.geometry.curves import Curve
from prep.recipe import Files, Item, Recipe
from prep.schema.layout import Layout

_FINITE = ("pose", "relative_pose", "intrinsics", "intrinsics_right", "distortion", "fundamental", "matches")


@dataclass(frozen=True)
class Outcome:
    """`sample` is None if it was skipped or rejected. `columns` go into the shard's receipt."""

    sample: Sample | None
    columns: dict[str, Any]
    counts: dict[str, int] = field(default_factory=dict)
    seconds_reading: float = 0.0
    seconds_converting: float = 0.0

    @classmethod
    def failed(cls, item: Item, error: BadSample) -> "Outcome":
        file = error.file or ", ".join(file.name for file in item.present().values())
        return cls(None, {"status": error.status, "reason": error.reason, "detail": error.detail, "file": file})


def _check_type(array: Array, declared: Field) -> None:
    fits = array.ndim == len(declared.shape) and all(
        isinstance(wanted, str) or wanted == length for wanted, length in zip(declared.shape, array.shape, strict=True)
    )
    if not fits or array.dtype != declared.dtype or (declared.per_pixel and not array.size):
        wanted = f"{declared.dtype} ({', '.join(map(str, declared.shape))})"
        raise Damaged(f"`{declared.name}` has the wrong type or shape", f"{array.dtype} {array.shape}, not {wanted}")


def _check_values(name: str, array: Array, curve: Curve) -> None:
    """Reject cameras and depth that cannot be what their field says they are."""
    if name == "depth":
        curve.check(array)
    elif name in ("pose", "relative_pose") and array.shape in ((3, 4), (4, 4)):
        cameras.rigid(array)
    elif name in ("intrinsics", "intrinsics_right") and array.shape == (3, 3):
        cameras.checked(array)
    elif name in _FINITE and not np.isfinite(array).all():
        raise Damaged(f"`{name}` holds NaN or infinity")


def _frame(sample: Sample, types: dict[str, Field]) -> Size | None:
    """The one pixel grid that all of a sample's maps and images share."""
    sizes = {
        name: resample.size_of(array) if types[name].per_pixel else images.size(array.tobytes())
        for name, array in sample.items()
        if types[name].per_pixel or name.endswith("_file")
    }
    if len(set(sizes.values())) > 1:
        raise Damaged("its files differ in size", ", ".join(f"{name} {w}x{h}" for name, (h, w) in sizes.items()))
    return next(iter(sizes.values()), None)


@dataclass(frozen=True)
class Converter:
    recipe: Recipe
    layout: Layout
    max_side: int | None

    def __call__(self, item: Item) -> Outcome:
        start, files = time.perf_counter(), Files(item)
        try:
            sample = self._fitted(self.recipe.convert(files))
        except BadSample as error:
            return Outcome(None, Outcome.failed(item, error).columns | files.trace())
        except (OSError, PrepError):
            raise
        except MemoryError:
            # Like a read error, so that the shard is tried again, with this sample in a process of its own.
            raise OSError(errno.ENOMEM, f"Out of memory on {item.id}") from None
        except Exception as error:
            # Not a rejection: the fault may lie in the recipe or the worker, and the sample be sound.
            where = traceback.extract_tb(error.__traceback__)[-1]
            file = "its file" if where.filename.startswith("<") else where.filename  # code that came by value
            raise PrepError(
                f"The recipe {self.recipe.name} failed on {item.id}, at line {where.lineno} of {file}, with "
                f"{type(error).__name__}: {error}. Its files: {', '.join(f.place for f in item.present().values())}."
            ) from error
        converting = time.perf_counter() - start - files.seconds_reading
        columns = {"status": "ok", "source": files.digest()} | files.trace()
        return Outcome(sample, columns, files.counts, files.seconds_reading, converting)

    def _fitted(self, sample: Sample) -> Sample:
        types = {field.name: field for field in self.layout.fields}
        if undeclared := sorted(sample.keys() - types.keys()):
            raise PrepError(
                f"{self.recipe.name} returns `{undeclared[0]}`. Add it to the fields that `describe` gives."
            )
        sample = {name: np.asarray(array) for name, array in sample.items()}
        for name, array in sample.items():
            _check_type(array, types[name])
        sample = {name: array for name, array in sample.items() if array.size}
        curve = self.recipe.scale
        for name, array in sample.items():
            _check_values(name, array, curve)
        size = _frame(sample, types)
        if size and self.max_side and (smaller := resample.fitted(size, self.max_side)) != size:
            for name in [name for name in sample if name.endswith("_file")]:
                sample[name.removesuffix("_file")] = images.rgb(sample.pop(name).tobytes())
            sample = resample.resize(sample, types, size, smaller)
        for name, array in sample.items():
            room = self.layout.grids[name].room
            if any(length > most for length, most in zip(array.shape, room, strict=True)):
                remedy = "; see --max-side" if types[name].per_pixel else ""
                raise Damaged(f"`{name}` is over this recipe's limit of {room}{remedy}", str(array.shape))
        return sample

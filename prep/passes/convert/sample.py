"""One sample: converted by its recipe, checked against what the recipe declared, and shrunk."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from prep import kinds, usercode
from prep.errors import BadSample, PrepError
from prep.fields import Field, Sample, Size
from prep.geometry import resample
from prep.geometry.curves import Curve
from prep.kinds import Frame
from prep.kinds.base import Unknown
from prep.passes import checks
from prep.recipe import Files, Item, Recipe
from prep.schema.layout import Layout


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


@dataclass(frozen=True)
class Converter:
    recipe: Recipe
    layout: Layout
    curve: Curve
    max_side: int | None
    failures: usercode.Failures

    def __call__(self, item: Item) -> Outcome:
        start, files = time.perf_counter(), Files(item)
        places = ", ".join(file.place for file in item.files.values() if file)
        try:
            with self.failures(f"on {item.id}", f"Its files: {places}."):
                sample = self._fitted(self.recipe.convert(files))
        except BadSample as error:
            return Outcome(None, Outcome.failed(item, error).columns | files.trace())
        converting = time.perf_counter() - start - files.seconds_reading
        columns = {"status": "ok", "source": files.digest()} | files.trace()
        return Outcome(sample, columns, files.counts, files.seconds_reading, converting)

    def _fitted(self, sample: Sample) -> Sample:
        if not isinstance(sample, Mapping):
            raise PrepError(
                f"{self.recipe.name}'s `convert` must return a dict of arrays, not {type(sample).__name__}."
            )
        if undeclared := sorted(sample.keys() - self.layout.grids.keys()):
            raise PrepError(
                f"{self.recipe.name} returns `{undeclared[0]}`. Add it to the fields that `describe` gives."
            )
        sample, size = checks.checked({name: np.asarray(array) for name, array in sample.items()}, self.layout)
        if "depth" in sample:
            self.curve.check(sample["depth"])
        if size and self.max_side and (smaller := resample.fitted(size, self.max_side)) != size:
            sample = shrunk(sample, {field.name: field for field in self.layout.fields}, size, smaller)
        checks.check_room(sample, self.layout)
        return sample


def shrunk(sample: Sample, types: Mapping[str, Field], size: Size, smaller: Size) -> Sample:
    """The sample on a smaller grid, with any kept image file decoded."""
    held = {name: kinds.of(types[name]) for name in sample}
    arrays = {kind.decoded_field.name: kind.decode(sample[name]) for name, kind in held.items()}
    shares = [name for name, kind in held.items() if isinstance(kind, Unknown) and kind.holds_shares(sample[name])]
    frame = Frame(arrays, types, size, plain=shares)
    if unknown := frame.refusing("resize"):
        raise PrepError(
            f"--max-side cannot keep `{unknown[0]}` true, as it has no kind that suits it. Declare it "
            f'as in fields.FLOW.but(name="{unknown[0]}"), or with kind="plain" if its values do '
            "not depend on the image's size."
        )
    return frame.resized(smaller).arrays

"""Stores that hold exactly the arrays that a test gives."""

import io
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from prep import fields
from prep.evaluation.predictions import save
from prep.geometry.curves import Curve, Depth
from prep.recipe import Dataset, Item, Recipe

METRES = Depth(Curve())


def store_of(
    build,
    samples,
    depth=METRES,
    *,
    recipe="given",
    terrain=(),
    info=None,
    tile=(16, 16),
    largest=(512, 1280),
    types=(),
    **options,
):
    """`samples` maps ids to arrays, with depth as distance. A sample is in `test` unless it has a "split".

    Its scene is the first part of its id.
    """
    known = fields.STANDARD | {field.name: field for field in types}
    stored = tuple(known[name] for name in sorted({name for s in samples.values() for name in s} - {"split"}))
    splits = {id: sample.get("split", "test") for id, sample in samples.items()}
    raw = Path(tempfile.mkdtemp(dir="."))
    for number, sample in enumerate(samples.values()):
        arrays = {name: np.asarray(values, known[name].dtype) for name, values in sample.items() if name != "split"}
        arrays |= {"depth": depth.curve.encode(sample["depth"])} if "depth" in arrays else {}
        np.savez(raw / f"{number}.npz", **arrays)

    @dataclass(frozen=True)
    class Given(Recipe):
        name, needs, scale = recipe, ("arrays",), depth.curve if depth else Curve()

        def describe(self, raw):
            return Dataset(stored, depth, tile, largest, info=info or {})

        def scan(self, raw):
            files = raw.find("", r"(\d+)\.npz")
            for number, (id, split) in enumerate(splits.items()):
                yield Item(id, id.partition("/")[0], split, {"arrays": files[str(number)]})

        def convert(self, files):
            return files.read("arrays", lambda data: dict(np.load(io.BytesIO(data))))

    Given.terrain = terrain
    return build(Given, raw.resolve(), **options)


def written(predictions, folder="out"):
    for id, values in predictions.items():
        save(folder, id, values)
    return folder

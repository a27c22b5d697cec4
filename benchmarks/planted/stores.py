"""A capture as a store, by way of a recipe such as a user would write."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import prep
from benchmarks.planted.captures import Capture
from prep import fields
from prep.fields import Sample
from prep.geometry.curves import Curve, Depth
from prep.recipe import Dataset, Files, Item, Recipe
from prep.source import Source

_LABELS = ("id", "scene", "split", "time")


@dataclass(frozen=True)
class Captured(Recipe):
    """Samples as .npz files, and their labels in capture.json."""

    name = "captured"
    needs = ("arrays",)

    far: float | None = None

    @property
    def scale(self) -> Curve:
        return Curve("none", 0, self.far or np.inf)

    def _facts(self, raw: Source) -> Any:
        return raw.find("", r"capture\.json")[""].read(json.loads)

    def describe(self, raw: Source) -> Dataset:
        facts = self._facts(raw)
        stored = tuple(fields.STANDARD[name].but(dtype=dtype) for name, dtype in facts["types"].items())
        return Dataset(stored, Depth(kind=facts["kind"]), info={"camera_model": facts["camera_model"]})

    def scan(self, raw: Source) -> Iterator[Item]:
        found = raw.find("", r"(\d+)\.npz")
        for n, each in enumerate(self._facts(raw)["labels"]):
            files = {"arrays": found[str(n)]}
            yield Item(each["id"], each["scene"], each.get("split", "train"), files, time=each.get("time"))

    def convert(self, files: Files) -> Sample:
        sample: Sample = files.read("arrays", lambda data: dict(np.load(io.BytesIO(data))))
        return sample | ({"depth": self.scale.encode(sample["depth"])} if "depth" in sample else {})


def stored(capture: Capture, folder: Path, **options: Any) -> prep.Result:
    """Write the capture into `folder`, and convert it into `store.zarr` there. The run checks nothing, unless asked."""
    (raw := folder / "raw").mkdir(parents=True, exist_ok=True)
    types, labels = dict[str, str](), []
    for number, sample in enumerate(capture.samples):
        arrays = {name: value for name, value in sample.items() if name not in _LABELS}
        np.savez(raw / f"{number}.npz", **arrays)
        types |= {name: value.dtype.name for name, value in arrays.items()}
        labels.append({name: sample[name] for name in _LABELS if name in sample})
    facts = {"types": types, "labels": labels, "kind": capture.kind, "camera_model": capture.camera_model}
    (raw / "capture.json").write_text(json.dumps(facts))
    far = capture.far if np.isfinite(capture.far) else None
    options = {"manifest": folder / "store.json", "far": far, "check": False, "workers": 0, "quiet": True} | options
    result = prep.run(Captured, raw, folder / "store.zarr", **options)
    assert isinstance(result, prep.Result)
    return result

"""One sample as files: pictures, arrays, and a record of its labels and cameras."""

import io
import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import imagecodecs
import numpy as np

from prep import kinds
from prep.errors import PrepError
from prep.exporting.selection import Extract
from prep.fields import Array, Sample, decoded_name
from prep.formats import images
from prep.kinds.base import Finite
from prep.kinds.maps import Label, Layer, Mask

RECORD = "_record"
"""Stands for the JSON file among a sample's fields, whose names cannot start so."""
_MOST_COUNT = 2**16 - 1


def file_name(id: str, dots: bool) -> str:
    """An id as a relative path. What a file name cannot hold is written as in a URL, and so are dots unless allowed."""

    def part(text: str) -> str:
        safe = "".join(
            quote(char, safe="") if char in '%\\:*?"<>|' or not char.isprintable() else char for char in text
        )
        safe = safe.replace(".", "%2E") if not dots or safe.startswith(".") else safe
        return safe.replace("_", "%5F", 2 * safe.startswith("__")) or "%"

    return "/".join(map(part, id.split("/")))


def _png(values: Array) -> bytes:
    # On photos, this is four times as fast as the lowest level of the usual search, and no larger.
    quick: dict[str, Any] = {"level": 1, "strategy": imagecodecs.PNG.STRATEGY.RLE, "filter": imagecodecs.PNG.FILTER.UP}
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(values), **quick))


def _npy(values: Array) -> bytes:
    np.save(stream := io.BytesIO(), values)
    return stream.getvalue()


@dataclass(frozen=True)
class Encoder:
    """With `per_metre`, depth is a 16-bit PNG. With `maps_as_png`, masks and labels are pictures too."""

    extract: Extract
    per_metre: float | None
    maps_as_png: bool

    def __call__(self, position: int) -> dict[str, tuple[str, bytes]]:
        """The suffix and the bytes of each of a sample's files, by field."""
        store = self.extract.store
        sample, record = self.extract.read(position), store.labels(position)
        files = {}
        for name, values in sample.items():
            kind = kinds.of(store.types[name])
            if isinstance(kind, Finite) and not kind.is_list and not kind.field.per_pixel:
                record[name] = values.tolist()
            elif name != decoded_name(name) and (suffix := images.plain_suffix(values.tobytes())):
                files[decoded_name(name)] = suffix, values.tobytes()
            else:
                files[kind.decoded_field.name] = self._encoded(
                    kind.decoded_field.name, kind.decode(values), sample, record
                )
        return files | {RECORD: ("json", json.dumps(record, ensure_ascii=False).encode())}

    def _encoded(self, name: str, values: Array, sample: Sample, record: dict[str, Any]) -> tuple[str, bytes]:
        store = self.extract.store
        kind = kinds.of(store.types[name])
        if name == "depth" and store.depth:
            values = store.depth.curve.decode(values)
        if self.per_metre and name == "depth":
            return "png", _png(self._counts(values, sample.get("sky"), record["id"]))
        if isinstance(kind, Layer) and values.dtype == np.uint8 and (values.ndim == 3 or self.maps_as_png):
            return "png", _png(values)
        if self.maps_as_png and isinstance(kind, Mask):
            return "png", _png(values * np.uint8(255))
        if self.maps_as_png and isinstance(kind, Label | Layer) and values.dtype.name in ("uint8", "uint16"):
            return "png", _png(values)
        return "npy", _npy(values)

    def _counts(self, depth: Array, sky: Array | None, id: str) -> Array:
        """Depth as a sensor would give it, with 0 where there is none, as in the sky."""
        assert self.per_metre
        known: Array = ~np.isnan(depth) if sky is None else ~(np.isnan(depth) | sky)
        counts = np.rint(np.where(known, depth, 0).astype(np.float64) * self.per_metre)
        if (unfit := depth[known & ((counts < 1) | (counts > _MOST_COUNT))]).size:
            raise PrepError(
                f"{id} has a depth of {unfit.max():g}, and a 16-bit PNG at --per-metre {self.per_metre:g} holds "
                f"{0.5 / self.per_metre:g} to {_MOST_COUNT / self.per_metre:g}. "
                "Give another --per-metre, or leave it out to get float32."
            )
        return counts.astype(np.uint16)

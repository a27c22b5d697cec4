"""`prep overlaps`: the pass that finds which views of a scene see the same surface."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import xxhash

from prep import registry, units
from prep.errors import PrepError
from prep.fields import Array, Field
from prep.geometry.covisibility import Sketch, SketchedScene
from prep.locations import Location
from prep.passes.derive.contract import Pass
from prep.passes.derive.run import derive
from prep.passes.results import Result
from prep.store import surfaces
from prep.store.reader import Store

MOST_PARTNERS = 64
OVERLAPS = Field("overlaps", "float64", ("n", 2), kind="plain", step=MOST_PARTNERS, most=MOST_PARTNERS)
"""A row for each partner: the `_key` of its id, and the overlap."""
_NEEDED = ("depth", "intrinsics", "pose")


def _key(id: str) -> int:
    """A number for an id, which a float64 holds exactly."""
    return xxhash.xxh3_64_intdigest(id.encode()) >> 11


def _content(store: Store) -> str:
    """A digest of the samples, since a view's overlaps depend on the others too."""
    mask = store.attributes.other_digests.get(store.attributes.depth_mask or "")
    return xxhash.xxh3_64_hexdigest(f"{store.attributes.digest} {mask}".encode())


def _sketch(store: Store, position: int) -> Sketch | None:
    assert store.depth
    distances, camera, _, sample = surfaces.of(store, position, "pose")
    return Sketch.of(distances, store.depth.kind == "ray", camera, sample["pose"])


@dataclass(frozen=True)
class Overlaps(Pass):
    """Sketches each scene once on a worker, and holds each of its views against a bounded number of the others."""

    name, reads, writes, batch_size = "overlaps", ("intrinsics", "pose"), (OVERLAPS,), 64

    location: str
    content: str

    def recorded_options(self) -> dict[str, Any]:
        return {"content": self.content}

    def setup(self, device: str) -> None:
        store, groups = Store(self.location), defaultdict[tuple[str, str], list[int]](list)
        for position in store.positions(having=_NEEDED).tolist():
            labels = store.labels(position)
            groups[labels.get("scene", ""), labels["split"]].append(position)

        @lru_cache(maxsize=4)
        def sketched(group: tuple[str, str]) -> tuple[dict[str, int], Array, SketchedScene | None]:
            found = {store.ids[position]: each for position in groups[group] if (each := _sketch(store, position))}
            scene = SketchedScene(list(found.values())) if len(found) > 1 else None
            return {id: view for view, id in enumerate(found)}, np.array(list(map(_key, found))), scene

        vars(self).update(store=store, sketched=sketched)

    def _partners(self, id: str) -> Array | None:
        labels = vars(self)["store"].labels(id)
        views, keys, scene = vars(self)["sketched"]((labels.get("scene", ""), labels["split"]))
        if not scene or id not in views:
            return None
        others, shares = scene.overlaps(views[id], MOST_PARTNERS)
        return np.column_stack([keys[others], shares])[shares > 0] if shares.any() else None

    def apply(self, samples: list[dict[str, Any]]) -> list[Array | None]:
        return [self._partners(sample["id"]) for sample in samples]


def overlaps_pass(place: str) -> Pass:
    """The pass for this store as it is now."""
    opened = Store(place)
    if not opened.depth or not opened.positions(having=_NEEDED).size:
        raise PrepError(f"{opened.location} has no sample with depth, intrinsics and a pose, so it has no overlaps.")
    return Overlaps(opened.location, _content(opened))


def add_overlaps(store: Location, **options: Any) -> Result:
    """Find the views that overlap, for `Pairs`, as `prep overlaps` does. It takes the keywords of `prep.derive`."""
    place = registry.store_of(store)
    return derive(place, overlaps_pass(place), **options)


def of(store: Store) -> tuple[Array, Array, Array]:
    """The positions of both views of each pair that the pass has found, in the order of the first, and the overlaps."""
    made = store.attributes.derived.get(OVERLAPS.name)
    if not made or made.options.get("content") != _content(store):
        state = "overlaps from before its samples changed" if made else "no overlaps"
        raise PrepError(f"{store.location} has {state}. Run `prep overlaps {units.path(store.location)}`.")
    found = sorted(store.every(OVERLAPS.name), key=lambda each: each[0]) if OVERLAPS.name in store.fields else []
    firsts = np.repeat([position for position, _ in found], [len(rows) for _, rows in found]).astype(int)
    wanted, shares = np.concatenate([np.zeros((0, 2)), *(rows for _, rows in found)]).T
    labels = list(map(store.labels, range(len(store))))
    keys = np.array([_key(each["id"]) for each in labels], float)
    groups = np.unique([f"{each['split']} {each.get('scene')}" for each in labels], return_inverse=True)[1]
    order = np.argsort(keys)
    partners = order[keys.searchsorted(wanted, sorter=order).clip(max=len(keys) - 1)]
    kept = (keys[partners] == wanted) & (groups[firsts] == groups[partners])
    return firsts[kept], partners[kept], shares[kept]

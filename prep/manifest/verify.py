"""Finding where a store departs from its manifest, and leaks between splits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from prep.manifest.record import Manifest
from prep.places import Places
from prep.store import metadata
from prep.store.tables import column, field_names, with_status


class Problem(NamedTuple):
    what: str
    ids: list[str]


def against_manifest(index: metadata.Index, receipts: list[pa.Table], manifest: Manifest) -> Iterator[Problem]:
    """Where the store's list of samples, or what its tasks wrote, is not what the manifest says."""
    ok = with_status(manifest.table, "ok")
    said = dict(zip(ok["id"].to_pylist(), ok["split"].to_pylist(), strict=True))
    held = dict(zip(index.ids[index.ok].tolist(), index.splits[index.ok].tolist(), strict=True))
    yield Problem("in the manifest but not in the store", sorted(said.keys() - held.keys()))
    yield Problem("in the store but not in the manifest", sorted(held.keys() - said.keys()))
    yield Problem("in another split than the manifest says", sorted(i for i in held if said.get(i, held[i]) != held[i]))
    if not receipts:
        return
    written = with_status(pa.concat_tables(receipts, promote_options="default"), "ok")
    written = written.filter(pc.is_in(written["id"], value_set=ok["id"].combine_chunks()))
    places = pc.index_in(written["id"], value_set=ok["id"].combine_chunks())
    for field in sorted({*field_names(ok), *field_names(written)}):
        a, b = (pc.fill_null(column(table, f"{field}_digest"), 0) for table in (written, ok))
        wrong = written["id"].filter(pc.not_equal(a, b.take(places)))
        yield Problem(f"`{field}` is not what the manifest says", sorted(wrong.to_pylist()))


def _place_keys(recipe: str, scenes: pa.ChunkedArray, places: Places) -> pa.Array:
    """Each sample's place, with its dataset: EDEN's scene 0001 is not MegaDepth's."""
    names = scenes.unique()
    keys = [f"{places.dataset or recipe}\0{places.of(scene)}" for scene in names.to_pylist()]
    return pa.array(keys, pa.string()).take(pc.index_in(scenes, value_set=names))


def leaks(manifests: Mapping[str, Manifest], places: Mapping[str, Places]) -> Iterator[Problem]:
    """Places and identical images that are both trained on and held out. `places` has the tables, by recipe."""
    for kind in ("place", "image"):
        keyed = []
        for store, manifest in manifests.items():
            ok = with_status(manifest.table, "ok")
            if kind == "place":
                recipe = manifest.summary.recipe.name
                keys = [_place_keys(recipe, ok["scene"], places.get(recipe, Places()))]
            else:
                keys = [column(ok, f"{name}_digest") for name in ("rgb", "rgb_file", "rgb_right")]
            label = pc.binary_join_element_wise(store, ok["id"], ": ") if len(manifests) > 1 else ok["id"]
            keyed += [pa.table({"key": key, "split": ok["split"], "id": label, "scene": ok["scene"]}) for key in keys]
        table = pa.concat_tables(keyed).drop_null()
        train = table.filter(pc.equal(table["split"], "train"))["key"].unique()
        for split in ("test", "val"):
            shared = table.filter(pc.and_(pc.equal(table["split"], split), pc.is_in(table["key"], value_set=train)))
            both = pc.and_(
                pc.is_in(table["key"], value_set=shared["key"].unique()),
                pc.is_in(table["split"], value_set=pa.array(["train", split])),
            )
            members = defaultdict(list)
            for row in table.filter(both).to_pylist():
                members[row["key"]].append(row)
            for key, rows in members.items():
                what, scenes = "one image", sorted({row["scene"] for row in rows})
                if kind == "place":
                    place = key.partition("\0")[2]
                    what = f"the scene {scenes[0]}" if len(scenes) == 1 else f"the place {place} ({', '.join(scenes)})"
                yield Problem(f"leak: {what} is in both train and {split}", [row["id"] for row in rows])

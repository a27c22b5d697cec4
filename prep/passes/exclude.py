"""`prep.exclude`: taking samples out of a store's list, and putting them back."""

import os
from collections.abc import Collection, Sequence

from prep import registry
from prep.cluster.clients import ClusterOptions
from prep.cluster.progress import Progress
from prep.errors import Damaged, PrepError
from prep.formats import text
from prep.locations import Location
from prep.manifest.record import SUMMARY_MEGABYTES
from prep.passes.derive import plan
from prep.passes.results import Result
from prep.passes.runner import Runner, Terms

_HEADINGS = ("id", "ids", "name", "sample", "scene")


def read(file: Location) -> list[str]:
    """The lines of a list."""
    try:
        return text.names(file)
    except OSError as error:
        raise PrepError(f"Cannot read the list {file}: {error.strerror or error}.") from None
    except Damaged as error:
        raise PrepError(f"Cannot use the list {file}: {error}.") from None


def _check_size(names: Collection[str]) -> None:
    if sum(len(name.encode()) + 10 for name in names) > SUMMARY_MEGABYTES * 10**6 / 2:
        raise PrepError(f"The names are over the limit of {SUMMARY_MEGABYTES // 2} MB. Name scenes, and not samples.")


def checked(listed: list[str], known: set[str], place: str, example: str) -> set[str]:
    """The names of a list, without its heading. Each must be among the `known` ids and scenes."""
    wanted = set(listed[1:] if listed and listed[0].lower() in _HEADINGS and listed[0] not in known else listed)
    if unknown := sorted(wanted - known):
        raise PrepError(
            f"{len(unknown):,} name(s) are no id or scene of {place}, such as {unknown[0]!r}. Nothing has "
            f"changed. Write one name on each line. Ids look like {example!r}."
        )
    _check_size(wanted)
    return wanted


def exclude(
    store: Location,
    names: Location | Sequence[str],
    *,
    undo: bool = False,
    manifest: Location | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> Result:
    """Leave samples out of a store, or with `undo` take them back, as `prep exclude` does. Their data stays.

    `names` are ids and scenes: a list, or a file with one on each line.
    """
    listed = read(names) if isinstance(names, str | os.PathLike) else list(map(str, names))
    terms = Terms(ClusterOptions(workers=0), Progress.new(quiet), manifest, overwrite)
    runner = Runner(registry.store_of(store), ".prep-edit", terms)
    with runner.locked():
        attributes, header, converted = runner.whole_store()
        ids, in_scenes = (runner.samples()[name].to_pylist() for name in ("id", "scene"))
        wanted = checked(listed, {*ids, *in_scenes, *header.excluded}, runner.place, ids[0])
        excluded = {*header.excluded} - wanted if undo else {*header.excluded} | wanted
        if undo:
            scenes = dict(zip(ids, in_scenes, strict=True))
            if stuck := sorted(name for name in wanted if scenes.get(name) in excluded):
                raise PrepError(f"{stuck[0]} is excluded with its scene, {scenes[stuck[0]]}. Undo that scene first.")
            excluded -= {name for name in excluded if scenes.get(name) in wanted}
        _check_size(excluded)
        header = header.but(excluded=tuple(sorted(excluded)))
        assembly = runner.reassembled(header, *plan.updated(runner, header, attributes.converted_layout, converted))
        if not assembly.manifest.summary.samples:
            raise PrepError(f"That would leave no sample in {runner.place}. Nothing has changed.")
        runner.publish(assembly)
        return runner.result(assembly.manifest, 0)

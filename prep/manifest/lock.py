"""A manifest as a lock file, for `prep build --locked`: stores are held to it, and it is never written."""

from collections.abc import Iterable

from prep import units
from prep.errors import NotAsLocked, PrepError
from prep.manifest import changes
from prep.manifest.destination import Destination, settings
from prep.manifest.diff import Difference, compare, compared_columns
from prep.manifest.record import Manifest
from prep.schema.manifest import Header
from prep.store.folder import Folder
from prep.store.tables import with_status


def _portable(manifest: Manifest, derived: bool) -> Manifest:
    """The manifest without the values that depend on the processor, and without its `derived` fields unless asked."""
    summary, table = manifest.summary, manifest.table
    if table is not None:
        table = table.drop_columns([*{f"{name}_digest" for name in summary.other_digests} & {*table.column_names}])
    if not derived:
        converted = {name: count for name, count in summary.fields.items() if name not in summary.derived_fields}
        summary = summary.with_derived({}).but(fields=converted)
    return Manifest(summary.but(other_digests={}), table)


def departure(before: Manifest, after: Manifest, derived: bool = True) -> Difference:
    """What differs between two manifests, apart from what another processor could account for."""
    return compare(_portable(before, derived), _portable(after, derived))


class Lock(Destination):
    """Takes the place of a destination, and raises `NotAsLocked` before a store that differs is put in place."""

    def _check_usable(self) -> None:
        if not self.path.exists():
            raise PrepError(f"There is no manifest {self.path} to hold the store to. Build it once without --locked.")
        self._manifest = Manifest.load(self.path, compared_columns)

    def exclusions(self, header: Header) -> tuple[str, ...]:
        return self._manifest.summary.excluded

    def check(self, before: Manifest | None, expected: Header, planned: int | None = None) -> None:
        """Refuse other options, and a pass that would make the store differ."""
        locked, has = self._manifest.summary, before.summary.derived if before else {}
        if unlike := changes.steps(settings(locked), settings(expected)):
            raise self._differs([f"Options: {unlike}"])
        for key, new in expected.derived.items():
            if new not in (has.get(key), old := locked.derived.get(key)):
                was, now = ({"version": each.version} | each.options if each else {} for each in (old, new))
                raise self._differs(
                    [f"Derived field {key}: {changes.steps(was, now) if old else 'not in the manifest'}"]
                )

    def check_planned(self, ids: Iterable[str]) -> None:
        table = self._manifest.table
        if table is not None and (gone := sorted({*with_status(table, "ok")["id"].to_pylist()}.difference(ids))):
            raise self._differs([f"Removed {len(gone):,}, whose files are not all there: {units.some(gone)}"])

    def check_result(self, before: Manifest | None, after: Manifest) -> None:
        """Refuse other samples. Derived fields may be yet to come, so those are left to `check_finished`."""
        if difference := departure(self._manifest, after, derived=False):
            raise self._differs(changes.lines(difference))

    def check_finished(self, manifest: Manifest) -> Difference:
        """Refuse a store that differs at all, but in values that depend on the processor. Gives that difference."""
        if difference := departure(self._manifest, manifest):
            raise self._differs(changes.lines(difference))
        return compare(self._manifest, manifest)

    def _differs(self, lines: Iterable[str]) -> NotAsLocked:
        return NotAsLocked("\n".join([f"It differs from {units.path(self.path)}:", *lines]))

    def write(self, manifest: Manifest, store: Folder | None) -> None:
        self._remember(store, None)

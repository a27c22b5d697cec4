"""`prep demo`: generate a small copy of every dataset, and take each through the whole pipeline."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import prep
from prep import demo, locations, units
from prep.cluster import clients as cluster
from prep.cluster.progress import Progress
from prep.errors import PrepError
from prep.report import pages
from prep.schema import summary

_MARK = "made-by-prep-demo"


def _claim(folder: Path) -> None:
    """Generated data must never mix with real data."""
    if not (folder / _MARK).exists() and any(
        (folder / name).exists() for name in ("raw", "stores", "manifests", "index.html")
    ):
        raise PrepError(f"{folder} holds data that `prep demo` did not make. Give it a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()


def tour(folder: Path | None, workers: int | None, dashboard: str | None) -> Iterator[str]:
    """Yields what to print."""
    folder = folder or Path(locations.default_scratch()).with_name("demo")
    options, say, stores = cluster.ClusterOptions(workers, dashboard=dashboard), Progress().say, []
    _claim(folder)
    with cluster.connect(options, cluster.worker_count(2.5e9, 4), say) as client:
        address = client.scheduler_info()["address"]
        for name in demo.NAMES:
            raw, store, manifest = (
                folder / "raw" / name,
                folder / "stores" / f"{name}.zarr",
                folder / "manifests" / f"{name}.json",
            )
            shutil.rmtree(raw, ignore_errors=True)
            demo.generate(name, raw)
            result = prep.run(
                name,
                raw,
                store,
                manifest=manifest,
                overwrite=True,
                scratch=folder / "cache",
                scheduler=address,
                quiet=True,
            )
            found = result.manifest.summary
            held = ", ".join(found["fields"])
            yield f"{name:<13}{found['samples']:>3} samples, {units.size(result.bytes):>8}: {held}"
            if found["terrain_classes"]:
                say(f"Running the terrain network on {name}")
                masked = prep.add_masks(store, scheduler=address, quiet=True)
                yield from (f"{'':<13}{line}" for line in summary.masks(masked.manifest.summary))
            stores.append(store)
        verdicts = [
            prep.verify(s, manifest=folder / "manifests" / f"{s.stem}.json", scheduler=address, quiet=True)
            for s in stores
        ]
    if faults := [str(verdict) for verdict in verdicts if not verdict.ok]:
        raise prep.DamagedStore("\n".join(faults))
    pages.show(folder / "index.html", list(map(prep.open, stores)))
    yield f"All {len(stores)} stores verify. They are in {units.path(folder / 'stores')}."
    yield f"See them: {(folder / 'index.html').absolute().as_uri()}"

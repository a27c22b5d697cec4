"""`prep demo`: generate a small copy of every dataset, and take each through the whole pipeline."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import prep
from prep import demo, locations, units
from prep.cluster import executors
from prep.cluster.clients import ClusterOptions
from prep.cluster.progress import Progress, Report
from prep.errors import PrepError
from prep.masks.run import missing_libraries
from prep.report import pages
from prep.schema import summary

_MARK = "made-by-prep-demo"


def _claim(folder: Path) -> None:
    """Mark the folder as the demo's, unless it holds other data, with which generated data must never mix."""
    used = any((folder / name).exists() for name in ("raw", "stores", "manifests", "index.html"))
    if used and not (folder / _MARK).exists():
        raise PrepError(f"{folder} holds data that `prep demo` did not make. Give it a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()


def _generate(raw: Path, report: Report) -> None:
    shutil.rmtree(raw, ignore_errors=True)
    demo.generate(raw.name, raw)


def run_demo(folder: Path | None, quiet: bool = False, **cluster: Any) -> Iterator[str]:
    """Run the demo, and yield the lines to print."""
    folder, say = folder or Path(locations.default_scratch()).with_name("demo"), Progress(quiet).say
    options, no_masks, stores = ClusterOptions(**cluster), missing_libraries("prep masks"), []
    _claim(folder)
    with executors.start(options, say, 2.5e9, 4) as executor:
        raws = [folder.absolute() / "raw" / name for name in demo.NAMES]
        executor.map(
            "generate", _generate, raws, [1] * len(raws), Progress(quiet).bar("generate", len(raws), "datasets")
        )
        for name, raw in zip(demo.NAMES, raws, strict=True):
            store = folder / "stores" / f"{name}.zarr"
            shared = {"manifest": folder / "manifests" / f"{name}.json", "quiet": True, **executor.options()}
            result = prep.run(name, raw, store, overwrite=True, scratch=folder / "cache", **shared)
            found = result.manifest.summary
            yield f"{name:<13}{found.samples:>3} samples, {units.size(result.bytes):>8}: {', '.join(found.fields)}"
            if found.depth_mask and not no_masks:
                say(f"Running the mask network on {name}")
                yield from (
                    f"{'':<13}{line}" for line in summary.derived(prep.add_masks(store, **shared).manifest.summary)
                )
            if not (verdict := prep.verify(store, **shared)).ok:
                raise prep.DamagedStore(verdict)
            stores.append(store)
    pages.show(folder / "index.html", list(map(prep.open, stores)))
    if no_masks:
        yield f"The demo leaves the masks out, as {no_masks}"
    yield f"All {len(stores)} stores verify. They are in {units.path(folder / 'stores')}."
    yield f"See them: {(folder / 'index.html').absolute().as_uri()}"

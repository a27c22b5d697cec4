"""`prep demo`: generate a small copy of every dataset, and build them all as one corpus."""

import contextlib
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from prep import demo, locations, units
from prep.cluster import executors, local
from prep.cluster.clients import Cluster, ClusterOptions
from prep.cluster.progress import Progress, Report
from prep.cluster.stopping import stoppable
from prep.cluster.tasks import Workload
from prep.corpus import file as corpus_file
from prep.corpus.run import FILE, build_under
from prep.errors import DamagedStore, PrepError
from prep.masks.run import missing_libraries
from prep.passes.derive.contract import Pass
from prep.passes.runner import Terms
from prep.passes.verify import verdict_on
from prep.report import pages
from prep.store.reader import Store


def _claim(folder: Path) -> None:
    """Mark the folder as the demo's, unless it holds other data, with which generated data must never mix."""
    used = any((folder / name).exists() for name in ("raw", "stores", "manifests", "index.html", FILE))
    if used and not (folder / locations.DEMO_MARK).exists():
        raise PrepError(f"{folder} holds data that `prep demo` did not make. Give it a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / locations.DEMO_MARK).touch()


def _generate(raw: Path, report: Report) -> None:
    shutil.rmtree(raw, ignore_errors=True)
    demo.generate(raw.name, raw)


def _corpus(masks: bool) -> str:
    head = f"""\
# The corpus of `prep demo`, which writes this file anew each time.
[defaults]
raw = "raw/$name"
out = "stores/$name.zarr"
scratch = "cache"
masks = {str(masks).lower()}
"""
    return head + "".join(f"\n[store.{name}]" for name in demo.NAMES) + "\n"


def run_demo(folder: Path | None, quiet: bool = False, **cluster_options: Any) -> Iterator[str]:
    """Run the demo, and yield the lines to print."""
    folder, progress = (folder or Path(locations.default_scratch()).with_name("demo")).absolute(), Progress.new(quiet)
    options, no_masks = ClusterOptions(**cluster_options), missing_libraries("prep masks")
    with stoppable(), Cluster(options, progress, partial(local.worker_count, Pass.memory, 4)) as cluster:
        _claim(folder)
        (folder / FILE).write_text(_corpus(not no_masks))
        raws = [folder / "raw" / name for name in demo.NAMES]
        with (
            executors.start(cluster, progress, Pass.memory, len(raws)) as executor,
            progress.meter("generate", len(raws), "datasets") as meter,
        ):
            executor.map(Workload("generate", _generate, raws, [1] * len(raws), meter))
        with contextlib.chdir(folder):
            corpus, terms = corpus_file.read(FILE), Terms(cluster, progress, overwrite=True)
            report = build_under(terms, corpus, list(corpus.entries.values()))
        yield str(report)
        if not report.ok:
            raise PrepError("The demo could not build all of its stores.")
        stores = [each.store for each in report.stores.values()]
        if not (verdict := verdict_on(stores, None, cluster, Progress.new(quiet=True))).ok:
            raise DamagedStore(verdict)
    opened = list(map(Store, stores))
    (folder / locations.DEMO_MARK).write_text("".join(f"{store.attributes.digest}\n" for store in opened))
    pages.show(folder / "index.html", opened)
    if no_masks:
        yield f"The demo leaves the masks out, as {no_masks}"
    yield f"All {len(stores)} stores verify. They are in {units.path(folder / 'stores')}."
    yield f"See them: {(folder / 'index.html').as_uri()}"
    yield f"Or browse every sample: prep view {units.path(folder / 'stores')}/*.zarr"

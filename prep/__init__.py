"""Raw depth datasets to Zarr stores for training. `prep.run` builds a store, and `prep.open` reads one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from prep.errors import Damaged, DamagedStore, Misread, PrepError, TooManyRejected, Unusable

if TYPE_CHECKING:
    from prep.checking.audit import Audit as Audit
    from prep.corpus.report import BuildReport as BuildReport
    from prep.corpus.run import build as build
    from prep.corpus.template import init as init
    from prep.evaluation.comparison import Comparison as Comparison
    from prep.evaluation.comparison import compare as compare
    from prep.evaluation.report import Report as Report
    from prep.evaluation.run import evaluate as evaluate
    from prep.evaluation.stereo import StereoReport as StereoReport
    from prep.exporting.files import Exported as Exported
    from prep.exporting.run import export as export
    from prep.fields import Field as Field
    from prep.manifest.diff import Difference as Difference
    from prep.manifest.history import Differences as Differences
    from prep.manifest.history import diff as diff
    from prep.manifest.record import Manifest as Manifest
    from prep.masks.run import add_masks as add_masks
    from prep.passes.check import check as check
    from prep.passes.convert.run import run as run
    from prep.passes.derive.contract import Pass as Pass
    from prep.passes.derive.run import derive as derive
    from prep.passes.exclude import exclude as exclude
    from prep.passes.overlaps import add_overlaps as add_overlaps
    from prep.passes.results import Estimate as Estimate
    from prep.passes.results import Result as Result
    from prep.passes.results import Verdict as Verdict
    from prep.passes.verify import verify as verify
    from prep.recipe import Option as Option
    from prep.recipe import Recipe as Recipe
    from prep.store.reader import Store as Store
    from prep.store.reader import open as open
    from prep.viewing.server import Viewer as Viewer
    from prep.viewing.server import view as view

__version__ = "0.3.0"
# Imported on first use, so that `prep --help` loads no NumPy and a training job no Dask.
_NAMES = {
    "prep.checking.audit": ("Audit",),
    "prep.corpus.report": ("BuildReport",),
    "prep.corpus.run": ("build",),
    "prep.corpus.template": ("init",),
    "prep.evaluation.comparison": ("Comparison", "compare"),
    "prep.evaluation.report": ("Report",),
    "prep.evaluation.run": ("evaluate",),
    "prep.evaluation.stereo": ("StereoReport",),
    "prep.exporting.files": ("Exported",),
    "prep.exporting.run": ("export",),
    "prep.fields": ("Field",),
    "prep.manifest.diff": ("Difference",),
    "prep.manifest.history": ("Differences", "diff"),
    "prep.manifest.record": ("Manifest",),
    "prep.masks.run": ("add_masks",),
    "prep.passes.check": ("check",),
    "prep.passes.convert.run": ("run",),
    "prep.passes.derive.contract": ("Pass",),
    "prep.passes.derive.run": ("derive",),
    "prep.passes.exclude": ("exclude",),
    "prep.passes.overlaps": ("add_overlaps",),
    "prep.passes.results": ("Estimate", "Result", "Verdict"),
    "prep.passes.verify": ("verify",),
    "prep.recipe": ("Option", "Recipe"),
    "prep.store.reader": ("Store", "open"),
    "prep.viewing.server": ("Viewer", "view"),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = ["Damaged", "DamagedStore", "Misread", "PrepError", "TooManyRejected", "Unusable"]
__all__ += ["fields", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "fields":
        return import_module("prep.fields")
    if name not in _HOMES:
        raise AttributeError(f"module 'prep' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

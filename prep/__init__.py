"""Raw depth datasets to Zarr stores for training. `prep.run` builds a store, and `prep.open` reads one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from prep.errors import DamagedStore, PrepError, TooManyRejected

if TYPE_CHECKING:
    from prep.evaluation.run import evaluate
    from prep.manifest.diff import diff
    from prep.masks.run import add_masks
    from prep.passes.convert.run import run
    from prep.passes.verify import verify
    from prep.store.reader import Store, open

__version__ = "0.2.0"
__all__ = [
    "DamagedStore",
    "PrepError",
    "Store",
    "TooManyRejected",
    "add_masks",
    "diff",
    "evaluate",
    "open",
    "run",
    "verify",
]

# Imported on first use, so that `prep --help` loads no NumPy and a training job no Dask.
_HOMES = {
    "open": "prep.store.reader",
    "Store": "prep.store.reader",
    "run": "prep.passes.convert.run",
    "add_masks": "prep.masks.run",
    "verify": "prep.passes.verify",
    "evaluate": "prep.evaluation.run",
    "diff": "prep.manifest.diff",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'prep' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)

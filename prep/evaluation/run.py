"""`prep.evaluate`: a folder of predictions against a store."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import numpy as np

from prep.errors import PrepError
from prep.evaluation import ground_truth, selection, stereo
from prep.evaluation import predictions as files
from prep.evaluation.protocol import Alignment, CropName, Protocol
from prep.evaluation.report import Report
from prep.evaluation.scoring import Scorer
from prep.fields import Array
from prep.locations import Location
from prep.store.reader import Store

_THREADS = 4  # each may hold a gigabyte, for a 24-megapixel map


def _wants_stereo(store: Store, predictions: Location | None, positions: Array) -> bool:
    """Whether to score fundamental matrices. If the store holds depth too, the first prediction's shape decides."""
    if "fundamental" not in store.fields or ("depth" in store.fields and "matches" not in store.fields):
        return False
    if predictions is None or "depth" not in store.fields:
        return True
    given = (id for position in positions if files.path(predictions, id := store.ids[position]).is_file())
    return (first := next(given, None)) is None or files.load(predictions, first).shape == (3, 3)


def _scored(scorer: Scorer, ids: Sequence[str], split: str | None, without_target: int) -> Report:
    files.check_complete(scorer.folder, ids)
    with ThreadPoolExecutor(_THREADS) as pool:
        report = Report(scorer, split, list(pool.map(scorer, ids)), without_target)
    if not report.images:
        raise PrepError(
            f"None of the {len(ids):,} samples has a pixel to score. See --max-depth, --crop and --no-masks."
        )
    return report


def evaluate(
    store: Store | Location,
    predictions: Location | None = None,
    *,
    split: str | None = None,
    ids: Location | Sequence[str] | None = None,
    protocol: Literal["eigen"] | None = None,
    ray: bool = False,
    align: Alignment | None = None,
    max_depth: float | None = None,
    crop: CropName | None = None,
    masks: bool = True,
) -> Report | stereo.StereoReport:
    """Score predictions against a store, as `prep eval` does. Printing the result gives the command's table.

    `ids` is a file or a list. Without it, `split` is "test" by default, and "all" means every sample.
    """
    store = store if isinstance(store, Store) else Store(store)
    rules = Protocol(protocol, ray, align, max_depth, crop, masks)
    split = None if split == "all" else split or ("test" if ids is None else None)
    positions = store.positions(split)
    truth = store.attributes.info.get("truth")
    listed = None if ids is None else selection.listed_ids(store, ids, rules.published, truth)
    if listed is not None:
        chosen = np.array([store.position(id) for id in listed])
        if (outside := np.setdiff1d(chosen, positions)).size:
            raise PrepError(f"--ids names {store.ids[outside[0]]}, which is not in --split {split}. Leave out --split.")
        positions = chosen

    if _wants_stereo(store, predictions, positions):
        if rules != Protocol():
            raise PrepError("The depth options do not apply to fundamental matrices. Leave them out.")
        return stereo.evaluate(store, None if predictions is None else Path(predictions).expanduser(), split, listed)

    if predictions is None:
        raise PrepError("--predictions is missing. Give the folder that holds <id>.npy for each sample.")
    if not (targets := [name for name in ("depth", "pairs") if name in store.fields]):
        raise PrepError(f"{store.location} holds neither depth nor pairs, so there is nothing to score.")
    rules = rules.resolved(store, ids is not None)
    held = {name: np.intersect1d(positions, store.positions(having=[name])) for name in ("depth", "pairs")}
    if not (scored := np.union1d(*held.values())).size:
        if listed:
            raise PrepError(f"None of the samples in --ids has {targets[0]}. List others.")
        raise ground_truth.no_samples_error(store, split, targets[:1], "--split")
    mask = ground_truth.depth_mask(store, held["depth"], "--no-masks") if masks else None
    scorer = Scorer(store, predictions, rules, mask)
    if scorer.converts and (which := ground_truth.describe_missing(store, held["depth"], "intrinsics")):
        kind, remedy = ("z-depth", "leave out") if ray else ("ray distance", "give")
        raise PrepError(
            f"{store.location} holds {kind}, and has no camera to convert the predictions for {which}. "
            f"Predict {kind} and {remedy} --ray, or choose other samples with --ids."
        )
    return _scored(scorer, [store.ids[position] for position in scored], split, len(positions) - len(scored))

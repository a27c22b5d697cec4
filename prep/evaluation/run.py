"""`prep.evaluate`: one model's predictions against one store."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np

from prep import registry
from prep.errors import PrepError
from prep.evaluation import ground_truth, predictions, stereo
from prep.evaluation.options import Coverage, Options, PredictionKind, protocol_for
from prep.evaluation.predictions import Predict, Prediction, PredictionFiles
from prep.evaluation.protocol import Alignment, CropName, Protocol
from prep.evaluation.report import Report
from prep.evaluation.scoring import Score, Scorer
from prep.evaluation.selection import ChosenSamples, select
from prep.locations import Location
from prep.store import memory
from prep.store.reader import Store

_MOST_THREADS = 4  # each may hold half a gigabyte, for a 24-megapixel map


def opened(store: Store | Location) -> Store:
    return store if isinstance(store, Store) else Store(registry.store_of(store))


def name_of(store: Store) -> str:
    return PurePosixPath(store.location).name.removesuffix(".zarr")


def folders_for(store: Store, folder: Location, options: Options, is_alone: bool = True) -> list[Location]:
    """Where a store's predictions may be. One that was built to follow a protocol shares its recipe's subfolder."""
    name, recipe = name_of(store), store.attributes.recipe.name
    below: list[Location] = [Path(folder, name), *[Path(folder, recipe)] * (name == f"{recipe}-{options.protocol}")]
    return [folder, *below] if is_alone else below


@dataclass(frozen=True)
class Evaluation:
    """An evaluation whose options, store and files have been checked."""

    scorer: Scorer
    selection: ChosenSamples
    model: PredictionFiles | Predict

    @classmethod
    def of(cls, store: Store, model: Sequence[Location] | Predict, options: Options) -> "Evaluation":
        """`model` is a function, or the folders in one of which the predictions are."""
        if not (targets := [name for name in ("depth", "pairs") if name in store.fields]):
            stereo_only = " Score fundamental matrices from one folder, by themselves." * (
                "fundamental" in store.fields
            )
            raise PrepError(f"{store.location} holds neither depth nor pairs to score.{stereo_only}")
        rules = protocol_for(store, options)
        field, chosen = ground_truth.truths(store).get(rules.truth or "", "depth"), select(store, options, rules)
        positions = np.array([store.position(id) for id in chosen.ids], int)
        with_depth, with_pairs = (np.intersect1d(positions, store.positions(having=[n])) for n in (field, "pairs"))
        if not (ids := [store.ids[position] for position in np.union1d(with_depth, with_pairs)]):
            if options.ids is not None:
                raise PrepError(f"None of the samples in --ids has {targets[0]}. List others.")
            raise ground_truth.no_samples_error(store, chosen.split, targets[:1], "--split")
        left_out = chosen.left_out | {"neither depth nor pairs": sorted({*chosen.ids} - {*ids})}
        mask = ground_truth.depth_mask(store, with_depth, "--no-masks") if options.masks else None
        scorer = Scorer(store, options, rules, field, mask)
        if scorer.converts and (which := ground_truth.describe_missing(store, with_depth, "intrinsics")):
            kind, remedy = ("z-depth", "leave out") if options.ray else ("ray distance", "give")
            raise PrepError(
                f"{store.location} holds {kind}, and has no camera to convert the predictions for {which}. "
                f"Predict {kind} and {remedy} --ray, or choose other samples with --ids."
            )
        source = model if callable(model) else PredictionFiles.find(model, ids)
        if isinstance(source, PredictionFiles):
            source.check_complete(ids)
        return cls(scorer, replace(chosen, ids=ids, left_out=left_out), source)

    def _scores(self, pool: Executor, threads: int) -> Iterator[Score]:
        def score(pair: tuple[str, Prediction]) -> Score:
            return self.scorer.compare(*pair).score

        model, ids = self.model, self.selection.ids
        if isinstance(model, PredictionFiles):
            return pool.map(lambda id: score((id, model.load(id))), ids, buffersize=16 * threads)
        # The model runs in the caller's thread, where its `no_grad` and its device hold.
        samples = zip(ids, pool.map(self.scorer.store.read, ids, buffersize=threads), strict=True)
        predicted = ((id, predictions.returned(model(sample), id)) for id, sample in samples)
        return pool.map(score, predicted, buffersize=threads)

    def run(self) -> Report:
        memory.keep_for_reuse()
        pool = ThreadPoolExecutor(threads := min(os.process_cpu_count() or 1, _MOST_THREADS))
        try:
            scores = list(self._scores(pool, threads))
        finally:
            pool.shutdown(cancel_futures=True)
        report = Report(self.scorer, self.selection, self.model, scores)
        if not report.images:
            raise PrepError(
                f"None of the {len(scores):,} samples has a pixel to score. See --max-depth, --crop and --no-masks."
            )
        if report.objection and self.scorer.options.check:
            raise PrepError(
                f"The predictions {report.source} are plainly not {self.scorer.options.kind} as stated, since "
                f"{report.objection} To score them as they are, give --no-check."
            )
        return report


def wants_stereo(store: Store, folders: Sequence[Location]) -> bool:
    """Whether to score fundamental matrices. If the store holds depth too, the first prediction's shape decides."""
    if "fundamental" not in store.fields or ("depth" in store.fields and "matches" not in store.fields):
        return False
    if not folders or "depth" not in store.fields:
        return True
    files = PredictionFiles.find(folders, store.ids)
    return (first := next(filter(files.has, store.ids), None)) is None or files.load(first).values.shape == (3, 3)


def evaluate(
    store: Store | Location,
    predictions: Location | None = None,
    *,
    predict: Predict | None = None,
    split: str | None = None,
    ids: Location | Sequence[str] | None = None,
    protocol: str | None = None,
    truth: str | None = None,
    kind: PredictionKind = "depth",
    per_metre: float | None = None,
    covers: Coverage | None = None,
    ray: bool = False,
    align: Alignment | Literal["none"] | None = None,
    max_depth: float | None = None,
    crop: CropName | None = None,
    masks: bool = True,
    check: bool = True,
) -> Report | stereo.StereoReport:
    """Score predictions against a store, as `prep eval` does. Printing the result gives the command's table.

    Give a folder of `predictions`, or a function to `predict` a map from each sample as `prep.open` gives it.
    Fundamental matrices are scored too, and give a `StereoReport`.

    - `ids` is a file or a list. Without it, `split` is the protocol's or "test", and "all" means every sample.
    - `protocol` names a published set of rules, such as "bts". `truth` chooses among a store's kinds of true depth.
    - `kind` says what predictions are, and `per_metre` how many of their counts make a metre. `ray` says that they are
      distance from the camera and not z-depth. `covers` says whether they show the whole frame or a crop, if their
      shape leaves that in doubt.
    - `align` fits each prediction to the truth first. `max_depth` scores only nearer pixels, and clips predictions
      there. `crop` scores only that part of each image.
    - `masks=False` scores rendered depth without its masks. `check=False` scores predictions that are plainly of
      another kind or unit, which otherwise raise an error.
    """
    options = Options(**{name: value for name, value in locals().items() if name in Options.__dataclass_fields__})
    if callable(predictions) or (predict and (predictions is not None or not callable(predict))):
        raise PrepError("Give either a folder as `predictions`, or a function as `predict`.")
    store = opened(store)
    folders = [] if predictions is None else folders_for(store, predictions, options)
    if not predict and wants_stereo(store, folders):
        if options.concern_depth or protocol or per_metre or covers or kind != "depth":
            raise PrepError("The depth options do not apply to fundamental matrices. Leave them out.")
        chosen = select(store, options, Protocol())
        found = PredictionFiles.find(folders, store.ids).folder if folders else None
        return stereo.evaluate(store, found, chosen.split, None if ids is None else chosen.ids)
    if not (model := folders if predict is None else predict):
        raise PrepError("--predictions is missing. Give the folder that holds <id>.npy for each sample.")
    return Evaluation.of(store, model, options).run()

"""What a report says of its scores: the rules that gave them, and what bears on comparing them with others."""

from collections.abc import Iterator, Sequence

from prep import units
from prep.evaluation import placement
from prep.evaluation.options import published_row
from prep.evaluation.protocol import digest_of
from prep.evaluation.scoring import Score, Scorer
from prep.evaluation.selection import ChosenSamples

_KINDS = {"z": "z-depth", "ray": "ray distance"}
_ALIGNMENTS = {None: "none", "median": "median scaling of each image", "scale-shift": "scale and shift of each image"}
_FEW_SCENES = 10


def _size(size: tuple[int, int]) -> str:
    return f"{size[1]}x{size[0]}"


def alignment(scorer: Scorer) -> str:
    """The alignment in a word or three, for a table."""
    rules = scorer.protocol
    in_disparity = rules.align == "scale-shift" and (scorer.is_disparity or rules.inverse)
    return (rules.align or "none") + " in disparity" * in_disparity


def predictions(scorer: Scorer) -> str:
    kind = "inverse " * scorer.is_disparity + _KINDS["ray" if scorer.protocol.ray else "z"]
    unit = f", {scorer.options.per_metre:g} to the metre" if scorer.options.per_metre else ""
    return kind + unit + ", converted by the camera" * scorer.converts


def rules(scorer: Scorer, first: Score) -> dict[str, str]:
    """The rules by which depth was scored, under their headings."""
    store, protocol = scorer.store, scorer.protocol
    assert store.depth
    unit = "metres" if store.depth.unit == "metres" else "each scene's own unit"
    truth = "the store's only depth"
    if protocol.truth:
        known = scorer.benchmark.truths.get(protocol.truth)
        truth = protocol.truth + (f" ({known.about})" if known else "") + ", in whole mm" * protocol.millimetres
    unscored = "sky and clipped pixels" + (f", and all but {scorer.mask}" if scorer.mask else "")
    if store.attributes.depth_mask and not scorer.mask:
        unscored += f"; {store.attributes.depth_mask} masks are NOT used"
    crop = "none"
    if protocol.crop or protocol.box:
        window = placement.in_words(protocol.window(first.size, scorer.benchmark))
        crop = f"{protocol.crop or 'fixed'} (of {_size(first.size)}: {window})"
    aligned = _ALIGNMENTS[protocol.align] + alignment(scorer).removeprefix(protocol.align or "none")
    cap = f"{protocol.max_depth:g} m" + ", on predictions only" * bool(protocol.max_truth) if protocol.max_depth else ""
    if not cap and aligned.endswith("disparity") and not protocol.least_disparity:
        cap = "each image's farthest truth"
    return {
        "truth": truth,
        "protocol": f"{protocol.name or 'plain'}; {_KINDS[store.depth.kind]} in {unit}, per image, then averaged",
        "left out": unscored,
        "alignment": aligned,
        "depth cap": cap or "none",
        "crop": crop,
    }


def departures(scorer: Scorer, ids: Sequence[str]) -> Iterator[str]:
    """Why the scores cannot stand beside those that were published under the protocol's name."""
    if not (name := scorer.protocol.name):
        return
    row = published_row(scorer.store, name)
    if row.digest == "unknown":
        yield "The frames of the published figures are not known: do not compare them."
    elif row.frames and len(ids) != row.frames:
        yield f"Published figures are for {row.frames:,} frames, not {len(ids):,}: do not compare them."
    elif row.digest and digest_of(ids) != row.digest:
        yield f"Published figures are for {row.frames:,} frames, but not for these: do not compare them."
    if scorer.protocol.align != row.align:
        yield f"The protocol's own alignment is {row.align or 'none'}: say so beside figures that follow it."


def notes(scorer: Scorer, selection: ChosenSamples, scores: Sequence[Score], scenes: int) -> Iterator[str]:
    """Whatever else a reader needs in order to compare these figures with others."""
    store = scorer.store
    if placed := [score for score in scores if placement.size_of(score.part) != score.size]:
        where = f"{placement.in_words(placed[0].part)} of {_size(placed[0].size)}"
        yield f"{len(placed):,} prediction(s) were placed as crops, such as at {where}. Nothing outside is scored."
    if resized := [score for score in scores if score.given != placement.size_of(score.part)]:
        sizes = f"{_size(resized[0].given)} to {_size(placement.size_of(resized[0].part))}"
        yield f"{len(resized):,} prediction(s) were stretched bilinearly, such as from {sizes}."
    if raised := sum(score.raised for score in scores):
        yield f"{raised:,} predicted value(s) were below {scorer.protocol.floor}, and were raised to it."
    if flattered := [score.id for score in scores if score.fit and score.fit.scale < 0]:
        yield f"The fitted scale is negative for {len(flattered):,} image(s), which flatters: {units.some(flattered)}."
    if constant := [score.id for score in scores if score.fit and score.fit.scale == 0]:
        yield f"{len(constant):,} prediction(s) are constant, and so score as the truth's mean: {units.some(constant)}."
    if scorer.is_disparity and scorer.protocol.align == "median":
        yield "No shift is fitted. Disparity that has one, as from MiDaS or Depth Anything, needs --align scale-shift."
    if (excluded := store.attributes.excluded_samples) and store.absent(selection.split):
        yield f"`prep exclude` has taken {excluded:,} sample(s) out of the store, and they are not scored."
    if side := store.attributes.options.get("max_side"):
        yield f"The store was built with --max-side {side}, so its ground truth may be resampled."
    trained = {store.ids[position] for position in store.positions("train")}.intersection(selection.ids)
    if trained and selection.split != "train":
        yield f"{len(trained):,} of the samples are in the store's split train: the model must not have seen them."
    if 1 < scenes < _FEW_SCENES:
        yield f"The intervals come from only {scenes} scenes, and so are probably too narrow."

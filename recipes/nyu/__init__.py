"""NYU Depth v2 (Silberman et al., ECCV 2012), from its own download or from a repack."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from prep import fields
from prep.errors import PrepError
from prep.fields import Sample
from prep.geometry import cameras
from prep.geometry.curves import Depth
from prep.recipe import Dataset, Files, Item, Note, Option, Recipe, Skip
from prep.source import Source

from . import official, repacks
from .evaluation import BENCHMARK, FRAME
from .scenes import PLACES

RGB_CAMERA = (518.857901, 519.469611, 325.582449, 253.736166)  # depth is aligned to colour
MEASURED_DEPTH = fields.SENSOR_DEPTH.but(name="measured_depth", codec="lz4")


@dataclass(frozen=True)
class Nyu(Recipe):
    """NYU Depth v2: indoor Kinect frames with depth in metres. 1,449 have 894 classes and object instances.

    Download nyu_depth_v2_labeled.mat, and splits.mat, which is a separate file. Or give the repack of BTS, FastDepth,
    DenseDepth or Marigold.
    """

    name = "nyu"
    version = 2
    layout = (
        "nyu_depth_v2_labeled.mat and splits.mat, or <scene>/sync_depth_<n>.png (BTS), <scene>/<n>.h5 (FastDepth), "
        "<scene>_out/<n>.png (DenseDepth) or <scene>/depth_<n>.png (Marigold)"
    )
    needs = ()
    memory = 5e8
    places = PLACES
    benchmark = BENCHMARK
    later_options = ("release",)

    depth: Annotated[
        Literal["depths", "rawDepths"], Option("With holes filled in where the files have that, or only as measured.")
    ] = "depths"
    release: Annotated[
        Literal["auto", "official", "bts", "fastdepth", "densedepth", "marigold"],
        Option("Which form to read, if --raw holds several."),
    ] = "auto"

    def _chosen(self, raw: Source) -> str:
        if self.release != "auto":
            return self.release
        if raw.cached(official.main_file) or not (held := list(raw.cached(repacks.present))):
            return "official"
        if len(held) > 1:
            raise PrepError(f"--raw holds the repacks {' and '.join(held)}, which share frames. Choose with --release.")
        return held[0]

    def describe(self, raw: Source) -> Dataset:
        if repack := repacks.REPACKS.get(chosen := self._chosen(raw)):
            depth = fields.DEPTH if chosen == "fastdepth" else fields.SENSOR_DEPTH
            splits, info = "official, by room", {"release": chosen, "truth": repack.truth}
            return Dataset((fields.RGB, fields.RGB_FILE, depth, fields.INTRINSICS), Depth(), FRAME, FRAME, splits, info)
        main, is_filled = raw.cached(official.main_file), self.depth == "depths"
        depths = (fields.DEPTH, MEASURED_DEPTH) if is_filled else (fields.SENSOR_DEPTH,)
        stored = (fields.RGB, *depths, fields.SEGMENTATION, fields.INSTANCES, fields.INTRINSICS)
        facts = {"truth": "filled" if is_filled else "measured", **(official.classes(main) if main else {})}
        return Dataset(stored, Depth(), FRAME, FRAME, "official splits.mat", facts)

    def scan(self, raw: Source) -> Iterator[Item | Skip | Note]:
        chosen, held = self._chosen(raw), raw.cached(repacks.present)
        yield from (
            Note(f"--raw holds the {name} repack. --release {name} reads it.") for name in held.keys() - {chosen}
        )
        if repack := repacks.REPACKS.get(chosen):
            if self.depth == "rawDepths" and repack.truth == "filled":
                raise PrepError(f"The {chosen} repack has only filled depth. Leave out --depth rawDepths.")
            yield from [Note(f"This is the {chosen} repack, whose depth is {repack.truth}.")] * (chosen in held)
            yield from repacks.items(repack, held.get(chosen) or repack.find(raw))
        elif main := raw.cached(official.main_file):
            yield from official.items(raw, main, self.depth)

    def convert(self, files: Files) -> Sample:
        sample = repacks.sample(files) if files.data is None else official.sample(files)
        return sample | ({"intrinsics": cameras.intrinsics(*RGB_CAMERA)} if sample["depth"].shape == FRAME else {})

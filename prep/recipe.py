"""The recipe contract: which files make a sample, and how they become arrays."""

import inspect
import json
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import IO, Annotated, Any, ClassVar, Literal, NamedTuple

import xxhash

from prep import usercode
from prep.errors import PrepError
from prep.fields import Array, Field, Sample, Size, Window
from prep.geometry.curves import RECIPE_SCALE, Curve, CurveName, Depth
from prep.places import BY_SCENE, Places
from prep.places import split_by_scene as split_by_scene
from prep.schema.records import to_builtin
from prep.source import File, Source

_to_json = json.JSONEncoder(default=to_builtin).encode


class Option(NamedTuple):
    """The help text of a recipe's or a pass's option, given on its field as `Annotated[float, Option("...")]`."""

    help: str


DepthKind = Annotated[
    Literal["z", "ray"] | None, Option("What the files' depth is, if `prep check` finds that it is not as assumed.")
]
"""The type of an option `depth_kind`, which a finding of `prep check` then names."""


def curve_from_options(curve: CurveName | Literal["none"], near: float, far: float) -> Curve:
    """The `Curve` of a recipe with the options `near` and `far`. If it is impossible, the error names the flags."""
    try:
        return Curve(curve, near, far)
    except PrepError as error:
        raise PrepError(re.sub(r"`(\w+)`", r"--\1", str(error))) from None


@dataclass(frozen=True)
class Dataset:
    """What `Recipe.describe` returns: the fields that the store gets, and how they are laid out.

    `depth` is `Depth()` for z in metres, or None if there is no depth. Its curve is the recipe's `scale`. Per-pixel
    arrays are stored in chunks of the size `tile`: give the whole frame if all frames have about one size. No sample
    may exceed `largest`. `splits` tells people where the splits come from. `info` goes into the store and the manifest.
    """

    fields: tuple[Field, ...]
    depth: Depth | None
    tile: Size = (256, 256)
    largest: Size = (4096, 4096)
    splits: str = BY_SCENE
    info: Mapping[str, Any] = field(default_factory=dict)


class Truth(NamedTuple):
    """One of a dataset's kinds of true depth, which `about` describes.

    With these `options`, the recipe stores it as `depth`. A store whose `depth` is another may hold it as `field`.
    """

    about: str
    options: Mapping[str, str]
    field: str = ""


@dataclass(frozen=True)
class Benchmark:
    """What is particular to a dataset in evaluation.

    `truths` are by their names in `info["truth"]`. The first that a store holds is scored by default.
    `crops` has the named crops that mean another box here: top, bottom, left and right, as shares of the frame.
    `input_crops(size)` gives the parts of a frame that models commonly predict, with the usual one first.
    `frame` is the size of a typical frame that has them.
    `id_of_line(line)` turns a line of the dataset's usual test lists into an id, and any other line into None.
    """

    truths: Mapping[str, Truth] = field(default_factory=dict)
    crops: Mapping[str, tuple[float, float, float, float]] = field(default_factory=dict)
    input_crops: Callable[[Size], Sequence[Window]] = lambda size: ()
    frame: Size = (0, 0)
    id_of_line: Callable[[str], str | None] = lambda line: None


class Item(NamedTuple):
    """One sample for `Recipe.convert` to make, as `Recipe.scan` yields it.

    `files` are by role, such as "photo", with None for a missing one. `data` is any small JSON-like value that
    `convert` needs. A `split` of None means that the dataset's lists leave the sample out. In a sequence, `time` is the
    sample's moment in its scene: seconds, or the frame's number.
    """

    id: str
    scene: str
    split: str | None
    files: Mapping[str, File | None]
    data: Any = None
    time: float | None = None

    def present(self) -> dict[str, File]:
        return {role: file for role, file in sorted(self.files.items()) if file}

    def listing(self) -> int:
        """A digest of what the scan decided: the files' names and `data`."""
        names = {role: file.name for role, file in self.present().items()}
        return xxhash.xxh3_64_intdigest(_to_json([names, self.data]).encode())

    def stamp(self, strict: bool = False) -> int:
        """A digest that changes whenever the sample may have, and takes no reading.

        A ZIP's checksums are the same in a damaged copy and a sound one. A `strict` stamp tells those apart.
        """
        copies = [copy for file in self.present().values() for copy in (file, *file.duplicates)]
        stamps = [f"{c.size} {c.zipped.crc if c.zipped and not strict else c.stamp}" for c in copies]
        return xxhash.xxh3_64_intdigest(" ".join(stamps).encode(), self.listing())


class Skip(NamedTuple):
    """Yield it from `Recipe.scan` for a sample that cannot be made because of `file`. Skips are counted by `reason`."""

    id: str
    reason: str
    file: str


class Note(NamedTuple):
    """Yield it from `Recipe.scan` to tell the user something about the dataset as a whole."""

    text: str


class Files:
    """One item's files by role, as `Recipe.convert` gets them. `role in files` tests for an optional one.

    `id` and `data` are the item's. The bytes that are read here make the sample's source digest, by which a manifest
    tells that the raw data has changed.
    """

    def __init__(self, item: Item) -> None:
        self.id, self.data = item.id, item.data
        self._files = item.present()
        self._digest = xxhash.xxh3_64()
        self._reads: list[tuple[str, int | None]] = []
        self._opened = False
        self.seconds_reading = 0.0
        self.counts: dict[str, int] = {}

    def __contains__(self, role: str) -> bool:
        return role in self._files

    def name(self, role: str) -> str:
        """The name of this role's file: the part of its path that the recipe matched."""
        return self._files[role].name

    def read[T](self, role: str, decode: Callable[[bytes], T]) -> T:
        """Read the file of this role, add its bytes to the source digest, and decode them."""
        start, file = time.perf_counter(), self._files[role]
        self._reads.append((role, None))

        def digested(data: bytes) -> T:
            self.seconds_reading += time.perf_counter() - start
            self._reads[-1] = role, len(data)
            self.record(data)
            return decode(data)

        return file.read(digested)

    def open(self, role: str) -> AbstractContextManager[IO[bytes]]:
        """Open a file that many samples share. Pass the part that this sample takes from it to `record`."""
        self._opened = True
        return self._files[role].open()

    def record(self, data: bytes | Array) -> None:
        """Add data to the source digest. Call it with what the sample takes from a file that `open` gave."""
        self._digest.update(data if isinstance(data, bytes) else data.ravel().data)

    def count(self, what: str, number: int = 1) -> None:
        """Add `number` to the total called `what`, which the run's summary and the manifest report."""
        if number:
            self.counts[what] = self.counts.get(what, 0) + int(number)

    def digest(self) -> int:
        return self._digest.intdigest()

    def trace(self) -> dict[str, Any]:
        """The roles that were read and a hash of their bytes, by which a rerun can tell that they are unchanged.

        Empty after `open`, whose reads cannot be repeated.
        """
        found = xxhash.xxh3_64_intdigest(json.dumps(self._reads).encode(), self.digest())
        return {} if self._opened else {"reads": "\n".join(role for role, _ in self._reads), "reads_hash": found}


@dataclass(frozen=True)
class Recipe(ABC):
    """The base class of a recipe, which turns one dataset's files into samples.

    A subclass is a frozen dataclass whose fields are its options. It sets `name`, and implements `describe`, `scan` and
    `convert`. Its docstring is its help, whose second paragraph says what to download.
    """

    name: ClassVar[str]
    """Its name in `prep run`, and that of its default folders."""
    version: ClassVar[int] = 1
    """The number of the recipe's output. Raise it whenever the same files would give other arrays."""
    layout: ClassVar[str] = ""
    """The paths that `scan` looks for, as people would write them."""
    unused: ClassVar[str] = ""
    """A regular expression for the names of large archives of the dataset that need not be opened."""
    needs: ClassVar[tuple[str, ...]] = ("photo", "depth")
    """The roles that a sample needs. An item that lacks one is skipped."""
    memory: ClassVar[float] = 1e9
    """Bytes that one worker may need."""
    terrain: ClassVar[tuple[str, ...]] = ()
    """The classes that `prep masks` keeps. A recipe that names some has depth that is not to be used without masks."""
    places: ClassVar[Places] = Places()
    """The scenes of a built-in recipe that show one place. By default, each scene is a place of its own."""
    benchmark: ClassVar[Benchmark] = Benchmark()
    """How the stores of a built-in recipe are scored, where its dataset has conventions of its own."""
    split_options: ClassVar[tuple[str, ...]] = ()
    """The options that only choose splits, so that changing one converts nothing again."""
    later_options: ClassVar[tuple[str, ...]] = ()
    """The options that are newer than some stores. At its default, one is recorded as unset, as it is in those."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        usercode.note_definition(cls)

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("prep.recipes.")

    @classmethod
    def download_help(cls) -> str:
        """The second paragraph of the docstring, which says what to give as `--raw`."""
        return " ".join("".join(inspect.cleandoc(cls.__doc__ or "").split("\n\n")[1:2]).split())

    @property
    def scale(self) -> Curve:
        """The curve from distance to `depth`. By default, it leaves distances as they are."""
        return Curve()

    def mask_classes(self) -> tuple[str, ...]:
        return tuple(self.terrain)

    def described(self, raw: Source) -> Dataset:
        """What `describe` gives, with `scale` as the curve of its depth."""
        dataset = self.describe(raw)
        if not (depth := dataset.depth):
            return dataset
        if depth.curve is not RECIPE_SCALE and depth.curve != self.scale:
            raise PrepError(
                f"{self.name} describes its depth with another curve than its `scale`. "
                "Return the curve from `scale`, and give Depth none."
            )
        return replace(dataset, depth=replace(depth, curve=self.scale))

    @abstractmethod
    def describe(self, raw: Source) -> Dataset:
        """Say which fields the store gets, and what its depth means."""

    @abstractmethod
    def scan(self, raw: Source) -> Iterator[Item | Skip | Note]:
        """Say which files make each sample. This runs in one process, so it reads lists and no pixels."""

    @abstractmethod
    def convert(self, files: Files) -> Sample:
        """Make one sample's arrays, on a worker. Raise `Damaged` to reject it, or `Unusable` to skip it."""

"""Depth in the Wild (Chen et al., NIPS 2016). It has no depth maps, only which of two points is nearer."""

from collections.abc import Iterator
from dataclasses import dataclass

from prep import fields
from prep.errors import Damaged
from prep.fields import Sample
from prep.formats import images
from prep.geometry import ordinal
from prep.recipe import Dataset, Files, Item, Note, Recipe, Skip
from prep.source import File, Source

from . import annotations


def csv_files(raw: Source) -> dict[str, File]:
    """The CSV files by part, with the most held-out first."""
    found = {part: raw.find("", rf"DIW_{part}\.csv") for part in ("test", "val", "train", "train_val")}
    return {part: files[""] for part, files in found.items() if files}


@dataclass(frozen=True)
class Diw(Recipe):
    """Depth in the Wild: Flickr photos, each with pairs of points labelled nearer and farther.

    Download DIW_train_val.tar.gz, DIW_test.tar.gz and DIW_Annotations_splitted.tar.gz. DIW_Annotations.tar.gz
    works too, but has no validation split.
    """

    name = "diw"
    layout = "DIW_{train_val,test}/<name>.thumb and DIW_{train,val,train_val,test}.csv"
    needs = ("photo",)
    memory = 5e8

    def describe(self, raw: Source) -> Dataset:
        stored = (fields.RGB_FILE.but(step=1 << 17, most=1 << 23), fields.PAIRS, fields.ORDINAL)
        undivided = raw.cached(csv_files).keys() - {"test"} == {"train_val"}
        splits = "official lists, with all of DIW_train_val as train" if undivided else "official lists"
        return Dataset(stored, None, tile=(512, 512), splits=splits)

    def scan(self, raw: Source) -> Iterator[Item | Skip | Note]:
        lists = dict(raw.cached(csv_files))
        if lists.keys() - {"test"} == {"train_val"}:
            yield Note("No DIW_train.csv or DIW_val.csv was found, so all of DIW_train_val is train.")
        # DIW_train_val.csv repeats the records of its two parts.
        whole = lists.pop("train_val", None)
        parts = {split: (file.name, file.read(annotations.records)) for split, file in lists.items()}
        if whole:
            rest = whole.read(annotations.records)
            for _, records in parts.values():
                for stem in records:
                    rest.pop(stem, None)
            parts["unlisted" if "train" in parts else "train"] = whole.name, rest
        photos = {part: raw.find(f"DIW_{part}", r"(.+)\.thumb", key=str.lower) for part in ("train_val", "test")}
        shared = 0
        while parts:
            split = next(iter(parts))
            listing, records = parts.pop(split)
            for stem, relations in records.items():
                repeats = [others.pop(stem) for _, others in parts.values() if stem in others]
                shared += bool(repeats)
                train_val, test = photos["train_val"].pop(stem, None), photos["test"].pop(stem, None)
                files = {"photo": test if split == "test" else train_val}
                data = (listing, "".join([relations, *repeats]))
                yield Item(stem, stem, None if split == "unlisted" else split, files, data)
        if shared:
            yield Note(f"{shared:,} image(s) are in the lists of two splits. Each goes to test, or else to val.")
        for stem, file in (photos["train_val"] | photos["test"]).items():
            yield Skip(stem, "no record in a CSV file", file.name)

    def convert(self, files: Files) -> Sample:
        listing, relations = files.data
        if not relations:
            raise Damaged("path without a relation", file=listing)
        photo, size = files.read("photo", lambda data: (images.checked_file(data), images.size(data)))
        try:
            pairs = annotations.pairs(relations, size)
        except Damaged as error:
            raise Damaged(error.reason, f"{error.detail}, in {listing}", files.name("photo")) from None
        ranks, contradictions = ordinal.rank_map(pairs, size)
        files.count("relations", len(pairs))
        files.count("relations that contradict each other", contradictions)
        return {"rgb_file": photo, "pairs": pairs, "ordinal": ranks}

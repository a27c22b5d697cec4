import hashlib
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from prep import PrepError, demo, registry
from prep.fields import decoded_name
from prep.source import Source
from prep.source.scratch import Scratch
from tests import simd

READABLE = [name for name in demo.NAMES if name in registry.built_in()]
NO_OFFICIAL = {"nyu": "val", "lsar": "val", "arkitscenes": "test"}
TINY = {"scenes": 3, "frames": 2, "size": (30, 44)}


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def test_every_recipe_has_a_generator():
    assert set(registry.built_in()) <= set(demo.NAMES)


@pytest.mark.parametrize("name", READABLE)
def test_defaults_fill_every_split_and_field(name, raw, read, tmp_path):
    samples = read(name, raw(name))
    declared = registry.find(name)().describe(Source([raw(name)], Scratch(tmp_path))).fields
    assert 8 <= len(samples) <= 16
    assert {sample["split"] for sample in samples} == {"train", "val", "test"} - {NO_OFFICIAL.get(name)}
    assert {decoded_name(field.name) for field in declared} <= {key for sample in samples for key in sample}


@pytest.mark.parametrize("name", ["tum", "sintel", "eden", "nyu", "eth3d", "kitti", "geopose3k", "lsar"])
def test_many_scenes_all_differ_and_have_the_size_asked_for(name, raw, read):
    samples = read(name, raw(name, scenes=13, frames=1, size=(16, 24)))
    assert {sample["rgb"].shape for sample in samples} == {(16, 24, 3)}
    assert len({sample["scene"] for sample in samples}) == 13
    assert len({sample["depth"].tobytes() for sample in samples}) == len(samples)
    assert len({sample["scene"] for sample in samples if sample["split"] == "test"}) >= 2


def test_the_seed_changes_every_picture(raw):
    first, second = (contents(raw("sintel", seed=seed, **TINY)) for seed in (1, 2))
    assert first.keys() == second.keys()
    assert all(first[path] != second[path] for path in first if "final" in path)


def test_bytes_do_not_depend_on_the_processor(raw, tmp_path):
    simd.run_without(f"from prep import demo\nfor name in demo.NAMES: demo.generate(name, name, **{TINY})")
    for name in demo.NAMES:
        assert contents(tmp_path / name) == contents(raw(name, **TINY))


def test_values_match_a_recorded_digest(raw):
    """Uncompressed files only, so that no library's version has a say."""
    found = contents(raw("sintel", **TINY)) | contents(raw("eth3d", **TINY)) | contents(raw("lsar", **TINY))
    plain = [
        digest for path, digest in found.items() if path.endswith((".dpt", ".flo", ".cam", ".txt")) or "truth" in path
    ]
    assert hashlib.sha256("".join(sorted(plain)).encode()).hexdigest()[:16] == "fd8e80ca9a8c9c5c"


def test_a_large_frame_takes_little_more_memory_than_its_arrays():
    demo.generate("eth3d", Path("small"), **TINY)  # which fills the tables of noise
    tracemalloc.start()
    try:
        demo.generate("eth3d", Path("large"), scenes=1, frames=1, size=(1008, 1512))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert np.fromfile(next(Path("large").glob("*/ground_truth_depth/*/*")), "<f4").size == 1008 * 1512
    assert peak < 7 * 1008 * 1512 + 20e6


@pytest.mark.parametrize(
    ("name", "arguments"), [("kity", {}), ("tum", {"scenes": 0}), ("tum", {"frames": -1}), ("tum", {"size": (4, 64)})]
)
def test_bad_arguments_write_nothing(name, arguments):
    with pytest.raises(PrepError):
        demo.generate(name, Path("raw"), **arguments)
    assert not Path("raw").exists()

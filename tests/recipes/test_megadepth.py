import json

import numpy as np
import pytest

from prep.manifest.record import Manifest
from tests.recipes.support import (
    NAN,
    assert_looks_like,
    assert_same,
    encoded,
    hdf5,
    listed,
    picture,
    png,
    run,
    scanned,
    write,
)

DEPTHS = np.float32([[0, 1e-9, 2.5], [100, 900, np.inf]])
PHOTO = encoded(picture(2, 3), orientation=6)


def pair(values=DEPTHS, folder="0015/dense1", photo=PHOTO, suffix="jpg"):
    return {f"{folder}/depths/10_ab_o.h5": hdf5(depth=values), f"{folder}/imgs/10_ab_o.{suffix}": photo}


def test_depth_is_masked_then_clipped_then_scaled():
    outcome = run("megadepth", pair())
    assert list(outcome.samples) == ["0015/dense1/10_ab_o"] and outcome.dataset.depth.unit == "relative"
    assert outcome.only.keys() == {"rgb_file", "depth"} and outcome.only["rgb_file"].tobytes() == PHOTO
    np.testing.assert_array_equal(outcome.only["depth"], np.float32([[NAN, NAN, 0.0125], [0.5, 1, NAN]]))


def test_ordinal_maps_use_only_the_sign_and_have_no_depth():
    sample = run("megadepth", pair(np.float32([[-1, 0, 1], [7, -1, 2]]))).only
    assert "depth" not in sample
    np.testing.assert_array_equal(sample["ordinal"], [[1, NAN, 0], [0, 1, 0]])


@pytest.mark.parametrize(("values", "reason"), [([[0, 1, 2], [3, 1, 0]], "whole numbers"), ([[0] * 3] * 2, "no valid")])
def test_suspect_maps_are_skipped(values, reason):
    (found,) = run("megadepth", pair(np.float32(values))).skipped.values()
    assert reason in found


def test_prefix_case_and_float64():
    changed = pair(DEPTHS.astype(np.float64), "phoenix/S6/zl548/MegaDepth_v1/0015/Dense1", suffix="JPG")
    assert_same(run("megadepth", pair()), run("megadepth", changed))


def test_every_dense_folder_and_png_photos():
    files = pair(folder="0015/dense0") | pair(folder="0015/dense3", photo=png(picture(2, 3)), suffix="png")
    outcome = run("megadepth", files | {"0022/dense0/depths/x.h5": b"", "0022/dense0/imgs/y.jpg": b""})
    assert sorted(outcome.samples) == ["0015/dense0/10_ab_o", "0015/dense3/10_ab_o"]
    assert outcome.skipped == {"0022/dense0/x": "no photo file", "0022/dense0/y": "no depth file"}


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (hdf5(depth=DEPTHS)[:-9], "unreadable"),
        (hdf5(other=DEPTHS), "no variable"),
        (hdf5(depth=DEPTHS[None]), "not a map"),
    ],
    ids=["cut", "other key", "three axes"],
)
def test_damage_is_rejected_by_name(data, reason):
    run("megadepth", pair() | {"0015/dense1/depths/10_ab_o.h5": data}).assert_rejected("10_ab_o.h5", reason)


def test_photos_are_never_rotated_and_must_fit_their_map(build):
    depths, photo = np.full((16, 24), 2.5), encoded(picture(16, 24), orientation=6)
    raw = write(pair(depths, photo=photo) | pair(depths.T, "0015/dense2", photo))
    store = build("megadepth", raw, max_rejected=1)
    assert store.ids == ["0015/dense1/10_ab_o"]
    assert_looks_like(store[0]["rgb"], picture(16, 24))
    assert "0015/dense2/10_ab_o" in str(Manifest.load(store.location).summary.rejected)


def test_real_path_list(samples):
    photos = json.loads((samples / "megadepth/listings/cotr_megadepth_train.json").read_text())
    maps = [name.replace("/imgs/", "/depths/").rpartition(".")[0] + ".h5" for name in photos]
    items = scanned("megadepth", listed(photos + maps))
    assert len({item.id for item in items}) == len(items) == 73_561
    assert all(item.files["photo"] and item.files["depth"] for item in items)
    assert sum(item.files["photo"].name.endswith(".png") for item in items) == 50
    assert len({(item.scene, item.split) for item in items}) == 114

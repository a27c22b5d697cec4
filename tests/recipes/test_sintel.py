import struct

import numpy as np
import pytest

from tests.recipes.support import assert_same, picture, pieh, png, run

METRES = [[1.5, 50, 100], [101.5, 1e11, 25]]
FLOW = np.arange(12, dtype=np.float32).reshape(2, 3, 2) - 4
CAM = b"PIEH" + struct.pack("<21d", 576, 0, 511.5, 0, 577, 217.5, 0, 0, 1, 0, -1, 0, 1, 1, 0, 0, 2, 0, 0, 1, 3)


def frame(scene="cave_2", number=1, flow=FLOW):
    parts = {
        "final/{}.png": png(picture(2, 3)),
        "clean/{}.png": png(picture(2, 3, 1)),
        "albedo/{}.png": png(picture(2, 3, 2)),
        "depth_viz/{}.png": png(picture(2, 3, 3)),
        "depth/{}.dpt": pieh(METRES),
        "camdata_left/{}.cam": CAM,
    } | ({} if flow is None else {"flow/{}.flo": pieh(flow)})
    return {"training/" + name.format(f"{scene}/frame_{number:04}"): data for name, data in parts.items()}


def test_one_frame():
    outcome = run("sintel", frame() | {"test/final/wall/frame_0001.png": png(picture(2, 3))})
    sample = outcome.only
    assert list(outcome.items) == ["cave_2/frame_0001"]
    np.testing.assert_array_equal(sample["depth"], np.float32([[0.015, 0.5, 1], [1, 1, 0.25]]))
    assert sample["sky"].tolist() == [[False] * 3, [False, True, False]]
    np.testing.assert_array_equal(sample["rgb"], picture(2, 3))
    np.testing.assert_array_equal(sample["shading"], picture(2, 3, 1))
    np.testing.assert_array_equal(sample["flow"], FLOW)
    assert sample["intrinsics"].tolist() == [[576, 0, 511.5], [0, 577, 217.5], [0, 0, 1]]
    assert sample["pose"].tolist() == [[0, 1, 0, -2], [-1, 0, 0, 1], [0, 0, 1, -3], [0, 0, 0, 1]]


def test_flow_is_joined_by_name_and_the_last_frame_has_none():
    samples = run("sintel", frame("a", 1) | frame("a", 2, None) | frame("b", 1, FLOW + 1)).samples
    assert "flow" not in samples["a/frame_0002"]
    np.testing.assert_array_equal(samples["b/frame_0001"]["flow"], FLOW + 1)


def test_separate_roots_and_upper_case():
    apart = {("depth zip/" if "/depth/" in name else "complete/") + name.upper(): d for name, d in frame().items()}
    assert_same(run("sintel", frame()), run("sintel", apart))


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("depth/cave_2/frame_0001.dpt", pieh(FLOW), "wrong length"),
        ("depth/cave_2/frame_0001.dpt", pieh(METRES)[:-1], "wrong length"),
        ("flow/cave_2/frame_0001.flo", pieh(METRES), "wrong length"),
        ("camdata_left/cave_2/frame_0001.cam", pieh(METRES), "not a .cam"),
        ("final/cave_2/frame_0001.png", png(picture(2, 3))[:-20], "unreadable PNG"),
    ],
    ids=["flow as depth", "cut depth", "depth as flow", "depth as camera", "cut photo"],
)
def test_damage_is_rejected_by_name(name, data, reason):
    run("sintel", frame() | {f"training/{name}": data}).assert_rejected(name, reason)


def test_real_sky_and_far_geometry_are_exactly_one(build, samples):
    store = build("sintel", samples / "sintel")
    assert store.ids == ["alley_2/frame_0001", "market_2/frame_0001"]
    metres = np.fromfile(samples / "sintel/training/depth/market_2/frame_0001.dpt", "<f4", offset=12).reshape(436, 1024)
    sample = store["market_2/frame_0001"]
    np.testing.assert_array_equal(sample["depth"] == 1, metres >= 100)
    np.testing.assert_array_equal(sample["sky"], metres > 1e10)
    assert 0 < sample["sky"].sum() < (metres > 100).sum()
    np.testing.assert_allclose(store.metres(sample["depth"]), np.minimum(metres, 100), rtol=1e-6)

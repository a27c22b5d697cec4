import shutil
from collections import Counter

import numpy as np
import pytest

from prep.errors import PrepError
from prep.formats import text
from prep.recipes.hypersim import CAMERAS, NUMBERS, SPLITS, pinhole, tone_mapped
from tests.recipes.support import (
    NAN,
    assert_pose,
    assert_values,
    encoded,
    hdf5,
    listed,
    picture,
    run,
    scanned,
    source,
    without,
    write,
)

TOP = "ai_001_002/images/scene_cam_01"
COLOUR = f"{TOP}_final_hdf5/frame.0002.color.hdf5"


def scene():
    return {
        COLOUR: hdf5(dataset=np.ones((2, 2, 3), np.float16)),
        f"{TOP}_geometry_hdf5/frame.0002.depth_meters.hdf5": hdf5(dataset=np.float16([[3, 6], [NAN, 1.5]])),
        "ai_001_002/_detail/cam_01/camera_keyframe_positions.hdf5": hdf5(dataset=np.arange(9.0).reshape(3, 3)),
        "ai_001_002/_detail/cam_01/camera_keyframe_orientations.hdf5": hdf5(dataset=np.array([np.eye(3)] * 3)),
        CAMERAS: f"scene_name,{','.join(NUMBERS)}\nai_001_002,0.5,4,0,0,0,4,0,0,0,-1\n",
        SPLITS: "scene_name,frame_id,split_partition_name\nai_001_002,2,val\nai_001_002,3,\n",
    }


def test_distance_becomes_z_and_the_pose_is_the_frames_own():
    outcome = run("hypersim", scene())
    assert outcome.splits == {"ai_001_002/cam_01/0002": "val"} and (outcome.only["rgb"] == 204).all()
    np.testing.assert_array_equal(outcome.only["depth"], [[1, 2], [NAN, 0.5]])  # each ray is (2, 2, 1)
    assert_pose(outcome.only["pose"], [[1, 0, 0, 3], [0, -1, 0, 3.5], [0, 0, -1, 4]])


def test_the_tone_curve_is_the_published_formula():
    random = np.random.default_rng(0)
    light, counted = random.lognormal(0, 2, (40, 50, 3)).astype(np.float16), random.random((40, 50)) < 0.7
    light[0, 0], counted[0, 0] = (np.inf, -3, NAN), False
    scale = 0.8**2.2 / np.percentile((light[counted].astype(float) * [0.3, 0.59, 0.11]).sum(axis=1), 90)
    expected = 255 * (np.nan_to_num(light.astype(float), posinf=1e9) * scale).clip(0, 1) ** (1 / 2.2)
    assert np.abs(tone_mapped(light, counted) - expected).max() <= 0.501


def test_the_preview_stands_in_for_a_missing_colour_file():
    preview = {f"{TOP}_final_preview/frame.0002.tonemap.jpg": encoded(picture(2, 2))}
    assert "rgb" in run("hypersim", scene() | preview).only
    assert run("hypersim", without(scene(), "color") | preview).only["rgb_file"].tobytes() in preview.values()


@pytest.mark.parametrize("name", [CAMERAS, SPLITS])
def test_a_missing_table_is_named(name):
    with pytest.raises(PrepError, match=f"not {name}.*apple/ml-hypersim"):
        run("hypersim", without(scene(), name))


def test_colour_of_another_size_is_rejected():
    run("hypersim", scene() | {COLOUR: hdf5(dataset=np.ones((2, 3, 3)))}).assert_rejected(COLOUR, "wrong shape")


def test_real_frames(build, samples):
    """One scene has no poses, and the other no photo, for which the first one's stands in."""
    shutil.copytree(samples / "hypersim", "raw", copy_function=shutil.copyfile)
    photo = "images/scene_cam_00_final_hdf5/frame.0000.color.hdf5"
    write({f"ai_037_002/{photo}": (samples / "hypersim/ai_007_008" / photo).read_bytes()})
    first, second = build("hypersim", "raw", check=False)
    places = (0, 0), (384, 512), (700, 100), (767, 1023)
    assert_values(first["depth"], dict(zip(places, (5.634817, 5.591258, 2.598500, 2.211930), strict=True)))
    assert_values(second["depth"], dict(zip(places, (4.852216, 7.837850, 3.568849, 2.795835), strict=True)))
    assert np.argwhere(np.isnan(first["depth"])).tolist() == [[80, 660]]
    assert np.abs(first["rgb"][384, 512] - [123.5, 114.6, 99.1]).max() <= 0.55
    for sample, (f, x, y) in ((first, (883.985742, 511.5, 312.781142)), (second, (887.535381, 572.940, 457.142352))):
        np.testing.assert_allclose(sample["intrinsics"][:2], [[f, 0, x], [0, f, y]], atol=1e-3)
    assert_pose(second["pose"], [[1, 0, 0, 0.029132], [0, 0, 1, -4.436540], [0, -1, 0, 0.976122]])


def test_every_real_lens_factors_into_the_same_rays(samples):
    rows = list(text.table((samples / "hypersim" / CAMERAS).read_bytes(), *NUMBERS[1:]))
    assert len(rows) > 450
    for _, row in rows:
        m = np.array(row, float).reshape(3, 3)
        k, tilt, lengths = pinhole(tuple(m.flat), (3, 4))
        ray = tilt @ (m @ [3.5 / 2 - 1, 1 - 0.5 / 1.5, 1] * [1, -1, -1])
        np.testing.assert_allclose(k @ ray / ray[2], [3, 0, 1], atol=1e-9)
        assert lengths[0, 3] == pytest.approx(np.linalg.norm(ray) / ray[2], 1e-6)


def test_the_real_splits(samples):
    columns = "scene_name", "camera_name", "frame_id", "included_in_public_release"
    rows = (row for _, row in text.table((samples / "hypersim" / SPLITS).read_bytes(), *columns))
    name = "{}/images/scene_{}_geometry_hdf5/frame.{:0>4}.depth_meters.hdf5"
    listed(name.format(*row) for row in rows if row[3] == "True")
    items = scanned("hypersim", source("names.zip", *(samples / "hypersim" / each for each in (CAMERAS, SPLITS))))
    assert Counter(item.split for item in items) == {"train": 59_543, "val": 7_386, "test": 7_690}

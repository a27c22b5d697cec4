import numpy as np
import pytest

import prep
from prep.errors import PrepError
from tests.recipes.support import NAN, assert_pose, assert_values, encoded, picture, run, without, write

DEPTH = np.float32([[0, 2, 3], [-1, 5, 6]])


def dense(values):
    return b"%d&%d&1&" % values.shape[::-1] + values.tobytes()


def workspace(top="garden/dense", name="a.jpg", camera="SIMPLE_PINHOLE 6 4 10 3 2", seed=0):
    return {
        f"{top}/images/{name}": encoded(picture(4, 6, seed)),
        f"{top}/stereo/depth_maps/{name}.geometric.bin": dense(DEPTH),
        f"{top}/stereo/depth_maps/{name}.photometric.bin": dense(DEPTH + 10),
        f"{top}/sparse/cameras.txt": f"7 {camera}\n",
        f"{top}/sparse/images.txt": f"29 1 0 0 0 1 2 3 7 {name}\n\n",
    }


def test_a_small_map_takes_its_photos_size_and_the_jpeg_is_kept():
    outcome = run("colmap", files := workspace(name="left/a b.jpg"))
    sample = outcome.samples["garden/dense/left/a b.jpg"]
    np.testing.assert_array_equal(sample["depth"], np.kron([[NAN, 2, 3], [NAN, 5, 6]], np.ones((2, 2))))
    assert sample["rgb_file"].tobytes() == files["garden/dense/images/left/a b.jpg"]
    assert sample["intrinsics"][:2].tolist() == [[10, 0, 2.5], [0, 10, 1.5]]
    assert sample["pose"][:3, 3].tolist() == [-1, -2, -3] and outcome.dataset.depth.unit == "relative"


def test_the_distorted_photos_and_model_beside_a_workspace_are_not_read():
    beside = without(workspace("garden", camera="SIMPLE_RADIAL 6 4 99 3 2 0.1", seed=50), "stereo")
    outcome = run("colmap", workspace() | beside)
    assert outcome.only["intrinsics"][0, 0] == 10 and not outcome.skipped


def test_a_distorted_model_inside_a_workspace_is_refused():
    with pytest.raises(PrepError, match=r"sparse/cameras.txt.*undistorted"):
        run("colmap", workspace(camera="SIMPLE_RADIAL 6 4 10 3 2 0.1"))


def test_the_models_of_one_project_are_two_scenes_of_one_place():
    items = run("colmap", workspace("park/dense/0") | workspace("park/dense/1", seed=9)).items.values()
    assert {item.scene for item in items} == {"park/dense/0", "park/dense/1"}
    assert {prep.registry.find("colmap").places.of(item.scene) for item in items} == {"park"}


def test_photometric_maps_are_read_only_when_asked_for():
    files = without(workspace(), "geometric")
    with pytest.raises(PrepError, match="--maps photometric"):
        prep.run("colmap", write(files), workers=0)
    assert run("colmap", files, maps="photometric").only["depth"][0, 0] == 10


def test_a_model_without_maps_is_named():
    with pytest.raises(PrepError, match=r"sparse model, but no depth maps.*patch_match_stereo"):
        prep.run("colmap", write(without(workspace(), "stereo")), workers=0)


def test_damage_is_rejected_by_name():
    name = "garden/dense/stereo/depth_maps/a.jpg.geometric.bin"
    run("colmap", workspace() | {name: dense(DEPTH)[:-1]}).assert_rejected(name, "wrong length")
    run("colmap", workspace(camera="PINHOLE 4 6 1 1 2 3")).assert_rejected("a.jpg", "shape of its camera")


def test_real_workspace(build, samples):
    store = build("colmap", samples / "colmap/dense")
    sample = store["colmap/dense/image05.jpg"]
    assert len(store) == 3 and sample["depth"].shape == (225, 300) and np.isfinite(sample["depth"]).sum() == 57_375
    assert_values(sample["depth"], {(112, 150): 8.4713602, (60, 200): 9.6059284, (200, 100): 8.3335915, (0, 0): NAN})
    np.testing.assert_allclose(sample["intrinsics"][:2], [[272.918538, 0, 149.5], [0, 273.347655, 112]])
    assert_pose(
        sample["pose"],
        [
            [0.981933, -0.146513, 0.119754, -1.966368],
            [0.149304, 0.988683, -0.014625, 1.691321],
            [-0.116256, 0.032241, 0.992696, -0.706345],
        ],
    )
    assert_values(build("colmap", samples / "colmap", maps="photometric")[0]["depth"], {(112, 150): 8.473078})

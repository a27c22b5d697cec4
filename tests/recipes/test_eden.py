import numpy as np
import pytest

from prep.errors import PrepError
from prep.recipe import Item
from prep.recipes.eden import modalities
from tests.recipes.support import NAN, assert_same, listed, mat5, picture, pieh, png, run, scanned, write

ID = "0001/clear/A_0002"
METRES = np.float32([[0, 1.5, 12.488], [3, np.inf, 4]])
FLOW = np.arange(12, dtype=np.float32).reshape(2, 3, 2) - 4
FLOATS = picture(2, 3) / np.float32(-7)
CAMERA = mat5(
    K_L=np.float64([[640, 0, 1.5], [0, 641, 1], [0, 0, 1]]),
    RT_L=np.float64([[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3]]),
)


def frame(id=ID):
    return {
        f"RGB/{id}_L.png": png(picture(2, 3)),
        f"RGB/{id}_R.png": png(picture(2, 3, 1)),
        f"Depth/{id}_L.mat": mat5(Depth=METRES[..., None]),
        f"Depth/{id}_L_vis.png": png(picture(2, 3, 2)),
    }


def test_only_the_left_frame_and_nothing_that_was_not_downloaded():
    outcome = run("eden", frame())
    assert list(outcome.items) == [ID] and outcome.only.keys() == {"rgb", "depth", "sky"}
    np.testing.assert_array_equal(outcome.only["rgb"], picture(2, 3))
    np.testing.assert_array_equal(outcome.only["depth"], np.float32([[NAN, 1.5, 12.488], [3, NAN, 4]]))
    assert "found: none. Not found: flow, shading" in outcome.notes


def test_every_modality_at_its_own_precision(build):
    instances, albedo = np.uint16([[22399, 0, 1001], [200, 200, 10203]]), picture(2, 3).astype(np.uint16) * 251
    files = {
        f"ForwardFlow/{ID}.flo": pieh(FLOW),
        f"ForwardFlow/{ID}_L.png": png(picture(2, 3)),
        f"BackwardFlow/{ID}.flo": pieh(-FLOW),
        f"Intrinsics/Glossy/{ID}_L.png": png(picture(2, 3, 5)),
        f"Intrinsics/Albedo/{ID}_L.png": png(albedo),
        f"SurfaceNormal/{ID}_L.mat": mat5(Normal=FLOATS),
        f"SurfaceNormal/{ID}_L_vis.png": png(picture(2, 3)),
        f"Segmentation/{ID}_L_Sem.png": png((instances // 100).astype(np.uint8), palette=bytes(range(256)) * 3),
        f"Segmentation/{ID}_L_Inst.png": png(instances),
        f"cam_matrix/{ID}.mat": CAMERA,
    }
    sample = build("eden", write(frame() | files))[ID]
    expected = {"flow": FLOW, "shading": picture(2, 3, 5), "albedo": albedo, "normals": FLOATS, "instances": instances}
    for name, values in (expected | {"segmentation": instances // 100}).items():
        np.testing.assert_array_equal(sample[name], values, strict=True)
    assert sample["intrinsics"].tolist() == [[640, 0, 1], [0, 641, 0.5], [0, 0, 1]] and "pose" not in sample


@pytest.mark.parametrize(("pose", "position"), [("world-to-camera", [-2, 1, -3]), ("camera-to-world", [1, 2, 3])])
def test_poses_once_the_user_says_which_way_they_map(pose, position):
    assert run("eden", frame() | {f"poses/{ID}.mat": CAMERA}, pose=pose).only["pose"][:3, 3].tolist() == position


def test_options_name_other_patterns():
    files = frame() | {f"passes/{ID}_L_all.mat": mat5(Vector=FLOW, GlossCol=FLOATS), f"Albedo/{ID}.mat": b"junk"}
    options = {"flow_files": "passes/*_L_all.mat:Vector", "shading_files": "passes/*_L_all.mat:GlossCol"}
    outcome = run("eden", files, albedo_files="", **options)
    np.testing.assert_array_equal(outcome.only["flow"], FLOW)
    np.testing.assert_array_equal(outcome.only["shading"], FLOATS)
    assert "found: flow, shading. Not" in outcome.notes
    with pytest.raises(PrepError, match="Write it like"):
        run("eden", files, flow_files="*/*.mat")


def test_case_sample_archives_and_two_dimensional_doubles():
    changed = {
        "rgb_sample/0001/Clear/a_0002_l.PNG": png(np.dstack([picture(2, 3), np.ones((2, 3), np.uint8)])),
        f"depth/{ID}_L.MAT": mat5(Depth=METRES.astype(np.float64)),
    }
    assert_same(run("eden", frame()), run("eden", changed))


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        (f"Depth/{ID}_L.mat", mat5(Depth=FLOATS), "one channel"),
        (f"Depth/{ID}_L.mat", mat5(Depth=METRES)[:-8], "unreadable MAT"),
        (f"ForwardFlow/{ID}_L.png", png(picture(2, 3)), "2 channels"),
        (f"ForwardFlow/{ID}_L.mat", mat5(a=FLOW, b=FLOW), "exactly one"),
        (f"Normals/{ID}_L.mat", mat5(n=FLOW), "3 channels"),
        (f"Segmentation/{ID}_L_Sem.png", png(picture(2, 3)), "colours"),
    ],
    ids=["depth shape", "cut depth", "flow preview", "two variables", "normals shape", "colour labels"],
)
def test_damage_is_rejected_by_name(name, data, reason):
    run("eden", frame() | {name: data}).assert_rejected(name, reason)


def test_real_path_list(samples):
    names = (samples / "eden/sample_set_file_names.txt").read_text().split()
    items = [item for item in scanned("eden", listed(names)) if isinstance(item, Item)]
    assert len({item.id for item in items}) == len(items) == 12_520
    assert all(item.present().keys() == {"photo", "depth"} for item in items)
    assert sorted(scene for scene, _ in {(i.scene, i.split) for i in items}) == ["0001", "0003", "0005", "0006", "0008"]


def test_sky_is_zero_depth_but_for_specks():
    metres = np.ones((9, 9), np.float32)
    metres[0, 0] = metres[2:5, 2:4] = metres[7, 7] = 0
    metres[5, 7] = np.nan
    expected = metres == 0
    expected[7, 7] = False
    np.testing.assert_array_equal(modalities.sky(metres), expected)

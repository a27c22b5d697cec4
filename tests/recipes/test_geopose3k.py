import gzip
import math

import cv2
import numpy as np
import pytest

from prep.errors import PrepError
from prep.geometry import cameras
from tests.recipes.support import NAN, assert_looks_like, assert_same, encoded, pfm, picture, png, run, untidy

NAME = "flickr_sge_1@N06_18:37_grid_0.004.xml_1.1327"
INFO = f"AUTO\n{math.pi} 0 0\n0\n0\n100\n{math.pi / 2}\n50\n50\n50\n0.1\n"
REAL = "geopose3k/geoPose3K_final_publish"


def distances(height=16, width=24):
    metres = 1000 + np.arange(height * width, dtype=np.float32).reshape(height, width)
    metres[: height // 2] = -1
    metres[-1, :4] = NAN, 0, np.inf, 254_958
    return metres


def sample(name=NAME, photo=None):
    return {
        "README": "text",
        f"{name}/photo.jpg": photo or encoded(picture(32, 48)),
        f"{name}/info.txt": INFO,
        f"{name}/pinhole/distance_crop.pfm.gz": gzip.compress(pfm(distances())),
        f"{name}/pinhole/pano_crop_12.jpg": encoded(picture(16, 24, 40)),
        f"{name}/pinhole/pano_crop_04.jpg": encoded(picture(16, 24, 80)),
        f"{name}/pinhole/pano_crop_14.jpg": encoded(picture(16, 24, 120)),
    }


def test_sky_and_unknowns_are_found_before_clipping():
    outcome = run("geopose3k", sample())
    depth, sky = outcome.only["depth"], outcome.only["sky"]
    assert outcome.splits == {NAME: "train"} and "no official splits" in outcome.notes
    assert sky[:8].all() and not sky[8:].any() and np.isnan(depth[:8]).all()
    np.testing.assert_array_equal(depth[-1, :4], [NAN, NAN, NAN, 1])
    assert depth[8, 1] == np.float32(math.log(1194) / math.log(250_001))
    assert_looks_like(outcome.only["rgb"], picture(16, 24))


@pytest.mark.parametrize(("curve", "expected"), [("linear", 193 / 1000), ("zbuffer", 2000 * 193 / (1193 * 1000))])
def test_other_curves(curve, expected):
    assert run("geopose3k", sample(), curve=curve, near=1000, far=2000).only["depth"][8, 1] == np.float32(expected)


def test_render_of_the_chosen_hour():
    assert_looks_like(run("geopose3k", sample()).only["render"], picture(16, 24, 40))
    assert_looks_like(run("geopose3k", sample(), hour=4).only["render"], picture(16, 24, 80))
    assert "render" not in run("geopose3k", sample(), hour=5).only


def test_the_photos_grid_never_blends_depth():
    small, large = (run("geopose3k", sample(), grid=grid).only for grid in ("depth", "photo"))
    np.testing.assert_array_equal(large["depth"], small["depth"].repeat(2, 0).repeat(2, 1))
    np.testing.assert_allclose(small["intrinsics"], [[12, 0, 11.5], [0, 12, 7.5], [0, 0, 1]])
    np.testing.assert_allclose(large["intrinsics"], [[24, 0, 23.5], [0, 24, 15.5], [0, 0, 1]])


def test_pose_comes_from_the_refined_lines():
    facing_east_on_the_equator = [[0, -1, 0, 6378237], [0, 0, 1, 0], [-1, 0, 0, 0], [0, 0, 0, 1]]
    np.testing.assert_allclose(run("geopose3k", sample()).only["pose"], facing_east_on_the_equator, atol=1e-9)


def test_cyl_takes_its_own_photo_and_drops_the_black_wedge():
    warped = picture(32, 48, 50)
    warped[24:, :8] = 3
    warped[20:24, 24:32] = 0  # a shadow, which does not touch the frame
    files = {f"{NAME}/cyl/photo_crop.jpg": encoded(warped), f"{NAME}/cyl/distance_crop.pfm": pfm(distances(32, 48))}
    result = run("geopose3k", sample() | files, projection="cyl").only
    assert_looks_like(result["rgb"], warped)
    assert np.isnan(result["depth"][24:, :8]).all() and np.isfinite(result["depth"][16:, 12:]).all()
    assert "intrinsics" not in result and not result["sky"][16:].any()
    assert list(run("geopose3k", sample(), projection="cyl").skipped) == [NAME]


@pytest.mark.parametrize(("turns", "tag"), [(1, 6), (-1, 8), (2, 3), (0, 6), (0, 3)])
def test_exif_is_followed_unless_the_map_shows_it_is_stale(turns, tag):
    upright = picture(16, 24)
    upright[8:] += np.uint8(25) * (np.indices((8, 24, 1)).sum(axis=0) % 2).astype(np.uint8)
    photo = encoded(np.rot90(upright, turns), orientation=tag)
    assert_looks_like(run("geopose3k", sample(photo=photo)).only["rgb"], upright)


def test_a_sideways_photo_without_a_tag_is_rejected():
    run("geopose3k", sample(photo=encoded(picture(48, 32)))).assert_rejected("photo.jpg", "portrait")


def test_grey_photo_of_another_aspect():
    rgb = run("geopose3k", sample(photo=png(picture(30, 50)[..., 0]))).only["rgb"]
    assert_looks_like(rgb, picture(16, 24)[..., :1].repeat(3, axis=2))


def test_official_splits_survive_lost_colons():
    files = sample(NAME.replace(":", "_")) | sample("b") | sample("unlisted")
    files |= {"geoPose3K_final_val.txt": untidy(f"{NAME}\n"), "geoPose3K_final_test.txt": "b"}
    assert run("geopose3k", files).splits == {NAME.replace(":", "_"): "val", "b": "test", "unlisted": None}
    with pytest.raises(PrepError, match="b is in two"):
        run("geopose3k", files | {"geoPose3K_final_train.txt": "b"})


def test_gunzipped_in_place_and_six_untidy_lines():
    changed = {name.replace("photo.jpg", "PHOTO.JPEG"): data for name, data in sample().items()}
    changed[f"{NAME}/pinhole/distance_crop.pfm"] = gzip.decompress(changed.pop(f"{NAME}/pinhole/distance_crop.pfm.gz"))
    changed[f"{NAME}/info.txt"] = untidy("".join(INFO.replace("AUTO", "AUTOMATIC").splitlines(True)[:6]))
    assert_same(run("geopose3k", sample()), run("geopose3k", changed))


@pytest.mark.parametrize(("projection", "count"), [("pinhole", 1), ("cyl", 2)])
def test_real_distances_come_back(build, samples, projection, count):
    store = build("geopose3k", samples / REAL, far=250000, projection=projection)
    assert len(store) == count
    for found in store:
        data = gzip.decompress((samples / REAL / found["id"] / projection / "distance_crop.pfm.gz").read_bytes())
        metres = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        valid = np.isfinite(found["depth"])
        np.testing.assert_array_equal(found["sky"], metres < 0)
        np.testing.assert_allclose(store.metres(found["depth"])[valid], metres[valid], rtol=1e-5)
        dropped = ~valid & (metres > 0)
        if projection == "pinhole":
            assert not dropped.any()
        else:
            assert 0.005 < dropped.mean() < 0.08 and np.median(found["rgb"][dropped]) < 20


def test_real_summits_project_onto_their_pixels(samples):
    """The place is given to 0.01 degrees, which shifts all summits alike. A wrong roll would tilt their line."""
    found = run("geopose3k", samples / REAL, grid="photo").only
    summits = {  # latitude, longitude and height, then column and row in the photo
        "Wetterhorn": ((46.6389, 8.1155, 3692), (343, 266)),
        "Schreckhorn": ((46.5900, 8.1181, 4078), (524, 263)),
        "Eiger": ((46.5776, 8.0053, 3967), (798, 260)),
        "Mönch": ((46.5584, 7.9973, 4107), (890, 258)),
    }
    errors = []
    for place, pixel in summits.values():
        point = np.linalg.solve(found["pose"], cameras.ecef_pose(*place, np.eye(3))[:, 3])[:3]
        errors.append((found["intrinsics"] @ point)[:2] / point[2] - pixel)
    assert np.abs(errors).max() < 15 and np.ptp(errors, axis=0).max() < 6

import numpy as np
import pytest

from prep.formats import colmap
from prep.geometry import cameras, undistort
from prep.geometry.lens import Lens

COEFFICIENTS = np.array([0.21, 0.22, 7e-5, -3e-5, -0.19, 0.42, 9e-4, 5e-4])


def test_each_pixel_shows_what_lies_along_its_ray():
    size, lens = (134, 202), Lens(cameras.intrinsics(114, 113, 101.3, 66.8), "thin_prism_fisheye", COEFFICIENTS)
    view, (rows, columns) = undistort.PinholeView.of(lens, size), np.indices(size)
    x, y = np.moveaxis(
        lens.pixels(Lens(view.intrinsics).rays(np.indices(view.part.shape).T[..., ::-1].swapaxes(0, 1))), 2, 0
    )
    assert x.min() > -0.5 and x.max() < 201.5 and y.min() > -0.5 and y.max() < 133.5
    photo = view.photo(np.dstack([columns, rows]).astype(np.uint16) * 256) / 256
    assert np.abs(photo - np.dstack([x.clip(0, 201), y.clip(0, 133)])).max() < 0.1
    for source, expected in ((columns, x), (rows, y)):
        depth = view.depth(source.astype(np.float32))
        assert np.abs(depth - expected).max() < 0.6 and abs(np.mean(depth - expected)) < 0.03 and not (depth % 1).any()


def test_the_real_lens_gets_eth3ds_own_undistorted_camera(samples):
    [ours], [theirs] = (
        colmap.cameras((samples / f"eth3d/delivery_area/dslr_calibration_{name}/cameras.txt").read_bytes()).values()
        for name in ("jpg", "undistorted")
    )
    lens = Lens(cameras.intrinsics(*ours.pinhole), ours.model.lower(), np.array(ours.distortion))
    k, size = undistort.frame_without_blanks(lens, ours.size)
    assert size == theirs.size and k == pytest.approx(cameras.intrinsics(*theirs.pinhole), abs=0.01)

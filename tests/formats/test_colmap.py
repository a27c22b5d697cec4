import io

import pytest

from prep.errors import Damaged
from prep.formats import colmap


def test_names_may_hold_spaces():
    assert colmap.views(b"1 1 0 0 0 4 5 6 2 my photos\\a b.jpeg\n1 2 3\n") == {
        "my photos/a b.jpeg": ([1, 0, 0, 0], [4, 5, 6], "2")
    }


@pytest.mark.parametrize(
    ("read", "line"),
    [
        (colmap.cameras, b"0 PINHOLE 6 4 1 1 1"),
        (colmap.cameras, b"0 CYLINDER 6 4 1 1 1 1"),
        (colmap.views, b"1 1 0 0 0 0 0 0 a.JPG"),
        (colmap.views, b"1 1 0 0 nan 0 0 0 0 a.JPG"),
    ],
)
def test_bad_lines_are_numbered(read, line):
    with pytest.raises(Damaged, match="line 3"):
        read(b"# heading\n\n" + line)


def test_real_file_with_empty_keypoint_lines(samples):
    views = colmap.views((samples / "eth3d/two_view/playground_1l/images.txt").read_bytes())
    assert {name: view.translation[0] for name, view in views.items()} == {"im0.png": 0.191419, "im1.png": 0.131864}


def test_a_real_binary_model_that_is_cut_or_too_long_is_refused(samples):
    lenses, poses = ((samples / f"colmap/dense/sparse/{name}.bin").read_bytes() for name in ("cameras", "images"))
    assert len(colmap.binary_views(io.BytesIO(poses))) == len(colmap.binary_cameras(lenses)) == 15
    for damaged in (poses[:-1], poses[:70], poses + b"\0", b"\xff" * 99):
        with pytest.raises(Damaged, match="COLMAP model"):
            colmap.binary_views(io.BytesIO(damaged))
    with pytest.raises(Damaged, match="ends too soon"):
        colmap.binary_cameras(lenses[:-1])

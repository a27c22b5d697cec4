import io
import os
import pickle
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import prep
from prep.errors import PrepError
from prep.formats import pickles
from tests.recipes.support import (
    assert_pose,
    assert_values,
    encoded,
    hdf5,
    listed,
    npy,
    picture,
    run,
    scanned,
    source,
    write,
)

MAP = "phoenix/S6/zl548/MegaDepth_v1/0022/dense0/depths/100_a_o.h5"
DEPTH = hdf5(depth=np.linspace(5, 50, 24, dtype=np.float32).reshape(4, 6))
PHOTO = {"Undistorted_SfM/0022/images/100_a_o.jpg": encoded(picture(4, 6))}
K, TO_CAMERA = (
    np.array([[9.0, 0, 3], [0, 8, 2], [0, 0, 1]]),
    np.array([[0.0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]]),
)


def index(*rows):
    names = "depth_paths", "intrinsics", "poses"
    return {
        name: np.array([None, *column], object) for name, column in zip(names, zip(*rows, strict=True), strict=True)
    }


def zipped(arrays):
    np.savez(out := io.BytesIO(), **arrays)
    return out.getvalue()


def zipped_by_old_numpy(arrays):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w") as stream:
                np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(values))
                pickle.dump(values, stream, 2)
    return out.getvalue()


FORMS = {
    "npz": zipped,
    "npz with protocol 2": zipped_by_old_numpy,
    "npz without objects": lambda arrays: zipped({name: list(values[1:]) for name, values in arrays.items()}),
    "npy": lambda arrays: npy(np.array(arrays), allow_pickle=True),
    "pickle": lambda arrays: pickle.dumps(arrays, 4),
    "pickle with protocol 5": lambda arrays: pickle.dumps(arrays, 5),
}


@pytest.mark.parametrize("place", [MAP, "depth_undistorted/0022/100_a_o.h5"])
@pytest.mark.parametrize("form", FORMS)
def test_both_trees_get_their_cameras_from_every_form_of_index(place, form):
    info = {"scene_info/0022.npz": FORMS[form](index((MAP, K, np.asfortranarray(TO_CAMERA))))}
    sample = run("megadepth", PHOTO | {place: DEPTH} | info).samples["0022/dense0/100_a_o"]
    assert sample["intrinsics"][:2].tolist() == [[9, 0, 2.5], [0, 8, 1.5]]
    assert_pose(sample["pose"], [[0, 1, 0, -2], [-1, 0, 0, 1], [0, 0, 1, -3]])


def test_no_camera_of_another_reconstruction_or_shape_is_taken():
    for row in ((MAP.replace("dense0", "dense1"), K, TO_CAMERA), (MAP, K + 9 * np.eye(3, k=2), TO_CAMERA)):
        assert "pose" not in run("megadepth", PHOTO | {MAP: DEPTH, "scene_info/0022.npz": zipped(index(row))}).only


class Harmful:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize("form", ["npz", "pickle"])
def test_an_index_runs_no_code(form):
    info = {"scene_info/0022.npz": FORMS[form](index((MAP, K, Harmful())))}
    with pytest.raises(PrepError, match=r"0022.npz.*more than NumPy's arrays.*mkdir"):
        run("megadepth", PHOTO | {MAP: DEPTH} | info)
    assert not Path("made").exists()


def test_real_index_of_loftr(samples):
    path = samples / "megadepth-0048/extras/0015_0.1_0.3.npz"
    with path.open("rb") as stream:
        [paths] = pickles.columns(stream, ["depth_paths"])
    listed(filter(None, paths))
    items = scanned("megadepth", source("names.zip", path))
    first = next(item for item in items if item.id == "0015/dense0/549917433_99b38abc41_o")
    assert sum(bool(item.data) for item in items) == 445
    assert first.data[:6] == [1750.01, 0, 800, 0, 1749.62, 599.5] and first.data[12] == -5.95526


def test_real_photos_with_their_real_cameras_as_an_index(build, samples):
    top, rows = samples / "megadepth-0048", []
    for path in sorted(top.glob("phoenix/**/*.h5")):
        with h5py.File(top / f"extras/calibration_{path.name}") as file:
            rows.append((str(path.relative_to(top)), file["K"][:], np.r_[np.c_[file["R"], file["T"]], [[0, 0, 0, 1]]]))
    store = build("megadepth", [top / "phoenix", write({"scene_info/0048.npz": zipped(index(*rows))})])
    first, second = ({**sample, "depth": store.depth.curve.decode(sample["depth"])} for sample in store)
    assert_values(first["depth"], {(800, 400): 3.0514152, (700, 1200): 3.1468828, (595, 800): np.nan})
    assert [np.isfinite(each["depth"]).sum() for each in (first, second)] == [919_760, 449_790]
    np.testing.assert_allclose(first["intrinsics"][:2], [[1660.197044, 0, 799.5], [0, 1660.197044, 595]])
    assert_pose(
        first["pose"],
        [
            [0.989354, -0.047034, -0.137718, 0.149692],
            [0.001449, 0.949469, -0.313858, 0.012509],
            [0.145521, 0.310317, 0.939429, 0.375373],
        ],
    )
    audit = prep.check(store.location, workers=0, quiet=True)
    assert not audit.findings and audit.checked["pose-convention"].status == "passed"

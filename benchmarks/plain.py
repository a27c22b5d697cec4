"""Each dataset's reader as its users write it, with OpenCV, NumPy, SciPy and h5py. It has no checks or cameras."""

import gzip
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import numpy.typing as npt

from benchmarks.cases import Case

Array = npt.NDArray[Any]
KEPT_JPEG = ("diw", "megadepth")
cv2.setNumThreads(1)


def image(data: str | Array, flags: int = cv2.IMREAD_COLOR_RGB) -> Array:
    return np.asarray(cv2.imread(data, flags) if isinstance(data, str) else cv2.imdecode(data, flags))


def _mat(path: str) -> Array:
    from scipy.io import loadmat

    return np.ascontiguousarray(next(value for key, value in loadmat(path).items() if not key.startswith("__")))


def _middlebury(path: str, *channels: int) -> Array:
    _, width, height = np.fromfile(path, np.int32, 3)
    return np.fromfile(path, np.float32, offset=12).reshape(height, width, *channels)


def _pfm(path: str) -> Array:
    with gzip.open(path) as stream:
        _, size, _ = (stream.readline() for _ in range(3))
        width, height = map(int, size.split())
        return np.frombuffer(stream.read(), "<f4").reshape(height, width)[::-1]


@cache
def _open_once(path: str) -> Any:
    import h5py

    return h5py.File(path)


def _holes(depth: Array, valid: Array) -> Array:
    return np.where(valid, depth, np.float32("nan")).astype(np.float32, copy=False)


def _depth(recipe: str, path: str, photo: Array) -> dict[str, Array]:
    if recipe in ("tum", "kitti"):
        counts = image(path, cv2.IMREAD_UNCHANGED)
        return {"depth": _holes(counts / np.float32(5000 if recipe == "tum" else 256 * 20000), counts > 0)}
    if recipe == "sintel":
        metres = _middlebury(path)
        return {"depth": np.minimum(metres, 100) / 100, "sky": metres > 1e7}
    if recipe == "eden":
        return {"depth": _holes(metres := _mat(path).squeeze(), metres > 0)}
    if recipe == "megadepth":
        import h5py

        with h5py.File(path) as file:
            values = file["depth"][...]
        return {"depth": _holes(np.minimum(values, 200) / 200, values > 0)}
    if recipe == "eth3d":
        metres = np.fromfile(path, np.float32).reshape(photo.shape[:2])
        return {"depth": _holes(np.minimum(metres, 50), np.isfinite(metres))}
    metres, far = (_pfm(path), 250_000) if recipe == "geopose3k" else (np.loadtxt(path, np.float32), 300_000)
    sky = (metres < 0) | (metres >= 500_000)
    return {"depth": _holes(np.log1p(metres.clip(0, far)) / np.float32(np.log1p(far)), ~sky & (metres > 0)), "sky": sky}


def _nyu(path: str, i: int, everything: bool) -> dict[str, Array]:
    file = _open_once(path)
    sample = {"rgb": file["images"][i].T, "depth": file["depths"][i].T}
    if everything:
        labels, instances = file["labels"][i].T, file["instances"][i].T
        keys = np.where(labels > 0, labels.astype(np.uint32) << 8 | instances, 0)
        ids = np.searchsorted(np.union1d(keys, [0]), keys).astype(np.uint16)
        sample |= {"segmentation": labels, "instances": ids}
    return {name: np.ascontiguousarray(values) for name, values in sample.items()}


def _matches(left: Array, right: Array) -> Array:
    sift = cv2.SIFT.create(1000, nOctaveLayers=2, enable_precise_upscale=True)
    (ours, first), (theirs, second) = (
        sift.detectAndCompute(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), None) for view in (left, right)
    )
    good = (
        best for best, other in cv2.BFMatcher().knnMatch(first, second, k=2) if best.distance < 0.7 * other.distance
    )
    return np.array([(*ours[match.queryIdx].pt, *theirs[match.trainIdx].pt) for match in good], np.float32)


def load(case: Case, raw: Path, i: int, everything: bool = True) -> dict[str, Array]:
    """All of a sample for conversion, with JPEG files kept as bytes. Otherwise its decoded photo and its target."""
    files = case.files(raw, i)
    if case.recipe == "nyu":
        return _nyu(files["frames"], i, everything)
    kept = everything and case.recipe in KEPT_JPEG
    sample = {"rgb_file": np.fromfile(files["rgb"], np.uint8)} if kept else {"rgb": image(files["rgb"])}
    if case.recipe == "diw":
        sample["ordinal"] = np.full((375, 500), np.nan, np.float32)
        sample["ordinal"][[40, 300], [60, 410]] = 1, 0
    if "depth" in files:
        sample |= _depth(case.recipe, files["depth"], next(iter(sample.values())))
    for role in files.keys() - {"rgb", "depth"} if everything else files.keys() & {"rgb_right"}:
        path, flags = (
            files[role],
            cv2.IMREAD_UNCHANGED if role in ("segmentation", "instances") else cv2.IMREAD_COLOR_RGB,
        )
        sample[role] = (
            _mat(path)
            if path.endswith(".mat")
            else _middlebury(path, 2)
            if path.endswith(".flo")
            else image(path, flags)
        )
    if everything and "rgb_right" in sample:
        sample["matches"] = _matches(sample["rgb"], sample["rgb_right"])
    return sample

"""Each dataset's reader as its users write it. It has no checks or cameras."""

from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.cases import Case
from benchmarks.decoders import Array, Usual

KEPT_JPEG = ("diw", "megadepth", "colmap", "rgbd")
NYU_ARRAYS = ("images", "depths", "rawDepths", "labels", "instances")
PER_METRE = {"tum": 5000, "kitti": 256 * 20000, "arkitscenes": 1000, "rgbd": 1000}


def _middlebury(path: str, *channels: int) -> Array:
    _, width, height = np.fromfile(path, np.int32, 3)
    return np.fromfile(path, np.float32, offset=12).reshape(height, width, *channels)


def decoded(recipe: str, role: str, path: str, decode: Usual) -> Array:
    """One file's values as they are. ETH3D's depth has no header, and so comes flat."""
    if role == "depth" and recipe == "eth3d":
        return np.fromfile(path, np.float32)
    if path.endswith((".dpt", ".flo")):
        return _middlebury(path, *[2] * path.endswith(".flo"))
    if path.endswith(".bin"):
        width, height, _, values = Path(path).read_bytes().split(b"&", 3)
        return np.frombuffer(values, np.float32).reshape(int(height), int(width))
    by_suffix = {".mat": decode.mat, ".h5": decode.h5, ".hdf5": decode.h5, ".txt.gz": decode.text}
    by_suffix |= {".pfm": decode.pfm, ".pfm.gz": decode.pfm, "front_depth.png": decode.packed_floats}
    by_role = {"depth": decode.counts, "segmentation": decode.labels, "instances": decode.labels}
    return next((each for end, each in by_suffix.items() if path.endswith(end)), by_role.get(role, decode.photo))(path)


def _holes(depth: Array, valid: Array) -> Array:
    return np.where(valid, depth, np.float32("nan")).astype(np.float32, copy=False)


def _depth(recipe: str, values: Array, photo: Array) -> dict[str, Array]:
    if recipe in PER_METRE:
        return {"depth": _holes(values / np.float32(PER_METRE[recipe]), values > 0)}
    if recipe == "tartanair":
        return {"depth": _holes(values, values < 1000), "sky": values >= 1000}
    if recipe == "middlebury":
        disparity = _holes(values, np.isfinite(values))
        return {"depth": np.float32(999.421 * 0.193001) / (disparity + np.float32(32.778)), "disparity": disparity}
    if recipe == "sintel":
        return {"depth": np.minimum(values, 100) / 100, "sky": values > 1e7}
    if recipe in ("eden", "colmap"):
        return {"depth": _holes(metres := values.squeeze(), metres > 0)}
    if recipe == "megadepth":
        return {"depth": _holes(np.minimum(values, 200) / 200, values > 0)}
    if recipe == "eth3d":
        metres = values.reshape(photo.shape[:2])
        return {"depth": _holes(np.minimum(metres, 50), np.isfinite(metres))}
    far, sky = 250_000 if recipe == "geopose3k" else 300_000, (values < 0) | (values >= 500_000)
    return {"depth": _holes(np.log1p(values.clip(0, far)) / np.float32(np.log1p(far)), ~sky & (values > 0)), "sky": sky}


def _nyu(path: str, i: int, everything: bool, decode: Usual) -> dict[str, Array]:
    sample = {"rgb": decode.frame(path, "images", i), "depth": decode.frame(path, "depths", i)}
    if everything:
        labels, instances = decode.frame(path, "labels", i), decode.frame(path, "instances", i)
        keys = np.where(labels > 0, labels.astype(np.uint32) << 8 | instances, 0)
        ids = np.searchsorted(np.union1d(keys, [0]), keys).astype(np.uint16)
        measured = decode.frame(path, "rawDepths", i)
        sample |= {"segmentation": labels, "instances": ids, "measured_depth": _holes(measured, measured > 0)}
    return sample


@cache
def _ray_lengths() -> Array:
    """Those of the one Hypersim scene, worked out once."""
    rows, columns = np.indices((768, 1024))
    square: Array = ((columns - 511.5) ** 2 + (rows - 312.781142) ** 2) / 883.985742**2
    return np.asarray(np.sqrt(1 + square), np.float32)


def _hypersim(files: dict[str, str], decode: Usual) -> dict[str, Array]:
    light, distance = (decode.h5(files[role]).astype(np.float32) for role in ("rgb", "depth"))
    bright = np.percentile((light @ np.array([0.3, 0.59, 0.11], np.float32))[np.isfinite(distance)], 90)
    shares: Array = (light * np.float32(0.8**2.2 / bright)).clip(0, 1) ** np.float32(1 / 2.2)
    return {"rgb": (shares * 255 + 0.5).astype(np.uint8), "depth": distance / _ray_lengths()}


def load(case: Case, raw: Path, i: int, decode: Usual, everything: bool = True) -> dict[str, Array]:
    """All of a sample for conversion, with JPEG files kept as bytes. Otherwise its decoded photo and its target."""
    files = case.files(raw, i)
    if case.recipe == "nyu":
        return _nyu(files["frames"], i, everything, decode)
    if case.recipe == "hypersim":
        return _hypersim(files, decode)
    kept = everything and case.recipe in KEPT_JPEG
    sample = {"rgb_file": np.fromfile(files["rgb"], np.uint8)} if kept else {"rgb": decode.photo(files["rgb"])}
    if case.recipe == "diw":
        sample["ordinal"] = np.full((375, 500), np.nan, np.float32)
        sample["ordinal"][[40, 300], [60, 410]] = 1, 0
    if "depth" in files:
        values = decoded(case.recipe, "depth", files["depth"], decode)
        sample |= _depth(case.recipe, values, next(iter(sample.values())))
    for role in files.keys() - {"rgb", "depth", "calib"} if everything else files.keys() & {case.target} - {"depth"}:
        sample[role] = decoded(case.recipe, role, files[role], decode)
    if everything and case.recipe == "kitti-stereo":
        sample["matches"] = decode.matches(sample["rgb"], sample["rgb_right"])
    return sample

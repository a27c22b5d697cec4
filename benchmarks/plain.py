"""Each dataset's reader as its users write it. It has no checks or cameras."""

from pathlib import Path

import numpy as np

from benchmarks.cases import Case
from benchmarks.decoders import Array, Usual

KEPT_JPEG = ("diw", "megadepth")
NYU_ARRAYS = ("images", "depths", "labels", "instances")


def _middlebury(path: str, *channels: int) -> Array:
    _, width, height = np.fromfile(path, np.int32, 3)
    return np.fromfile(path, np.float32, offset=12).reshape(height, width, *channels)


def decoded(recipe: str, role: str, path: str, decode: Usual) -> Array:
    """One file's values as they are. ETH3D's depth has no header, and so comes flat."""
    if role == "depth" and recipe == "eth3d":
        return np.fromfile(path, np.float32)
    if path.endswith((".dpt", ".flo")):
        return _middlebury(path, *[2] * path.endswith(".flo"))
    by_suffix = {".mat": decode.mat, ".h5": decode.h5, ".pfm.gz": decode.pfm, ".txt.gz": decode.text}
    by_role = {"depth": decode.counts, "segmentation": decode.labels, "instances": decode.labels}
    return next((each for end, each in by_suffix.items() if path.endswith(end)), by_role.get(role, decode.photo))(path)


def _holes(depth: Array, valid: Array) -> Array:
    return np.where(valid, depth, np.float32("nan")).astype(np.float32, copy=False)


def _depth(recipe: str, values: Array, photo: Array) -> dict[str, Array]:
    if recipe in ("tum", "kitti"):
        return {"depth": _holes(values / np.float32(5000 if recipe == "tum" else 256 * 20000), values > 0)}
    if recipe == "sintel":
        return {"depth": np.minimum(values, 100) / 100, "sky": values > 1e7}
    if recipe == "eden":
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
        sample |= {"segmentation": labels, "instances": ids}
    return sample


def load(case: Case, raw: Path, i: int, decode: Usual, everything: bool = True) -> dict[str, Array]:
    """All of a sample for conversion, with JPEG files kept as bytes. Otherwise its decoded photo and its target."""
    files = case.files(raw, i)
    if case.recipe == "nyu":
        return _nyu(files["frames"], i, everything, decode)
    kept = everything and case.recipe in KEPT_JPEG
    sample = {"rgb_file": np.fromfile(files["rgb"], np.uint8)} if kept else {"rgb": decode.photo(files["rgb"])}
    if case.recipe == "diw":
        sample["ordinal"] = np.full((375, 500), np.nan, np.float32)
        sample["ordinal"][[40, 300], [60, 410]] = 1, 0
    if "depth" in files:
        values = decoded(case.recipe, "depth", files["depth"], decode)
        sample |= _depth(case.recipe, values, next(iter(sample.values())))
    for role in files.keys() - {"rgb", "depth"} if everything else files.keys() & {"rgb_right"}:
        sample[role] = decoded(case.recipe, role, files[role], decode)
    if everything and "rgb_right" in sample:
        sample["matches"] = decode.matches(sample["rgb"], sample["rgb_right"])
    return sample

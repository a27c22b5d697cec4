"""The real sample sets, read rightly. Where one is no download that a recipe reads, a few lines here complete it."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np

import prep
from prep.fields import Array
from prep.formats import colmap, floats, hdf5, images
from prep.geometry import cameras
from prep.geometry.curves import known

type Record = dict[str, Any]
"""A sample's `id`, `scene` and any `time`, and its arrays. `depth` is a distance, on no curve."""


@dataclass(frozen=True)
class Capture:
    samples: list[Record] = field(repr=False)
    kind: Literal["z", "ray"] = "z"
    camera_model: str | None = None
    far: float = np.inf


def _converted(recipe: str, raw: Path | list[Path | str], **options: Any) -> Capture:
    with tempfile.TemporaryDirectory() as folder:
        prep.run(recipe, raw, out := f"{folder}/s.zarr", manifest=f"{folder}/s.json", workers=0, quiet=True, **options)
        store = prep.open(out)
        samples = [{n: v for n, v in sample.items() if n not in ("disparity", "non_occluded")} for sample in store]
    assert store.depth
    for sample in samples:
        sample |= {"depth": store.depth.curve.decode(sample["depth"])} if "depth" in sample else {}
    return Capture(samples, store.depth.kind, store.camera_model, store.depth.curve.far)


def _photo(path: Path) -> Array:
    return images.rgb(path.read_bytes())


def _counts(path: Path, per_metre: float) -> Array:
    return known(images.counts(path.read_bytes()) / np.float32(per_metre))


def _record(scene: str, name: object, photo: Array, depth: Array | None = None, **more: Any) -> Record:
    held = {} if depth is None else {"depth": known(depth.astype(np.float32))}
    return {"id": f"{scene}/{name}", "scene": scene, "rgb": photo, **held, **more}


def _nyu(top: Path) -> Iterator[Record]:
    k = cameras.intrinsics(518.857901, 519.469611, 325.582449, 253.736166)
    for folder in (top / "nyu/extracts" / name for name in ("000433", "000464")):
        depth = _counts(folder / "rawdepth_x5000.png", 5000)
        yield _record(folder.name, 0, _photo(folder / "rgb.png"), depth, intrinsics=k)
    photo, path = _photo(top / "nyu/extracts/000001/rgb_crop.png"), top / "nyu/extracts/000001/depth_crop_mm.png"
    yield _record("000001", 0, photo, _counts(path, 1000), intrinsics=cameras.intrinsics(1, 1, -40, -45) @ k)
    for path in sorted(top.glob("nyu/bts_form/rgb_*.jpg")):
        depth = _counts(path.with_name(f"sync_depth_{path.stem[4:]}.png"), 1000)
        yield _record(path.stem, 0, _photo(path), depth, intrinsics=k)


def _sintel_flow(top: Path) -> Iterator[Record]:
    folder = top / "sintel/training"
    flow = floats.flo((folder / "flow/alley_1/frame_0001.flo").read_bytes())
    for time, more in ((1, {"flow": flow}), (2, {})):
        yield _record("alley_1", time, _photo(folder / f"clean/alley_1/frame_000{time}.png"), time=time, **more)


def _megadepth(top: Path) -> Iterator[Record]:
    for sample in _converted("megadepth", top / "megadepth-0048/phoenix").samples:
        with h5py.File(top / f"megadepth-0048/extras/calibration_{sample['id'].rpartition('/')[2]}.h5") as file:
            pose = cameras.inverted(cameras.pose(file["R"][:], file["T"][:]))
            yield sample | {"intrinsics": cameras.intrinsics(1, 1, -0.5, -0.5) @ file["K"][:], "pose": pose}


def _colmap(top: Path) -> Iterator[Record]:
    for sample in _converted("colmap", top / "colmap").samples:
        path = top / f"colmap/dense/stereo/normal_maps/{sample['id'].rpartition('/')[2]}.geometric.bin"
        yield sample | ({"normals": colmap.dense_map(path.read_bytes())} if path.exists() else {})


def _hypersim(top: Path) -> Iterator[Record]:
    """With the ray distance of its file, so that one set with a pinhole has that kind of depth."""
    [sample] = _converted("hypersim", top / "hypersim").samples
    [path] = top.glob(f"hypersim/{sample['scene']}/images/*/*depth_meters.hdf5")
    yield sample | {"depth": hdf5.grid(path.read_bytes(), "dataset").astype(np.float32)}


def _kitti_scans(top: Path) -> Iterator[Record]:
    """One laser scan, and the photo two frames on. That has no scan, and borrows one only to be converted."""
    drive = "2011_09_26_drive_0002_sync"
    with tempfile.TemporaryDirectory() as folder:
        (borrowed := Path(folder, drive, "velodyne_points/data/0000000002.bin")).parent.mkdir(parents=True)
        borrowed.symlink_to(next(top.glob(f"kitti-scans/raw/*/{drive}/velodyne_points/data/*.bin")).absolute())
        *_, first, second = _converted("kitti", [top / "kitti-scans/raw", folder], depth="scan", check=False).samples
    del second["depth"]
    yield from (first, second)


def _own(read: Callable[[Path], Iterator[Record]], **meaning: Any) -> Callable[[Path], Capture]:
    return lambda top: Capture(list(read(top)), **meaning)


CAPTURES: dict[str, Callable[[Path], Capture]] = {
    "tum": lambda top: _converted("tum", top / "tum/rgbd_dataset_freiburg1_rpy"),
    "nyu": _own(_nyu),
    "sintel": lambda top: _converted("sintel", top / "sintel"),
    "sintel-flow": _own(_sintel_flow),
    "kitti": lambda top: _converted("kitti", top / "kitti"),
    "kitti-scans": _own(_kitti_scans),
    "kitti-stereo": lambda top: _converted("kitti-stereo", top / "kitti-stereo"),
    "kitti-grey": lambda top: _converted("kitti-stereo", top / "kitti-grey", cameras="grey"),
    "eth3d": lambda top: _converted("eth3d", top / "eth3d/two_view"),
    "megadepth": _own(_megadepth),
    "geopose3k": lambda top: _converted("geopose3k", top / "geopose3k/geoPose3K_final_publish"),
    "geopose3k-cyl": lambda top: _converted("geopose3k", top / "geopose3k/geoPose3K_final_publish", projection="cyl"),
    "arkitscenes": lambda top: _converted("arkitscenes", top / "arkitscenes"),
    "colmap": _own(_colmap),
    "hypersim": _own(_hypersim, kind="ray"),
    "middlebury": lambda top: _converted("middlebury", top / "middlebury"),
    "tartanair": lambda top: _converted("tartanair", top / "tartanair"),
    "tartanair-v2": lambda top: _converted("tartanair", top / "tartanair-v2"),
}

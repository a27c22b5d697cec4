"""The real sample sets, read rightly. Where prep has no recipe for one, a few lines here read it."""

import struct
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import cv2
import h5py
import numpy as np

import prep
from prep.fields import Array
from prep.formats import floats, images
from prep.geometry import cameras
from prep.geometry.curves import known
from prep.geometry.stereo import Rig

type Record = dict[str, Any]
"""A sample's `id`, `scene` and any `time`, and its arrays. `depth` is a distance, on no curve."""


@dataclass(frozen=True)
class Capture:
    samples: list[Record] = field(repr=False)
    kind: Literal["z", "ray"] = "z"
    camera_model: str | None = None
    far: float = np.inf


def _converted(recipe: str, raw: Path, **options: Any) -> Capture:
    with tempfile.TemporaryDirectory() as folder:
        prep.run(recipe, raw, out := f"{folder}/s.zarr", manifest=f"{folder}/s.json", workers=0, quiet=True, **options)
        samples = list(store := prep.open(out))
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


def _arkitscenes(top: Path) -> Iterator[Record]:
    [folder] = top.glob("arkitscenes/3dod/*/*/*_frames")
    track = np.loadtxt(folder / "lowres_wide.traj")
    for path in sorted(folder.glob("lowres_wide/*.png")):
        time = float(path.stem.partition("_")[2])
        line = track[np.abs(track[:, 0] - time).argmin()]
        k = cameras.intrinsics(*np.loadtxt(folder / f"lowres_wide_intrinsics/{path.stem}.pincam")[2:])
        pose = cameras.inverted(cameras.pose(cv2.Rodrigues(line[1:4])[0], line[4:]))
        depth = _counts(folder / "lowres_depth" / path.name, 1000)
        yield _record("room", path.stem, _photo(path), depth, time=time, intrinsics=k, pose=pose)


def _colmap_map(path: Path) -> Array:
    *sizes, data = path.read_bytes().split(b"&", 3)
    return np.moveaxis(np.frombuffer(data, "<f4").reshape([int(size) for size in sizes[::-1]]), 0, 2).squeeze().copy()


def _colmap(top: Path) -> Iterator[Record]:
    folder = top / "colmap/dense"
    lenses = {
        row[0]: row[4:] for row in struct.iter_unpack("<iiQQ4d", (folder / "sparse/cameras.bin").read_bytes()[8:])
    }
    views = (folder / "sparse/images.bin").read_bytes()
    for path in sorted(folder.glob("images/*")):
        *numbers, lens = struct.unpack_from("<7di", views, views.index(path.name.encode()) - 60)
        k = cameras.intrinsics(1, 1, -0.5, -0.5) @ cameras.intrinsics(*lenses[lens])
        pose = cameras.inverted(cameras.pose(cameras.from_quaternion(numbers[:4]), numbers[4:]))
        depth, normals = (folder / f"stereo/{kind}_maps/{path.name}.geometric.bin" for kind in ("depth", "normal"))
        more = {"normals": _colmap_map(normals)} if normals.exists() else {}
        yield _record("cars", path.stem, _photo(path), _colmap_map(depth), intrinsics=k, pose=pose, **more)


def _hypersim(top: Path) -> Iterator[Record]:
    colour, distance = (h5py.File(p)["dataset"][:] for p in sorted(top.glob("hypersim/ai_007_008/images/*/*.hdf5")))
    photo = (255 * (colour.astype(float) * 0.149488).clip(0, 1) ** (1 / 2.2)).astype(np.uint8)
    yield _record("bedroom", 0, photo, distance, intrinsics=cameras.intrinsics(883.9857, 883.9857, 511.5, 312.7811))


def _middlebury(top: Path) -> Iterator[Record]:
    for folder in sorted(top.glob("middlebury/*/trainingQ/*")):
        entries = dict(line.split("=") for line in (folder / "calib.txt").read_text().splitlines())
        lenses = (np.array(entries[f"cam{n}"].strip("[]").replace(";", "").split(), float).reshape(3, 3) for n in "01")
        rig = Rig(next(lenses), next(lenses), cameras.pose(np.eye(3), [-float(entries["baseline"]) / 1000, 0, 0]))
        depth, right = rig.depth(floats.pfm((folder / "disp0GT.pfm").read_bytes())), _photo(folder / "im1.png")
        yield _record(folder.name, 0, _photo(folder / "im0.png"), depth, rgb_right=right, **rig.fields())


def _tartan_pose(line: Array) -> Array:
    return cameras.pose(cameras.from_quaternion([line[6], *line[3:6]])[:, [1, 2, 0]], line[:3])


def _tartanair(top: Path) -> Iterator[Record]:
    folder, k = top / "tartanair/hospital/Easy/P000", cameras.centred(320, 320, (480, 640))
    for n, line in enumerate(np.loadtxt(folder / "pose_left.txt")[:3]):
        photo, depth = _photo(folder / f"image_left/{n:06}_left.png"), folder / f"depth_left/{n:06}_left_depth.npy"
        yield _record("hospital", n, photo, np.load(depth), time=n, intrinsics=k, pose=_tartan_pose(line))


def _tartanair_2(top: Path) -> Iterator[Record]:
    folder, k = top / "tartanair-v2/AbandonedSchool/Data_easy/P000", cameras.centred(320, 320, (640, 640))

    def unchanged(name: str) -> Array:
        return np.asarray(cv2.imread(str(folder / name), cv2.IMREAD_UNCHANGED))

    first = Rig(k, k, cameras.pose(np.eye(3), [-0.25, 0, 0])).fields()
    first["rgb_right"] = _photo(folder / "image_rcam_front/000000_rcam_front.png")
    first["flow"] = (unchanged("flow_lcam_front/000000_000001_flow.png")[..., :2].astype(np.float32) - 32768) / 64
    for n, line in enumerate(np.loadtxt(folder / "pose_lcam_front.txt")[:3]):
        depth = unchanged(f"depth_lcam_front/{n:06}_lcam_front_depth.png").view("<f4")[..., 0]
        photo, more = _photo(folder / f"image_lcam_front/{n:06}_lcam_front.png"), {} if n else first
        yield _record("school", n, photo, depth, time=n, pose=_tartan_pose(line), **{"intrinsics": k} | more)


def _kitti_scans(top: Path) -> Iterator[Record]:
    """One laser scan, projected, and the photo two frames on, with poses from the car's GPS."""
    day = top / "kitti-scans/raw/2011_09_26"
    drive = day / "2011_09_26_drive_0002_sync"

    def entry(file: str, key: str) -> Array:
        lines = dict(line.split(":", 1) for line in (day / f"calib_{file}.txt").read_text().splitlines())
        return np.array(lines[key].split(), float).reshape(3, -1)

    laser, imu = (cameras.pose(entry(file, "R"), entry(file, "T")[:, 0]) for file in ("velo_to_cam", "imu_to_velo"))
    k, offset = np.split(entry("cam_to_cam", "P_rect_02"), [3], axis=1)
    laser = cameras.pose(entry("cam_to_cam", "R_rect_00"), np.linalg.solve(k, offset)[:, 0]) @ laser
    scan = np.fromfile(drive / "velodyne_points/data/0000000000.bin", "<f4").reshape(-1, 4)[:, :3]
    points = (scan @ laser[:3, :3].T + laser[:3, 3]) @ k.T
    x, y, z = points[np.argsort(-points[:, 2])].T
    x, y, depth = np.rint(x / z).astype(int), np.rint(y / z).astype(int), np.zeros((375, 1242))
    seen = (z > 0) & (x >= 0) & (x < 1242) & (y >= 0) & (y < 375)
    depth[y[seen], x[seen]] = z[seen]
    fixes = {n: np.loadtxt(drive / f"oxts/data/{n:010}.txt") for n in (0, 2)}
    radius = 6378137 * np.cos(np.radians(fixes[0][0]))
    for n, (latitude, longitude, height, roll, pitch, yaw, *_) in fixes.items():
        place = [radius * np.radians(longitude), radius * np.log(np.tan(np.radians(90 + latitude) / 2)), height]
        turns = [cv2.Rodrigues(axis)[0] for axis in np.diag([roll, pitch, yaw])]
        pose = cameras.pose(turns[2] @ turns[1] @ turns[0], place) @ np.linalg.inv(laser @ imu)
        photo = _photo(drive / f"image_02/data/{n:010}.png")
        yield _record("drive", n, photo, None if n else depth, time=n, intrinsics=k, pose=pose)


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
    "arkitscenes": _own(_arkitscenes),
    "colmap": _own(_colmap),
    "hypersim": _own(_hypersim, kind="ray"),
    "middlebury": _own(_middlebury),
    "tartanair": _own(_tartanair),
    "tartanair-v2": _own(_tartanair_2),
}

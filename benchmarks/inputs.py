"""Raw datasets of any length, as copies of a few real samples, or of generated ones where there are none.

The held-out set has real files as they were downloaded. The set for tuning has them mirrored and encoded anew, and
generates other scenes.
"""

import gzip
import io
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

from benchmarks.cases import CASES, Case
from prep import demo
from prep.demo import files as encode
from prep.fields import Array, Size
from prep.formats import floats

Prototype = dict[str, bytes]
DIW_RELATION = (40, 60, 300, 410)
# The real files of the recipes whose samples are copied as they are, by role. The set for tuning has the same.
_AS_DOWNLOADED = {
    "hypersim": ("hypersim/ai_007_008/images/*/*{}.hdf5", {"rgb": "color", "depth": "meters"}),
    "tartanair": ("tartanair-v2/*/*/*/{}_lcam_front/*", {"rgb": "image", "depth": "depth"}),
    "arkitscenes": ("arkitscenes/3dod/*/*/*/lowres_{}/*", {"rgb": "wide", "depth": "depth"}),
    "middlebury": (
        "middlebury/*/*/Motorcycle/{}.*",
        {"rgb": "im0", "rgb_right": "im1", "depth": "disp0GT", "calib": "calib"},
    ),
    "colmap": ("colmap/dense/**/image05.jpg{}", {"rgb": "", "depth": ".geometric.bin"}),
    "rgbd": ("nyu/bts_form/{}_*", {"rgb": "rgb", "depth": "sync_depth"}),
}
_COPIED_BYTES = 10**9  # further samples are hard links, so that a long input fits in the page cache


@dataclass(frozen=True)
class Inputs:
    samples: Path
    held_out: bool

    def _turned(self, array: Array) -> Array:
        return np.ascontiguousarray(array if self.held_out else array[:, ::-1])

    def _pixels(self, name: str | Path, size: Size | None = None) -> Array:
        with Image.open(self.samples / name) as image:
            return self._turned(np.asarray(image.convert("RGB").resize(size[::-1]) if size else image))

    def _image(self, name: str | Path, size: Size | None = None, form: str = "PNG") -> bytes:
        if self.held_out and not size and form == "PNG":
            return (self.samples / name).read_bytes()
        Image.fromarray(self._pixels(name, size)).save(out := io.BytesIO(), form, quality=92)
        return out.getvalue()

    def _matching(self, pattern: str) -> list[Path]:
        return sorted(self.samples.glob(pattern))

    def _generated(self, case: Case, size: Size, scenes: int) -> Iterator[Prototype]:
        with tempfile.TemporaryDirectory() as place:
            demo.generate(case.recipe, Path(place), scenes=scenes, frames=1, size=size, seed=int(self.held_out))
            found = {}
            for role, template in case.paths.items():
                folder = next(part for part in template.split("/") if "{" not in part)
                ending = template.rpartition("}")[2].rpartition("DSC_0001")[2]
                found[role] = sorted(Path(place).glob(f"**/{folder}/**/*{ending}"))
            for paths in zip(*found.values(), strict=True):
                yield {role: path.read_bytes() for role, path in zip(found, paths, strict=True)}

    def _prototypes(self, case: Case) -> Iterator[Prototype]:
        name, alps = case.recipe, "geopose3k/geoPose3K_final_publish/unnamed_matterhorn/cyl"
        mountains = self._matching("geopose3k/extras/photos/*/photo.png")
        if name in _AS_DOWNLOADED:
            pattern, parts = _AS_DOWNLOADED[name]
            for paths in zip(*(self._matching(pattern.format(part)) for part in parts.values()), strict=False):
                yield {role: path.read_bytes() for role, path in zip(parts, paths, strict=True)}
        elif name == "tum":
            both = (self._matching(f"tum/rgbd_*/{part}/*.png") for part in ("rgb", "depth"))
            yield from ({"rgb": self._image(a), "depth": self._image(b)} for a, b in zip(*both, strict=False))
        elif name == "sintel":
            flow = floats.flo((self.samples / "sintel/training/flow/alley_1/frame_0001.flo").read_bytes())
            for path in self._matching("sintel/training/depth/*/*.dpt"):
                maps = {"depth": floats.dpt(path.read_bytes()), "flow": flow}
                yield {role: encode.middlebury(self._turned(values)) for role, values in maps.items()} | {
                    role: self._image(f"sintel/training/{folder}/{path.parent.name}/{path.stem}.png")
                    for role, folder in (("rgb", "final"), ("shading", "clean"))
                }
        elif name == "kitti":
            both = (self._matching(f"kitti/{part}/**/image_02/**/*.png") for part in ("raw", "data_depth_annotated"))
            yield from ({"rgb": self._image(a), "depth": self._image(b)} for a, b in zip(*both, strict=True))
        elif name == "kitti-stereo":
            both = (self._matching(f"kitti-stereo/*/*_sync/image_0{camera}/data/*.png") for camera in "23")
            yield from ({"rgb": self._image(a), "rgb_right": self._image(b)} for a, b in zip(*both, strict=True))
        elif name == "diw":
            yield from ({"rgb": self._image(path, (375, 500), "JPEG")} for path in mountains)
        elif name in ("geopose3k", "lsar"):
            metres = self._turned(floats.pfm((self.samples / alps / "distance_crop.pfm.gz").read_bytes()))
            if name == "geopose3k":
                yield {
                    "rgb": self._image(f"{alps}/photo_crop.jpg", form="JPEG"),
                    "depth": gzip.compress(encode.pfm(metres)),
                }
                return
            np.savetxt(text := io.BytesIO(), np.where(metres > 0, metres, 500_000)[-768:, :1024], "%g")
            photos = [self._image(path, (768, 1024)) for path in mountains]
            depth = gzip.compress(text.getvalue(), 6)
            yield from ({"rgb": a, "render": b, "depth": depth} for a, b in zip(photos, photos[::-1], strict=True))
        elif name == "megadepth":  # one sample, as Zarr's arrays need one size
            path = self._matching("megadepth-0048/**/depths/*.h5")[0 if self.held_out else 1]
            yield {"rgb": (path.parent.parent / f"imgs/{path.stem}.jpg").read_bytes(), "depth": path.read_bytes()}
        else:
            sizes = {"eden": (480, 640), "eth3d": (4032, 6048)}
            yield from self._generated(case, sizes[name], 1 if name == "eth3d" else 2)

    def real_mountains(self) -> list[Prototype]:
        """Each real GeoPose3K photo that has depth, at its own size."""
        found = []
        for photo in self._matching("geopose3k/*_publish/**/photo*.jpg"):
            depth = photo.parent / ("pinhole" if photo.stem == "photo" else "") / "distance_crop.pfm.gz"
            metres = self._turned(floats.pfm(depth.read_bytes()))
            found.append({"rgb": self._image(photo, form="JPEG"), "depth": gzip.compress(encode.pfm(metres))})
        return found

    def _write_nyu(self, path: Path, count: int) -> None:
        """Two real frames, with a chunk for each frame of each array."""
        frames = []
        for folder in ("000433", "000464"):
            rgb, labels = (self._pixels(f"nyu/extracts/{folder}/{name}.png") for name in ("rgb", "labels40"))
            depth = self._pixels("nyu/extracts/000001/depth_x10000.png") / np.float32(10000)
            measured = self._pixels("nyu/extracts/000001/rawdepth_x10000.png") / np.float32(10000)
            frames.append({"images": rgb, "depths": depth, "rawDepths": measured})
            frames[-1] |= {"labels": (labels + 1).astype(np.uint16), "instances": labels % 3}
        with h5py.File(path, "w", userblock_size=512) as file:
            for name, first in frames[0].items():
                shape = first.T.shape
                array = file.create_dataset(
                    name, (max(count, 2), *shape), first.dtype, chunks=(1, *shape), compression=3
                )
                array[:2] = [frame[name].T for frame in frames]
                packed = [array.id.read_direct_chunk((i, *[0] * len(shape)))[1] for i in (0, 1)]
                for i in range(2, count):
                    array.id.write_direct_chunk((i, *[0] * len(shape)), packed[i % 2])
        numbers = np.arange(1, count + 1)[:, None]
        path.with_name("splits.mat").write_bytes(encode.mat(trainNdxs=numbers[1:], testNdxs=numbers[:1]))

    def write(self, case: Case, raw: Path, count: int, prototypes: list[Prototype] | None = None) -> None:
        shutil.rmtree(raw, ignore_errors=True)
        raw.mkdir(parents=True)
        if case.recipe == "nyu":
            self._write_nyu(raw / case.paths["frames"], count)
            return
        prototypes, lists = prototypes or _made_once(self, case.recipe), defaultdict[Path, list[str]](list)
        copies = len(prototypes) * max(
            1, _COPIED_BYTES // sum(len(data) for each in prototypes for data in each.values())
        )
        for i in range(count):
            for role, name in case.files(raw, i).items():
                path = Path(name)
                path.parent.mkdir(parents=True, exist_ok=True)
                if i < copies:
                    path.write_bytes(prototypes[i % len(prototypes)][role])
                else:
                    path.hardlink_to(case.files(raw, i % copies)[role])
                if case.recipe == "tum":
                    lists[path.parent.with_suffix(".txt")].append(f"{path.stem} {role}/{path.name}")
                elif case.recipe == "diw":
                    lists[raw / "DIW_train_val.csv"].append(diw_record(path.name, prototypes[0]["rgb"]))
        for path, lines in lists.items():
            path.write_text("\n".join(lines) + "\n")
        if case.recipe.startswith("kitti"):
            shutil.copy(self.samples / "kitti/raw/2011_09_26/calib_cam_to_cam.txt", raw / "2011_09_26")
        for path in self._matching("hypersim/*.csv") * (case.recipe == "hypersim"):
            shutil.copy(path, raw)
        for folder in raw.glob("Training/*/*_frames"):
            shutil.copy(self._matching("arkitscenes/**/*.traj")[0], folder)
        os.sync()


@lru_cache(maxsize=1)
def _made_once(inputs: Inputs, recipe: str) -> list[Prototype]:
    return list(inputs._prototypes(CASES[recipe]))


def diw_record(name: str, image: bytes) -> str:
    width, height = Image.open(io.BytesIO(image)).size
    points = ",".join(str(value % side + 1) for value, side in zip(DIW_RELATION, (height, width) * 2, strict=True))
    return f"./DIW_train_val/{name}\n{points},>,{width},{height}"

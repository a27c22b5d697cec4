"""Each recipe's benchmark: where the files of sample number `i` lie, and how many samples there are."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

DRIVE = "2011_09_26_drive_{scene}_sync"
SCENE_LENGTH = 50


@dataclass(frozen=True)
class Case:
    """`id` and `paths` are templates. `target` is what is read beside the photo. `tiled` maps are read as crops too.

    `small` is a count of samples. `rate` is about how many prep converts in a second on the machine of the docs.
    """

    recipe: str
    small: int
    rate: float
    id: str
    paths: Mapping[str, str]
    target: str = "depth"
    tiled: bool = False
    options: tuple[str, ...] = ()

    @staticmethod
    def _filled(template: str, i: int) -> str:
        return template.format(i=i, number=i + 1, scene=f"{i // SCENE_LENGTH:04}", stamp=f"{1000 + i / 10:.6f}")

    def count(self, seconds: float) -> int:
        """An even number of samples that take prep about this long."""
        return 2 * round(self.rate * seconds / 2)

    def id_of(self, i: int) -> str:
        return self._filled(self.id, i)

    def files(self, raw: Path, i: int) -> dict[str, str]:
        return {role: f"{raw}/{self._filled(template, i)}" for role, template in self.paths.items()}


def _folders(template: str, **roles: str) -> dict[str, str]:
    """Each role's value is "folder:ending"."""
    parts = {role: place.split(":") for role, place in roles.items()}
    return {role: template.replace("*", folder) + ending for role, (folder, ending) in parts.items()}


_ALL = (
    Case(
        "tum",
        25,
        165,
        "freiburg1_{scene}/{stamp}",
        _folders("freiburg1_{scene}/*/{stamp}", rgb="rgb:.png", depth="depth:.png"),
    ),
    Case(
        "sintel",
        20,
        54,
        "s{scene}/frame_{i:04}",
        _folders(
            "training/*/s{scene}/frame_{i:04}",
            rgb="final:.png",
            shading="clean:.png",
            depth="depth:.dpt",
            flow="flow:.flo",
        ),
    ),
    Case(
        "kitti",
        20,
        100,
        DRIVE + "/image_02/{i:010}",
        {
            "rgb": f"2011_09_26/{DRIVE}/image_02/data/{{i:010}}.png",
            "depth": f"train/{DRIVE}/proj_depth/groundtruth/image_02/{{i:010}}.png",
        },
    ),
    Case(
        "eden",
        20,
        45,
        "{scene}/clear/A_{i:04}",
        _folders(
            "*/{scene}/clear/A_{i:04}_L",
            rgb="RGB:.png",
            depth="Depth:.mat",
            flow="ForwardFlow:.mat",
            albedo="Albedo:.mat",
            normals="SurfaceNormal:.mat",
            segmentation="Segmentation:_Sem.png",
            instances="Segmentation:_Inst.png",
        ),
    ),
    Case("nyu", 20, 50, "{number}", {"frames": "nyu_depth_v2_labeled.mat"}),
    Case("diw", 100, 1250, "{i:040}", {"rgb": "DIW_train_val/{i:040}.thumb"}, "ordinal"),
    Case(
        "megadepth",
        20,
        35,
        "{scene}/dense0/{i:06}",
        _folders("{scene}/dense0/*/{i:06}", rgb="imgs:.jpg", depth="depths:.h5"),
    ),
    Case(
        "eth3d",
        2,
        2.3,
        "s{i:04}/DSC_0001",
        _folders("s{i:04}/*/dslr_images/DSC_0001", rgb="images:.JPG", depth="ground_truth_depth:.JPG"),
        tiled=True,
    ),
    Case(
        "geopose3k",
        20,
        36,
        "s{i:06}",
        {"rgb": "s{i:06}/photo.jpg", "depth": "s{i:06}/pinhole/distance_crop.pfm.gz"},
        tiled=True,
    ),
    Case(
        "lsar",
        20,
        21,
        "alps_{scene}/{i:06}",
        _folders(
            "alps_{scene}/export/rendered_dataset/real/{i:06}",
            rgb=":.png",
            render=":_texture.png",
            depth=":_texture_depth.txt.gz",
        ),
        tiled=True,
    ),
    Case(
        "kitti-stereo",
        10,
        22,
        DRIVE + "/{i:010}",
        _folders(f"2011_09_26/{DRIVE}/*/data/{{i:010}}", rgb="image_02:.png", rgb_right="image_03:.png"),
        "rgb_right",
    ),
    Case(
        "hypersim",
        20,
        28,
        "ai_007_008/cam_{scene}/{i:06}",
        {
            "rgb": "ai_007_008/images/scene_cam_{scene}_final_hdf5/frame.{i:06}.color.hdf5",
            "depth": "ai_007_008/images/scene_cam_{scene}_geometry_hdf5/frame.{i:06}.depth_meters.hdf5",
        },
    ),
    Case(
        "tartanair",
        20,
        90,
        "school/Data_easy/P{scene}/{i:06}",
        _folders(
            "school/Data_easy/P{scene}/*_lcam_front/{i:06}_lcam_front", rgb="image:.png", depth="depth:_depth.png"
        ),
    ),
    Case(
        "arkitscenes",
        100,
        400,
        "4{scene}/{stamp}",
        _folders("Training/4{scene}/4{scene}_frames/lowres_*/4{scene}_{stamp}", rgb="wide:.png", depth="depth:.png"),
    ),
    Case(
        "middlebury",
        15,
        60,
        "trainingQ/s{i:06}",
        _folders("trainingQ/s{i:06}/*", rgb="im0:.png", rgb_right="im1:.png", depth="disp0GT:.pfm", calib="calib:.txt"),
    ),
    Case(
        "colmap",
        100,
        550,
        "site{scene}/dense/{i:06}.jpg",
        _folders("site{scene}/dense/*/{i:06}.jpg", rgb="images:", depth="stereo/depth_maps:.geometric.bin"),
    ),
    Case(
        "rgbd",
        25,
        200,
        "room{scene}/{i:06}",
        _folders("room{scene}/*/{i:06}", rgb="rgb:.jpg", depth="depth:.png"),
        options=("--per-metre", "1000"),
    ),
)
CASES = {case.recipe: case for case in _ALL}

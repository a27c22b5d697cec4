"""KITTI's drives: their names, and the split of each."""

from collections.abc import Collection

from prep.errors import PrepError
from prep.places import Places
from prep.source import File, Source

DATE = r"\d{4}_\d\d_\d\d"
DRIVE = rf"({DATE}_drive_\d+_sync)"  # _extract drives are unrectified, and numbered differently


def _drives(numbers: dict[str, tuple[int, ...]]) -> frozenset[str]:
    """The names, without _sync or _extract, of the drives that have these numbers on each date."""
    return frozenset(f"{date}_drive_{number:04}" for date in numbers for number in numbers[date])


# The test set of Eigen et al. (2014).
EIGEN_TEST_DRIVES = _drives(
    {
        "2011_09_26": (2, 9, 13, 20, 23, 27, 29, 36, 46, 48, 52, 56, 59, 64, 84, 86, 93, 96, 101, 106, 117),
        "2011_09_28": (2,),
        "2011_09_29": (71,),
        "2011_09_30": (16, 18, 27),
        "2011_10_03": (27, 47),
    }
)
# The depth benchmark's folder `val`. Seven of them are Eigen test drives too.
VAL_DRIVES = _drives(
    {
        "2011_09_26": (2, 5, 13, 20, 23, 36, 79, 95, 113),
        "2011_09_28": (37,),
        "2011_09_29": (26,),
        "2011_09_30": (16,),
        "2011_10_03": (47,),
    }
)
# The first and last scene of Stereo 2015's folder `training` that were cut from each raw drive, by the development
# kit's mapping/train_mapping.txt. It names no drive for the other 58.
_STEREO_2015_SCENES = {
    "2011_09_26": {
        5: (2, 3), 9: (7, 12), 11: (13, 17), 13: (18, 21), 14: (22, 33), 15: (34, 42), 17: (43, 46), 18: (47, 53),
        19: (54, 56), 22: (57, 59), 27: (60, 61), 28: (62, 69), 29: (70, 71), 32: (72, 81), 36: (83, 84), 46: (85, 86),
        51: (88, 98), 56: (105, 111), 57: (112, 117), 59: (118, 127), 70: (128, 129), 84: (130, 132), 96: (141, 143),
        101: (144, 148), 104: (149, 150),
    },
    "2011_09_28": {2: (155, 155)},
    "2011_09_29": {4: (157, 164), 71: (168, 169)},
    "2011_10_03": {47: (199, 199)},
}  # fmt: skip
PLACES = Places(
    same={
        f"training/{scene:06}": f"{date}_drive_{number:04}_sync"
        for date, drives in _STEREO_2015_SCENES.items()
        for number, (first, last) in drives.items()
        for scene in range(first, last + 1)
    },
    dataset="kitti",
)


def split_of(drive: str, eigen: bool = True, more_val: Collection[str] = ()) -> str:
    """The split of a drive, named without _sync or _extract. With `eigen`, the Eigen test drives are held out."""
    if eigen and drive in EIGEN_TEST_DRIVES:
        return "test"
    return "val" if drive in VAL_DRIVES or drive in more_val else "train"


def describe_splits(more_val: Collection[str], eigen: bool = True) -> str:
    """The source of these splits, as a manifest names it. A rerun that changes it may move no sample unasked."""
    val = " and ".join(["official val drives", *sorted(more_val)])
    return val + (", with the Eigen test drives as test" if eigen else "")


def own_val_drives(raw: Source) -> set[str]:
    """The drives, other than the official ones, whose depth the user keeps in a folder `val`. They stay held out."""

    def under(folder: str, inside: bool) -> set[str]:
        found = raw.find(rf"{folder}{DRIVE}/proj_depth/groundtruth/(image_0[23])", r"(\d+)\.png", inside=inside)
        return {key.partition("/")[0].lower().removesuffix("_sync") for key in found}

    others = under("val/", inside=False) - VAL_DRIVES
    if not others or under("train/", inside=False):
        return others
    sure = others & under("val/", inside=True)
    if unsure := others & under("", inside=True) - sure:
        raise PrepError(
            f"--raw is called val and holds {min(unsure)}, which is no official val drive. To hold such drives out, "
            "give --raw the folder above. To split them as usual, rename the folder."
        )
    return sure


def calibrations_by_day(raw: Source, between: str = "cam_to_cam") -> dict[str, File]:
    return raw.find(f"({DATE})", rf"calib_{between}\.txt")


def raw_photos(raw: Source, camera_folder: str) -> dict[str, File]:
    """The photos of raw drives, by the groups of `camera_folder` and the frame's number."""
    return raw.find(f"{camera_folder}/data", r"(\d+)\.png", r"(\d+)\.jpe?g", key=str.lower)

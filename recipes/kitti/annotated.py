"""The files of KITTI's depth benchmark: its annotated maps, and its selection of cropped frames."""

from collections.abc import Iterator

from prep.errors import PrepError
from prep.source import File, Source, join

from .._kitti.drives import DRIVE

SELECTION = "val_selection_cropped"


def maps(raw: Source) -> dict[str, File]:
    """The maps by drive, camera and frame."""
    found, official = {}, dict[str, str]()
    folder = rf"(?:(train|val)/)?{DRIVE}/proj_depth/groundtruth/image_(0[23])"
    for key, file in raw.find(folder, r"(\d+)\.png", key=str.lower).items():
        *split, drive, camera, frame = key.split("/")
        if split and official.setdefault(drive, split[0]) != split[0]:
            raise PrepError(f"{drive} is under both train and val. Remove the wrong copy, such as {file.place}.")
        found[f"{drive}/{camera}/{frame}"] = file
    return found


def selection(raw: Source) -> Iterator[tuple[str, str, str, dict[str, File | None]]]:
    """The id, the drive, the frame and the files of each cropped frame."""
    name = rf"{DRIVE}_(?:image|groundtruth_depth)_(\d+)_image_(0[23])"
    selected = {
        "photo": raw.find(f"{SELECTION}/image", rf"{name}\.png", rf"{name}\.jpe?g", key=str.lower),
        "depth": raw.find(f"{SELECTION}/groundtruth_depth", rf"{name}\.png", key=str.lower),
        "intrinsics": raw.find(f"{SELECTION}/intrinsics", rf"{name}\.txt", key=str.lower),
    }
    for key, files in join(selected, "depth", "photo"):
        drive, frame, camera = key.split("/")
        yield f"{SELECTION}/{drive}/image_{camera}/{frame}", drive, frame, files

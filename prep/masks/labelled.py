"""Folders of labelled photos: classes.txt, and train/, extra/ and val/, each with images/ and labels/."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from prep.errors import Damaged, PrepError
from prep.fields import Array
from prep.formats import images
from prep.geometry import resample

UNLABELLED = 255
_LONGEST = 768  # no training view shows a photo larger than this
_PHOTOS = {".jpg", ".jpeg", ".png", ".webp"}
LAYOUT = "classes.txt, train/images/<id>.jpg and train/labels/<id>.png; extra/ and val/ are optional"


@dataclass(frozen=True)
class LabelledPhoto:
    rgb: Array
    labels: Array


def class_names(folder: Path) -> tuple[str, ...]:
    path = folder / "classes.txt"
    try:
        names = tuple(line.strip() for line in path.read_text("utf-8-sig").rstrip().splitlines())
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise PrepError(f"Cannot read {path}: {cause}. The folder needs {LAYOUT}.") from None
    if not 2 <= len(names) <= UNLABELLED or not all(names) or len(set(names)) < len(names):
        raise PrepError(f"{path} must name 2 to {UNLABELLED} different classes, one a line, with no blank line.")
    return names


def _decoded(path: Path, decode: Callable[[bytes], Array]) -> Array:
    try:
        return decode(path.read_bytes())
    except (OSError, Damaged) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise PrepError(f"Cannot read {path}: {cause}. Replace it, or remove the photo.") from None


def _pair(photo: Path, label: Path, classes: int) -> LabelledPhoto:
    if not label.is_file():
        raise PrepError(f"{photo} has no labels. Add {label}, or remove the photo.")
    rgb, labels = _decoded(photo, images.rgb), _decoded(label, images.labels)
    if rgb.shape[:2] != labels.shape:
        sizes = f"is {labels.shape[1]}x{labels.shape[0]}, but its photo is {rgb.shape[1]}x{rgb.shape[0]}"
        raise PrepError(f"{label} {sizes}. Give both the same size.")
    highest = int(labels.max(initial=0, where=labels != UNLABELLED))
    if highest >= classes:
        raise PrepError(
            f"{label} holds label {highest}, but classes.txt names only 0 to {classes - 1}. "
            f"Name that class, or mark its pixels {UNLABELLED}, for unlabelled."
        )
    size = resample.fitted(resample.size_of(rgb), _LONGEST)
    return LabelledPhoto(resample.smooth(rgb, size), resample.nearest(labels, size).astype(np.uint8))


def read(part: Path, classes: int, *, optional: bool = False) -> list[LabelledPhoto]:
    """Read the photos of train/, extra/ or val/, in order of name."""
    if optional and not part.exists():
        return []
    photos = sorted(path for path in part.glob("images/[!.]*") if path.suffix.lower() in _PHOTOS)
    if not photos:
        raise PrepError(f"{part / 'images'} holds no photos. The folder needs {LAYOUT}.")
    return [_pair(photo, part / "labels" / f"{photo.stem}.png", classes) for photo in photos]

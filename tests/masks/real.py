"""The real GeoPose3K photos, each with what is known of its depth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from prep.fields import Array
from prep.formats import images
from prep.geometry import resample
from prep.recipe import Files, Item
from prep.recipes.geopose3k import GeoPose3K
from prep.source import Source
from prep.source.scratch import Scratch


@dataclass(frozen=True)
class Frame:
    rgb: Array
    metres: Array | None
    sky: Array


def converted(samples: Path, scratch: Path, projection: str) -> dict[str, Frame]:
    """Complete samples, as the recipe stores them."""
    recipe, frames = GeoPose3K(projection=projection), {}
    for item in recipe.scan(Source([samples / "geopose3k/geoPose3K_final_publish"], Scratch(scratch))):
        if isinstance(item, Item) and all(item.files[role] for role in recipe.needs):
            sample = recipe.convert(Files(item))
            frames[item.id] = Frame(sample["rgb"], recipe.scale.decode(sample["depth"]), sample["sky"])
    return frames


def with_skyline(samples: Path) -> dict[str, Frame]:
    """Photos whose depth is missing, but whose rendered skyline is there."""
    frames = {}
    for folder in sorted(samples.glob("geopose3k/extras/photos/*")):
        rgb = images.rgb(next(folder.glob("photo.*")).read_bytes())
        land = images.rgb((folder / "dem_terrain_mask.png").read_bytes())[..., 0]
        size = resample.fitted(resample.size_of(rgb), 1024)
        frames[folder.name] = Frame(resample.smooth(rgb, size), None, np.asarray(resample.nearest(land, size) < 128))
    return frames

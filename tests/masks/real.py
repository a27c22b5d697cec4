"""The real GeoPose3K photos, each with what is known of its depth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import prep
from prep.fields import Array
from prep.formats import images
from prep.geometry import resample


@dataclass(frozen=True)
class Frame:
    rgb: Array
    metres: Array | None
    sky: Array


def converted(samples: Path, scratch: Path, projection: str) -> dict[str, Frame]:
    """Complete samples, as the recipe stores them."""
    raw, out = samples / "geopose3k/geoPose3K_final_publish", scratch / f"{projection}.zarr"
    prep.run("geopose3k", raw, out, manifest=f"{out}.json", projection=projection, workers=0, quiet=True)
    store = prep.open(out)
    return {sample["id"]: Frame(sample["rgb"], store.metres(sample["depth"]), sample["sky"]) for sample in store}


def with_skyline(samples: Path) -> dict[str, Frame]:
    """Photos whose depth is missing, but whose rendered skyline is there."""
    frames = {}
    for folder in sorted(samples.glob("geopose3k/extras/photos/*")):
        rgb = images.rgb(next(folder.glob("photo.*")).read_bytes())
        land = images.rgb((folder / "dem_terrain_mask.png").read_bytes())[..., 0]
        size = resample.fitted(resample.size_of(rgb), 1024)
        frames[folder.name] = Frame(resample.smooth(rgb, size), None, np.asarray(resample.nearest(land, size) < 128))
    return frames

"""Generate small scenes, and build the stores that small.toml trains on."""

import argparse
from pathlib import Path

import prep
from prep import demo

# Scenes, frames of each, and their height and width.
PLANS = {
    "eden": (60, 3, (72, 96)),
    "diw": (100, 1, (72, 96)),
    "nyu": (200, 3, (72, 96)),
    "kitti": (100, 2, (64, 208)),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name, (scenes, frames, size) in PLANS.items():
        raw, store = folder / "raw" / name, folder / "stores" / f"{name}.zarr"
        demo.generate(name, raw, scenes=scenes, frames=frames, size=size)
        prep.run(name, raw, store, manifest=folder / "manifests" / f"{name}.json", workers=1, quiet=True)
        print(prep.open(store), flush=True)

"""Write the stores of the installed release into an archive, as fixtures that every later version must open.

Run it with that release's prep: `python tests/released/record.py tests/released/0.1.0`. The raw data is generated, and
goes in as ZIP files, whose checksums stay the same in any checkout.
"""

import hashlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import prep
from prep import demo

RECIPES = {"geopose3k": (48, 72), "megadepth": (24, 32), "kitti-stereo": (48, 128), "tum": (16, 24), "sintel": (16, 24)}


def contents(store):
    """The SHA-256 of each array of each sample, by id and field."""
    return {
        sample["id"]: {name: hashlib.sha256(sample[name].tobytes()).hexdigest()[:16] for name in fields(sample)}
        for sample in store
    }


def fields(sample):
    return sorted(sample.keys() - {"id", "split", "scene", "time"})


def record(folder):
    expected = {}
    for name, size in RECIPES.items():
        with tempfile.TemporaryDirectory() as generated:
            demo.generate(name, Path(generated), scenes=3, frames=3 if name == "megadepth" else 1, size=size)
            for unused in list(Path(generated).glob("*/*/cyl")):
                shutil.rmtree(unused)
            raw = shutil.make_archive(folder / "raw" / name, "zip", generated)
        store, manifest = folder / "stores" / f"{name}.zarr", folder / "manifests" / f"{name}.json"
        prep.run(name, raw, store, manifest=manifest, workers=1, quiet=True)
        if name == "geopose3k":
            prep.add_masks(store, manifest=manifest, workers=1, quiet=True)
        expected[name] = contents(prep.open(store))
    (folder / "contents.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        record(Path(place))
        shutil.make_archive(sys.argv[1], "xztar", place, owner="root", group="root")

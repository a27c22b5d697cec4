from dataclasses import dataclass, replace

import torch

from prep import demo, fields, registry

SIZE = (32, 48)
NAMES = ("eden", "sintel", "diw", "nyu", "tum", "megadepth", "eth3d", "kitti", "geopose3k", "lsar")


def _masked(recipe):
    """The recipe with the lower half of each photo as terrain, which spares the tests a segmentation network."""

    @dataclass(frozen=True)
    class Masked(recipe):
        def describe(self, raw):
            dataset = recipe.describe(self, raw)
            return replace(dataset, fields=(*dataset.fields, fields.DEPTH_MASK))

        def convert(self, files):
            sample = recipe.convert(self, files)
            terrain = ~sample["sky"]
            terrain[: len(terrain) // 2] = False
            return sample | {"terrain": terrain}

    return Masked


def generated(build, folder, names=NAMES):
    """A folder of small stores, each with at least two samples in `train`."""
    for name in names:
        scenes, frames = {"diw": (23, 1), "nyu": (8, 1), "geopose3k": (4, 1), "megadepth": (1, 4)}.get(name, (1, 3))
        demo.generate(name, folder / "raw" / name, scenes=scenes, frames=frames, size=SIZE)
        recipe = _masked(recipe) if (recipe := registry.find(name)).terrain else recipe
        build(recipe, folder / "raw" / name, folder / f"{name}.zarr")
    return folder


def plain(batch):
    """A sample or batch that `==` compares."""
    return {name: value.tolist() if isinstance(value, torch.Tensor) else value for name, value in batch.items()}

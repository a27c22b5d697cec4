"""One store and split as a PyTorch dataset."""

from collections.abc import Collection, Sequence
from typing import Any, Literal, SupportsIndex

import numpy as np
import torch

from prep import kinds
from prep.errors import PrepError
from prep.evaluation import ground_truth
from prep.fields import Array, Window
from prep.kinds import Frame, Transform
from prep.locations import Location
from prep.store.reader import Store
from prep.training.tensors import mask_name, tensors
from prep.training.transforms import Crop

type DepthAs = Literal["stored", "metres"]


class Dataset(torch.utils.data.Dataset[dict[str, Any]]):
    """The samples of `split` (or "all") that hold every one of `fields`, as dicts of tensors with an `id`.

    `depth` is the stored target, or z-depth in metres. Its mask is `valid`, and that of any other field which can
    have holes is `<field>_valid`. `masks=False` uses a mountain store's depth without its masks.
    `input="render"` yields the render as `rgb`. Photos are float32 from 0 to 1, or the stored bytes with `uint8`.

    Transforms draw from PyTorch's generator, so they differ in each epoch. With `seed`, a sample is always the same.
    """

    def __init__(
        self,
        store: Store | Location,
        split: str | None = "train",
        fields: Sequence[str] = ("rgb", "depth"),
        *,
        transforms: Sequence[Transform] = (),
        depth: DepthAs = "stored",
        input: Literal["rgb", "render"] = "rgb",
        masks: bool = True,
        uint8: bool = False,
        having: Collection[str] = (),
        plain: Collection[str] = (),
        seed: int | None = None,
    ) -> None:
        self.store = store = store if isinstance(store, Store) else Store(store)
        if depth not in ("stored", "metres"):
            raise PrepError(f'`depth` is "stored" or "metres", not {depth!r}.')
        if input not in ("rgb", "render"):
            raise PrepError(f'`input` is "rgb" or "render", not {input!r}.')
        if isinstance(fields, str) or not fields:
            raise PrepError(f'`fields` is a list such as ["rgb", "depth"], not {fields!r}.')
        if not isinstance(transforms, Sequence) or any(isinstance(transform, type) for transform in transforms):
            raise PrepError(f"`transforms` is a list such as [Crop(384), Flip()], not {transforms!r}.")
        if isinstance(having, str):
            raise PrepError(f'`having` is a list such as ["intrinsics"], not {having!r}.')
        if seed is not None and seed < 0:
            raise PrepError(f"`seed` is a whole number from 0, not {seed}.")
        split = None if split == "all" else split
        self.transforms, self.uint8, self.plain, self.seed = tuple(transforms), uint8, tuple(plain), seed
        self._sources = {name: input if name == "rgb" else name for name in fields}
        needed = list(dict.fromkeys([*self._sources.values(), *having]))
        if unknown := [name for name in needed if name not in store.fields]:
            raise PrepError(f"{store.location} holds no `{unknown[0]}`. Choose from {', '.join(store.fields)}.")
        if taken := [name for name in fields if mask_name(name) in fields]:
            raise PrepError(
                f"`{mask_name(taken[0])}` is the key of `{taken[0]}`'s mask, so these two fields cannot go together."
            )
        self.positions = store.positions(split, needed)
        if not self.positions.size:
            raise ground_truth.no_samples_error(store, split, needed, "`split`")

        self._types = store.types
        self._metres = "depth" in fields and depth == "metres"
        self._from_ray = self._metres and self._check_metres()
        self._mask = (
            ground_truth.depth_mask(store, self.positions, "masks=False") if "depth" in fields and masks else None
        )
        read = {*self._sources.values(), *filter(None, [self._mask])}
        companions = {kinds.of(self._types[name]).moves_with for name in read if self.transforms} - {""}
        read |= {name for name, field in self._types.items() if field.kind in companions}
        self._pictures = {name for name in read if self._types[name].per_pixel}
        self._others = read - self._pictures

    def _check_metres(self) -> bool:
        """Whether the store holds ray distance, which takes a camera to convert."""
        meaning, location = self.store.depth, self.store.location
        if not meaning or meaning.unit != "metres":
            raise PrepError(f'{location} has relative depth, in a unit of each scene\'s own. Use depth="stored".')
        if meaning.kind == "ray" and (which := ground_truth.describe_missing(self.store, self.positions, "intrinsics")):
            raise PrepError(
                f"{location} holds ray distance, and has no camera to turn it into z-depth for {which}. "
                'Use depth="stored", or leave those samples out with having=["intrinsics"].'
            )
        return meaning.kind == "ray"

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        if not self.transforms:
            return self.read(index, None)
        seed = int(torch.randint(1 << 62, ())) if self.seed is None else [self.seed, self.positions[index]]
        return self.read(index, np.random.default_rng(seed))

    def read(self, index: SupportsIndex, random: np.random.Generator | None) -> dict[str, Any]:
        """A sample whose transforms draw from `random`. With None, it is not transformed."""
        store, position = self.store, self.positions[index]
        arrays = store.arrays(position, self._others)
        frame = Frame(arrays, self._types, store.size(position), store.camera_model, self.plain)
        if random is not None and self.transforms and type(crop := self.transforms[0]) is Crop:
            window, rest = crop.window(frame, random), self.transforms[1:]
            frame = crop.finish(frame.but(self._pixels(position, frame, window)), window)
        else:
            frame, rest = frame.but(self._pixels(position, frame, None)), self.transforms
        if random is not None:
            for transform in rest:
                frame = transform(frame, random)
        sample: dict[str, Any] = {"id": store.labels(position)["id"]}
        for name, source in self._sources.items():
            within = frame.arrays[self._mask] if name == "depth" and self._mask else None
            made = tensors(self._types[source], frame.arrays[source], within, self.uint8)
            sample |= {name if key == source else key: tensor for key, tensor in made.items()}
        return sample

    def _pixels(self, position: int, frame: Frame, window: Window | None) -> dict[str, Array]:
        arrays = self.store.arrays(position, self._pictures, window)
        if self._metres and self.store.depth and self.store.depth.curve.name != "none":
            arrays["depth"] = self.store.metres(arrays["depth"])
        if self._from_ray:
            rows, columns = np.ogrid[window or (slice(frame.size[0]), slice(frame.size[1]))]
            camera = self.store.read(position, ("intrinsics", "distortion"))
            arrays["depth"] /= ground_truth.ray_length(camera, frame.camera_model, rows, columns)
        return arrays

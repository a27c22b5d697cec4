"""One store and split as a PyTorch dataset."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, SupportsIndex

import numpy as np
import torch

from prep import kinds, registry
from prep.errors import PrepError
from prep.evaluation import ground_truth
from prep.fields import SKY, Array, Sample, Size, Window
from prep.kinds import Frame, Transform
from prep.locations import Location
from prep.store.reader import Store
from prep.training import pipeline, targets
from prep.training.tensors import PHOTOS, Place, mask_name, photo, tensors
from prep.training.transforms import Crop, Undistort

type DepthAs = Literal["stored", "metres"]
type Generators = Callable[[int], np.random.Generator]
"""Gives the generator for the transform of each number."""

_CAMERA, _CLIPPED = ("intrinsics", "distortion"), SKY.but(name="_clipped", kind="mask")


class Dataset(torch.utils.data.Dataset[dict[str, Any]]):
    """A PyTorch dataset of the samples in `split` that hold every one of `fields`. `split="all"` takes any split.

    A sample is a dict of tensors, with its `id`. A missing value is 0, and false in the field's mask, which is `valid`
    for `depth` and `<field>_valid` for any other field that can have holes.

    - `fields` may name `disparity`, `points` and `rays`, which are computed from depth and camera. If the store has a
      field of that name, it is read instead, unless `computed` is true.
    - `depth` is "stored" for the values on the recipe's curve, or "metres" for z-depth in metres.
    - `input="render"` yields the render as `rgb`. Photos are float32 from 0 to 1, or the stored bytes with `uint8`.
    - `masks=False` uses rendered depth without its masks. `sky=False` takes the sky out of `valid`, and `clipped=False`
      the pixels that the recipe has clipped.
    - `having` names further fields that a sample must hold. They are not yielded.
    - `plain` names fields that have no kind and hold no geometry. Transforms refuse a field without a kind otherwise,
      as they cannot tell how it should change.
    - `seed` gives each sample the same augmentation in every epoch. Without it, transforms draw from the seed of a
      `Loader`, or else from PyTorch's generator.
    """

    def __init__(
        self,
        store: Store | Location,
        split: str | None = "train",
        fields: Sequence[str] = ("rgb", "depth"),
        *,
        transforms: Sequence[Transform | Callable[[Any], Any]] = (),
        depth: DepthAs = "stored",
        input: Literal["rgb", "render"] = "rgb",
        masks: bool = True,
        sky: bool = True,
        clipped: bool = True,
        computed: bool = False,
        uint8: bool = False,
        having: Collection[str] = (),
        plain: Collection[str] = (),
        seed: int | None = None,
    ) -> None:
        self.store = store = store if isinstance(store, Store) else Store(registry.store_of(store))
        if depth not in ("stored", "metres"):
            raise PrepError(f'`depth` is "stored" or "metres", not {depth!r}.')
        if input not in ("rgb", "render"):
            raise PrepError(f'`input` is "rgb" or "render", not {input!r}.')
        if isinstance(fields, str) or not fields:
            raise PrepError(f'`fields` is a list such as ["rgb", "depth"], not {fields!r}.')
        for name, names in (("having", having), ("plain", plain)):
            if isinstance(names, str):
                raise PrepError(f"`{name}` is a list such as [{names!r}], not {names!r}.")
        if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
            raise PrepError(f"`seed` is a whole number from 0, not {seed!r}.")
        split = None if split == "all" else split
        self.transforms = pipeline.checked(transforms, uint8)
        self.fields, self.uint8, self.plain, self.seed = tuple(fields), uint8, tuple(plain), seed
        self._computed = [n for n in fields if n in targets.FIELDS and (computed or n not in store.fields)]
        self._sources = {name: input if name == "rgb" else name for name in fields if name not in self._computed}
        read = {*self._sources.values(), *(need for name in self._computed for need in targets.NEEDS[name])}
        needed = list(dict.fromkeys([*self._sources.values(), *sorted(read), *having]))
        if unknown := [name for name in needed if name not in store.fields]:
            raise PrepError(f"{store.location} holds no `{unknown[0]}`. Choose from {', '.join(store.fields)}.")
        if taken := [name for name in fields if mask_name(name) in fields]:
            raise PrepError(
                f"`{mask_name(taken[0])}` is the key of `{taken[0]}`'s mask, so these two fields cannot go together."
            )
        self.positions = store.positions(split, needed)
        if not self.positions.size:
            raise ground_truth.no_samples_error(store, split, needed, "`split`")

        self._types, self._sky, self._clipped = store.types | {_CLIPPED.name: _CLIPPED}, sky, clipped
        self._from_depth = [name for name in self._computed if "depth" in targets.NEEDS[name]]
        self._as_z = "depth" in read and (depth == "metres" or "depth" not in fields)
        self._from_ray = "depth" in read and self._check_depth(depth == "metres" and "depth" in fields)
        self._mask = (
            ground_truth.depth_mask(store, self.positions, "masks=False") if "depth" in read and masks else None
        )
        read |= {self._mask or "", "sky" if "depth" in read and (self._from_depth or not sky) else ""}
        if self._from_ray or {"points", "rays"} & {*self._computed} or Undistort in map(type, self.transforms):
            read |= set(_CAMERA)
        read &= self._types.keys()
        companions = {kinds.of(self._types[name]).moves_with for name in read if self.transforms} - {""}
        read |= {name for name, field in self._types.items() if field.kind in companions}
        self._pictures = {name for name in read if self._types[name].per_pixel}
        self._others = read - self._pictures

    def _check_depth(self, in_metres: bool) -> bool:
        """Whether the store holds ray distance that has to become z-depth, which takes a camera."""
        meaning, location = self.store.depth, self.store.location
        if in_metres and (not meaning or meaning.unit != "metres"):
            raise PrepError(f'{location} has relative depth, in a unit of each scene\'s own. Use depth="stored".')
        if not meaning or meaning.kind != "ray":
            return False
        if self._from_depth and not self._as_z:
            raise PrepError(f'{location} holds ray distance. For `{self._from_depth[0]}` too, use depth="metres".')
        if self._as_z and (which := ground_truth.describe_missing(self.store, self.positions, "intrinsics")):
            raise PrepError(
                f"{location} holds ray distance, and has no camera to turn it into z-depth for {which}. "
                'Use depth="stored", or leave those samples out with having=["intrinsics"].'
            )
        return self._as_z

    @property
    def photos(self) -> list[str]:
        """The keys of the photos that are stored as whole numbers."""
        fields = {name: self._types[source] for name, source in self._sources.items()}
        return [name for name, field in fields.items() if field.kind in PHOTOS and np.dtype(field.dtype).kind == "u"]

    @property
    def maps(self) -> list[str]:
        """The keys of the fields that have a value for each pixel."""
        return [*(name for name, source in self._sources.items() if self._types[source].per_pixel), *self._computed]

    def settings(self) -> object:
        """What decides which samples of the store each index gives, besides `positions`."""
        return None

    def meanings(self) -> dict[str, str]:
        """What the values under each key are, in words. Datasets may be mixed only where these are equal."""
        form = "bytes" if self.uint8 else pipeline.describe_colours(self.transforms)
        found = dict.fromkeys(self.photos, form) | {name: targets.MEANINGS[name] for name in self._computed}
        found |= {name: "the store's own field" for name in targets.FIELDS if name in self._sources}
        if "segmentation" in self.fields:
            found["segmentation"] = f"the classes of {self.store.attributes.recipe.name}"
        if "depth" in self.fields and (meaning := self.store.depth):
            curve, kind = meaning.curve, "z-depth" if meaning.kind == "z" or self._as_z else "ray distance"
            if self._as_z or curve.name == "none":
                found["depth"] = f"{kind} in metres" if meaning.unit == "metres" else f"relative {kind}"
            else:
                unit = "relative " * (meaning.unit != "metres")
                found["depth"] = f"{unit}{kind} on a {curve.name} curve from {curve.near:g} to {curve.far:g}"
        return found

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def is_random(self) -> bool:
        """Whether reading a sample draws anything."""
        return bool(self.transforms)

    def generator(self, index: SupportsIndex, seed: int | Sequence[int] | None = None) -> np.random.Generator:
        """What a sample draws from: by the dataset's own seed, or else by this one, or else by PyTorch's generator."""
        if self.seed is not None:
            return np.random.default_rng([self.seed, self.positions[index]])
        return np.random.default_rng(int(torch.randint(1 << 62, ())) if seed is None else seed)

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        return self.read(index, self.generator(index) if self.is_random else None)

    def read(
        self,
        index: SupportsIndex,
        random: np.random.Generator | None,
        size: Size | None = None,
        place: Place | None = None,
        as_bytes: bool = False,
    ) -> dict[str, Any]:
        """A sample whose transforms draw from `random`. With None, it is not transformed.

        A loader may ask for a `size`, give the `place` for the maps, and take photos `as_bytes` to finish elsewhere.
        """
        position = self.positions[index]
        frame = self._frame(position, None if random is None else lambda _: random, size)
        return self._sample(position, frame, place, as_bytes)

    def _frame(self, position: int, generators: Generators | None, size: Size | None) -> Frame:
        store, steps = self.store, pipeline.to_size(self.transforms, size) if generators else ()
        others = store.arrays(position, self._others) if self._others else {}
        frame, done = Frame(others, self._types, store.size(position), store.camera_model, self.plain), 0
        if generators and steps and type(crop := steps[0]) is Crop:
            window, done = crop.window(frame, generators(0)), 1
            frame = crop.finish(frame.but(self._pixels(position, frame, window)), window)
        else:
            frame = frame.but(self._pixels(position, frame, None))
        for number, transform in enumerate(steps[done:], done):
            assert generators
            frame = pipeline.applied(transform, frame, generators(number))
        return frame

    def _pixels(self, position: int, frame: Frame, window: Window | None) -> Sample:
        arrays = self.store.arrays(position, self._pictures, window)
        if "depth" not in arrays or not self.store.depth:
            return arrays
        curve = self.store.depth.curve
        if (not self._clipped or "points" in self._computed) and (curve.near or np.isfinite(curve.far)):
            low, high = curve.encode([curve.near, curve.far])
            arrays[_CLIPPED.name] = (arrays["depth"] <= low) | (arrays["depth"] >= high)
        if self._as_z and curve.name != "none":
            arrays["depth"] = curve.decode(arrays["depth"])
        if self._from_ray:
            rows, columns = np.ogrid[window or (slice(frame.size[0]), slice(frame.size[1]))]
            arrays["depth"] /= ground_truth.ray_length(frame.arrays, frame.camera_model, rows, columns)
        return arrays

    def _within(self, name: str, arrays: Sample) -> Array | None:
        """Where depth, or a target that is made from it, may count. Neither sky nor a clipped pixel has a point."""
        sky, clipped = arrays.get("sky"), arrays.get(_CLIPPED.name)
        masks = [arrays[self._mask]] if self._mask else []
        if sky is not None and (name == "points" or not self._sky):
            masks.append(~sky)
        if clipped is not None and (name == "points" or not self._clipped):
            masks.append(~clipped | sky if name == "disparity" and sky is not None else ~clipped)
        return np.logical_and.reduce(masks) if masks else None

    def _target(self, name: str, frame: Frame) -> Array:
        if name == "rays":
            return targets.rays(frame)
        z = frame.arrays["depth"]
        z = self.store.depth.curve.decode(z) if self.store.depth and not self._as_z else z
        return targets.points(frame, z) if name == "points" else targets.disparity(z, frame.arrays.get("sky"))

    def _sample(self, position: int, frame: Frame, place: Place | None, as_bytes: bool) -> dict[str, Any]:
        sample: dict[str, Any] = {"id": self.store.labels(position)["id"]}
        added = sorted(frame.arrays.keys() - {*self._pictures, *self._others, _CLIPPED.name})
        for name, source in (dict(zip(added, added, strict=True)) | self._sources).items():
            field, values = frame.kind(source).field, np.asarray(frame.arrays[source])
            field = field if field.name == name else field.but(name=name)
            if values.dtype.kind not in "biuf":
                sample[name] = frame.arrays[source]
            elif field.kind in PHOTOS and np.dtype(field.dtype).kind == "u":
                normalization = None if as_bytes else frame.normalization
                sample[name] = photo(name, values, frame.white(source), normalization, self.uint8 or as_bytes, place)
            else:
                within = self._within(name, frame.arrays) if name == "depth" else None
                sample |= tensors(field, frame.finished(source), within, place)
        for name in self._computed:
            within = self._within(name, frame.arrays) if name in self._from_depth else None
            sample |= tensors(targets.FIELDS[name], self._target(name, frame), within, place)
        if self._from_depth:
            sample["metric"] = torch.tensor(bool(self.store.depth and self.store.depth.unit == "metres"))
        return sample

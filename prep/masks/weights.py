"""Finding weights on the client, as one value that holds all that a worker needs."""

import hashlib
import io
import json
import struct
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path
from typing import Any

from prep.errors import PrepError, missing_extra
from prep.locations import read_limited
from prep.masks.backbone import fetch_backbone
from prep.masks.layers import CELL, PATCH, misfit
from prep.masks.settings import Settings

SHIPPED = "terrain-head.safetensors"
HEAD_KEY = "prep-head"
BACKGROUND = "__background__"
_CLASS_KEYS = ("classes", "class_names", "categories")
_CHOICES = "Give `voc`, a head from `prep fit-masks`, or a torchvision DeepLabv3 checkpoint."


@dataclass(frozen=True)
class Weights:
    """A network's weights. `tensors` is a safetensors file: a head for `backbone`, or without one a whole model."""

    name: str
    digest: str
    classes: tuple[str, ...]
    tensors: bytes = field(repr=False)
    backbone: bytes | None = field(repr=False)

    def resolve(self, settings: Settings, *, chosen: bool = False) -> Settings:
        """`settings` with the classes that count for these weights. `chosen` says that the user named them.

        A recipe's classes give way to the weights: to those of them that the weights know, or else to the background.
        """
        known = tuple(name for name in settings.classes if name in self.classes)
        if chosen:
            spelt = {name.strip("_"): name for name in self.classes} | {name: name for name in self.classes}
            if all(name in spelt for name in settings.classes):
                return replace(settings, classes=tuple(spelt[name] for name in settings.classes))
        elif known:
            return replace(settings, classes=known)
        elif background := tuple(name for name in self.classes if name in (BACKGROUND, "background")):
            return replace(settings, classes=background)
        unknown = ", ".join(name for name in settings.classes if name not in self.classes)
        raise PrepError(
            f"The weights {self.name} have no class {unknown}. Choose --classes from {', '.join(self.classes)}."
        )


def _metadata(data: bytes) -> dict[str, str] | None:
    """The metadata of a safetensors file, or None for a file of another kind."""
    if data[8:9] != b"{":
        return None
    return dict(json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]]).get("__metadata__") or {})


def _names(names: Any, name: str) -> tuple[str, ...]:
    if not isinstance(names, list | tuple) or not names:
        raise PrepError(f"--weights {name} does not list its classes. Give their names, in order, with --class-names.")
    if not all(isinstance(each, str) and each for each in names) or len(set(names)) < len(names):
        raise PrepError(f"The class names for --weights {name} must be distinct words. Give them with --class-names.")
    return tuple(names)


def _shapes(data: bytes) -> dict[str, list[int]]:
    import safetensors

    return {name: tensor["shape"] for name, tensor in safetensors.deserialize(data)}


def _head(name: str, data: bytes, note: str, class_names: Sequence[str] | None) -> Weights:
    import safetensors

    try:
        classes = json.loads(note)["classes"]
        found = _shapes(data)
    except (ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise PrepError(f"--weights {name} is damaged ({error}). Copy it again, or fit it again.") from None
    if class_names and list(class_names) != classes:
        raise PrepError(f"{name} names its own classes. Leave out --class-names; --classes chooses among them.")
    classes, wanted = _names(classes, name), _shapes((resources.files(__package__) / SHIPPED).read_bytes())
    for last in ("classify.3.weight", "classify.3.bias"):
        wanted[last][0] = len(classes) * (PATCH // CELL) ** 2
    if other := sorted(key for key in found | wanted if found.get(key) != wanted.get(key)):
        raise misfit(name, "a head of this version of prep", len(classes), f"{other[0]} does not fit")
    return Weights(name, hashlib.sha256(data).hexdigest(), classes, data, fetch_backbone())


def _need_torch(name: str) -> None:
    if missing := missing_extra(
        f"--weights {name} is no head from `prep fit-masks`, and so", "torch", "torch", "torchvision"
    ):
        raise PrepError(missing)


def _unpacked(name: str, data: bytes, metadata: dict[str, str] | None) -> tuple[dict[str, Any], Any]:
    """A checkpoint's tensors, and the class names that it holds, if any."""
    import safetensors.torch
    import torch

    try:
        if metadata is not None:
            listed = {key: json.loads(metadata[key]) for key in _CLASS_KEYS if metadata.get(key, "").startswith("[")}
            content = {"model": safetensors.torch.load(data), **listed}
        else:
            with warnings.catch_warnings(action="ignore"):
                content = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except Exception as error:  # torch reports bad bytes with errors of many types
        raise PrepError(
            f"--weights {name} is damaged, is not a checkpoint, or holds Python objects, which prep does not load "
            "because they can run code. Save only the tensors: torch.save(model.state_dict(), FILE)."
        ) from error
    content = content if isinstance(content, Mapping) else {}
    inner = (content[key] for key in ("model", "state_dict", "model_state_dict") if key in content)
    state = next((each for each in inner if isinstance(each, Mapping)), content)
    tensors = {
        str(key).removeprefix("module."): value.detach().clone(memory_format=torch.contiguous_format)
        for key, value in state.items()
        if isinstance(value, torch.Tensor) and "aux_classifier." not in str(key)
    }
    return tensors, next((content[key] for key in _CLASS_KEYS if key in content), None)


def _checkpoint(name: str, data: bytes, metadata: dict[str, str] | None, class_names: Sequence[str] | None) -> Weights:
    import safetensors.torch

    from prep.masks.network import trained_part

    state, listed = _unpacked(name, data, metadata)
    if "classifier.4.bias" not in state:
        raise PrepError(f"--weights {name} is not a DeepLabv3: it has no layer classifier.4. {_CHOICES}")
    classes, outputs = _names(list(class_names) if class_names else listed, name), state["classifier.4.bias"].numel()
    if len(classes) != outputs:
        raise PrepError(
            f"--weights {name} has {outputs} classes, not {len(classes)}. Name them all with --class-names."
        )
    trained_part(name, state, outputs, head=False)
    # The same file under other names gives other masks.
    digest = hashlib.sha256(data + json.dumps(classes).encode()).hexdigest()
    return Weights(name, digest, classes, safetensors.torch.save(state), None)


def _voc(class_names: Sequence[str] | None) -> Weights:
    import torch
    from torchvision.models.segmentation import DeepLabV3_ResNet50_Weights

    stock = DeepLabV3_ResNet50_Weights.COCO_WITH_VOC_LABELS_V1
    path = Path(torch.hub.get_dir(), "checkpoints", stock.url.rpartition("/")[2])
    prefix = path.stem.rpartition("-")[2]  # torchvision names a file after the start of its SHA-256
    try:
        if not path.is_file():
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(stock.url, str(path), prefix, progress=False)
        data = path.read_bytes()
    except (OSError, RuntimeError) as error:
        raise PrepError(
            f"--weights voc is not cached, and could not be downloaded ({error}). "
            f"To work offline, fetch {stock.url} on another machine and copy it to {path}."
        ) from error
    if not hashlib.sha256(data).hexdigest().startswith(prefix):
        raise PrepError(f"{path} is damaged: its SHA-256 should start with {prefix}. Delete it, and run again.")
    return _checkpoint("voc", data, None, class_names or stock.meta["categories"])


def fetch(name_or_path: str | None, class_names: Sequence[str] | None = None) -> Weights:
    """The shipped head for None, torchvision's pretrained model for "voc", and otherwise a head or checkpoint file.

    `class_names` names the outputs of a checkpoint, in order. Only checkpoints need torch to be imported.
    """
    if name_or_path == "voc":
        _need_torch("voc")
        return _voc(class_names)
    file = resources.files(__package__) / SHIPPED if name_or_path is None else Path(name_or_path).expanduser()
    try:
        data = file.read_bytes() if name_or_path is None else read_limited(name_or_path, 1000)
        metadata = _metadata(data)
    except OSError as error:
        remedy = "Install prep again." if name_or_path is None else _CHOICES
        raise PrepError(f"Cannot read --weights {file}: {error.strerror}. {remedy}") from None
    except (ValueError, TypeError):
        raise PrepError(f"--weights {file} is damaged: its header is not valid. Copy it again.") from None
    if metadata and HEAD_KEY in metadata:
        return _head(file.name, data, metadata[HEAD_KEY], class_names)
    _need_torch(file.name)
    return _checkpoint(file.name, data, metadata, class_names)

"""The networks: torchvision's DeepLabV3, on frozen DINOv2 features or on one of torchvision's own backbones."""

from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torchvision.models import segmentation
from torchvision.models.segmentation.deeplabv3 import ASPP, DeepLabV3

from prep.errors import PrepError
from prep.masks.backbone import REPOSITORY
from prep.masks.layers import BLOCKS, CELL, DEVIATION, HEADS, MEAN, PATCH, RATES, TRAINED_SIDE, WIDTH, misfit

CHANNELS = len(BLOCKS) * WIDTH
_NARROW = 128


def fast_dtype(device: torch.device) -> torch.dtype:
    """Chooses half precision where the hardware has it. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.float16
    native = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_tile")))
    return torch.bfloat16 if native and torch.backends.mkldnn.is_available() else torch.float32


def normalised(photos: Tensor) -> Tensor:
    """Turns uint8 (N, H, W, 3) into the float32 (N, 3, H, W) that all these networks were trained on."""
    mean, deviation = 255 * torch.tensor([MEAN, DEVIATION], device=photos.device)
    return torch.permute((photos - mean) / deviation, (0, 3, 1, 2))


class Features(nn.Module):
    """Patch tokens from several depths of DINOv2-small, side by side."""

    def __init__(self, file: bytes) -> None:
        from transformers import Dinov2Config, Dinov2Model
        from transformers.utils import logging

        super().__init__()
        config = Dinov2Config(hidden_size=WIDTH, num_attention_heads=HEADS, image_size=TRAINED_SIDE, patch_size=PATCH)
        bars = logging.is_progress_bar_enabled()
        logging.disable_progress_bar()
        try:
            # Not load_state_dict: transformers has renamed the layers since the file was written, and maps them here.
            loaded: Any = Dinov2Model.from_pretrained(
                None,
                config=config,
                state_dict=safetensors.torch.load(file),
                output_loading_info=True,
            )
        finally:
            if bars:
                logging.enable_progress_bar()
        self.dino, report = loaded
        if report["missing_keys"]:
            raise PrepError(
                f"This version of transformers left {min(report['missing_keys'])} of {REPOSITORY} without weights. "
                "Install another version of transformers."
            )
        self.dino.requires_grad_(False)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        states = self.dino(pixels, output_hidden_states=True).hidden_states
        tokens = torch.cat([self.dino.layernorm(states[block][:, 1:]) for block in BLOCKS], dim=2)
        return {"out": tokens.unflatten(1, (pixels.shape[2] // PATCH, -1)).permute(0, 3, 1, 2)}


class Head(nn.Module):
    """ASPP on narrowed features, with a path around it so that things as small as a patch are not averaged away."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.narrow = nn.Sequential(nn.Conv2d(CHANNELS, _NARROW, 1, bias=False), nn.BatchNorm2d(_NARROW), nn.ReLU())
        self.aspp = ASPP(_NARROW, RATES, _NARROW)
        self.classify = nn.Sequential(
            nn.Conv2d(_NARROW, _NARROW, 3, padding=1, bias=False),
            nn.BatchNorm2d(_NARROW),
            nn.ReLU(),
            nn.Conv2d(_NARROW, classes * (PATCH // CELL) ** 2, 1),
            nn.PixelShuffle(PATCH // CELL),
        )

    def forward(self, features: Tensor) -> Tensor:
        local = self.narrow(features)
        logits: Tensor = self.classify(local + self.aspp(local))
        return logits


def _torchvision_model(state: Mapping[str, Tensor], classes: int) -> DeepLabV3:
    """Builds whichever of torchvision's three DeepLabv3 models has these layers."""
    if "backbone.layer3.22.conv1.weight" in state:
        make = segmentation.deeplabv3_resnet101
    elif "backbone.conv1.weight" in state:
        make = segmentation.deeplabv3_resnet50
    else:
        make = segmentation.deeplabv3_mobilenet_v3_large
    return make(weights=None, weights_backbone=None, num_classes=classes, aux_loss=False)


def trained_part(name: str, state: Mapping[str, Tensor], classes: int, head: bool) -> nn.Module:
    """Builds a head, or a whole torchvision model, in which every tensor comes from `state`."""
    with torch.device("meta"):
        module: nn.Module = Head(classes) if head else _torchvision_model(state, classes)
    try:
        module.load_state_dict(dict(state), assign=True)
    except RuntimeError as error:
        raise misfit(name, "a torchvision DeepLabv3", classes, str(error).splitlines()[-1].strip()[:160]) from None
    return module.float()


def build(name: str, tensors: bytes, classes: int, backbone: bytes | None) -> DeepLabV3:
    """Builds the float32 network on the CPU, ready to predict."""
    part = trained_part(name, safetensors.torch.load(tensors), classes, head=backbone is not None)
    return (part if backbone is None else DeepLabV3(Features(backbone), part)).eval()

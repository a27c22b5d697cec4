"""A Vision Transformer, a ResNet decoder with skips from four of its depths, and one head for each modality."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from prep import PrepError

TAPS = 4
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, which DINOv2 expects


@dataclass(frozen=True)
class Config:
    """`heads` gives each modality's channels. With `pretrained`, the hub's model decides width, layers and patch."""

    heads: dict[str, int]
    width: int
    layers: int
    patch: int
    decoder: int
    pretrained: str | None = None


def resized(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    return functional.interpolate(maps, size, mode="bilinear")


class Encoder(nn.Module):
    """Gives the tokens after each layer."""

    def __init__(self, width: int, layers: int, patch: int) -> None:
        super().__init__()
        self.width, self.patch = width, patch
        self.embed = nn.Conv2d(3, width, patch, stride=patch)
        self.position = nn.Parameter(0.1 * torch.randn(1, width, 16, 16))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, max(1, width // 32), 4 * width, 0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        patches = self.embed(images)
        tokens = (patches + resized(self.position, patches.shape[2:])).flatten(2).transpose(1, 2)
        return [tokens := layer(tokens) for layer in self.layers]


class HubEncoder(nn.Module):
    """The same from a model such as facebook/dinov2-small."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModel

        super().__init__()
        try:
            self.model = AutoModel.from_pretrained(name, use_safetensors=True)
        except OSError as error:
            raise PrepError(f"Cannot load --pretrained {name}. Give a model's name or folder. {error}") from None
        self.width, self.patch = self.model.config.hidden_size, self.model.config.patch_size

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(self.model(images, output_hidden_states=True, interpolate_pos_encoding=True).hidden_states[1:])


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        # Not batch norm, whose statistics would mix datasets, and would differ with the number of ranks.
        halves = [(nn.GroupNorm(4, width), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1)) for _ in range(2)]
        self.body = nn.Sequential(*halves[0], *halves[1])

    def forward(self, maps: Tensor) -> Tensor:
        return maps.add(self.body(maps))


class ViUT(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, width = config, config.decoder
        self.encoder = (
            HubEncoder(config.pretrained) if config.pretrained else Encoder(config.width, config.layers, config.patch)
        )
        tokens = self.encoder.width
        # From the deepest tap at half the patch grid's resolution to the shallowest at four times it.
        rescale = [nn.Conv2d(tokens, width, 3, 2, 1), *(nn.ConvTranspose2d(tokens, width, n, n) for n in (1, 2, 4))]
        self.skips = nn.ModuleList(nn.Sequential(nn.GroupNorm(1, tokens), layer) for layer in rescale)
        self.blocks = nn.ModuleList(Residual(width) for _ in range(TAPS))
        self.heads = nn.ModuleDict(
            {
                modality: nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.ReLU(), nn.Conv2d(width, channels, 1))
                for modality, channels in config.heads.items()
            }
        )

    def forward(self, images: Tensor, modality: str) -> Tensor:
        """Only this modality's head runs, so no other gets a gradient."""
        size, patch = images.shape[2:], self.encoder.patch
        rows, columns = (max(1, round(side / patch)) for side in size)
        mean, deviation = images.new_tensor([MEAN, DEVIATION])[..., None, None]
        layers = self.encoder(resized((images - mean) / deviation, (rows * patch, columns * patch)))
        maps = None
        for tap, skip, block in zip(range(TAPS, 0, -1), self.skips, self.blocks, strict=True):
            tokens = layers[(tap * len(layers) - 1) // TAPS][:, -rows * columns :]  # without any class token
            joined = skip(tokens.transpose(1, 2).unflatten(2, (rows, columns)))
            maps = block(joined if maps is None else joined + resized(maps, joined.shape[2:]))
        output = resized(self.heads[modality](maps), size)
        # The head gives the logarithm, so that one range of values spans a room and a mountain range.
        return output.clamp(-20, 20).exp() if modality in ("depth", "relative_depth") else output

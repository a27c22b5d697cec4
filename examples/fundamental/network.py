"""The network of "Deep Fundamental Matrix Estimation without Correspondences" (Poursaeed), at a size for CPUs.

It gives F between the coordinates of `frames`, where all nine entries have like sizes. In pixels they span seven
orders of magnitude, and a loss on them sees only the largest.
"""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from prep.fields import Size
from prep.geometry.epipolar import Norm

type Layer = Literal["plain", "reconstruction", "epipolar"]
SIZE = (64, 208)
# A side-by-side rig has zero as its last entry. With the right view's origin moved up, ETR has something to divide by.
_RAISED = 1.0
_SIDE_BY_SIDE = ((0.0, 0.0, 0.0), (0.0, 0.0, 1.0), (0.0, -1.0, -_RAISED))


def frames(size: Size) -> tuple[Tensor, Tensor]:
    """From the pixels of each view of a pair of this size to coordinates in which x runs from -1 to 1."""
    (height, width), half = size, SIZE[0] / SIZE[1]
    rows = [[2 / width, 0, 1 / width - 1], [0, 2 * half / height, half / height - half], [0, 0, 1]]
    left, right = (torch.tensor(rows, dtype=torch.float64) for _ in range(2))
    right[1, 2] += _RAISED
    return left, right


def to_pixels(fundamental: Tensor, size: Size) -> Tensor:
    left, right = frames(size)
    return right.T @ fundamental.double().cpu() @ left


def from_pixels(fundamental: Tensor, size: Size) -> Tensor:
    left, right = frames(size)
    return (right.inverse().T @ fundamental @ left.inverse()).float()


def normalised(fundamental: Tensor, norm: Norm) -> Tensor:
    entries = fundamental.flatten(1)
    scale = {"etr": entries[:, -1], "fbn": entries.norm(dim=1), "abs": entries.abs().amax(dim=1)}[norm]
    return fundamental.div(scale[:, None, None])


def _cross(vectors: Tensor) -> Tensor:
    x, y, z = vectors.unbind(1)
    zero = torch.zeros_like(x)
    return torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], 1).view(-1, 3, 3)


def plain(outputs: Tensor) -> Tensor:
    """Nine free entries. In all three layers, outputs of zero give a side-by-side rig."""
    return outputs.new_tensor(_SIDE_BY_SIDE) + outputs.view(-1, 3, 3)


def epipolar(outputs: Tensor) -> Tensor:
    """Two rows, and two weights that make the remaining row from them."""
    rows = outputs.new_tensor(_SIDE_BY_SIDE[1:]) + outputs[:, :6].view(-1, 2, 3)
    # The slides derive the third row, which takes infinite weights for cameras side by side. The first takes zeros.
    return torch.cat([outputs[:, None, 6:] @ rows, rows], 1)


def reconstruction(outputs: Tensor) -> Tensor:
    """K2^-T R [t]x K1^-1, from two focal lengths, three angles and a translation."""
    focals, angles, t = outputs.split([2, 3, 3], 1)
    axes = torch.eye(3, device=outputs.device)
    left, right = (torch.diag_embed((-focal[:, None] * (1 - axes[2])).exp()) for focal in focals.unbind(1))
    right = right @ outputs.new_tensor([[1, 0, 0], [0, 1, -_RAISED], [0, 0, 1]])
    rx, ry, rz = (torch.matrix_exp(_cross(angles * axis)) for axis in axes)
    return right.mT @ rx @ ry @ rz @ _cross(t - axes[0]) @ left


LAYERS = {"plain": (plain, 9), "reconstruction": (reconstruction, 8), "epipolar": (epipolar, 8)}


def _block(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Network(nn.Module):
    """From two batches of RGB photos of `SIZE` to their normalised fundamental matrices."""

    def __init__(self, siamese: bool, position: bool, layer: Layer, norm: Norm, width: int = 16) -> None:
        super().__init__()
        self.siamese, self.position, self.norm = siamese, position, norm
        self.layer, outputs = LAYERS[layer]
        self.features = nn.Sequential(_block(1 if siamese else 2, width, 2, 5), _block(width, 2 * width, 2))
        wide = 4 * width
        self.regressor = nn.Sequential(
            _block(wide if siamese else 2 * width, wide, 2), _block(wide, wide), _block(wide, wide)
        )
        cells = (SIZE[0] // 16) * (SIZE[1] // 16)
        self.dense = nn.Sequential(nn.Linear(cells * wide * (2 if position else 1), 128), nn.ReLU())
        self.head = nn.Linear(128, outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        greys = [photo.mean(1, keepdim=True) - 0.5 for photo in (left, right)]
        if self.siamese:
            features = torch.cat(functional.normalize(self.features(torch.cat(greys))).chunk(2), 1)
        else:
            features = self.features(torch.cat(greys, 1))
        features = self.regressor(features)
        pooled, places = functional.max_pool2d(features, 2, return_indices=True)
        if self.position:
            pooled = torch.cat([pooled, places / features[0, 0].numel()], 1)
        return normalised(self.layer(0.1 * self.head(self.dense(pooled.flatten(1)))), self.norm)

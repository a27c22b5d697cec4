"""Train a network to give a stereo pair's fundamental matrix, and score it on scenes that it has not seen."""

import sys
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from torch.utils.data import DataLoader, RandomSampler
from typer import Option

import prep
from prep.geometry.epipolar import Norm
from prep.training import Dataset, Resize, RotateZoom, collate, save_prediction

from .network import SIZE, Layer, Network, from_pixels, normalised, to_pixels
from .scores import compare

FIELDS = ("rgb", "rgb_right", "intrinsics", "intrinsics_right", "fundamental")
TRANSFORMS = (Resize(SIZE), RotateZoom())


def fit(
    network: Network, pairs: Dataset, steps: int, batch_size: int, workers: int, device: torch.device
) -> list[float]:
    """Each step's loss. No match takes part: the target is F itself."""
    sampler = RandomSampler(pairs, num_samples=steps * batch_size)
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=steps, pct_start=0.15)
    losses = []
    for batch in DataLoader(pairs, batch_size, sampler=sampler, num_workers=workers, collate_fn=collate):
        target = normalised(from_pixels(batch["fundamental"], SIZE), network.norm).to(device)
        error = network(batch["rgb"].to(device), batch["rgb_right"].to(device)) - target
        loss = 10 * error.abs().mean() + error.square().mean()
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if len(losses) % 200 == 0:
            print(f"step {len(losses)}: loss {np.mean(losses[-200:]):.4f}", flush=True)
    return losses


@torch.no_grad()
def predict(network: Network, store: prep.Store, split: str, folder: Path, device: torch.device) -> None:
    """Write F for each pair as it is stored, for `prep eval`."""
    network.eval()
    for batch in DataLoader(Dataset(store, split, FIELDS, transforms=[Resize(SIZE)]), 32, collate_fn=collate):
        matrices = network(batch["rgb"].to(device), batch["rgb_right"].to(device))
        for id, fundamental in zip(batch["id"], matrices, strict=True):
            save_prediction(folder, id, to_pixels(fundamental, store.size(id)))


def main(
    store: Annotated[str, typer.Argument(help="A store from `prep run kitti-stereo`.")],
    siamese: Annotated[bool, Option("--siamese/--single-stream", help="Features of each photo, or of both.")] = False,
    position: Annotated[bool, Option(help="Also use where the last pooling found its maxima.")] = False,
    layer: Annotated[Layer, Option(help="How the outputs become F.")] = "epipolar",
    norm: Annotated[Norm, Option(help="How F is scaled for the loss.")] = "fbn",
    steps: Annotated[int, Option(min=10)] = 1500,
    batch_size: Annotated[int, Option(min=1)] = 16,
    width: Annotated[int, Option(min=1, help="Channels of the first layer.")] = 16,
    split: Annotated[str, Option(help="The split to score on.")] = "test",
    rounds: Annotated[int, Option(min=1, help="Random transforms of each pair that is scored.")] = 10,
    predictions: Annotated[Path | None, Option(help="Write F for the split's stored pairs here.")] = None,
    weights: Annotated[Path | None, Option(help="Save the trained network here.")] = None,
    workers: Annotated[int, Option(min=0, help="Processes that load data.")] = 0,
    seed: int = 0,
) -> None:
    """Train on a store's `train` split, and print pixel distances on another."""
    torch.manual_seed(seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    opened = prep.open(store)
    held_out = Dataset(opened, split, (*FIELDS, "matches"), transforms=TRANSFORMS)
    network = Network(siamese, position, layer, norm, width).to(device)
    fit(network, Dataset(opened, "train", FIELDS, transforms=TRANSFORMS), steps, batch_size, workers, device)
    if weights:
        weights.parent.mkdir(parents=True, exist_ok=True)
        torch.save(network.state_dict(), weights)
    if predictions:
        predict(network, opened, split, predictions, device)
    scores = compare(network, held_out, rounds, device)
    print(f"Distance from the epipolar lines on {len(held_out)} {split} pairs, in pixels of {SIZE[1]} x {SIZE[0]}:")
    print(f"network {scores['network']:.2f}, best constant {scores['constant']:.2f}, true F {scores['truth']:.2f}")


if __name__ == "__main__":
    try:
        typer.run(main)
    except prep.PrepError as error:
        sys.exit(str(error))

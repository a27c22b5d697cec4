"""Write a trained model's depth, in metres, for `prep eval`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import torch
from torch.nn import functional

from prep import PrepError
from prep.training import Dataset, save_prediction

from . import checkpoint
from .model import Config, ViUT


@torch.no_grad()
def predict(run: Path, store: str, out: Path, split: str) -> None:
    notes, device = checkpoint.notes(run), "cuda" if torch.cuda.is_available() else "cpu"
    model = ViUT(Config(**notes["config"])).to(device).eval()
    checkpoint.load(run, model)
    photos = Dataset(store, split, ["rgb"])
    for index in range(len(photos)):
        sample = photos[index]
        # The scale at which a training crop that covers as much as it can shows the scene.
        sides = torch.tensor(sample["rgb"].shape[1:])
        size = (sides * (torch.tensor(notes["size"]) / sides).max()).round().int().tolist()
        photo = functional.interpolate(sample["rgb"][None].to(device), size, mode="bilinear", antialias=True)
        save_prediction(out, sample["id"], model(photo, "depth")[0, 0].cpu())


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the folder of a training run")
    parser.add_argument("store")
    parser.add_argument("out", type=Path, help="the folder for <id>.npy")
    parser.add_argument("--split", default="test")
    try:
        predict(**vars(parser.parse_args(words)))
    except PrepError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()

"""Write a trained model's depth, in metres, for `prep eval`."""

import argparse
import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from prep import PrepError
from prep.training import Dataset, save_prediction

from . import checkpoint
from .model import Config, ViUT


def depth(model: ViUT, photo: Tensor, window: Sequence[int], cover: bool) -> Tensor:
    """The mean over overlapping windows of the training crops' shape and scale, as the model has seen no other."""
    scale = max(want / have for want, have in zip(window, photo.shape[1:], strict=True))
    scale = scale if cover else max(scale, 1)  # without `cover`, a crop never shrinks its pixels
    size = [round(side * scale) for side in photo.shape[1:]]
    photo = functional.interpolate(photo[None], size, mode="bilinear", antialias=True)
    total, counts = photo.new_zeros(size), photo.new_zeros(size)
    starts = ([*range(0, side - span, max(1, span // 4)), side - span] for side, span in zip(size, window, strict=True))
    for top, left in product(*starts):
        rows, columns = slice(top, top + window[0]), slice(left, left + window[1])
        total[rows, columns] += model(photo[..., rows, columns], "depth")[0, 0].log()
        counts[rows, columns] += 1
    return (total / counts).exp()


@torch.no_grad()
def predict(run: Path, store: str, out: Path, split: str) -> None:
    notes, device = checkpoint.notes(run), "cuda" if torch.cuda.is_available() else "cpu"
    model = ViUT(Config(**notes["config"])).to(device).eval()
    checkpoint.load(run, model)
    window = [notes["size"]] * 2 if isinstance(notes["size"], int) else notes["size"]
    photos = Dataset(store, split, ["rgb"])
    for index in range(len(photos)):
        sample = photos[index]
        metres = depth(model, sample["rgb"].to(device), window, bool(notes["cover"]))
        save_prediction(out, sample["id"], metres.cpu())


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

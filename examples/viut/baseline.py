"""Write the constant depth with the least REL on a split, chosen with that split's answers in hand."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from prep import PrepError
from prep.training import Dataset, save_prediction


def best_constant(depths: Sequence[Tensor]) -> Tensor:
    """REL is a weighted sum of distances from the constant, so a weighted median makes it least."""
    values, order = torch.cat(list(depths)).sort()
    weights = torch.cat([1 / (depth.double() * len(depth)) for depth in depths])[order].cumsum(0)
    return values[torch.searchsorted(weights, weights[-1] / 2)]


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("out", type=Path, help="the folder for <id>.npy")
    parser.add_argument("--split", default="test")
    options = parser.parse_args(words)
    try:
        dataset = Dataset(options.store, options.split, ["depth"], depth="metres")
    except PrepError as error:
        sys.exit(str(error))
    samples = [dataset[index] for index in range(len(dataset))]
    constant = best_constant([sample["depth"][sample["valid"]] for sample in samples])
    for sample in samples:
        save_prediction(options.out, sample["id"], constant.reshape(1, 1))
    print(f"{constant:.3f} m")


if __name__ == "__main__":
    main()

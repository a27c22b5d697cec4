"""Pixel distances on held-out pairs: of the network, and of the best F that ignores the photos."""

import numpy as np
import torch
from scipy.optimize import minimize
from torch.utils.data import DataLoader

from prep.evaluation.stereo import agreeing
from prep.fields import Array
from prep.geometry.epipolar import distances
from prep.training import Dataset, collate

from .network import SIZE, Network, from_pixels, to_pixels


def best_constant(matches: list[Array], start: Array) -> Array:
    """The F with the least mean distance on these very pairs, which flatters it."""
    every = np.concatenate(matches)
    weights = np.concatenate([np.full(len(pair), 1 / len(pair) / len(matches)) for pair in matches])

    def matrix(entries: Array) -> Array:
        return to_pixels(torch.from_numpy(entries).view(3, 3), SIZE).numpy()

    first = from_pixels(torch.from_numpy(start), SIZE).double().flatten()
    return matrix(minimize(lambda entries: distances(matrix(entries), every) @ weights, first / first.norm()).x)


@torch.no_grad()
def compare(network: Network, pairs: Dataset, rounds: int, device: torch.device) -> dict[str, float]:
    """Mean distances over `rounds` random transforms of each pair. They are the same ones for every network."""
    network.eval()
    torch.manual_seed(0)
    matches, truths, predictions = [], [], []
    for _ in range(rounds):
        for batch in DataLoader(pairs, 32, collate_fn=collate):
            predicted = to_pixels(network(batch["rgb"].to(device), batch["rgb_right"].to(device)), SIZE)
            for index, truth in enumerate(batch["fundamental"].numpy()):
                if len(scored := agreeing(truth, batch["matches"][index, batch["matches_valid"][index]].numpy())):
                    matches.append(scored)
                    truths.append(truth)
                    predictions.append(predicted[index].numpy())
    constant = best_constant(matches, np.mean(truths, axis=0))
    return {
        name: float(np.mean([distances(f, pair).mean() for f, pair in zip(matrices, matches, strict=True)]))
        for name, matrices in (("network", predictions), ("constant", [constant] * len(truths)), ("truth", truths))
    }

"""The order of training as arithmetic on the step, so that any batch is found without walking to it."""

from collections.abc import Sequence
from fractions import Fraction

import xxhash

_ROUNDS = 8


def key(*parts: object) -> int:
    return xxhash.xxh3_64_intdigest(repr(parts).encode())


def shuffled(index: int, length: int, seed: int) -> int:
    """Item `index` of a random permutation of `length`, in no memory: a Feistel network, repeated until in range."""
    bits = max(3, ((length - 1).bit_length() + 1) // 2)
    mask = (1 << bits) - 1
    while True:
        high, low = index >> bits, index & mask
        for turn in range(_ROUNDS):
            high, low = low, high ^ (xxhash.xxh3_64_intdigest((low << 8 | turn).to_bytes(8, "little"), seed) & mask)
        if (index := high << bits | low) < length:
            return index


def apportioned(turns: int, weights: Sequence[Fraction]) -> list[int]:
    """How many of the first `turns` go to each weight. One more turn adds one to exactly one of them."""
    counts, rest = [], sum(weights, Fraction(0))
    for weight in weights:
        counts.append(int(turns * weight / rest + Fraction(1, 2)))
        turns, rest = turns - counts[-1], rest - weight
    return counts


def alternated(steps: int, first: Sequence[Fraction], second: Sequence[Fraction]) -> list[int]:
    """How many of the first `steps` go to each weight of two groups, which take turns unless one is empty."""
    later = steps // 2 if first and second else 0 if first else steps
    return apportioned(steps - later, first) + apportioned(later, second)

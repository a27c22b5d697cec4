"""Finding a picture again after it has been resized or compressed, in time that grows about linearly."""

import cv2
import numpy as np

from prep.fields import Array

BITS = 256
_MOST_APART = 36  # bits. Copies differ in under 20, and unrelated pictures in about 128
_BANDS, _BAND_BITS, _TRIED = 24, 28, 4


def fingerprint(grey: Array) -> bytes:
    """A perceptual hash: which of the picture's lowest 16 x 16 frequencies are above their median."""
    lowest = cv2.dct(cv2.resize(grey.astype(np.float32), (64, 64), interpolation=cv2.INTER_AREA))[:16, :16]
    return np.packbits(lowest > np.median(lowest)).tobytes()


def _band(prints: Array, random: np.random.Generator) -> Array:
    """One number from some of the bits of each fingerprint."""
    chosen = np.packbits(random.permutation(BITS) < _BAND_BITS).view(np.uint64)
    parts = (prints & chosen) * (random.integers(2**63, size=4, dtype=np.uint64) | 1)
    return np.asarray((parts ^ parts >> 29).sum(axis=1))


def nearest(originals: Array, others: Array) -> tuple[Array, Array]:
    """For each of the `others`, the original that it is a copy of, or -1, and in how many bits the two differ.

    Both are rows of four uint64. Only fingerprints that agree in a whole band of bits are compared.
    """
    found, apart = np.full(len(others), -1), np.full(len(others), _MOST_APART + 1)
    random, both = np.random.default_rng(0), np.vstack([originals, others])
    for _ in range(_BANDS if len(originals) and len(others) else 0):
        ours, theirs = np.split(_band(both, random), [len(originals)])
        order = np.argsort(ours, kind="stable")
        starts = np.searchsorted(ours[order], theirs)
        for offset in range(_TRIED):
            candidates = order[np.minimum(starts + offset, len(order) - 1)]
            bits = np.bitwise_count(originals[candidates] ^ others).sum(axis=1, dtype=int)
            found, apart = np.where(bits < apart, candidates, found), np.minimum(bits, apart)
    return found, apart

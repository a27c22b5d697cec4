"""Cloud and haze painted on real photos, and maps moved from their place. None of it comes from the augmentation."""

from dataclasses import replace

import cv2
import numpy as np

from tests.masks.real import Frame

STYLES = ("grey", "billowing", "sky")
SHAPES = ("ceiling", "left", "right")


def _skyline(frame):
    return (~frame.sky).argmax(axis=0)


def _air(frame):
    """The colour of the sky just above the skyline."""
    rows = (_skyline(frame) - len(frame.sky) // 25).clip(0)
    return np.median(frame.rgb[rows, np.arange(len(rows))], axis=0)


def _painted(frame, alpha, colour):
    return replace(frame, rgb=(frame.rgb + alpha[..., None] * (colour - frame.rgb)).clip(0, 255).astype(np.uint8))


def clouded(frame, share, shape, style):
    """The frame with this share of its skyline under cloud, and how opaque that is at each pixel."""
    (height, width), skyline, random = frame.sky.shape, _skyline(frame), np.random.default_rng(0)
    noise = sum(
        cv2.resize(random.standard_normal((n, n)), (width, height), interpolation=cv2.INTER_CUBIC) * 4 / n
        for n in (6, 12, 24, 48)
    )
    rows, columns = np.indices((height, width))
    if shape == "ceiling":
        inside = np.quantile(skyline, share) - rows
    else:
        base = cv2.blur(skyline[None].astype(float), (width // 8, 1)) + 0.07 * height
        inside = np.minimum(
            base - rows + 0.01 * height * noise, share * width - columns[:, :: 1 if shape == "left" else -1]
        )
    alpha = np.clip(0.5 + inside / (0.015 * height), 0, 1)
    colours = {"grey": np.array([205.0, 208, 213]), "billowing": 220 + 18 * noise[..., None], "sky": _air(frame)}
    return _painted(frame, alpha, colours[style]), alpha


def hazy(frame, strength):
    """The frame with its farthest tenth faded by `strength` or more, and how faded each pixel is."""
    if frame.metres is None:  # ground near the skyline stands for far ground
        distance = np.clip(1.5 - (np.arange(len(frame.sky))[:, None] - _skyline(frame)) / len(frame.sky) / 0.12, 0, 1.5)
    else:
        distance = np.nan_to_num(frame.metres / np.nanquantile(frame.metres, 0.9), nan=1.5)
    alpha = 1 - (1 - strength) ** (np.where(frame.sky, 1.5, distance) ** 2)
    return _painted(frame, alpha, _air(frame)), alpha


def shifted(frame, right, down):
    """The frame with its map moved by these shares of its width."""
    (height, width), side = frame.sky.shape, frame.sky.shape[1]
    grid = np.ix_(
        (np.arange(height) - round(down * side)).clip(0, height - 1),
        (np.arange(width) - round(right * side)).clip(0, width - 1),
    )
    return Frame(frame.rgb, None if frame.metres is None else frame.metres[grid], frame.sky[grid])

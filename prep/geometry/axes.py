"""Other axes than OpenCV's, spelt like "x,-y,-z": what OpenCV's x, y and z are among the other's."""

import itertools
from functools import cache

import numpy as np

from prep.errors import PrepError
from prep.fields import Array

NAMED = {"opencv": "x,y,z", "opengl": "x,-y,-z", "ned": "y,z,x", "y-up": "x,-y,z"}


def matrix(spelling: str, dimensions: int = 3) -> Array:
    """The matrix that takes a vector into OpenCV's axes."""
    letters, parts = "xyz"[:dimensions], NAMED.get(spelling, spelling).replace(" ", "").split(",")
    if sorted(part.removeprefix("-") for part in parts) != [*letters]:
        like = f"{', '.join(NAMED)} or z,x,y" if dimensions == 3 else "x,-y or y,x"
        raise PrepError(f"Cannot read the axes {spelling!r}. Name each of {', '.join(letters)} once, as in {like}.")
    return np.array([[(part[-1] == axis) * (-1 if "-" in part else 1) for axis in letters] for part in parts], float)


def spelt(change: Array) -> str:
    text = ",".join("-" * bool(row.sum() < 0) + "xyz"[np.abs(row).argmax()] for row in change)
    return next((name for name, spelling in NAMED.items() if spelling == text), text)


@cache
def every(dimensions: int = 3) -> Array:
    """The matrices of all orders and signs of the axes, mirrored ones too. No change comes first, then named ones."""
    orders, signs = itertools.permutations(np.eye(dimensions)), [*itertools.product((1, -1), repeat=dimensions)]
    found = [np.multiply(order, np.array(sign)[:, None]) + 0 for order in orders for sign in signs]
    return np.array(sorted(found, key=lambda change: spelt(change) not in NAMED and bool(change.trace() < dimensions)))


def reposed(pose: Array, change: Array) -> Array:
    """A camera-to-world pose, once its camera has OpenCV's axes. Mirrored axes take the world's y with them."""
    camera = np.eye(4)
    camera[:3, :3] = change.T
    return np.asarray(pose @ camera * np.array([[1], [round(np.linalg.det(change))], [1], [1]]) + 0)

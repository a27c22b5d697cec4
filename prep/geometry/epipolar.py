"""Fundamental matrices and their scores.

F takes a left pixel p to its line in the right view: q^T F p = 0. A match is a row of x, y left, then x, y right.
Nothing here uses BLAS or LAPACK, so a stored matrix is the same on every processor.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Literal, get_args

import numpy as np

from prep.errors import PrepError
from prep.fields import Array, Size
from prep.geometry.cameras import product

type Norm = Literal["etr", "fbn", "abs"]
NORMS: tuple[Norm, ...] = get_args(Norm.__value__)
_ROUNDING = 1e-9  # of the largest entry: below this, the last entry is a zero that arithmetic has left inexact


def inverse(matrix: Array) -> Array:
    """The inverse of a 3x3 matrix."""
    cofactors = np.cross(matrix[[1, 2, 0]], matrix[[2, 0, 1]])
    return np.asarray(cofactors.T / math.fsum(matrix[0] * cofactors[0]))


def _cross(vector: Sequence[float] | Array) -> Array:
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]], np.float64)


def warped(fundamental: Array, left: Array, right: Array) -> Array:
    """F, of unit norm, once each view's pixels have gone through a homography."""
    return normalised(product(product(inverse(right).T, fundamental), inverse(left)), "fbn")


def from_calibration(left: Array, right: Array, relative_pose: Array) -> Array:
    """F of unit norm, from both intrinsics and the 4x4 form of X_right = R X_left + T. It is K2^-T [T]x R K1^-1."""
    return warped(product(_cross(relative_pose[:3, 3]), relative_pose[:3, :3]), left, right)


def rotation(angles: Sequence[float] | Array) -> Array:
    """The 3x3 rotation Rx Ry Rz, from three angles in radians."""
    (sx, cx), (sy, cy), (sz, cz) = ((math.sin(angle), math.cos(angle)) for angle in angles)
    turns = (
        [[1, 0, 0], [0, cx, -sx], [0, sx, cx]],
        [[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]],
        [[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]],
    )
    return reduce(product, map(np.array, turns))


def from_parameters(left: Array, right: Array, angles: Sequence[float] | Array, t: Sequence[float] | Array) -> Array:
    """F of unit norm, from both intrinsics, three angles and a translation. It is K2^-T R [t]x K1^-1.

    R is `rotation(angles)`, and X_right = R (X_left - t): `t` is the right camera's centre in the left one's frame, not
    KITTI's T. Intrinsics with -f stand for axes turned half a circle about z, so the x and y of `angles` and `t` change
    sign.
    """
    return warped(product(rotation(angles), _cross(t)), left, right)


def from_rows(rows: Array, weights: Sequence[float] | Array) -> Array:
    """The epipolar parametrisation: two rows, and a third that is their weighted sum.

    It cannot reach an F whose right epipole is at infinity, as that of a rectified pair is.
    """
    return np.vstack([rows, weights[0] * rows[0] + weights[1] * rows[1]])


def has_etr(fundamental: Array) -> bool:
    """Whether F's last entry is far enough from zero to divide by, which that of a rectified pair is not."""
    return bool(abs(fundamental[2, 2]) > _ROUNDING * np.abs(fundamental).max())


def normalised(fundamental: Array, norm: Norm) -> Array:
    """F over its last entry (etr), its Frobenius norm (fbn) or its largest magnitude (abs). Only etr sets the sign."""
    if norm not in NORMS:
        raise PrepError(f"There is no normalisation {norm!r}. Choose from {', '.join(NORMS)}.")
    f = np.asarray(fundamental, np.float64)
    if f.shape != (3, 3) or not np.isfinite(f).all() or not f.any():
        found = f"is {f.tolist()}" if f.shape == (3, 3) else f"has the shape {f.shape}"
        raise PrepError(f"A fundamental matrix is 3 x 3, finite and not all zero, but this one {found}.")
    if norm == "etr":
        if not has_etr(f):
            raise PrepError("ETR divides by the last entry of F, which is zero for a rectified pair. Use FBN or ABS.")
        return np.asarray(f / f[2, 2])
    f = f / np.abs(f).max()
    return np.asarray(f if norm == "abs" else f / math.sqrt(math.fsum(np.square(f).flat)))


def _times(matrix: Array, points: Array) -> Array:
    """`matrix` times (x, y, 1), for rows of x and y."""
    x, y = np.asarray(points, np.float64).T[..., None]
    return np.asarray(x * matrix[:, 0] + y * matrix[:, 1] + matrix[:, 2])


def _residuals(fundamental: Array, matches: Array) -> Array:
    a, b, c = _times(fundamental, matches[:, :2]).T
    return np.asarray(a * matches[:, 2] + b * matches[:, 3] + c)


def epi_abs(fundamental: Array, matches: Array) -> float:
    """The mean of |q^T F p|. It grows with the scale of F, so normalise first."""
    return float(np.abs(_residuals(fundamental, matches)).mean())


def epi_sqr(fundamental: Array, matches: Array) -> float:
    """The mean of (q^T F p)^2."""
    return float(np.square(_residuals(fundamental, matches)).mean())


def distances(fundamental: Array, matches: Array) -> Array:
    """For each match, the mean of its two points' distances from their lines, in pixels. Without a line, infinity."""
    residuals = np.abs(_residuals(fundamental, matches))
    total = np.zeros(len(matches))
    for lines in (_times(fundamental, matches[:, :2]), _times(fundamental.T, matches[:, 2:])):
        lengths = np.hypot(lines[:, 0], lines[:, 1])
        total += np.divide(residuals, lengths, out=np.full(len(matches), np.inf), where=lengths > 0)
    return total / 2


def moved(matches: Array, left: Array, right: Array) -> Array:
    """The matches, once each view's pixels have gone through a homography."""
    sides = _times(left, matches[:, :2]), _times(right, matches[:, 2:])
    return np.hstack([side[:, :2] / side[:, 2:] for side in sides]).astype(matches.dtype)


def within(matches: Array, size: Size) -> Array:
    """The matches whose two points lie in frames of this size."""
    return np.asarray(matches[((matches >= -0.5) & (matches < np.array(size[::-1] * 2) - 0.5)).all(axis=1)])

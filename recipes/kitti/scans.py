"""KITTI's laser scans, as depth maps of a rectified camera."""

import numpy as np

from prep.errors import Damaged
from prep.fields import Array, Size


def points(data: bytes) -> Array:
    """The x, y and z of the points ahead of the scanner, as three rows: forward, left and up, in metres."""
    if not data or len(data) % 16:
        raise Damaged("wrong length", f"{len(data)} bytes, which is no whole number of points")
    scan = np.frombuffer(data, "<f4").reshape(-1, 4)
    if not np.isfinite(scan).all():
        raise Damaged("scan has points that are not finite")
    return np.asarray(scan.compress(scan[:, 0] >= 0, axis=0).T[:3], np.float64, order="C")


def _pixels(scan: Array, projection: Array, size: Size, first: int) -> tuple[Array, Array, Array, Array]:
    """Which points land in the frame, and their rows, columns and z. The frame's first pixel is number `first`."""
    # Term by term, as BLAS differs between processors.
    u, v, z = (a * scan[0] + b * scan[1] + c * scan[2] + d for a, b, c, d in projection.tolist())
    with np.errstate(divide="ignore", invalid="ignore"):
        rows, columns = np.rint(v / z) - first, np.rint(u / z) - first
    seen = np.flatnonzero((rows >= 0) & (rows < size[0]) & (columns >= 0) & (columns < size[1]))
    return seen, rows[seen].astype(int), columns[seen].astype(int), z[seen]


def projected(scan: Array, projection: Array, size: Size) -> Array:
    """The z of the nearest point in each pixel, and infinity where there is none."""
    _, rows, columns, z = _pixels(scan, projection, size, 0)
    depth = np.full(size[0] * size[1], np.inf, np.float32)
    np.minimum.at(depth, (rows * size[1] + columns)[z > 0], z[z > 0].astype(np.float32))
    return depth.reshape(size)


def projected_as_published(scan: Array, projection: Array, size: Size) -> Array:
    """The truth of the 697-frame benchmark, as Monodepth2 exports it, and zero where there is none.

    It has three faults, which published scores include. Depth is the distance ahead of the scanner, and not of the
    camera. Every point lies one pixel too far up and left. And in looking for the nearest of the points that share a
    pixel, a row's last pixel counts as the next row's first.
    """
    seen, rows, columns, _ = _pixels(scan, projection, size, 1)
    depth, ahead = np.zeros(size, np.float32), scan[0, seen]
    depth[rows, columns] = ahead
    _, first, group = np.unique(rows * (size[1] - 1) + columns, return_index=True, return_inverse=True)
    nearest = ahead[first]
    np.minimum.at(nearest, group, ahead)
    depth[rows[first], columns[first]] = nearest
    return depth

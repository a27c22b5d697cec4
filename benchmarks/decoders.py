"""Two sets of decoders for the rivals: the usual libraries, and prep's own."""

import gzip
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
cv2.setNumThreads(1)


@cache
def _open_once(path: str) -> Any:
    import h5py

    return h5py.File(path)


class Usual:
    """OpenCV, NumPy, SciPy and h5py. Each method takes a file's path."""

    def photo(self, path: str) -> Array:
        return np.asarray(cv2.imread(path, cv2.IMREAD_COLOR_RGB))

    def counts(self, path: str) -> Array:
        return np.asarray(cv2.imread(path, cv2.IMREAD_UNCHANGED))

    def labels(self, path: str) -> Array:
        return self.counts(path)

    def mat(self, path: str) -> Array:
        from scipy.io import loadmat

        return np.ascontiguousarray(next(value for key, value in loadmat(path).items() if not key.startswith("__")))

    def pfm(self, path: str) -> Array:
        with gzip.open(path) if path.endswith(".gz") else open(path, "rb") as stream:
            _, size, _ = (stream.readline() for _ in range(3))
            width, height = map(int, size.split())
            return np.frombuffer(stream.read(), "<f4").reshape(height, width)[::-1]

    def text(self, path: str) -> Array:
        return np.loadtxt(path, np.float32)

    def h5(self, path: str) -> Array:
        import h5py

        with h5py.File(path) as file:
            return np.asarray(file["depth" if path.endswith(".h5") else "dataset"])

    def packed_floats(self, path: str) -> Array:
        return self.counts(path).view("<f4")[..., 0]

    def frame(self, path: str, name: str, i: int) -> Array:
        """One frame of one array of NYU's file."""
        return np.ascontiguousarray(_open_once(path)[name][i].T)

    def matches(self, left: Array, right: Array) -> Array:
        sift = cv2.SIFT.create(1000, nOctaveLayers=2, enable_precise_upscale=True)
        (ours, first), (theirs, second) = (
            sift.detectAndCompute(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), None) for view in (left, right)
        )
        pairs = cv2.BFMatcher().knnMatch(first, second, k=2)
        good = (best for best, other in pairs if best.distance < 0.7 * other.distance)
        return np.array([(*ours[match.queryIdx].pt, *theirs[match.trainIdx].pt) for match in good], np.float32)


class Preps(Usual):
    """What prep decodes and matches with. It is imported only here, so that the other rivals start without it."""

    def __init__(self) -> None:
        from prep.formats import floats, hdf5, images, mat
        from prep.geometry import matching

        self._floats, self._hdf5, self._images, self._mat, self._matching = floats, hdf5, images, mat, matching

    def photo(self, path: str) -> Array:
        return self._images.rgb(Path(path).read_bytes())

    def checked_file(self, path: str) -> Array:
        return self._images.checked_file(Path(path).read_bytes())

    def counts(self, path: str) -> Array:
        return self._images.counts(Path(path).read_bytes())

    def labels(self, path: str) -> Array:
        return self._images.labels(Path(path).read_bytes())

    def mat(self, path: str) -> Array:
        return self._mat.array(Path(path).read_bytes())

    def pfm(self, path: str) -> Array:
        return self._floats.pfm(Path(path).read_bytes())

    def text(self, path: str) -> Array:
        return self._floats.text_grid(Path(path).read_bytes())

    def h5(self, path: str) -> Array:
        with self._hdf5.opened(Path(path).read_bytes()) as file:
            return file.array("depth" if path.endswith(".h5") else "dataset")

    def packed_floats(self, path: str) -> Array:
        pixels = self._images.unconverted(Path(path).read_bytes())
        return cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGRA).view("<f4")[..., 0]

    def frame(self, path: str, name: str, i: int) -> Array:
        return self._mat.reversed_axes(self._hdf5.Variables(_open_once(path)).array(name, i))

    def matches(self, left: Array, right: Array) -> Array:
        return self._matching.sift_matches(left, right)

"""Between a camera's pixels and the directions that they look in, through its lens."""

from dataclasses import dataclass, replace

import numpy as np

from prep.fields import Array

# Where each model keeps k1 to k4, the divisor's three, p1, p2, and the thin prism's two along x and two along y.
_PLACES = {
    "opencv": (0, 1, 4, -1, 5, 6, 7, 2, 3, 8, 9, 10, 11),
    "thin_prism_fisheye": (0, 1, 4, 5, -1, -1, -1, 2, 3, 6, -1, 7, -1),
}


@dataclass(frozen=True)
class Lens:
    """A camera's intrinsics, with any distortion of its `model`. A ray is given by its x and y at z = 1."""

    intrinsics: Array
    model: str | None = None
    distortion: Array | None = None

    @classmethod
    def of(cls, intrinsics: Array, model: str | None, distortion: Array | None) -> "Lens | None":
        """The lens, or None if the distortion is of a model that is not known here."""
        if distortion is None or not distortion.any():
            return cls(intrinsics, model, None if model != "thin_prism_fisheye" else distortion)
        return cls(intrinsics, model, distortion) if model in _PLACES and not distortion[12:].any() else None

    def with_intrinsics(self, intrinsics: Array) -> "Lens":
        return replace(self, intrinsics=intrinsics)

    def _terms(self, points: Array) -> tuple[Array, Array]:
        """The factor and the offset by which the polynomial moves each point."""
        assert self.model and self.distortion is not None
        padded = self.distortion.tolist() + [0.0] * 15
        k1, k2, k3, k4, d1, d2, d3, p1, p2, sx1, sx2, sy1, sy2 = (padded[place] for place in _PLACES[self.model])
        x, y = points[..., 0], points[..., 1]
        r = x * x + y * y
        factor = (1 + r * (k1 + r * (k2 + r * (k3 + r * k4)))) / (1 + r * (d1 + r * (d2 + r * d3)))
        along = 2 * p1 * x * y + p2 * (r + 2 * x * x) + r * (sx1 + r * sx2)
        down = 2 * p2 * x * y + p1 * (r + 2 * y * y) + r * (sy1 + r * sy2)
        return factor[..., None], np.stack([along, down], axis=-1)

    def _by_angle(self, points: Array, function: np.ufunc) -> Array:
        if self.model != "thin_prism_fisheye":
            return points
        radius = np.hypot(points[..., :1], points[..., 1:]) + 1e-12
        return np.asarray(points * (function(radius) / radius))

    def pixels(self, rays: Array) -> Array:
        if self.distortion is not None:
            factor, offset = self._terms(rays := self._by_angle(rays, np.arctan))
            rays = rays * factor + offset
        return np.asarray(rays @ self.intrinsics[:2, :2].T + self.intrinsics[:2, 2])

    def rays(self, pixels: Array, steps: int = 8) -> Array:
        """Each of the `steps` about halves the error."""
        points = seen = (pixels - self.intrinsics[:2, 2]) @ np.linalg.inv(self.intrinsics[:2, :2]).T
        if self.distortion is None:
            return np.asarray(seen)
        for _ in range(steps):
            factor, offset = self._terms(points)
            points = (points + (seen - offset) / factor) / 2  # half steps, as whole ones overshoot in a strong lens
        return self._by_angle(points, np.tan)


def lengths(rays: Array) -> Array:
    """The distance from the camera's centre along each ray, for each unit of z."""
    square: Array = 1 + rays[..., 0] ** 2 + rays[..., 1] ** 2
    return np.sqrt(square)


def unprojected(camera: Lens, depth: Array, is_ray: bool, chosen: Array) -> tuple[Array, Array]:
    """The points in the camera's axes, and the rays, of the pixels that are `chosen` by their flat indices."""
    rows, columns = np.divmod(chosen, depth.shape[1])
    rays = camera.rays(np.stack([columns, rows], axis=1).astype(float), steps=12)
    z: Array = depth[rows, columns] / (lengths(rays) if is_ray else 1.0)
    return np.column_stack([rays * z[:, None], z]), rays

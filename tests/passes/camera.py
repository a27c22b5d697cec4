"""A pass that reads no field."""

from dataclasses import dataclass

import numpy as np

import prep
from prep import fields


@dataclass(frozen=True, slots=True)
class Camera(prep.Pass):
    writes = (fields.INTRINSICS.but(name="lens"),)
    scores = {"unknown": "float"}  # noqa: RUF012
    focal: object = 1

    def apply(self, samples):
        focal = self.focal() if callable(self.focal) else self.focal
        return [{"lens": np.diag([focal, focal, 1]), "unknown": np.nan} for _ in samples]

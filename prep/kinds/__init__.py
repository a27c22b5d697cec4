"""Kinds of field. A kind says how a field is checked, resized, cropped, flipped, made a tensor and drawn."""

from prep.kinds.frame import Frame, Transform
from prep.kinds.lookup import NAMES, declared, of

__all__ = ["NAMES", "Frame", "Transform", "declared", "of"]

"""Kinds of field. A kind says how a field is checked, resized, cropped, flipped, made a tensor and drawn."""

from prep.kinds.frame import Frame, Transform
from prep.kinds.lookup import NAMES, declared, has_usual_name, of

__all__ = ["NAMES", "Frame", "Transform", "declared", "has_usual_name", "of"]

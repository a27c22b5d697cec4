"""Training with PyTorch, straight from the stores."""

from prep.training.dataset import Dataset
from prep.training.frame import Frame, Transform
from prep.training.stereo import RotateZoom
from prep.training.tensors import collate
from prep.training.transforms import Crop, Flip, Resize

__all__ = ["Crop", "Dataset", "Flip", "Frame", "Resize", "RotateZoom", "Transform", "collate"]

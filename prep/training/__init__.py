"""Training with PyTorch, straight from the stores."""

from prep.errors import missing_torch

if _missing := missing_torch("prep.training", "torch"):
    raise ModuleNotFoundError(_missing, name="torch")

from prep.evaluation.metrics import Errors, depth_errors, whdr
from prep.evaluation.predictions import save as save_prediction
from prep.kinds.frame import Frame, Transform
from prep.training import losses
from prep.training.curriculum import VIUT, Curriculum
from prep.training.dataset import Dataset
from prep.training.stereo import RotateZoom
from prep.training.tensors import collate
from prep.training.transforms import Crop, Flip, Resize

__all__ = [
    "VIUT",
    "Crop",
    "Curriculum",
    "Dataset",
    "Errors",
    "Flip",
    "Frame",
    "Resize",
    "RotateZoom",
    "Transform",
    "collate",
    "depth_errors",
    "losses",
    "save_prediction",
    "whdr",
]

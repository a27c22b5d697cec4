"""Training with PyTorch, straight from the stores."""

from prep.errors import missing_extra

if _missing := missing_extra("prep.training", "torch", "torch"):
    raise ModuleNotFoundError(_missing, name="torch")

from prep.evaluation.metrics import Errors, depth_errors, whdr
from prep.evaluation.predictions import save as save_prediction
from prep.kinds.frame import Frame, Transform
from prep.training import losses
from prep.training.collation import collate
from prep.training.curriculum import VIUT, Curriculum
from prep.training.dataset import Dataset
from prep.training.loader import Loader
from prep.training.photometric import ColorJitter, Normalize, Photometric
from prep.training.stereo import RotateZoom
from prep.training.transforms import Crop, Flip, Resize, Undistort
from prep.training.views import Clips, Pairs

__all__ = [
    "VIUT",
    "Clips",
    "ColorJitter",
    "Crop",
    "Curriculum",
    "Dataset",
    "Errors",
    "Flip",
    "Frame",
    "Loader",
    "Normalize",
    "Pairs",
    "Photometric",
    "Resize",
    "RotateZoom",
    "Transform",
    "Undistort",
    "collate",
    "depth_errors",
    "losses",
    "save_prediction",
    "whdr",
]

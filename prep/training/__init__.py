"""Training with PyTorch, straight from the stores."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        'prep.training needs PyTorch. Run `pip install torch`, or in a checkout of prep: pip install ".[torch]"',
        name="torch",
    ) from None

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

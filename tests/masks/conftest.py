import cv2
import numpy as np
import pytest
from PIL import Image

from prep.masks import run, weights


@pytest.fixture(scope="session")
def shipped():
    return weights.fetch(None)


@pytest.fixture(scope="session")
def predictor(shipped):
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # one test forks, and the predictor's threads would stay behind
    yield run.predictor_for(shipped, "cpu")
    cv2.setNumThreads(threads)


@pytest.fixture(scope="session")
def answers():
    """What the shipped network has made of each photo."""
    return {}


@pytest.fixture
def loaded(shipped, predictor, answers, monkeypatch):
    """Passes in this process use the one loaded network, which sees each photo once."""

    def forward(photo, sky, compute=predictor._forward):
        if (key := (photo.shape, photo.tobytes(), sky is None or sky.tobytes())) not in answers:
            answers[key] = compute(photo, sky)
        return answers[key].copy()

    def reused(model, device):
        assert (model, device) == (shipped, "cpu")
        return predictor

    monkeypatch.setattr(weights, "fetch_backbone", lambda: shipped.backbone)
    monkeypatch.setattr(predictor, "_forward", forward)
    monkeypatch.setattr(run, "predictor_for", reused)


@pytest.fixture(scope="session")
def terrain_folder(samples):
    folder = samples.parent / "terrain"
    if not folder.is_dir():
        pytest.skip("there is no folder of labelled photos, terrain/, beside PREP_SAMPLES")
    return folder


@pytest.fixture(scope="session")
def stock_state():
    """The tensors of torchvision's smallest DeepLabv3, with three classes and its auxiliary head."""
    import torch
    from torchvision.models.segmentation import deeplabv3_mobilenet_v3_large

    from prep.masks.network import normalised

    torch.manual_seed(0)
    model = deeplabv3_mobilenet_v3_large(weights=None, weights_backbone=None, num_classes=3, aux_loss=True)
    # Fresh batch norms let the signal die out, and every photo would get the same answer.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model(normalised(torch.randint(256, (16, 70, 98, 3))))
    return model.state_dict()


@pytest.fixture
def labelled_folder(tmp_path):
    """Blue sky over brown mountains, with the horizon at another height in each photo."""
    folder, random = tmp_path / "labelled", np.random.default_rng(0)
    for part, horizons in {"train": (20, 32, 44), "val": (26,)}.items():
        for kind in ("images", "labels"):
            (folder / part / kind).mkdir(parents=True)
        for index, horizon in enumerate(horizons):
            labels = np.ones((64, 96), np.uint8)
            labels[:horizon] = 0
            rgb = np.where(labels[..., None], random.integers(40, 140, (64, 96, 1)) * [1, 0.8, 0.6], [120, 170, 240])
            Image.fromarray(rgb.astype(np.uint8)).save(folder / part / "images" / f"{index}.jpg")
            Image.fromarray(labels).save(folder / part / "labels" / f"{index}.png")
    (folder / "classes.txt").write_text("sky\nmountain\n")
    return folder

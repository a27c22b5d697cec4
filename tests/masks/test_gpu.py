import numpy as np
import pytest
import torch

from prep.masks import filters, fit, labelled
from prep.masks.layers import prepared
from prep.masks.predict import Predictor
from prep.masks.settings import Settings
from tests.masks import real

pytestmark = pytest.mark.gpu
GEOPOSE = Settings(("mountain", "snow", "ground", "water"))


@pytest.fixture(scope="module")
def gpu(shipped):
    return Predictor(shipped, "cuda")


@pytest.fixture(scope="module")
def cpu(shipped):
    return Predictor(shipped, "cpu", float32=True)


def masks(predictor, frames):
    found = predictor.predict([prepared(frame.rgb) for frame in frames])
    return [
        filters.terrain(each, predictor.classes, GEOPOSE, frame.rgb, frame.metres, frame.sky)
        for each, frame in zip(found, frames, strict=True)
    ]


def test_half_precision_gives_the_probabilities_of_the_cpu(gpu, cpu, labelled_folder):
    photos = [prepared(photo.rgb) for photo in labelled.read(labelled_folder / "train", 2)]
    assert gpu.dtype == torch.float16
    assert np.abs(np.subtract(gpu.predict(photos), cpu.predict(photos))).mean() < 0.005


def test_real_photos_get_the_masks_of_the_cpu(gpu, cpu, samples, tmp_path):
    frames = [*real.converted(samples, tmp_path, "cyl").values(), *real.with_skyline(samples).values()]
    for found, expected in zip(masks(gpu, frames), masks(cpu, frames), strict=True):
        assert found.pose_wrong == expected.pose_wrong
        assert (found.terrain == expected.terrain).mean() > 0.99


def test_the_batch_shrinks_to_the_memory_that_there_is(shipped):
    predictor = Predictor(shipped, "cuda")
    photos = [np.zeros((518, 518, 3), np.uint8)] * predictor.batch
    [expected] = predictor.predict(photos[:1])
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + (256 << 20)
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        found = predictor.predict(photos)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert predictor.batch < len(photos) == len(found)
    np.testing.assert_allclose(found[-1], expected, atol=0.05)


def test_a_head_can_be_fitted(labelled_folder, tmp_path):
    assert fit.fit(labelled_folder, tmp_path / "head", steps=30, device="cuda")["accuracy"] > 0.9

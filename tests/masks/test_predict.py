import numpy as np
import pytest
import torch

from prep.cluster import gpus
from prep.errors import PrepError
from prep.masks import weights
from prep.masks.layers import prepared
from prep.masks.predict import Predictor


def photos(*sizes):
    random = np.random.default_rng(0)
    return [random.integers(0, 256, (*size, 3), np.uint8) for size in sizes]


@pytest.fixture(scope="module")
def stock_weights(stock_state, tmp_path_factory):
    torch.save(stock_state, path := tmp_path_factory.mktemp("weights") / "model.pth")
    return weights.fetch(str(path), ["a", "b", "c"])


@pytest.fixture
def small(stock_weights):
    return Predictor(stock_weights, "cpu", float32=True)


def limit_memory(predictor, most):
    """Make the network run out of memory on more than `most` photos. The list fills with the batch sizes tried."""
    tried = []

    def check(module, inputs):
        tried.append(len(inputs[0]))
        if tried[-1] > most:
            raise torch.OutOfMemoryError if len(tried) % 2 else RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")

    predictor.network.backbone.register_forward_pre_hook(check)
    return tried


@pytest.mark.parametrize(
    ("size", "expected"),
    [((3000, 4000), (392, 518)), ((400, 300), (518, 392)), ((1, 5000), (14, 518)), ((1, 1), (518, 518))],
)
def test_photos_are_resized_to_whole_patches(size, expected):
    assert prepared(np.zeros((*size, 3), np.uint8)).shape == (*expected, 3)


def test_photos_are_batched_by_shape_and_come_back_in_order(small):
    mixed = photos((42, 70), (70, 42), (42, 70), (42, 70), (70, 42))
    alone = small.predict(mixed)
    small.batch, tried = 8, limit_memory(small, 8)
    for found, expected in zip(small.predict(mixed), alone, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3)
    assert tried == [3, 2]


def test_out_of_memory_the_batch_shrinks_for_good(small):
    same = photos(*[(42, 42)] * 9)
    alone = small.predict(same)
    small.batch, tried = 8, limit_memory(small, 3)
    np.testing.assert_allclose(small.predict(same), alone, atol=1e-3)
    assert (tried, small.batch) == ([8, 4, 2, 2, 2, 2, 1], 2)


def test_no_memory_for_one_photo_is_an_error(small):
    small.batch = 4
    limit_memory(small, 0)
    with pytest.raises(PrepError, match="too little free memory"):
        small.predict(photos(*[(42, 42)] * 3))


def test_weights_that_give_nan_are_an_error(small):
    small.network.classifier[4].bias.data.fill_(torch.nan)
    with pytest.raises(PrepError, match="NaN"):
        small.predict(photos((42, 42)))


def test_a_missing_gpu_is_refused_with_the_reason(shipped, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(PrepError, match=r"--gpu cannot be used.*no CUDA device"):
        Predictor(shipped, "cuda")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    assert "built without GPU support" in gpus.problem()

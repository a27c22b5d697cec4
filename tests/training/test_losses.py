import math

import pytest
import torch

from prep import PrepError
from prep.training import losses

E, NAN = math.e, math.nan


def maps(*values):
    """One image, one row high, from a list of values for each channel."""
    return torch.tensor(values, dtype=torch.float32)[None, :, None]


TWO_OF_THREE = torch.tensor([[[True, True, False]]])


def test_scale_invariant():
    prediction, target = maps([2 * E, 5 * E**3, 7]), maps([2, 5, 1])
    assert losses.scale_invariant(prediction, target, TWO_OF_THREE) == pytest.approx(5 - 0.5 * 4)
    assert losses.scale_invariant(prediction, target[:, 0], TWO_OF_THREE, weight=0) == pytest.approx(5)
    for scale in (1, 1000):
        assert losses.scale_invariant(prediction * scale, target, TWO_OF_THREE, 1) == pytest.approx(1, abs=1e-4)


def test_scale_invariant_takes_each_image_by_itself_and_skips_empty_ones():
    prediction = torch.cat([maps([E, E, E]), maps([E**-3, 1, 1]), maps([9, 9, 9])])
    valid = torch.tensor([[[1, 1, 1]], [[1, 0, 0]], [[0, 0, 0]]]).bool()
    assert losses.scale_invariant(prediction, torch.ones(3, 1, 3), valid) == pytest.approx((0.5 + 4.5) / 2)


def test_a_target_of_zero_has_no_logarithm_and_is_left_out():
    assert losses.scale_invariant(maps([E, 5, 5]), maps([1, 0, 0]), TWO_OF_THREE) == pytest.approx(0.5)


def test_mse_and_l2():
    prediction, target = maps([3, 1, 50], [4, 1, 50]), maps([0, 1, 0], [0, 1, 0])
    assert losses.mse(prediction, target, TWO_OF_THREE) == 25 / 4
    loss = losses.l2(prediction.requires_grad_(), target, TWO_OF_THREE)
    loss.backward()
    assert loss.item() == 5 / 2
    assert prediction.grad.flatten().tolist() == pytest.approx([0.3, 0, 0, 0.4, 0, 0])


def test_cross_entropy():
    logits, labels = maps([0, 0, 0], [math.log(3), 0, 0]), torch.tensor([[[1, 0, 99]]])
    assert losses.cross_entropy(logits, labels, TWO_OF_THREE) == pytest.approx((math.log(4 / 3) + math.log(2)) / 2)
    with pytest.raises(PrepError, match="label 99"):
        losses.cross_entropy(logits, labels, ~TWO_OF_THREE)


def test_pairs():
    prediction = torch.cat([maps([0, 0, 0]), maps([0, math.log(3), 0])])
    pairs = torch.tensor([[[0] * 5] * 2, [[0, 1, 0, 0, 1], [0, 1, 0, 2, -1]]])
    expected = (math.log(4 / 3) + math.log(4)) / 2
    assert losses.pairs(prediction, pairs, pairs[..., 4] != 0) == pytest.approx(expected)


@pytest.mark.parametrize("modality", losses.BY_MODALITY)
def test_an_empty_mask_gives_zero_loss_and_zero_gradients(modality):
    prediction = maps([NAN, -1, math.inf]).requires_grad_()
    batch = {"modality": modality, "target": maps([NAN, 0, 1]), "valid": torch.zeros(1, 1, 3, dtype=bool)}
    if modality == "pairs":
        batch |= {"target": torch.zeros(1, 0, 5, dtype=int), "valid": torch.zeros(1, 0, dtype=bool)}
    loss = losses.for_batch(prediction, batch)
    loss.backward()
    assert loss.item() == 0 and not prediction.grad.any()


def test_shapes_are_never_broadcast_and_half_precision_does_not_overflow():
    with pytest.raises(PrepError, match="do not fit"):
        losses.mse(torch.ones(2, 1, 4, 4), torch.ones(2, 3, 4, 4), torch.ones(2, 4, 4))
    assert losses.mse(maps([300, 300, 0]).half(), maps([0, 0, 0]).half(), TWO_OF_THREE) == 90_000


def test_a_negative_depth_is_refused_where_it_counts():
    prediction, target = torch.tensor([[[1.0, -1.0]]]), torch.ones(1, 1, 2)
    assert losses.scale_invariant(prediction, target, prediction > 0) == 0
    with pytest.raises(PrepError, match="negative"):
        losses.scale_invariant(prediction, target, target > 0)


def test_pairs_need_a_prediction_of_the_inputs_size():
    target, valid = torch.tensor([[[0, 0, 1, 3, 1]]]), torch.ones(1, 1, dtype=torch.bool)
    batch = {"input": torch.zeros(1, 3, 8, 8), "target": target, "valid": valid, "modality": "pairs"}
    for side in (4, 16):
        with pytest.raises(PrepError, match="Resize"):
            losses.for_batch(torch.zeros(1, 1, side, side), batch)
    with pytest.raises(PrepError, match="outside"):
        losses.pairs(torch.zeros(1, 1, 8, 3), target, valid)

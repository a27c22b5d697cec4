import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prep.errors import PrepError
from prep.geometry.curves import _BLOCK, Curve, Depth, known

curves = st.builds(
    lambda name, near, span: Curve(name, near, near + span),
    st.sampled_from(["log", "zbuffer", "linear"]),
    st.floats(0.1, 1000),
    st.floats(1, 3e5),
)


@given(curves, st.lists(st.floats(0, 1e12), min_size=1))
def test_curves_rise_from_zero_to_one(curve, distances):
    targets = curve.encode(sorted([*distances, curve.near, curve.far]))
    assert targets[0] == 0 and targets[-1] == 1 and (np.diff(targets) >= 0).all()


@given(curves, st.floats(0, 1))
def test_decoding_undoes_encoding(curve, share):
    distance = curve.near + share * (curve.far - curve.near)
    # The z-buffer crowds far distances together, so float32 loses more of them.
    tolerance = 2e-6 + (1e-7 * distance / curve.near if curve.name == "zbuffer" else 0)
    assert curve.decode(curve.encode(distance)) == pytest.approx(distance, rel=tolerance)


def test_the_printed_formula_undoes_the_zbuffer():
    z = float(Curve("zbuffer", 50, 1000).encode(200))
    assert 1000 * 50 / (50 + (1 - z) * 950) == pytest.approx(200)


def test_a_large_map_is_rounded_once():
    metres = np.random.default_rng(0).uniform(-1e4, 3e5, (300, 400)).astype(np.float32).T
    expected = [math.log1p(min(d, 25e4)) / math.log1p(25e4) if d > 0 else math.nan for d in metres.ravel().tolist()]
    assert Curve("log", 0, 25e4).encode(known(metres)).tobytes() == np.float32(expected).tobytes()


@given(
    st.sampled_from(["none", "linear"]),
    st.sampled_from([0, 0.1]),
    st.sampled_from([50, 100, 80.1]),
    st.lists(st.floats(width=32), min_size=1),
)
def test_float32_input_gives_the_bits_of_float64(name, near, far, values):
    curve, metres = Curve(name, near, far), np.float32(values)
    assert curve.encode(known(metres)).tobytes() == curve.encode(known(np.float64(values))).tobytes()


@given(curves | st.just(Curve()))
def test_unknowns_stay_unknown_and_the_record_round_trips(curve):
    assert np.isnan(curve.encode(known(np.float32([0, -1, np.inf, -np.inf, np.nan])))).all()
    assert Depth.of(Depth(curve, "ray").to_record()) == Depth(curve, "ray")


@pytest.mark.parametrize("bounds", [("zbuffer", 0, 9), ("log", 9, 9), ("linear", -1, 9), ("log", 0, math.inf)])
def test_impossible_bounds(bounds):
    with pytest.raises(PrepError, match=r"`near`|`far`"):
        Curve(*bounds)


@pytest.mark.parametrize("dtype", ["float32", "float64", ">f4", "uint16"])
@pytest.mark.parametrize(
    "curve",
    [Curve(), Curve("linear", 0, 100), Curve("linear", 0.3, 80), Curve("log", 2, 900), Curve("zbuffer", 1, 900)],
    ids=str,
)
def test_encode_known_equals_its_two_steps(curve, dtype):
    random, shape = np.random.default_rng(0), (301, 257)
    assert math.prod(shape) > 2 * _BLOCK and math.prod(shape) % _BLOCK
    special = [0, 5, 700] if dtype == "uint16" else [0, -0.0, -1, 5, 700, 1e-40, np.nan, -np.nan, np.inf, -np.inf]
    values = np.where(random.random(shape) < 0.2, random.choice(special, shape), random.uniform(0, 1000, shape))
    values = values.astype(dtype)
    before = values.tobytes()
    for view in (values, values.T, values[::-1]):
        for bounds in ({}, {"above": 5}, {"below": 700}, {"above": 5, "below": 700}):
            target, expected = curve.encode_known(view, **bounds), curve.encode(known(view, **bounds))
            assert target.shape == view.shape and target.tobytes() == expected.tobytes()
    assert values.tobytes() == before


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "int32"])
def test_counts_of_any_whole_type_give_their_quotients(dtype):
    counts = np.arange(1 << 16).astype(dtype).reshape(2, 32, 1024)[::-1]
    expected = np.where(counts > 0, counts / 5000, np.nan).astype(np.float32)
    np.testing.assert_array_equal(Curve().encode_counts(counts, 5000), expected, strict=True)


@pytest.mark.parametrize("count", [-1, 1 << 16, 0.5])
def test_a_count_that_16_bits_cannot_hold_is_not_taken_for_another(count):
    with pytest.raises(ValueError, match="same_value"):
        Curve().encode_counts(np.array([[1, count]]), 1000)

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from prep.geometry import cameras
from prep.geometry.timeline import Trajectory, associate


def brute_force(first, second, limit, offset):
    pairs = []
    for gap, a, b in sorted((abs(a - (b + offset)), a, b) for a in first for b in second):
        if gap < limit and all(a != p and b != q for p, q in pairs):
            pairs.append((a, b))
    return sorted(pairs)


@given(st.randoms(use_true_random=False), st.sampled_from([0, 1305031240]), st.sampled_from([1 / 64, 0.003]))
def test_association_equals_brute_force(random, epoch, tick):
    """Stamps lie on a coarse grid, so that ties and gaps of exactly the limit are common."""
    first, second = ([epoch + random.randint(0, 60) * tick for _ in range(random.randint(0, 40))] for _ in "ab")
    limit, offset = random.choice([1, 2, 7, 100]) * tick, random.randint(-3, 3) * tick
    assert associate(first, second, limit, offset) == brute_force(first, second, limit, offset)


def test_rotation_takes_the_short_way_when_the_quaternion_flips_sign():
    track = Trajectory({0.0: [0, 0, 0, 1, 0, 0, 0], 1.0: [4, 0, 0, -np.cos(0.4), 0, 0, -np.sin(0.4)]})
    record = track.at(0.25, max_gap=1)
    assert record[0] == 1 and track.at(0.25, max_gap=0.9) is None
    np.testing.assert_allclose(cameras.from_quaternion(record[3:])[:2, 0], [np.cos(0.2), np.sin(0.2)])

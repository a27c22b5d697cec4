import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from prep.geometry.ordinal import rank_map

relations = st.tuples(st.integers(0, 7), st.integers(0, 7), st.sampled_from([-1, 1])).filter(lambda r: r[0] != r[1])


@given(st.lists(relations, min_size=1, max_size=12))
def test_the_map_obeys_every_relation_that_is_on_no_cycle(rows):
    ranks, left_out = rank_map(np.int32([(0, a, 0, b, sign) for a, b, sign in rows]), (1, 8))
    edges = [(b, a) if sign > 0 else (a, b) for a, b, sign in rows]
    steps = np.eye(8, dtype=bool)
    steps[tuple(zip(*edges, strict=True))] = True
    reach = np.linalg.matrix_power(steps, 8)
    sound = [(near, far) for near, far in edges if not reach[far, near]]
    assert left_out == len(edges) - len(sound)
    assert all(0 <= ranks[0, near] < ranks[0, far] <= 1 for near, far in sound)
    assert set(np.flatnonzero(np.isfinite(ranks))) == {point for edge in sound for point in edge}


def test_a_chain_is_spread_evenly_and_a_lone_pair_spans_the_range():
    ranks, _ = rank_map(np.int32([(0, x, 0, x + 1, -1) for x in (0, 1, 2, 3, 5)]), (1, 7))
    assert ranks.tolist() == [[0, 0.25, 0.5, 0.75, 1, 0, 1]]

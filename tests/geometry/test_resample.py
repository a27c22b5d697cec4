import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from prep import fields
from prep.geometry import cameras, resample
from prep.geometry.ordinal import rank_map
from prep.kinds import Frame

FIELDS = {f.name: f for f in (fields.RGB, fields.DEPTH, fields.FLOW, fields.INTRINSICS, fields.PAIRS, fields.ORDINAL)}
seeds = st.integers(0, 999).map(np.random.default_rng)


@st.composite
def grids(draw):
    old = draw(st.tuples(st.integers(12, 60), st.integers(12, 60)))
    return old, resample.fitted(old, draw(st.integers(10, 60)))


def source_of(old, new):
    """Where the centre of each new pixel lies on the old grid, as x and y."""
    y, x = np.indices(new)
    return np.dstack([(x + 0.5) * old[1] / new[1] - 0.5, (y + 0.5) * old[0] / new[0] - 0.5])


def test_fitted_never_grows():
    assert [resample.fitted((375, 1242), side) for side in (2000, 621, 1)] == [(375, 1242), (188, 621), (1, 1)]


@given(grids())
def test_each_pixel_still_looks_along_its_ray(sizes):
    old, new = sizes
    k, places = cameras.intrinsics(50, 60, 7.25, 3.5), source_of(old, old).astype(np.float32)
    sample = {"intrinsics": k, "rgb": places[..., [0, 1, 1]], "depth": places[..., 0] + 100 * places[..., 1]}
    out = Frame(sample, FIELDS, old).resized(new).arrays
    rays = np.dstack([source_of(new, new), np.ones(new)]) @ np.linalg.inv(out["intrinsics"]).T
    expected = (rays @ k.T)[..., :2]
    np.testing.assert_allclose(expected, source_of(old, new), atol=1e-9)
    assert np.abs(out["rgb"][..., :2] - expected).max() < 0.13
    assert np.isin(out["depth"], sample["depth"]).all()
    assert np.abs(np.dstack([out["depth"] % 100, out["depth"] // 100]) - expected).max() < 0.5 + 1e-9


@given(grids())
def test_flow_ends_at_the_same_point(sizes):
    old, new = sizes
    flow = Frame({"flow": np.full((*old, 2), (3, -5), np.float32)}, FIELDS, old).resized(new).arrays["flow"]
    ends = (source_of(new, new) + flow + 0.5) * np.divide(old, new)[::-1] - 0.5
    assert flow.dtype == np.float32
    np.testing.assert_allclose(ends, source_of(old, new) + np.array([3, -5]), atol=1e-5)


@given(grids(), seeds, st.sampled_from([0, 0.02, 0.5, 1]))
def test_sparse_points_are_kept_and_none_is_invented(sizes, random, density):
    old, new = sizes
    measured = random.random(old) < density
    depth = np.where(measured, np.arange(measured.size).reshape(old), np.nan).astype(np.float32)
    cells = (2 * np.argwhere(measured) + 1) * new // (2 * np.array(old))
    home = dict(zip(depth[measured].tolist(), map(tuple, cells.tolist()), strict=True))
    out = resample.sparse(depth, new)
    kept = [tuple(cell) for cell in np.argwhere(np.isfinite(out)).tolist()]
    assert set(kept) == set(home.values())
    assert all(home[out[cell]] == cell for cell in kept)


@given(grids(), seeds)
def test_pairs_stay_apart_and_agree_with_their_map(sizes, random):
    old, new = sizes
    points = np.column_stack(np.unravel_index(random.choice(16, 4, replace=False), (4, 4))) + random.integers(0, 9, 2)
    pairs = np.column_stack([points.reshape(2, 4), [1, -1]]).astype(np.int32)
    out = Frame({"pairs": pairs, "ordinal": rank_map(pairs, old)[0]}, FIELDS, old).resized(new).arrays
    np.testing.assert_array_equal(out["ordinal"], rank_map(out["pairs"], new)[0])
    assert np.isfinite(out["ordinal"]).sum() == 4
    assert np.abs(out["pairs"][:, :4].reshape(4, 2) - ((points + 0.5) * np.divide(new, old) - 0.5)).max() < 2.5

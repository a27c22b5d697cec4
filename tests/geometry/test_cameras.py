import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from prep.errors import Damaged
from prep.geometry import cameras


@given(st.integers(0, 999))
def test_quaternions_and_inverses(seed):
    numbers = np.random.default_rng(seed).normal(size=7)
    wxyz = numbers[:4] / np.linalg.norm(numbers[:4])
    pose = cameras.pose(cameras.from_quaternion(wxyz), numbers[4:])
    np.testing.assert_allclose(pose[:3, :3], Rotation.from_quat(wxyz, scalar_first=True).as_matrix(), atol=1e-12)
    np.testing.assert_allclose(cameras.inverted(pose[:3]) @ pose, np.eye(4), atol=1e-12)


@pytest.mark.parametrize("matrix", [np.eye(3), np.eye(4) * 2, np.diag([1, 1, -1, 1]), np.eye(4) + np.eye(4, k=-3)])
def test_only_rigid_transforms_are_poses(matrix):
    with pytest.raises(Damaged, match="rigid"):
        cameras.inverted(matrix)


def test_transposed_intrinsics_are_refused():
    with pytest.raises(Damaged, match="intrinsics"):
        cameras.checked(cameras.intrinsics(5, 5, 3, 2).T)

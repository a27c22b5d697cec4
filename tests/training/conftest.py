import pytest
import torch

from tests.training.support import generated

torch.set_num_threads(1)


@pytest.fixture(scope="session")
def stores(build, tmp_path_factory):
    return generated(build, tmp_path_factory.mktemp("training"))

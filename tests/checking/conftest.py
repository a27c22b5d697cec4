import itertools

import pytest

import prep
from benchmarks.planted.stores import stored


@pytest.fixture
def store_of(tmp_path):
    numbers = itertools.count()
    return lambda capture, **options: stored(capture, tmp_path / str(next(numbers)), **options).store


@pytest.fixture
def audit(store_of):
    return lambda capture: prep.check(store_of(capture))

from functools import cache

import pytest

import prep


@pytest.fixture(scope="session")
def raw(demo_raw):
    return demo_raw


@pytest.fixture(scope="session")
def read(build):
    """`read(name, folder, **options)` gives the recipe's samples of a folder, in order of id and only to be read."""

    @cache
    def converted(name, folder, **options):
        store = build(name, folder, max_rejected=0, **options)
        assert not prep.Manifest.load(store.location).summary.skipped
        return [s | ({"metres": store.depth.curve.decode(s["depth"])} if "depth" in s else {}) for s in store]

    return converted

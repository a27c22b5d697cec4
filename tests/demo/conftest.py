from functools import cache

import pytest

import prep


@pytest.fixture(scope="session")
def raw(demo_raw):
    return demo_raw


@pytest.fixture(scope="session")
def read(build, demo_raw, demo_store):
    """`read(name, folder, **options)` gives the recipe's samples of a folder, in order of id and only to be read."""

    @cache
    def converted(name, folder, **options):
        usual = not options and folder == demo_raw(name)
        store = demo_store(name)[1] if usual else build(name, folder, max_rejected=0, **options)
        summary = prep.Manifest.load(store.location).summary
        assert not summary.skipped and not summary.rejected
        return [s | ({"metres": store.depth.curve.decode(s["depth"])} if "depth" in s else {}) for s in store]

    return converted

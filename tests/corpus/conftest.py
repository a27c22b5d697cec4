import shutil
from pathlib import Path

import pytest

import prep
from tests import toy
from tests.support import TOY, executor

STORES = """
[defaults]
recipe = "toy.py"
raw = "raw/$name"
[store.one]
{one}
[store.two]
far = 500
"""


@pytest.fixture
def corpus():
    """`corpus(one, **options)` writes a file of two toy stores, the first with these further lines, and builds it."""
    shutil.copy(TOY, "toy.py")
    toy.write(Path("raw/one"))
    toy.write(Path("raw/two"), "ef")

    def build(one="", *names, **options):
        Path("prep.toml").write_text(STORES.format(one=one))
        return prep.build(*names, quiet=True, **executor(options) | options)

    return build

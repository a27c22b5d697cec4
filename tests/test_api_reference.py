"""docs/api.md is what the docstrings give, and none of them is missing."""

import os
import re
import runpy
from pathlib import Path

import pytest

import prep

PAGE = Path(__file__).parents[1] / "docs/api.md"
GENERATOR = runpy.run_path(str(PAGE.with_name("make_api.py")))


@pytest.fixture(scope="module")
def text():
    return GENERATOR["text"]()


def test_the_committed_page_is_that_of_the_docstrings(text):
    if os.environ.get("PREP_RECORD"):
        PAGE.write_text(text, encoding="utf-8")
    assert PAGE.read_text(encoding="utf-8").splitlines() == text.splitlines(), "PREP_RECORD=1 writes it anew"


def test_every_name_and_method_has_a_docstring(text):
    lacking = [
        (entry.partition("\n")[0], *re.findall(r"^- `([\w.]+)", part))
        for entry in re.split(r"^#+ ", text, flags=re.M)
        for part in re.split(r"^(?=- `)", entry, flags=re.M)
        if GENERATOR["MISSING"] in part
    ]
    assert not lacking, "Write a docstring, or name what is no user's concern in INTERNAL of docs/make_api.py"


def test_every_exported_name_has_a_heading(text):
    headings = re.findall(r"^#+ (?:Module )?`(.*)`$", text, re.M)
    assert {f"prep.{name}" for name in prep.__all__} <= set(headings)
    assert {"prep.training.save_prediction", "prep.training.losses.mse", "prep.recipe.split_by_scene"} <= set(headings)


def test_signatures_fit_the_page_and_are_not_run_as_examples(text):
    assert "```python" not in text
    assert not [line for code in text.split("```")[1::2] for line in code.splitlines() if len(line) > 120]

from dataclasses import dataclass
from typing import Annotated, Literal

import pytest

import prep
from prep.options import configured, settings
from prep.recipe import Option

type Side = Literal["left", "right"]
type Camera = Annotated[Side, Option("Which camera.")]


@dataclass(frozen=True)
class Rig:
    camera: Camera = "left"


def test_an_option_that_a_type_statement_names_is_checked_and_keeps_its_help():
    assert configured(Rig, {"camera": "right"}) == Rig("right")
    assert [setting.help for setting in settings(Rig)] == ["Which camera."]
    with pytest.raises(prep.PrepError, match="--camera must be one of left, right, not 'top'"):
        configured(Rig, {"camera": "top"})

"""A recipe declares its curve once, in `scale`."""

from dataclasses import dataclass

import pytest

import prep
from prep import fields
from prep.errors import PrepError
from prep.geometry.curves import Curve, Depth
from prep.recipe import Dataset
from tests.toy import Toy

CURVE = Curve("linear", 0, 7)


def described(depth):
    @dataclass(frozen=True)
    class Declared(Toy):
        def describe(self, raw):
            return Dataset((fields.DEPTH,), depth, tile=(8, 9))

    return Declared(far=7).described(None)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (Depth(), Depth(CURVE, "z", "metres")),
        (Depth(kind="ray", unit="relative"), Depth(CURVE, "ray", "relative")),
        (Depth(CURVE, "ray"), Depth(CURVE, "ray")),
        (None, None),
    ],
)
def test_depth_takes_the_curve_of_scale(given, expected):
    assert described(given) == Dataset((fields.DEPTH,), expected, tile=(8, 9))


@pytest.mark.parametrize("other", [Curve(), Curve("log", 0, 7), Curve("linear", 0, 8)])
def test_two_curves_that_differ_are_refused(other):
    with pytest.raises(PrepError, match="another curve than its `scale`"):
        described(Depth(other))


@pytest.mark.parametrize("name", ["eth3d", "geopose3k", "kitti", "lsar", "megadepth", "sintel"])
def test_impossible_bounds_are_refused_by_their_flags(name):
    with pytest.raises(PrepError, match=r"--near \(9\) must be 0 or more, and below --far \(3\)"):
        prep.run(name, "unread", near=9, far=3)

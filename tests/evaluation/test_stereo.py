import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from prep import fields
from prep.errors import PrepError
from prep.evaluation.predictions import save
from prep.evaluation.stereo import evaluate, seven_point
from prep.geometry import epipolar
from prep.recipe import Dataset, Item, Recipe
from tests.geometry.rigs import RIG, points, seen
from tests.recipes.support import write

LEVEL = np.array([[0, 0, 0], [0, 0, 1.0], [0, -1, 0]])
RAISED = np.array([[0, 0, 0], [0, 0, 1.0], [0, -1, -2]])  # y right = y left + 2


@dataclass(frozen=True)
class Listed(Recipe):
    """Pairs whose F and matches are given as JSON."""

    name = "listed"
    needs = ("pair",)

    def describe(self, raw):
        return Dataset((fields.RGB, fields.FUNDAMENTAL, fields.MATCHES), None)

    def scan(self, raw):
        for key, file in raw.find("(train|test)", r"(\w+)\.json").items():
            yield Item(key, key, key.partition("/")[0], {"pair": file})

    def convert(self, files):
        fundamental, matches = files.read("pair", json.loads)
        photo = np.zeros((2, 2, 3), np.uint8)
        return {"rgb": photo, "fundamental": np.array(fundamental), "matches": np.array(matches, np.float32)}


def pair(count, rise, error):
    """Matches that are `error` pixels off the lines, up and down by turns, and then a fifth as many wrong ones."""
    random = np.random.default_rng(count)
    x, y, disparity = random.integers([60, 0, 1], [600, 300, 60], (count, 3)).T
    good = np.column_stack([x, y, x - disparity, y + rise + error * (-1) ** np.arange(count)])
    wrong = good[: count // 5] + random.integers([0, 0, -40, 20], [1, 1, 40, 90], (count // 5, 4))
    return json.dumps([(RAISED if rise else LEVEL).tolist(), np.vstack([good, wrong]).tolist()])


@pytest.fixture(scope="module")
def store(build, tmp_path_factory):
    files = {
        "test/near.json": pair(100, 2, 0.25),
        "test/far.json": pair(40, 2, 0.75),
        "test/few.json": pair(10, 2, 0),
        "train/level.json": pair(60, 0, 0.5),
    }
    return build(Listed, write(files, tmp_path_factory.mktemp("pairs")))


def predicting(store, matrix):
    for id in store.ids:
        save("predictions", id, matrix)
    return Path("predictions")


def test_scores_by_hand(store):
    report = evaluate(store, predicting(store, -3 * LEVEL), "test", None).to_json()
    assert list(report["methods"]) == ["7-point", "LMedS", "RANSAC", "ground truth", "predicted"]
    assert (report["pairs"], report["left_out"]) == (2, 1)
    truth, predicted = report["methods"]["ground truth"], report["methods"]["predicted"]
    assert truth["pixels"] == pytest.approx((0.25 + 0.75) / 2)
    for norm, scale in (("etr", 2), ("fbn", 6**0.5), ("abs", 2)):
        expected = {"epi_abs": 0.5 / scale, "epi_sqr": (0.25**2 + 0.75**2) / 2 / scale**2}
        assert truth[norm] == pytest.approx(expected)
    assert predicted["pixels"] == predicted["abs"]["epi_abs"] == pytest.approx(2)
    assert predicted["etr"] == {"epi_abs": None, "epi_sqr": None}
    assert max(report["methods"][method]["pixels"] for method in ("LMedS", "RANSAC")) < 1.2


def test_etr_leaves_out_rectified_pairs(store):
    report = evaluate(store, None, None, ["test/near", "train/level"])
    assert report.to_json()["methods"]["ground truth"]["etr"]["epi_abs"] == pytest.approx(0.25 / 2)
    assert "ETR leaves out 1 rectified" in str(report)
    (row,) = (line for line in str(evaluate(store, None, "train", None)).splitlines() if line.startswith("ground"))
    assert row.split()[2:] == ["0.5", "-", "-", "0.354", "0.125", "0.5", "0.25"]


def test_a_matrix_with_no_lines_scores_one_but_no_distance(store):
    report = evaluate(store, predicting(store, np.diag([0, 0, 1])), "test", None)
    scores = json.loads(json.dumps(report.to_json(), allow_nan=False))["methods"]["predicted"]
    assert scores["fbn"] == {"epi_abs": 1, "epi_sqr": 1} and scores["pixels"] is None
    assert "inf" in str(report)


@pytest.mark.parametrize("seed", range(8))
def test_seven_point_fits_seven_matches_and_picks_the_right_solution(seed):
    matches = seen(RIG.fields(), points(60, seed))
    assert epipolar.distances(seven_point(matches), matches).max() < 0.05
    matches[0, 3] += 10  # which a robust method would ignore
    distances = epipolar.distances(seven_point(matches), matches)
    assert distances[:7].max() < 1e-3 and distances[7:].mean() > 0.05


@pytest.mark.parametrize(
    "matrix", [np.zeros((3, 3)), np.full((3, 3), np.nan), np.ones((4, 3)), np.eye(3, dtype=object)]
)
def test_a_bad_prediction_is_named(store, matrix):
    np.save(predicting(store, LEVEL) / "test/far.npy", matrix)
    with pytest.raises(PrepError, match=r"test/far\.npy"):
        evaluate(store, Path("predictions"), "test", None)


def test_mistakes(store):
    (predicting(store, LEVEL) / "test/near.npy").unlink()
    for arguments, words in (
        ((Path("predictions"), "test", None), r"lacks 1 of 3.*near\.npy"),
        ((None, "val", None), "Set --split to train or test"),
        ((None, "test", ["train/level"]), "not in the split test"),
        ((None, None, ["test/few"]), "15 matches"),
    ):
        with pytest.raises(PrepError, match=words):
            evaluate(store, *arguments)


def test_the_command_prints_the_table(store, cli):
    result = cli("eval", store.location, "--predictions", predicting(store, RAISED))
    assert result.returncode == 0
    assert all(word in result.stdout for word in ("7-point", "LMedS", "RANSAC", "predicted", "ETR", "FBN", "pixels"))
    assert json.loads(cli("eval", store.location, "--json").stdout)["pairs"] == 2


def test_real_pairs_rank_as_in_the_slides(samples, build):
    report = evaluate(build("kitti-stereo", samples / "kitti-stereo"), None, None, None).to_json()
    seven, lmeds, ransac, truth = (scores["pixels"] for scores in report["methods"].values())
    assert (report["pairs"], report["etr_pairs"]) == (6, 3)
    assert truth < 0.3 and max(lmeds, ransac) < 1 and seven > max(lmeds, ransac)

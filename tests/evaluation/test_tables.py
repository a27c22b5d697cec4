import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest

import prep
from prep import PrepError
from tests.evaluation.support import store_of, written

TRUTH = np.random.default_rng(0).uniform(2, 9, (6, 8))
IDS = [f"s{scene}/{frame}" for scene in range(4) for frame in range(2)]
MODELS = "--predictions", "metric=a", "--predictions", "inverse=b", "--kind", "inverse=disparity"


@pytest.fixture
def stores(build):
    """`metric` is 10% off in one scene, 20% in the next, and so on. `inverse` is exact."""
    samples = {id: {"depth": TRUTH} for id in IDS} | {"s0/empty": {"depth": TRUTH * np.nan}}
    for name, times in (("rooms", 1), ("streets", 2)):
        store_of(build, samples, out=Path(f"{name}.zarr").resolve())
        written({id: TRUTH * (1 + times * (int(id[1]) + 1) / 10) for id in samples}, f"a/{name}")
        written(dict.fromkeys(samples, 7 / TRUTH + 3), f"b/{name}")
    return "rooms.zarr", "streets.zarr"


def test_every_format_has_every_model_on_every_store(stores, cli):
    def table(*options):
        done = cli("eval", *stores, *MODELS, *options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    expected = {
        ("rooms", "metric"): 0.25,
        ("streets", "metric"): 0.5,
        ("rooms", "inverse"): 0,
        ("streets", "inverse"): 0,
    }
    results = json.loads(table("--json"))["results"]
    assert {(row["name"], row["model"]): row["rel"] for row in results} == pytest.approx(expected, abs=1e-6)
    low, high = results[0]["intervals"]["rel"]
    assert 0.1 <= low <= 0.175 and 0.325 <= high <= 0.4
    rows = list(csv.DictReader(io.StringIO(table("--format", "csv"))))
    assert {(row["store"], row["model"]): float(row["rel"]) for row in rows} == pytest.approx(expected, abs=1e-6)
    assert (float(rows[0]["rel_low"]), rows[1]["alignment"]) == (low, "scale-shift in disparity")
    text = table("--metrics", "rel")
    assert re.search(rf"rooms +metric +none +8 +0.250\n +from +{low:.3f}\n +to +{high:.3f}\n", text)
    markdown, latex = table("--format", "markdown"), table("--format", "latex", "--metrics", "rel")
    assert "| model | alignment | rooms REL | rooms d1 % | streets REL | streets d1 % |" in markdown
    assert f"| metric | none | 0.250 ({low:.3f} to {high:.3f}) | 50.00" in markdown
    assert rf"{{metric}} & none & 0.250 {{\tiny[{low:.3f}, {high:.3f}]}} & 0.500" in latex
    assert all("s0/empty" in each and "only 4 scenes" in each for each in (text, markdown, latex, rows[0]["notes"]))
    assert "**" not in markdown  # a fitted model does not compete with a metric one


def test_the_best_is_bold_and_names_stay_text(stores):
    hostile = "=1+1 | <b>_x_</b> \\input{a} 5% & [y](z)\n\x1b[0m"
    table = prep.compare(stores[0], {hostile: "a", "exact": lambda sample: sample["depth"]})
    assert next(csv.DictReader(io.StringIO(table.table("csv"))))["model"].startswith("'=1+1")
    markdown, latex = table.table("markdown", ["rel", "delta1"]), table.table("latex", ["rel"])
    assert r"| =1+1 \| \<b\>\_x\_\</b\> \\input{a} 5% \& \[y\](z) \\x1b\[0m | none | 0.250" in markdown
    assert "| exact | none | **0.000** (0.000 to 0.000) | **100.00** (" in markdown
    assert r"\textbackslash{}input\{a\} 5\% \& " in latex and r"\textbf{0.000}" in latex
    assert all(line.startswith("%") for line in latex.partition("\\end{tabular}\n")[2].splitlines())
    assert "\x1b" not in str(table)


def test_per_image_has_every_image_and_replaces_only_its_own_file(stores, cli):
    for _ in range(2):
        assert cli("eval", stores[0], *MODELS, "--per-image", "to/images.csv").returncode == 0
    rows = {(row["model"], row["id"]): row for row in csv.DictReader(Path("to/images.csv").read_text().splitlines())}
    assert len(rows) == 18 and rows["metric", "s0/empty"]["left_out"] == "no pixel to score"
    assert float(rows["metric", "s2/1"]["rel"]) == pytest.approx(0.3) and rows["metric", "s2/1"]["scene"] == "s2"
    assert [float(rows["inverse", "s0/0"][name]) for name in ("scale", "shift")] == pytest.approx([1 / 7, -3 / 7])
    Path("mine.csv").write_text("my work")
    for name in ("mine.csv", "to"):
        assert "is no table of images" in cli("eval", stores[0], *MODELS, "--per-image", name).stderr
    assert Path("mine.csv").read_text() == "my work"


def test_the_page_leads_with_the_worst_image(stores, cli):
    assert cli("eval", stores[0], "--predictions", "<i>=a", "--html", "page.html").returncode == 0
    page = Path("page.html").read_text()
    assert re.findall(r"<h3[^>]*>(s\d)", page) == [f"s{n}" for n in (3, 3, 2, 2, 1, 1, 0, 0)]
    assert page.count('alt="Error: prediction over truth"') == 8 and "&lt;i&gt; on rooms" in page


def test_options_may_be_for_one_store(stores, cli):
    Path("a=b.txt").write_text("s3/0")
    options = "--ids", "streets=a=b.txt", "--max-depth", 100, "--max-depth", "rooms=5", "--json"
    rooms, streets = json.loads(cli("eval", *stores, "--predictions", "a", *options).stdout)["results"]
    assert [(each["images"], each["protocol"]["max_depth"]) for each in (rooms, streets)] == [(8, 5), (1, 100)]
    assert (
        json.loads(cli("eval", stores[0], "--predictions", "a", "--ids", "./a=b.txt", "--json").stdout)["images"] == 1
    )


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("rooms.zarr --predictions m=a --predictions m=b", "has m twice"),
        ("rooms.zarr rooms.zarr --predictions a", "Two stores are called rooms"),
        ("rooms.zarr streets.zarr --predictions a/rooms", "a/rooms/rooms is not a folder"),
        ("rooms.zarr streets.zarr", "needs a store, and --predictions"),
        ("rooms.zarr --predictions a --kind b=disparity", "names 'b', which is none of rooms, a"),
        ("rooms.zarr --predictions a --kind depth --kind disparity", "given twice"),
        ("rooms.zarr --predictions a --per-image x.html --html x.html", "a file of its own"),
        ("rooms.zarr --predictions a --per-metre many", "takes a number"),
        ("rooms.zarr --predictions a --per-metre nan", "above 0"),
        ("rooms.zarr --predictions a --predictions c=a --max-depth c=5", "cannot be compared"),
        ("rooms.zarr --predictions a --metrics absrel", "none of rms,rel"),
        ("rooms.zarr --predictions a --metrics whdr", "none of --metrics"),
        ("rooms.zarr --predictions a --json --format csv", "not both"),
        ("rooms.zarr --predictions a --predictions b", "b/rooms/<id>.npy are plainly not depth"),
    ],
)
def test_a_table_that_would_mislead_is_refused(stores, cli, command, words):
    done = cli("eval", *command.split())
    assert done.returncode == 2 and words in done.stderr and not done.stdout


def test_a_models_option_outweighs_its_stores_and_unlike_caps_do_not_compete(stores):
    table = prep.compare(stores[0], {"a": "a", "b": "a"}, max_depth={"rooms": 100, "b": 9})
    assert [report.protocol.max_depth for report in table.reports.values()] == [100, 9]
    assert "**" not in table.table("markdown", "rel,rms")


def test_an_unknown_format_is_refused(stores):
    with pytest.raises(PrepError, match="--format is"):
        prep.compare(stores[0], {"a": "a"}).table("html")


def test_a_table_claims_no_interval_and_no_exclusion_that_it_lacks(build):
    ones = {"depth": np.ones((4, 4))}
    store = store_of(build, {"a/0": ones, "a/1": ones, "b/0": ones | {"split": "train"}})
    predictions = {"m": written({"a/0": ones["depth"], "a/1": ones["depth"]})}
    prep.exclude(store.location, ["b/0"], quiet=True)
    table = prep.compare(store.location, predictions).table("markdown")
    assert "Means over images." in table and "has taken" not in table
    prep.exclude(store.location, ["a/1"], quiet=True)
    assert "has taken" in prep.compare(store.location, predictions).table("markdown")

import re
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import prep
from examples.viut import baseline, checkpoint, predict, train
from examples.viut.model import Config, ViUT
from prep.training import Curriculum
from tests.training.support import generated

PLAN = """
batch_size = 4
size = 32
depth = "metres"
[[stage]]
steps = 60
store = [{name = "nyu", modalities = ["depth", "instances"]}, {name = "diw", modalities = ["pairs"]}]
"""

torch.set_num_threads(1)


@pytest.fixture(scope="module")
def stores(build, tmp_path_factory):
    folder = generated(build, tmp_path_factory.mktemp("viut"), ["nyu", "diw"])
    (folder / "plan.toml").write_text(PLAN)
    return folder


def run(stores, folder, *more):
    train.main([folder, f"--curriculum={stores}/plan.toml", f"--stores={stores}", "--width=32", "--layers=2", *more])


def test_the_loss_falls_and_the_predictions_are_scored(stores, capsys):
    run(stores, "run", "--save-every=10")
    first, *_, last = map(float, re.findall(r"depth ([\d.]+)", capsys.readouterr().out))
    assert last < first / 2
    store = str(stores / "nyu.zarr")
    predict.main(["run", store, "model", "--split=train"])
    baseline.main([store, "constant", "--split=train"])
    # These rooms are about 3 m deep, so an untrained model's 1 m has a REL of 0.65, and so has a logarithm of metres.
    assert all(prep.evaluate(store, folder, split="train").errors.rel < 0.5 for folder in ("model", "constant"))


def test_a_batch_changes_no_other_head(stores):
    model = ViUT(Config({"depth": 1, "instances": 33, "pairs": 1}, width=32, layers=2, patch=8, decoder=8))
    optimiser = torch.optim.AdamW(model.parameters())
    for batch in Curriculum(stores / "plan.toml", stores=stores, steps=8):
        before = {name: weight.clone() for name, weight in model.state_dict().items()}
        train.learn(model, optimiser, batch)
        changed = [name.split(".") for name, weight in model.state_dict().items() if not weight.equal(before[name])]
        assert {parts[1] for parts in changed if parts[0] == "heads"} == {batch["modality"]}
        assert {parts[0] for parts in changed} == {"encoder", "skips", "blocks", "heads"}


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU sums gradients in no fixed order")
def test_a_resumed_run_has_the_same_weights(stores):
    run(stores, "whole", "--stop-after=6")
    for _ in range(2):
        run(stores, "parts", "--stop-after=3")
    whole, parts = (load_file(Path(folder, checkpoint.NAME)) for folder in ("whole", "parts"))
    torch.testing.assert_close(whole, parts, rtol=0, atol=0)
    with pytest.raises(SystemExit, match="another model"):
        run(stores, "parts", "--decoder=8")


def test_the_baseline_has_the_least_rel():
    depths = [torch.tensor([1.0, 2, 3, 4, 5, 6]), torch.tensor([2.5, 9])]
    least = min(torch.cat(depths), key=lambda c: sum(((depth - c).abs() / depth).mean() for depth in depths))
    assert baseline.best_constant(depths) == least


@pytest.mark.parametrize(("cover", "size"), [("false", (32, 48)), ("[1, 1]", (16, 24))])
def test_predictions_have_the_scale_of_the_last_crops_trained_on(stores, cover, size):
    stages = (f'[[stage]]\nsteps = 1\nsize = {side}\nstore = [{{name = "nyu"}}]\n' for side in (16, 8))
    Path("two.toml").write_text(f'batch_size = 1\ndepth = "metres"\ncover = {cover}\n' + "".join(stages))
    run(stores, "run", "--curriculum=two.toml", "--stop-after=1")
    predict.main(["run", str(stores / "nyu.zarr"), "out"])
    assert np.load(next(Path("out").glob("*.npy"))).shape == size


@pytest.mark.parametrize("option", ["--width=100", "--decoder=6", "--save-every=0", "--layers=0", "--stop-after=-1"])
def test_an_impossible_option_is_named(option, capsys):
    with pytest.raises(SystemExit):
        train.main(["run", option])
    assert option.partition("=")[0] in capsys.readouterr().err.splitlines()[-1]


def test_the_baseline_names_a_wrong_store():
    with pytest.raises(SystemExit, match="no store"):
        baseline.main(["absent.zarr", "out"])


def test_an_encoder_that_does_not_load_is_named(stores, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", Mock(**{"AutoModel.from_pretrained.side_effect": OSError}))
    with pytest.raises(SystemExit, match="--pretrained absent"):
        run(stores, "run", "--pretrained=absent")

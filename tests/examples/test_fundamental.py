import itertools
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from examples.fundamental import network, scores, train
from prep.geometry import cameras, epipolar
from prep.training import Dataset
from tests.geometry.rigs import RIG, points, seen


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def streets(demo_raw):
    return demo_raw("kitti-stereo", scenes=6, frames=1, size=(96, 320))


@pytest.fixture(scope="module")
def store(build, streets):
    return build("kitti-stereo", streets, keypoints=0)


@pytest.fixture
def uneven(build, streets):
    """The right photos lie six rows lower. An untrained network takes the rows to be level, as KITTI's are."""
    raw, lower = Path(shutil.copytree(streets, "uneven")), cameras.intrinsics(1, 1, 0, 6)
    for path in raw.glob("*/*/image_03/data/*.png"):
        Image.fromarray(np.roll(Image.open(path), 6, axis=0)).save(path, compress_level=0)
    for path in raw.glob("*/calib_cam_to_cam.txt"):
        entries = dict(line.split(": ") for line in path.read_text().splitlines())
        projection = lower @ np.array(entries["P_rect_03"].split(), float).reshape(3, 4)
        entries["P_rect_03"] = " ".join(map(str, projection.ravel()))
        path.write_text("".join(f"{key}: {values}\n" for key, values in entries.items()))
    return build("kitti-stereo", raw)


@pytest.mark.parametrize("layer", network.LAYERS)
def test_only_the_plain_layer_has_full_rank(layer):
    function, count = network.LAYERS[layer]
    outputs = 0.3 * torch.randn(20, count, generator=torch.Generator().manual_seed(0))
    assert set(torch.linalg.matrix_rank(function(outputs), rtol=1e-5).tolist()) == {3 if layer == "plain" else 2}
    level = network.to_pixels(function(torch.zeros(1, count)), (50, 90))[0].numpy()
    np.testing.assert_allclose(epipolar.normalised(level, "abs"), [[0, 0, 0], [0, 0, 1], [0, -1, 0]], atol=1e-5)


def test_the_reconstruction_layer_is_the_slides_formula():
    found = network.reconstruction(torch.tensor([[np.log(2), np.log(3), 0.1, -0.2, 0.3, 0.1, 0.2, 0.3]]).float())
    intrinsics = cameras.intrinsics(2, 2, 0, 0), cameras.intrinsics(3, 3, 0, 1)
    expected = epipolar.from_parameters(*intrinsics, [0.1, -0.2, 0.3], [-0.9, 0.2, 0.3])
    np.testing.assert_allclose(network.normalised(found, "fbn")[0], expected, atol=1e-6)


def test_a_prediction_follows_the_size_of_its_pair():
    truth, matches = RIG.fields()["fundamental"], seen(RIG.fields(), points())
    larger = network.to_pixels(network.from_pixels(torch.from_numpy(truth), (120, 200)), (240, 600)).numpy()
    assert epipolar.distances(larger, (matches + 0.5) * [3, 2, 3, 2] - 0.5).max() < 1e-3


@pytest.mark.parametrize("norm", epipolar.NORMS)
def test_every_variant_gives_a_normalised_f_that_depends_on_both_photos(norm):
    torch.manual_seed(0)
    for siamese, position, layer in itertools.product((False, True), (False, True), network.LAYERS):
        model = network.Network(siamese, position, layer, norm, width=2)
        torch.nn.init.normal_(model.head.weight, std=0.1)
        photos = torch.rand(2, 2, 3, *network.SIZE, requires_grad=True)
        matrix = model(*photos)[0]
        matrix[0].sum().backward()
        assert photos.grad[0].any() and photos.grad[1].any()
        np.testing.assert_allclose(matrix.detach(), epipolar.normalised(matrix.detach().numpy(), norm), atol=1e-6)


@pytest.mark.parametrize(
    "variant",
    [(False, False, "epipolar", "fbn"), (True, False, "reconstruction", "etr"), (False, True, "plain", "abs")],
)
def test_the_loss_falls(store, variant):
    """With a seed, each pair keeps one F of its own, which a few steps can learn."""
    torch.manual_seed(0)
    pairs = Dataset(store, "train", train.FIELDS, transforms=train.TRANSFORMS, seed=0)
    loaded = [pairs[index] for index in range(len(pairs))]
    losses = train.fit(network.Network(*variant, width=4), loaded, 60, 4, 0, torch.device("cpu"))
    assert np.mean(losses[-5:]) < 0.4 * losses[0]


def test_the_best_constant_is_found():
    """Lines at y + 0, y + 1 and y + 5 are best served by their median."""
    matches = seen(RIG.fields(), points(100))
    pairs = [np.column_stack([matches[:, :3], matches[:, 1] + rise]) for rise in (0, 1, 5)]
    best = scores.best_constant(pairs, np.array([[0, 0, 0], [0, 0, 1.0], [0, -1, -4]]))
    assert np.mean([epipolar.distances(best, pair) for pair in pairs]) == pytest.approx(5 / 3, abs=0.01)


def test_the_program_writes_predictions_that_prep_eval_scores(uneven, cli, capsys):
    def pixels(folder):
        result = cli("eval", uneven.location, "--predictions", folder, "--json")
        return json.loads(result.stdout)["methods"]["predicted"]["pixels"]

    train.main(uneven.location, steps=60, batch_size=4, width=2, rounds=2, predictions=Path("trained"))
    assert "best constant" in capsys.readouterr().out
    untrained = network.Network(False, False, "epipolar", "fbn", width=2)
    train.predict(untrained, uneven, "test", Path("untrained"), torch.device("cpu"))
    assert pixels("trained") < 2 < pixels("untrained")


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_the_program_names_a_wrong_store(monkeypatch):
    monkeypatch.setattr("sys.argv", ["train", "absent.zarr"])
    monkeypatch.setattr("sys.excepthook", None)  # Typer replaces it
    with pytest.raises(SystemExit, match="no store"):
        runpy.run_module("examples.fundamental.train", run_name="__main__")

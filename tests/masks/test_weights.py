import hashlib
import json
import os
import urllib.error
from importlib import resources
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import torch
from torchvision.models import segmentation

from prep.errors import PrepError
from prep.masks import backbone, network, weights
from prep.masks.predict import Predictor
from prep.masks.quantized import QuantizedPredictor
from prep.masks.settings import Settings

NAMES = ["__background__", "person", "cow"]


def saved(content, name="model.pth"):
    torch.save(content, name)
    return name


def test_the_shipped_head_is_small_and_known_by_its_digest(shipped):
    data = (resources.files("prep.masks") / weights.SHIPPED).read_bytes()
    assert len(data) < 5_000_000
    assert shipped.digest == hashlib.sha256(data).hexdigest()
    assert {"sky", "mountain", "snow", "ground", "water", "tree", "building"} <= set(shipped.classes)


def test_a_checkpoint_predicts_as_torchvision_does(stock_state):
    model = segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None, num_classes=3, aux_loss=True).eval()
    model.load_state_dict(stock_state)
    photo = np.random.default_rng(0).integers(0, 256, (70, 98, 3), np.uint8)
    preset = segmentation.DeepLabV3_MobileNet_V3_Large_Weights.DEFAULT.transforms(resize_size=None)
    with torch.no_grad():
        expected = model.classifier(model.backbone(preset(torch.from_numpy(photo).permute(2, 0, 1))[None])["out"])
    [found] = Predictor(weights.fetch(saved(stock_state), NAMES), "cpu", float32=True).predict([photo])
    assert found.std(axis=(1, 2)).min() > 0.005
    np.testing.assert_allclose(found, expected[0].softmax(dim=0), atol=1e-3)


def test_checkpoints_may_be_wrapped_and_name_their_own_classes(stock_state):
    plain = weights.fetch(saved(stock_state), NAMES)
    parallel = {f"module.{key}": value for key, value in stock_state.items()}
    safetensors.torch.save_file(stock_state, "model.safetensors", {"classes": json.dumps(NAMES)})
    for file in (saved({"model": parallel, "classes": NAMES, "epoch": 3}, "wrapped.pth"), "model.safetensors"):
        found = weights.fetch(file)
        assert (found.name, found.classes) == (file, tuple(NAMES))
        assert hashlib.sha256(found.tensors).digest() == hashlib.sha256(plain.tensors).digest()
    assert weights.fetch("model.pth", NAMES[::-1]).digest != plain.digest


@pytest.mark.parametrize(
    ("names", "message"),
    [(None, "does not list its classes"), (NAMES[:2], "has 3 classes, not 2"), (["a", "a", "b"], "distinct")],
)
def test_a_checkpoint_needs_a_name_for_each_class(stock_state, names, message):
    with pytest.raises(PrepError, match=message):
        weights.fetch(saved(stock_state), names)


def test_a_missing_layer_is_not_left_random(stock_state):
    state = {key: value for key, value in stock_state.items() if key != "classifier.1.weight"}
    with pytest.raises(PrepError, match=r"classifier\.1\.weight"):
        weights.fetch(saved(state), NAMES)


def test_code_in_a_checkpoint_is_not_run():
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    with pytest.raises(PrepError, match="holds Python objects"):
        weights.fetch(saved({"model": MakesFolder()}), NAMES)
    assert not Path("ran").exists()


def test_other_files_are_refused_by_name(shipped):
    Path("empty.pth").touch()
    Path("notes.txt").write_text("not a checkpoint at all")
    Path("cut.safetensors").write_bytes(shipped.tensors[:-100])
    Path("header.safetensors").write_bytes(shipped.tensors[:40])
    saved({"fc.weight": torch.zeros(2)}, "other.pth")
    for file in ("absent.pth", *os.listdir()):
        with pytest.raises(PrepError, match=f"--weights {file}"):
            weights.fetch(file)


@pytest.fixture
def voc_file(tmp_path, monkeypatch):
    """Where torchvision would cache its stock weights, on a machine that cannot download them."""

    def offline(*args, **options):
        raise urllib.error.URLError("no network")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    return tmp_path / "hub" / "checkpoints" / segmentation.DeepLabV3_ResNet50_Weights.DEFAULT.url.rpartition("/")[2]


def test_voc_offline_says_where_to_put_the_file(voc_file):
    with pytest.raises(PrepError, match="To work offline") as caught:
        weights.fetch("voc")
    assert str(voc_file) in str(caught.value)
    voc_file.write_bytes(b"half a download")
    with pytest.raises(PrepError, match="is damaged"):
        weights.fetch("voc")


def test_voc_is_downloaded_once_and_keeps_its_background(voc_file, monkeypatch):
    model = segmentation.deeplabv3_resnet50(weights_backbone=None, aux_loss=True)
    with torch.no_grad():
        model.classifier[4].weight.zero_()
        model.classifier[4].bias[0] = 20
    made = Path(saved(model.state_dict()))
    prefix = hashlib.sha256(made.read_bytes()).hexdigest()[:8]
    monkeypatch.setattr(segmentation.DeepLabV3_ResNet50_Weights.DEFAULT.value, "url", f"made/stock-{prefix}.pth")
    # Moving the file makes a second download fail.
    monkeypatch.setattr(torch.hub, "download_url_to_file", lambda url, path, *_, **__: made.rename(path))
    voc = weights.fetch("voc")
    assert weights.fetch("voc").digest == voc.digest
    assert (voc.name, len(voc.classes), voc.classes[15]) == ("voc", 21, "person")
    assert voc.resolve(Settings(("mountain", "snow"))).classes == ("__background__",)
    [found] = Predictor(voc, "cpu").predict([np.zeros((28, 42, 3), np.uint8)])
    assert found.shape[0] == 21 and found[0].min() > 0.99


@pytest.mark.parametrize(
    ("known", "wanted", "chosen", "expected"),
    [
        (("sky", "mountain"), ("mountain", "snow"), False, ("mountain",)),
        (("sky", "mountain"), ("mountain", "snow"), True, None),
        (("__background__", "cow"), ("mountain",), False, ("__background__",)),
        (("__background__", "cow"), ("background", "cow"), True, ("__background__", "cow")),
        (("cat", "cow"), ("mountain",), False, None),
    ],
)
def test_a_recipes_classes_give_way_to_the_weights_and_a_users_do_not(known, wanted, chosen, expected):
    model, settings = weights.Weights("mine", "", known, b"", None), Settings(wanted, 0.9, 7)
    if expected:
        assert model.resolve(settings, chosen=chosen) == Settings(expected, 0.9, 7)
    else:
        with pytest.raises(PrepError, match=f"Choose --classes from {', '.join(known)}"):
            model.resolve(settings, chosen=chosen)


def test_offline_the_backbone_comes_from_a_local_copy(shipped, monkeypatch):
    def offline(*args, **options):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.delenv(backbone.VARIABLE, raising=False)
    with pytest.raises(PrepError, match=f"To work offline.*{backbone.VARIABLE}"):
        weights.fetch(None)
    monkeypatch.setenv(backbone.VARIABLE, ".")
    with pytest.raises(PrepError, match="is not a file"):
        weights.fetch(None)
    Path(backbone.FILE).write_bytes(shipped.backbone[:1000])
    with pytest.raises(PrepError, match="SHA-256"):
        weights.fetch(None)
    Path(backbone.FILE).write_bytes(shipped.backbone)
    assert weights.fetch(None).digest == shipped.digest


def test_a_backbone_with_a_missing_layer_is_not_left_random(shipped):
    tensors = safetensors.torch.load(shipped.backbone)
    del tensors["layernorm.weight"]
    with pytest.raises(PrepError, match=r"layernorm\.weight"):
        network.Features(safetensors.torch.save(tensors))


def test_a_head_may_be_in_bfloat16_but_must_have_the_right_layers(shipped):
    tensors = {name: tensor.bfloat16() for name, tensor in safetensors.torch.load(shipped.tensors).items()}
    note, photo = {weights.HEAD_KEY: json.dumps({"classes": shipped.classes})}, np.zeros((28, 42, 3), np.uint8)
    safetensors.torch.save_file(tensors, "head", note)
    found, expected = (QuantizedPredictor(each).predict([photo]) for each in (weights.fetch("head"), shipped))
    np.testing.assert_allclose(found, expected, atol=0.02)
    safetensors.torch.save_file(tensors | {"narrow.0.weight": torch.zeros(128, 768, 1, 1)}, "head", note)
    with pytest.raises(PrepError, match=r"--weights head is not a head.*narrow\.0\.weight"):
        weights.fetch("head")

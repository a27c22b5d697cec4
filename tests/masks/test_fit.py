import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from prep.errors import PrepError
from prep.masks import fit, labelled, quality, weights
from prep.masks.augment import SIDE, Augmenter
from prep.masks.labelled import LabelledPhoto
from prep.masks.settings import Settings


def test_a_short_fit_learns_and_can_be_used_as_weights(labelled_folder, monkeypatch):
    monkeypatch.setattr(fit, "_BATCH", 4)
    monkeypatch.setattr(fit, "_MOST_VIEWS", 8)
    figures = fit.fit(labelled_folder, Path("new/head.safetensors"), steps=20)
    assert figures["accuracy"] > 0.9
    assert figures["kept mountain"] > 0.8 and figures["kept sky"] < 0.05
    assert weights.fetch("new/head.safetensors").classes == ("sky", "mountain")


def test_the_seed_decides_the_head(labelled_folder, shipped, monkeypatch):
    for module in (fit, weights):  # which would read and hash its 88 MB seven times
        monkeypatch.setattr(module, "fetch_backbone", lambda: shipped.backbone)
    monkeypatch.setattr(fit, "_BATCH", 2)
    monkeypatch.setattr(fit, "_MOST_VIEWS", 2)
    scored = fit.fit(labelled_folder, Path("a"), steps=1)
    shutil.rmtree(labelled_folder / "val")
    assert scored and fit.fit(labelled_folder, Path("b"), steps=1) == {}
    fit.fit(labelled_folder, Path("c"), steps=1, seed=1)
    # Equal heads also show that val/ is not trained on.
    assert weights.fetch("a").digest == weights.fetch("b").digest != weights.fetch("c").digest


def relabel(folder, labels, pattern="0.png"):
    for path in folder.glob(f"train/labels/{pattern}"):
        Image.fromarray(labels.astype(np.uint8)).save(path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, r"Cannot read .*classes\.txt"),
        (lambda folder: (folder / "classes.txt").write_text("sky\n\nmountain"), "no blank line"),
        (lambda folder: (folder / "classes.txt").write_text("sky\nsky"), "different classes"),
        (lambda folder: shutil.rmtree(folder / "train"), "train/images holds no photos"),
        (lambda folder: (folder / "extra").mkdir(), "extra/images holds no photos"),
        (lambda folder: (folder / "val/labels/0.png").unlink(), r"val/images/0\.jpg has no labels"),
        (lambda folder: (folder / "train/images/1.jpg").write_text("text"), r"Cannot read .*1\.jpg"),
        (lambda folder: relabel(folder, np.zeros((8, 9))), "is 9x8, but its photo is 96x64"),
        (lambda folder: relabel(folder, np.full((64, 96), 2)), "holds label 2"),
        (lambda folder: relabel(folder, np.full((64, 96, 3), (1, 2, 3))), "colours, not numbers"),
        (lambda folder: relabel(folder, np.full((64, 96), 255), "*"), "unlabelled"),
        (lambda folder: Path("head").mkdir(), "Cannot write head"),
    ],
)
def test_mistakes_are_named_before_training(labelled_folder, spoil, message):
    spoil(labelled_folder)
    with pytest.raises(PrepError, match=message):
        fit.fit(labelled_folder, Path("head"), say=pytest.fail)


def test_steps_must_be_positive(labelled_folder):
    with pytest.raises(PrepError, match="--steps"):
        fit.fit(labelled_folder, Path("head"), steps=0)


def test_views_label_what_they_paste():
    labels = np.ones((200, 300), np.uint8)
    labels[:60] = 0
    bare = LabelledPhoto(np.array([[200, 210, 230], [90, 90, 90]], np.uint8)[labels], labels)
    hiker = LabelledPhoto(np.zeros((200, 300, 3), np.uint8), np.full((200, 300), 3, np.uint8))
    hiker.rgb[50:150, 100:150], hiker.labels[50:150, 100:150] = (255, 0, 0), 2
    views = Augmenter([bare, hiker], ("sky", "mountain", "object", "road"), seed=0)
    alpine = [view for view in (views.draw() for _ in range(60)) if not (view.labels == 3).any()]
    assert len(alpine) > 45
    rgb, labels = np.stack([view.rgb for view in alpine]).astype(int), np.stack([view.labels for view in alpine])
    assert rgb.shape[1:] == (SIDE, SIDE, 3)
    red = rgb[..., 0] - rgb[..., 1] > 100
    assert red.sum() > 1000 and (labels[red] == 2).mean() > 0.98


@pytest.mark.parametrize("classes", [("cat", "dog"), ("mountain", "object"), ("sky", "mountain")])
@pytest.mark.parametrize("size", [(1, 1), (2, 700), (700, 4), (30, 40)])
def test_views_cope_with_any_classes_and_sizes(classes, size):
    labels = (np.indices(size)[0] >= size[0] // 2).astype(np.uint8)
    views = Augmenter([LabelledPhoto(np.full((*size, 3), 128, np.uint8), labels)], classes, seed=0)
    for _ in range(12):
        assert np.isin(views.draw().labels, (0, 1, labelled.UNLABELLED)).all()


def test_figures_pool_pixels_and_ignore_unlabelled_ones():
    labels = np.repeat(np.array([0, 0, 0, 1, 255], np.uint8), 20)[:, None].repeat(100, axis=1)
    mountain = np.zeros((100, 100), np.float32)
    mountain[:, :25] = 1
    photo = LabelledPhoto(np.dstack([mountain * 255] * 3).astype(np.uint8), labels)
    settings = Settings(("mountain",), margin=0)
    figures = quality.measure([photo], [np.stack([mountain, 1 - mountain])], ("mountain", "object"), settings)
    kept = dict.fromkeys(("kept terrain", "kept mountain", "kept buildings and objects", "kept object"), 0.25)
    assert figures == pytest.approx({"accuracy": 0.375} | kept)

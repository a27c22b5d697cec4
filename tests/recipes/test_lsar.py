import gzip
import math

import numpy as np
import pytest

from prep.errors import PrepError
from tests.recipes.support import NAN, assert_looks_like, assert_same, encoded, pfm, picture, png, run, untidy

ANDES, EIGER = "andes_huascaran_-9.122187_-77.605310_30", "alps_eiger_46.539367_7.832778_30"
OUTPUT = f"{ANDES}_publish/export/rendered_dataset"
TEXT = "500000 499999 0 \n1234.56 49 1e+03 \n"


def view(output=OUTPUT, stem="77_ab", text=TEXT):
    files = {
        ".png": png(picture(2, 3)),
        "_texture.png": png(picture(2, 3, 1)),
        "_transparent.png": png(picture(2, 3, 2)),
        "_texture_depth.txt.gz": gzip.compress(text.encode()),
        "_texture_depth.npy": b"cache",
        "_projection.txt": "  2    0    0    0\n  0    4    0    0\n  0    0   -1 -99.8\n  0    0   -1    0\n",
        "_modelview.txt": "0 -1 0   1\n1  0 0   2\n0  0 1   3\n0  0 0   1\n",
    }
    found = {f"{output}/real/{stem}{end}": data for end, data in files.items()}
    found |= {f"{output}/fixed/{stem}{end}": b"other" for end in files}
    return found | {f"{output}/{stem}_properties.txt": "isAboveGround 1\nfov 60\ngps 1 2 3\n1.8\n"}


def released(photo=(32, 48)):
    metres = np.full((16, 24), 1000, np.float32)
    metres[:4], metres[5, 0] = -1, NAN
    return {
        "lsar_depths/77_ab.jpg": encoded(picture(*photo)),
        "lsar_depths/lone.jpg": encoded(picture(*photo)),
        "lsar_depths/lsar_77_ab/pinhole/distance_crop.pfm": pfm(metres if photo[1] > photo[0] else metres.T),
        "lsar_depths_metadata/77_ab/info.txt": "a 1 2 3 90 5\n",
    }


def test_rendered_view():
    decoys = {f"{OUTPUT}/render_uniform/1_2_3_4_depth.txt.gz": b"", f"{ANDES}_publish/photo/77_ab.jpg": b"original"}
    outcome = run("lsar", view() | decoys)
    sample = outcome.only
    assert outcome.splits == {f"{ANDES}/77_ab": "test"} and not outcome.skipped and outcome.dataset.depth.kind == "z"
    assert sample["sky"].tolist() == [[True, False, False], [False] * 3]
    expected = np.log1p([[NAN, 300_000, NAN], [1234.56, 49, 1000]]) / math.log(300_001)
    np.testing.assert_allclose(sample["depth"], expected, rtol=2e-7)
    np.testing.assert_array_equal(sample["rgb"], picture(2, 3))
    np.testing.assert_array_equal(sample["render"], picture(2, 3, 1))
    assert sample["intrinsics"].tolist() == [[3, 0, 1], [0, 4, 0.5], [0, 0, 1]]
    assert sample["pose"].tolist() == [[0, -1, 0, -2], [-1, 0, 0, 1], [0, 0, -1, -3], [0, 0, 0, 1]]


@pytest.mark.parametrize(
    "output",
    [
        f"{ANDES}/final_dataset",
        f"{ANDES}_publish/{ANDES}/export/out",
        f"{ANDES}_publish/inner/export/out",
        ANDES,
        f"yosemite/{ANDES}/x",
    ],
)
def test_the_scene_is_the_archives_name_wherever_the_output_lies(output):
    assert_same(run("lsar", view()), run("lsar", view(output)))


def test_one_stem_in_several_scenes():
    outcome = run("lsar", view() | view(f"{EIGER}/out") | view("yosemite_publish/out") | view("tatra/export/out"))
    scenes = {ANDES: "test", EIGER: "train", "yosemite": "test", "tatra": "train"}
    assert outcome.splits == {f"{scene}/77_ab": split for scene, split in scenes.items()}
    assert outcome.notes == "tatra has no official split, so it is train.\n"


def test_gunzipped_untidy_text_and_jpeg_texture():
    files = {
        n.replace("_texture.png", "_texture.JPG"): untidy(d) if isinstance(d, str) else d for n, d in view().items()
    }
    del files[f"{OUTPUT}/real/77_ab_texture_depth.txt.gz"]
    assert_same(run("lsar", view()), run("lsar", files | {f"{OUTPUT}/real/77_ab_texture_depth.txt": untidy(TEXT)}))


def test_views_that_the_authors_drop():
    files = view(stem="a_random_1") | view(stem="b", text="5 5 5 \n5 5 5 \n") | view(stem="c")
    outcome = run("lsar", files | {f"{OUTPUT}/c_properties.txt": "isAboveGround 0\n"})
    assert not outcome.samples and not outcome.rejected
    assert [reason.split()[0] for _, reason in sorted(outcome.skipped.items())] == ["displaced", "depth", "camera"]


def test_photos_without_depth_say_what_to_do():
    photos = {f"{EIGER}_publish/photo/1.jpg": b""}
    with pytest.raises(PrepError, match="--render-photoviews 1024"):
        run("lsar", photos)
    outcome = run("lsar", photos | view())
    assert (
        outcome.skipped == {f"{EIGER}/1": "not rendered"} and f"{EIGER} has photos but no depth. Run" in outcome.notes
    )


def test_cut_depth_is_rejected_by_name():
    run("lsar", view(text=TEXT[:-7])).assert_rejected("77_ab_texture_depth.txt.gz", "unreadable depth text")


def test_pfm_release():
    outcome = run("lsar", released())
    sample = outcome.only
    assert outcome.dataset.depth.kind == "ray" and outcome.skipped == {"lsar_depths/lone": "no depth file"}
    assert sample["sky"][:4].all() and sample["sky"].sum() == 96 and np.isnan(sample["depth"]).sum() == 97
    assert_looks_like(sample["rgb"], picture(16, 24))
    np.testing.assert_allclose(sample["intrinsics"], [[12, 0, 11.5], [0, 12, 7.5], [0, 0, 1]])
    assert "intrinsics" not in run("lsar", released((48, 32))).only


def test_one_store_never_mixes_the_two_kinds_of_depth():
    with pytest.raises(PrepError, match="--release"):
        run("lsar", view() | released())
    assert list(run("lsar", view() | released(), release="rendered").samples) == [f"{ANDES}/77_ab"]
    assert list(run("lsar", view() | released(), release="pfm").samples) == ["lsar_depths/77_ab"]

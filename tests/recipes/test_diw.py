import numpy as np
import pytest

from prep.errors import Damaged
from prep.formats import images
from prep.recipes.diw import annotations
from tests.recipes.support import assert_looks_like, assert_same, encoded, picture, png, run, scanned, source, write

PHOTO = encoded(picture(16, 24))
CSV = "DIW_Annotations/DIW_test.csv"


def one(relations="2,24,16,3,>,24,16\n", photo=PHOTO):
    return {CSV: f"./DIW_test/ab12.thumb\n{relations}", "DIW_test/ab12.thumb": photo}


def several(**lists):
    files = {}
    for part, stems in lists.items():
        folder = "DIW_test" if part == "test" else "DIW_train_val"
        files[f"DIW_{part}.csv"] = "".join(f"./{folder}/{stem}.thumb\n1,1,2,2,<,24,16\n" for stem in stems)
        files |= {f"{folder}/{stem}.thumb": PHOTO for stem in stems}
    return files


def labelled(sample):
    return {(int(y), int(x)): float(sample["ordinal"][y, x]) for y, x in np.argwhere(np.isfinite(sample["ordinal"]))}


def test_points_are_row_first_and_from_one():
    outcome = run("diw", one())
    assert outcome.splits == {"ab12": "test"}
    assert outcome.only["pairs"].tolist() == [[1, 23, 15, 2, 1]]
    assert outcome.only["ordinal"].shape == (16, 24) and labelled(outcome.only) == {(1, 23): 1, (15, 2): 0}
    assert outcome.only["rgb_file"].tobytes() == PHOTO


def test_an_image_appears_once_with_all_its_relations():
    chain = "1,1,2,2,<,24,16\n3,3,2,2,>,24,16\n"
    outcome = run("diw", one(f"{chain}./DIW_test/ab12.thumb\n5,5,6,6,<,24,16\n5,5,6,6,>,24,16\n"))
    assert outcome.only["pairs"][:, 4].tolist() == [-1, 1, -1, 1]
    assert labelled(outcome.only) == {(0, 0): 0, (1, 1): 0.5, (2, 2): 1}
    assert outcome.counts == {"relations": 4, "relations that contradict each other": 2}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff./DIW_test/ab12.thumb\r\n\r\n2, 24,\t16,3,>,24,16\r\n\r\n",
        "/home/my data, old/DIW_test/ab12.thumb\n2,24,16,3,>,24,16",
        "C:\\DIW_test\\AB12.THUMB\n2,24,16,3,>,24,16\n",
        "file,dummy,n_point\n./DIW_test/ab12.thumb,x,1\n2,24,16,3,>,24,16\n",
        "./DIW_test/ab12.thumb;;;;;;\n2;24;16;3;>;24;16\n;;;;;;\n",
        '"ab12.thumb"\n"2","24","16","3",">","24","16"\n',
        "./DIW_test/ab12.thumb,checked\n2,24,16,3,>,24,16,0.9,a note\n",
        "./DIW_test/ab12.thumb,,,,,,\n2,24.0,16.0,3.0,>,24.0,16.0\n",
        "./DIW_test/ab12.thumb,2,24,16,3,>,24,16\n",
        "x_A;y_A;x_B;y_B;width;height;note;relation\n./DIW_test/ab12.thumb\n24;2;3;16;24;16;;>\n",
        "# format: y_A,x_A,y_B,x_B,relation,width,height\n./DIW_test/ab12.thumb\n2,24,16,3,>,24,16\n",
        "y_A,x_A,y_B,x_B,order,img_w,img_h\n./DIW_test/ab12.thumb\n2,24,16,3,>,24,16\n",
        "path,y_A,x_A,y_B,x_B,rel,w,h\n./DIW_test/ab12.thumb\n2,24,16,3,>,24,16\n",
        "x1,y1,x2,y2,rel,w,h\n./DIW_test/ab12.thumb\n24,2,3,16,>,24,16\n",
        "# x_A y_A x_B y_B relation width height\n./DIW_test/ab12.thumb\n24 2 3 16 > 24 16\n",
        ",relation,y_A,x_A,y_B,x_B,file,width,height\n7,>,2,24,16,3,ab12.thumb,24,16\n",
    ],
)
def test_other_spellings_of_the_list(text):
    files = {f"DIW_Annotations/{CSV}": text, "diw_test/ab12.THUMB": PHOTO}
    assert_same(run("diw", one()), run("diw", files))


@pytest.mark.parametrize(
    "heading", ["x_A,y_A,x_B,y_B,order,width,height", "col,row,col,row,rel,w,h", "Ax,Ay,Bx,By", "u1,v1,u2,v2"]
)
def test_headings_that_may_swap_the_points_are_not_passed_over(heading):
    with pytest.raises(Damaged, match="expected the headings y_A"):
        annotations.records(f"{heading}\nab12.thumb\n3,2,4,5,>,24,16\n".encode())


def test_an_equal_relation_in_a_table_rejects_its_image():
    (relations,) = annotations.records(b"ab12.thumb,2,24,16,3,>,24,16\nab12.thumb,1,2,3,4,=,24,16\n").values()
    with pytest.raises(Damaged, match="unreadable relation"):
        annotations.pairs(relations, (16, 24))


@pytest.mark.parametrize(("format", "mode"), [("JPEG", "L"), ("JPEG", "CMYK"), ("PNG", "RGBA"), ("GIF", "P")])
def test_content_under_the_thumb_name(format, mode):
    pixels = picture(16, 24)[..., :1].repeat(3, axis=2) if mode == "L" else picture(16, 24) // 51 * 51
    photo = encoded(pixels, format, mode)
    kept = run("diw", one(photo=photo)).only["rgb_file"].tobytes()
    assert kept == photo
    assert_looks_like(images.rgb(kept), pixels)


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (one("2,24,16,3,=,24,16"), "unreadable relation"),
        (one("2,9,24,16,3,>,24,16"), "unreadable relation"),
        (one("2,24,16,3"), "unreadable relation"),
        (one("2,3,2,3,<,24,16"), "with itself"),
        (one("0,3,2,3,<,24,16"), "outside"),
        (one("24,2,3,16,<,24,16"), "outside"),
        (one("2,3,4,5,<,16,24", encoded(picture(16, 24), orientation=6)), "differ in size"),
        (one(photo=PHOTO[:-30]), "unreadable JPEG"),
        (one(photo=b"<html>gone</html>"), "not an image"),
        (one(photo=png(picture(1, 1), claims=(20000, 20000))), "over the limit"),
    ],
)
def test_damage_is_rejected_by_name(files, reason):
    run("diw", files).assert_rejected("DIW_test/ab12.thumb", reason)


def test_official_splits_and_the_whole_list_beside_them():
    outcome = run("diw", several(train="a", val="b", test="c", train_val="abd"))
    assert outcome.splits == {"a": "train", "b": "val", "c": "test", "d": None}
    assert [len(sample["pairs"]) for sample in outcome.samples.values()] == [1, 1, 1]


def test_without_split_files_all_is_train_and_says_so():
    outcome = run("diw", several(train_val="ab", test="c"))
    assert outcome.splits == {"a": "train", "b": "train", "c": "test"}
    assert "all of DIW_train_val is train" in outcome.notes and "as train" in outcome.dataset.splits


def test_an_image_in_two_lists_is_held_out():
    outcome = run("diw", several(train="abc", val="b", test="c"))
    assert outcome.splits == {"a": "train", "b": "val", "c": "test"}
    assert "2 image(s)" in outcome.notes and not outcome.skipped


def test_files_without_partners():
    outcome = run("diw", {CSV: one()[CSV], "DIW_test/ff.thumb": PHOTO})
    assert outcome.skipped == {"ab12": "no photo file", "ff": "no record in a CSV file"}


def test_shrinking_keeps_both_points_apart(build):
    sample = build("diw", write(one("1,1,2,2,>,24,16")), max_side=6)[0]
    ya, xa, yb, xb, _ = sample["pairs"][0]
    assert sample["rgb"].shape == (4, 6, 3)
    assert labelled(sample) == {(ya, xa): 1, (yb, xb): 0}


def test_real_record(samples):
    (item,) = scanned("diw", source(samples / "diw"))
    files = {CSV: (samples / "diw" / CSV).read_bytes(), f"DIW_test/{item.id}.thumb": encoded(picture(333, 500))}
    assert run("diw", files).only["pairs"].tolist() == [[117, 69, 256, 290, 1]]

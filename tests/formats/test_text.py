import pytest

from prep.errors import Damaged
from prep.formats import text


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_rows_keep_their_line_numbers(end):
    data = end.join(["\ufeff# heading", "", "1,\t2  Mönch ", "3"]).encode()
    assert list(text.rows(data)) == [(3, ["1", "2", "Mönch"]), (4, ["3"])]


def test_other_encodings_are_refused():
    with pytest.raises(Damaged, match="save it as UTF-8"):
        list(text.rows("1 2".encode("utf-16")))

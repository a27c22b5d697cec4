"""Evaluation on the test split of Eigen et al. (2014), and the two forms in which its list is passed around."""

import re

from prep.recipe import Benchmark, PublishedProtocol

from .._kitti.drives import DRIVE

_BY_PHOTO = re.compile(rf"{DRIVE}/(image_0[23])/data/(\d+)\.\w+(\s+None\b)?")
_BY_FRAME = re.compile(rf"{DRIVE}\s+(\d+)\s+([lr])\Z")


def id_of_line(line: str, truth: str | None) -> str | None:
    """The id of the frame that a line names, and any other line unchanged. Some lists mark the unannotated frames."""
    if match := _BY_PHOTO.search(line):
        return None if match[4] and truth not in ("scan", "scan-eigen") else f"{match[1]}/{match[2]}/{match[3]}"
    if match := _BY_FRAME.search(line):
        return f"{match[1]}/image_0{'2' if match[3] == 'l' else '3'}/{int(match[2]):010}"
    return line


_TEST_LIST = "the Eigen test list, such as eigen_test_files_with_gt.txt"
_EIGEN = PublishedProtocol("eigen", "garg", 80.0, _TEST_LIST, listed=697, scored=652, truth="annotated")
BENCHMARK = Benchmark(_EIGEN, {}, id_of_line)

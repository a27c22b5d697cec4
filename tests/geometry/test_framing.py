import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from prep.geometry import framing
from tests.recipes.support import encoded, picture


@pytest.mark.parametrize("tag", range(1, 9))
def test_orientations_agree_with_pillow(tag):
    shown = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(picture(6, 9), "PNG", orientation=tag)))))
    np.testing.assert_array_equal(framing.upright(picture(6, 9), tag, np.zeros(shown.shape[:2], bool)), shown)

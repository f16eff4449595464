"""What the JPEG kernel offers beyond decode_image: other orders of channels, and obstacles that a caller acts on."""

import io

import numpy as np
import pytest

pytest.importorskip("PIL")

from image_files import pillow_pixels, random_jpeg
from PIL import Image

from visionops import _kernels
from visionops._core.admission import readable

pytestmark = pytest.mark.skipif(not _kernels.active.has("codec"), reason="needs vector kernels")


def decoded(file, channels, **options):
    jpeg = _kernels.active.codec.Jpeg(file)
    pixels = np.empty((jpeg.height, jpeg.width, channels), "u1")
    assert jpeg.decode(readable(pixels, "pixels"), **options) is None
    return pixels


def test_blue_first_and_luma_alone(rng):
    for _ in range(40):
        file = random_jpeg(rng, 150)
        assert np.array_equal(decoded(file, 3, bgr=True), pillow_pixels(file)[..., ::-1])
        assert np.array_equal(decoded(file, 4, bgr=True), pillow_pixels(file, "RGBA")[..., [2, 1, 0, 3]])
        luma = Image.open(io.BytesIO(file))
        luma.draft("L", None)  # which asks libjpeg for the plane itself
        assert np.array_equal(decoded(file, 1)[..., 0], luma)

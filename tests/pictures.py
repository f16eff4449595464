"""Images on which rounding goes wrong in different ways."""

import functools

import numpy as np
import PIL
import pytest
from helpers import pick
from PIL import Image

PILLOW_SIMD = ".post" in PIL.__version__  # it has arithmetic of its own


@functools.cache
def _photographs():
    data = pytest.importorskip("skimage.data")
    return data.astronaut(), data.chelsea(), data.coffee()


def random_pixels(rng, height, width):
    """[H, W, 3] of a photograph, noise, flat areas or hard edges."""
    kind = pick(rng, "photograph", "noise", "flat", "edges")
    if kind == "photograph":
        photograph = pick(rng, *_photographs())
        rows, cols = (np.arange(side) + rng.integers(300) for side in (height, width))
        return photograph.take(rows, 0, mode="wrap").take(cols, 1, mode="wrap")
    if kind == "noise":
        return rng.integers(0, 256, (height, width, 3), "u1")
    block = rng.integers(5, 40) if kind == "flat" else rng.integers(1, 4)
    levels = rng.integers(0, 256, (height // block + 1, width // block + 1, 3), "u1")
    levels = levels if kind == "flat" else (levels > 127).astype("u1") * 255
    return np.ascontiguousarray(levels.repeat(block, 0).repeat(block, 1)[:height, :width])


def random_side(rng, least=1):
    return int(rng.integers(least, least + pick(rng, 3, 20, 70, 70, 260)))


def random_picture(rng, mode=None, least=1):
    pixels = random_pixels(rng, random_side(rng, least), random_side(rng, least))
    image = Image.fromarray(pixels if (mode or pick(rng, "RGB", "RGB", "L")) == "RGB" else pixels[..., 0].copy())
    if image.mode == "RGB" and rng.random() < 0.3:
        image = image.point(list(range(256)) * 3)  # which leaves another value in the padding
    image.info["note"] = 7
    return image

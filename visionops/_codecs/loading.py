"""Gives the pixels of an open file, by our kernels where they take it and otherwise by Pillow."""

import functools
from typing import IO

import numpy as np
from PIL import Image, ImageFile, ImageMode, features

from .._core.types import UINT8
from .._core.views import View, allocate
from . import engine, pillow
from .png import SIGNATURE as PNG_SIGNATURE
from .png import Png

Box = tuple[int, int, int, int]  # left, top, right, bottom

DITHERED_MODES = ("1", "P", "PA")  # converting to these makes a pixel depend on all those before it


@functools.cache
def pillow_has_libjpeg_turbo() -> bool:
    """Tell whether Pillow decodes with libjpeg-turbo. Other builds of libjpeg upsample in another way."""
    return bool(features.check_feature("libjpeg_turbo"))


def is_pillow_mode(mode: str) -> bool:
    """Tell whether Pillow knows a mode. `Image.MODES` cannot tell, since Pillow 10.1's omits some, such as "LA"."""
    try:
        ImageMode.getmode(mode)
    except KeyError:
        return False
    return True


def load_pixels(file: IO[bytes], mode: str, box: Box | None) -> np.ndarray:
    """Return what Pillow's open, convert and crop would."""
    signature = file.read(len(PNG_SIGNATURE))
    file.seek(0)
    if engine.is_available():
        if signature.startswith(engine.JPEG_SIGNATURE) and pillow_has_libjpeg_turbo():
            return load_jpeg(file, mode, box)
        if signature == PNG_SIGNATURE:
            return load_png(file, mode, box)
    return convert_and_crop(Image.open(file), mode, box)


def convert_and_crop(image: Image.Image, mode: str, box: Box | None) -> np.ndarray:
    if image.mode != mode:
        image = image.convert(mode)
    if box is not None:
        image = image.crop(box)
    image.load()  # NumPy would take some of its errors to mean that this is no array
    return np.array(image)


def lies_within(box: Box, width: int, height: int) -> bool:
    left, top, right, bottom = box
    return 0 <= left < right <= width and 0 <= top < bottom <= height


def new_pixels(height: int, width: int, channels: int) -> View:
    return allocate((height, width, channels), UINT8, tensor=False)


def as_pillow_gives(pixels: View) -> np.ndarray:
    """Return the array, without an axis for a lone channel."""
    array = pixels.numpy()
    return array[..., 0] if array.shape[2] == 1 else array


def load_jpeg(file: IO[bytes], mode: str, box: Box | None) -> np.ndarray:
    jpeg = engine.read_jpeg(file.read())
    region = box or (0, 0, jpeg.width, jpeg.height)
    if jpeg.obstacle or mode in DITHERED_MODES or not lies_within(region, jpeg.width, jpeg.height):
        return convert_and_crop(Image.open(file), mode, box)

    # Opening takes Pillow a quarter as long as decoding takes us, so it opens only what it might warn of or refuse.
    image = None
    is_large = Image.MAX_IMAGE_PIXELS is not None and jpeg.width * jpeg.height > Image.MAX_IMAGE_PIXELS
    if jpeg.has_metadata or is_large:
        image = Image.open(file)

    own_mode = "L" if jpeg.channels == 1 else "RGB"
    decoded_mode = mode if mode in ("RGB", "RGBA") else own_mode
    left, top, right, bottom = region
    pixels = new_pixels(bottom - top, right - left, channels=len(decoded_mode))
    if jpeg.decode(pixels, left, top) is not None:
        return convert_and_crop(image or Image.open(file), mode, box)
    if decoded_mode == mode:
        return as_pillow_gives(pixels)
    return convert_and_crop(Image.fromarray(as_pillow_gives(pixels)), mode, None)


def load_png(file: IO[bytes], mode: str, box: Box | None) -> np.ndarray:
    png = Png(file.read())
    image: ImageFile.ImageFile = Image.open(file)
    if png.obstacle or not pillow.agrees_with_png(image, png):
        return convert_and_crop(image, mode, box)

    is_direct = png.mode == mode or (png.mode, mode) == ("RGBA", "RGB")  # the kernel can drop alpha
    is_direct = is_direct and (box is None or lies_within(box, png.width, png.height))
    pixels = new_pixels(png.height, png.width, channels=3 if is_direct and mode == "RGB" else png.pixel_bytes)
    if engine.decode_png(png, pixels) is not None:
        return convert_and_crop(image, mode, box)

    if not is_direct or png.has_chunks_after_pixels:
        pillow.skip_png_decoding(image, png)
        image.load()
    if not is_direct:
        image.frombytes(pixels.numpy())  # which keeps the palette and the transparency
        return convert_and_crop(image, mode, box)

    array = pixels.numpy().view("<u2")[..., 0] if mode == "I;16" else as_pillow_gives(pixels)
    if box is None:
        return array
    left, top, right, bottom = box
    return array[top:bottom, left:right].copy()

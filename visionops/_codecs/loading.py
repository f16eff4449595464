"""Gives the pixels of an open file, by our kernels where they take it and otherwise by Pillow."""

import contextlib
import functools
import io
import os
from typing import IO

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError, features

from . import engine, pillow
from .arrays import decode_to_array
from .conversion import converted, orientation_of, pixels_by_pillow
from .decoder import OWN_ORDERS, Decoder
from .jpeg import Jpeg
from .orientation import UPRIGHT, Box, upright_size
from .png import Png
from .request import Request

MAX_FILE_BYTES = 1 << 30
DITHERED_MODES = ("1", "P", "PA")  # converting to these makes a pixel depend on all those before it


@functools.cache
def pillow_has_libjpeg_turbo() -> bool:
    """Tell whether Pillow decodes with libjpeg-turbo. Other builds of libjpeg upsample in another way."""
    return bool(features.check_feature("libjpeg_turbo"))


def load_path(path: str, request: Request) -> np.ndarray:
    with open(path, "rb", buffering=0) as file:
        # A short file is quicker to read whole than through a buffer.
        if 0 < os.fstat(file.fileno()).st_size <= engine.FIRST_READ_BYTES:
            return load_pixels(io.BytesIO(file.readall()), request, path)
        with io.BufferedReader(file) as buffered:
            return load_pixels(buffered, request, path)


def load_pixels(file: IO[bytes], request: Request, name: object) -> np.ndarray:
    """Return the pixels of a file. `name` is its path, if it has one."""
    if not engine.can_be_read_twice(file):
        with contextlib.suppress(AttributeError, OSError):  # a file is read from its start, if it can go back there
            file.seek(0)
        file = io.BytesIO(file.read())
    try:
        return _load_pixels(file, request)
    except UnidentifiedImageError:
        if not isinstance(name, (str, bytes)) or not name:
            raise
        raise UnidentifiedImageError(f"cannot identify image file {name!r}") from None


def _load_pixels(file: IO[bytes], request: Request) -> np.ndarray:
    decoder = _read_header(file)
    if decoder is None:
        return pixels_by_pillow(Image.open(file), request)

    # Opening takes Pillow a quarter as long as decoding takes us, so it opens only what it might warn of or refuse.
    image = None
    is_large = Image.MAX_IMAGE_PIXELS is not None and decoder.width * decoder.height > Image.MAX_IMAGE_PIXELS
    if decoder.has_metadata or is_large:
        image = Image.open(file)
    try:
        pixels = _pixels_by_kernels(decoder, image, request)
    except MemoryError:  # Pillow needs less scratch, and has the last word
        pixels = None
    if pixels is not None:
        return pixels
    del decoder  # and so our copy of the file
    return pixels_by_pillow(image or Image.open(file), request)


def _read_header(file: IO[bytes]) -> Decoder | None:
    """Return the file's decoder, or None if it is not one that our kernels take."""
    if not engine.is_available():
        return None
    try:
        contents = engine.read_image(file, MAX_FILE_BYTES)
    except MemoryError:
        return None
    kind = engine.format_of(contents)
    if kind is None or (kind is Jpeg and not pillow_has_libjpeg_turbo()):
        return None
    decoder = kind(contents)
    return decoder if decoder.obstacle is None else None


def _pixels_by_kernels(decoder: Decoder, image: ImageFile.ImageFile | None, request: Request) -> np.ndarray | None:
    """Return the pixels, or None to leave the file to Pillow. `image` is the file as Pillow opened it, if it did."""
    if image is not None and not pillow.agrees(image, decoder):
        return None
    if image is not None and isinstance(decoder, Png) and decoder.has_chunks_after_pixels:
        image = _with_late_metadata(image, decoder)
        if image is None:
            return None
    info = {} if image is None else image.info
    orientation = orientation_of(image) if request.upright and image is not None else UPRIGHT

    box = request.box
    is_inside = box is None or _lies_within(box, *upright_size(decoder.width, decoder.height, orientation))
    order = _direct_order(decoder.mode, request, has_transparent_colours="transparency" in info)
    if order is not None and is_inside:
        background = request.background if decoder.mode == "RGBA" else None
        pixels = decode_to_array(decoder, order, orientation, box, background)
        return None if isinstance(pixels, str) else pixels

    crops_first = is_inside and request.mode not in DITHERED_MODES
    pixels = decode_to_array(decoder, OWN_ORDERS[decoder.mode], orientation, box if crops_first else None)
    if isinstance(pixels, str):
        return None
    picture = Image.frombytes(decoder.mode, (pixels.shape[1], pixels.shape[0]), pixels.data)
    picture.info = info
    if isinstance(decoder, Png) and decoder.mode == "P":
        picture.putpalette(decoder.palette)
    levels = range(1 << 16) if decoder.mode == "I;16" else None
    return converted(picture, request._replace(box=None) if crops_first else request, levels)


def _with_late_metadata(image: ImageFile.ImageFile, decoder: Decoder) -> ImageFile.ImageFile | None:
    """Open an image again, and have Pillow read what follows its pixels. Return None if it refuses that.

    The first image stays as it was, in case Pillow must decode it after all.
    """
    assert image.fp is not None
    image.fp.seek(0)
    twin = type(image)(image.fp)
    pillow.skip_decoding(twin, decoder)
    try:
        twin.load()
    except Exception:  # Pillow will raise it again, unless it meets damage in the pixels first
        return None
    return twin


def _lies_within(box: Box, width: int, height: int) -> bool:
    left, top, right, bottom = box
    return 0 <= left < right <= width and 0 <= top < bottom <= height


def _direct_order(file_mode: str, request: Request, has_transparent_colours: bool) -> str | None:
    """Return the order in which the kernels give the request's mode by themselves, if there is one."""
    mode = request.mode
    if mode == file_mode and mode in ("P", "I;16"):
        return OWN_ORDERS[mode]
    if has_transparent_colours or (file_mode == "LA" and request.background is not None):
        return None
    if mode in (file_mode, "RGB", "BGR", "RGBA") or (file_mode, mode) == ("I;16", "L"):
        return mode
    return None

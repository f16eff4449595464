"""The public function, and the checks of its arguments."""

import io
import os
from collections.abc import Sequence

import numpy as np

from .._core.checks import finite_numbers

MAX_COORDINATE = 1 << 30  # Pillow holds a box, and its sides, in 32 bits


def decode_image(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview,
    mode: str = "RGB",
    *,
    box: Sequence[float] | None = None,
) -> np.ndarray:
    """Decode an image file to a new array, with the pixels of `PIL.Image.open(source).convert(mode).crop(box)`.

    `source` is a path, or the bytes of a file. `mode` is one of Pillow's. The result is [H, W, C], or [H, W] for a mode
    of one band such as "L". `box` is (left, top, right, bottom) in pixels, and what lies outside the image is zero.
    With a box, a JPEG is decoded only as far as it must be.

    Ordinary JPEG and PNG files are decoded by our kernels, and all others by Pillow. Errors and warnings about the file
    are Pillow's, and so is the limit, `PIL.Image.MAX_IMAGE_PIXELS`. As in Pillow, an EXIF orientation is not applied.
    """
    from .loading import is_pillow_mode, load_pixels  # only now, since the rest of visionops runs without Pillow

    if not isinstance(mode, str) or not is_pillow_mode(mode):
        raise ValueError(f"mode must be one of Pillow's, such as 'RGB', 'RGBA' or 'L', not {mode!r}")
    corners = None if box is None else whole_corners(box)
    if isinstance(source, (bytes, bytearray, memoryview)):
        return load_pixels(io.BytesIO(bytes(source)), mode, corners)
    if not isinstance(source, (str, os.PathLike)):
        raise TypeError(f"source must be a path or bytes, not {type(source).__name__}")
    with open(source, "rb") as file:
        return load_pixels(file, mode, corners)


def whole_corners(box: Sequence[float]) -> tuple[int, int, int, int]:
    """Check a box, and round it as Pillow does."""
    is_plain = type(box) is tuple and all(type(number) is int for number in box)
    numbers = box if is_plain else finite_numbers(box, "box").ravel().tolist()
    if len(numbers) != 4:
        raise ValueError(f"box must be (left, top, right, bottom), not {box!r}")
    left, top, right, bottom = numbers
    if right < left or bottom < top:
        raise ValueError(f"box must have left <= right and top <= bottom, but is {box!r}")
    if max(-left, -top, right, bottom) >= MAX_COORDINATE:
        raise ValueError(f"box must lie within 2**30 pixels of the origin, but is {box!r}")
    return round(left), round(top), round(right), round(bottom)

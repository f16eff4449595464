"""The public function, and the checks of its arguments. They import Pillow late, as the rest runs without it."""

import contextlib
import functools
import io
import numbers
import os
from collections.abc import Sequence
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from .._core.admission import is_tensor, readable
from .._core.checks import finite_numbers
from .._core.types import UINT8
from .request import MODES_WITH_ALPHA, Request

if TYPE_CHECKING:
    from torch import Tensor

MAX_COORDINATE = 1 << 30  # Pillow holds a box, and its sides, in 32 bits
WHITE = (255, 255, 255)


def decode_image(
    source: "str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | np.ndarray | Tensor",
    mode: str = "RGB",
    *,
    box: Sequence[float] | None = None,
    upright: bool = True,
    background: str | int | Sequence[int] | None = "white",
) -> np.ndarray:
    """Decode an image file to a new array, which is [H, W, C], or [H, W] for a mode of one band such as "L".

    `source` is a path, a binary file, or a file's bytes, which may be a uint8 array or tensor. `mode` is "BGR" or one
    of Pillow's. 16-bit grey is scaled to a mode of 8 bits, and keeps its values in "I;16", "I" and "F".

    `upright` applies the EXIF orientation. `box` is (left, top, right, bottom) in the picture that results, and what
    lies outside it is zero. With a box, a JPEG is decoded only as far as it must be. For a mode with no alpha,
    transparent pixels are laid over `background`: a colour's name, a grey level or (R, G, B). None drops the alpha.

    Ordinary JPEG and PNG files are decoded by our kernels, and all others by Pillow. The pixels are Pillow's either
    way. So are errors and warnings about the file, and the limit, `PIL.Image.MAX_IMAGE_PIXELS`.
    """
    from .loading import load_path, load_pixels

    if not isinstance(mode, str) or not is_mode(mode):
        raise ValueError(f"mode must be one of Pillow's, such as 'RGB', 'RGBA' or 'L', or 'BGR', not {mode!r}")
    if not isinstance(upright, (bool, np.bool_)):
        raise TypeError(f"upright must be True or False, not {upright!r}")
    corners = None if box is None else whole_corners(box)
    colour = None if background is None else background_colour(background)
    request = Request(mode, corners, bool(upright), None if mode in MODES_WITH_ALPHA else colour)
    if isinstance(source, (str, os.PathLike)):
        return load_path(os.fspath(source), request)
    return load_pixels(as_file(source), request, getattr(source, "name", None))


@functools.lru_cache(maxsize=64)
def is_mode(mode: str) -> bool:
    """Tell whether we know a mode. `Image.MODES` cannot tell, since Pillow 10.1's omits some, such as "LA"."""
    from PIL import ImageMode

    try:
        return mode == "BGR" or ImageMode.getmode(mode) is not None
    except KeyError:
        return False


def as_file(source: Any) -> IO[bytes]:
    """Check a source that is no path, and return it as a binary file."""
    if isinstance(source, (bytes, bytearray, memoryview)):
        return io.BytesIO(bytes(source))
    if isinstance(source, np.ndarray) or is_tensor(source):
        view = readable(source, "source")
        if view.dtype != UINT8:
            raise TypeError(f"source must hold the bytes of a file as uint8, not {source.dtype}")
        if not view.shape or view.size != view.shape[0]:  # old OpenCVs encode to a column
            raise ValueError(f"source must be the bytes of a file, in one dimension, but has shape {view.shape}")
        return io.BytesIO(view.numpy().tobytes())
    if isinstance(source, io.TextIOBase):
        raise TypeError("source is a text file: open it with mode 'rb'")
    if not hasattr(source, "read"):
        raise TypeError(f"source must be a path, a binary file or bytes, not {type(source).__name__}")
    file: IO[bytes] = source
    return file


def background_colour(background: Any) -> tuple[int, int, int]:
    """Check a background, and return its R, G and B."""
    levels = background
    if isinstance(background, str):
        if background == "white":
            return WHITE
        from PIL import ImageColor

        with contextlib.suppress(ValueError):
            levels = ImageColor.getrgb(background)
    elif isinstance(background, numbers.Integral):
        levels = (background,) * 3
    elif isinstance(background, np.ndarray):
        levels = background.tolist()
    is_colour = isinstance(levels, (tuple, list)) and len(levels) == 3
    if not is_colour or not all(isinstance(level, numbers.Integral) and 0 <= int(level) <= 255 for level in levels):
        raise ValueError(
            f"background must be None, a colour's name, or one or three integers from 0 to 255, not {background!r}"
        )
    red, green, blue = map(int, levels)
    return red, green, blue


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

"""Plans the pixel family's jobs."""

import numpy as np

from .. import _kernels
from .._core.views import View
from .._kernels.common.enums import ColourOp, ElementOp, PixelOp

MOST_SUMMED_PIXELS = (2**24 - 1) // 255  # the sum of more bytes may be rounded in float32


def convert(op: PixelOp, picture: View, target: View, second: View | bytes | None = None, amount: float = 0) -> None:
    """With Pillow's arithmetic. PixelOp says what the last two arguments are."""
    _kernels.active.pixel.Pixels(op, picture, target, second, amount).complete()


def equalizing_table(picture: View) -> bytes:
    return _kernels.active.pixel.equalizing_table(picture)


def stretching_table(picture: View) -> bytes:
    return _kernels.active.pixel.stretching_table(picture)


def grey_total(picture: View) -> int:
    return _kernels.active.pixel.grey_total(picture)


def map_elements(
    op: ElementOp, source: View, target: View, numbers: bytes, amount: float = 0, clamps: bool = True
) -> None:
    """With torch's arithmetic. numbers is float32 pairs: one, or one for each channel, or one for each plane."""
    _kernels.active.pixel.Elements(op, source, target, numbers, amount, clamps).complete()


def mix_colours(op: ColourOp, source: View, target: View, amount: float, is_v1: bool, fuses: bool) -> None:
    _kernels.active.pixel.Colours(op, source, target, amount, is_v1, fuses).complete()


def equalize(source: View, target: View) -> None:
    _kernels.active.pixel.Equalize(source, target).complete()


def extremes(source: View) -> np.ndarray:
    """The least and greatest of each plane, as float32 [planes, 2]. They are NaN where there is a NaN or a -0."""
    found = np.empty((*source.shape[:-2], 1, 2), np.float32)
    _kernels.active.pixel.Extremes(source, View(found)).complete()
    return found.reshape(-1, 2)


def grey_means(source: View, fuses: bool) -> list[float]:
    """Of uint8 RGB images of at most MOST_SUMMED_PIXELS each."""
    return _kernels.active.pixel.grey_means(source, fuses)


def fill_picture(source: View, picture: View) -> None:
    _kernels.active.pixel.fill_picture(source, picture)

"""Plans the pixel family's jobs."""

from collections.abc import Sequence

import numpy as np

from .. import _kernels
from .._core.types import FLOAT32, UINT8
from .._core.views import View, allocate
from .._kernels.pixel.enums import (
    MIXTURE,
    PREMULTIPLY,
    PREMULTIPLY_GREY,
    PRODUCT,
    QUOTIENT,
    UNDO_PREMULTIPLYING,
    ColourOp,
    ElementOp,
    PixelOp,
)

MOST_SUMMED_PIXELS = (2**24 - 1) // 255  # the sum of more bytes may be rounded in float32

_LEVELS = np.arange(256, dtype=FLOAT32)


def convert(op: PixelOp, picture: View, target: View, second: View | bytes | None = None, amount: float = 0) -> None:
    """Map each pixel of a PIL image with Pillow's arithmetic. PixelOp says what the last two arguments are."""
    _kernels.active.pixel.Pixels(op, picture, target, second, amount).complete()


def premultiplied(picture: View, *, is_grey: bool) -> View:
    """Copy an image of mode RGBA or LA, with its colours multiplied by its alpha."""
    copy = allocate(picture.shape, UINT8, tensor=False)
    convert(PREMULTIPLY_GREY if is_grey else PREMULTIPLY, picture, copy)
    return copy


def undo_premultiplying(picture: View) -> None:
    """Divide an image's colours by its alpha, in place."""
    convert(UNDO_PREMULTIPLYING, picture, picture)


def equalizing_table(picture: View) -> bytes:
    return _kernels.active.pixel.equalizing_table(picture)


def stretching_table(picture: View) -> bytes:
    return _kernels.active.pixel.stretching_table(picture)


def grey_total(picture: View) -> int:
    return _kernels.active.pixel.grey_total(picture)


def map_elements(
    op: ElementOp, source: View, target: View, numbers: bytes, amount: float = 0, *, clamps: bool = True
) -> None:
    """Map each element with torch's arithmetic. numbers is float32 pairs: one, or one for each channel or plane."""
    _kernels.active.pixel.Elements(op, source, target, numbers, amount, clamps=clamps).complete()


def mix_colours(op: ColourOp, source: View, target: View, amount: float, *, is_v1: bool, fuses: bool) -> None:
    _kernels.active.pixel.Colours(op, source, target, amount, is_v1=is_v1, fuses=fuses).complete()


def equalize(source: View, target: View) -> None:
    _kernels.active.pixel.Equalize(source, target).complete()


def extremes(source: View) -> np.ndarray:
    """Find the least and greatest of each plane, as float32 [planes, 2]. They are NaN where there is a NaN or a -0."""
    found = np.empty((*source.shape[:-2], 1, 2), np.float32)
    _kernels.active.pixel.Extremes(source, View(found)).complete()
    return found.reshape(-1, 2)


def stretch(source: View, target: View, ranges: np.ndarray, *, is_v1: bool) -> None:
    """Stretch each plane from its row of `ranges` to the dtype's whole range, as torchvision's autocontrast does."""
    bound = 255 if source.dtype is UINT8 else 1
    numbers = ranges.copy()
    least, greatest = ranges.T
    with np.errstate(all="ignore"):
        if is_v1:  # a number over a tensor is a product with its reciprocal
            numbers[:, 1] = 1 / (greatest - least) * np.float32(bound)
            is_flat = ~np.isfinite(numbers[:, 1])
        else:
            numbers[:, 1] = (greatest - least) * np.float32(1 / bound)
            is_flat = greatest == least
    numbers[is_flat] = 0, 1
    map_elements(PRODUCT if is_v1 else QUOTIENT, source, target, numbers.tobytes())


def mix_with_means(source: View, target: View, means: Sequence[float], amount: float, *, fuses: bool) -> None:
    """Compute `image * amount + mean * (1 - amount)`, with a mean for each image, and clamp that."""
    numbers = np.empty((len(means), source.shape[-3], 2), FLOAT32)
    with np.errstate(all="ignore"):
        numbers[..., 0], numbers[..., 1] = np.array(means)[:, None], amount
        if not fuses:
            numbers[..., 0] *= np.float32(1 - amount)
    map_elements(MIXTURE, source, target, numbers.tobytes(), 1 - amount if fuses else 1)


def fusing_shows(means: Sequence[float], amount: float) -> bool:
    """Tell whether `mix_with_means` gives another byte, for any of the 256 levels, when it fuses."""
    with np.errstate(all="ignore"):
        kept = _LEVELS * np.float32(amount)
        terms = np.array(means)[:, None] * float(np.float32(1 - amount))
        fused, unfused = (kept + terms).astype(FLOAT32), kept + terms.astype(FLOAT32)
    return bool((np.floor(fused) != np.floor(unfused)).any())


def restore_rim(source: View, target: View, amount: float | None) -> None:
    """Copy the outermost pixels of float images, clamped. With an amount, blend each with itself first."""
    height, width = source.shape[-2:]
    image, result = source.numpy(), target.numpy()
    for rim in (np.s_[..., :: height - 1, :], np.s_[..., :: width - 1]):
        levels = image[rim]
        if amount is not None:
            with np.errstate(all="ignore"):
                levels = np.float32(amount) * levels + np.float32(1 - amount) * levels
        result[rim] = np.where(levels < 0, 0, np.minimum(levels, 1))


def grey_means(source: View, *, fuses: bool) -> list[float]:
    """Find the mean grey level of each uint8 RGB image, which has at most MOST_SUMMED_PIXELS."""
    return _kernels.active.pixel.grey_means(source, fuses=fuses)


def fill_picture(source: View, picture: View) -> None:
    _kernels.active.pixel.fill_picture(source, picture)

"""Plans the filter family's jobs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._core.images import dimensions, resized
from .._core.types import FLOAT32, INT64, Size
from .._core.views import View, allocate
from .._kernels.common.enums import TRIANGLE_KERNEL, Kernel

MAX_SIDE = 2**23

Box = Sequence[float]  # left, top, right and bottom


def with_whole_rows(image: View, channels_last: bool) -> View:
    """The image, or a copy of it, in a layout that the kernels read: planes of contiguous rows, or interleaved."""
    if image.is_aligned and image.has_whole_rows(channels_last):
        return image
    return image.converted(image.data.dtype)


def allocate_like(source: View, channels_last: bool, size: Size, tensor: bool) -> View:
    """A result with the source's dtype, whose channels are interleaved if the source's are."""
    shape, interleaved = resized(source.shape, size, channels_last), not channels_last and source.has_whole_pixels()
    return allocate(shape, source.data.dtype, tensor, interleaved=interleaved)


def resize(source: View, target: View, channels_last: bool, kernel: Kernel, box: Box, down_first: bool = False) -> None:
    """Pillow's resize of a box, which is rounded to float32. Bytes are rounded after each pass, as it rounds them."""
    family = _kernels.active.filter
    _, height, width = dimensions(source.shape, channels_last)
    _, new_height, new_width = dimensions(target.shape, channels_last)
    down = family.box_taps(kernel, height, new_height, box[1], box[3])
    across = family.box_taps(kernel, width, new_width, box[0], box[2])
    if source.itemsize == 1 and (down or across):
        family.ByteResize(source, target, channels_last, down, across, down_first).complete()
    else:
        down, across = down or _same(height), across or _same(width)
        family.Separable(source, target, channels_last, down, across, None).complete()


def _same(length: int) -> "_kernels.Kernels.filter.Taps":
    return _kernels.active.filter.sliding_taps(View(np.ones(1)), length)


def pick(source: View, target: View, channels_last: bool, rows: np.ndarray, cols: np.ndarray) -> None:
    """Copies the source's pixels at these rows and columns."""
    indices = View(rows).converted(INT64), View(cols).converted(INT64)
    _kernels.active.filter.Pick(source, target, channels_last, *indices).complete()


def can_box_blur(sigma: float) -> bool:
    return _kernels.active.filter.can_blur(sigma)


def box_blur(source: View, target: View, sigma_x: float, sigma_y: float) -> None:
    _kernels.active.filter.BoxBlur(source, target, sigma_x, sigma_y).complete()


def smooth(source: View, target: View) -> None:
    _kernels.active.filter.Smooth(source, target).complete()


class Scaling(NamedTuple):
    """Along one axis, output i is centred on `start + (i + 0.5)*step` of the source."""

    start: float
    step: float
    length: int
    radius: float  # of the triangle filter, in source pixels; 1 is plain linear interpolation


def scale(source: View, down: Scaling, across: Scaling, rescale: bytes | None) -> View:
    """A planar tensor from [..., C, H, W] of uint8 or float32, rounded only once. With a rescale it is float32."""
    family, source = _kernels.active.filter, with_whole_rows(source, False)
    target = allocate((*source.shape[:-2], down.length, across.length), FLOAT32 if rescale else source.data.dtype, True)
    taps = [
        family.resampling_taps(TRIANGLE_KERNEL, inputs, each.length, each.start, each.step, each.radius)
        for inputs, each in zip(source.shape[-2:], (down, across))
    ]
    family.Separable(source, target, False, taps[0], taps[1], rescale).complete()
    return target


def _gaussian(count: int, sigma: float, outputs: int) -> "_kernels.Kernels.filter.Taps":
    weights = np.exp(-0.5 * ((np.arange(count) - count // 2) / sigma) ** 2)
    return _kernels.active.filter.sliding_taps(View(weights / weights.sum()), outputs)


def separable_blur(source: np.ndarray, taps: Sequence[int], sigma: Sequence[float]) -> View:
    """A tensor from float32 [..., C, H, W], mirrored about its edge pixels. Pairs are (x, y); taps are odd."""
    padding = [(0, 0)] * (source.ndim - 2) + [(taps[1] // 2,) * 2, (taps[0] // 2,) * 2]
    down, across = _gaussian(taps[1], sigma[1], source.shape[-2]), _gaussian(taps[0], sigma[0], source.shape[-1])
    padded, target = (
        with_whole_rows(View(np.pad(source, padding, "reflect")), False),
        allocate(source.shape, FLOAT32, True),
    )
    _kernels.active.filter.Separable(padded, target, False, down, across, None).complete()
    return target

"""Runs the separable filter kernel: resizing, with or without antialiasing, and Gaussian blur."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._core.types import FLOAT32, INT32, Array
from .._core.views import View, allocate

Filter = tuple[np.ndarray, np.ndarray]  # where each output's taps start, and their weights


class Scaling(NamedTuple):
    """Along one axis, output i is centred on `start + (i + 0.5)*step` of the source."""

    start: float
    step: float
    length: int
    radius: float  # of the triangle filter, in source pixels; 1 is plain linear interpolation


def _triangle(scaling: Scaling, size: int) -> tuple[slice, Filter]:
    """The part of the source that is read, and the filter over that part."""
    start, step, count, radius = scaling
    ends = start + step / 2, start + (count - 0.5) * step
    low = min(max(math.floor(min(ends) - radius), 0), size - 1)
    high = max(min(math.ceil(max(ends) + radius), size), low + 1)
    starts, weights = np.empty(count, INT32), np.empty((count, min(math.ceil(2 * radius), high - low)), FLOAT32)
    _kernels.active.filter.triangle_filter(start - low, step, 0, high - low, radius, View(starts), View(weights))
    return slice(low, high), (starts, weights)


def _filtered(source: np.ndarray, down: Filter, across: Filter, dtype: np.dtype, rescale: bytes | None) -> Array:
    channel_stride, _, col_stride = source.strides[-3:]
    interleaved = channel_stride == source.itemsize and col_stride == source.shape[-3] * source.itemsize
    if not interleaved and col_stride != source.itemsize:
        source = np.ascontiguousarray(source)
    shape = (*source.shape[:-2], len(down[0]), len(across[0]))
    result = allocate(shape, dtype, True)
    _kernels.active.filter.Separable(View(source), result, *map(View, (*down, *across)), rescale).complete()
    return result.data


def resize(source: np.ndarray, down: Scaling, across: Scaling, dtype: np.dtype, rescale: bytes | None) -> Array:
    """A tensor from [..., C, H, W] of uint8 or float32. The source's edge pixels extend outward."""
    (rows, row_filter), (cols, col_filter) = _triangle(down, source.shape[-2]), _triangle(across, source.shape[-1])
    return _filtered(source[..., rows, cols], row_filter, col_filter, dtype, rescale)


def _gaussian(taps: int, sigma: float, count: int) -> Filter:
    weights = np.exp(-0.5 * ((np.arange(taps) - taps // 2) / sigma) ** 2)
    return np.arange(count, dtype=INT32), np.tile((weights / weights.sum()).astype(FLOAT32), (count, 1))


def gaussian_blur(source: np.ndarray, taps: Sequence[int], sigma: Sequence[float]) -> Array:
    """A tensor from float32 [..., C, H, W], mirrored about its edge pixels. Pairs are (x, y); taps are odd."""
    padding = [(0, 0)] * (source.ndim - 2) + [(taps[1] // 2,) * 2, (taps[0] // 2,) * 2]
    down, across = _gaussian(taps[1], sigma[1], source.shape[-2]), _gaussian(taps[0], sigma[0], source.shape[-1])
    return _filtered(np.pad(source, padding, "reflect"), down, across, FLOAT32, None)

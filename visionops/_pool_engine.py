"""Runs the pooling kernel, forward and backward. Every pooling op, the plugin's too, comes through here."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _kernels, _threads
from ._arrays import FLOAT32, FLOAT64, INT32, empty, tensor_bridge

# These mirror the enums in _kernels/pool_bins.pxi.
SAMPLED, SAMPLED_ALIGNED, WHOLE_PIXELS, WHOLE_PIXELS_PS, WHOLE_PIXELS_PS_UNCLIPPED, WHOLE_PIXELS_RFCN = range(6)
MEAN, MAXIMUM, MAXIMUM_CORNER, MAXIMUM_HIDING_NAN = range(4)

MAX_OUTPUT_SIDE = 2**16
MAX_SAMPLING_RATIO = 2**10
MAX_MAP_SIDE = 2**24
MAX_MAP_PIXELS = 2**31 - 1
MAX_MAP_PIXELS_SAMPLED_MAXIMUM = 2**26  # the number of the winning sample must fit in 32 bits


class Spec(NamedTuple):
    binning: int
    reduction: int
    position_sensitive: bool
    height: int  # of the output
    width: int
    spatial_scale: float
    sampling_ratio: int = 0


def pooled_shape(spec: Spec, maps: Sequence[int], rois: Sequence[int]) -> tuple[int, int, int, int]:
    """Checks everything that shapes alone can show. The sizes may be symbolic."""
    if len(maps) != 4:
        raise ValueError(f"input must have shape [N, C, H, W], not {tuple(maps)}")
    if len(rois) != 2 or rois[1] != 5:
        raise ValueError(f"boxes must have shape [K, 5], or be a list of [L, 4], not {tuple(rois)}")
    if not (0 < spec.height <= MAX_OUTPUT_SIDE and 0 < spec.width <= MAX_OUTPUT_SIDE):
        raise ValueError(f"output_size must be between 1 and {MAX_OUTPUT_SIDE}, not {(spec.height, spec.width)}")
    if spec.sampling_ratio > MAX_SAMPLING_RATIO:
        raise ValueError(f"sampling_ratio must be at most {MAX_SAMPLING_RATIO}, not {spec.sampling_ratio}")
    if maps[2] == 0 or maps[3] == 0:
        raise ValueError(f"input has no pixels: its shape is {tuple(maps)}")
    sets = spec.height * spec.width if spec.position_sensitive else 1
    if maps[1] % sets:
        raise ValueError(f"input must have shape [N, D*{spec.height}*{spec.width}, H, W], not {tuple(maps)}")
    return rois[0], maps[1] // sets, spec.height, spec.width


@functools.lru_cache(maxsize=256)
def _checked_shape(spec: Spec, maps: tuple[int, ...], rois: tuple[int, ...]) -> tuple[int, int, int, int]:
    """pooled_shape for real sizes, with their limits. Cached, since one box takes no longer to pool than to check."""
    shape = pooled_shape(spec, maps, rois)
    _, _, height, width = maps
    sampled_maximum = spec.binning <= SAMPLED_ALIGNED and spec.reduction != MEAN
    limit = MAX_MAP_PIXELS_SAMPLED_MAXIMUM if sampled_maximum else MAX_MAP_PIXELS
    if height * width > limit or max(height, width) > MAX_MAP_SIDE:
        raise ValueError(f"input is {height}x{width}, past the limit of {limit} pixels or {MAX_MAP_SIDE} a side")
    if not math.isfinite(spec.spatial_scale):
        raise ValueError(f"spatial_scale must be finite, not {spec.spatial_scale}")
    return shape


def _computable(array: Any) -> Any:
    """An array as aligned float32 or float64. A tensor must be that already."""
    if not isinstance(array, np.ndarray) or (array.dtype in (FLOAT32, FLOAT64) and array.flags.aligned):
        return array
    with np.errstate(over="ignore"):
        return array.astype(FLOAT64 if array.itemsize >= 4 and array.dtype != FLOAT32 else FLOAT32)


def _run(spec: Spec, maps: Any, rois: bytes, pooled: Any, winners: Any, backward: bool) -> None:
    job = _kernels.active.Pool(maps, rois, pooled, winners, *spec, backward)
    try:
        _threads.run(job, job.nanoseconds, job.assist if job.shares_units else None)
    except BaseException:
        job.abandoned = True
        raise


def forward(spec: Spec, maps: Any, rois: Any, tensor: bool, winners: bool = False) -> tuple[Any, Any]:
    """The pooled values, and if asked, which pixel or sample won each maximum."""
    map_shape = maps.shape
    shape = _checked_shape(spec, map_shape, rois.shape)
    maps = _computable(maps)
    itemsize = maps.itemsize
    rois = _kernels.active.checked_rois(_computable(rois), itemsize, map_shape[0], spec.spatial_scale)
    pooled = empty(shape, FLOAT32 if itemsize == 4 else FLOAT64, tensor)
    indices = empty(shape, INT32, tensor) if winners else None
    if shape[0] and shape[1]:
        _run(spec, maps, rois, pooled, indices, False)
    return pooled, indices


def backward(spec: Spec, gradient: np.ndarray, rois: Any, winners: np.ndarray | None, shape: tuple[int, ...]) -> Any:
    """The gradient of maps of this shape, as a tensor."""
    expected = _checked_shape(spec, shape, rois.shape)
    if gradient.shape != expected:
        raise ValueError(f"the gradient must have shape {expected}, not {gradient.shape}")
    if winners is not None:
        if winners.shape != expected:
            raise ValueError(f"the indices of the maxima must have shape {expected}, not {winners.shape}")
        winners = np.ascontiguousarray(winners, INT32)
    gradient = _computable(gradient)
    rois = _kernels.active.checked_rois(_computable(rois), gradient.itemsize, shape[0], spec.spatial_scale)
    # Autograd adds to a gradient in place only if nothing else refers to its memory.
    maps = tensor_bridge().empty(shape, tensor_bridge().TORCH_DTYPES[gradient.dtype], recycles=False)
    if maps.nbytes:
        _run(spec, maps, rois, gradient.reshape(*expected[:2], spec.height * spec.width), winners, True)
    return maps

"""Plans the pooling family's jobs, forward and backward. Every pooling op, the plugin's too, comes through here."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._core.box_formats import in_format
from .._core.types import FLOAT32, FLOAT64, INT32, Array
from .._core.views import View, allocate
from .._kernels.pool.enums import FUSED_MEAN, MEAN, SAMPLED_ALIGNED

MAX_OUTPUT_SIDE = 2**16
MAX_SAMPLING_RATIO = 2**10
MAX_MAP_SIDE = 2**24
MAX_MAP_PIXELS = 2**31 - 1
MAX_MAP_PIXELS_SAMPLED_MAXIMUM = 2**26  # the number of the winning sample must fit in 32 bits
MAX_ROTATED_REACH = 2**32  # pixels of the map; within this, a double places a sample to a millionth of a pixel
ROTATED_COLUMNS = 6


class Spec(NamedTuple):
    binning: int  # a Binning and a Reduction, as an exported program holds them
    reduction: int
    position_sensitive: bool
    height: int  # of the output
    width: int
    spatial_scale: float
    sampling_ratio: int = 0


def pooled_shape(spec: Spec, maps: Sequence[int], rois: Sequence[int], columns: int = 5) -> tuple[int, int, int, int]:
    """Check everything that shapes alone can show. The sizes may be symbolic."""
    if len(maps) != 4:
        raise ValueError(f"input must have shape [N, C, H, W], not {tuple(maps)}")
    if len(rois) != 2 or rois[1] != columns:
        raise ValueError(f"boxes must have shape [K, {columns}], or be a list of [L, {columns - 1}], not {tuple(rois)}")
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
def checked_shape(
    spec: Spec, maps: tuple[int, ...], rois: tuple[int, ...], columns: int = 5
) -> tuple[int, int, int, int]:
    """Check real sizes, and return pooled_shape. It is cached, since one box takes no longer to pool than to check."""
    shape = pooled_shape(spec, maps, rois, columns)
    _, _, height, width = maps
    sampled_maximum = spec.binning <= SAMPLED_ALIGNED and spec.reduction not in (MEAN, FUSED_MEAN)
    limit = MAX_MAP_PIXELS_SAMPLED_MAXIMUM if sampled_maximum else MAX_MAP_PIXELS
    if height * width > limit or max(height, width) > MAX_MAP_SIDE:
        raise ValueError(f"input is {height}x{width}, past the limit of {limit} pixels or {MAX_MAP_SIDE} a side")
    if not math.isfinite(spec.spatial_scale):
        raise ValueError(f"spatial_scale must be finite, not {spec.spatial_scale}")
    return shape


def computable(view: View, *, takes_halves: bool = False) -> View:
    """Return a view as aligned float32 or float64, or for maps also float16 or bfloat16."""
    itemsize = view.itemsize
    if view.is_float and (itemsize in (4, 8) or (itemsize == 2 and takes_halves)) and view.is_aligned:
        return view
    return view.converted(FLOAT64 if itemsize > (4 if view.is_float else 2) else FLOAT32)


def checked_rois(spec: Spec, map_shape: tuple[int, ...], rois: View, itemsize: int) -> bytes:
    """Raise for anything that the kernel refuses. The boxes come back in the precision of maps of this itemsize."""
    checked_shape(spec, map_shape, rois.shape)
    return _kernels.active.pool.checked_rois(computable(rois), 8 if itemsize > 4 else 4, spec, map_shape)


def _run(spec: Spec, maps: View, boxes: bytes, pooled: View, winners: View | None, *, backward: bool) -> None:
    kernels = _kernels.active.pool
    job = kernels.DirectPool if kernels.suits_direct_pooling(spec, maps) else kernels.Pool
    job(spec, maps, boxes, pooled, winners, backward).complete()


def forward(spec: Spec, input: View, rois: View, *, keeps_winners: bool = False) -> tuple[Array, Array | None]:
    """Return the pooled values, and if asked, which pixel or sample won each maximum."""
    shape = checked_shape(spec, input.shape, rois.shape)
    boxes, maps = checked_rois(spec, input.shape, rois, input.itemsize), computable(input, takes_halves=True)
    pooled = allocate(shape, FLOAT64 if maps.itemsize == 8 else FLOAT32, tensor=input.is_tensor)
    winners = allocate(shape, INT32, tensor=input.is_tensor) if keeps_winners else None
    if pooled.size:
        _run(spec, maps, boxes, pooled, winners, backward=False)
    if pooled.itemsize != input.itemsize:
        pooled = pooled.converted(input.data.dtype)
    return pooled.data, None if winners is None else winners.data


def backward(spec: Spec, gradient: View, rois: View, winners: View | None, shape: tuple[int, ...]) -> Array:
    """Return the gradient of maps of this shape, as a tensor."""
    expected = checked_shape(spec, shape, rois.shape)
    if gradient.shape != expected:
        raise ValueError(f"the gradient must have shape {expected}, not {gradient.shape}")
    if winners is not None:
        if winners.shape != expected:
            raise ValueError(f"the indices of the maxima must have shape {expected}, not {winners.shape}")
        winners = winners.converted(INT32)
    boxes, dtype = checked_rois(spec, shape, rois, gradient.itemsize), gradient.data.dtype
    # Autograd adds to a gradient in place only if nothing else refers to its memory.
    maps = allocate(shape, dtype if gradient.itemsize > 1 else FLOAT32, tensor=True, recycles=False)
    if maps.size:
        by_bin = computable(gradient).numpy().reshape(*expected[:2], spec.height * spec.width)
        _run(spec, maps, boxes, View(by_bin), winners, backward=True)
    return maps.data if gradient.itemsize > 1 else maps.converted(dtype).data


def _rotated_frames(spec: Spec, rois: View, images: int) -> View:
    """Return a row for each box, as the kernel's Frame, in the order of their images and then from top to bottom."""
    boxes = rois.converted(FLOAT64).numpy()
    frames = np.empty((len(boxes), 8))
    with np.errstate(all="ignore"):
        frames[:, 0], frames[:, 1], frames[:, 2:6] = boxes[:, 0], range(len(boxes)), boxes[:, 1:5] * spec.spatial_scale
        angles = np.radians(np.fmod(boxes[:, 5], 360))
        frames[:, 6], frames[:, 7] = np.cos(angles), np.sin(angles)
    is_known = (frames[:, 0] >= 0) & (frames[:, 0] < images)
    if not is_known.all():
        row = is_known.argmin()
        raise ValueError(f"boxes row {row} has image index {frames[row, 0]:g}, but input has {images} image(s)")
    is_bounded = abs(frames[:, 2:]) <= MAX_ROTATED_REACH
    if not is_bounded.all():
        row = is_bounded.all(axis=1).argmin()
        raise ValueError(f"boxes row {row} is not finite, or not within 2**32 once scaled: {boxes[row, 1:].tolist()}")
    frames[:, 0] //= 1
    frames[:, 2:4] -= 0.5
    return View(frames[np.lexsort((frames[:, 2], frames[:, 3] // 16, frames[:, 0]))])


def _run_rotated(spec: Spec, maps: View, frames: View, pooled: View, *, backward: bool) -> None:
    by_bin = View(pooled.numpy().reshape(*pooled.shape[:2], spec.height * spec.width))
    settings = spec.height, spec.width, spec.sampling_ratio
    _kernels.active.pool.RotatedPool(maps, frames, by_bin, settings, backward=backward).complete()


def forward_rotated(spec: Spec, input: View, rois: View) -> Array:
    """Pool rotated boxes."""
    shape = checked_shape(spec, input.shape, rois.shape, ROTATED_COLUMNS)
    frames, maps = _rotated_frames(spec, rois, input.shape[0]), computable(input)
    pooled = allocate(shape, FLOAT64 if maps.itemsize == 8 else FLOAT32, tensor=input.is_tensor)
    if pooled.size:
        _run_rotated(spec, maps, frames, pooled, backward=False)
    return pooled.converted(input.data.dtype).data if pooled.itemsize != input.itemsize else pooled.data


def backward_rotated(spec: Spec, gradient: View, rois: View, shape: tuple[int, ...]) -> Array:
    """Return the gradient of maps of this shape, as a tensor."""
    expected = checked_shape(spec, shape, rois.shape, ROTATED_COLUMNS)
    if gradient.shape != expected:
        raise ValueError(f"the gradient must have shape {expected}, not {gradient.shape}")
    frames, pooled = _rotated_frames(spec, rois, shape[0]), computable(gradient)
    maps = allocate(shape, pooled.data.dtype, tensor=True, recycles=False)
    if maps.size:
        _run_rotated(spec, maps, frames, pooled, backward=True)
    return maps.data if pooled.itemsize == gradient.itemsize else maps.converted(gradient.data.dtype).data


def sample_deformed(
    geometry: tuple[int, ...],
    maps: View,
    offsets: View,
    mask: View | None,
    columns: View,
    gradients: tuple[View | None, ...] | None,
    *,
    cuts_slopes: bool,
) -> None:
    """Fill the columns of a deformable convolution. Given `gradients`, fill those from the columns instead."""
    _kernels.active.pool.Deform(geometry, maps, offsets, mask, columns, gradients, cuts_slopes=cuts_slopes).complete()


def checked_box_list(boxes: Sequence[Array], columns: int) -> list[Array]:
    """Check each image's boxes, and read them as "xyxy" if they have 4 columns and as "cxcywhr" if they have 5."""
    checked = []
    for index, each in enumerate(boxes):
        shape = getattr(each, "shape", None)
        if shape is None or len(shape) != 2 or shape[1] != columns:
            found = type(each).__name__ if shape is None else tuple(shape)
            raise ValueError(f"boxes[{index}] must be an array or tensor of shape [L, {columns}], not {found}")
        checked.append(in_format(each, "xyxy" if columns == 4 else "cxcywhr", f"boxes[{index}]"))
    return checked

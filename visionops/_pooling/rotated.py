"""Runs RoIAlign for rotated boxes, forward and backward."""

import numpy as np

from .. import _kernels
from .._core.types import FLOAT32, FLOAT64, Array
from .._core.views import View, allocate
from .engine import Spec, checked_shape, computable

COLUMNS = 6
MAX_REACH = 2**32  # pixels of the map; within this, a double places a sample to a millionth of a pixel


def _frames(spec: Spec, rois: View, images: int) -> View:
    """A row for each box, as the kernel's Frame, in the order of their images and then from top to bottom."""
    boxes = rois.converted(FLOAT64).numpy()
    frames = np.empty((len(boxes), 8))
    with np.errstate(all="ignore"):
        frames[:, 0], frames[:, 1], frames[:, 2:6] = boxes[:, 0], range(len(boxes)), boxes[:, 1:5] * spec.spatial_scale
        angles = np.radians(np.fmod(boxes[:, 5], 360))
        frames[:, 6], frames[:, 7] = np.cos(angles), np.sin(angles)
    if not (is_known := (frames[:, 0] >= 0) & (frames[:, 0] < images)).all():
        row = is_known.argmin()
        raise ValueError(f"boxes row {row} has image index {frames[row, 0]:g}, but input has {images} image(s)")
    if not (is_bounded := abs(frames[:, 2:]) <= MAX_REACH).all():
        row = is_bounded.all(axis=1).argmin()
        raise ValueError(f"boxes row {row} is not finite, or not within 2**32 once scaled: {boxes[row, 1:].tolist()}")
    frames[:, 0] //= 1
    frames[:, 2:4] -= 0.5
    return View(frames[np.lexsort((frames[:, 2], frames[:, 3] // 16, frames[:, 0]))])


def _run(spec: Spec, maps: View, frames: View, pooled: View, backward: bool) -> None:
    by_bin = View(pooled.numpy().reshape(*pooled.shape[:2], spec.height * spec.width))
    settings = spec.height, spec.width, spec.sampling_ratio
    _kernels.active.pool.RotatedPool(maps, frames, by_bin, settings, backward).complete()


def forward(spec: Spec, input: View, rois: View) -> Array:
    shape = checked_shape(spec, input.shape, rois.shape, COLUMNS)
    frames, maps = _frames(spec, rois, input.shape[0]), computable(input)
    pooled = allocate(shape, FLOAT64 if maps.itemsize == 8 else FLOAT32, input.is_tensor)
    if pooled.size:
        _run(spec, maps, frames, pooled, False)
    return pooled.converted(input.data.dtype).data if pooled.itemsize != input.itemsize else pooled.data


def backward(spec: Spec, gradient: View, rois: View, shape: tuple[int, ...]) -> Array:
    """The gradient of maps of this shape, as a tensor."""
    expected = checked_shape(spec, shape, rois.shape, COLUMNS)
    if gradient.shape != expected:
        raise ValueError(f"the gradient must have shape {expected}, not {gradient.shape}")
    frames, pooled = _frames(spec, rois, shape[0]), computable(gradient)
    maps = allocate(shape, pooled.data.dtype, True, recycles=False)
    if maps.size:
        _run(spec, maps, frames, pooled, True)
    return maps.data if pooled.itemsize == gradient.itemsize else maps.converted(gradient.data.dtype).data

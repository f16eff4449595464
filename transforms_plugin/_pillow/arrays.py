"""From NumPy arrays of [H, W, C], which is how OpenCV's users enter torchvision, to tensors and PIL images."""

from typing import Any

import numpy as np
import torch
from torchvision import tv_tensors

from visionops._core.limits import MAX_SIDE
from visionops._core.types import FLOAT32, UINT8, Array
from visionops._core.views import View, allocate
from visionops._filters import engine as filters
from visionops._kernels.pixel import enums
from visionops._pixels import engine

from .._shared.guard import Floor, check_modes
from .._shared.plans import NO_GAIN, Decline
from .._shared.self_check import pattern
from .common import UNREADABLE

_PIXELS_FLOOR = Floor(48 * 48)
_DTYPES = (UINT8, FLOAT32)


def _interleaved(array: np.ndarray) -> View | Decline:
    """Return a view of an array of 3 or 4 adjacent channels. One channel needs no copy, so stock is quick on that."""
    if array.ndim != 3 or array.shape[2] == 1 or _PIXELS_FLOOR.excludes(array.shape[0] * array.shape[1]):
        return NO_GAIN
    height, width, channels = array.shape
    if array.dtype not in _DTYPES:
        return Decline("unsupported dtype")
    if channels not in (3, 4):
        return Decline("neither 3 nor 4 channels")
    if not (1 < height <= MAX_SIDE and 1 < width <= MAX_SIDE):  # with a side of 1, stock may not copy
        return UNREADABLE
    pixels = View(array)
    if not (
        pixels.is_aligned
        and pixels.has_whole_pixels(channels_last=True)
        and array.strides[0] >= width * array.strides[1]
    ):
        return Decline("unusual strides")
    return pixels


def plan_to_image(value: object) -> View | Decline:
    if type(value) is not np.ndarray:
        return NO_GAIN
    return check_modes() or _interleaved(value)


def plan_to_tensor(array: np.ndarray) -> View | Decline:
    if torch.get_default_dtype() is not torch.float32:
        return Decline("another default dtype")
    return plan_to_image(array)


def _new_planes(pixels: View, dtype: Any) -> View:
    if not pixels.numpy().flags.writeable:
        torch.from_numpy(pixels.numpy())  # for torch's warning, which stock gives too
    height, width, channels = pixels.shape
    return allocate((channels, height, width), dtype, tensor=True)


def _channels_first(pixels: View) -> View:
    return View(pixels.numpy().transpose(2, 0, 1))


def _split(pixels: View) -> Array:
    """Copy interleaved pixels into a tensor of planes."""
    planes = _new_planes(pixels, pixels.dtype)
    rows, cols = (np.arange(side, dtype=np.int64) for side in pixels.shape[:2])
    filters.pick(_channels_first(pixels), planes, channels_last=False, rows=rows, cols=cols)
    return planes.data


def run_to_image(pixels: View, variant: None) -> Any:
    return tv_tensors.Image(_split(pixels))


def run_to_tensor(pixels: View, variant: None) -> Array:
    if pixels.dtype != UINT8:
        return _split(pixels)
    planes = _new_planes(pixels, FLOAT32)
    engine.convert(enums.TO_UNIT_PLANES, pixels, planes)
    return planes.data


def plan_to_picture(array: np.ndarray, mode: str | None) -> View | Decline:
    if array.ndim != 3 or array.shape[2] != 3:  # Pillow shares the memory of 1 or 4 channels
        return NO_GAIN
    if array.dtype != UINT8 or mode not in (None, "RGB"):
        return Decline("not uint8 RGB")
    pixels = _interleaved(array)
    return pixels if isinstance(pixels, Decline) else _channels_first(pixels)


def checks() -> list[tuple[Any, ...]]:
    return [(pattern(5, 38, channels, dtype=dtype)[:, 1:],) for channels in (3, 4) for dtype in ("uint8", "float32")]


def picture_checks() -> list[tuple[Any, ...]]:
    return [(pattern(5, 37, 3, dtype="uint8"), mode) for mode in (None, "RGB")]

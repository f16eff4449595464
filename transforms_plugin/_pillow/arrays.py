"""From NumPy arrays of [H, W, C], which is how OpenCV's users enter torchvision, to tensors and PIL images."""

from typing import Any

import numpy as np
import torch
from torchvision import tv_tensors

from visionops._core.limits import MAX_SIDE
from visionops._core.types import FLOAT32, UINT8, Array
from visionops._core.views import View
from visionops._filters import engine as filters
from visionops._kernels.pixel import enums
from visionops._pixels import engine

from .._shared.guard import Floor, check_modes
from .._shared.layouts import contiguous
from .._shared.plans import NO_GAIN, Decline, ImagePlan
from .._shared.self_check import pattern
from .common import UNREADABLE

_PIXELS_FLOOR = Floor(48 * 48)
_DTYPES = (UINT8, FLOAT32)


def _interleaved(array: np.ndarray) -> View | Decline:
    """Return a view, as [C, H, W], of an array of 3 or 4 adjacent channels. Stock does not copy one channel."""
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
    return View(array.transpose(2, 0, 1))


def plan_to_image(value: object) -> ImagePlan | Decline:
    if type(value) is not np.ndarray:
        return NO_GAIN
    image = check_modes() or _interleaved(value)
    return image if isinstance(image, Decline) else ImagePlan(image, contiguous(image.shape, image.dtype))


def plan_to_tensor(array: np.ndarray) -> ImagePlan | Decline:
    if torch.get_default_dtype() is not torch.float32:
        return Decline("another default dtype")
    plan = plan_to_image(array)
    return plan if isinstance(plan, Decline) else ImagePlan(plan.image, plan.result.to(FLOAT32))


def run_to_tensor(plan: ImagePlan, variant: None) -> Array:
    """Copy interleaved pixels into a tensor of planes. Bytes that become floats are scaled."""
    array, planes = plan.image.numpy(), plan.result.allocate()
    if not array.flags.writeable:
        torch.from_numpy(array)  # for torch's warning, which stock gives too
    if planes.dtype == array.dtype:
        rows, cols = (np.arange(side, dtype=np.int64) for side in array.shape[1:])
        filters.pick(plan.image, planes, channels_last=False, rows=rows, cols=cols)
    else:
        engine.convert(enums.TO_UNIT_PLANES, View(array.transpose(1, 2, 0)), planes)
    return planes.data


def run_to_image(plan: ImagePlan, variant: None) -> Any:
    return tv_tensors.Image(run_to_tensor(plan, variant))


def rgb_image(array: np.ndarray, mode: str | None) -> View | Decline:
    """Return a view of an array that is worth copying into a PIL image."""
    if array.ndim != 3 or array.shape[2] != 3:  # Pillow shares the memory of 1 or 4 channels
        return NO_GAIN
    return _interleaved(array) if array.dtype == UINT8 and mode in (None, "RGB") else Decline("not uint8 RGB")


def checks() -> list[tuple[Any, ...]]:
    return [(pattern(5, 38, channels, dtype=dtype)[:, 1:],) for channels in (3, 4) for dtype in ("uint8", "float32")]

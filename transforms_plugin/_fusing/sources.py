"""Says which values can be the source of a pending image: PIL images, tensors and arrays, all of bytes."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors

from visionops._core.limits import MAX_SIDE
from visionops._core.pictures import read
from visionops._core.types import UINT8
from visionops._core.views import View

from .. import _state
from .._pillow.common import PILLOW, check_picture, may_turn_as_it_loads
from .._shared.guard import any_image
from .._shared.layouts import layout_of
from .levels import untouched
from .pending import Pending

_TENSORS = (Tensor, tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask)
_MODES = ("RGB", "L", "RGBA")


def pending(value: Any) -> Any:
    """Return a pending image that starts from a value, or else the value itself."""
    if type(value) in _TENSORS:
        return _from_tensor(value)
    if isinstance(value, Image.Image):
        return _from_picture(value)
    return _from_array(value) if type(value) is np.ndarray else value


def made(value: Any) -> Any:
    return value.made() if type(value) is Pending else value


def _from_picture(picture: Image.Image) -> Any:
    if check_picture(picture, _MODES) or "pillow" in _state.skipped or PILLOW.find_problem():
        return picture
    source = None if may_turn_as_it_loads(picture) else read(picture)
    if source is None or picture.palette is not None:
        return picture
    channels = len(picture.mode)
    return Pending(picture, source, channels, untouched(Image.Image, channels), None)


def _from_tensor(tensor: Tensor) -> Any:
    if tensor.dtype is not torch.uint8:
        return tensor
    is_mask = type(tensor) is tv_tensors.Mask
    source = any_image(tensor.as_subclass(Tensor)[None] if is_mask and tensor.ndim == 2 else tensor)
    if not isinstance(source, View) or len(source.shape) > 4:
        return tensor
    channels = source.shape[-3]
    if source.has_whole_pixels() and channels not in (3, 4):
        return tensor
    # Masks come in any number, and all are treated alike.
    return Pending(tensor, source, channels, untouched(type(tensor), 1 if is_mask else channels), layout_of(source))


def _from_array(array: np.ndarray) -> Any:
    if array.dtype != UINT8 or array.ndim not in (2, 3) or not array.flags.writeable:  # torch warns of the last
        return array
    pixels = np.atleast_3d(array)
    height, width, channels = pixels.shape
    if channels not in (1, 3, 4) or not (1 < height <= MAX_SIDE and 1 < width <= MAX_SIDE):
        return array
    down, across, step = pixels.strides
    if across != channels or down < width * across or step not in ((0, 1) if channels == 1 else (1,)):
        return array
    return Pending(array, View(pixels), channels, untouched(np.ndarray, channels), None)

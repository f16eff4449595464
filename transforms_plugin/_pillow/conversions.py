"""Between PIL images and tensors."""

import functools
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import functional

from visionops._core.limits import MAX_SIDE
from visionops._core.pictures import new, read
from visionops._core.types import FLOAT32, UINT8, Array
from visionops._core.views import View
from visionops._kernels.pixel import enums
from visionops._pixels import engine

from .._shared.guard import Floor, any_image, check_modes
from .._shared.layouts import SCALAR, Layout, elementwise, ordered
from .._shared.places import Function, private_module
from .._shared.plans import NO_GAIN, Decline
from .._shared.self_check import pattern, tensor_pattern
from .._shared.targets import Counts, Target
from . import arrays
from .common import MODES_WITH_ALPHA, NO_INFO, PILLOW, UNREADABLE, check_picture, sample


@functools.lru_cache(maxsize=64)
def _layout(width: int, height: int, bands: int, op: enums.PixelOp) -> Layout:
    permuted = ordered((bands, height, width), UINT8, (1, 2, 0))
    return permuted if op == enums.DROP_PADDING else elementwise(permuted.contiguous().to(FLOAT32), SCALAR)


@dataclass(slots=True)
class TensorPlan:
    picture: Image.Image
    op: enums.PixelOp

    @property
    def result(self) -> Layout:
        """The layout of stock's tensor. It follows the picture, which may turn as it loads."""
        return _layout(*self.picture.size, len(self.picture.mode), self.op)


def plan_to_tensor(picture: Any) -> TensorPlan | Decline:
    if torch.get_default_dtype() is not torch.float32:
        return Decline("another default dtype")
    return check_picture(picture, MODES_WITH_ALPHA) or check_modes() or TensorPlan(picture, enums.TO_UNIT_PLANES)


def plan_pil_to_tensor(picture: Any) -> TensorPlan | Decline:
    return check_picture(picture, MODES_WITH_ALPHA) or check_modes() or TensorPlan(picture, enums.DROP_PADDING)


def run_to_tensor(plan: TensorPlan, variant: None) -> Array | Decline:
    source = read(plan.picture)
    if source is None:
        return UNREADABLE
    result = plan.result.allocate()
    engine.convert(plan.op, source, result)
    return result.data


@dataclass(slots=True)
class ToPicturePlan:
    image: View  # [3, H, W]
    size: tuple[int, int]  # of the result, whose mode is RGB


def plan_to_picture(value: Any, mode: str | None) -> ToPicturePlan | Decline:
    image = arrays.rgb_image(value, mode) if type(value) is np.ndarray else any_image(value)
    if isinstance(image, Decline):
        return image
    if image.dtype is not UINT8 or image.shape[:-2] != (3,) or mode not in (None, "RGB"):
        return Decline("not uint8 RGB")
    return ToPicturePlan(image, (image.shape[2], image.shape[1]))


def plan_from_array(array: Any, mode: str | None) -> ToPicturePlan | Decline:
    """Plan Image.fromarray of RGB planes, as torchvision holds CIFAR. Pillow would copy them a byte at a time."""
    if type(array) is not np.ndarray or array.strides[1:2] != (1,) or array.ndim != 3 or mode is not None:
        return NO_GAIN
    height, width, channels = array.shape
    if channels != 3 or array.dtype != UINT8 or not (0 < height <= MAX_SIDE and 1 < width <= MAX_SIDE):
        return NO_GAIN
    return ToPicturePlan(View(array.transpose(2, 0, 1)), (width, height))


def run_to_picture(plan: ToPicturePlan, variant: None) -> Image.Image:
    result, pixels = new(NO_INFO, "RGB", plan.size)
    engine.fill_picture(plan.image, pixels)
    return result


def _picture_checks() -> list[tuple[Any, ...]]:
    return [(sample(mode, 37, 19),) for mode in MODES_WITH_ALPHA]


def _from_array_checks() -> list[tuple[Any, ...]]:
    return [(pattern(3, 5, 37, dtype="uint8").transpose(1, 2, 0), None)]


def _to_picture_checks() -> list[tuple[Any, ...]]:
    images = tensor_pattern(3, 5, 37, dtype="uint8"), pattern(5, 37, 3, dtype="uint8")
    return [(image, mode) for image in images for mode in (None, "RGB")]


_TO_PIL_IMAGE = Function(functional, "to_pil_image(pic, mode)", floor=Floor(sys.maxsize, of_bytes=0, needs_colour=True))
_FROM_ARRAY = Function(Image, "fromarray(obj, mode)", sees_tensors=False)
_TO_TENSOR = Function(functional, "to_tensor(pic)")
_TO_IMAGE = Function(private_module("torchvision.transforms.v2.functional._type_conversion"), "to_image(inpt)")
_PIL_TO_TENSOR = Function(functional, "pil_to_tensor(pic)")


def _is_array(value: object, *_: object) -> bool:
    return type(value) is np.ndarray


_target = functools.partial(Target, library=PILLOW)
TARGETS = [
    _target("to_pil_image", _TO_PIL_IMAGE, plan_to_picture, run_to_picture, _to_picture_checks),
    _target("to_pil_image", _FROM_ARRAY, plan_from_array, run_to_picture, _from_array_checks, counts=Counts.FAST_CALLS),
    _target("to_tensor", _TO_TENSOR, plan_to_tensor, run_to_tensor, _picture_checks),
    _target("to_tensor", _TO_TENSOR, arrays.plan_to_tensor, arrays.run_to_tensor, arrays.checks, when=_is_array),
    _target("pil_to_tensor", _PIL_TO_TENSOR, plan_pil_to_tensor, run_to_tensor, _picture_checks),
    _target("to_image", _TO_IMAGE, arrays.plan_to_image, arrays.run_to_image, arrays.checks),
]

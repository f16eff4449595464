"""Between PIL images and tensors."""

from typing import Any

import torch
from PIL import Image

from visionops._core.admission import any_image
from visionops._core.pictures import new, read
from visionops._core.types import FLOAT32, UINT8, Array
from visionops._core.views import View, allocate
from visionops._kernels.common import enums
from visionops._pixels import engine

from .._guard import Fallback, check_modes
from .._self_check import tensor_pattern
from .._targets import Target
from .common import MODES, NO_INFO, pillow_target, sample


def _pixels(target: Target, picture: object) -> tuple[View, tuple[int, int, int]]:
    """And the shape of its tensor."""
    if not isinstance(picture, Image.Image):
        raise Fallback("not a PIL image")
    check_modes()
    source = read(picture)
    target.variant()
    height, width, step = source.shape
    return source, (min(step, 3), height, width)


def to_tensor(target: Target, pic: object) -> Array:
    if torch.get_default_dtype() is not torch.float32:
        raise Fallback("another default dtype")
    source, shape = _pixels(target, pic)
    result = allocate(shape, FLOAT32, True, interleaved=shape[0] == 1)
    engine.convert(enums.TO_UNIT_PLANES, source, result)
    return result.data


def pil_to_tensor(target: Target, pic: object) -> Array:
    source, shape = _pixels(target, pic)
    result = allocate(shape, UINT8, True, interleaved=True)
    engine.convert(enums.DROP_PADDING, source, result)
    return result.data


def to_pil_image(target: Target, pic: object, mode: str | None) -> Image.Image:
    source, _ = any_image(pic)
    if source.dtype is not UINT8 or source.shape[:-2] != (3,) or mode not in (None, "RGB"):
        raise Fallback("not uint8 RGB")
    target.variant()
    result, pixels = new(NO_INFO, "RGB", (source.shape[2], source.shape[1]))
    engine.fill_picture(source, pixels)
    return result


def _samples() -> list[tuple[Any, ...]]:
    return [(sample(mode, 37, 19),) for mode in MODES]


_FUNCTIONAL = "torchvision.transforms.functional"
TARGETS = [
    pillow_target(
        "to_pil_image",
        f"{_FUNCTIONAL}:to_pil_image",
        to_pil_image,
        lambda: [(tensor_pattern(3, 5, 37, dtype="uint8"), mode) for mode in (None, "RGB")],
        sees_tensors=True,
    ),
    pillow_target("to_tensor", f"{_FUNCTIONAL}:to_tensor", to_tensor, _samples, sees_tensors=True),
    pillow_target("pil_to_tensor", f"{_FUNCTIONAL}:pil_to_tensor", pil_to_tensor, _samples, sees_tensors=True),
]

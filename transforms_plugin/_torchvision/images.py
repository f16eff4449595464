"""What the adapters for image tensors share: which images they take, and how stock lays out its results."""

import struct
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from visionops._core.admission import any_image, numeric_image
from visionops._core.views import View, allocate

from .._guard import UNUSUAL, Fallback
from .._self_check import tensor_pattern
from .._targets import Target

V1 = "torchvision.transforms._functional_tensor"
V2 = "torchvision.transforms.v2.functional"
MAX_SIDE = 2**23

pair = struct.Struct("2f").pack


def colour_image(value: object) -> tuple[View, bool]:
    found = image, _ = numeric_image(value)
    if image.shape[-3] != 3 and image.shape[-3] != 1:
        raise Fallback("neither 1 nor 3 channels")
    return found


def strength(value: object) -> float:
    """A factor that is not negative."""
    if isinstance(value, (float, int)) and 0 <= value < 1e6:
        return float(value)
    raise Fallback(UNUSUAL)


def like(image: View, interleaved: bool, dtype: Any = None) -> View:
    dtype = dtype or image.dtype
    return allocate(image.shape, dtype, True, "the output", True, interleaved)


def keeps_pixels_whole(image: View, interleaved: bool, batch_stride: int) -> bool:
    """Whether torch takes the image, as [N, C, H, W] with this stride in bytes, to be channels-last."""
    if not interleaved:
        return False
    (_, row_stride, col_stride), (channels, height, width) = image.strides[-3:], image.shape[-3:]
    if col_stride < channels * image.itemsize or row_stride < col_stride * width:
        return False
    return batch_stride >= row_stride * height


def as_batch(image: View, interleaved: bool) -> tuple[View, bool]:
    """As v2 makes 4 dimensions of more, which may copy them, and whether torch then keeps the pixels whole."""
    if len(image.shape) > 4 and interleaved:
        image, interleaved = any_image(image.data.reshape(-1, *image.shape[-3:]))
    batch_stride = image.strides[-4] if len(image.shape) > 3 else image.shape[0] * image.strides[0]
    return image, keeps_pixels_whole(image, interleaved, batch_stride)


def shaped(result: View, leading: tuple[int, ...]) -> Any:
    """With the leading dimensions that as_batch merged."""
    return result.data if len(result.shape) == len(leading) + 3 else result.data.reshape(*leading, *result.shape[-3:])


def samples() -> list[Tensor]:
    """Inputs for checks: floats, whose last bits show the order of the steps, and bytes. Each in both layouts."""
    whole, planes = tensor_pattern(2, 11, 13, 3).permute(0, 3, 1, 2), tensor_pattern(3, 9, 21)
    return [whole / 240 - 0.03, planes / 256, whole[0].to(torch.uint8), planes.to(torch.uint8)]


def image_target(
    op: str, place: str, adapter: Callable[..., Any], checks: Callable[[], Iterable[tuple[Any, ...]]], **options: Any
) -> Target:
    return Target(op, place, adapter, checks, has_own_arithmetic=False, needs_vectors=True, **options)


def is_v1(target: Target) -> bool:
    return target.place.startswith(V1)

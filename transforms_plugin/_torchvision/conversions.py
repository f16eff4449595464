"""Changes of dtype, and normalisation."""

import functools
import struct
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from visionops._core.admission import numeric_image
from visionops._core.types import FLOAT32, UINT8, Array
from visionops._core.views import View
from visionops._kernels.common.enums import PRODUCT, QUOTIENT
from visionops._pixels import engine

from .._guard import UNUSUAL, Fallback
from .._targets import Target
from .images import V1, V2, image_target, like, pair, samples

TO_BYTES, TO_FLOATS, _BY_255 = pair(0, 255 + 1.0 - 1e-3), pair(0, 1.0 / 255), pair(0, 255)
_OTHER = {torch.uint8: torch.float32, torch.float32: torch.uint8}


def _conversion_name(image: object, dtype: object, scale: object = True, least: int = 2**14) -> str | None:
    """torch's plain cast is near the speed of a copy, and so is its scaling of a small image."""
    is_ours = scale and type(image) is Tensor and image.dtype is not dtype and image.numel() >= least
    return "to_dtype" if is_ours else None


def _v2_conversion_name(image: object, dtype: object, scale: object) -> str | None:
    """It scales bytes in place, so a second pass costs little while they are in the cache."""
    return _conversion_name(image, dtype, scale, 2**18 if dtype is torch.float32 else 2**14)


def _convert(target: Target, value: Tensor, dtype: object, divides: bool) -> Array:
    if _OTHER.get(value.dtype) is not dtype:
        raise Fallback("unsupported dtype")
    image, interleaved = numeric_image(value)
    target.variant()
    if image.dtype is FLOAT32:
        engine.map_elements(PRODUCT, image, result := like(image, interleaved, UINT8), TO_BYTES, 0, False)
    else:
        op, numbers = (QUOTIENT, _BY_255) if divides else (PRODUCT, TO_FLOATS)
        engine.map_elements(op, image, result := like(image, interleaved, FLOAT32), numbers, 0, False)
    return result.data


def convert_image_dtype(target: Target, image: Tensor, dtype: torch.dtype) -> Array:
    return _convert(target, image, dtype, True)


def to_dtype(target: Target, image: Tensor, dtype: torch.dtype, scale: bool) -> Array:
    return _convert(target, image, dtype, False)


@functools.lru_cache(maxsize=64)
def _means_and_deviations(mean: tuple[float, ...], std: tuple[float, ...], channels: int) -> bytes | None:
    if {len(mean), len(std)} - {1, channels} or not all(isinstance(value, (float, int)) for value in mean + std):
        return None
    if not (all(abs(value) < 2**24 for value in mean) and all(1e-30 < abs(value) < 2**24 for value in std)):
        return None
    pairs = [(mean[c % len(mean)], std[c % len(std)]) for c in range(max(len(mean), len(std)))]
    return struct.pack(f"{2 * len(pairs)}f", *sum(pairs, ()))


def _statistics(mean: Any, std: Any, image: View) -> bytes:
    """timm passes tensors."""
    if type(mean) is Tensor and type(std) is Tensor and mean.ndim == std.ndim == 1:
        if not (mean.is_cpu and std.is_cpu) or mean.requires_grad or std.requires_grad:
            raise Fallback(UNUSUAL)
        mean, std = mean.tolist(), std.tolist()
    try:
        is_listed = type(mean) in (list, tuple) and type(std) in (list, tuple)
        numbers = _means_and_deviations(tuple(mean), tuple(std), image.shape[-3]) if is_listed else None
    except TypeError:  # they cannot be hashed
        numbers = None
    if numbers is None:
        raise Fallback(UNUSUAL)
    return numbers


def normalize(target: Target, image: Tensor, mean: Any, std: Any, inplace: bool) -> Array:
    source, interleaved = numeric_image(image)
    if source.dtype is not FLOAT32:
        raise Fallback("unsupported dtype")
    if interleaved and source.shape[-3] > 4:
        raise Fallback("many interleaved channels")
    numbers = _statistics(mean, std, source)
    if inplace and (image.is_inference() or image.requires_grad or 0 in source.strides):
        raise Fallback("cannot be changed in place")
    target.variant()
    engine.map_elements(QUOTIENT, source, result := source if inplace else like(source, interleaved), numbers, 0, False)
    if inplace:
        torch.autograd.graph.increment_version((image, image))  # stock takes two steps
    return result.data


def _conversion_checks(*rest: object) -> Iterator[tuple[object, ...]]:
    return ((each.clamp(min=0), _OTHER[each.dtype], *rest) for each in samples()[1:])


def _normalize_checks() -> Iterator[tuple[object, ...]]:
    return ((each, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225], False) for each in samples()[:2])


TARGETS = [
    image_target(
        "to_dtype", f"{V1}:convert_image_dtype", convert_image_dtype, _conversion_checks, name_call=_conversion_name
    ),
    image_target(
        "to_dtype",
        f"{V2}._misc:to_dtype_image",
        to_dtype,
        lambda: _conversion_checks(True),
        name_call=_v2_conversion_name,
    ),
    image_target("normalize", f"{V1}:normalize", normalize, _normalize_checks, parameters="tensor mean std inplace"),
    image_target("normalize", f"{V2}._misc:normalize_image", normalize, _normalize_checks),
]

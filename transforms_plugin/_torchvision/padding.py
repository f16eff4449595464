"""Padding, where torch's is far from the speed of a copy. Its flips are near that speed in every layout."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from visionops._core.admission import any_image
from visionops._core.images import resized
from visionops._core.types import Array
from visionops._core.views import View, allocate
from visionops._filters import engine

from .._guard import UNUSUAL, Fallback
from .._targets import Target
from .images import MAX_SIDE, V1, V2, as_batch, image_target, keeps_pixels_whole, samples

_MODES = {"edge": MAX_SIDE, "reflect": -1, "symmetric": 0}  # how far past a side's length its padding may reach


def _name(image: object, padding: object, fill: object, padding_mode: object) -> str | None:
    """torch is slow when it casts to floats and back, turns pixels into planes, or mirrors by indexing."""
    if type(image) is not Tensor or image.layout is not torch.strided or image.is_nested or image.ndim < 3:
        return None
    if padding_mode == "symmetric" or (image.ndim == 3 and image.stride(-1) > 1):
        return "pad"
    return None if padding_mode == "constant" or image.is_floating_point() else "pad"


@functools.lru_cache(maxsize=64)
def _indices(side: int, before: int, after: int, mode: str) -> np.ndarray:
    return np.pad(np.arange(side, dtype=np.int64), (before, after), mode)  # type: ignore[call-overload]


def _pad(target: Target, image: View, stays_whole: bool, padding: list[int], fill: Any, mode: str) -> View:
    (left, right, top, bottom), (height, width) = padding, image.shape[-2:]
    if not all(type(amount) is int and 0 <= amount <= MAX_SIDE for amount in padding):
        raise Fallback(UNUSUAL)
    if mode != "constant" and (
        mode not in _MODES or max(max(left, right) - width, max(top, bottom) - height) > _MODES[mode]
    ):
        raise Fallback(UNUSUAL)
    if not any(padding) or (mode == "constant" and not isinstance(fill, (int, float))):
        raise Fallback(UNUSUAL)
    target.variant()
    shape = resized(image.shape, (top + height + bottom, left + width + right), False)
    result: Any = allocate(shape, image.data.dtype, True, interleaved=stays_whole and mode != "symmetric")
    if mode == "constant":
        inside = View(result.data.fill_(float(fill))[..., top : top + height, left : left + width])
        engine.pick(image, inside, False, _indices(height, 0, 0, "edge"), _indices(width, 0, 0, "edge"))
    else:
        engine.pick(image, result, False, _indices(height, top, bottom, mode), _indices(width, left, right, mode))
    return result


def pad_v1(target: Target, img: Tensor, padding: Any, fill: Any, padding_mode: str) -> Array:
    image, interleaved = any_image(img)
    is_listed = type(padding) in (list, tuple) and len(padding) in (1, 2, 4)
    if len(image.shape) > 4 or not (is_listed or type(padding) is int) or not isinstance(fill, int | float | None):
        raise Fallback(UNUSUAL)
    amounts = target.module._parse_pad_padding(padding)
    return _pad(target, *as_batch(image, interleaved), amounts, fill or 0, padding_mode).data


def pad_v2(target: Target, image: Tensor, torch_padding: list[int], fill: Any, padding_mode: str) -> Array:
    any_image(image)  # before reshaping, which a tracer would record
    source, interleaved = any_image(image.reshape(-1, *image.shape[-3:]))
    stays_whole = keeps_pixels_whole(source, interleaved, source.strides[0])
    result: Any = _pad(target, source, stays_whole, torch_padding, fill, padding_mode).data
    return result.view(*image.shape[:-2], *result.shape[-2:])


def _checks() -> Iterator[tuple[object, ...]]:
    for mode in ("constant", *_MODES):
        yield from ((image, [1, 2, 3, 4], 7, mode) for image in samples()[2:])


TARGETS = [
    image_target("pad", f"{V1}:pad", pad_v1, _checks, helpers={"_parse_pad_padding": "padding"}, name_call=_name),
    image_target("pad", f"{V2}._geometry:_pad_with_scalar_fill", pad_v2, _checks, name_call=_name),
]

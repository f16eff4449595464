"""Resizing tensors: images, videos and masks."""

import functools
import itertools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode

from visionops._core.admission import any_image, numeric_image
from visionops._core.images import resized
from visionops._core.types import UINT8, Array, Size
from visionops._core.views import View, allocate
from visionops._filters import engine
from visionops._kernels.common import enums

from .._guard import UNUSUAL, Fallback
from .._self_check import tensor_pattern
from .._targets import Target
from .images import MAX_SIDE, V1, V2, as_batch, image_target, keeps_pixels_whole, samples, shaped

_KERNELS = {"bilinear": enums.TRIANGLE_KERNEL, "bicubic": enums.CUBIC_KERNEL}
_NEAREST = ("nearest", "nearest-exact")
_SUMMINGS = (enums.FUSED_REMAINDER, enums.FUSED_SUMS, enums.UNFUSED_SUMS)
# Whether torch fuses the steps of its weights, how it adds up floats, and whether its uint8 filters keep a batch of one
# channels-last whatever the batch's stride, as 2.16 does.
_VARIANTS = list(itertools.product([True, False], _SUMMINGS, [False, True]))


@functools.lru_cache(maxsize=64)
def _nearest(inputs: int, outputs: int, is_centred: bool) -> np.ndarray | None:
    """The source index of each output. None if it depends on which of its kernels torch takes."""
    places, step = np.arange(outputs, dtype=np.float32), np.float32(inputs) / np.float32(outputs)
    if not is_centred:
        return np.minimum((places * step).astype(np.int64), inputs - 1)
    # One kernel truncates a product. The other takes a half from it, perhaps in the same step, and adds it back.
    products, half = np.arange(0.5, outputs) * float(step), np.float32(0.5)
    rounded = products.astype(np.float32)
    ways = np.array([rounded, rounded - half + half, (products - 0.5).astype(np.float32) + half], np.int64)
    return np.minimum(ways[0], inputs - 1) if (ways == ways[0]).all() else None


def _size(size: Any) -> Size:
    if type(size) not in (list, tuple) or [type(side) is int and 0 < side <= MAX_SIDE for side in size] != [True, True]:
        raise Fallback(UNUSUAL)
    return size[0], size[1]


def _resize(
    target: Target,
    source: View,
    stays_whole: bool,
    size: Size,
    mode: str,
    antialias: Any,
    in_floats: bool,
    is_lone_interleaved: bool = False,
) -> View:
    if mode in _NEAREST:
        rows, cols = (_nearest(*sides, mode != "nearest") for sides in zip(source.shape[-2:], size))
        if rows is None or cols is None:
            raise Fallback("a tie that torch's kernels decide in different ways")
    elif mode not in _KERNELS or not isinstance(antialias, bool | None):
        raise Fallback("unsupported interpolation")
    elif not antialias and (in_floats or mode == "bicubic"):
        raise Fallback("no antialiasing")  # torch's order then depends on the sizes and on its threads
    elif size[1] == 1:
        raise Fallback("one pixel wide")  # torch takes another way, with other results
    fuses, summing, ignores_lone_stride = target.variant()
    if ignores_lone_stride and is_lone_interleaved and not in_floats and mode in _KERNELS:
        stays_whole = keeps_pixels_whole(source, True, sys.maxsize)
    result = allocate(resized(source.shape, size, False), source.data.dtype, True, interleaved=stays_whole)
    if mode in _NEAREST:
        engine.pick(source, result, False, rows, cols)  # type: ignore[arg-type]
    else:
        engine.resize_as_torch(source, result, _KERNELS[mode], bool(antialias), in_floats, fuses, summing)
    return result


def resize_v1(target: Target, img: Tensor, size: Any, interpolation: str, antialias: bool | None) -> Array:
    image, interleaved = (any_image if interpolation in _NEAREST else numeric_image)(img)
    size = _size(size)
    if len(image.shape) > 4 or size == image.shape[-2:]:
        raise Fallback(UNUSUAL)
    return _resize(target, *as_batch(image, interleaved), size, interpolation, antialias, True).data


def resize_v2(
    target: Target, image: Tensor, size: Any, interpolation: Any, max_size: int | None, antialias: bool | None
) -> Array:
    v2 = target.module
    interpolation = v2._check_interpolation(interpolation)
    mode = interpolation.value
    given, interleaved = (any_image if mode in _NEAREST else numeric_image)(image)
    if mode not in _NEAREST and mode not in _KERNELS:
        raise Fallback("unsupported interpolation")
    size = _size(v2._compute_resized_output_size(given.shape[-2:], size, max_size))
    if size == given.shape[-2:]:
        return image
    source, stays_whole, is_lone = given, False, False
    if interleaved:
        batch = image.reshape(-1, *given.shape[-3:])
        if len(given.shape) > 4 or 1 in given.shape[-2:]:  # reshaping may copy, and gives a side of 1 a new stride
            source, interleaved = any_image(batch)
        is_lone = len(batch) == 1
        # v2 mends the stride of a batch of one, which would hide that it is channels-last.
        is_mended = is_lone and batch.is_contiguous(memory_format=torch.channels_last)
        stays_whole = keeps_pixels_whole(
            source, interleaved, (given.size if is_mended else batch.stride(0)) * given.itemsize
        )
    in_floats = given.dtype is not UINT8 or not v2._do_native_uint8_resize_on_cpu(interpolation)
    result = _resize(target, source, stays_whole, size, mode, antialias, in_floats, is_lone)
    return shaped(result, given.shape[:-3])


def _cases() -> Iterator[tuple[Tensor, list[int], str]]:
    whole, planes, whole_bytes, _ = samples()
    for mode in (*_KERNELS, "nearest"):  # the layout of a crop's result differs between releases
        yield whole_bytes[:, 1:9, 2:], [5, 7], mode
    yield whole[0, :, 1:9, 2:], [5, 7], "bilinear"
    yield whole, [4, 17], "bicubic"
    yield planes, [11, 5], "bilinear"
    yield tensor_pattern(1, 37, 41), [7, 9], "bicubic"
    for mode in (*_KERNELS, *_NEAREST):
        yield whole_bytes, [7, 17], mode
        yield tensor_pattern(1, 37, 41, dtype="uint8"), [39, 9], mode


def _v2_checks() -> Iterator[tuple[object, ...]]:
    yield from ((image, size, InterpolationMode(mode), None, True) for image, size, mode in _cases())
    if torch.backends.cpu.get_cpu_capability() != "DEFAULT":
        yield samples()[3], [4, 29], InterpolationMode.BILINEAR, None, False


TARGETS = [
    image_target("resize", f"{V1}:resize", resize_v1, lambda: [(*case, True) for case in _cases()], variants=_VARIANTS),
    image_target(
        "resize",
        f"{V2}._geometry:resize_image",
        resize_v2,
        _v2_checks,
        variants=_VARIANTS,
        helpers={
            "_check_interpolation": "interpolation",
            "_compute_resized_output_size": "canvas_size size max_size",
            "_do_native_uint8_resize_on_cpu": "interpolation",
        },
    ),
]

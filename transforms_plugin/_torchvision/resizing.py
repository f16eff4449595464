"""Resizing tensors: images, videos and masks."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode

from visionops._core.limits import MAX_SIDE
from visionops._core.types import FLOAT32, FLOAT64, UINT8, Array, Size
from visionops._core.views import View
from visionops._filters import engine
from visionops._filters.engine import BILINEAR_FUSINGS, BilinearFusing
from visionops._kernels.filter import enums

from .._shared.guard import Floor, any_image, applies_floors, numeric_image
from .._shared.layouts import Layout, elementwise, layout_of
from .._shared.places import Function
from .._shared.plans import Answer, Decline, ImagePlan, unusual
from .._shared.self_check import IS_ARM, tensor_pattern
from .._shared.targets import Target
from .images import (
    IMAGE_OPS,
    MANY_CHANNELS,
    TINY,
    UNUSUAL_STRIDES,
    V1,
    V2_GEOMETRY,
    batch_of_one,
    has_many_interleaved_channels,
    keeps_order_or_splits,
    samples,
)

_KERNELS = {"bilinear": enums.TRIANGLE_KERNEL, "bicubic": enums.CUBIC_KERNEL}
_NAMES_OF_BILINEAR = (InterpolationMode.BILINEAR, "bilinear", 2)  # the last is Pillow's
_NEAREST = ("nearest", "nearest-exact")
LONGEST_SMALL_RESULT = 128  # its height and width together
_MOST_CORNER_CHANNELS = 3 if IS_ARM else 7  # a vector of them is summed in another order
_ROUNDED_DTYPES = {np.dtype(name) for name in ("uint8", "int8", "int16", "int32", "int64")}


class Variant(NamedTuple):
    fuses: bool  # the steps of torch's weights
    summing: enums.Summing
    ignores_lone_stride: bool  # its uint8 filters keep a batch of one channels-last whatever its stride, as in 2.16


_SUMMINGS = (enums.FUSED_REMAINDER, enums.FUSED_SUMS, enums.UNFUSED_SUMS)
_VARIANTS = [Variant(*each) for each in itertools.product([True, False], _SUMMINGS, [False, True])]


@dataclass(slots=True)
class NearestPlan(ImagePlan):
    rows: np.ndarray  # the image's row for each of the result's
    cols: np.ndarray


@dataclass(slots=True)
class FilterPlan(ImagePlan):
    kernel: enums.Kernel
    antialias: bool
    in_floats: bool
    result_ignoring_lone_stride: Layout


@dataclass(slots=True)
class BilinearPlan(ImagePlan):
    """Without antialiasing, and in floats."""

    by_corners: bool  # which of its two kernels torch takes


Planned = NearestPlan | FilterPlan | BilinearPlan | Answer | Decline


@functools.lru_cache(maxsize=64)
def _nearest(inputs: int, outputs: int, mode: str) -> np.ndarray | None:
    """Return the source index of each output, or None if it depends on which of its kernels torch takes."""
    with np.errstate(all="ignore"):
        places, step = np.arange(outputs, dtype=np.float32), np.float32(inputs) / np.float32(outputs)
    if mode == "nearest":
        return np.minimum((places * step).astype(np.int64), inputs - 1)
    # One kernel truncates a product. The other takes a half from it, perhaps in the same step, and adds it back.
    products, half = np.arange(0.5, outputs) * float(step), np.float32(0.5)
    rounded = products.astype(np.float32)
    ways = np.array([rounded, rounded - half + half, (products - 0.5).astype(np.float32) + half], np.int64)
    return np.minimum(ways[0], inputs - 1) if (ways == ways[0]).all() else None


def _image(value: object, mode: object) -> View | Decline:
    """Return a view of an image that this interpolation takes. Nearest only copies, so it takes most dtypes."""
    if mode not in _NEAREST:
        return numeric_image(value) if mode in _KERNELS else Decline("unsupported interpolation")
    image = any_image(value)
    if isinstance(image, Decline):
        return image
    if image.dtype is FLOAT64:  # some of torch's kernels then find their pixels in doubles
        return Decline("float64")
    if has_many_interleaved_channels(image) and applies_floors():
        return MANY_CHANNELS
    return image


def _is_size(size: Any) -> bool:
    if type(size) not in (list, tuple) or len(size) != 2:
        return False
    height, width = size
    return type(height) is int and type(width) is int and 0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE


def _plan_bilinear(image: View, floats: Layout, result: Layout, size: Size) -> BilinearPlan | Decline:
    """Follow torch's choice between weighing four corners at once, and going across and then down."""
    channels = image.shape[-3]
    by_corners = (
        sum(size) <= LONGEST_SMALL_RESULT
        or (channels > 3 and floats.is_channels_last_contiguous())
        or (channels == 3 and torch.get_num_threads() == 1)
    )
    if by_corners and channels > _MOST_CORNER_CHANNELS:
        return Decline("many channels, without antialiasing")
    if image.dtype is FLOAT32 and has_many_interleaved_channels(image, 3) and applies_floors():
        return MANY_CHANNELS
    return BilinearPlan(image, result, by_corners)


def _plan(image: View, floats: Layout | None, result: Layout, size: Size, mode: str, antialias: object) -> Planned:
    """Finish any resize's plan.

    `floats` is the batch that stock casts the image to, or None if it resizes the bytes themselves.
    """
    if not keeps_order_or_splits(image, result):
        return UNUSUAL_STRIDES
    if mode in _NEAREST:
        rows, cols = _nearest(image.shape[-2], size[0], mode), _nearest(image.shape[-1], size[1], mode)
        if rows is None or cols is None:
            return Decline("a tie that torch's kernels decide in different ways")
        return NearestPlan(image, result, rows, cols)
    if antialias is not None and not isinstance(antialias, bool):
        return unusual("antialias")
    if not antialias and mode == "bicubic":
        return Decline("bicubic without antialiasing")
    if size[1] == 1:
        return Decline("one pixel wide")  # torch takes another way, with other results
    if not antialias and floats is not None:
        return _plan_bilinear(image, floats, result, size)
    return FilterPlan(image, result, _KERNELS[mode], bool(antialias), floats is not None, result)


def _layout_v1(image: Layout, floats: Layout, size: Size, mode: str) -> Layout:
    result = floats.resampled(*size)
    if mode == "bicubic" and image.dtype is UINT8:
        result = elementwise(result)  # the clamp
    if image.ndim == 3:
        result = result.select(0)
    if image.dtype in _ROUNDED_DTYPES:
        result = elementwise(result)
    return result.to(image.dtype)


def plan_v1(value: Tensor, size: Any, mode: str, antialias: bool | None) -> Planned:
    image = _image(value, mode)
    if isinstance(image, Decline):
        return image
    if len(image.shape) > 4:
        return Decline("unsupported number of dimensions")
    if not _is_size(size) or tuple(size) == image.shape[-2:]:
        return unusual("size")
    layout = layout_of(image)
    floats = (layout.unsqueeze(0) if layout.ndim == 3 else layout).to(FLOAT32)
    return _plan(image, floats, _layout_v1(layout, floats, size, mode), size, mode, antialias)


def _with_mended_stride(batch: Layout) -> Layout:
    """Give a batch of one the stride that shows torch whether it is channels-last."""
    _, channels, height, width = batch.shape
    return batch.with_stride(0, max(batch.strides[2] * height, channels * height * width))


def plan_v2(value: Tensor, size: Any, interpolation: Any, max_size: int | None, antialias: bool | None) -> Planned:
    interpolation = V2_GEOMETRY._check_interpolation(interpolation)
    mode = interpolation.value
    image = _image(value, mode)
    if isinstance(image, Decline):
        return image
    size = V2_GEOMETRY._compute_resized_output_size(image.shape[-2:], size, max_size)
    if not _is_size(size):
        return unusual("size")
    if tuple(size) == image.shape[-2:]:
        return Answer(value)

    in_bytes = image.dtype is UINT8 and (mode in _NEAREST or V2_GEOMETRY._do_native_uint8_resize_on_cpu(interpolation))
    batch, shape = layout_of(image).as_batch(), (*image.shape[:-2], *size)
    is_lone = batch.shape[0] == 1
    if is_lone and batch.is_channels_last_contiguous():
        batch = batch.with_stride(0, image.size)  # as v2 does
    floats = None if in_bytes else batch.to(FLOAT32)
    result = (floats or batch).resampled(*size).to(batch.dtype).reshape(shape)
    plan = _plan(image, floats, result, size, mode, antialias)
    if isinstance(plan, FilterPlan) and in_bytes and is_lone and image.has_whole_pixels():
        plan.result_ignoring_lone_stride = _with_mended_stride(batch).resampled(*size).reshape(shape)
    return plan


def run_bilinear(plan: BilinearPlan, fusing: BilinearFusing) -> Array:
    result = plan.result.allocate()
    engine.resize_bilinear_as_torch(plan.image, result, fusing, by_corners=plan.by_corners)
    return result.data


def result_of(plan: NearestPlan | FilterPlan, variant: Variant) -> Layout:
    if isinstance(plan, FilterPlan) and variant.ignores_lone_stride:
        return plan.result_ignoring_lone_stride
    return plan.result


def filter_into(target: View, plan: FilterPlan, variant: Variant, corner: tuple[int, int] = (0, 0)) -> None:
    """Write the part of the result whose top and left are `corner`."""
    *_, height, width = plan.result.shape
    engine.resize_as_torch(
        plan.image,
        target,
        plan.kernel,
        (height, width),
        corner,
        antialias=plan.antialias,
        in_floats=plan.in_floats,
        fuses=variant.fuses,
        summing=variant.summing,
    )


def run(plan: NearestPlan | FilterPlan | BilinearPlan, variant: Variant) -> Array | Decline:
    if isinstance(plan, BilinearPlan):  # v2's bytes on a CPU for which torch has no kernel in bytes
        return Decline("bytes without antialiasing")
    result = result_of(plan, variant).allocate()
    if isinstance(plan, NearestPlan):
        engine.pick(plan.image, result, channels_last=False, rows=plan.rows, cols=plan.cols)
    else:
        filter_into(result, plan, variant)
    return result.data


def _cases() -> Iterator[tuple[Tensor, list[int], str]]:
    interleaved, planar, interleaved_bytes, _ = samples()
    for mode in (*_KERNELS, "nearest"):  # the layout of a crop's result differs between releases
        yield interleaved_bytes[:, 1:9, 2:], [5, 7], mode
    yield interleaved[0, :, 1:9, 2:], [5, 7], "bilinear"
    yield interleaved, [4, 17], "bicubic"
    yield planar, [11, 5], "bilinear"
    yield batch_of_one(interleaved_bytes), [5, 7], "bilinear"
    yield tensor_pattern(1, 37, 41), [7, 9], "bicubic"
    for mode in (*_KERNELS, *_NEAREST):
        yield interleaved_bytes, [7, 17], mode
        yield tensor_pattern(1, 37, 41, dtype="uint8"), [39, 9], mode


def _v1_checks() -> Iterator[tuple[object, ...]]:
    return ((image, size, mode, True) for image, size, mode in _cases())


def _v2_checks() -> Iterator[tuple[object, ...]]:
    yield from ((image, size, InterpolationMode(mode), None, True) for image, size, mode in _cases())
    if V2_GEOMETRY._do_native_uint8_resize_on_cpu(InterpolationMode.BILINEAR):
        yield samples()[3], [4, 29], InterpolationMode.BILINEAR, None, False


_V1_PLACE = Function(V1, "resize(img, size, interpolation, antialias)", floor=Floor(TINY))
_V2_PLACE = Function(
    V2_GEOMETRY,
    "resize_image(image, size, interpolation, max_size, antialias)",
    helpers=[
        "_check_interpolation(interpolation)",
        "_compute_resized_output_size(canvas_size, size, max_size)",
        "_do_native_uint8_resize_on_cpu(interpolation)",
    ],
    floor=Floor(TINY),
)


def _bilinear_cases() -> Iterator[tuple[Tensor, list[int]]]:
    """List a case for each reason that torch has to take each of its kernels."""
    interleaved, planar, _, _ = samples()
    wide = tensor_pattern(1, 9, 11, _MOST_CORNER_CHANNELS).permute(0, 3, 1, 2)
    for image in (interleaved, planar, planar[:2], wide, wide.contiguous()):
        yield image, [7, 121]
        yield image, [7, 122]


def _v1_bilinear_checks() -> Iterator[tuple[object, ...]]:
    yield from ((image, size, "bilinear", False) for image, size in _bilinear_cases())
    yield samples()[3], [18, 42], "bilinear", False


def _v2_bilinear_checks() -> Iterator[tuple[object, ...]]:
    return ((image, size, InterpolationMode.BILINEAR, None, False) for image, size in _bilinear_cases())


def _is_plain_bilinear(interpolation: object, antialias: object) -> bool:
    if antialias is not None and antialias is not False:
        return False
    return isinstance(interpolation, (InterpolationMode, str, int)) and interpolation in _NAMES_OF_BILINEAR


def _is_bilinear_v1(image: object, size: object, interpolation: object, antialias: object) -> bool:
    return _is_plain_bilinear(interpolation, antialias)


def _is_bilinear_v2(image: object, size: object, interpolation: object, max_size: object, antialias: object) -> bool:
    return _is_plain_bilinear(interpolation, antialias) and getattr(image, "dtype", None) is not torch.uint8


# Bilinear without antialiasing has kernels of its own in torch, and so a self-check of its own.
_target = functools.partial(Target, "resize", library=IMAGE_OPS)
V1_RESIZE = _target(_V1_PLACE, plan_v1, run, _v1_checks, _VARIANTS)
V2_RESIZE = _target(_V2_PLACE, plan_v2, run, _v2_checks, _VARIANTS)
TARGETS = [
    V1_RESIZE,
    _target(_V1_PLACE, plan_v1, run_bilinear, _v1_bilinear_checks, BILINEAR_FUSINGS, when=_is_bilinear_v1),
    V2_RESIZE,
    _target(_V2_PLACE, plan_v2, run_bilinear, _v2_bilinear_checks, BILINEAR_FUSINGS, when=_is_bilinear_v2),
]

"""Changes of dtype, and normalisation."""

import functools
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from visionops._core.types import FLOAT32, UINT8, Array
from visionops._core.views import View
from visionops._kernels.pixel.enums import PRODUCT, QUOTIENT, ElementOp
from visionops._pixels import engine

from .._shared.guard import Floor, dense_tensor, numeric_image
from .._shared.layouts import SCALAR, Layout, contiguous, elementwise, layout_of
from .._shared.places import Function
from .._shared.plans import NO_GAIN, Decline, ImagePlan, unusual
from .._shared.targets import Target
from .images import (
    IMAGE_OPS,
    MANY_CHANNELS,
    UNUSUAL_STRIDES,
    V1,
    V2_MISC,
    batch_of_one,
    has_many_interleaved_channels,
    keeps_order,
    pair,
    samples,
)

TO_BYTES = pair(0, 255 + 1.0 - 1e-3)
TO_FLOATS = pair(0, 1.0 / 255)

_BY_255 = pair(0, 255)
_OTHER = {torch.uint8: torch.float32, torch.float32: torch.uint8}
# torch scales a smaller image near the speed of a copy. v2 scales bytes in place, which costs little in the cache.
_V1_FLOOR = Floor(2**14, spares_small_planes=True)
_V2_FLOOR = Floor(2**14, of_bytes=2**18, spares_small_planes=True)
_NORMALIZE_FLOOR = Floor(spares_small_planes=True)


@dataclass(slots=True)
class ElementsPlan(ImagePlan):
    op: ElementOp
    numbers: bytes
    is_in_place: bool = False


def _planned(image: View, result: Layout, op: ElementOp, numbers: bytes) -> ElementsPlan | Decline:
    return ElementsPlan(image, result, op, numbers) if keeps_order(image, result) else UNUSUAL_STRIDES


def run(plan: ElementsPlan, variant: None) -> Array:
    result = plan.image if plan.is_in_place else plan.result.allocate()
    engine.map_elements(plan.op, plan.image, result, plan.numbers, clamps=False)
    if plan.is_in_place:
        changed: Any = result.data
        torch.autograd.graph.increment_version((changed, changed))  # stock takes two steps
    return result.data


def _convertible(value: object, dtype: object) -> View | Decline:
    """Return a view of an image that is worth scaling from uint8 to float32, or back."""
    tensor = dense_tensor(value)
    if tensor is None or tensor.dtype is dtype:
        return NO_GAIN
    if _OTHER.get(tensor.dtype) is not dtype:
        return Decline("unsupported dtype")
    return numeric_image(value)


def _plan_to_bytes(image: View) -> ElementsPlan | Decline:
    return _planned(image, elementwise(layout_of(image), SCALAR).to(UINT8), PRODUCT, TO_BYTES)


def plan_conversion_v1(value: Tensor, dtype: torch.dtype) -> ElementsPlan | Decline:
    image = _convertible(value, dtype)
    if isinstance(image, Decline):
        return image
    if image.dtype is FLOAT32:
        return _plan_to_bytes(image)
    return _planned(image, elementwise(layout_of(image).to(FLOAT32), SCALAR), QUOTIENT, _BY_255)


def plan_conversion_v2(value: Tensor, dtype: torch.dtype, scale: bool) -> ElementsPlan | Decline:
    if not scale:  # torch's plain cast is near the speed of a copy
        return NO_GAIN
    image = _convertible(value, dtype)
    if isinstance(image, Decline):
        return image
    if image.dtype is FLOAT32:
        return _plan_to_bytes(image)
    return _planned(image, layout_of(image).to(FLOAT32), PRODUCT, TO_FLOATS)


def _listed(values: Any) -> tuple[float, ...] | None:
    """Return a mean or a deviation as a tuple, or None if it is not plain numbers. timm passes tensors."""
    if type(values) is Tensor:
        is_plain = values.ndim == 1 and values.is_cpu and values.is_floating_point() and not values.requires_grad
        return tuple(values.tolist()) if is_plain and values.stride() == (1,) else None
    numbers = tuple(values) if type(values) in (list, tuple) else (values,)
    for number in numbers:
        if not isinstance(number, (float, int)):
            return None
    return numbers


@functools.lru_cache(maxsize=64)
def _packed(means: tuple[float, ...], deviations: tuple[float, ...], channels: int) -> bytes | Decline:
    """Pack a pair of floats for each channel, or one pair for all."""
    if len(means) not in (1, channels) or not all(abs(mean) < 2**24 for mean in means):
        return unusual("mean")
    if len(deviations) not in (1, channels) or not all(1e-30 < abs(deviation) < 2**24 for deviation in deviations):
        return unusual("std")
    count = max(len(means), len(deviations))
    return b"".join(
        struct.pack("2f", means[channel % len(means)], deviations[channel % len(deviations)])
        for channel in range(count)
    )


def plan_normalize(value: Tensor, mean: Any, std: Any, inplace: bool, *, clones: bool) -> ElementsPlan | Decline:
    """Plan a normalisation. v1 `clones` the image and changes that, where v2's result comes from the subtraction."""
    image = numeric_image(value)
    if isinstance(image, Decline):
        return image
    if image.dtype is not FLOAT32:
        return Decline("unsupported dtype")
    if has_many_interleaved_channels(image):
        return MANY_CHANNELS
    means, deviations = _listed(mean), _listed(std)
    if means is None or deviations is None:
        return unusual("mean" if means is None else "std")
    # The cache cannot tell -0 from 0, and subtracting them differs.
    numbers = (_packed.__wrapped__ if 0 in means else _packed)(means, deviations, image.shape[-3])
    if isinstance(numbers, Decline):
        return numbers
    if inplace:
        is_frozen = value.is_inference() and not torch.is_inference_mode_enabled()
        if is_frozen or value.requires_grad or 0 in image.strides:
            return Decline("cannot be changed in place")
        return ElementsPlan(image, layout_of(image), QUOTIENT, numbers, is_in_place=True)
    if clones:
        return _planned(image, layout_of(image).clone(), QUOTIENT, numbers)
    subtracted = SCALAR if isinstance(mean, (float, int)) else contiguous((len(means), 1, 1), FLOAT32)
    return _planned(image, elementwise(layout_of(image), subtracted), QUOTIENT, numbers)


def _conversion_checks(*rest: object) -> Iterator[tuple[object, ...]]:
    _, planar, interleaved_bytes, planar_bytes = samples()
    for image in (planar, batch_of_one(planar), interleaved_bytes, planar_bytes, batch_of_one(planar_bytes)):
        yield image, _OTHER[image.dtype], *rest


def _normalize_checks() -> Iterator[tuple[object, ...]]:
    interleaved, planar, _, _ = samples()
    for image in (interleaved, planar, batch_of_one(planar)):
        yield image, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225], False


_V1_CONVERT = Function(V1, "convert_image_dtype(image, dtype)", floor=_V1_FLOOR)
_V2_CONVERT = Function(V2_MISC, "to_dtype_image(image, dtype, scale)", floor=_V2_FLOOR)
_V1_NORMALIZE = Function(V1, "normalize(tensor, mean, std, inplace)", floor=_NORMALIZE_FLOOR)
_V2_NORMALIZE = Function(V2_MISC, "normalize_image(image, mean, std, inplace)", floor=_NORMALIZE_FLOOR)
_target = functools.partial(Target, library=IMAGE_OPS)
TARGETS = [
    _target("to_dtype", _V1_CONVERT, plan_conversion_v1, run, _conversion_checks),
    _target("to_dtype", _V2_CONVERT, plan_conversion_v2, run, lambda: _conversion_checks(True)),
    _target("normalize", _V1_NORMALIZE, functools.partial(plan_normalize, clones=True), run, _normalize_checks),
    _target("normalize", _V2_NORMALIZE, functools.partial(plan_normalize, clones=False), run, _normalize_checks),
]

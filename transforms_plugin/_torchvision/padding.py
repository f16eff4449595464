"""Padding, where torch's is far from the speed of a copy. Its flips are near that speed in every layout."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from visionops._core.limits import MAX_SIDE
from visionops._core.types import FLOAT32, FLOAT64, Array
from visionops._core.views import View
from visionops._filters import engine

from .._shared.guard import Floor, any_image, dense_tensor
from .._shared.layouts import SCALAR, Layout, elementwise, layout_of
from .._shared.places import Function
from .._shared.plans import NO_GAIN, Decline, ImagePlan, unusual
from .._shared.targets import Target
from .images import IMAGE_OPS, UNUSUAL_STRIDES, V1, V2_GEOMETRY, batch_of_one, keeps_order_or_splits, samples

_REACHES = {"edge": MAX_SIDE, "reflect": -1, "symmetric": 0}  # how far past a side's length each mode may pad
_SPLIT_BYTES_FLOOR = Floor(2**15)  # of an interleaved image that takes a constant border


@dataclass(slots=True)
class PadPlan(ImagePlan):
    padding: Sequence[int]  # left, right, top and bottom
    mode: str
    fill: float


def _slowly_padded(value: object, mode: object) -> View | Decline:
    """Return a view of an image on which torch is slow: it casts to floats, makes planes of pixels, or indexes."""
    tensor = dense_tensor(value)
    if tensor is None or tensor.ndim < 3:
        return NO_GAIN
    if mode == "constant":  # torch splits elements that are wider than a byte as quickly as we do
        is_split_into_planes = tensor.ndim == 3 and tensor.stride(-1) > 1
        is_slow = is_split_into_planes and tensor.itemsize == 1 and not _SPLIT_BYTES_FLOOR.excludes(tensor.numel())
    else:
        is_slow = mode == "symmetric" or not tensor.is_floating_point()
    return any_image(value) if is_slow else NO_GAIN


def _check(image: View, padding: Sequence[int], fill: object, mode: str) -> Decline | None:
    (left, right, top, bottom), (height, width) = padding, image.shape[-2:]
    if not all(type(amount) is int and 0 <= amount <= MAX_SIDE for amount in padding) or not any(padding):
        return unusual("padding")
    if mode == "constant":
        return None if isinstance(fill, (int, float)) else unusual("fill")
    if mode not in _REACHES:
        return unusual("padding_mode")
    if max(max(left, right) - width, max(top, bottom) - height) > _REACHES[mode]:
        return unusual("padding")
    return None


def padded_layout(image: Layout, padding: Sequence[int], mode: str, *, casts: bool) -> Layout:
    """Give the layout of stock's padding of [C, H, W] or [N, C, H, W]. It `casts` some dtypes to float32 and back."""
    (left, right, top, bottom), (height, width) = padding, image.shape[-2:]
    height, width = top + height + bottom, left + width + right
    if mode == "symmetric":  # it indexes the rows and columns, so only the other axes have an order
        planes = image.narrow(-2, height).narrow(-1, width).with_stride(-2, 0).with_stride(-1, 0)
        return elementwise(planes, SCALAR)
    batch = image.unsqueeze(0) if image.ndim == 3 else image
    if casts and mode != "constant":
        batch = batch.to(FLOAT32)
    result = batch.resampled(height, width)
    return (result.select(0) if image.ndim == 3 else result).to(image.dtype)


def _planned(image: View, result: Layout, padding: Sequence[int], mode: str, fill: Any) -> PadPlan | Decline:
    return PadPlan(image, result, padding, mode, fill) if keeps_order_or_splits(image, result) else UNUSUAL_STRIDES


def plan_v1(value: Tensor, padding: Any, fill: Any, mode: str) -> PadPlan | Decline:
    image = _slowly_padded(value, mode)
    if isinstance(image, Decline):
        return image
    if len(image.shape) > 4:
        return Decline("unsupported number of dimensions")
    if type(padding) is not int and not (type(padding) in (list, tuple) and len(padding) in (1, 2, 4)):
        return unusual("padding")
    fill = 0 if fill is None else fill
    if not isinstance(fill, (int, float)):
        return unusual("fill")
    amounts = V1._parse_pad_padding(padding)
    decline = _check(image, amounts, fill, mode)
    if decline is not None:
        return decline
    casts = image.dtype is not FLOAT32 and image.dtype is not FLOAT64
    return _planned(image, padded_layout(layout_of(image), amounts, mode, casts=casts), amounts, mode, fill)


def plan_v2(value: Tensor, amounts: list[int], fill: Any, mode: str) -> PadPlan | Decline:
    image = _slowly_padded(value, mode)
    if isinstance(image, Decline):
        return image
    decline = _check(image, amounts, fill, mode)
    if decline is not None:
        return decline
    batch = padded_layout(layout_of(image).as_batch(), amounts, mode, casts=not image.is_float)
    return _planned(image, batch.reshape((*image.shape[:-2], *batch.shape[-2:])), amounts, mode, fill)


@functools.lru_cache(maxsize=64)
def _indices(side: int, before: int, after: int, mode: str) -> np.ndarray:
    """Return the index in the image of each row or column of the result."""
    return np.pad(np.arange(side, dtype=np.int64), (before, after), mode)  # type: ignore[call-overload]


def run(plan: PadPlan, variant: None) -> Array:
    (left, right, top, bottom), (height, width) = plan.padding, plan.image.shape[-2:]
    result = written = plan.result.allocate()
    if plan.mode == "constant":
        filled: Any = result.data
        written = View(filled.fill_(float(plan.fill))[..., top : top + height, left : left + width])
        rows, cols = _indices(height, 0, 0, "edge"), _indices(width, 0, 0, "edge")
    else:
        rows, cols = _indices(height, top, bottom, plan.mode), _indices(width, left, right, plan.mode)
    engine.pick(plan.image, written, channels_last=False, rows=rows, cols=cols)
    return result.data


def _checks() -> Iterator[tuple[object, ...]]:
    _, _, interleaved, planar = samples()
    yield interleaved, [1, 2, 3, 4], 7, "constant"
    for mode in _REACHES:
        for image in (interleaved, planar, batch_of_one(planar)):
            yield image, [1, 2, 3, 4], 7, mode


_FLOOR = Floor(4096, of_bytes=2048)
_V1_PAD = Function(V1, "pad(img, padding, fill, padding_mode)", helpers=["_parse_pad_padding(padding)"], floor=_FLOOR)
_V2_PAD = Function(V2_GEOMETRY, "_pad_with_scalar_fill(image, torch_padding, fill, padding_mode)", floor=_FLOOR)
TARGETS = [
    Target("pad", _V1_PAD, plan_v1, run, _checks, library=IMAGE_OPS),
    Target("pad", _V2_PAD, plan_v2, run, _checks, library=IMAGE_OPS),
]

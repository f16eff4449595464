"""The layout that stock's result has after each kind of step."""

from typing import Any

import numpy as np
from torchvision import transforms as v1
from torchvision.transforms import v2

from visionops._core.types import FLOAT32, UINT8
from visionops.transforms._steps import CASTS, NORMALIZERS, TO_UNIT_TENSOR

from .._shared.layouts import SCALAR, Layout, contiguous, elementwise, ordered
from .._torchvision.padding import padded_layout


def can_allocate(layout: Layout) -> bool:
    return layout.is_contiguous() or layout.is_interleaved()


def padded(layout: Layout, padding: Any, mode: str, *, is_v2: bool) -> Layout:
    left, top, right, bottom = padding
    amounts, casts = (left, right, top, bottom), layout.dtype is UINT8
    if not is_v2:
        return padded_layout(layout, amounts, mode, casts=casts)
    batch = padded_layout(layout.as_batch(), amounts, mode, casts=casts)
    return batch.reshape((*layout.shape[:-2], *batch.shape[-2:]))


def _as_tensor(step: Any, original: Any, shape: tuple[int, int, int]) -> Layout | None:
    """Give the layout of a PIL image or an array as a tensor, or None if that is a view of the array."""
    permuted = ordered(shape, UINT8, (1, 2, 0))
    is_array = type(original) is np.ndarray
    if is_array:
        down, across, channel = np.atleast_3d(original).strides
        permuted = permuted.with_stride(0, channel).with_stride(1, down).with_stride(2, across)
    if type(step) in TO_UNIT_TENSOR:
        return elementwise(permuted.contiguous().to(FLOAT32), SCALAR)
    if not is_array:
        return permuted
    return None if permuted.is_contiguous() else permuted.contiguous()


def converted(step: Any, layout: Layout | None, original: Any, shape: tuple[int, int, int]) -> Layout | None:
    """Give the layout after a step that writes new levels to new memory. None if we cannot make such a tensor."""
    kind = type(step)
    if layout is None:
        return _as_tensor(step, original, shape)
    if kind is v1.Normalize:
        layout = layout.clone()
    elif kind is v2.Normalize:
        layout = elementwise(layout, contiguous((len(step.mean), 1, 1), FLOAT32))
    elif kind is v1.ConvertImageDtype:
        layout = elementwise(layout.to(FLOAT32), SCALAR)
    else:
        layout = layout.to(FLOAT32)
    return layout if can_allocate(layout) else None


def op_of(step: Any, kind: type) -> str:
    """Name the op that a step which copies an image of this type is counted as."""
    if type(step) in NORMALIZERS:
        return "normalize"
    if type(step) in CASTS:
        return "to_dtype"
    if type(step) in TO_UNIT_TENSOR:
        return "to_tensor"
    return "to_image" if kind is np.ndarray else "pil_to_tensor"

"""torch's dtypes, and new tensors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from . import recycling

_NAMES = ["bool", "float16", "float32", "float64"] + [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)]
_CPU = torch.device("cpu")

# For each dtype of real numbers, by torch's name or NumPy's: torch's dtype, NumPy's, the size, and NumPy's kind.
ELEMENTS: dict[object, tuple[torch.dtype, np.dtype | None, int, str | None]] = {
    dtype: (dtype, None, dtype.itemsize, None)
    for dtype in list(vars(torch).values())
    if type(dtype) is torch.dtype and dtype.is_floating_point
}
for _dtype in map(np.dtype, _NAMES):
    _twin = getattr(torch, _dtype.name)
    ELEMENTS[_twin] = ELEMENTS[_dtype] = _twin, _dtype, _dtype.itemsize, _dtype.kind


def empty(shape: tuple[int, ...], strides: Sequence[int] | None, dtype: torch.dtype, recyclable_bytes: int) -> Tensor:
    """Make an uninitialised tensor. Its strides must leave no gaps, and None means contiguous."""
    is_large = recycling.SMALLEST_BYTES <= recyclable_bytes <= recycling.LARGEST_BYTES
    try:
        if is_large and recycling.is_possible():
            tensor = recycling.empty(shape, dtype, recyclable_bytes)
            return tensor if strides is None else tensor.as_strided_(shape, strides)
        if strides is not None:
            return torch.empty_strided(shape, strides, dtype=dtype, device=_CPU)
        return torch.empty(*shape or [()], dtype=dtype, device=_CPU)  # separate integers are parsed more quickly
    except RuntimeError as error:
        raise MemoryError(f"cannot allocate a tensor of shape {shape} and dtype {dtype}") from error

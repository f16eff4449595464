"""torch's dtypes, and new tensors."""

import math

import numpy as np
import torch
from torch import Tensor

from . import recycling

_NAMES = ["bool", "float16", "float32", "float64"] + [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)]
_TORCH_DTYPES: dict[object, torch.dtype] = {np.dtype(name): getattr(torch, name) for name in _NAMES}
_CPU = torch.device("cpu")

# For each dtype of real numbers: NumPy's dtype, the size, and NumPy's kind. The first and last may be None.
ELEMENTS: dict[torch.dtype, tuple[np.dtype | None, int, str | None]] = {
    dtype: (None, dtype.itemsize, None)
    for dtype in vars(torch).values()
    if type(dtype) is torch.dtype and dtype.is_floating_point
} | {getattr(torch, name): (np.dtype(name), np.dtype(name).itemsize, np.dtype(name).kind) for name in _NAMES}


def empty(shape: tuple[int, ...], dtype: np.dtype | torch.dtype, recycles: bool) -> Tensor:
    if not isinstance(dtype, torch.dtype):
        dtype = _TORCH_DTYPES[dtype]
    size_bytes = math.prod(shape) * dtype.itemsize
    try:
        if recycles and recycling.SMALLEST_BYTES <= size_bytes <= recycling.LARGEST_BYTES and recycling.is_possible():
            return recycling.empty(shape, dtype, size_bytes)
        return torch.empty(shape, dtype=dtype, device=_CPU)
    except RuntimeError as error:
        raise MemoryError(f"cannot allocate a tensor of shape {shape} and dtype {dtype}") from error

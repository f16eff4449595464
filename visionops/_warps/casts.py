"""Brings a warp's samples back to a dtype that the kernel does not interpolate."""

import math

import numpy as np

from .._core.types import Array
from .._core.views import View, allocate
from .requests import Rounding


def integer_range(dtype: np.dtype) -> tuple[int, int]:
    if dtype.kind == "i":
        return -(1 << 8 * dtype.itemsize - 1), (1 << 8 * dtype.itemsize - 1) - 1
    return 0, 1 if dtype.kind == "b" else (1 << 8 * dtype.itemsize) - 1


def cast_back(result: View, image: View, rounding: Rounding) -> Array:
    """Cast float samples back to the image's dtype. It overwrites `result`."""
    dtype, samples = image.dtype, result.numpy()
    if dtype is None or dtype.kind == "f" or (rounding is Rounding.TORCH_V1 and dtype.kind == "b"):
        return result.converted(image.data.dtype).data
    np.rint(samples, out=samples)
    if rounding is not Rounding.SATURATING:
        return result.converted(dtype).data
    low, high = integer_range(dtype)
    ceiling = float(high) if float(high) == high else math.nextafter(high, 0)  # 2**63 - 1 is no double
    overflowed = samples > ceiling if ceiling != high else None
    whole = allocate(result.shape, dtype, tensor=result.is_tensor)
    whole.numpy()[...] = np.clip(samples, float(low), ceiling, out=samples)
    if overflowed is not None:
        whole.numpy()[overflowed] = high
    return whole.data

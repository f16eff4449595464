"""An image argument: its layout, its fill, and the dtypes that the kernels reach by conversion."""

import math
from typing import Any

import numpy as np

from . import _engine
from ._arrays import (
    FLOAT32,
    FLOAT64,
    UINT8,
    allocate,
    as_array,
    cast_like,
    check_output_shape,
    is_tensor,
    tensor_bridge,
)
from ._checks import choice, numbers

_LAYOUTS = {"chw": False, "hwc": True}


class Image:
    """A checked image of at least 3 dimensions."""

    __slots__ = ("array", "channels", "channels_last", "height", "is_plane", "leading", "tensor", "width")

    def __init__(self, image: Any, layout: str | None) -> None:
        self.tensor = None
        if is_tensor(image):
            self.tensor = tensor_bridge().checked(image, "image")
            array = tensor_bridge().bits(self.tensor)
        else:
            array = as_array(image, "image")
        if array.ndim < 2:
            raise ValueError(f"image must have at least 2 dimensions, not shape {array.shape}")

        channels_last = self.tensor is None if layout is None else choice(layout, "layout", _LAYOUTS)
        self.is_plane = array.ndim == 2
        if self.is_plane:
            array, channels_last = array[None], False
        first, middle, last = array.shape[-3:]
        self.channels, self.height, self.width = (last, first, middle) if channels_last else (first, middle, last)
        if layout is None and self.channels > 4 and (first if channels_last else last) <= 4:
            assumed, likely = ("HWC", "CHW") if channels_last else ("CHW", "HWC")
            raise ValueError(
                f"image of shape {array.shape} would have {self.channels} channels: "
                f'pass layout="{likely}", or layout="{assumed}" if that is meant'
            )
        _engine.check_sides((self.height, self.width), "image")
        self.array, self.channels_last, self.leading = array, channels_last, array.shape[:-3]

    def resampled(self, maps: _engine.Maps, size: tuple[int, int], interpolation: Any, fill: Any, border: Any) -> Any:
        taps = choice(interpolation, "interpolation", _engine.INTERPOLATIONS)
        border = choice(border, "border", _engine.BORDERS)
        _engine.check_sides(size, "the output")
        shape = (*self.leading, *size, self.channels) if self.channels_last else (*self.leading, self.channels, *size)
        if not self.array.size and all(shape):
            raise ValueError("image has no pixels")

        tensor, source = self.tensor, self.array
        as_bits = tensor is not None and tensor.dtype not in tensor_bridge().NUMPY_DTYPES
        dtype = FLOAT32 if as_bits else source.dtype
        if taps != _engine.NEAREST and (as_bits or dtype not in (UINT8, FLOAT32, FLOAT64)):
            check_output_shape(shape)
            source = tensor_bridge().values(tensor).reshape(source.shape) if as_bits else source
            source = source.astype(FLOAT32 if dtype.itemsize <= 2 or as_bits else FLOAT64, copy=False)

        result, target = allocate(shape[1:] if self.is_plane else shape, source.dtype, tensor is not None)
        if fill is None:
            fill = bytes(self.channels * source.itemsize) if taps == _engine.NEAREST else None
        else:
            fill = fill_elements(fill, dtype, self.channels)
            if taps != _engine.NEAREST:
                fill = fill.astype(FLOAT64)
            elif as_bits:
                fill = tensor_bridge().bits(tensor.new_tensor(fill))  # type: ignore[union-attr]
        _engine.resample(
            source, target[None] if self.is_plane else target, self.channels_last, maps, taps, border, fill
        )

        if source is self.array:
            return result.view(tensor.dtype) if as_bits else result  # type: ignore[union-attr]
        if dtype.kind == "f":
            return cast_like(result, self.array if tensor is None else tensor)
        result, whole = allocate(target.shape, dtype, tensor is not None)
        round_into(whole, target)
        return result


def _integer_range(dtype: np.dtype) -> tuple[int, int]:
    if dtype.kind == "i":
        return -(1 << 8 * dtype.itemsize - 1), (1 << 8 * dtype.itemsize - 1) - 1
    return 0, 1 if dtype.kind == "b" else (1 << 8 * dtype.itemsize) - 1


def round_into(target: np.ndarray, samples: np.ndarray) -> None:
    """Round and saturate. Overwrites samples."""
    low, high = _integer_range(target.dtype)
    ceiling = float(high) if float(high) == high else math.nextafter(high, 0)  # 2**63 - 1 is no double
    overflowed = samples > ceiling if ceiling != high else None
    target[...] = np.clip(np.rint(samples, out=samples), float(low), ceiling, out=samples)
    if overflowed is not None:
        target[overflowed] = high


def fill_elements(fill: Any, dtype: np.dtype, channels: int) -> np.ndarray:
    """One value per channel, in the image's dtype."""
    values = list(fill) if isinstance(fill, (list, tuple)) else [fill]
    if not all(type(value) in (int, float) for value in values):
        array = numbers(fill, "fill")
        if array.ndim > 1:
            raise ValueError(f"fill must be one number or one per channel, not shape {array.shape}")
        values = array.ravel().tolist()
    if len(values) not in (1, channels):
        raise ValueError(f"fill has {len(values)} values, but the image has {channels} channels")

    if dtype.kind == "f":
        largest = float(np.finfo(dtype).max)
        fits = [not largest < abs(value) < math.inf for value in values]
    else:
        low, high = _integer_range(dtype)
        fits = [low <= value <= high for value in values]
    if not all(fits):
        raise ValueError(f"fill {values[fits.index(False)]} does not fit the image's dtype, {dtype}")
    if dtype.kind != "f":
        values = [round(value) for value in values]
    return np.array(values * channels if len(values) == 1 else values, dtype)

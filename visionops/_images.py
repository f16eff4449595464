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
    empty,
    is_tensor,
    tensor_bridge,
)
from ._checks import choice, numbers

_LAYOUTS = {"chw": False, "hwc": True}
_COMPUTED = (UINT8, FLOAT32, FLOAT64)  # what the kernel interpolates


class Image:
    """A checked array or tensor of at least 3 dimensions. dtype is None for the floats that NumPy lacks."""

    __slots__ = ("channels", "channels_last", "data", "dtype", "height", "is_plane", "is_tensor", "leading", "width")

    def __init__(self, image: Any, layout: str | None) -> None:
        self.is_tensor = not isinstance(image, np.ndarray) and is_tensor(image)
        if self.is_tensor:
            bridge = tensor_bridge()
            data = bridge.checked(image, "image")
            shape, self.dtype = tuple(data.shape), bridge.NUMPY_DTYPES.get(data.dtype)
        else:
            data = as_array(image, "image")
            shape, self.dtype = data.shape, data.dtype
        if len(shape) < 2:
            raise ValueError(f"image must have at least 2 dimensions, not shape {shape}")

        channels_last = not self.is_tensor if layout is None else choice(layout, "layout", _LAYOUTS)
        self.is_plane = len(shape) == 2
        if self.is_plane:
            data, shape, channels_last = data[None], (1, *shape), False
        first, middle, last = shape[-3:]
        self.channels, self.height, self.width = (last, first, middle) if channels_last else (first, middle, last)
        if layout is None and self.channels > 4 and (first if channels_last else last) <= 4:
            assumed, likely = ("HWC", "CHW") if channels_last else ("CHW", "HWC")
            raise ValueError(
                f"image of shape {shape} would have {self.channels} channels: "
                f'pass layout="{likely}", or layout="{assumed}" if that is meant'
            )
        _engine.check_sides(self.height, self.width, "image")
        self.data, self.channels_last, self.leading = data, channels_last, shape[:-3]

    def resampled(self, maps: _engine.Maps, size: tuple[int, int], interpolation: Any, fill: Any, border: Any) -> Any:
        taps = choice(interpolation, "interpolation", _engine.INTERPOLATIONS)
        border = choice(border, "border", _engine.BORDERS)
        _engine.check_sides(*size, "the output")
        shape = (*self.leading, *size, self.channels) if self.channels_last else (*self.leading, self.channels, *size)
        if not (self.height and self.width) and all(shape):
            raise ValueError("image has no pixels")
        if self.is_plane:
            shape = size

        source = self.data
        if taps == _engine.NEAREST:
            fill = bytes(self.channels * source.itemsize) if fill is None else self._fill_bits(fill)
        else:
            if fill is not None:
                fill = fill_elements(fill, FLOAT32 if self.dtype is None else self.dtype, self.channels).astype(FLOAT64)
            if self.dtype is None or self.dtype not in _COMPUTED:
                check_output_shape(shape)
                source = self._as_floats()

        if self.dtype is None and source is self.data:
            result = tensor_bridge().empty(shape, source.dtype)
        else:
            result = empty(shape, self.dtype if source is self.data else source.dtype, self.is_tensor)
        target = result[None] if self.is_plane else result
        _engine.resample(source, target, self.channels_last, maps, taps, border, fill)

        if source is self.data:
            return result
        if self.dtype is None or self.dtype.kind == "f":
            return cast_like(result, self.data)
        samples = tensor_bridge().view(result, writable=True) if self.is_tensor else result
        result, whole = allocate(shape, self.dtype, self.is_tensor)
        round_into(whole, samples)
        return result

    def _fill_bits(self, fill: Any) -> np.ndarray:
        if self.dtype is None:
            return tensor_bridge().bits(self.data.new_tensor(fill_elements(fill, FLOAT32, self.channels)))
        return fill_elements(fill, self.dtype, self.channels)

    def _as_floats(self) -> np.ndarray:
        array = tensor_bridge().values(self.data) if self.is_tensor else self.data
        return array.astype(FLOAT32 if self.data.itemsize <= 2 else FLOAT64, copy=False)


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

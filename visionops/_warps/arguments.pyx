"""Checks the arguments of the public warps, and makes a Request of them. Plain Python numbers never meet NumPy."""

from visionops._core.images cimport Image
from visionops._warps.engine cimport matrices, resample

import itertools
import math
from collections import namedtuple

import numpy as np

from visionops._core.checks import choice, finite_numbers, numbers
from visionops._core.types import FLOAT32
from visionops._kernels.warp import enums
from visionops._warps.casts import integer_range
from visionops._warps.requests import Request

INTERPOLATIONS = {
    "nearest": enums.NEAREST,
    "nearest-exact": enums.NEAREST,
    "bilinear": enums.BILINEAR,
    "bicubic": enums.BICUBIC,
}
BORDERS = {
    "constant": enums.BORDER_CONSTANT,
    "replicate": enums.BORDER_REPLICATE,
    "reflect": enums.BORDER_REFLECT,
    "wrap": enums.BORDER_WRAP,
}
cdef tuple LATER_FIELDS = Request(None, None, None)[5:]
cdef object new_tuple = tuple.__new__

PerSample = namedtuple("PerSample", "name shape values")


cpdef bint is_plain(value, tuple shape=(), double limit=1e300) except -1:
    """Tell whether it is a nest of finite Python numbers with this shape."""
    if not shape:
        return -limit < <double>value < limit if type(value) is float else type(value) is int and -limit < value < limit
    if (type(value) is not list and type(value) is not tuple) or len(value) != shape[0]:
        return False
    inner = shape[1:]
    for item in value:
        if not is_plain(item, inner, limit):
            return False
    return True


def parameter(value, name, tuple shape=()):
    """Return one finite value of this shape as Python numbers, or a PerSample of them."""
    if is_plain(value, shape):
        return value
    array = finite_numbers(value, name)
    batch_dimensions = array.ndim - len(shape)
    if batch_dimensions < 0 or array.shape[batch_dimensions:] != shape:
        raise ValueError(f"{name} must have shape {shape}, after any batch dimensions, not {array.shape}")
    values = array.reshape(-1, *shape).tolist()
    return values[0] if len(values) == 1 else PerSample(name, array.shape[:batch_dimensions], values)


cpdef check_batch(Image image, name, shape):
    if shape != image.leading[:len(shape)]:
        raise ValueError(f"{name} is for a batch of shape {shape}, but image's leading dimensions are {image.leading}")


def maps_for(Image image not None, inverse, *parameters):
    """Return one matrix for the whole batch, or one for each sample if any parameter is per-sample."""
    batched = [each for each in parameters if type(each) is PerSample]
    if not batched:
        return matrices([inverse(*parameters)])
    for each in batched:
        check_batch(image, each.name, each.shape)
    count = math.prod(image.leading[:max([len(each.shape) for each in batched])])
    columns = [
        [value for value in each.values for _ in range(count // max(len(each.values), 1))]
        if type(each) is PerSample else itertools.repeat(each)
        for each in parameters
    ]
    return matrices(list(map(inverse, *columns)))


cpdef list fill_values(fill, dtype, channels, name="image"):
    """Return one value per channel, which the dtype can hold. `name` is the argument that is filled."""
    values = list(fill) if isinstance(fill, (list, tuple)) else [fill]
    if not all([type(value) in (int, float) for value in values]):
        array = numbers(fill, "fill")
        if array.ndim > 1:
            raise ValueError(f"fill must be one number or one per channel, not shape {array.shape}")
        values = array.ravel().tolist()
    if len(values) not in (1, channels):
        raise ValueError(f"fill has {len(values)} values, but the {name} has {channels} channels")

    if dtype.kind == "f":
        largest = float(np.finfo(dtype).max)
        fits = [not largest < abs(value) < math.inf for value in values]
    else:
        low, high = integer_range(dtype)
        fits = [low <= value <= high for value in values]
    if not all(fits):
        raise ValueError(f"fill {values[fits.index(False)]} does not fit the {name}'s dtype, {dtype}")
    if dtype.kind != "f":
        values = [round(value) for value in values]
    return np.array(values * channels if len(values) == 1 else values, dtype).tolist()


cdef chosen(value, name, dict choices):
    found = choices.get(value) if type(value) is str else None
    return choice(value, name, choices) if found is None else found


def resampled(Image image not None, maps, size, interpolation, fill, border):
    dtype = image.view.dtype
    fills = () if fill is None else fill_values(fill, FLOAT32 if dtype is None else dtype, image.channels)
    taps, border = chosen(interpolation, "interpolation", INTERPOLATIONS), chosen(border, "border", BORDERS)
    request = new_tuple(Request, (maps, size, taps, fills, border) + LATER_FIELDS)
    return resample(image.view, image.channels_last, request, image.view.is_tensor)

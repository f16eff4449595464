"""The public warps."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.checks import choice, finite_numbers, numbers, size_pair
from .._core.compiler import outside_compiler
from .._core.images import Image
from .._core.types import FLOAT32, Choice, Data, Numbers, Sides, Size
from .._core.views import check_size
from .._kernels.common import enums
from . import engine, geometry
from .geometry import Matrix, Point

INTERPOLATIONS = {
    "nearest": enums.NEAREST,
    "nearest-exact": enums.NEAREST,
    "bilinear": enums.BILINEAR,
    "bicubic": enums.BICUBIC,
}
_BORDERS = {
    "constant": enums.BORDER_CONSTANT,
    "replicate": enums.BORDER_REPLICATE,
    "reflect": enums.BORDER_REFLECT,
    "wrap": enums.BORDER_WRAP,
}
_NUMBERS, _SEQUENCES = (int, float), (list, tuple)


class _PerSample(NamedTuple):
    name: str
    shape: tuple[int, ...]
    values: list[Any]


def _is_plain(value: Any, shape: tuple[int, ...] = (), limit: float = 1e300) -> bool:
    """Whether it is a nest of finite Python numbers with this shape, which needs no slower look from NumPy."""
    if not shape:
        return type(value) in _NUMBERS and -limit < value < limit
    if type(value) not in _SEQUENCES or len(value) != shape[0]:
        return False
    if len(shape) > 1:  # corners are multiplied together, and a product of integers could outgrow a float
        limit = 1e15
    return all(map(_is_plain, value, itertools.repeat(shape[1:]), itertools.repeat(limit)))


def _parameter(value: Numbers, name: str, shape: tuple[int, ...] = ()) -> Any:
    """One finite value of this shape as Python numbers, or a _PerSample of them."""
    if _is_plain(value, shape):
        return value
    array = finite_numbers(value, name)
    batch_dimensions = array.ndim - len(shape)
    if batch_dimensions < 0 or array.shape[batch_dimensions:] != shape:
        raise ValueError(f"{name} must have shape {shape}, after any batch dimensions, not {array.shape}")
    values = array.reshape(-1, *shape).tolist()
    return values[0] if len(values) == 1 else _PerSample(name, array.shape[:batch_dimensions], values)


def _check_batch(image: Image, name: str, shape: tuple[int, ...]) -> None:
    if shape != image.leading[: len(shape)]:
        raise ValueError(f"{name} is for a batch of shape {shape}, but image's leading dimensions are {image.leading}")


def _maps(image: Image, inverse: Callable[..., Matrix], *parameters: Any) -> engine.Maps:
    """One matrix for the whole batch, or one for each sample if any parameter is per-sample."""
    batched = [parameter for parameter in parameters if type(parameter) is _PerSample]
    if not batched:
        return engine.matrices([inverse(*parameters)])
    for parameter in batched:
        _check_batch(image, parameter.name, parameter.shape)
    count = math.prod(image.leading[: max(len(parameter.shape) for parameter in batched)])
    columns = [
        [value for value in parameter.values for _ in range(count // max(len(parameter.values), 1))]
        if type(parameter) is _PerSample
        else itertools.repeat(parameter)
        for parameter in parameters
    ]
    return engine.matrices(list(map(inverse, *columns)))


def _fill_values(fill: Numbers, dtype: np.dtype, channels: int) -> list[float]:
    """One value per channel, which the image's dtype can hold."""
    values: list[Any] = list(fill) if isinstance(fill, (list, tuple)) else [fill]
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
        low, high = engine.integer_range(dtype)
        fits = [low <= value <= high for value in values]
    if not all(fits):
        raise ValueError(f"fill {values[fits.index(False)]} does not fit the image's dtype, {dtype}")
    if dtype.kind != "f":
        values = [round(value) for value in values]
    return np.array(values * channels if len(values) == 1 else values, dtype).tolist()


def _resampled(
    image: Image, maps: engine.Maps, size: Size, interpolation: Choice, fill: Numbers | None, border: Choice
) -> Any:
    view = image.view
    fills = () if fill is None else _fill_values(fill, FLOAT32 if view.dtype is None else view.dtype, image.channels)
    taps = choice(interpolation, "interpolation", INTERPOLATIONS)
    request = engine.Request(maps, size, taps, fills, choice(border, "border", _BORDERS))
    return engine.resample(view, image.channels_last, request, view.is_tensor)


@outside_compiler
def rotate(
    image: Data,
    angle: Numbers,
    interpolation: Choice = "nearest",
    expand: bool = False,
    center: Numbers | None = None,
    fill: Numbers | None = None,
    *,
    border: Choice = "constant",
    layout: Choice | None = None,
) -> Data:
    """Turn an image counter-clockwise by `angle` degrees, as torchvision v2's rotate does.

    Args:
        image: a tensor `[..., C, H, W]`, an array `[..., H, W, C]`, or one plane `[H, W]`.
        angle: one number, or one per sample of the first leading dimensions.
        interpolation: "nearest", "bilinear" or "bicubic", or an `InterpolationMode`.
        expand: enlarge the output to hold the whole image.
        center: `(x, y)` from the top left corner. The default is the middle.
        fill: what lies outside the image: one number or one per channel. The default is 0.
        border: "constant" for the fill, or "replicate", "reflect" or "wrap".
        layout: "CHW" or "HWC", to override the default.
    """
    source = Image(image, layout)
    degrees = _parameter(angle, "angle")
    pivot = None if center is None else _parameter(center, "center", (2,))
    size = height, width = source.height, source.width
    if type(degrees) is _PerSample or type(pivot) is _PerSample:
        if expand:
            raise ValueError("expand needs one angle and center for the whole batch, or the sizes would differ")

        def turn(angle: float, center: Point | None) -> Matrix:
            return geometry.uncentred(geometry.centred_inverse(-angle, center, height, width), size, size)

        maps = _maps(source, turn, degrees, pivot)
    else:
        inverse, size = geometry.rotation(degrees, pivot, expand, height, width)
        maps = engine.one_matrix(inverse, enums.MAP_AFFINE)
    return _resampled(source, maps, size, interpolation, fill, border)


@outside_compiler
def affine(
    image: Data,
    angle: Numbers,
    translate: Numbers,
    scale: Numbers,
    shear: Numbers,
    interpolation: Choice = "nearest",
    fill: Numbers | None = None,
    center: Numbers | None = None,
    *,
    border: Choice = "constant",
    layout: Choice | None = None,
) -> Data:
    """Shear, turn clockwise and scale about `center`, then translate, as torchvision v2's affine does.

    `translate` is `(x, y)` in pixels. `shear` is degrees along x, or `(x, y)`. Each parameter may have
    leading batch dimensions; a per-sample `shear` is `[B, 2]`. The other arguments are as in `rotate`.
    """
    source = Image(image, layout)
    size = (source.height, source.width)
    if _is_plain(shear):
        shear = (shear, 0.0)
    elif not _is_plain(shear, (2,)) and (given := numbers(shear, "shear")).shape in ((), (1,)):
        shear = (given.item(), given.item() if given.ndim else 0.0)

    def inverse(angle: float, translate: Point, scale: float, shear: Point, center: Point | None) -> Matrix:
        if scale <= 0:
            raise ValueError(f"scale must be positive, not {scale}")
        return geometry.uncentred(geometry.centred_inverse(angle, center, *size, translate, scale, shear), size, size)

    maps = _maps(
        source,
        inverse,
        _parameter(angle, "angle"),
        _parameter(translate, "translate", (2,)),
        _parameter(scale, "scale"),
        _parameter(shear, "shear", (2,)),
        None if center is None else _parameter(center, "center", (2,)),
    )
    return _resampled(source, maps, size, interpolation, fill, border)


@outside_compiler
def perspective(
    image: Data,
    startpoints: Numbers,
    endpoints: Numbers,
    interpolation: Choice = "bilinear",
    fill: Numbers | None = None,
    *,
    border: Choice = "constant",
    layout: Choice | None = None,
) -> Data:
    """Move four `(x, y)` startpoints to four endpoints, as torchvision v2's perspective does.

    Either may be per-sample, `[B, 4, 2]`. The other arguments are as in `rotate`.
    """
    source = Image(image, layout)
    points = _parameter(startpoints, "startpoints", (4, 2)), _parameter(endpoints, "endpoints", (4, 2))
    maps = _maps(source, geometry.perspective_inverse, *points)
    return _resampled(source, maps, (source.height, source.width), interpolation, fill, border)


@outside_compiler
def warp(
    image: Data,
    matrix: Numbers,
    size: Sides | None = None,
    *,
    interpolation: Choice = "bilinear",
    fill: Numbers | None = None,
    border: Choice = "constant",
    layout: Choice | None = None,
) -> Data:
    """Apply a 2x3 or 3x3 matrix, or a batch of them, from input points to output points.

    Pixel (row, col) covers `[col, col+1) x [row, row+1)`, so the same matrix moves boxes and keypoints.
    `size` is the output's `(height, width)`; the default is the input's. The other arguments are as in `rotate`.
    """
    source = Image(image, layout)
    size = (source.height, source.width) if size is None else size_pair(size, "size", engine.MAX_SIDE)
    matrix = numbers(matrix, "matrix")
    if matrix.shape[-2:] not in ((2, 3), (3, 3)):
        raise ValueError(f"matrix must be 2x3 or 3x3, after any batch dimensions, not shape {matrix.shape}")

    def inverse(rows: list[list[float]]) -> Matrix:
        forward = (*rows[0], *rows[1], *(rows[2] if len(rows) == 3 else (0.0, 0.0, 1.0)))
        forward = geometry.facing(forward, source.width / 2, source.height / 2)
        return geometry.snapped(geometry.invert(forward, "matrix"))

    maps = _maps(source, inverse, _parameter(matrix, "matrix", matrix.shape[-2:]))
    return _resampled(source, maps, size, interpolation, fill, border)


@outside_compiler
def remap(
    image: Data,
    x: Numbers,
    y: Numbers,
    *,
    interpolation: Choice = "bilinear",
    fill: Numbers | None = None,
    border: Choice = "constant",
    layout: Choice | None = None,
) -> Data:
    """Read each output pixel from the position `(x[row, col], y[row, col])` of the image.

    Positions are as in `warp`: the centre of the first pixel is (0.5, 0.5). `x` and `y` broadcast together
    and may have leading batch dimensions. A position that is not finite takes the fill.
    """
    source = Image(image, layout)
    x, y = numbers(x, "x"), numbers(y, "y")
    try:
        shape = np.broadcast_shapes(x.shape, y.shape)
    except ValueError:
        raise ValueError(f"x and y must have matching shapes, not {x.shape} and {y.shape}") from None
    if len(shape) < 2:
        raise ValueError(f"x and y must have shape [..., height, width], not {shape}")
    engine.check_sides(shape[-2], shape[-1], "the field (x, y)")
    check_size(shape)
    if math.prod(shape[:-2]) != 1:
        _check_batch(source, "the field (x, y)", shape[:-2])
    if choice(interpolation, "interpolation", INTERPOLATIONS) == enums.NEAREST:
        # float32 could round a position up into the next pixel.
        x, y = (np.floor(axis) if axis.dtype.kind == "f" and axis.itemsize > 4 else axis for axis in (x, y))
    maps = engine.field(np.broadcast_to(x, shape), np.broadcast_to(y, shape))
    return _resampled(source, maps, (shape[-2], shape[-1]), interpolation, fill, border)

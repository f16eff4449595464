"""The public warps."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import _engine, _geometry
from ._arrays import FLOAT32, Data, check_output_shape, outside_compiler
from ._checks import finite_numbers, numbers, size_pair
from ._geometry import Matrix
from ._images import Image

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


def _parameter(value: Any, name: str, shape: tuple[int, ...] = ()) -> Any:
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


def _maps(image: Image, inverse: Callable[..., Matrix], *parameters: Any) -> _engine.Maps:
    """One matrix for the whole batch, or one for each sample if any parameter is per-sample."""
    batched = [parameter for parameter in parameters if type(parameter) is _PerSample]
    if not batched:
        return _engine.matrices([inverse(*parameters)])
    for parameter in batched:
        _check_batch(image, parameter.name, parameter.shape)
    count = math.prod(image.leading[: max(len(parameter.shape) for parameter in batched)])
    columns = [
        [value for value in parameter.values for _ in range(count // max(len(parameter.values), 1))]
        if type(parameter) is _PerSample
        else itertools.repeat(parameter)
        for parameter in parameters
    ]
    return _engine.matrices(list(map(inverse, *columns)))


@outside_compiler
def rotate(
    image: Data,
    angle: Any,
    interpolation: Any = "nearest",
    expand: bool = False,
    center: Any = None,
    fill: Any = None,
    *,
    border: str = "constant",
    layout: str | None = None,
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
    angle = _parameter(angle, "angle")
    center = None if center is None else _parameter(center, "center", (2,))
    size = height, width = source.height, source.width
    if type(angle) is _PerSample or type(center) is _PerSample:
        if expand:
            raise ValueError("expand needs one angle and center for the whole batch, or the sizes would differ")

        def turn(angle: float, center: Any) -> Matrix:
            return _geometry.uncentred(_geometry.centred_inverse(-angle, center, height, width), size, size)

        maps = _maps(source, turn, angle, center)
    else:
        inverse, size = _geometry.rotation(angle, center, expand, height, width)
        maps = _engine.one_matrix(inverse, _engine.AFFINE)
    return source.resampled(maps, size, interpolation, fill, border)


@outside_compiler
def affine(
    image: Data,
    angle: Any,
    translate: Any,
    scale: Any,
    shear: Any,
    interpolation: Any = "nearest",
    fill: Any = None,
    center: Any = None,
    *,
    border: str = "constant",
    layout: str | None = None,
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

    def inverse(angle: float, translate: Any, scale: float, shear: Any, center: Any) -> Matrix:
        if scale <= 0:
            raise ValueError(f"scale must be positive, not {scale}")
        return _geometry.uncentred(_geometry.centred_inverse(angle, center, *size, translate, scale, shear), size, size)

    maps = _maps(
        source,
        inverse,
        _parameter(angle, "angle"),
        _parameter(translate, "translate", (2,)),
        _parameter(scale, "scale"),
        _parameter(shear, "shear", (2,)),
        None if center is None else _parameter(center, "center", (2,)),
    )
    return source.resampled(maps, size, interpolation, fill, border)


@outside_compiler
def perspective(
    image: Data,
    startpoints: Any,
    endpoints: Any,
    interpolation: Any = "bilinear",
    fill: Any = None,
    *,
    border: str = "constant",
    layout: str | None = None,
) -> Data:
    """Move four `(x, y)` startpoints to four endpoints, as torchvision v2's perspective does.

    Either may be per-sample, `[B, 4, 2]`. The other arguments are as in `rotate`.
    """
    source = Image(image, layout)
    points = _parameter(startpoints, "startpoints", (4, 2)), _parameter(endpoints, "endpoints", (4, 2))
    maps = _maps(source, _geometry.perspective_inverse, *points)
    return source.resampled(maps, (source.height, source.width), interpolation, fill, border)


@outside_compiler
def warp(
    image: Data,
    matrix: Any,
    size: Any = None,
    *,
    interpolation: Any = "bilinear",
    fill: Any = None,
    border: str = "constant",
    layout: str | None = None,
) -> Data:
    """Apply a 2x3 or 3x3 matrix, or a batch of them, from input points to output points.

    Pixel (row, col) covers `[col, col+1) x [row, row+1)`, so the same matrix moves boxes and keypoints.
    `size` is the output's `(height, width)`; the default is the input's. The other arguments are as in `rotate`.
    """
    source = Image(image, layout)
    size = (source.height, source.width) if size is None else size_pair(size, "size", _engine.MAX_SIDE)
    matrix = numbers(matrix, "matrix")
    if matrix.shape[-2:] not in ((2, 3), (3, 3)):
        raise ValueError(f"matrix must be 2x3 or 3x3, after any batch dimensions, not shape {matrix.shape}")

    def inverse(rows: list[list[float]]) -> Matrix:
        forward = (*rows[0], *rows[1], *(rows[2] if len(rows) == 3 else (0.0, 0.0, 1.0)))
        forward = _geometry.facing(forward, source.width / 2, source.height / 2)
        return _geometry.snapped(_geometry.invert(forward, "matrix"))

    maps = _maps(source, inverse, _parameter(matrix, "matrix", matrix.shape[-2:]))
    return source.resampled(maps, size, interpolation, fill, border)


@outside_compiler
def remap(
    image: Data,
    x: Any,
    y: Any,
    *,
    interpolation: Any = "bilinear",
    fill: Any = None,
    border: str = "constant",
    layout: str | None = None,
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
    _engine.check_sides(shape[-2], shape[-1], "the field (x, y)")
    check_output_shape(shape)
    count = math.prod(shape[:-2])
    if count != 1:
        _check_batch(source, "the field (x, y)", shape[:-2])
    with np.errstate(over="ignore"):
        fields = tuple(np.require(np.broadcast_to(axis, shape), FLOAT32, ["C", "A"]) for axis in (x, y))
    return source.resampled((_engine.FIELD, fields, count), (shape[-2], shape[-1]), interpolation, fill, border)

"""The public warps."""

import math

import numpy as np

from .._core.checks import choice, numbers, size_pair
from .._core.compiler import outside_compiler
from .._core.images import Image
from .._core.limits import MAX_SIDE
from .._core.types import Choice, Data, Matrix, Numbers, Point, Sides, Size
from .._core.views import check_size
from .._kernels.warp import enums
from . import engine, geometry
from .arguments import INTERPOLATIONS, PerSample, check_batch, is_plain, maps_for, parameter, resampled


def _output_size(source: Image, size: Sides | None) -> Size:
    return (source.height, source.width) if size is None else size_pair(size, "size", MAX_SIDE)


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
    degrees = parameter(angle, "angle")
    pivot = None if center is None else parameter(center, "center", (2,))
    size = height, width = source.height, source.width
    if type(degrees) is PerSample or type(pivot) is PerSample:
        if expand:
            raise ValueError("expand needs one angle and center for the whole batch, or the sizes would differ")

        def turn(angle: float, center: Point | None) -> Matrix:
            return geometry.rotation(angle, center, False, height, width)[0]

        maps = maps_for(source, turn, degrees, pivot)
    else:
        inverse, size = geometry.rotation(degrees, pivot, expand, height, width)
        maps = engine.one_matrix(inverse, enums.MAP_AFFINE)
    return resampled(source, maps, size, interpolation, fill, border)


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
    if is_plain(shear):
        shear = (shear, 0.0)
    elif not is_plain(shear, (2,)):
        given = numbers(shear, "shear")
        if given.shape in ((), (1,)):  # as in torchvision, a list of one is for both axes
            shear = (given.item(), given.item() if given.ndim else 0.0)

    def inverse(angle: float, translate: Point, scale: float, shear: Point, center: Point | None) -> Matrix:
        if scale <= 0:
            raise ValueError(f"scale must be positive, not {scale}")
        return geometry.uncentred(geometry.centred_inverse(angle, center, *size, translate, scale, shear), size, size)

    maps = maps_for(
        source,
        inverse,
        parameter(angle, "angle"),
        parameter(translate, "translate", (2,)),
        parameter(scale, "scale"),
        parameter(shear, "shear", (2,)),
        None if center is None else parameter(center, "center", (2,)),
    )
    return resampled(source, maps, size, interpolation, fill, border)


@outside_compiler
def perspective(
    image: Data,
    startpoints: Numbers,
    endpoints: Numbers,
    interpolation: Choice = "bilinear",
    fill: Numbers | None = None,
    *,
    size: Sides | None = None,
    border: Choice = "constant",
    layout: Choice | None = None,
) -> Data:
    """Move four `(x, y)` startpoints to four endpoints, as torchvision v2's perspective does.

    Either may be per-sample, `[B, 4, 2]`. `size` is the output's `(height, width)`; the default is the input's.
    The other arguments are as in `rotate`.
    """
    source = Image(image, layout)
    points = parameter(startpoints, "startpoints", (4, 2)), parameter(endpoints, "endpoints", (4, 2))
    maps = maps_for(source, geometry.perspective_inverse, *points)
    return resampled(source, maps, _output_size(source, size), interpolation, fill, border)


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
    output_size = _output_size(source, size)
    matrix = numbers(matrix, "matrix")
    if matrix.shape[-2:] not in ((2, 3), (3, 3)):
        raise ValueError(f"matrix must be 2x3 or 3x3, after any batch dimensions, not shape {matrix.shape}")

    def inverse(rows: list[list[float]]) -> Matrix:
        forward = (*rows[0], *rows[1], *(rows[2] if len(rows) == 3 else (0.0, 0.0, 1.0)))
        return geometry.visible_inverse(forward, (source.height, source.width), output_size)

    maps = maps_for(source, inverse, parameter(matrix, "matrix", matrix.shape[-2:]))
    return resampled(source, maps, output_size, interpolation, fill, border)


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
        check_batch(source, "the field (x, y)", shape[:-2])
    if choice(interpolation, "interpolation", INTERPOLATIONS) == enums.NEAREST:
        # float32 could round a position up into the next pixel.
        x, y = (np.floor(axis) if axis.dtype.kind == "f" and axis.itemsize > 4 else axis for axis in (x, y))
    maps = engine.field(np.broadcast_to(x, shape), np.broadcast_to(y, shape))
    return resampled(source, maps, (shape[-2], shape[-1]), interpolation, fill, border)

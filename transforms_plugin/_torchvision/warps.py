"""torchvision's warps. Each adapter runs torchvision's own argument checks, in its order, to keep its errors."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode

from visionops._core.types import FLOAT32, FLOAT64, Size
from visionops._core.views import View
from visionops._warps import geometry, stock

from .. import _state
from .._guard import UNUSUAL, Fallback, check_modes, plain
from .._self_check import tensor_pattern
from .._targets import Target

Fill = float | Sequence[float] | None
Mode: TypeAlias = InterpolationMode | str | int
Points = list[list[int]]

_V1 = "torchvision.transforms._functional_tensor"
_V2 = "torchvision.transforms.v2.functional._geometry"
_MODES = ["nearest", "bilinear"]
_ONLY_FLOAT = {float}
_MAX_CORNER = 2**26  # products of two are exact in float64
_FLOAT32_MAX = torch.finfo(torch.float32).max
_FUSINGS = [stock.Fusing(*flags) for flags in itertools.product([True, False], repeat=3)]


def _version(target: Target) -> int:
    return 1 if target.place.startswith(_V1) else 2


def _image(target: Target, value: object) -> View:
    image = plain(value)
    if len(image.shape) < 3 or (len(image.shape) > 4 and _version(target) == 1):
        raise Fallback("unsupported number of dimensions")
    if not image.size:
        raise Fallback("empty image")
    return image


def _size(image: View) -> Size:
    return image.shape[-2], image.shape[-1]


def _number(value: object) -> float:
    if isinstance(value, (float, int, Real)):
        return value if type(value) is int else float(value)
    if isinstance(value, Tensor) and value.numel() == 1:
        return float(plain(value).data)
    raise Fallback(UNUSUAL)


def _finite(values: Sequence[float], name: str) -> list[float]:
    numbers = list(values) if _ONLY_FLOAT.issuperset(map(type, values)) else list(map(_number, values))
    if not math.hypot(*numbers) <= _FLOAT32_MAX:
        raise ValueError(f"{name} must be finite in float32, not {numbers}")
    return numbers


def _needs_default_float32() -> None:
    if torch.get_default_dtype() is not torch.float32:
        raise Fallback("another default dtype")


def _is_many_tiny(image: View) -> bool:
    """Such planes are nearly all rim, and torch's float32 sampler is as quick on them as ours."""
    pixels = image.shape[-2] * image.shape[-1]
    return pixels < 200 and image.size > 64 * pixels


def _call(target: Target, image: View, mode: str, fill: Fill) -> stock.Call:
    """Call this last: torchvision's float64 is right as it is, once the geometry is known to be finite."""
    if image.dtype is FLOAT64:
        raise Fallback("float64")
    if torch.get_default_dtype().itemsize < 4:
        raise Fallback("another default dtype")
    if image.dtype is FLOAT32 and _state.exact and not torch.is_autocast_enabled("cpu") and _is_many_tiny(image):
        raise Fallback("many tiny images")
    values = None
    if fill is not None:
        values = tuple(map(_number, fill)) if isinstance(fill, (list, tuple)) else (_number(fill),)
        if len(values) not in (1, image.shape[-3]):
            raise Fallback(UNUSUAL)
    return stock.Call(image, _version(target), mode == "bilinear", values, target.variant())


def _safely(adapter: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Whatever it leaves to torchvision, half precision and autocast must not get there."""

    @functools.wraps(adapter)
    def adapt(target: Target, image: Any, *arguments: object) -> Tensor:
        try:
            return adapter(target, image, *arguments)
        except Fallback as fallback:
            if target.problem != fallback.reason:
                raise

            @torch.autocast("cpu", enabled=False)
            def in_float32() -> Tensor:
                is_half = image.dtype in (torch.float16, torch.bfloat16)
                return target.original(image.float() if is_half else image, *arguments).to(image.dtype)

            raise Fallback(fallback.reason, in_float32) from None

    return adapt


def _check_inputs(target: Target, image: View, matrix: object, mode: str, fill: Fill, coeffs: object = None) -> None:
    if mode not in _MODES:
        raise Fallback("unsupported interpolation")
    target.module._assert_grid_transform_inputs(image.data, matrix, mode, fill, _MODES, coeffs)


def _affine(target: Target, image: View, matrix: list[float], mode: str, fill: Fill, expand: bool = False) -> Tensor:
    _check_inputs(target, image, matrix, mode, fill)
    matrix = _finite(matrix, "the matrix made from angle, center, translate, scale and shear")
    size = _expanded_size(target, matrix, *_size(image)) if expand else _size(image)
    return stock.affine(_call(target, image, mode, fill), matrix, size)


def _expanded_size(target: Target, matrix: list[float], height: int, width: int) -> Size:
    _needs_default_float32()
    if size := geometry.clear_expanded_size(matrix, height, width):
        return size
    with torch.autocast("cpu", enabled=False):
        width, height = target.module._compute_affine_output_size(matrix, width, height)
    if min(height, width) < 1:
        raise Fallback("empty image")
    return height, width


def _perspective(target: Target, image: View, coefficients: list[float], mode: str, fill: Fill) -> Tensor:
    _check_inputs(target, image, None, mode, fill, coefficients)
    coefficients = _finite(coefficients, "the perspective coefficients")
    return stock.perspective(_call(target, image, mode, fill), coefficients)


def _elastic(target: Target, image: View, displacement: View, mode: str, fill: Fill) -> Tensor:
    if mode not in _MODES or displacement.shape != (1, *_size(image), 2):
        raise Fallback(UNUSUAL)
    if _version(target) == 1:
        _needs_default_float32()
        if displacement.dtype is FLOAT64:
            raise Fallback("float64")
    return stock.elastic(_call(target, image, mode, fill), displacement)


def _from_middle(center: Sequence[float] | None, image: View) -> list[float]:
    if center is None:
        return [0.0, 0.0]
    _finite(center, "center")
    # The caller's own number types stay, since NumPy scalars and tensors round as they do in torchvision.
    return [position - side / 2 for position, side in zip(center, image.shape[:-3:-1])]


def _is_pixel_quad(points: object) -> bool:
    return (
        type(points) is list
        and len(points) == 4
        and all(type(point) is list and len(point) == 2 for point in points)
        and all(type(value) is int and -_MAX_CORNER < value < _MAX_CORNER for point in points for value in point)
    )


def perspective_coefficients(target: Target, startpoints: Points, endpoints: Points) -> list[float]:
    """Whole corners, as RandomPerspective draws them, make an exact system, which need not be built row by row."""
    check_modes()
    if _is_pixel_quad(startpoints) and _is_pixel_quad(endpoints):
        target.variant()
        return stock.perspective_coefficients(startpoints, endpoints)
    # On a point that is not finite, torch's solver would report a bug of its own.
    for points, name in ((startpoints, "startpoints"), (endpoints, "endpoints")):
        if isinstance(points, (list, tuple)) and all(isinstance(point, (list, tuple)) for point in points):
            _finite([value for point in points for value in point], name)
    raise Fallback(UNUSUAL)


def rotate_v1(target: Target, img: Tensor, matrix: list[float], interpolation: str, expand: bool, fill: Fill) -> Tensor:
    return _affine(target, _image(target, img), matrix, interpolation, fill, expand)


def affine_v1(target: Target, img: Tensor, matrix: list[float], interpolation: str, fill: Fill) -> Tensor:
    return _affine(target, _image(target, img), matrix, interpolation, fill)


def perspective_v1(
    target: Target, img: Tensor, perspective_coeffs: list[float], interpolation: str, fill: Fill
) -> Tensor:
    return _perspective(target, _image(target, img), perspective_coeffs, interpolation, fill)


def elastic_v1(target: Target, img: Tensor, displacement: Tensor, interpolation: str, fill: Fill) -> Tensor:
    return _elastic(target, _image(target, img), plain(displacement), interpolation, fill)


def rotate_v2(
    target: Target,
    image: Tensor,
    angle: float,
    interpolation: Mode,
    expand: bool,
    center: list[float] | None,
    fill: Fill,
) -> Tensor:
    view, v2 = _image(target, image), target.module
    if not math.isfinite(angle if type(angle) is float else _number(angle)):
        raise ValueError(f"angle must be finite, not {angle}")
    angle = angle % 360
    if center is None and (angle in (0, 180) or (angle in (90, 270) and (expand or view.shape[-1] == view.shape[-2]))):
        raise Fallback("whole quarter turn")
    mode = v2._check_interpolation(interpolation).value
    matrix = v2._get_inverse_affine_matrix(_from_middle(center, view), -angle, [0.0, 0.0], 1.0, [0.0, 0.0])
    return _affine(target, view, matrix, mode, fill, expand)


def affine_v2(
    target: Target,
    image: Tensor,
    angle: float,
    translate: list[float],
    scale: float,
    shear: list[float],
    interpolation: Mode,
    fill: Fill,
    center: list[float] | None,
) -> Tensor:
    view, v2 = _image(target, image), target.module
    mode = v2._check_interpolation(interpolation)
    angle, translate, shear, center = v2._affine_parse_args(angle, translate, scale, shear, mode, center)
    translate = list(map(float, translate))
    for values, name in (([angle], "angle"), (translate, "translate"), ([scale], "scale"), (shear, "shear")):
        _finite(values, name)
    matrix = v2._get_inverse_affine_matrix(_from_middle(center, view), angle, translate, scale, shear)
    return _affine(target, view, matrix, mode.value, fill)


def perspective_v2(
    target: Target,
    image: Tensor,
    startpoints: Points | None,
    endpoints: Points | None,
    interpolation: Mode,
    fill: Fill,
    coefficients: list[float] | None,
) -> Tensor:
    view, v2 = _image(target, image), target.module
    known = v2._perspective_coefficients(startpoints, endpoints, coefficients)
    return _perspective(target, view, known, v2._check_interpolation(interpolation).value, fill)


def elastic_v2(target: Target, image: Tensor, displacement: Tensor, interpolation: Mode, fill: Fill) -> Tensor:
    view, shifts = _image(target, image), plain(displacement)
    return _elastic(target, view, shifts, target.module._check_interpolation(interpolation).value, fill)


_MATRIX = [0.7512641, -0.6600017, 0.3141593, 0.6600017, 0.7512641, -0.2718282]
_COEFFICIENTS = [1.1374, 0.2113, -1.3719, -0.1741, 1.2377, 0.6153, 0.0031, 0.0047]
_CORNERS = [[0, 0], [70, 0], [70, 66], [0, 66]], [[3, 5], [61, 2], [66, 59], [8, 64]]


def _shifts(image: Tensor) -> Tensor:
    return tensor_pattern(1, *image.shape[-2:], 2) / 400 - 0.3


def _target(op: str, place: str, adapter: Callable[..., Tensor], helpers: str, arguments: Callable[..., Any]) -> Target:
    """`arguments` makes a check from an image, an interpolation and a fill."""
    is_v1 = place.startswith(_V1)

    def checks() -> Iterator[tuple[object, ...]]:
        """torch makes a small grid in another way than a large one."""
        for image, mode, fill in [
            (tensor_pattern(2, 7, 9), "bilinear", None),
            (tensor_pattern(1, 67, 71), "bilinear", None),
            (tensor_pattern(2, 2, 11, 13), "bilinear", [3.0, 9.5]),
            (tensor_pattern(2, 2, 11, 13), "nearest", [3.0, 9.5]),
            (tensor_pattern(3, 13, 11, dtype="uint8"), "bilinear", [7.0]),
            (tensor_pattern(3, 13, 11, dtype="uint8"), "nearest", None),
        ]:
            yield image, *arguments(image, mode if is_v1 else InterpolationMode(mode), fill)

    parameters = {
        "_assert_grid_transform_inputs": f"{'img' if is_v1 else 'image'} matrix interpolation fill "
        "supported_interpolation_modes coeffs",
        "_compute_affine_output_size": "matrix w h",
        "_affine_parse_args": "angle translate scale shear interpolation center",
        "_check_interpolation": "interpolation",
        "_get_inverse_affine_matrix": "center angle translate scale shear inverted",
        "_perspective_coefficients": "startpoints endpoints coefficients",
    }
    return Target(op, place, _safely(adapter), checks, _FUSINGS, {name: parameters[name] for name in helpers.split()})


_GRID = "_assert_grid_transform_inputs"
_GRID_V2 = f"{_GRID} _check_interpolation"
TARGETS = [
    _target(
        "rotate",
        f"{_V1}:rotate",
        rotate_v1,
        f"{_GRID} _compute_affine_output_size",
        lambda _, mode, fill: (_MATRIX, mode, fill == [7], fill),
    ),
    _target(
        "rotate",
        f"{_V2}:rotate_image",
        rotate_v2,
        f"{_GRID_V2} _compute_affine_output_size _get_inverse_affine_matrix",
        lambda _, mode, fill: (-41.3, mode, fill == [7], fill and [2.0, 3.5], fill),
    ),
    _target("affine", f"{_V1}:affine", affine_v1, _GRID, lambda _, mode, fill: (_MATRIX, mode, fill)),
    _target(
        "affine",
        f"{_V2}:affine_image",
        affine_v2,
        f"{_GRID_V2} _affine_parse_args _get_inverse_affine_matrix",
        lambda _, mode, fill: (41.3, [0.7, -1.2], 0.9, [5.0, -3.0], mode, fill, fill and [2.0, 3.5]),
    ),
    _target(
        "perspective", f"{_V1}:perspective", perspective_v1, _GRID, lambda _, mode, fill: (_COEFFICIENTS, mode, fill)
    ),
    _target(
        "perspective",
        f"{_V2}:perspective_image",
        perspective_v2,
        f"{_GRID_V2} _perspective_coefficients",
        lambda _, mode, fill: (None, None, mode, fill, _COEFFICIENTS),
    ),
    Target(
        "perspective",
        "torchvision.transforms.functional:_get_perspective_coeffs",
        perspective_coefficients,
        lambda: [_CORNERS, _CORNERS[::-1]],
        is_counted=False,
    ),
    _target("elastic", f"{_V1}:elastic_transform", elastic_v1, "", lambda image, *rest: (_shifts(image), *rest)),
    _target(
        "elastic",
        f"{_V2}:elastic_image",
        elastic_v2,
        "_check_interpolation",
        lambda image, *rest: (_shifts(image), *rest),
    ),
]

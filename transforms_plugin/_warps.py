"""Adapters for torchvision's warps. Each runs torchvision's own argument checks, in its order, to keep its errors."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NoReturn

import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode
from torchvision.transforms import _functional_tensor as v1
from torchvision.transforms.v2.functional import _geometry as v2

from visionops import _geometry, _stock_warps

from . import _probe, _state
from ._guard import Fallback, plain

_MODES = ["nearest", "bilinear"]
_NEAREST, _BILINEAR = InterpolationMode.NEAREST, InterpolationMode.BILINEAR
_ONLY_FLOAT = {float}
_MAX_CORNER = 2**26  # products of two are exact in float64
_FLOAT32_MAX = torch.finfo(torch.float32).max


def _image(value: Any, version: int) -> Tensor:
    image = plain(value)
    if image.ndim < 3 or (version == 1 and image.ndim > 4):
        raise Fallback("unsupported number of dimensions")
    if not image.numel():
        raise Fallback("empty image")
    return image


def _number(value: Any) -> float:
    if isinstance(value, (float, int, Real)):
        return value if type(value) is int else float(value)
    if isinstance(value, Tensor) and value.numel() == 1:
        return float(plain(value))
    raise Fallback("unusual argument")


def _finite(values: Sequence[Any], name: str) -> list[float]:
    numbers = list(values) if _ONLY_FLOAT.issuperset(map(type, values)) else list(map(_number, values))
    if not math.hypot(*numbers) <= _FLOAT32_MAX:
        raise ValueError(f"{name} must be finite in float32, not {numbers}")
    return numbers


def _request(image: Tensor, version: int, mode: str, fill: Any, size: Sequence[int]) -> _stock_warps.Request:
    """Call this last: torchvision's float64 is right as it is, once the geometry is known to be finite."""
    if image.dtype is torch.float64:
        raise Fallback("float64")
    if fill is not None:
        fill = tuple(map(_number, fill)) if isinstance(fill, (list, tuple)) else (_number(fill),)
        if len(fill) not in (1, image.shape[-3]):
            raise Fallback("unusual argument")
    order = _probe.finding(size[0] * size[1]).order if _state.exact else None
    return _stock_warps.Request(image, version, mode == "bilinear", fill, order)


def _affine(image: Tensor, version: int, matrix: list[float], mode: str, fill: Any, expand: bool = False) -> Tensor:
    api = v1 if version == 1 else v2
    api._assert_grid_transform_inputs(image, matrix, mode, fill, _MODES)
    matrix = _finite(matrix, "the matrix made from angle, center, translate, scale and shear")
    height, width = image.shape[-2:]
    size = _geometry.clear_expanded_size(matrix, height, width) if expand else (height, width)
    if size is None:
        with torch.autocast("cpu", enabled=False):
            size = api._compute_affine_output_size(matrix, width, height)[::-1]
        if min(size) < 1:
            raise Fallback("empty image")
    return _stock_warps.affine(_request(image, version, mode, fill, size), matrix, size)


def _perspective(image: Tensor, version: int, coefficients: list[float], mode: str, fill: Any) -> Tensor:
    (v1 if version == 1 else v2)._assert_grid_transform_inputs(image, None, mode, fill, _MODES, coefficients)
    coefficients = _finite(coefficients, "the perspective coefficients")
    return _stock_warps.perspective(_request(image, version, mode, fill, image.shape[-2:]), coefficients)


def _elastic(image: Tensor, version: int, displacement: Any, mode: str, fill: Any) -> Tensor:
    displacement = plain(displacement)
    if mode not in _MODES or displacement.shape != (1, *image.shape[-2:], 2):
        raise Fallback("unusual argument")
    if version == 1 and displacement.dtype is torch.float64:
        raise Fallback("float64")
    return _stock_warps.elastic(_request(image, version, mode, fill, image.shape[-2:]), displacement)


def _from_middle(center: Any, image: Tensor) -> list[float]:
    if center is None:
        return [0.0, 0.0]
    _finite(center, "center")
    # The caller's own number types stay, since NumPy scalars and tensors round as they do in torchvision.
    return [position - side / 2 for position, side in zip(center, image.shape[:-3:-1])]


def _is_pixel_quad(points: Any) -> bool:
    return (
        type(points) is list
        and len(points) == 4
        and all(type(point) is list and len(point) == 2 for point in points)
        and all(type(value) is int and -_MAX_CORNER < value < _MAX_CORNER for point in points for value in point)
    )


def perspective_coefficients(original: Any, startpoints: Any, endpoints: Any) -> list[float]:
    """Whole corners, as RandomPerspective draws them, make an exact system, which need not be built row by row."""
    if _is_pixel_quad(startpoints) and _is_pixel_quad(endpoints):
        return _stock_warps.perspective_coefficients(startpoints, endpoints)
    # On a point that is not finite, torch's solver would report a bug of its own.
    for points, name in ((startpoints, "startpoints"), (endpoints, "endpoints")):
        if isinstance(points, (list, tuple)) and all(isinstance(point, (list, tuple)) for point in points):
            _finite([value for point in points for value in point], name)
    return original(startpoints, endpoints)


def rotate_v1(
    original: Any, img: Any, matrix: Any, interpolation: str = "nearest", expand: bool = False, fill: Any = None
) -> Tensor:
    return _affine(_image(img, 1), 1, matrix, interpolation, fill, expand)


def affine_v1(original: Any, img: Any, matrix: Any, interpolation: str = "nearest", fill: Any = None) -> Tensor:
    return _affine(_image(img, 1), 1, matrix, interpolation, fill)


def perspective_v1(
    original: Any, img: Any, perspective_coeffs: Any, interpolation: str = "bilinear", fill: Any = None
) -> Tensor:
    return _perspective(_image(img, 1), 1, perspective_coeffs, interpolation, fill)


def elastic_v1(original: Any, img: Any, displacement: Any, interpolation: str = "bilinear", fill: Any = None) -> Tensor:
    return _elastic(_image(img, 1), 1, displacement, interpolation, fill)


def rotate_v2(
    original: Any,
    image: Any,
    angle: Any,
    interpolation: Any = _NEAREST,
    expand: bool = False,
    center: Any = None,
    fill: Any = None,
) -> Tensor:
    image = _image(image, 2)
    if not math.isfinite(angle if type(angle) is float else _number(angle)):
        raise ValueError(f"angle must be finite, not {angle}")
    angle = angle % 360
    if center is None and (
        angle in (0, 180) or (angle in (90, 270) and (expand or image.shape[-1] == image.shape[-2]))
    ):
        raise Fallback("whole quarter turn")
    mode = v2._check_interpolation(interpolation).value
    matrix = v2._get_inverse_affine_matrix(_from_middle(center, image), -angle, [0.0, 0.0], 1.0, [0.0, 0.0])
    return _affine(image, 2, matrix, mode, fill, expand)


def affine_v2(
    original: Any,
    image: Any,
    angle: Any,
    translate: Any,
    scale: Any,
    shear: Any,
    interpolation: Any = _NEAREST,
    fill: Any = None,
    center: Any = None,
) -> Tensor:
    image = _image(image, 2)
    mode = v2._check_interpolation(interpolation)
    angle, translate, shear, center = v2._affine_parse_args(angle, translate, scale, shear, mode, center)
    translate = list(map(float, translate))
    for values, name in (([angle], "angle"), (translate, "translate"), ([scale], "scale"), (shear, "shear")):
        _finite(values, name)
    matrix = v2._get_inverse_affine_matrix(_from_middle(center, image), angle, translate, scale, shear)
    return _affine(image, 2, matrix, mode.value, fill)


def perspective_v2(
    original: Any,
    image: Any,
    startpoints: Any,
    endpoints: Any,
    interpolation: Any = _BILINEAR,
    fill: Any = None,
    coefficients: Any = None,
) -> Tensor:
    image = _image(image, 2)
    coefficients = v2._perspective_coefficients(startpoints, endpoints, coefficients)
    return _perspective(image, 2, coefficients, v2._check_interpolation(interpolation).value, fill)


def elastic_v2(
    original: Any, image: Any, displacement: Any, interpolation: Any = _BILINEAR, fill: Any = None
) -> Tensor:
    return _elastic(_image(image, 2), 2, plain(displacement), v2._check_interpolation(interpolation).value, fill)


# PIL images never reach the kernels. These only count them, so that stats() explains a loader that stays slow.


def rotate_pil(
    original: Any, img: Any, angle: Any, interpolation: Any = 0, expand: Any = 0, center: Any = 0, fill: Any = 0
) -> NoReturn:
    raise Fallback("PIL image")


def affine_pil(original: Any, img: Any, matrix: Any, interpolation: Any = 0, fill: Any = 0) -> NoReturn:
    raise Fallback("PIL image")


def perspective_pil(
    original: Any, img: Any, perspective_coeffs: Any, interpolation: Any = 0, fill: Any = 0
) -> NoReturn:
    raise Fallback("PIL image")

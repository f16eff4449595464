"""Plans torchvision's warps. v2's plans run its own argument checks, in its order, to keep its errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode

from visionops._core.types import FLOAT32, FLOAT64, Size
from visionops._core.views import View
from visionops._warps.geometry import clear_expanded_size

from .. import _state
from .._shared.guard import Floor, check_modes, plain
from .._shared.layouts import Layout, contiguous, elementwise
from .._shared.plans import Decline, ImagePlan, unusual
from .images import V1, V2_GEOMETRY
from .precision import check_products

Fill = float | Sequence[float] | None
Mode: TypeAlias = InterpolationMode | str | int
Points = list[list[int]]


@dataclass(frozen=True)
class Api:
    """v1 or v2."""

    module: Any
    version: int


@dataclass(slots=True)
class WarpPlan(ImagePlan):
    api: Api
    geometry: Any  # the 6 numbers of a centred inverse, 8 coefficients, or a View of the displacement
    size: Size  # of the result
    is_bilinear: bool
    fill: tuple[float, ...] | None  # one value, or one per channel
    # A bilinear warp's own fill, if any of it is NaN or infinite. `fill` then has 0 in those places.
    marks: tuple[float, ...] | None = None


Planned = WarpPlan | Decline

_V1, _V2 = Api(V1, 1), Api(V2_GEOMETRY, 2)
_MODES = ["nearest", "bilinear"]
_ONLY_FLOAT = {float}
HALVES = (torch.float16, torch.bfloat16)
_ROUNDED_BY_V1 = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_MAX_CORNER = 2**26  # products of two are exact in float64
_FLOAT32_MAX = torch.finfo(torch.float32).max
_MATRIX_NAME = "the matrix made from angle, center, translate, scale and shear"
_MANY_FIELDS_FLOOR = Floor(1024)  # pixels, of each of many grey images that take one displacement
IN_FLOAT64 = Decline("float64")
_QUARTER_TURN = Decline("whole quarter turn")  # v2 copies it
_OTHER_DEFAULT_DTYPE = Decline("another default dtype")


def _image(api: Api, value: object) -> View | Decline:
    image = plain(value)
    if isinstance(image, Decline):
        return image
    if not 3 <= len(image.shape) <= (4 if api is _V1 else 12):
        return Decline("unsupported number of dimensions")
    return image if image.size else Decline("empty image")


def _number(value: object) -> float | None:
    """Return a real number, or a plain tensor of one, as Python's. Anything else gives None."""
    if isinstance(value, (float, int, Real)):
        return value if type(value) is int else float(value)
    if isinstance(value, Tensor) and value.numel() == 1 and isinstance(plain(value), View):
        return float(value)
    return None


def _check_finite(values: Sequence[Any], name: str) -> Decline | None:
    """Raise if a number is not finite, where torchvision would give a black or NaN image. Decline what is no number."""
    if not _ONLY_FLOAT.issuperset(map(type, values)):
        values = [_number(value) for value in values]
        if None in values:
            return unusual(name)
    if not math.hypot(*values) <= _FLOAT32_MAX:
        raise ValueError(f"{name} must be finite in float32, not {list(values)}")
    return None


def _is_finite(argument: object) -> bool:
    """Tell whether an argument surely holds no number that is NaN or infinite, apart from a displacement's."""
    if isinstance(argument, (list, tuple)):
        return all(map(_is_finite, argument))
    if isinstance(argument, (float, np.floating)):
        return abs(float(argument)) < _FLOAT32_MAX
    return type(argument) is not Tensor or argument.ndim == 4


def _pixels_of_each_of_many(image: object, *rest: object) -> int | None:
    """Measure many planes of floats for their floor, unless torchvision would get the call wrong."""
    if type(image) is not Tensor or image.dtype is not torch.float32:
        return None
    shape = image.shape
    if math.prod(shape[:-2]) <= 64 or not _state.exact or torch.is_autocast_enabled("cpu") or not _is_finite(rest):
        return None
    return shape[-2] * shape[-1]


# Tiny planes are nearly all rim, on which torch's sampler is as quick as ours.
MANY_PLANES_FLOOR = Floor(200, measure=_pixels_of_each_of_many)


def _would_spread(mode: str, fill: Fill) -> bool:
    """Tell whether a fill would make every pixel NaN. torchvision weighs it by 0 where it does not contribute."""
    if mode != "bilinear" or fill is None:
        return False
    values = fill if isinstance(fill, (list, tuple)) else [fill]
    return not all(math.isfinite(_number(value) or 0) for value in values)


def _may_decline(image: View, mode: str, fill: Fill) -> bool:
    """Tell whether torchvision's result is a right one, and the one that was asked for."""
    is_corrupted = image.data.dtype in HALVES or torch.is_autocast_enabled("cpu")
    return _state.exact and not is_corrupted and not _would_spread(mode, fill)


def _layout(api: Api, image: View, size: Size, *, has_fill: bool, is_bilinear: bool) -> Layout:
    """Give the layout of a warp's result.

    For a fill, torchvision samples a plane of ones after each image. Where it goes on in place, that leaves gaps.
    """
    shape, dtype = (*image.shape[:-2], *size), image.data.dtype
    if not has_fill or len(shape) == 3 or is_bilinear == (api is _V1) or not _state.exact:
        return contiguous(shape, dtype)
    images, channels = math.prod(shape[:-3]), shape[-3]
    sampled = contiguous((images, channels + 1, *size), torch.float32).narrow(1, channels)
    if api is _V2:
        return sampled.to(dtype).reshape(shape)
    return (elementwise(sampled) if dtype in _ROUNDED_BY_V1 else sampled).to(dtype)


def _plan(api: Api, image: View, geometry: object, size: Size, mode: str, fill: Fill) -> Planned:
    """Finish any warp's plan. This comes last, since float64 is right in torchvision for a finite geometry."""
    would_spread = _would_spread(mode, fill)
    if image.dtype is FLOAT64 and not would_spread:
        return IN_FLOAT64
    if torch.get_default_dtype().itemsize < 4:
        return _OTHER_DEFAULT_DTYPE
    is_bilinear = mode == "bilinear"
    layout = _layout(api, image, size, has_fill=fill is not None, is_bilinear=is_bilinear)
    if fill is None:
        return WarpPlan(image, layout, api, geometry, size, is_bilinear, None)
    values: Any = tuple(map(_number, fill)) if isinstance(fill, (list, tuple)) else (_number(fill),)
    if None in values or len(values) not in (1, image.shape[-3]):
        return unusual("fill")
    if would_spread:
        finite = tuple(value if math.isfinite(value) else 0.0 for value in values)
        return WarpPlan(image, layout, api, geometry, size, is_bilinear, finite, marks=values)
    return WarpPlan(image, layout, api, geometry, size, is_bilinear, values)


def _check_grid(api: Api, image: View, matrix: object, coefficients: object, mode: str, fill: Fill) -> Decline | None:
    """Run torchvision's checks of a warp whose grid is a matrix product."""
    if mode not in _MODES:
        return Decline("unsupported interpolation")
    api.module._assert_grid_transform_inputs(image.data, matrix, mode, fill, _MODES, coefficients)
    rough = check_products()
    if rough is not None and _may_decline(image, mode, fill):
        return rough
    return None


def _plan_affine(api: Api, image: View, matrix: list[float], mode: str, fill: Fill, *, expand: bool) -> Planned:
    decline = _check_grid(api, image, matrix, None, mode, fill) or _check_finite(matrix, _MATRIX_NAME)
    if decline is not None:
        return decline
    size: Any = _expanded_size(api, image, matrix) if expand else image.shape[-2:]
    return size if isinstance(size, Decline) else _plan(api, image, matrix, size, mode, fill)


def _expanded_size(api: Api, image: View, matrix: list[float]) -> Size | Decline:
    if torch.get_default_dtype() is not torch.float32:
        return _OTHER_DEFAULT_DTYPE
    height, width = image.shape[-2:]
    size = clear_expanded_size(matrix, height, width)
    if size is not None:
        return size
    with torch.autocast("cpu", enabled=False):  # it is near a whole number, so torch's own rounding decides
        width, height = api.module._compute_affine_output_size(matrix, width, height)
    return (height, width) if min(height, width) > 0 else Decline("empty image")


def _plan_perspective(api: Api, image: View, coefficients: list[float], mode: str, fill: Fill) -> Planned:
    decline = _check_grid(api, image, None, coefficients, mode, fill)
    decline = decline or _check_finite(coefficients, "the perspective coefficients")
    return decline or _plan(api, image, coefficients, (image.shape[-2], image.shape[-1]), mode, fill)


def _plan_elastic(api: Api, image: View, displacement: Tensor, mode: str, fill: Fill) -> Planned:
    shifts, size = plain(displacement), (image.shape[-2], image.shape[-1])
    if isinstance(shifts, Decline):
        return shifts
    if mode not in _MODES:
        return Decline("unsupported interpolation")
    if shifts.shape != (1, *size, 2):
        return unusual("displacement")
    if api is _V1 and torch.get_default_dtype() is not torch.float32:
        return _OTHER_DEFAULT_DTYPE
    if api is _V1 and shifts.dtype is FLOAT64:
        return IN_FLOAT64
    is_many_small = image.shape[-3] == 1 and _MANY_FIELDS_FLOOR.excludes(size[0] * size[1]) and image.size > 64 * 1024
    if is_many_small and image.dtype is FLOAT32 and _may_decline(image, mode, fill):
        return Decline("many tiny images")  # we find the taps anew for each
    return _plan(api, image, shifts, size, mode, fill)


def plan_rotate_v1(value: Tensor, matrix: list[float], mode: str, expand: bool, fill: Fill) -> Planned:
    image = _image(_V1, value)
    return image if isinstance(image, Decline) else _plan_affine(_V1, image, matrix, mode, fill, expand=expand)


def plan_affine_v1(value: Tensor, matrix: list[float], mode: str, fill: Fill) -> Planned:
    image = _image(_V1, value)
    return image if isinstance(image, Decline) else _plan_affine(_V1, image, matrix, mode, fill, expand=False)


def plan_perspective_v1(value: Tensor, coefficients: list[float], mode: str, fill: Fill) -> Planned:
    image = _image(_V1, value)
    return image if isinstance(image, Decline) else _plan_perspective(_V1, image, coefficients, mode, fill)


def plan_elastic_v1(value: Tensor, displacement: Tensor, mode: str, fill: Fill) -> Planned:
    image = _image(_V1, value)
    return image if isinstance(image, Decline) else _plan_elastic(_V1, image, displacement, mode, fill)


def _from_middle(center: Sequence[float] | None, image: View) -> list[float] | Decline:
    """Return the centre's offset from the middle of the image."""
    if center is None:
        return [0.0, 0.0]
    # The caller's own number types stay, since NumPy scalars and tensors round as they do in torchvision.
    sides = image.shape[-1], image.shape[-2]
    return _check_finite(center, "center") or [position - side / 2 for position, side in zip(center, sides)]


def plan_rotate_v2(
    value: Tensor, angle: float, interpolation: Mode, expand: bool, center: list[float] | None, fill: Fill
) -> Planned:
    image = _image(_V2, value)
    if isinstance(image, Decline):
        return image
    degrees = angle if type(angle) is float else _number(angle)
    if degrees is None:
        return unusual("angle")
    if not math.isfinite(degrees):
        raise ValueError(f"angle must be finite, not {angle}")
    angle = angle % 360
    if center is None and angle in (0, 180):
        return _QUARTER_TURN
    if center is None and angle in (90, 270) and (expand or image.shape[-1] == image.shape[-2]):
        return _QUARTER_TURN
    mode, offset = V2_GEOMETRY._check_interpolation(interpolation).value, _from_middle(center, image)
    if isinstance(offset, Decline):
        return offset
    matrix = V2_GEOMETRY._get_inverse_affine_matrix(offset, -angle, [0.0, 0.0], 1.0, [0.0, 0.0])
    return _plan_affine(_V2, image, matrix, mode, fill, expand=expand)


def plan_affine_v2(
    value: Tensor,
    angle: float,
    translate: list[float],
    scale: float,
    shear: list[float],
    interpolation: Mode,
    fill: Fill,
    center: list[float] | None,
) -> Planned:
    image = _image(_V2, value)
    if isinstance(image, Decline):
        return image
    mode = V2_GEOMETRY._check_interpolation(interpolation)
    angle, translate, shear, center = V2_GEOMETRY._affine_parse_args(angle, translate, scale, shear, mode, center)
    translate = list(map(float, translate))
    for values, name in (([angle], "angle"), (translate, "translate"), ([scale], "scale"), (shear, "shear")):
        decline = _check_finite(values, name)
        if decline is not None:
            return decline
    offset = _from_middle(center, image)
    if isinstance(offset, Decline):
        return offset
    matrix = V2_GEOMETRY._get_inverse_affine_matrix(offset, angle, translate, scale, shear)
    return _plan_affine(_V2, image, matrix, mode.value, fill, expand=False)


def plan_perspective_v2(
    value: Tensor,
    startpoints: Points | None,
    endpoints: Points | None,
    interpolation: Mode,
    fill: Fill,
    coefficients: list[float] | None,
) -> Planned:
    image = _image(_V2, value)
    if isinstance(image, Decline):
        return image
    known = V2_GEOMETRY._perspective_coefficients(startpoints, endpoints, coefficients)
    return _plan_perspective(_V2, image, known, V2_GEOMETRY._check_interpolation(interpolation).value, fill)


def plan_elastic_v2(value: Tensor, displacement: Tensor, interpolation: Mode, fill: Fill) -> Planned:
    image = _image(_V2, value)
    if isinstance(image, Decline):
        return image
    return _plan_elastic(_V2, image, displacement, V2_GEOMETRY._check_interpolation(interpolation).value, fill)


def _is_pixel_quad(points: object) -> bool:
    return (
        type(points) is list
        and len(points) == 4
        and all(type(point) is list and len(point) == 2 for point in points)
        and all(type(value) is int and -_MAX_CORNER < value < _MAX_CORNER for point in points for value in point)
    )


def plan_coefficients(startpoints: Points, endpoints: Points) -> tuple[Points, Points] | Decline:
    """Plan the solving of a perspective.

    Whole corners, as RandomPerspective draws them, make an exact system, which need not be built row by row.
    """
    decline = check_modes()
    if decline is not None:
        return decline
    if _is_pixel_quad(startpoints) and _is_pixel_quad(endpoints):
        return startpoints, endpoints
    # On a point that is not finite, torch's solver would report a bug of its own.
    for points, name in ((startpoints, "startpoints"), (endpoints, "endpoints")):
        if isinstance(points, (list, tuple)) and all(isinstance(point, (list, tuple)) for point in points):
            _check_finite([value for point in points for value in point], name)
    return unusual("startpoints or endpoints")

"""Runs torchvision's warps, which warp_plans.py plans. A variant is a Fusing, or None for our own arithmetic."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode, functional

from visionops._core.types import FLOAT64
from visionops._core.views import View
from visionops._warps import stock
from visionops._warps.requests import Maps

from .._shared.layouts import contiguous
from .._shared.places import Function
from .._shared.plans import Decline
from .._shared.self_check import tensor_pattern
from .._shared.targets import Counts, Target
from . import warp_plans as plans
from .images import V1, V2_GEOMETRY
from .warp_plans import Fill, Planned, Points, WarpPlan

Warp = Callable[[WarpPlan, stock.Fusing | None], Tensor]

_ROUNDING_OF_WEIGHTS = 1e-6  # by which the four weights of a pixel may fall short of 1
_FUSINGS = [stock.Fusing(*flags) for flags in itertools.product([True, False], repeat=3)]


def _resample(plan: WarpPlan, maps: Maps, fusing: stock.Fusing | None) -> Tensor:
    layout = plan.result
    result = stock.resample(
        plan.image,
        maps,
        plan.size,
        fusing,
        version=plan.api.version,
        bilinear=plan.is_bilinear,
        fill=plan.fill,
        spare_plane=not layout.is_contiguous(),
    )
    if result.stride() == layout.strides:
        return result
    return result.as_strided(layout.shape, layout.strides)  # only the strides of the sides of 1 change


def _warp_affine(plan: WarpPlan, fusing: stock.Fusing | None) -> Tensor:
    source = plan.image.shape[-2], plan.image.shape[-1]
    return _resample(plan, stock.affine_maps(plan.geometry, source, plan.size, fusing), fusing)


def _warp_perspective(plan: WarpPlan, fusing: stock.Fusing | None) -> Tensor:
    return _resample(plan, *stock.perspective_maps(plan.geometry, plan.size, fusing))


def _warp_elastic(plan: WarpPlan, fusing: stock.Fusing | None) -> Tensor:
    return _resample(plan, stock.elastic_maps(plan.geometry, fusing), fusing)


def run_coefficients(corners: tuple[Points, Points], variant: None) -> list[float]:
    return stock.perspective_coefficients(*corners)


def _marked(result: Tensor, plan: WarpPlan, warp: Warp) -> Tensor:
    """Write a fill that is NaN or infinite into the pixels that it contributes to."""
    if plan.marks is None or not result.is_floating_point():
        return result
    blank = View(torch.zeros(1, *plan.image.shape[-2:], dtype=torch.float32, device="cpu"))
    one_plane = contiguous((1, *plan.size), torch.float32)
    weights = warp(dataclasses.replace(plan, image=blank, result=one_plane, fill=(1.0,)), None)[0]
    is_reached = weights > _ROUNDING_OF_WEIGHTS
    for plane, value in zip(result.unbind(-3), itertools.cycle(plan.marks)):
        if not math.isfinite(value):
            plane.masked_fill_(is_reached, value)
    return result


def _run(warp: Warp, plan: WarpPlan, fusing: stock.Fusing | None) -> Tensor | Decline:
    if plan.image.dtype is FLOAT64:  # it was planned only for the sake of its fill
        return plans.IN_FLOAT64
    return _marked(warp(plan, fusing), plan, warp)


def _leave_safely(place: Function, warp: Warp, plan: WarpPlan, *arguments: Any) -> Tensor:
    """Leave a warp to torchvision, but keep from it what it corrupts: half precision, autocast, and a NaN fill."""
    image, *rest = arguments
    if plan.marks is not None:
        rest[place.parameters.index("fill") - 1] = list(plan.fill or ())
    with torch.autocast("cpu", enabled=False):
        result = place.original(image.float() if image.dtype in plans.HALVES else image, *rest)
    return _marked(result.to(image.dtype), plan, warp)


_MATRIX = [0.7512641, -0.6600017, 0.3141593, 0.6600017, 0.7512641, -0.2718282]
_COEFFICIENTS = [1.1374, 0.2113, -1.3719, -0.1741, 1.2377, 0.6153, 0.0031, 0.0047]
_CORNERS = [[0, 0], [70, 0], [70, 66], [0, 66]], [[3, 5], [61, 2], [66, 59], [8, 64]]


def _shifts(image: Tensor) -> Tensor:
    return tensor_pattern(1, *image.shape[-2:], 2) / 400 - 0.3


def _target(
    op: str, place: Function, plan: Callable[..., Planned], warp: Warp, arguments: Callable[..., Any]
) -> Target:
    """Build a warp's target. `arguments` makes the rest of a check from an image, an interpolation and a fill."""

    def checks() -> Iterator[tuple[object, ...]]:
        """Make a warp's checks. torch makes a small grid in another way than a large one."""
        for image, mode, fill in [
            (tensor_pattern(2, 7, 9), "bilinear", None),
            (tensor_pattern(1, 67, 71), "bilinear", None),
            (tensor_pattern(2, 2, 11, 13), "bilinear", [3.0, 9.5]),
            (tensor_pattern(2, 2, 11, 13), "nearest", [3.0, 9.5]),
            (tensor_pattern(3, 13, 11, dtype="uint8"), "bilinear", [7.0]),
            (tensor_pattern(3, 13, 11, dtype="uint8"), "nearest", None),
        ]:
            yield image, *arguments(image, mode if place.module is V1 else InterpolationMode(mode), fill)

    run, safely = partial(_run, warp), partial(_leave_safely, place, warp)
    return Target(op, place, plan, run, checks, _FUSINGS, has_own_arithmetic=True, fallback=safely)


def _place(module: ModuleType, signature: str, helpers: Sequence[str] = ()) -> Function:
    return Function(module, signature, helpers=helpers, floor=plans.MANY_PLANES_FLOOR)


def _expands(fill: Fill) -> bool:
    """Choose one check of a rotation to expand. That needs float32 as the default dtype, which the others do not."""
    return fill == [7.0] and torch.get_default_dtype() is torch.float32


def _centre(fill: Fill) -> list[float] | None:
    """Choose some checks to turn about another point than the middle."""
    return None if fill is None else [2.0, 3.5]


_CHECK_V1 = "_assert_grid_transform_inputs(img, matrix, interpolation, fill, supported_interpolation_modes, coeffs)"
_CHECK_V2 = "_assert_grid_transform_inputs(image, matrix, interpolation, fill, supported_interpolation_modes, coeffs)"
_MODE = "_check_interpolation(interpolation)"
_SIZE = "_compute_affine_output_size(matrix, w, h)"
_INVERSE = "_get_inverse_affine_matrix(center, angle, translate, scale, shear, inverted)"
_PARSE = "_affine_parse_args(angle, translate, scale, shear, interpolation, center)"
_SOLVE = "_perspective_coefficients(startpoints, endpoints, coefficients)"
TARGETS = [
    _target(
        "rotate",
        _place(V1, "rotate(img, matrix, interpolation, expand, fill)", helpers=[_CHECK_V1, _SIZE]),
        plans.plan_rotate_v1,
        _warp_affine,
        lambda image, mode, fill: (_MATRIX, mode, _expands(fill), fill),
    ),
    _target(
        "rotate",
        _place(
            V2_GEOMETRY,
            "rotate_image(image, angle, interpolation, expand, center, fill)",
            helpers=[_CHECK_V2, _MODE, _SIZE, _INVERSE],
        ),
        plans.plan_rotate_v2,
        _warp_affine,
        lambda image, mode, fill: (-41.3, mode, _expands(fill), _centre(fill), fill),
    ),
    _target(
        "affine",
        _place(V1, "affine(img, matrix, interpolation, fill)", helpers=[_CHECK_V1]),
        plans.plan_affine_v1,
        _warp_affine,
        lambda image, mode, fill: (_MATRIX, mode, fill),
    ),
    _target(
        "affine",
        _place(
            V2_GEOMETRY,
            "affine_image(image, angle, translate, scale, shear, interpolation, fill, center)",
            helpers=[_CHECK_V2, _MODE, _PARSE, _INVERSE],
        ),
        plans.plan_affine_v2,
        _warp_affine,
        lambda image, mode, fill: (41.3, [0.7, -1.2], 0.9, [5.0, -3.0], mode, fill, _centre(fill)),
    ),
    _target(
        "perspective",
        _place(V1, "perspective(img, perspective_coeffs, interpolation, fill)", helpers=[_CHECK_V1]),
        plans.plan_perspective_v1,
        _warp_perspective,
        lambda image, mode, fill: (_COEFFICIENTS, mode, fill),
    ),
    _target(
        "perspective",
        _place(
            V2_GEOMETRY,
            "perspective_image(image, startpoints, endpoints, interpolation, fill, coefficients)",
            helpers=[_CHECK_V2, _MODE, _SOLVE],
        ),
        plans.plan_perspective_v2,
        _warp_perspective,
        lambda image, mode, fill: (None, None, mode, fill, _COEFFICIENTS),
    ),
    Target(
        "perspective",
        Function(functional, "_get_perspective_coeffs(startpoints, endpoints)"),
        plans.plan_coefficients,
        run_coefficients,
        lambda: [_CORNERS, _CORNERS[::-1]],
        has_own_arithmetic=True,
        counts=Counts.NOTHING,
    ),
    _target(
        "elastic",
        _place(V1, "elastic_transform(img, displacement, interpolation, fill)"),
        plans.plan_elastic_v1,
        _warp_elastic,
        lambda image, mode, fill: (_shifts(image), mode, fill),
    ),
    _target(
        "elastic",
        _place(V2_GEOMETRY, "elastic_image(image, displacement, interpolation, fill)", helpers=[_MODE]),
        plans.plan_elastic_v2,
        _warp_elastic,
        lambda image, mode, fill: (_shifts(image), mode, fill),
    ),
]

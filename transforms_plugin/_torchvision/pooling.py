"""torchvision's RoI kernels. A variant says whether its sampling is fused."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from visionops._core.jobs import SpecialPath, may_take
from visionops._core.types import INT32, Array
from visionops._core.views import View, allocate
from visionops._kernels.pool import enums
from visionops._pooling import engine
from visionops._pooling.engine import Spec

from .. import _state
from .._shared.places import Function, Kernel, private_module
from .._shared.plans import Decline, unusual
from .._shared.self_check import likelier_first, pattern, tensor_pattern
from .._shared.targets import Counts, Target

FUSINGS = likelier_first(plain=False, fused=True)

_FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
_LARGEST_HARMLESS_SIDE = 4096  # of an adaptively sampled box; torchvision keeps a table entry for each sample


@dataclass(slots=True)
class PoolPlan:
    spec: Spec
    values: View  # the maps, or for a backward op the gradient of the pooled values
    rois: View
    map_shape: tuple[int, ...]
    winners: View | None = None  # of each maximum, for a backward op


Planned = PoolPlan | Decline


@functools.lru_cache
def align_spec(height: int, width: int, scale: float, ratio: int, *, aligned: bool, position_sensitive: bool) -> Spec:
    binning = enums.SAMPLED_ALIGNED if aligned else enums.SAMPLED
    return Spec(binning, enums.MEAN, position_sensitive, height, width, scale, max(ratio, 0))


def maximum_spec(height: int, width: int, scale: float) -> Spec:
    reduction = enums.MAXIMUM_HIDING_NAN if _state.exact else enums.MAXIMUM
    return Spec(enums.WHOLE_PIXELS, reduction, False, height, width, scale)


@functools.lru_cache
def ps_pool_spec(height: int, width: int, scale: float) -> Spec:
    return Spec(enums.WHOLE_PIXELS_PS, enums.MEAN, True, height, width, scale)


def _plan(spec: Spec, values: Any, rois: Any, map_shape: tuple[int, ...]) -> Planned:
    """Plan a pooling.

    torchvision refuses what is declined here before it reads anything, so those calls keep its errors.
    """
    if values.dtype not in _FLOATS or rois.dtype is not values.dtype:
        return Decline("unsupported dtype")
    if rois.ndim == 2 and rois.shape[1] != 5:
        return unusual("shape of boxes")
    return PoolPlan(spec, View(values), View(rois), map_shape)


def plan_forward(spec: Spec, input: Array, rois: Array) -> Planned:
    shape = tuple(input.shape)
    sets = spec.height * spec.width
    if spec.position_sensitive and spec.height > 0 and spec.width > 0 and len(shape) == 4 and shape[1] % sets:
        return Decline("channels that output_size does not divide")
    return _plan(spec, input, rois, shape)


def _is_sampled(spec: Spec) -> bool:
    return spec.binning in (enums.SAMPLED, enums.SAMPLED_ALIGNED)


def _spec(plan: PoolPlan, fuses: bool | None) -> Spec:
    return plan.spec._replace(reduction=enums.FUSED_MEAN) if fuses and _is_sampled(plan.spec) else plan.spec


def run_forward(plan: PoolPlan, fuses: bool | None) -> Array:
    return engine.forward(_spec(plan, fuses), plan.values, plan.rois)[0]


def run_with_winners(plan: PoolPlan, fuses: bool | None) -> object:
    return engine.forward(plan.spec, plan.values, plan.rois, keeps_winners=True)


def run_with_channels(plan: PoolPlan, fuses: bool | None) -> tuple[Array, Array]:
    """Pool by position. The second result names the input channel of each output. Backward works that out again."""
    pooled = run_forward(plan, fuses)
    channels = allocate(tuple(pooled.shape), INT32, tensor=True)
    channels.numpy()[...] = np.arange(plan.map_shape[1], dtype=INT32).reshape(channels.shape[1:])
    return pooled, channels.data


def run_backward(plan: PoolPlan, fuses: bool | None) -> Array:
    return engine.backward(_spec(plan, fuses), plan.values, plan.rois, plan.winners, plan.map_shape)


def _is_harmless(plan: PoolPlan) -> bool:
    """Tell whether torchvision can take a call without a crash or a hang. Raises for boxes that nobody can take."""
    spec, rois = plan.spec, plan.rois
    engine.checked_rois(spec, plan.map_shape, rois, rois.itemsize)
    if rois.itemsize == 2 or math.prod(engine.pooled_shape(spec, plan.map_shape, rois.shape)) >= 2**31:
        return False
    if not _is_sampled(spec) or spec.sampling_ratio > 0:
        return True
    sides = (rois.numpy()[:, 3:] - rois.numpy()[:, 1:3]) * spec.spatial_scale
    if spec.binning == enums.SAMPLED_ALIGNED and not (sides > 0).all():
        return False
    return bool((sides <= _LARGEST_HARMLESS_SIDE).all())


# These take the arguments of the ops' schemas.


def plan_roi_align(
    input: Tensor, rois: Tensor, scale: float, height: int, width: int, ratio: int, aligned: bool
) -> Planned:
    spec = align_spec(height, width, scale, ratio, aligned=aligned, position_sensitive=False)
    return plan_forward(spec, input, rois)


def plan_roi_align_backward(grad: Tensor, rois: Tensor, scale: float, height: int, width: int, *rest: Any) -> Planned:
    *map_shape, ratio, aligned = rest
    spec = align_spec(height, width, scale, ratio, aligned=aligned, position_sensitive=False)
    return _plan(spec, grad, rois, tuple(map_shape))


def plan_roi_pool(input: Tensor, rois: Tensor, scale: float, height: int, width: int) -> Planned:
    return plan_forward(maximum_spec(height, width, scale), input, rois)


def plan_roi_pool_backward(
    grad: Tensor, rois: Tensor, argmax: Tensor, scale: float, height: int, width: int, *map_shape: int
) -> Planned:
    plan = _plan(maximum_spec(height, width, scale), grad, rois, map_shape)
    if isinstance(plan, PoolPlan):
        plan.winners = View(argmax)
    return plan


def plan_ps_roi_align(input: Tensor, rois: Tensor, scale: float, height: int, width: int, ratio: int) -> Planned:
    return plan_forward(align_spec(height, width, scale, ratio, aligned=True, position_sensitive=True), input, rois)


def plan_ps_roi_align_backward(
    grad: Tensor, rois: Tensor, channels: Tensor, scale: float, height: int, width: int, ratio: int, *map_shape: int
) -> Planned:
    return _plan(align_spec(height, width, scale, ratio, aligned=True, position_sensitive=True), grad, rois, map_shape)


def plan_ps_roi_pool(input: Tensor, rois: Tensor, scale: float, height: int, width: int) -> Planned:
    return plan_forward(ps_pool_spec(height, width, scale), input, rois)


def plan_ps_roi_pool_backward(
    grad: Tensor, rois: Tensor, channels: Tensor, scale: float, height: int, width: int, *map_shape: int
) -> Planned:
    """Plan the gradient of the forward op. torchvision's takes in the last row and column, which that never reads."""
    forward = _PS_ROI_POOL.variant()
    if isinstance(forward, Decline):  # its bins may then be others than ours
        return forward
    return _plan(ps_pool_spec(height, width, scale), grad, rois, map_shape)


_MAP_SHAPE = (2, 16, 9, 11)
BINS = (0.7, 4, 4)  # a scale, then the output's size. Fusing shows only from the fourth bin on.
# Inside, overhanging each corner, under a pixel wide, and off the map.
_ROIS = [[0, 1.3, 2.1, 9.7, 8.4], [1, -3, -2.5, 6, 7.1], [1, 7.5, 4, 19, 17], [0, 5, 5, 5.4, 5.7], [0, 30, 30, 40, 40]]
_ROIS += np.c_[np.arange(12) % 2, pattern(12, 4) / 99 + [0, 0, 5, 4]].tolist()  # whose last bits vary


def inputs_for_checks() -> Iterator[tuple[Tensor, Tensor]]:
    for dtype in ("float32", "float64"):
        yield tensor_pattern(*_MAP_SHAPE, dtype=dtype), torch.from_numpy(np.array(_ROIS, dtype))


def _forward_checks(*options: tuple[object, ...]) -> Callable[[], Iterator[tuple[object, ...]]]:
    """Return what makes the checks of a forward op. Each of the options ends the arguments of one."""
    return lambda: ((*inputs, *BINS, *each) for inputs in inputs_for_checks() for each in options)


def _backward_checks(name: str, *options: tuple[object, ...]) -> Callable[[], Iterator[tuple[object, ...]]]:
    def checks() -> Iterator[tuple[object, ...]]:
        for maps, rois in inputs_for_checks():
            if name == "ps_roi_pool":
                rois = rois[rois[:, 3] < _MAP_SHAPE[3]]  # at the border, its gradient is wrong and ours is not
            for each in options:
                results = getattr(torch.ops.torchvision, name)(maps, rois, *BINS, *each)
                pooled, *second = [results] if name == "roi_align" else results
                gradient = tensor_pattern(*pooled.shape, dtype=maps.numpy().dtype.name)
                sizes = (*_MAP_SHAPE, *each) if name == "roi_align" else (*each, *_MAP_SHAPE)
                yield gradient, rois, *second, *BINS, *sizes

    return checks


def _target(signature: str, plan: Callable[..., Planned], run: Callable[..., Any], checks: Callable[[], Any]) -> Target:
    def run_unless_harmless(plan: PoolPlan, *arguments: object) -> object:
        return place.original(*arguments) if _is_harmless(plan) else run(plan, None)

    op, place = signature.partition("(")[0].removeprefix("_"), Kernel(signature)
    return Target(op, place, plan, run, checks, FUSINGS, has_own_arithmetic=True, fallback=run_unless_harmless)


def _without_unused_gradient(op: str) -> Target:
    """Spare backward a gradient that it never reads.

    Autograd would hand backward a zero gradient for the integer output, as large as the real one and never read.
    """
    place = Function(private_module("torchvision._autograd_registrations"), f"_{op}_setup_context(ctx, inputs, output)")

    def remember_for_backward(arguments: tuple[Any, ...], variant: None) -> None:
        ctx, inputs, _ = arguments
        place.original(*arguments)
        if inputs[0].is_cpu and may_take(SpecialPath.UNUSED_GRADIENTS):
            ctx._materialize_non_diff_grads = False

    return Target(op, place, lambda *arguments: arguments, remember_for_backward, None, counts=Counts.NOTHING)


_BINS = "spatial_scale, pooled_height, pooled_width"
_MAPS = "batch_size, channels, height, width"
_ALIGN_OPTIONS = (2, False), (-1, False), (-1, True)  # sampling_ratio and aligned
_PS_ALIGN_OPTIONS = (2,), (-1,)
_PS_ROI_POOL = _target(f"ps_roi_pool(input, rois, {_BINS})", plan_ps_roi_pool, run_with_channels, _forward_checks(()))
# fmt: off
TARGETS = [
    _target(f"roi_align(input, rois, {_BINS}, sampling_ratio, aligned)",
            plan_roi_align, run_forward, _forward_checks(*_ALIGN_OPTIONS)),
    _target(f"_roi_align_backward(grad, rois, {_BINS}, {_MAPS}, sampling_ratio, aligned)",
            plan_roi_align_backward, run_backward, _backward_checks("roi_align", *_ALIGN_OPTIONS)),
    _target(f"roi_pool(input, rois, {_BINS})",
            plan_roi_pool, run_with_winners, _forward_checks(())),
    _target(f"_roi_pool_backward(grad, rois, argmax, {_BINS}, {_MAPS})",
            plan_roi_pool_backward, run_backward, _backward_checks("roi_pool", ())),
    _target(f"ps_roi_align(input, rois, {_BINS}, sampling_ratio)",
            plan_ps_roi_align, run_with_channels, _forward_checks(*_PS_ALIGN_OPTIONS)),
    _target(f"_ps_roi_align_backward(grad, rois, channel_mapping, {_BINS}, sampling_ratio, {_MAPS})",
            plan_ps_roi_align_backward, run_backward, _backward_checks("ps_roi_align", *_PS_ALIGN_OPTIONS)),
    _PS_ROI_POOL,
    _target(f"_ps_roi_pool_backward(grad, rois, channel_mapping, {_BINS}, {_MAPS})",
            plan_ps_roi_pool_backward, run_backward, _backward_checks("ps_roi_pool", ())),
    *map(_without_unused_gradient, ("roi_pool", "ps_roi_pool", "ps_roi_align")),
]
# fmt: on

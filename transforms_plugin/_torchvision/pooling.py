"""torchvision's RoI kernels. Parameters are named as in the ops' schemas."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from visionops._core.types import INT32, Array
from visionops._core.views import View, allocate
from visionops._kernels.common import enums
from visionops._pooling import engine
from visionops._pooling.engine import Spec

from .. import _state
from .._guard import UNUSUAL, Fallback
from .._self_check import likelier_first, pattern, tensor_pattern
from .._targets import Target

FUSINGS = likelier_first(False, True)  # whether sampling is fused

_FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
_LARGEST_HARMLESS_SIDE = 4096  # of an adaptively sampled box; torchvision keeps a table entry for each sample


def _views(values: Tensor, rois: Tensor) -> tuple[View, View]:
    """torchvision refuses these calls before it reads anything, so they keep its errors."""
    if values.dtype not in _FLOATS or rois.dtype is not values.dtype:
        raise Fallback("unsupported dtype")
    if rois.ndim == 2 and rois.shape[1] != 5:
        raise Fallback(UNUSUAL)
    return View(values), View(rois)


def _verify(target: Target, spec: Spec, map_shape: tuple[int, ...], rois: View) -> Spec:
    """The spec with torchvision's bits. Where there is none, it gets the call, unless that would crash or hang it."""
    try:
        if target.variant() and spec.binning <= enums.SAMPLED_ALIGNED:
            return spec._replace(reduction=enums.FUSED_MEAN)
    except Fallback:
        engine.checked_rois(spec, map_shape, rois, rois.itemsize)
        is_harmless = rois.itemsize > 2 and math.prod(engine.pooled_shape(spec, map_shape, rois.shape)) < 2**31
        if spec.binning <= enums.SAMPLED_ALIGNED and spec.sampling_ratio <= 0:
            sides = (rois.numpy()[:, 3:] - rois.numpy()[:, 1:3]) * spec.spatial_scale
            is_aligned = spec.binning == enums.SAMPLED_ALIGNED
            is_harmless &= bool((sides <= _LARGEST_HARMLESS_SIDE).all() and (not is_aligned or (sides > 0).all()))
        if is_harmless:
            raise
    return spec


def forward(target: Target, spec: Spec, input: Tensor, rois: Tensor, keeps_winners: bool = False) -> tuple[Any, Any]:
    maps, boxes = _views(input, rois)
    sets = spec.height * spec.width if spec.position_sensitive and spec.height > 0 else 0
    if sets > 0 and len(maps.shape) == 4 and maps.shape[1] % sets:
        raise Fallback(UNUSUAL)
    return engine.forward(_verify(target, spec, maps.shape, boxes), maps, boxes, keeps_winners)


def _backward(target: Target, spec: Spec, grad: Tensor, rois: Tensor, winners: Tensor | None, *shape: int) -> Array:
    gradient, boxes = _views(grad, rois)
    spec = _verify(target, spec, shape, boxes)
    return engine.backward(spec, gradient, boxes, None if winners is None else View(winners), shape)


def _position_sensitive(target: Target, spec: Spec, input: Tensor, rois: Tensor) -> tuple[Array, Array]:
    """The second result names the input channel of each output. Backward works that out again."""
    pooled = forward(target, spec, input, rois)[0]
    channels = allocate(tuple(pooled.shape), INT32, True)
    channels.numpy()[...] = np.arange(input.shape[1], dtype=INT32).reshape(channels.shape[1:])
    return pooled, channels.data


@functools.lru_cache
def align_spec(aligned: bool, position_sensitive: bool, height: int, width: int, scale: float, ratio: int) -> Spec:
    binning = enums.SAMPLED_ALIGNED if aligned else enums.SAMPLED
    return Spec(binning, enums.MEAN, position_sensitive, height, width, scale, max(ratio, 0))


def maximum_spec(height: int, width: int, scale: float) -> Spec:
    reduction = enums.MAXIMUM_HIDING_NAN if _state.exact else enums.MAXIMUM
    return Spec(enums.WHOLE_PIXELS, reduction, False, height, width, scale)


@functools.lru_cache
def ps_pool_spec(height: int, width: int, scale: float) -> Spec:
    return Spec(enums.WHOLE_PIXELS_PS, enums.MEAN, True, height, width, scale)


def remember_for_backward(target: Target, ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    """Autograd would hand backward a zero gradient for the integer output, as large as the real one and never read."""
    target.original(ctx, inputs, output)
    if inputs[0].is_cpu:
        ctx._materialize_non_diff_grads = False


# fmt: off
def roi_align(
    target: Target,
    input: Tensor, rois: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int, sampling_ratio: int,
    aligned: bool,
) -> Array:
    spec = align_spec(aligned, False, pooled_height, pooled_width, spatial_scale, sampling_ratio)
    return forward(target, spec, input, rois)[0]


def roi_align_backward(
    target: Target,
    grad: Tensor, rois: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int,
    batch_size: int, channels: int, height: int, width: int, sampling_ratio: int, aligned: bool,
) -> Array:
    spec = align_spec(aligned, False, pooled_height, pooled_width, spatial_scale, sampling_ratio)
    return _backward(target, spec, grad, rois, None, batch_size, channels, height, width)


def roi_pool(
    target: Target,
    input: Tensor, rois: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int,
) -> tuple[Array, Array]:
    return forward(target, maximum_spec(pooled_height, pooled_width, spatial_scale), input, rois, True)


def roi_pool_backward(
    target: Target,
    grad: Tensor, rois: Tensor, argmax: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int,
    batch_size: int, channels: int, height: int, width: int,
) -> Array:
    spec = maximum_spec(pooled_height, pooled_width, spatial_scale)
    return _backward(target, spec, grad, rois, argmax, batch_size, channels, height, width)


def ps_roi_align(
    target: Target,
    input: Tensor, rois: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int, sampling_ratio: int,
) -> tuple[Array, Array]:
    spec = align_spec(True, True, pooled_height, pooled_width, spatial_scale, sampling_ratio)
    return _position_sensitive(target, spec, input, rois)


def ps_roi_align_backward(
    target: Target,
    grad: Tensor, rois: Tensor, channel_mapping: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int,
    sampling_ratio: int, batch_size: int, channels: int, height: int, width: int,
) -> Array:
    spec = align_spec(True, True, pooled_height, pooled_width, spatial_scale, sampling_ratio)
    return _backward(target, spec, grad, rois, None, batch_size, channels, height, width)


def ps_roi_pool(
    target: Target,
    input: Tensor, rois: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int,
) -> tuple[Array, Array]:
    return _position_sensitive(target, ps_pool_spec(pooled_height, pooled_width, spatial_scale), input, rois)


def ps_roi_pool_backward(
    target: Target,
    grad: Tensor, rois: Tensor, channel_mapping: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int,
    batch_size: int, channels: int, height: int, width: int,
) -> Array:
    binning = enums.WHOLE_PIXELS_PS_UNCLIPPED if _state.exact else enums.WHOLE_PIXELS_PS
    spec = Spec(binning, enums.MEAN, True, pooled_height, pooled_width, spatial_scale)
    return _backward(target, spec, grad, rois, None, batch_size, channels, height, width)
# fmt: on


_MAP_SHAPE = (2, 16, 9, 11)
BINS = (0.7, 4, 4)  # a scale, then the output's size. Fusing shows only from the fourth bin on.
# Inside, overhanging each corner, under a pixel wide, and off the map.
_ROIS = [[0, 1.3, 2.1, 9.7, 8.4], [1, -3, -2.5, 6, 7.1], [1, 7.5, 4, 19, 17], [0, 5, 5, 5.4, 5.7], [0, 30, 30, 40, 40]]
_ROIS += np.c_[np.arange(12) % 2, pattern(12, 4) / 99 + [0, 0, 5, 4]].tolist()  # whose last bits vary


def inputs_for_checks() -> Iterator[tuple[Tensor, Tensor]]:
    for dtype in ("float32", "float64"):
        yield tensor_pattern(*_MAP_SHAPE, dtype=dtype), torch.from_numpy(np.array(_ROIS, dtype))


def _targets(
    name: str, adapter: Callable[..., object], backward: Callable[..., object], *options: tuple[object, ...]
) -> list[Target]:
    """Each of the options ends the arguments of a check."""

    def checks() -> Iterator[tuple[object, ...]]:
        return ((*inputs, *BINS, *each) for inputs in inputs_for_checks() for each in options)

    def backward_checks() -> Iterator[tuple[object, ...]]:
        for (maps, rois), each in ((inputs, each) for inputs in inputs_for_checks() for each in options):
            results = getattr(torch.ops.torchvision, name)(maps, rois, *BINS, *each)
            pooled, *second = [results] if name == "roi_align" else results
            gradient = torch.from_numpy(pattern(*pooled.shape, dtype=maps.numpy().dtype.name))
            sizes = (*_MAP_SHAPE, *each) if name == "roi_align" else (*each, *_MAP_SHAPE)
            yield gradient, rois, *second, *BINS, *sizes

    return [
        Target(name, f"torchvision::{name}", adapter, checks, FUSINGS),
        Target(f"{name}_backward", f"torchvision::_{name}_backward", backward, backward_checks, FUSINGS),
    ]


TARGETS = [
    *_targets("roi_align", roi_align, roi_align_backward, (2, False), (-1, False), (-1, True)),
    *_targets("roi_pool", roi_pool, roi_pool_backward, ()),
    *_targets("ps_roi_align", ps_roi_align, ps_roi_align_backward, (2,), (-1,)),
    *_targets("ps_roi_pool", ps_roi_pool, ps_roi_pool_backward, ()),
    *(
        Target(op, f"torchvision._autograd_registrations:_{op}_setup_context", remember_for_backward, is_counted=False)
        for op in ("roi_pool", "ps_roi_pool", "ps_roi_align")
    ),
]

"""Adapters for torchvision's RoI kernels. Parameters are named as in the ops' schemas."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from visionops import _pool_engine as engine
from visionops._arrays import INT32, allocate
from visionops._pool_engine import Spec
from visionops._pool_torch import backward, forward

from . import _state
from ._guard import Fallback

_FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


def _check_tensors(values: Tensor, rois: Tensor) -> None:
    """torchvision refuses these calls before it reads anything, so they keep its errors."""
    if values.dtype not in _FLOATS or rois.dtype is not values.dtype:
        raise Fallback("unsupported dtype")
    if rois.ndim == 2 and rois.shape[1] != 5:
        raise Fallback("unusual argument")


def check_call(spec: Spec, input: Tensor, rois: Tensor) -> None:
    _check_tensors(input, rois)
    sets = spec.height * spec.width if spec.position_sensitive and spec.height > 0 else 0
    if sets > 0 and input.ndim == 4 and input.shape[1] % sets:
        raise Fallback("unusual argument")


def _forward(spec: Spec, input: Tensor, rois: Tensor) -> tuple[Tensor, Tensor]:
    check_call(spec, input, rois)
    return forward(spec, input, rois, spec.reduction != engine.MEAN)


def _backward(spec: Spec, grad: Tensor, rois: Tensor, winners: Tensor | None, *shape: int) -> Tensor:
    _check_tensors(grad, rois)
    return backward(spec, grad, rois, winners, shape)


def _position_sensitive(spec: Spec, input: Tensor, rois: Tensor) -> tuple[Tensor, Tensor]:
    """The second result names the input channel of each output. Backward works that out again."""
    pooled = _forward(spec, input, rois)[0]
    channels, table = allocate(pooled.shape, INT32, True)
    table[...] = np.arange(input.shape[1], dtype=INT32).reshape(table.shape[1:])
    return pooled, channels


@functools.lru_cache
def align_spec(aligned: bool, position_sensitive: bool, height: int, width: int, scale: float, ratio: int) -> Spec:
    binning = engine.SAMPLED_ALIGNED if aligned else engine.SAMPLED
    return Spec(binning, engine.MEAN, position_sensitive, height, width, scale, max(ratio, 0))


def maximum_spec(height: int, width: int, scale: float) -> Spec:
    reduction = engine.MAXIMUM_HIDING_NAN if _state.exact else engine.MAXIMUM
    return Spec(engine.WHOLE_PIXELS, reduction, False, height, width, scale)


@functools.lru_cache
def ps_pool_spec(height: int, width: int, scale: float) -> Spec:
    return Spec(engine.WHOLE_PIXELS_PS, engine.MEAN, True, height, width, scale)


def remember_for_backward(original: Any, ctx: Any, inputs: Any, output: Any) -> None:
    """Autograd would hand backward a zero gradient for the integer output, as large as the real one and never read."""
    original(ctx, inputs, output)
    if inputs[0].is_cpu:
        ctx._materialize_non_diff_grads = False


# fmt: off
def roi_align(
    input: Tensor, rois: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int, sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    spec = align_spec(aligned, False, pooled_height, pooled_width, spatial_scale, sampling_ratio)
    return _forward(spec, input, rois)[0]


def roi_align_backward(
    grad: Tensor, rois: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int,
    batch_size: int, channels: int, height: int, width: int, sampling_ratio: int, aligned: bool,
) -> Tensor:
    spec = align_spec(aligned, False, pooled_height, pooled_width, spatial_scale, sampling_ratio)
    return _backward(spec, grad, rois, None, batch_size, channels, height, width)


def roi_pool(
    input: Tensor, rois: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int,
) -> tuple[Tensor, Tensor]:
    return _forward(maximum_spec(pooled_height, pooled_width, spatial_scale), input, rois)


def roi_pool_backward(
    grad: Tensor, rois: Tensor, argmax: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int,
    batch_size: int, channels: int, height: int, width: int,
) -> Tensor:
    spec = maximum_spec(pooled_height, pooled_width, spatial_scale)
    return _backward(spec, grad, rois, argmax, batch_size, channels, height, width)


def ps_roi_align(
    input: Tensor, rois: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int, sampling_ratio: int,
) -> tuple[Tensor, Tensor]:
    spec = align_spec(True, True, pooled_height, pooled_width, spatial_scale, sampling_ratio)
    return _position_sensitive(spec, input, rois)


def ps_roi_align_backward(
    grad: Tensor, rois: Tensor, channel_mapping: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int,
    sampling_ratio: int, batch_size: int, channels: int, height: int, width: int,
) -> Tensor:
    spec = align_spec(True, True, pooled_height, pooled_width, spatial_scale, sampling_ratio)
    return _backward(spec, grad, rois, None, batch_size, channels, height, width)


def ps_roi_pool(
    input: Tensor, rois: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int,
) -> tuple[Tensor, Tensor]:
    return _position_sensitive(ps_pool_spec(pooled_height, pooled_width, spatial_scale), input, rois)


def ps_roi_pool_backward(
    grad: Tensor, rois: Tensor, channel_mapping: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int,
    batch_size: int, channels: int, height: int, width: int,
) -> Tensor:
    binning = engine.WHOLE_PIXELS_PS_UNCLIPPED if _state.exact else engine.WHOLE_PIXELS_PS
    spec = Spec(binning, engine.MEAN, True, pooled_height, pooled_width, spatial_scale)
    return _backward(spec, grad, rois, None, batch_size, channels, height, width)
# fmt: on

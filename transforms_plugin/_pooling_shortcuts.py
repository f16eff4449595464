"""Adapters for the Python functions of torchvision's RoI ops, for calls that nothing records.

They spare the dispatcher, which costs more than pooling one box, and the second output that only backward reads.
What they decline goes on to the kernels in _pooling.py, which count it.
"""

from typing import Any

import torch
from torch import Tensor
from torchvision.ops._utils import check_roi_boxes_shape, convert_boxes_to_roi_format

from visionops._pool_engine import Spec
from visionops._pool_torch import forward

from . import _state
from ._guard import Fallback, plain
from ._pooling import align_spec, check_call, maximum_spec, ps_pool_spec

_UNUSUAL = "unusual argument"


def _settings(output_size: Any, scale: Any, ratio: Any = 0) -> tuple[int, int, float]:
    height = width = output_size
    if type(output_size) in (tuple, list) and len(output_size) == 2:
        height, width = output_size
    if not type(height) is type(width) is type(ratio) is int or type(scale) not in (float, int):
        raise Fallback(_UNUSUAL)
    return height, width, float(scale)


def _pool(op: str, spec: Spec, input: Any, boxes: Any) -> Tensor:
    input = plain(input)
    if torch._C._is_any_autocast_enabled():
        raise Fallback("autocast")
    if type(boxes) is list:
        check_roi_boxes_shape(boxes)
        boxes = convert_boxes_to_roi_format(boxes)
    boxes = plain(boxes)
    if boxes.ndim != 2:
        raise Fallback(_UNUSUAL)
    check_call(spec, input, boxes)
    pooled = forward(spec, input, boxes, False)[0]
    _state.record(op)
    return pooled


def roi_align(
    original: Any,
    input: Any,
    boxes: Any,
    output_size: Any,
    spatial_scale: Any = 1.0,
    sampling_ratio: Any = -1,
    aligned: Any = False,
) -> Tensor:
    if type(aligned) is not bool:
        raise Fallback(_UNUSUAL)
    spec = align_spec(aligned, False, *_settings(output_size, spatial_scale, sampling_ratio), sampling_ratio)
    return _pool("roi_align", spec, input, boxes)


def roi_pool(original: Any, input: Any, boxes: Any, output_size: Any, spatial_scale: Any = 1.0) -> Tensor:
    return _pool("roi_pool", maximum_spec(*_settings(output_size, spatial_scale)), input, boxes)


def ps_roi_align(
    original: Any, input: Any, boxes: Any, output_size: Any, spatial_scale: Any = 1.0, sampling_ratio: Any = -1
) -> Tensor:
    spec = align_spec(True, True, *_settings(output_size, spatial_scale, sampling_ratio), sampling_ratio)
    return _pool("ps_roi_align", spec, input, boxes)


def ps_roi_pool(original: Any, input: Any, boxes: Any, output_size: Any, spatial_scale: Any = 1.0) -> Tensor:
    return _pool("ps_roi_pool", ps_pool_spec(*_settings(output_size, spatial_scale)), input, boxes)

"""The Python functions of torchvision's RoI ops, for calls that nothing records.

They spare the dispatcher, which costs more than pooling one box, and the second output that only backward reads.
What they decline goes on to the kernels in pooling.py, which count it.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from visionops._core.types import Sides
from visionops._pooling.engine import Spec

from .. import _state
from .._counters import record
from .._guard import UNUSUAL, Fallback, plain
from .._targets import Target
from .pooling import BINS, FUSINGS, align_spec, forward, inputs_for_checks, maximum_spec, ps_pool_spec

Boxes = Tensor | list[Tensor]


def _settings(output_size: Sides, scale: float, ratio: int = 0) -> tuple[int, int, float]:
    sides = output_size if isinstance(output_size, (tuple, list)) else (output_size, output_size)
    if len(sides) != 2 or not type(sides[0]) is type(sides[1]) is type(ratio) is int or type(scale) not in (float, int):
        raise Fallback(UNUSUAL)
    return sides[0], sides[1], float(scale)  # type: ignore[return-value]


def _pool(target: Target, spec: Spec, input: Tensor, boxes: Boxes) -> Tensor:
    maps = plain(input)
    if torch.is_autocast_enabled("cpu"):
        raise Fallback("autocast")
    if type(boxes) is list:
        target.module.check_roi_boxes_shape(boxes)
        boxes = target.module.convert_boxes_to_roi_format(boxes)
    rois = plain(boxes)
    if len(rois.shape) != 2:
        raise Fallback(UNUSUAL)
    pooled = forward(target, spec, maps.data, rois.data)[0]  # type: ignore[arg-type]
    if not _state.thread.is_checking:
        record(target.op)
    return pooled


def roi_align(
    target: Target,
    input: Tensor,
    boxes: Boxes,
    output_size: Sides,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    if type(aligned) is not bool:
        raise Fallback(UNUSUAL)
    spec = align_spec(aligned, False, *_settings(output_size, spatial_scale, sampling_ratio), sampling_ratio)
    return _pool(target, spec, input, boxes)


def roi_pool(target: Target, input: Tensor, boxes: Boxes, output_size: Sides, spatial_scale: float) -> Tensor:
    return _pool(target, maximum_spec(*_settings(output_size, spatial_scale)), input, boxes)


def ps_roi_align(
    target: Target, input: Tensor, boxes: Boxes, output_size: Sides, spatial_scale: float, sampling_ratio: int
) -> Tensor:
    spec = align_spec(True, True, *_settings(output_size, spatial_scale, sampling_ratio), sampling_ratio)
    return _pool(target, spec, input, boxes)


def ps_roi_pool(target: Target, input: Tensor, boxes: Boxes, output_size: Sides, spatial_scale: float) -> Tensor:
    return _pool(target, ps_pool_spec(*_settings(output_size, spatial_scale)), input, boxes)


def _target(adapter: Callable[..., Tensor], *options: tuple[object, ...]) -> Target:
    def checks() -> Iterator[tuple[object, ...]]:
        return ((*inputs, BINS[1:], BINS[0], *each) for inputs in inputs_for_checks() for each in options)

    op, helpers = adapter.__name__, {"check_roi_boxes_shape": "boxes", "convert_boxes_to_roi_format": "boxes"}
    return Target(op, f"torchvision.ops.{op}:{op}", adapter, checks, FUSINGS, helpers, is_counted=False)


TARGETS = [
    _target(roi_align, (2, False), (-1, True)),
    _target(roi_pool, ()),
    _target(ps_roi_align, (2,), (-1,)),
    _target(ps_roi_pool, ()),
]

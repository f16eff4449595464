"""The Python functions of torchvision's RoI ops, for calls that nothing records.

They spare the dispatcher, which costs more than pooling one box, and the second output that only backward reads.
What they decline goes on to the kernels in pooling.py, which count it.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from visionops._core.jobs import SpecialPath, may_take
from visionops._core.types import Sides
from visionops._pooling.engine import Spec

from .._shared.guard import plain
from .._shared.places import Function, private_module
from .._shared.plans import NO_GAIN, Decline, unusual
from .._shared.targets import Counts, Target
from .pooling import (
    BINS,
    FUSINGS,
    Planned,
    align_spec,
    inputs_for_checks,
    maximum_spec,
    plan_forward,
    ps_pool_spec,
    run_forward,
)

Boxes = Tensor | list[Tensor]

_SWITCH = int(SpecialPath.POOLING_SHORT_CUTS)
_UTILITIES = private_module("torchvision.ops._utils")
_UNUSUAL_SETTINGS = unusual("output_size, spatial_scale, sampling_ratio or aligned")


def _bins(output_size: Sides, scale: float) -> tuple[int, int, float] | None:
    """Return the output's height and width, and the scale, or None unless they are plain numbers."""
    sides: Any = output_size if isinstance(output_size, (tuple, list)) else (output_size, output_size)
    if len(sides) != 2 or type(sides[0]) is not int or type(sides[1]) is not int or type(scale) not in (float, int):
        return None
    return sides[0], sides[1], float(scale)


def _plan(spec: Spec, input: Tensor, boxes: Boxes) -> Planned:
    if not may_take(_SWITCH):
        return NO_GAIN
    maps = plain(input)
    if isinstance(maps, Decline):
        return maps
    if torch.is_autocast_enabled("cpu"):
        return Decline("autocast")
    if type(boxes) is list:
        _UTILITIES.check_roi_boxes_shape(boxes)
        boxes = _UTILITIES.convert_boxes_to_roi_format(boxes)
    rois = plain(boxes)
    if isinstance(rois, Decline):
        return rois
    return plan_forward(spec, maps.data, rois.data) if len(rois.shape) == 2 else unusual("shape of boxes")


def plan_roi_align(input: Tensor, boxes: Boxes, output_size: Sides, scale: float, ratio: int, aligned: bool) -> Planned:
    bins = _bins(output_size, scale)
    if bins is None or type(ratio) is not int or type(aligned) is not bool:
        return _UNUSUAL_SETTINGS
    return _plan(align_spec(*bins, ratio, aligned=aligned, position_sensitive=False), input, boxes)


def plan_roi_pool(input: Tensor, boxes: Boxes, output_size: Sides, scale: float) -> Planned:
    bins = _bins(output_size, scale)
    return _UNUSUAL_SETTINGS if bins is None else _plan(maximum_spec(*bins), input, boxes)


def plan_ps_roi_align(input: Tensor, boxes: Boxes, output_size: Sides, scale: float, ratio: int) -> Planned:
    bins = _bins(output_size, scale)
    if bins is None or type(ratio) is not int:
        return _UNUSUAL_SETTINGS
    return _plan(align_spec(*bins, ratio, aligned=True, position_sensitive=True), input, boxes)


def plan_ps_roi_pool(input: Tensor, boxes: Boxes, output_size: Sides, scale: float) -> Planned:
    bins = _bins(output_size, scale)
    return _UNUSUAL_SETTINGS if bins is None else _plan(ps_pool_spec(*bins), input, boxes)


def _shortcut(signature: str, plan: Callable[..., Planned], *options: tuple[object, ...]) -> Target:
    """Build one op's short cut. Each of the options ends the arguments of a check."""

    def checks() -> Iterator[tuple[object, ...]]:
        return ((*inputs, BINS[1:], BINS[0], *each) for inputs in inputs_for_checks() for each in options)

    op, helpers = signature.partition("(")[0], ["check_roi_boxes_shape(boxes)", "convert_boxes_to_roi_format(boxes)"]
    place = Function(private_module(f"torchvision.ops.{op}"), signature, helpers=helpers)
    return Target(op, place, plan, run_forward, checks, FUSINGS, has_own_arithmetic=True, counts=Counts.FAST_CALLS)


_SHARED = "input, boxes, output_size, spatial_scale"
TARGETS = [
    _shortcut(f"roi_align({_SHARED}, sampling_ratio, aligned)", plan_roi_align, (2, False), (-1, True)),
    _shortcut(f"roi_pool({_SHARED})", plan_roi_pool, ()),
    _shortcut(f"ps_roi_align({_SHARED}, sampling_ratio)", plan_ps_roi_align, (2,), (-1,)),
    _shortcut(f"ps_roi_pool({_SHARED})", plan_ps_roi_pool, ()),
]

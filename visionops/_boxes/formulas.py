"""The box kernels' formulas in torch operations, for calls that autograd or a tracer must see."""

import math

import numpy as np
import torch
from torch import Tensor

from .._core.admission import check_storage, readable
from .._core.box_formats import as_corners
from .._core.types import Array
from . import rotated_formulas
from .engine import FORMATS, MEASURES, ROTATED_FORMATS, Coding, Metric


def _widened(**inputs: Array) -> list[Tensor]:
    tensors = []
    for name, value in inputs.items():
        if not isinstance(value, Tensor):
            value = torch.from_numpy(np.array(readable(value, name).numpy()))
        elif not torch.compiler.is_compiling():
            check_storage(value, name)
        tensors.append(value)
    dtype = torch.float64 if any(tensor.dtype == torch.float64 for tensor in tensors) else torch.float32
    return [tensor.to(dtype) for tensor in tensors]


def _corners(boxes: Tensor, box_format: int, offset: float) -> tuple[Tensor, Tensor]:
    head, tail = boxes[..., :2], boxes[..., 2:]
    if box_format == FORMATS["xywh"]:
        return head, head + tail - offset
    if box_format == FORMATS["cxcywh"]:
        return head - (tail - offset) / 2, head + (tail - offset) / 2
    return head, tail


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


def _ratio(part: Tensor, whole: Tensor) -> Tensor:
    """Divide. 0/0 is 0, with a finite gradient."""
    return part / torch.where(whole == 0, 1, whole)


def _slant(sides: Tensor) -> Tensor:
    empty = (sides == 0).all(-1)
    return torch.atan2(sides[..., 0], torch.where(empty, 1, sides[..., 1]))


def _share_of_area(area1: Tensor, area2: Tensor, shared: Tensor, measure: int) -> Tensor:
    """Compute IoF or IoS, and for any other measure IoU."""
    if measure == MEASURES["iof"]:
        return _ratio(shared, area1)
    if measure == MEASURES["ios"]:
        return _ratio(shared, torch.minimum(area1, area2))
    return _ratio(shared, area1 + area2 - shared)


def _rotated_overlap(first: Tensor, second: Tensor, fmt: str, measure: int) -> Tensor:
    """Measure pairs of rotated boxes, in float64 as the kernel does."""
    corners1, corners2 = as_corners(first.double(), fmt), as_corners(second.double(), fmt)
    return _share_of_area(*rotated_formulas.areas(corners1, corners2), measure).to(first.dtype)


def overlap(boxes1: Array, boxes2: Array, metric: Metric, *, paired: bool) -> Tensor:
    box_format, measure, offset, area_padding, _, epsilon = metric
    first, second = _widened(boxes1=boxes1, boxes2=boxes2)
    for fmt, rotated_format in ROTATED_FORMATS.items():
        if box_format == rotated_format:
            return _rotated_overlap(first, second, fmt, measure)
    if not paired:
        first, second = first.unsqueeze(-2), second.unsqueeze(-3)
    (low1, high1), (low2, high2) = _corners(first, box_format, offset), _corners(second, box_format, offset)

    def sides(low: Tensor, high: Tensor) -> Tensor:
        return (high - low + offset).clamp(min=0)

    sides1, sides2 = sides(low1, high1) + area_padding, sides(low2, high2) + area_padding
    shared = _area(sides(torch.maximum(low1, low2), torch.minimum(high1, high2)))
    area1, area2 = _area(sides1), _area(sides2)
    iou = _share_of_area(area1, area2, shared, measure)
    if measure in (MEASURES["iou"], MEASURES["iof"], MEASURES["ios"]):
        return iou
    hull = sides(torch.minimum(low1, low2), torch.maximum(high1, high2))
    if measure == MEASURES["giou"]:
        return iou - _ratio(_area(hull) - (area1 + area2 - shared), _area(hull))
    diou = iou - (((low1 + high1) - (low2 + high2)) / 2).square().sum(-1) / (hull.square().sum(-1) + epsilon)
    if measure == MEASURES["diou"]:
        return diou
    skew = 4 / math.pi**2 * (_slant(sides1) - _slant(sides2)).square()
    return diou - (skew / (1 - iou + skew + epsilon)).detach() * skew  # CIoU's trade-off weight is a constant


def _centres_and_sides(boxes: Tensor, offset: float) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2] + offset


def encode(anchors: Array, targets: Array, coding: Coding) -> Tensor:
    anchors, targets = _widened(anchors=anchors, targets=targets)
    centres, sides = _centres_and_sides(anchors, coding.offset)
    target_centres, target_sides = _centres_and_sides(targets, coding.offset)
    growth = target_sides / (sides + coding.padding)
    shift = (target_centres - centres) / (sides + coding.padding)
    raw = torch.cat([shift, (growth.abs() if coding.absolute else growth).log()], -1)
    return (raw - raw.new_tensor(coding.means)) / raw.new_tensor(coding.stds)


def decode(anchors: Array, deltas: Array, coding: Coding) -> Tensor:
    anchors, deltas = _widened(anchors=anchors, deltas=deltas)
    centres, sides = _centres_and_sides(anchors.unsqueeze(-2), coding.offset)
    raw = deltas.unflatten(-1, (deltas.shape[-1] // 4, 4)) * deltas.new_tensor(coding.stds) + deltas.new_tensor(
        coding.means
    )
    centres = centres + sides * raw[..., :2]
    growth = raw[..., 2:].clamp(-coding.largest_log_ratio, coding.largest_log_ratio).exp()
    reach = (sides * growth - coding.offset) / 2
    boxes = torch.cat([centres - reach, centres + reach], -1)
    if coding.bounds is not None:
        boxes = boxes.clamp(boxes.new_zeros(4), boxes.new_tensor(coding.bounds * 2))
    return boxes.flatten(-2)

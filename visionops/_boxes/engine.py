"""Runs the box kernels on checked arrays. The plugin comes through here too."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._core.types import FLOAT32, FLOAT64, INT64, Array
from .._core.views import View, allocate, check_size
from .._kernels.box import enums

FORMATS = {"xyxy": enums.XYXY, "xywh": enums.XYWH, "cxcywh": enums.CXCYWH}
ROTATED_FORMATS = {"cxcywhr": enums.CXCYWHR, "xywhr": enums.XYWHR, "xyxyxyxy": enums.XYXYXYXY}
ALL_FORMATS = FORMATS | ROTATED_FORMATS
AREA_MEASURES = {"iou": enums.IOU, "iof": enums.IOF, "ios": enums.IOS}  # those that any two shapes have
MEASURES = AREA_MEASURES | {"giou": enums.GIOU, "diou": enums.DIOU, "ciou": enums.CIOU}

MAX_BOXES = 2**31 - 1
MAX_MASK_PIXELS = 2**31 - 1


class Coding(NamedTuple):
    means: Sequence[float]
    stds: Sequence[float]
    offset: float
    padding: float = 0.0  # added to an anchor's sides when encoding
    absolute: bool = False  # whether encoding takes the logarithm of the ratio's magnitude
    largest_log_ratio: float = math.inf
    bounds: tuple[float, float] | None = None  # the largest decoded x and y


class Metric(NamedTuple):
    format: enums.BoxFormat
    measure: enums.Measure
    offset: float = 0.0
    area_padding: float = 0.0  # added to each side of an area, and not of an intersection
    keeps_nan: bool = False  # 0/0 stays NaN, as in torchvision
    epsilon: float = 1e-7  # added to the divisors of DIoU and CIoU


def is_rotated(box_format: enums.BoxFormat) -> bool:
    return box_format >= enums.CXCYWHR


def rotated(boxes: View, box_format: enums.BoxFormat, name: str) -> View:
    """Put rotated boxes in the one form that the kernels take. Raise for a box that is not finite."""
    return _kernels.active.box.prepare_rotated(boxes.converted(FLOAT64), box_format, name)


def precision(*views: View) -> np.dtype:
    """Choose the dtype to compute in. float32 cannot hold every 32-bit integer."""
    for view in views:
        if view.itemsize > (4 if view.is_float else 2):
            return FLOAT64
    return FLOAT32


def _packed(view: View, dtype: np.dtype, shape: tuple[int, ...]) -> View:
    return (view if view.shape == shape else View(np.broadcast_to(view.numpy(), shape))).converted(dtype)


def batch_shape(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    """Return the leading dimensions that two [..., N, 4] shapes broadcast to."""
    if first[:-2] == second[:-2]:
        return first[:-2]
    try:
        return np.broadcast_shapes(first[:-2], second[:-2])
    except ValueError:
        raise ValueError(f"the batch dimensions of boxes1 {first} and boxes2 {second} do not broadcast") from None


def overlap(first: View, second: View, dtype: np.dtype, metric: Metric, *, paired: bool = False) -> View:
    return _overlap(first, second, dtype, metric, paired=paired, indices=None)


def match(first: View, second: View, dtype: np.dtype, metric: Metric) -> tuple[View, View]:
    """Return the best overlap of each of the first boxes, and the index of its partner."""
    shape = (*batch_shape(first.shape, second.shape), first.shape[-2])
    indices = allocate(shape, INT64, tensor=first.is_tensor or second.is_tensor)
    return _overlap(first, second, dtype, metric, paired=False, indices=indices), indices


def _overlap(first: View, second: View, dtype: np.dtype, metric: Metric, *, paired: bool, indices: View | None) -> View:
    batch, rows, cols = batch_shape(first.shape, second.shape), first.shape[-2], second.shape[-2]
    if cols > MAX_BOXES:
        raise ValueError(f"boxes2 has {cols} boxes, past the limit of {MAX_BOXES}")
    shape = (*batch, rows) if paired or indices is not None else (*batch, rows, cols)
    output = allocate(shape, dtype, tensor=first.is_tensor or second.is_tensor)
    if output.size and cols and is_rotated(metric.format):
        first, second = (
            _packed(boxes, FLOAT64, (*batch, *boxes.shape[-2:]))
            for boxes in (rotated(first, metric.format, "boxes1"), rotated(second, metric.format, "boxes2"))
        )
        _kernels.active.box.RotatedOverlap(first, second, output, indices, metric, paired).complete()
    elif output.size and cols:
        first, second = _packed(first, dtype, (*batch, rows, 4)), _packed(second, dtype, (*batch, cols, 4))
        _kernels.active.box.Overlap(first, second, output, indices, metric, paired=paired).complete()
    elif indices is not None:
        output.numpy()[...], indices.numpy()[...] = 0, -1
    return output


def doubtful_pairs(first: View, second: View) -> tuple[np.ndarray, np.ndarray]:
    """Find the rows and columns, in row order, where torchvision's IoU of boxes from `rotated` may not be 0."""
    rows, cols = _kernels.active.box.doubtful_pairs(first, second)
    return rows.numpy(), cols.numpy()


def code(anchors: View, values: View, dtype: np.dtype, coding: Coding, *, decodes: bool) -> View:
    """Encode or decode boxes. values is [..., 4*classes], and anchors broadcasts to [..., 4]."""
    output = allocate(values.shape, dtype, tensor=anchors.is_tensor or values.is_tensor)
    if output.size:
        anchors = _packed(anchors, dtype, (*values.shape[:-1], 4))
        _kernels.active.box.Coder(anchors, values.converted(dtype), output, coding, decodes=decodes).complete()
    return output


def _sortable(view: View) -> View:
    if view.is_float and view.itemsize not in (4, 8):
        return view.converted(FLOAT32 if view.itemsize < 4 else FLOAT64)
    return view


def _searchable(boxes: View, box_format: enums.BoxFormat, dtype: np.dtype) -> View:
    if is_rotated(box_format):
        return rotated(boxes, box_format, "boxes")
    boxes = boxes.converted(dtype)
    if box_format == enums.XYXY:
        return boxes
    places, sides = boxes.numpy()[:, :2], boxes.numpy()[:, 2:]
    with np.errstate(all="ignore"):
        corners = [places, places + sides] if box_format == enums.XYWH else [places - sides / 2, places + sides / 2]
    return View(np.hstack(corners))


def soft_nms(
    boxes: View, scores: View, box_format: enums.BoxFormat, threshold: float, sigma: float, least: float
) -> tuple[View, View]:
    """Run Soft-NMS. A sigma of 0 asks for the linear decay. The scores come back as float64."""
    tensor, corners = boxes.is_tensor or scores.is_tensor, _searchable(boxes, box_format, FLOAT64)
    return _kernels.active.box.soft_nms(
        corners, scores.converted(FLOAT64), box_format, threshold, sigma, least, tensor=tensor
    )


def nms(
    boxes: View,
    scores: View,
    classes: View | None,
    dtype: np.dtype,
    threshold: float,
    *,
    limit: int = 2**62,
    shifts: bool = False,
    box_format: enums.BoxFormat = enums.XYXY,
    measure: enums.Measure = enums.IOU,
    owners: View | None = None,
) -> Array:
    """Return the indices of the survivors, best first.

    With `shifts`, overlaps are rounded as they are once torchvision has moved the classes apart.
    `owners` is written: for each upright box, the index of the first survivor that suppresses it, or its own.
    """
    check_size(scores.shape)
    tensor = boxes.is_tensor or scores.is_tensor or (classes is not None and classes.is_tensor)
    labels = None if classes is None else _sortable(classes)
    candidates = _searchable(boxes, box_format, dtype), _sortable(scores), labels
    return _kernels.active.box.nms(
        *candidates, box_format, measure, threshold, limit, shifts=shifts, tensor=tensor, owners=owners
    ).data


def mask_overlap(first: View, second: View, measure: enums.Measure) -> Array:
    """Measure integer masks [N, H, W] against [M, H, W], as float32 [N, M]."""
    output = allocate((first.shape[0], second.shape[0]), FLOAT32, tensor=first.is_tensor or second.is_tensor)
    if output.size:
        family = _kernels.active.box
        rows, cols = family.PackedMasks(first), family.PackedMasks(second)
        rows.complete()
        cols.complete()
        family.MaskOverlap(rows, cols, output, measure).complete()
    return output.data

"""Runs the box kernels on checked arrays. The plugin comes through here too."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._core.types import FLOAT32, FLOAT64, INT64, Array
from .._core.views import View, allocate, check_size
from .._kernels.common import enums

FORMATS = {"xyxy": enums.XYXY, "xywh": enums.XYWH, "cxcywh": enums.CXCYWH}
MEASURES = {"iou": enums.IOU, "iof": enums.IOF, "giou": enums.GIOU, "diou": enums.DIOU, "ciou": enums.CIOU}

MAX_BOXES = 2**31 - 1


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


def _packed(view: View, dtype: np.dtype, shape: tuple[int, ...]) -> View:
    return (view if view.shape == shape else View(np.broadcast_to(view.numpy(), shape))).converted(dtype)


def batch_shape(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    """The leading dimensions that two [..., N, 4] shapes broadcast to."""
    if first[:-2] == second[:-2]:
        return first[:-2]
    try:
        return np.broadcast_shapes(first[:-2], second[:-2])
    except ValueError:
        raise ValueError(f"the batch dimensions of boxes1 {first} and boxes2 {second} do not broadcast") from None


def overlap(first: View, second: View, dtype: np.dtype, metric: Metric, paired: bool = False) -> View:
    return _overlap(first, second, dtype, metric, paired, None)


def match(first: View, second: View, dtype: np.dtype, metric: Metric) -> tuple[View, View]:
    """The best overlap of each of the first boxes, and the index of its partner."""
    shape = (*batch_shape(first.shape, second.shape), first.shape[-2])
    indices = allocate(shape, INT64, first.is_tensor or second.is_tensor)
    return _overlap(first, second, dtype, metric, False, indices), indices


def _overlap(first: View, second: View, dtype: np.dtype, metric: Metric, paired: bool, indices: View | None) -> View:
    batch, rows, cols = batch_shape(first.shape, second.shape), first.shape[-2], second.shape[-2]
    if cols > MAX_BOXES:
        raise ValueError(f"boxes2 has {cols} boxes, past the limit of {MAX_BOXES}")
    shape = (*batch, rows) if paired or indices is not None else (*batch, rows, cols)
    output = allocate(shape, dtype, first.is_tensor or second.is_tensor)
    if output.size and cols:
        first, second = _packed(first, dtype, (*batch, rows, 4)), _packed(second, dtype, (*batch, cols, 4))
        _kernels.active.box.Overlap(first, second, output, indices, metric, paired).complete()
    elif indices is not None:
        output.numpy()[...], indices.numpy()[...] = 0, -1
    return output


def code(anchors: View, values: View, dtype: np.dtype, coding: Coding, decodes: bool) -> View:
    """values is [..., 4*classes], and anchors broadcasts to [..., 4]."""
    output = allocate(values.shape, dtype, anchors.is_tensor or values.is_tensor)
    if output.size:
        anchors = _packed(anchors, dtype, (*values.shape[:-1], 4))
        _kernels.active.box.Coder(anchors, values.converted(dtype), output, coding, decodes).complete()
    return output


def _sortable(view: View) -> View:
    if view.is_float and view.itemsize not in (4, 8):
        return view.converted(FLOAT32 if view.itemsize < 4 else FLOAT64)
    return view


def nms(
    boxes: View,
    scores: View,
    classes: View | None,
    dtype: np.dtype,
    threshold: float,
    *,
    limit: int = 2**62,
    shifts: bool = False,
) -> Array:
    """With `shifts`, overlaps are rounded as they are once torchvision has moved the classes apart."""
    check_size(scores.shape)
    tensor = boxes.is_tensor or scores.is_tensor or (classes is not None and classes.is_tensor)
    labels = None if classes is None else _sortable(classes)
    kernel = _kernels.active.box.nms
    return kernel(boxes.converted(dtype), _sortable(scores), labels, threshold, limit, shifts, tensor).data

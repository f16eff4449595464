"""Runs the box kernels on checked arrays. The plugin comes through here too."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _kernels, _threads
from ._arrays import FLOAT32, INT64, allocate, check_output_shape, empty, tensor_bridge

# These mirror the enums in _kernels/box_overlap.pxi.
FORMATS = {"xyxy": 0, "xywh": 1, "cxcywh": 2}
MEASURES = {"iou": 0, "iof": 1, "giou": 2, "diou": 3, "ciou": 4}

MAX_BOXES = 2**31 - 1


class Coding(NamedTuple):
    means: Sequence[float]
    stds: Sequence[float]
    offset: float
    padding: float = 0.0  # added to an anchor's sides when encoding
    absolute: bool = False  # whether encoding takes the logarithm of the ratio's magnitude
    largest_log_ratio: float = math.inf
    bounds: tuple[float, float] | None = None  # the largest decoded x and y


def _packed(array: Any, dtype: np.dtype, shape: tuple[int, ...] | None = None) -> Any:
    """array may also be a tensor from packed_floats."""
    if not isinstance(array, np.ndarray):
        if dtype is FLOAT32 and array.shape == shape:
            return array
        array = tensor_bridge().view(array)
    if shape is not None and array.shape != shape:
        array = np.broadcast_to(array, shape)
    flags = array.flags
    return array if array.dtype == dtype and flags.c_contiguous and flags.aligned else np.array(array, dtype, order="C")


def batch_shape(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    """The leading dimensions that two [..., N, 4] shapes broadcast to."""
    if first[:-2] == second[:-2]:
        return first[:-2]
    try:
        return np.broadcast_shapes(first[:-2], second[:-2])
    except ValueError:
        raise ValueError(f"the batch dimensions of boxes1 {first} and boxes2 {second} do not broadcast") from None


def overlap(
    first: Any,
    second: Any,
    dtype: np.dtype,
    tensor: bool,
    box_format: int,
    measure: int,
    offset: float = 0.0,
    area_padding: float = 0.0,
    *,
    paired: bool = False,
    match: bool = False,
    keeps_nan: bool = False,
) -> tuple[Any, Any]:
    """The overlaps, and with `match` the indices of the best ones."""
    first_shape, second_shape = tuple(first.shape), tuple(second.shape)
    batch, rows, cols = batch_shape(first_shape, second_shape), first_shape[-2], second_shape[-2]
    if cols > MAX_BOXES:
        raise ValueError(f"boxes2 has {cols} boxes, past the limit of {MAX_BOXES}")
    shape = (*batch, rows) if paired or match else (*batch, rows, cols)
    output, indices = empty(shape, dtype, tensor), empty(shape, INT64, tensor) if match else None
    if (size := math.prod(shape)) and cols:
        first, second = _packed(first, dtype, (*batch, rows, 4)), _packed(second, dtype, (*batch, cols, 4))
        sizes = dtype.itemsize, math.prod(batch), rows, cols
        metric = box_format, measure, offset, area_padding
        job = _kernels.active.Overlap(first, second, output, indices, *sizes, *metric, paired, keeps_nan)
        _threads.run(job, size * (8 if paired else 0.3 * cols if match else 0.3))
    elif indices is not None:
        output[...], indices[...] = 0, -1
    return output, indices


def code(anchors: np.ndarray, values: np.ndarray, dtype: np.dtype, tensor: bool, coding: Coding, decodes: bool) -> Any:
    """values is [..., 4*classes], and anchors broadcasts to [..., 4]."""
    result, output = allocate(values.shape, dtype, tensor)
    if output.size:
        anchors = _packed(anchors, dtype, (*values.shape[:-1], 4))
        sizes = dtype.itemsize, anchors.size // 4, values.shape[-1] // 4
        settings: tuple[Any, ...] = (*sizes, decodes, *coding)
        _threads.run(_kernels.active.Coder(anchors, _packed(values, dtype), output, *settings), output.size)
    return result


def _ranking(scores: np.ndarray) -> np.ndarray:
    """Stable and descending. NaN comes first, as in torch."""
    if scores.dtype.kind != "f":
        return np.argsort(~scores, kind="stable")
    keys = -scores
    order = np.argsort(keys)  # much the faster sort, and right unless two scores tie
    ranked = keys[order]
    if (ranked[1:] > ranked[:-1]).all():
        return order
    return np.roll(np.argsort(keys, kind="stable"), np.count_nonzero(np.isnan(scores)))


def nms(
    boxes: np.ndarray,
    scores: np.ndarray,
    classes: np.ndarray | None,
    threshold: float,
    limit: int | None,
    dtype: np.dtype,
    tensor: bool,
) -> Any:
    check_output_shape(scores.shape)  # before the sort allocates
    limit = len(scores) if limit is None else min(limit, len(scores))
    visits = order = _ranking(scores).astype(INT64, copy=False)
    if classes is not None:
        classes = _packed(np.unique(classes, return_inverse=True)[1] if classes.dtype.kind == "f" else classes, INT64)
        visits = order[np.argsort(classes[order], kind="stable")]
    keep = np.empty(len(order), INT64)
    keep = keep[: _kernels.active.nms(_packed(boxes, dtype), dtype.itemsize, visits, classes, threshold, limit, keep)]
    if classes is not None:
        survives = np.zeros(len(order), bool)
        survives[keep] = True
        keep = order[survives[order]][:limit]
    result, output = allocate(keep.shape, INT64, tensor)
    output[...] = keep
    return result

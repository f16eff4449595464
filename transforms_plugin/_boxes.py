"""Adapters for torchvision's box operations."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from visionops import _box_engine as engine
from visionops._arrays import FLOAT32, FLOAT64
from visionops._tensors import packed_floats, values

from . import _state
from ._guard import Fallback, plain

_HALVES = (torch.float16, torch.bfloat16)
_FLOATS = (torch.float32, torch.float64, *_HALVES)
_LARGEST_SOUND_SHIFT = 2.0**21  # below this, float32 resolves an eighth of a pixel


def _precision(boxes: Tensor) -> np.dtype:
    return FLOAT64 if boxes.dtype is torch.float64 else FLOAT32


def _overlap(boxes1: Any, boxes2: Any, fmt: Any, measure: str) -> Tensor:
    first, second = plain(boxes1), plain(boxes2)
    if type(fmt) is not str or fmt not in engine.FORMATS:
        raise Fallback("rotated or unknown format")
    if first.dtype is torch.int64 and second.dtype is torch.int64:
        raise Fallback("int64")  # exact in torchvision
    dtype = _precision(first)
    if dtype is not _precision(second) or torch.bool in (first.dtype, second.dtype):
        raise Fallback("unsupported dtype")
    first_shape, second_shape = tuple(first.shape), tuple(second.shape)
    if len(first_shape) < 2 or len(second_shape) < 2 or not first_shape[-1] == second_shape[-1] == 4:
        raise Fallback("unusual argument")
    try:
        engine.batch_shape(first_shape, second_shape)
    except ValueError:
        raise Fallback("unusual argument") from None
    settings = engine.FORMATS[fmt], engine.MEASURES[measure]
    inputs = packed_floats(first), packed_floats(second)
    return engine.overlap(*inputs, dtype, True, *settings, keeps_nan=_state.exact)[0]


def box_iou(original: Any, boxes1: Any, boxes2: Any, fmt: str = "xyxy") -> Tensor:
    return _overlap(boxes1, boxes2, fmt, "iou")


def generalized_box_iou(original: Any, boxes1: Any, boxes2: Any) -> Tensor:
    return _overlap(boxes1, boxes2, "xyxy", "giou")


def _check_nms(boxes: Tensor, scores: Tensor) -> None:
    if boxes.ndim != 2 or boxes.shape[1] != 4 or scores.shape != boxes.shape[:1]:
        raise Fallback("unusual argument")
    if boxes.dtype not in _FLOATS or scores.dtype not in _FLOATS or _precision(boxes) is not _precision(scores):
        raise Fallback("unsupported dtype")


def nms(dets: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    _check_nms(dets, scores)
    return engine.nms(values(dets), values(scores), None, iou_threshold, None, _precision(dets), True)


def _batched_inputs(*inputs: Any, iou_threshold: Any) -> tuple[Tensor, Tensor, Tensor]:
    with torch.no_grad():  # indices have no gradient to lose
        boxes, scores, idxs = map(plain, inputs)
    _check_nms(boxes, scores)
    if idxs.shape != scores.shape or not isinstance(iou_threshold, (int, float, np.floating)):
        raise Fallback("unusual argument")
    if torch.is_autocast_enabled("cpu") or boxes.dtype in _HALVES:
        boxes = boxes.to(torch.promote_types(boxes.dtype, torch.float32))
    return boxes, scores, idxs


def _by_class(boxes: Tensor, scores: Tensor, idxs: Tensor, threshold: float) -> Tensor:
    return engine.nms(values(boxes), values(scores), values(idxs), float(threshold), None, _precision(boxes), True)


def batched_nms_shifting(original: Any, boxes: Any, scores: Any, idxs: Any, iou_threshold: Any) -> Tensor:
    """torchvision parts classes by shifting their boxes. Its rounding is kept wherever that really parts them."""
    boxes, scores, idxs = _batched_inputs(boxes, scores, idxs, iou_threshold=iou_threshold)
    if _state.exact and len(boxes):
        corners, classes = values(boxes), values(idxs)
        reach = (float(corners.max()) + 1) * (max(float(classes.max()), -float(classes.min())) + 1)
        if corners.min() >= 0 and reach < _LARGEST_SOUND_SHIFT:
            return original(boxes, scores, idxs, iou_threshold)  # whose nms is ours
    return _by_class(boxes, scores, idxs, iou_threshold)


def batched_nms_by_class(original: Any, boxes: Any, scores: Any, idxs: Any, iou_threshold: Any) -> Tensor:
    boxes, scores, idxs = _batched_inputs(boxes, scores, idxs, iou_threshold=iou_threshold)
    keep = _by_class(boxes, scores, idxs, iou_threshold)
    ranked = values(scores)[values(keep)]
    if not _state.exact or (ranked[:-1] > ranked[1:]).all():
        return keep
    keep = keep.sort().values  # ties fall as torch's unstable sort leaves them
    return keep[scores.detach()[keep].sort(descending=True).indices]

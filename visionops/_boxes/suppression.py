"""The public kinds of NMS. Results are tensors if any input is a tensor."""

import math
from typing import Any

import numpy as np

from .._core.admission import readable
from .._core.box_formats import format_of
from .._core.checks import choice, finite_number, integer
from .._core.compiler import is_torch_tensor, outside_compiler
from .._core.types import FLOAT32, Array, Choice, Data
from .._core.views import View
from .._kernels.common.enums import BoxFormat
from . import engine

_IS_GAUSSIAN = {"gaussian": True, "linear": False}


def _detached(value: Any, name: str) -> View:
    """Indices have no gradient to lose."""
    return readable(value.detach() if is_torch_tensor(value) else value, name)


def _one_per_box(values: View, name: str, boxes: View) -> View:
    if values.shape != boxes.shape[:1]:
        raise ValueError(f"{name} must have shape {boxes.shape[:1]}, one per box, not {values.shape}")
    return values


def _check_candidates(boxes: View, scores: View, box_format: BoxFormat) -> None:
    if boxes.shape[1:] != (engine.columns(box_format),):
        raise ValueError(f"boxes must have shape [N, {engine.columns(box_format)}], not {boxes.shape}")
    if boxes.shape[0] > engine.MAX_BOXES:
        raise ValueError(f"boxes has {boxes.shape[0]} rows, past the limit of {engine.MAX_BOXES}")
    _one_per_box(scores, "scores", boxes)
    if scores.is_float and scores.size and math.isnan(scores.numpy().max()):
        raise ValueError(f"scores must not hold NaN, but row {np.isnan(scores.numpy()).argmax()} does")


def _not_negative(value: float, name: str) -> float:
    number = finite_number(value, name)
    if number < 0:
        raise ValueError(f"{name} must not be negative, but is {number}")
    return number


def _as_compared(threshold: float, boxes: View) -> float:
    """What an IoU must pass for `box_iou(boxes, boxes) > threshold` to hold. That rounds both sides to its dtype."""
    if (boxes.is_float and boxes.itemsize > 4) or threshold > 1:
        return threshold
    single = np.float32(threshold)
    return (float(single) + float(np.nextafter(single, np.float32(2)))) / 2


def _nms(boxes: Array, scores: Array, idxs: Array | None, overlap: float, max_output: int | None, fmt: Choice) -> Any:
    box_format = engine.ALL_FORMATS[format_of(boxes, fmt, "boxes")]
    rows, confidence = _detached(boxes, "boxes"), _detached(scores, "scores")
    _check_candidates(rows, confidence, box_format)
    classes = None if idxs is None else _one_per_box(_detached(idxs, "idxs"), "idxs", rows)
    threshold = _as_compared(_not_negative(overlap, "iou_threshold"), rows)
    limit = confidence.size if max_output is None else integer(max_output, "max_output", 0, 2**63 - 1)
    return engine.nms(rows, confidence, classes, engine.precision(rows), threshold, limit=limit, box_format=box_format)


@outside_compiler
def nms(
    boxes: Data, scores: Data, iou_threshold: float, *, max_output: int | None = None, fmt: Choice = "xyxy"
) -> Data:
    """The int64 indices of the boxes that survive greedy suppression, best first.

    A box goes when its IoU with a kept one is above the threshold. Equal scores keep their order.
    `max_output` stops the search once that many are kept. `fmt` is as in `box_iou`.
    """
    return _nms(boxes, scores, None, iou_threshold, max_output, fmt)


@outside_compiler
def batched_nms(
    boxes: Data, scores: Data, idxs: Data, iou_threshold: float, *, max_output: int | None = None, fmt: Choice = "xyxy"
) -> Data:
    """`nms` in which boxes with different `idxs` never suppress each other. `max_output` counts over all classes."""
    if idxs is None:
        raise TypeError("idxs must be a NumPy array or a torch tensor, not None")
    return _nms(boxes, scores, idxs, iou_threshold, max_output, fmt)


@outside_compiler
def soft_nms(
    boxes: Data,
    scores: Data,
    *,
    method: Choice = "gaussian",
    sigma: float = 0.5,
    iou_threshold: float = 0.3,
    score_threshold: float = 1e-3,
    fmt: Choice = "xyxy",
) -> tuple[Data, Data]:
    """Soft-NMS: the `(indices, scores)` of the boxes that are kept, best first, with their lowered scores.

    Each kept box multiplies the other scores by `exp(-iou**2 / sigma)` for "gaussian". For "linear" it multiplies
    them by `1 - iou`, where the IoU is above `iou_threshold`. A box goes once its score is under `score_threshold`.
    """
    box_format = engine.ALL_FORMATS[format_of(boxes, fmt, "boxes")]
    is_gaussian = choice(method, "method", _IS_GAUSSIAN)
    rows, confidence = _detached(boxes, "boxes"), readable(scores, "scores")
    _check_candidates(rows, confidence, box_format)
    threshold, least = _not_negative(iou_threshold, "iou_threshold"), _not_negative(score_threshold, "score_threshold")
    if (spread := finite_number(sigma, "sigma")) <= 0:
        raise ValueError(f"sigma must be positive, not {sigma}")
    if confidence.size and confidence.numpy().max() == math.inf:
        raise ValueError(f"scores must not hold infinity, but row {confidence.numpy().argmax()} does")
    decay = (0.0, spread) if is_gaussian else (threshold, 0.0)
    indices, final = engine.soft_nms(rows, confidence, box_format, *decay, least)
    if not (confidence.is_float and confidence.itemsize > 4):
        final = final.converted(FLOAT32)
    return indices.data, final.data  # type: ignore[return-value]

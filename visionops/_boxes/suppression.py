"""The public kinds of NMS. Results are tensors if any input is a tensor."""

import math
from typing import Any

from .._core.admission import readable
from .._core.box_formats import format_of
from .._core.capture import is_capturing, outside_graphs
from .._core.checks import choice, finite_number
from .._core.compiler import is_torch_tensor
from .._core.types import FLOAT32, Array, Choice, Data
from . import candidates, engine
from .candidates import not_negative

_IS_GAUSSIAN = {"gaussian": True, "linear": False}

_survivors_of_arrays = outside_graphs("NMS of NumPy arrays", "Pass only tensors.")(candidates.survivors)


def _nms(
    boxes: Array, scores: Array, idxs: Array | None, threshold: float, max_output: int | None, fmt: Choice, mode: Choice
) -> Any:
    rule = candidates.make_rule(threshold, "iou_threshold", max_output, format_of(boxes, fmt, "boxes"), mode)
    if not is_capturing():
        return candidates.survivors(boxes, scores, idxs, rule)
    if is_torch_tensor(boxes) and is_torch_tensor(scores) and (idxs is None or is_torch_tensor(idxs)):
        from . import ops

        return ops.nms(boxes, scores, idxs, rule)  # type: ignore[arg-type]
    return _survivors_of_arrays(boxes, scores, idxs, rule)


def nms(
    boxes: Data,
    scores: Data,
    iou_threshold: float,
    *,
    max_output: int | None = None,
    fmt: Choice = "xyxy",
    mode: Choice = "iou",
) -> Data:
    """Return the int64 indices of the boxes that survive greedy suppression, best first.

    A box goes when its overlap with a kept one is above the threshold. Equal scores keep their order.
    `max_output` stops the search once that many are kept. `fmt` is as in `box_iou`, and `mode` is "iou" or "ios".
    """
    return _nms(boxes, scores, None, iou_threshold, max_output, fmt, mode)


def batched_nms(
    boxes: Data,
    scores: Data,
    idxs: Data,
    iou_threshold: float,
    *,
    max_output: int | None = None,
    fmt: Choice = "xyxy",
    mode: Choice = "iou",
) -> Data:
    """Run `nms`, but never let boxes with different `idxs` suppress each other.

    `max_output` counts over all classes.
    """
    if idxs is None:
        raise TypeError("idxs must be a NumPy array or a torch tensor, not None")
    return _nms(boxes, scores, idxs, iou_threshold, max_output, fmt, mode)


@outside_graphs("soft_nms", "Call it on the model's outputs, or use nms or batched_nms in the model.")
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
    """Run Soft-NMS. Return the `(indices, scores)` of the boxes that are kept, best first, with their lowered scores.

    Each kept box multiplies the other scores by `exp(-iou**2 / sigma)` for "gaussian". For "linear" it multiplies
    them by `1 - iou`, where the IoU is above `iou_threshold`. A box goes once its score is under `score_threshold`.
    """
    box_format, is_gaussian = format_of(boxes, fmt, "boxes"), choice(method, "method", _IS_GAUSSIAN)
    rows, confidence = candidates.detached(boxes, "boxes"), readable(scores, "scores")
    candidates.check(rows, confidence, None, box_format)
    threshold, least = not_negative(iou_threshold, "iou_threshold"), not_negative(score_threshold, "score_threshold")
    if (spread := finite_number(sigma, "sigma")) <= 0:
        raise ValueError(f"sigma must be positive, not {sigma}")
    if confidence.size and confidence.numpy().max() == math.inf:
        raise ValueError(f"scores must not hold infinity, but row {confidence.numpy().argmax()} does")
    decay = (0.0, spread) if is_gaussian else (threshold, 0.0)
    indices, final = engine.soft_nms(rows, confidence, engine.ALL_FORMATS[box_format], *decay, least)
    if not (confidence.is_float and confidence.itemsize > 4):
        final = final.converted(FLOAT32)
    return indices.data, final.data  # type: ignore[return-value]

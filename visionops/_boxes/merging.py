"""Merges the boxes that NMS would drop into those that it would keep."""

import numpy as np

from .._core.admission import readable
from .._core.box_formats import in_format
from .._core.capture import outside_graphs
from .._core.checks import choice
from .._core.types import FLOAT32, FLOAT64, INT64, Array, Choice, Data
from .._core.views import View, allocate
from . import candidates

_IS_WEIGHTED = {"union": False, "weighted": True}


def _unite(merged: np.ndarray, members: np.ndarray, rows: np.ndarray) -> None:
    """Grow each row of `merged` to hold the members that joined it."""
    for column, outermost in enumerate((np.minimum, np.minimum, np.maximum, np.maximum)):
        outermost.at(merged[:, column], rows, members[:, column])


def _average(merged: np.ndarray, best: np.ndarray, members: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> None:
    """Move each row of `merged` to its group's weighted mean. A box that no other joined does not change at all."""
    shares = weights / np.maximum(best[rows], np.finfo(FLOAT64).tiny)  # at most 1, so that no sum overflows
    totals = 1 + np.bincount(rows, shares, len(merged))
    for column in range(4):
        steps = members[:, column] - merged[:, column][rows]
        merged[:, column] += np.bincount(rows, steps * shares, len(merged)) / totals


def _as_result(values: np.ndarray, source: View, *, tensor: bool) -> Array:
    """Copy values into a result, in float64 if the source is, and otherwise in float32."""
    result = allocate(values.shape, FLOAT64 if source.is_float and source.itemsize > 4 else FLOAT32, tensor=tensor)
    result.numpy()[...] = values
    return result.data


@outside_graphs("merge_boxes", "Call it on the model's outputs, or use nms or batched_nms in the model.")
def merge_boxes(
    boxes: Data,
    scores: Data,
    threshold: float,
    *,
    idxs: Data | None = None,
    mode: Choice = "iou",
    method: Choice = "union",
) -> tuple[Data, Data, Data]:
    """Group xyxy boxes as NMS does, and make one box of each group. Returns `(boxes, scores, groups)`, best first.

    Each box joins the first kept box that would suppress it. A group keeps its best score, and `groups[i]` is the row
    of the result that box `i` went to.

    Args:
        threshold: a box joins a kept one when their overlap is above this.
        idxs: a class for each box. Boxes of different classes never merge.
        mode: "iou"; or "ios", the intersection over the smaller box, which suits boxes that were cut by a tile's edge.
        method: "union", the smallest box that holds the group; or "weighted", the group's mean weighted by score.
    """
    rule = candidates.make_rule(threshold, "threshold", None, "xyxy", mode)
    is_weighted = choice(method, "method", _IS_WEIGHTED)
    given, confidence = readable(in_format(boxes, "xyxy", "boxes"), "boxes"), readable(scores, "scores")
    classes = None if idxs is None else candidates.detached(idxs, "idxs")
    candidates.check(given, confidence, classes, "xyxy")
    corners, weights = given.converted(FLOAT64).numpy(), confidence.converted(FLOAT64).numpy()
    if is_weighted:
        is_usable = (weights >= 0) & (weights < np.inf)
        if not is_usable.all():
            row = is_usable.argmin()
            raise ValueError(f"scores must be finite and not negative to be weights, but row {row} is {weights[row]}")

    owners = allocate(confidence.shape, INT64, tensor=False)
    kept = View(candidates.suppress(given, confidence, classes, rule, owners))
    keep = kept.numpy()
    row_of_kept = np.full(confidence.shape, -1)
    row_of_kept[keep] = np.arange(len(keep))
    groups = allocate(confidence.shape, INT64, tensor=kept.is_tensor)
    groups.numpy()[...] = row_of_kept[owners.numpy()]

    joined = np.flatnonzero(row_of_kept < 0)
    merged, members, rows = corners.take(keep, 0), corners.take(joined, 0), groups.numpy()[joined]
    if is_weighted:
        _average(merged, weights[keep], members, weights[joined], rows)
    else:
        _unite(merged, members, rows)
    return (
        _as_result(merged, given, tensor=kept.is_tensor),
        _as_result(weights[keep], confidence, tensor=kept.is_tensor),
        groups.data,
    )  # type: ignore[return-value]

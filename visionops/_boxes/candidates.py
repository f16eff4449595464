"""Checks the boxes and scores of any kind of NMS, and runs the greedy one."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.admission import readable
from .._core.box_formats import COLUMNS
from .._core.checks import choice, finite_number, integer
from .._core.compiler import is_torch_tensor
from .._core.types import Array, Choice
from .._core.views import View
from . import engine

_MODES = {"iou": "iou", "ios": "ios"}
NO_LIMIT = 2**63 - 1


class Rule(NamedTuple):
    """The checked options of a greedy NMS, as an exported program holds them."""

    threshold: float
    limit: int  # of the survivors
    fmt: str
    mode: str


def not_negative(value: float, name: str) -> float:
    number = finite_number(value, name)
    if number < 0:
        raise ValueError(f"{name} must not be negative, but is {number}")
    return number


def make_rule(threshold: float, threshold_name: str, max_output: int | None, fmt: str, mode: Choice) -> Rule:
    limit = NO_LIMIT if max_output is None else integer(max_output, "max_output", 0, NO_LIMIT)
    return Rule(not_negative(threshold, threshold_name), limit, fmt, choice(mode, "mode", _MODES))


def detached(value: Any, name: str) -> View:
    """Return a view of an argument that only decides indices, which have no gradient to lose."""
    return readable(value.detach() if is_torch_tensor(value) else value, name)


def check_shapes(boxes: Sequence[int], scores: Sequence[int], idxs: Sequence[int] | None, fmt: str) -> None:
    """Check that there is a score and a class for each box. The sizes may be symbolic."""
    if len(boxes) != 2 or boxes[1] != COLUMNS[fmt]:
        raise ValueError(f"boxes must have shape [N, {COLUMNS[fmt]}], not {tuple(boxes)}")
    if len(scores) != 1 or scores[0] != boxes[0]:
        raise ValueError(f"scores must have shape {(boxes[0],)}, one per box, not {tuple(scores)}")
    if idxs is not None and (len(idxs) != 1 or idxs[0] != boxes[0]):
        raise ValueError(f"idxs must have shape {(boxes[0],)}, one per box, not {tuple(idxs)}")


def check(boxes: View, scores: View, classes: View | None, fmt: str) -> None:
    check_shapes(boxes.shape, scores.shape, None if classes is None else classes.shape, fmt)
    if scores.size > engine.MAX_BOXES:
        raise ValueError(f"boxes has {scores.size} rows, past the limit of {engine.MAX_BOXES}")
    if scores.is_float and scores.size:
        values = scores.numpy()
        row = values.argmax()  # the first NaN, if there is one
        if math.isnan(values[row]):
            raise ValueError(f"scores must not hold NaN, but row {row} does")


@functools.lru_cache(maxsize=64)
def _rounding_limit(threshold: float) -> float:
    """Return the point halfway from the threshold, as a float32, to the next float32."""
    single = np.float32(threshold)
    return (float(single) + float(np.nextafter(single, np.float32(2)))) / 2


def _as_compared(threshold: float, boxes: View) -> float:
    """Return what an IoU must pass for `box_iou(boxes, boxes) > threshold` to hold.

    That rounds both sides to its dtype.
    """
    if (boxes.is_float and boxes.itemsize > 4) or threshold > 1:
        return threshold
    return _rounding_limit(threshold)


def suppress(boxes: View, scores: View, classes: View | None, rule: Rule, owners: View | None = None) -> Array:
    """Return the indices of the survivors among checked candidates. `owners` is written, as by `engine.nms`."""
    return engine.nms(
        boxes,
        scores,
        classes,
        engine.precision(boxes),
        _as_compared(rule.threshold, boxes),
        limit=min(rule.limit, scores.size),
        box_format=engine.ALL_FORMATS[rule.fmt],
        measure=engine.MEASURES[rule.mode],
        owners=owners,
    )


def survivors(boxes: Array, scores: Array, idxs: Array | None, rule: Rule) -> Array:
    """Checks the arguments of a greedy NMS, and runs it."""
    rows, confidence = detached(boxes, "boxes"), detached(scores, "scores")
    classes = None if idxs is None else detached(idxs, "idxs")
    check(rows, confidence, classes, rule.fmt)
    return suppress(rows, confidence, classes, rule)

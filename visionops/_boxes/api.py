"""The public functions for overlap and delta coding.

Results are float64 if an input is, and otherwise float32. They are tensors if any input is a tensor.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.admission import is_watched, readable
from .._core.box_formats import COLUMNS, as_corners, as_xyxy, format_of, in_format
from .._core.capture import outside_graphs
from .._core.checks import choice, finite_number, finite_numbers
from .._core.compiler import is_compiling, is_torch_tensor
from .._core.types import FLOAT32, Array, Choice, Data, Numbers
from .._core.views import View
from . import engine


def _check_boxes(boxes: Array, name: str, dimensions: int = 2, columns: int = 4) -> tuple[int, ...]:
    if not isinstance(boxes, np.ndarray) and not is_torch_tensor(boxes):
        raise TypeError(f"{name} must be a NumPy array or a torch tensor, not {type(boxes).__name__}")
    shape = tuple(boxes.shape)
    if len(shape) < dimensions or shape[-1] != columns:
        raise ValueError(f"{name} must have shape [..., N, {columns}], not {shape}")
    return shape


def _narrowed(result: View, *inputs: View) -> Any:
    if result.itemsize == 4 or any(view.is_float and view.itemsize > 4 for view in inputs):
        return result.data
    return result.converted(FLOAT32).data


def _must_be_seen(first: Array, second: Array) -> bool:
    """Tell whether autograd, a compiler or a tracer is watching. They need the formulas in torch's own ops."""
    if is_compiling():
        return is_torch_tensor(first) or is_torch_tensor(second)
    return is_watched(first) or is_watched(second)


def _refuse_gradient(boxes: Array, name: str) -> None:
    if getattr(boxes, "requires_grad", False) and is_watched(boxes):
        raise ValueError(f"{name} requires a gradient, which rotated boxes have only with paired=True")


def overlap(boxes1: Array, boxes2: Array, metric: engine.Metric, *, paired: bool = False) -> Any:
    has_formula = paired or not engine.is_rotated(metric.format)
    if has_formula and _must_be_seen(boxes1, boxes2):
        from . import formulas

        engine.batch_shape(tuple(boxes1.shape), tuple(boxes2.shape))
        return formulas.overlap(boxes1, boxes2, metric, paired=paired)
    return _run_overlap(boxes1, boxes2, metric, paired=paired)


@outside_graphs("the overlap matrix of rotated boxes", "Use paired=True, or call box_iou on the model's outputs.")
def _run_overlap(boxes1: Array, boxes2: Array, metric: engine.Metric, *, paired: bool) -> Array:
    if engine.is_rotated(metric.format):
        _refuse_gradient(boxes1, "boxes1")
        _refuse_gradient(boxes2, "boxes2")
    first, second = readable(boxes1, "boxes1"), readable(boxes2, "boxes2")
    return _narrowed(
        engine.overlap(first, second, engine.precision(first, second), metric, paired=paired), first, second
    )


def _comparable(
    boxes1: Array, boxes2: Array, fmt: Choice, mode: Choice, offset: float
) -> tuple[Array, Array, engine.Metric]:
    """Check the arguments of an overlap. Returns both sets of boxes in one format, and how to measure them."""
    format1, format2 = format_of(boxes1, fmt, "boxes1"), format_of(boxes2, fmt, "boxes2")
    measure, offset = choice(mode, "mode", engine.MEASURES), finite_number(offset, "offset")
    _check_boxes(boxes1, "boxes1", 2, COLUMNS[format1])
    _check_boxes(boxes2, "boxes2", 2, COLUMNS[format2])
    are_upright = COLUMNS[format1] == COLUMNS[format2] == 4
    if not are_upright and measure not in engine.AREA_MEASURES.values():
        raise ValueError(f"mode must be 'iou', 'iof' or 'ios' for rotated boxes, not {mode!r}")
    if not are_upright and offset:
        raise ValueError(f"offset must be 0 for rotated boxes, not {offset:g}")
    if format1 == format2:
        shared = format1
    elif are_upright:
        shared, boxes1, boxes2 = "xyxy", as_xyxy(boxes1, format1, offset), as_xyxy(boxes2, format2, offset)
    else:
        shared, boxes1, boxes2 = "xyxyxyxy", as_corners(boxes1, format1), as_corners(boxes2, format2)
    return boxes1, boxes2, engine.Metric(engine.ALL_FORMATS[shared], measure, offset)


def box_iou(
    boxes1: Data, boxes2: Data, fmt: Choice = "xyxy", *, mode: Choice = "iou", paired: bool = False, offset: float = 0
) -> Data:
    """Measure the overlap of boxes `[..., N, 4]` with boxes `[..., M, 4]`, as `[..., N, M]`.

    It is differentiable, for rotated boxes only if they are `paired`.

    Args:
        fmt: "xyxy", "xywh" or "cxcywh". Rotated boxes are "cxcywhr" or "xywhr", of 5 columns with the angle in
            degrees counter-clockwise, or "xyxyxyxy", the 4 corners of any quadrilateral. They have only "iou", "iof"
            and "ios", and no offset. torchvision's `BoundingBoxes` are read in their own format.
        mode: "iou"; "iof", the intersection over the area of `boxes1`; "ios", the intersection over the smaller area;
            or "giou", "diou" or "ciou".
        paired: compare each box with the one in the same row only, giving `[..., N]`.
        offset: 1 if corners are inclusive pixels, so that a side is `x2 - x1 + 1`.
    """
    first, second, metric = _comparable(boxes1, boxes2, fmt, mode, offset)
    if paired and boxes1.shape[-2] != boxes2.shape[-2]:
        raise ValueError(f"paired needs as many boxes1 as boxes2, not {boxes1.shape[-2]} and {boxes2.shape[-2]}")
    return overlap(first, second, metric, paired=bool(paired))


@outside_graphs("match_boxes", "For upright boxes, use box_iou(boxes1, boxes2).max(-1).")
def match_boxes(
    boxes1: Data, boxes2: Data, *, mode: Choice = "iou", offset: float = 0, fmt: Choice = "xyxy"
) -> tuple[Data, Data]:
    """Find the best match in `boxes2` for each box of `boxes1`, as `(overlap, index)`, without the full matrix.

    The first wins a tie. With no `boxes2` the result is 0 and -1. The options are as in `box_iou`.
    """
    rows, cols, metric = _comparable(boxes1, boxes2, fmt, mode, offset)
    first, second = readable(rows, "boxes1"), readable(cols, "boxes2")
    overlaps, indices = engine.match(first, second, engine.precision(first, second), metric)
    return _narrowed(overlaps, first, second), indices.data  # type: ignore[return-value]


def _four(values: Numbers, name: str) -> list[float]:
    if isinstance(values, (tuple, list)) and len(values) == 4:
        return [finite_number(value, name) for value in values]
    array = finite_numbers(values, name)
    if array.shape != (4,):
        raise ValueError(f"{name} must be 4 numbers, not shape {array.shape}")
    return array.tolist()


def make_coding(means: Numbers, stds: Numbers, offset: float) -> engine.Coding:
    coding = engine.Coding(_four(means, "means"), _four(stds, "stds"), finite_number(offset, "offset"))
    if 0 in coding.stds:
        raise ValueError(f"stds must not be zero, but are {coding.stds}")
    return coding


def _code(anchors: Array, values: Array, coding: engine.Coding, *, decodes: bool) -> Any:
    name = "deltas" if decodes else "targets"
    anchors = in_format(anchors, "xyxy", "anchors", coding.offset)
    if not decodes:
        values = in_format(values, "xyxy", name, coding.offset)
    anchor_shape = _check_boxes(anchors, "anchors", 1)
    shape = tuple(values.shape) if decodes and hasattr(values, "shape") else _check_boxes(values, name, 1)
    if not shape or shape[-1] % 4:
        raise ValueError(f"deltas must have shape [..., N, 4*classes], not {shape}")
    # Anchors may be shared across a batch, but not across its boxes.
    batch_fits = all(ours in (1, theirs) for ours, theirs in zip(anchor_shape[-3::-1], shape[-3::-1]))
    if len(anchor_shape) > len(shape) or anchor_shape[-2:-1] != shape[-2:-1] or not batch_fits:
        raise ValueError(f"anchors {anchor_shape} and {name} {shape} must have one row each per box")
    if _must_be_seen(anchors, values):
        from . import formulas

        return (formulas.decode if decodes else formulas.encode)(anchors, values, coding)
    first, second = readable(anchors, "anchors"), readable(values, name)
    return _narrowed(
        engine.code(first, second, engine.precision(first, second), coding, decodes=decodes), first, second
    )


def encode_with(anchors: Array, targets: Array, coding: engine.Coding) -> Any:
    return _code(anchors, targets, coding, decodes=False)


def encode_boxes(
    anchors: Data, targets: Data, *, means: Numbers = (0, 0, 0, 0), stds: Numbers = (1, 1, 1, 1), offset: float = 0
) -> Data:
    """Return the deltas `(dx, dy, dw, dh)` that take each xyxy anchor to its target, less `means`, over `stds`."""
    return encode_with(anchors, targets, make_coding(means, stds, offset))


def decode_boxes(
    anchors: Data,
    deltas: Data,
    *,
    means: Numbers = (0, 0, 0, 0),
    stds: Numbers = (1, 1, 1, 1),
    offset: float = 0,
    max_shape: Sequence[float] | Array | None = None,
    wh_ratio_clip: float = 16 / 1000,
) -> Data:
    """Undo `encode_boxes`, for deltas `[..., N, 4]` or `[..., N, 4*classes]`. Differentiable.

    Sides grow or shrink by at most the factor `wh_ratio_clip`. `max_shape=(H, W)` clips boxes to the image.
    """
    coding = make_coding(means, stds, offset)
    clip = finite_number(wh_ratio_clip, "wh_ratio_clip")
    if clip <= 0:
        raise ValueError(f"wh_ratio_clip must be positive, not {clip}")
    bounds = None
    if max_shape is not None:
        sides = [finite_number(side, "max_shape") for side in max_shape] if hasattr(max_shape, "__len__") else []
        if len(sides) not in (2, 3) or min(sides[:2]) < coding.offset:  # (H, W, C) is a common form
            raise ValueError(f"max_shape must be an image's (height, width), not {max_shape!r}")
        bounds = (sides[1] - coding.offset, sides[0] - coding.offset)
    return _code(anchors, deltas, engine.Coding(*coding[:5], abs(math.log(clip)), bounds), decodes=True)

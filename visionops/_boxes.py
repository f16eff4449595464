"""The public box operations.

Results are float64 if an input is, and otherwise float32. They are tensors if any input is a tensor.
"""

import math
from typing import Any

import numpy as np

from . import _box_engine as engine
from ._arrays import FLOAT32, FLOAT64, Data, as_array, is_tensor, outside_compiler, tensor_bridge
from ._checks import choice, finite_number, finite_numbers, integer


def _check_boxes(boxes: Any, name: str, dimensions: int = 2) -> tuple[int, ...]:
    if not isinstance(boxes, np.ndarray) and not is_tensor(boxes):
        raise TypeError(f"{name} must be a NumPy array or a torch tensor, not {type(boxes).__name__}")
    shape = tuple(boxes.shape)
    if len(shape) < dimensions or shape[-1] != 4:
        raise ValueError(f"{name} must have shape [..., N, 4], not {shape}")
    return shape


def _precision(*arrays: np.ndarray) -> np.dtype:
    """What to compute in. float32 cannot hold every 32-bit integer."""
    for array in arrays:
        if array.itemsize > (4 if array.dtype.kind == "f" else 2):
            return FLOAT64
    return FLOAT32


def _narrowed(result: Any, first: np.ndarray, second: np.ndarray) -> Any:
    if result.itemsize == 4 or any(array.dtype.kind == "f" and array.itemsize > 4 for array in (first, second)):
        return result
    with np.errstate(over="ignore"):
        return result.astype(FLOAT32) if isinstance(result, np.ndarray) else result.float()


def _differentiable(first: Any, second: Any) -> Any:
    """The module of torch formulas, if autograd or a tracer must see this call."""
    if (is_tensor(first) and tensor_bridge().is_watched(first)) or (
        is_tensor(second) and tensor_bridge().is_watched(second)
    ):
        from . import _box_torch

        return _box_torch
    return None


def _run_overlap(boxes1: Any, boxes2: Any, *settings: Any, **options: bool) -> tuple[Any, Any]:
    first, second = as_array(boxes1, "boxes1"), as_array(boxes2, "boxes2")
    tensor = is_tensor(boxes1) or is_tensor(boxes2)
    result, indices = engine.overlap(first, second, _precision(first, second), tensor, *settings, **options)
    return _narrowed(result, first, second), indices


def overlap(boxes1: Any, boxes2: Any, *settings: Any, paired: bool = False) -> Any:
    """The settings are the engine's: format, measure, offset and area padding."""
    if formulas := _differentiable(boxes1, boxes2):
        engine.batch_shape(tuple(boxes1.shape), tuple(boxes2.shape))
        return formulas.overlap(boxes1, boxes2, *settings, paired)
    return _run_overlap(boxes1, boxes2, *settings, paired=paired)[0]


def box_iou(
    boxes1: Data, boxes2: Data, fmt: str = "xyxy", *, mode: str = "iou", paired: bool = False, offset: float = 0
) -> Data:
    """The overlap of boxes `[..., N, 4]` with boxes `[..., M, 4]`, as `[..., N, M]`. Differentiable.

    Args:
        fmt: "xyxy", "xywh" or "cxcywh".
        mode: "iou"; "iof", the intersection over the area of `boxes1`; or "giou", "diou" or "ciou".
        paired: compare each box with the one in the same row only, giving `[..., N]`.
        offset: 1 if corners are inclusive pixels, so that a side is `x2 - x1 + 1`.
    """
    first, second = _check_boxes(boxes1, "boxes1"), _check_boxes(boxes2, "boxes2")
    if paired and first[-2] != second[-2]:
        raise ValueError(f"paired needs as many boxes1 as boxes2, not {first[-2]} and {second[-2]}")
    settings = (
        choice(fmt, "fmt", engine.FORMATS),
        choice(mode, "mode", engine.MEASURES),
        finite_number(offset, "offset"),
    )
    return overlap(boxes1, boxes2, *settings, 0.0, paired=bool(paired))


@outside_compiler
def match_boxes(boxes1: Data, boxes2: Data, *, mode: str = "iou", offset: float = 0) -> tuple[Data, Data]:
    """For each xyxy box of `boxes1`, the `(overlap, index)` of its best match in `boxes2`, without the full matrix.

    The first wins a tie. With no `boxes2` the result is 0 and -1. `mode` and `offset` are as in `box_iou`.
    """
    _check_boxes(boxes1, "boxes1")
    _check_boxes(boxes2, "boxes2")
    settings = engine.FORMATS["xyxy"], choice(mode, "mode", engine.MEASURES), finite_number(offset, "offset")
    return _run_overlap(boxes1, boxes2, *settings, match=True)


def _four(values: Any, name: str) -> list[float]:
    if type(values) in (tuple, list) and len(values) == 4:
        return [finite_number(value, name) for value in values]
    array = finite_numbers(values, name)
    if array.shape != (4,):
        raise ValueError(f"{name} must be 4 numbers, not shape {array.shape}")
    return array.tolist()


def make_coding(means: Any, stds: Any, offset: Any) -> engine.Coding:
    coding = engine.Coding(_four(means, "means"), _four(stds, "stds"), finite_number(offset, "offset"))
    if 0 in coding.stds:
        raise ValueError(f"stds must not be zero, but are {coding.stds}")
    return coding


def _code(anchors: Any, values: Any, coding: engine.Coding, decodes: bool) -> Any:
    name = "deltas" if decodes else "targets"
    anchor_shape = _check_boxes(anchors, "anchors", 1)
    shape = tuple(values.shape) if decodes and hasattr(values, "shape") else _check_boxes(values, name, 1)
    if not shape or shape[-1] % 4:
        raise ValueError(f"deltas must have shape [..., N, 4*classes], not {shape}")
    # Anchors may be shared across a batch, but not across its boxes.
    batch_fits = all(ours in (1, theirs) for ours, theirs in zip(anchor_shape[-3::-1], shape[-3::-1]))
    if len(anchor_shape) > len(shape) or anchor_shape[-2:-1] != shape[-2:-1] or not batch_fits:
        raise ValueError(f"anchors {anchor_shape} and {name} {shape} must have one row each per box")
    if formulas := _differentiable(anchors, values):
        return (formulas.decode if decodes else formulas.encode)(anchors, values, coding)
    first, second = as_array(anchors, "anchors"), as_array(values, name)
    tensor = is_tensor(anchors) or is_tensor(values)
    return _narrowed(engine.code(first, second, _precision(first, second), tensor, coding, decodes), first, second)


def encode_with(anchors: Any, targets: Any, coding: engine.Coding) -> Any:
    return _code(anchors, targets, coding, False)


def encode_boxes(
    anchors: Data, targets: Data, *, means: Any = (0, 0, 0, 0), stds: Any = (1, 1, 1, 1), offset: float = 0
) -> Data:
    """The deltas `(dx, dy, dw, dh)` that take each xyxy anchor to its target, less `means`, over `stds`."""
    return encode_with(anchors, targets, make_coding(means, stds, offset))


def decode_boxes(
    anchors: Data,
    deltas: Data,
    *,
    means: Any = (0, 0, 0, 0),
    stds: Any = (1, 1, 1, 1),
    offset: float = 0,
    max_shape: Any = None,
    wh_ratio_clip: float = 16 / 1000,
) -> Data:
    """The inverse of `encode_boxes`, for deltas `[..., N, 4]` or `[..., N, 4*classes]`. Differentiable.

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
    return _code(anchors, deltas, engine.Coding(*coding[:5], abs(math.log(clip)), bounds), True)


def _nms(boxes: Any, scores: Any, idxs: Any, iou_threshold: Any, max_output: Any) -> Any:
    def detached(value: Any, name: str) -> np.ndarray:  # indices have no gradient to lose
        return as_array(value.detach() if is_tensor(value) else value, name)

    corners, confidence = detached(boxes, "boxes"), detached(scores, "scores")
    classes = None if idxs is None else detached(idxs, "idxs")
    if corners.ndim != 2 or corners.shape[1] != 4:
        raise ValueError(f"boxes must have shape [N, 4], not {corners.shape}")
    for name, array in (("scores", confidence), ("idxs", classes)):
        if array is not None and array.shape != corners.shape[:1]:
            raise ValueError(f"{name} must have shape {corners.shape[:1]}, one per box, not {array.shape}")
    if confidence.dtype.kind == "f" and confidence.size and math.isnan(confidence.max()):
        raise ValueError(f"scores must not hold NaN, but row {np.isnan(confidence).argmax()} does")
    threshold = finite_number(iou_threshold, "iou_threshold")
    if threshold < 0:
        raise ValueError(f"iou_threshold must not be negative, but is {threshold}")
    limit = None if max_output is None else integer(max_output, "max_output", 0, 2**63 - 1)
    tensor = is_tensor(boxes) or is_tensor(scores) or is_tensor(idxs)
    return engine.nms(corners, confidence, classes, threshold, limit, _precision(corners), tensor)


@outside_compiler
def nms(boxes: Data, scores: Data, iou_threshold: float, *, max_output: int | None = None) -> Data:
    """The int64 indices of the xyxy boxes that survive greedy suppression, best first.

    A box goes when its IoU with a kept one is above the threshold. Equal scores keep their order.
    `max_output` stops the search once that many are kept.
    """
    return _nms(boxes, scores, None, iou_threshold, max_output)


@outside_compiler
def batched_nms(boxes: Data, scores: Data, idxs: Data, iou_threshold: float, *, max_output: int | None = None) -> Data:
    """`nms` in which boxes with different `idxs` never suppress each other. `max_output` counts over all classes."""
    if idxs is None:
        raise TypeError("idxs must be a NumPy array or a torch tensor, not None")
    return _nms(boxes, scores, idxs, iou_threshold, max_output)

"""torchvision's box operations."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from visionops._boxes import engine
from visionops._core.types import FLOAT32, FLOAT64, Array
from visionops._core.views import View

from .. import _state
from .._guard import UNUSUAL, Fallback, plain, real
from .._self_check import pattern
from .._targets import Target

_LARGEST_EXACT_CORNER = 1448  # two areas of twice this side sum to less than 2**24, so float32 holds every step
_NARROWEST_MASK = 96  # that repays a call of NumPy for each mask


def _precision(view: View) -> np.dtype:
    return FLOAT64 if view.dtype is FLOAT64 else FLOAT32


def _is_exact_in_float32(boxes: View) -> bool:
    corners = boxes.numpy()
    return not boxes.size or max(-int(corners.min()), int(corners.max())) <= _LARGEST_EXACT_CORNER


def _is_row_major(boxes: View) -> bool:
    """torchvision's result follows the order of its inputs in memory."""
    strides = [stride for stride, side in zip(boxes.strides, boxes.shape) if stride and side > 1]
    return strides == sorted(strides, reverse=True)


def _widened(boxes: Tensor) -> Tensor:
    """As torchvision can take them with no overflow, and with its own result wherever it had none."""
    return boxes.to(torch.promote_types(boxes.dtype, torch.float32) if boxes.is_floating_point() else torch.int64)


def _overlap(target: Target, boxes1: Tensor, boxes2: Tensor, measure: str, *rest: Any) -> Any:
    """The rest is the original's last argument, if it has one: a format for IoU, and an epsilon for DIoU."""
    first, second, box_format = plain(boxes1), plain(boxes2), rest[0] if rest and measure == "iou" else "xyxy"
    epsilon = real(rest[0]) if measure == "diou" else 0.0
    if type(box_format) is not str or box_format not in engine.FORMATS:
        raise Fallback("unknown format")
    if torch.bool in (first.data.dtype, second.data.dtype):
        raise Fallback("unsupported dtype")
    if len(first.shape) < 2 or len(second.shape) < 2 or not first.shape[-1] == second.shape[-1] == 4:
        raise Fallback(UNUSUAL)
    try:
        engine.batch_shape(first.shape, second.shape)
    except ValueError:
        raise Fallback(UNUSUAL) from None
    try:
        if _precision(first) is not _precision(second):
            raise Fallback("unsupported dtype")
        for boxes in (first, second):
            if not (boxes.is_packed or _is_row_major(boxes)):
                raise Fallback("transposed boxes")
            is_plain = boxes.is_float or (box_format == "xyxy" and torch.get_default_dtype() is torch.float32)
            if not is_plain or not (boxes.is_float or _is_exact_in_float32(boxes)):
                raise Fallback("integer boxes")
        target.variant()
    except Fallback as fallback:
        raise Fallback(fallback.reason, lambda: target.original(_widened(boxes1), _widened(boxes2), *rest)) from None
    metric = engine.Metric(engine.FORMATS[box_format], engine.MEASURES[measure], 0.0, 0.0, _state.exact, epsilon)
    return engine.overlap(first, second, _precision(first), metric).data


def box_iou(target: Target, boxes1: Tensor, boxes2: Tensor, fmt: str) -> Array:
    return _overlap(target, boxes1, boxes2, "iou", fmt)


def generalized_box_iou(target: Target, boxes1: Tensor, boxes2: Tensor) -> Array:
    return _overlap(target, boxes1, boxes2, "giou")


def distance_box_iou(target: Target, boxes1: Tensor, boxes2: Tensor, eps: float) -> Array:
    return _overlap(target, boxes1, boxes2, "diou", eps)


def complete_box_iou(target: Target, boxes1: Tensor, boxes2: Tensor, eps: float) -> Tensor:
    """The last bits of an arc tangent are torch's own, so torch adds the term for the boxes' shapes."""
    if not (plain(boxes1).is_float and plain(boxes2).is_float):
        raise Fallback("integer boxes")
    result = _overlap(target, boxes1, boxes2, "diou", eps)
    divisor = _overlap(target, boxes1, boxes2, "iou").neg_().add_(1)
    first, second = (_widened(plain(boxes).data) for boxes in (boxes1, boxes2))  # type: ignore[arg-type]
    slants = [((each[..., 2] - each[..., 0]) / (each[..., 3] - each[..., 1])).atan_() for each in (first, second)]
    skew = (slants[0].unsqueeze(-1) - slants[1].unsqueeze(-2)).square_().mul_(4 / math.pi**2)
    return result.sub_(torch.div(skew, divisor.add_(skew).add_(eps), out=divisor).mul_(skew))


def masks_to_boxes(target: Target, masks: Tensor) -> Tensor:
    """NumPy's maximum of bytes runs at the speed of memory."""
    view = plain(masks)
    if len(view.shape) != 3 or not view.size or view.dtype is None:
        raise Fallback(UNUSUAL)
    if view.strides[2] != view.itemsize or view.shape[2] < _NARROWEST_MASK:
        raise Fallback("narrow or interleaved masks")
    target.variant()
    boxes = np.empty((view.shape[0], 4), np.float32)
    for box, mask in zip(boxes, view.numpy()):
        marks = (mask if view.itemsize == 1 else mask != 0).view(np.uint8)
        if len(rows := marks.max(axis=1).nonzero()[0]):
            cols = marks[rows[0] : rows[-1] + 1].max(axis=0).nonzero()[0]
            box[:] = cols[0], rows[0], cols[-1], rows[-1]
        else:
            box[:] = target.original(torch.zeros(1, 1, 1, device="cpu"))[0].tolist()  # older releases raise
    return torch.tensor(boxes, device="cpu")


def _check_nms(target: Target, boxes: View, scores: View) -> None:
    if len(boxes.shape) != 2 or boxes.shape[1] != 4 or scores.shape != boxes.shape[:1]:
        raise Fallback(UNUSUAL)
    is_real = boxes.is_float and scores.is_float and min(boxes.itemsize, scores.itemsize) > 1
    if not is_real or _precision(boxes) is not _precision(scores):
        raise Fallback("unsupported dtype")
    if boxes.itemsize > 2:  # torchvision refuses half precision, so there is nothing to match
        target.variant()


def nms(target: Target, dets: Tensor, scores: Tensor, iou_threshold: float) -> Array:
    if dets.is_complex() or scores.is_complex():
        raise Fallback("unsupported dtype")
    boxes, confidence = View(dets), View(scores)
    _check_nms(target, boxes, confidence)
    return engine.nms(boxes, confidence, None, _precision(boxes), iou_threshold)


def _by_class(target: Target, boxes: Tensor, scores: Tensor, idxs: Tensor, threshold: float, shifts: bool) -> Tensor:
    # Indices have no gradient to lose.
    corners, confidence, classes = (
        plain(each.detach() if type(each) is Tensor and each.requires_grad else each) for each in (boxes, scores, idxs)
    )
    if classes.shape != confidence.shape or not isinstance(threshold, (int, float, np.floating)):
        raise Fallback(UNUSUAL)
    _check_nms(target, corners, confidence)
    dtype = _precision(corners)
    return engine.nms(corners, confidence, classes, dtype, float(threshold), shifts=shifts)  # type: ignore[return-value]


def batched_nms_shifting(target: Target, boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """torchvision parts the classes by shifting their boxes. Its rounding is kept, but classes never meet."""
    return _by_class(target, boxes, scores, idxs, iou_threshold, _state.exact)


def batched_nms_by_class(target: Target, boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    keep = _by_class(target, boxes, scores, idxs, iou_threshold, False)
    ranked = View(scores).numpy()[View(keep).numpy()]
    if not _state.exact or (ranked[:-1] > ranked[1:]).all():
        return keep
    keep = keep.sort().values  # ties fall as torch's unstable sort leaves them
    return keep[scores.detach()[keep].sort(descending=True).indices]


def _boxes(count: int, dtype: str = "float32") -> Tensor:
    """The first are empty, inverted, tiny, and a pair whose IoU is 0.3."""
    boxes = pattern(count, 4) / 3
    boxes[:, 2:] += boxes[:, :2]
    boxes[:5] = [[2, 2, 2, 2], [9, 9, 4, 12], [0, 0, 1e-5, 1e-5], [200, 0, 203, 1], [200, 0, 210, 1]]
    return torch.from_numpy(boxes.astype(dtype))


def _overlap_checks() -> Iterator[tuple[Tensor, Tensor]]:
    for dtype in ("float32", "float64", "int32"):
        yield _boxes(11, dtype), _boxes(19, dtype)


def _iou_checks() -> Iterator[tuple[object, ...]]:
    yield from ((*boxes, "xyxy") for boxes in _overlap_checks())
    yield from ((_boxes(11), _boxes(19), fmt) for fmt in ("xywh", "cxcywh"))


def _distance_checks() -> Iterator[tuple[object, ...]]:
    return ((*boxes, epsilon) for boxes in list(_overlap_checks())[:2] for epsilon in (1e-7, 0.3))


def _mask_checks() -> Iterator[tuple[Tensor]]:
    for dtype in ("bool", "float32"):
        yield (torch.from_numpy((pattern(3, 9, _NARROWEST_MASK) > 253).astype(dtype)),)


def _iou_name(boxes1: object, boxes2: object, fmt: object) -> str | None:
    """Rotated boxes go on to a kernel that is patched too."""
    return None if type(fmt) is str and fmt in engine.ROTATED_FORMATS else "box_iou"


def _nms_checks() -> Iterator[tuple[Tensor, Tensor, float]]:
    for dtype, threshold in (("float32", 0.3), ("float64", 0.3), ("float32", 0.0)):
        yield _boxes(60, dtype), torch.from_numpy((pattern(60) // 9).astype(dtype)), threshold


def _batched_checks() -> Iterator[tuple[object, ...]]:
    for boxes, scores, threshold in _nms_checks():
        yield boxes, scores, torch.from_numpy(np.arange(60) // 5 % 3), threshold


_BOXES = "torchvision.ops.boxes"
TARGETS = [
    Target("box_iou", f"{_BOXES}:box_iou", box_iou, _iou_checks, name_call=_iou_name),
    Target("generalized_box_iou", f"{_BOXES}:generalized_box_iou", generalized_box_iou, _overlap_checks),
    Target("distance_box_iou", f"{_BOXES}:distance_box_iou", distance_box_iou, _distance_checks),
    Target("complete_box_iou", f"{_BOXES}:complete_box_iou", complete_box_iou, _distance_checks),
    Target("masks_to_boxes", f"{_BOXES}:masks_to_boxes", masks_to_boxes, _mask_checks),
    Target("nms", "torchvision::nms", nms, _nms_checks),
    # These two are behind wrappers that script them while tracing.
    Target("batched_nms", f"{_BOXES}:_batched_nms_coordinate_trick.__wrapped__", batched_nms_shifting, _batched_checks),
    Target("batched_nms", f"{_BOXES}:_batched_nms_vanilla.__wrapped__", batched_nms_by_class, _batched_checks),
]

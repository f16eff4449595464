"""torchvision's overlaps of upright boxes, its NMS, and the boxes of masks."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import boxes as stock_boxes

from visionops._boxes import engine
from visionops._boxes.extents import extents
from visionops._core.types import FLOAT32, FLOAT64, Array
from visionops._core.views import View

from .. import _state
from .._shared.guard import Floor, plain
from .._shared.places import Function, Kernel
from .._shared.plans import NO_GAIN, Decline, real, unusual
from .._shared.self_check import pattern
from .._shared.targets import Target

_LARGEST_EXACT_CORNER = 1448  # two areas of twice this side sum to less than 2**24, so float32 holds every step
_NARROWEST_MASK = 96  # that repays the calls of NumPy for each mask
_MASK_PIXELS_FLOOR = Floor(2**14)
_UNSUPPORTED_DTYPE = Decline("unsupported dtype")
_INTEGER_BOXES = Decline("integer boxes")

_BOX_IOU = Function(stock_boxes, "box_iou(boxes1, boxes2, fmt)")
_GENERALIZED_IOU = Function(stock_boxes, "generalized_box_iou(boxes1, boxes2)")
_DISTANCE_IOU = Function(stock_boxes, "distance_box_iou(boxes1, boxes2, eps)")
_COMPLETE_IOU = Function(stock_boxes, "complete_box_iou(boxes1, boxes2, eps)")
_MASKS_TO_BOXES = Function(stock_boxes, "masks_to_boxes(masks)")


@dataclass(slots=True)
class OverlapPlan:
    first: View
    second: View
    metric: engine.Metric


def _precision(view: View) -> np.dtype:
    return FLOAT64 if view.dtype is FLOAT64 else FLOAT32


def _is_exact_in_float32(boxes: View) -> bool:
    if not boxes.size:
        return True
    corners = boxes.numpy()
    return max(-int(corners.min()), int(corners.max())) <= _LARGEST_EXACT_CORNER


def _is_row_major(boxes: View) -> bool:
    """Tell whether torchvision's result is contiguous. It follows the order of its inputs in memory."""
    strides = [stride for stride, side in zip(boxes.strides, boxes.shape) if stride and side > 1]
    return strides == sorted(strides, reverse=True)


def _widened(boxes: Any) -> Tensor:
    """Convert boxes so that torchvision cannot overflow on them, and keeps its result wherever it did not."""
    return boxes.to(torch.promote_types(boxes.dtype, torch.float32) if boxes.is_floating_point() else torch.int64)


def _broadcast(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Tell whether two shapes of batches broadcast together."""
    return first == second or all(a == b or 1 in (a, b) for a, b in zip(reversed(first), reversed(second)))


def _plan_overlap(
    boxes1: Tensor, boxes2: Tensor, box_format: str, measure: str, epsilon: float
) -> OverlapPlan | Decline:
    first, second = plain(boxes1), plain(boxes2)
    if isinstance(first, Decline):
        return first
    if isinstance(second, Decline):
        return second
    if torch.bool in (first.data.dtype, second.data.dtype):
        return _UNSUPPORTED_DTYPE
    for boxes, name in ((first, "boxes1"), (second, "boxes2")):
        if len(boxes.shape) < 2 or boxes.shape[-1] != 4:
            return unusual(f"shape of {name}")
    if not _broadcast(first.shape[:-2], second.shape[:-2]):
        return unusual("shape of boxes2")
    metric = engine.Metric(engine.FORMATS[box_format], engine.MEASURES[measure], 0.0, 0.0, _state.exact, epsilon)
    return OverlapPlan(first, second, metric)


def plan_iou(boxes1: Tensor, boxes2: Tensor, fmt: str) -> OverlapPlan | Decline:
    if type(fmt) is str and fmt in engine.FORMATS:
        return _plan_overlap(boxes1, boxes2, fmt, "iou", 0.0)
    if type(fmt) is str and fmt in engine.ROTATED_FORMATS:  # they go on to a kernel that is patched too
        return NO_GAIN
    return Decline("unknown format")


def plan_generalized_iou(boxes1: Tensor, boxes2: Tensor) -> OverlapPlan | Decline:
    return _plan_overlap(boxes1, boxes2, "xyxy", "giou", 0.0)


def plan_distance_iou(boxes1: Tensor, boxes2: Tensor, eps: float) -> OverlapPlan | Decline:
    epsilon = real(eps)
    if epsilon is None:
        return unusual("eps")
    return _plan_overlap(boxes1, boxes2, "xyxy", "diou", epsilon)


def _check_overlap(plan: OverlapPlan) -> Decline | None:
    """Decline boxes that torchvision takes in a way of its own. This follows the plan, so that they are widened."""
    if _precision(plan.first) is not _precision(plan.second):
        return _UNSUPPORTED_DTYPE
    takes_integers = plan.metric.format == engine.FORMATS["xyxy"] and torch.get_default_dtype() is torch.float32
    for boxes in (plan.first, plan.second):
        if not (boxes.is_packed or _is_row_major(boxes)):
            return Decline("transposed boxes")
        if not (boxes.is_float or (takes_integers and _is_exact_in_float32(boxes))):
            return _INTEGER_BOXES
    return None


def plan_complete_iou(boxes1: Tensor, boxes2: Tensor, eps: float) -> OverlapPlan | Decline:
    plan = plan_distance_iou(boxes1, boxes2, eps)
    if isinstance(plan, OverlapPlan) and not (plan.first.is_float and plan.second.is_float):
        return _INTEGER_BOXES
    return plan


def run_overlap(plan: OverlapPlan, variant: None) -> Array | Decline:
    return _check_overlap(plan) or engine.overlap(plan.first, plan.second, _precision(plan.first), plan.metric).data


def run_complete_iou(plan: OverlapPlan, variant: None) -> Tensor | Decline:
    """Compute CIoU.

    The last bits of an arc tangent are torch's own, so torch adds the term for the boxes' shapes to the DIoU.
    """
    decline = _check_overlap(plan)
    if decline is not None:
        return decline
    first, second, dtype = plan.first, plan.second, _precision(plan.first)
    result: Any = engine.overlap(first, second, dtype, plan.metric).data
    iou: Any = engine.overlap(first, second, dtype, plan.metric._replace(measure=engine.MEASURES["iou"])).data
    slants = []
    for view in (first, second):
        boxes = _widened(view.data)
        slants.append(((boxes[..., 2] - boxes[..., 0]) / (boxes[..., 3] - boxes[..., 1])).atan_())
    skew = (slants[0].unsqueeze(-1) - slants[1].unsqueeze(-2)).square_().mul_(4 / math.pi**2)
    divisor = iou.neg_().add_(1).add_(skew).add_(plan.metric.epsilon)
    return result.sub_(torch.div(skew, divisor, out=divisor).mul_(skew))


def plan_masks(masks: Tensor) -> View | Decline:
    view = plain(masks)
    if isinstance(view, Decline):
        return view
    if len(view.shape) != 3 or not view.size or view.dtype is None:
        return unusual("masks")
    if view.strides[2] != view.itemsize or view.shape[2] < _NARROWEST_MASK:
        return Decline("narrow or interleaved masks")
    return Decline("small masks") if _MASK_PIXELS_FLOOR.excludes(view.shape[1] * view.shape[2]) else view


def run_masks(masks: View, variant: None) -> Tensor:
    boxes, empty = extents(masks.numpy())
    if empty:  # releases differ in the box of an empty mask, and older ones raise
        boxes[empty] = _MASKS_TO_BOXES.original(torch.zeros(1, 1, 1, device="cpu"))[0].tolist()
    return torch.tensor(boxes, device="cpu")


@dataclass(slots=True)
class NmsPlan:
    boxes: View
    scores: View
    classes: View | None
    threshold: float


def _plan_nms(boxes: View, scores: View, classes: View | None, threshold: float) -> NmsPlan | Decline:
    if len(boxes.shape) != 2 or boxes.shape[1] != 4:
        return unusual("shape of boxes")
    if scores.shape != boxes.shape[:1]:
        return unusual("shape of scores")
    is_real = boxes.is_float and scores.is_float and min(boxes.itemsize, scores.itemsize) > 1
    if not is_real or _precision(boxes) is not _precision(scores):
        return _UNSUPPORTED_DTYPE
    return NmsPlan(boxes, scores, classes, threshold)


def plan_nms(dets: Tensor, scores: Tensor, iou_threshold: float) -> NmsPlan | Decline:
    if dets.is_complex() or scores.is_complex():
        return _UNSUPPORTED_DTYPE
    return _plan_nms(View(dets), View(scores), None, iou_threshold)


def plan_batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> NmsPlan | Decline:
    views = []
    for tensor in (boxes, scores, idxs):
        # Indices have no gradient to lose.
        view = plain(tensor.detach() if type(tensor) is Tensor and tensor.requires_grad else tensor)
        if isinstance(view, Decline):
            return view
        views.append(view)
    corners, confidence, classes = views
    if classes.shape != confidence.shape:
        return unusual("shape of idxs")
    if not isinstance(iou_threshold, (int, float, np.floating)):
        return unusual("iou_threshold")
    return _plan_nms(corners, confidence, classes, float(iou_threshold))


def run_nms(plan: NmsPlan, variant: None, *, shifts: bool = False) -> Any:
    return engine.nms(plan.boxes, plan.scores, plan.classes, _precision(plan.boxes), plan.threshold, shifts=shifts)


def run_nms_shifting(plan: NmsPlan, variant: None) -> Tensor:
    """Run NMS by class.

    torchvision parts the classes by shifting their boxes. Its rounding is kept, but classes never meet.
    """
    return run_nms(plan, variant, shifts=_state.exact)


def run_nms_by_class(plan: NmsPlan, variant: None) -> Tensor:
    keep = run_nms(plan, variant)
    ranked = plan.scores.numpy()[View(keep).numpy()]
    if not _state.exact or (ranked[:-1] > ranked[1:]).all():
        return keep
    keep = keep.sort().values  # ties fall as torch's unstable sort leaves them
    scores: Any = plan.scores.data
    return keep[scores[keep].sort(descending=True).indices]


def _boxes(count: int, dtype: str = "float32") -> Tensor:
    """Make boxes for checks. The first are empty, inverted, tiny, and a pair whose IoU is 0.3."""
    boxes = pattern(count, 4) / 3
    boxes[:, 2:] += boxes[:, :2]
    boxes[:5] = [[2, 2, 2, 2], [9, 9, 4, 12], [0, 0, 1e-5, 1e-5], [200, 0, 203, 1], [200, 0, 210, 1]]
    return torch.from_numpy(boxes.astype(dtype))


def _overlap_checks() -> Iterator[tuple[Tensor, Tensor]]:
    for dtype in ("float32", "float64"):
        yield _boxes(11, dtype), _boxes(19, dtype)


def _checks_with_integers() -> Iterator[tuple[Tensor, Tensor]]:
    yield from _overlap_checks()
    if torch.get_default_dtype() is torch.float32:  # otherwise all integer boxes are declined
        yield _boxes(11, "int32"), _boxes(19, "int32")


def _iou_checks() -> Iterator[tuple[object, ...]]:
    yield from ((*boxes, "xyxy") for boxes in _checks_with_integers())
    yield from ((_boxes(11), _boxes(19), fmt) for fmt in ("xywh", "cxcywh"))


def _distance_checks() -> Iterator[tuple[object, ...]]:
    return ((*boxes, epsilon) for boxes in _overlap_checks() for epsilon in (1e-7, 0.3))


def _mask_checks() -> Iterator[tuple[Tensor]]:
    for dtype in ("bool", "float32"):
        yield (torch.from_numpy((pattern(3, 9, _NARROWEST_MASK) > 253).astype(dtype)),)


def _nms_checks() -> Iterator[tuple[Tensor, Tensor, float]]:
    for dtype, threshold in (("float32", 0.3), ("float64", 0.3), ("float32", 0.0)):
        yield _boxes(60, dtype), torch.from_numpy((pattern(60) // 9).astype(dtype)), threshold


def _batched_checks() -> Iterator[tuple[object, ...]]:
    for boxes, scores, threshold in _nms_checks():
        yield boxes, scores, torch.from_numpy(np.arange(60) // 5 % 3), threshold


Checks = Callable[[], Iterator[tuple[Any, ...]]]


def _overlap(op: str, place: Function, plan: Callable[..., Any], run: Callable[..., Any], checks: Checks) -> Target:
    def without_overflow(plan: OverlapPlan, boxes1: Tensor, boxes2: Tensor, *rest: object) -> object:
        return place.original(_widened(boxes1), _widened(boxes2), *rest)

    return Target(op, place, plan, run, checks, has_own_arithmetic=True, fallback=without_overflow)


def _nms(
    op: str, place: Function | Kernel, plan: Callable[..., Any], run: Callable[..., Any], checks: Checks
) -> Target:
    def run_halves(plan: NmsPlan, *arguments: object) -> object:
        """torchvision refuses half precision, so there is nothing to match."""
        return run(plan, None) if plan.boxes.itemsize == 2 else place.original(*arguments)

    return Target(op, place, plan, run, checks, has_own_arithmetic=True, fallback=run_halves)


# These two are behind wrappers that script them while tracing.
_SHIFTING = Function(stock_boxes, "_batched_nms_coordinate_trick.__wrapped__(boxes, scores, idxs, iou_threshold)")
_BY_CLASS = Function(stock_boxes, "_batched_nms_vanilla.__wrapped__(boxes, scores, idxs, iou_threshold)")
TARGETS = [
    _overlap("box_iou", _BOX_IOU, plan_iou, run_overlap, _iou_checks),
    _overlap("generalized_box_iou", _GENERALIZED_IOU, plan_generalized_iou, run_overlap, _checks_with_integers),
    _overlap("distance_box_iou", _DISTANCE_IOU, plan_distance_iou, run_overlap, _distance_checks),
    _overlap("complete_box_iou", _COMPLETE_IOU, plan_complete_iou, run_complete_iou, _distance_checks),
    Target("masks_to_boxes", _MASKS_TO_BOXES, plan_masks, run_masks, _mask_checks, has_own_arithmetic=True),
    _nms("nms", Kernel("nms(dets, scores, iou_threshold)"), plan_nms, run_nms, _nms_checks),
    _nms("batched_nms", _SHIFTING, plan_batched_nms, run_nms_shifting, _batched_checks),
    _nms("batched_nms", _BY_CLASS, plan_batched_nms, run_nms_by_class, _batched_checks),
]

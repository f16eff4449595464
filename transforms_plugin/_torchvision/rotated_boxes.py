"""torchvision's IoU of rotated boxes.

Its own kernel still measures each pair that may overlap, so the bits are its. That kernel can be far off where edges
nearly coincide, so each result is compared with ours in float64, which takes the place of one that is wrong.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from visionops._boxes import engine
from visionops._core.types import FLOAT32, Array
from visionops._core.views import View
from visionops._kernels.box import enums

from .. import _state
from .._shared.guard import Floor
from .._shared.places import Kernel
from .._shared.plans import Decline, unusual
from .._shared.self_check import pattern
from .._shared.targets import Target

_LARGEST_VALUE = 1e7  # the margin of doubtful_pairs allows for torchvision's rough pi up to this angle
_TOLERANCE = 0.001  # a result of torchvision's that is this near the truth stays
_PAIRS_PER_CALL = 80  # that torchvision's kernel rejects in the time that it takes to call it
_PAIRS_PER_BLOCK = 2**20
_PAIRS_FLOOR = Floor(4000)  # that repay the search
_FEW_BOXES = Decline("few boxes")
_IOU = engine.Metric(enums.CXCYWHR, enums.IOU)

_KERNEL = Kernel("box_iou_rotated(boxes1, boxes2)")


def plan(boxes1: Tensor, boxes2: Tensor) -> tuple[Tensor, Tensor] | Decline:
    if boxes1.dtype not in (torch.float32, torch.float64) or boxes2.dtype != boxes1.dtype:
        return Decline("unsupported dtype")
    if boxes1.shape[1:] != (5,) or boxes2.shape[1:] != (5,):
        return unusual("shape of boxes")
    return (boxes1.detach(), boxes2.detach()) if len(boxes1) and len(boxes2) else _FEW_BOXES


def run(boxes: tuple[Tensor, Tensor], variant: None) -> Array | Decline:
    boxes1, boxes2 = boxes
    if _state.exact and (len(boxes2) < _PAIRS_PER_CALL or _PAIRS_FLOOR.excludes(len(boxes1) * len(boxes2))):
        return _FEW_BOXES
    first, second = View(boxes1), View(boxes2)
    if not all(abs(each.numpy()).max() < _LARGEST_VALUE for each in (first, second)):
        return Decline("very large or not finite")
    if not _state.exact:
        return engine.overlap(first, second, FLOAT32, _IOU).data
    result = boxes1.new_zeros(len(boxes1), len(boxes2), dtype=torch.float32)
    others, height = engine.rotated(second, enums.CXCYWHR, "boxes2"), max(_PAIRS_PER_BLOCK // len(boxes2), 1)
    for block, part in zip(boxes1.split(height), result.split(height)):
        rows, cols = engine.doubtful_pairs(engine.rotated(View(block), enums.CXCYWHR, "boxes1"), others)
        _measure(block, boxes2, rows, cols, part)
    return _corrected(result, boxes1, boxes2)


def _measure_all(boxes: tuple[Tensor, Tensor], *arguments: object) -> Tensor:
    return _corrected(_KERNEL.original(*boxes), *boxes)


def _corrected(result: Tensor, boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Replace torchvision's wrong results. A box that is not finite, or has no area, keeps whatever it got."""
    theirs = View(result).numpy()
    first, second = _finite_or_empty(boxes1), _finite_or_empty(boxes2)
    truth = engine.overlap(View(first), View(second), FLOAT32, _IOU).numpy()
    is_near = abs(theirs - truth) <= _TOLERANCE
    if not is_near.all():
        has_area1, has_area2 = ((boxes[:, 2] > 0) & (boxes[:, 3] > 0) for boxes in (first, second))
        np.copyto(theirs, truth, where=~is_near & has_area1[:, None] & has_area2)
    return result


def _finite_or_empty(boxes: Tensor) -> np.ndarray:
    values = View(boxes).numpy()
    is_finite = np.isfinite(values)
    return values if is_finite.all() else np.where(is_finite.all(1, keepdims=True), values, 0)


def _measure(boxes1: Tensor, boxes2: Tensor, rows: np.ndarray, cols: np.ndarray, result: Tensor) -> None:
    """Fill in these pairs with torchvision's kernel: a call for each busy row, or one for all where that is quicker."""
    busy, counts = np.unique(rows, return_counts=True)
    if 2 * len(rows) + _PAIRS_PER_CALL * len(busy) > result.numel():
        result.copy_(_KERNEL.original(boxes1, boxes2))
    elif len(rows):
        singles, partners = boxes1[torch.from_numpy(busy), None], boxes2[torch.from_numpy(cols)].split(counts.tolist())
        overlaps = torch.cat(list(map(_KERNEL.original, singles, partners)), 1)
        View(result).numpy()[rows, cols] = View(overlaps).numpy()[0]


def _checks() -> Iterator[tuple[Tensor, Tensor]]:
    for dtype in ("float32", "float64"):
        boxes = torch.from_numpy((pattern(120, 5) * [4, 4, 1, 0.3, 2] + [0, 0, 1, 1, -200]).astype(dtype))
        yield boxes[:7], boxes


TARGETS = []
if hasattr(torch.ops.torchvision, "box_iou_rotated"):  # torchvision 0.24 has no such op
    TARGETS.append(Target("box_iou", _KERNEL, plan, run, _checks, has_own_arithmetic=True, fallback=_measure_all))

"""torchvision's IoU of rotated boxes. Its own kernel still measures each pair that may overlap, so the bits are its."""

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
_PAIRS_PER_CALL = 80  # that torchvision's kernel rejects in the time that it takes to call it
_PAIRS_PER_BLOCK = 2**20
_PAIRS_FLOOR = Floor(4000)  # that repay the search

_KERNEL = Kernel("box_iou_rotated(boxes1, boxes2)")


def plan(boxes1: Tensor, boxes2: Tensor) -> tuple[Tensor, Tensor] | Decline:
    if boxes1.dtype not in (torch.float32, torch.float64) or boxes2.dtype != boxes1.dtype:
        return Decline("unsupported dtype")
    if boxes1.shape[1:] != (5,) or boxes2.shape[1:] != (5,):
        return unusual("shape of boxes")
    count1, count2 = boxes1.shape[0], boxes2.shape[0]
    # exact=False corrects torchvision's results, so it takes any number.
    is_few = _state.exact and (count2 < _PAIRS_PER_CALL or _PAIRS_FLOOR.excludes(count1 * count2))
    if is_few or count1 * count2 == 0:
        return Decline("few boxes")
    return boxes1.detach(), boxes2.detach()


def run(boxes: tuple[Tensor, Tensor], variant: None) -> Array | Decline:
    boxes1, boxes2 = boxes
    first, second = View(boxes1), View(boxes2)
    if not all(abs(each.numpy()).max() < _LARGEST_VALUE for each in (first, second)):
        return Decline("very large or not finite")
    if not _state.exact:
        return engine.overlap(first, second, FLOAT32, engine.Metric(enums.CXCYWHR, enums.IOU)).data
    result = boxes1.new_zeros(len(boxes1), len(boxes2), dtype=torch.float32)
    others, height = engine.rotated(second, enums.CXCYWHR, "boxes2"), max(_PAIRS_PER_BLOCK // len(boxes2), 1)
    for block, part in zip(boxes1.split(height), result.split(height)):
        rows, cols = engine.doubtful_pairs(engine.rotated(View(block), enums.CXCYWHR, "boxes1"), others)
        _measure(block, boxes2, rows, cols, part)
    return result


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
    TARGETS.append(Target("box_iou", _KERNEL, plan, run, _checks, has_own_arithmetic=True))

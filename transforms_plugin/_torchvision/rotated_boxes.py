"""torchvision's IoU of rotated boxes. Its own kernel still measures each pair that may overlap, so the bits are its."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from visionops._boxes import engine
from visionops._core.types import FLOAT32
from visionops._core.views import View
from visionops._kernels.common import enums

from .. import _state
from .._guard import UNUSUAL, Fallback
from .._self_check import pattern
from .._targets import Target

_LARGEST_VALUE = 1e7  # the margin of doubtful_pairs allows for torchvision's rough pi up to this angle
_PAIRS_PER_CALL = 80  # that torchvision's kernel rejects in the time that it takes to call it
_PAIRS_PER_BLOCK = 2**20


def _measure(
    target: Target, boxes1: Tensor, boxes2: Tensor, rows: np.ndarray, cols: np.ndarray, result: Tensor
) -> None:
    busy, counts = np.unique(rows, return_counts=True)
    if 2 * len(rows) + _PAIRS_PER_CALL * len(busy) > result.numel():
        result.copy_(target.original(boxes1, boxes2))
    elif len(rows):
        singles, partners = boxes1[torch.from_numpy(busy), None], boxes2[torch.from_numpy(cols)].split(counts.tolist())
        View(result).numpy()[rows, cols] = View(torch.cat(list(map(target.original, singles, partners)), 1)).numpy()[0]


def box_iou_rotated(target: Target, boxes1: Tensor, boxes2: Tensor) -> Tensor:
    if boxes1.dtype not in (torch.float32, torch.float64) or boxes2.dtype != boxes1.dtype:
        raise Fallback("unsupported dtype")
    if not boxes1.shape[1:] == boxes2.shape[1:] == (5,):
        raise Fallback(UNUSUAL)
    if len(boxes2) < _PAIRS_PER_CALL or len(boxes1) * len(boxes2) < 10 * _PAIRS_PER_CALL:
        raise Fallback("few boxes")
    first, second = View(boxes1), View(boxes2)
    if not all(abs(each.numpy()).max() < _LARGEST_VALUE for each in (first, second)):
        raise Fallback("very large or not finite")
    target.variant()
    if not _state.exact:
        return engine.overlap(first, second, FLOAT32, engine.Metric(enums.CXCYWHR, enums.IOU)).data  # type: ignore[return-value]
    result = boxes1.new_zeros(len(boxes1), len(boxes2), dtype=torch.float32)
    others, height = engine.rotated(second, enums.CXCYWHR, "boxes2"), max(_PAIRS_PER_BLOCK // len(boxes2), 1)
    for block, part in zip(boxes1.detach().split(height), result.split(height)):
        pairs = engine.doubtful_pairs(engine.rotated(View(block), enums.CXCYWHR, "boxes1"), others)
        _measure(target, block, boxes2.detach(), *pairs, part)
    return result


def _checks() -> Iterator[tuple[Tensor, Tensor]]:
    for dtype in ("float32", "float64"):
        boxes = torch.from_numpy((pattern(120, 5) * [4, 4, 1, 0.3, 2] + [0, 0, 1, 1, -200]).astype(dtype))
        yield boxes[:7], boxes


# torchvision 0.24 has no such op.
TARGETS = (
    [Target("box_iou", "torchvision::box_iou_rotated", box_iou_rotated, _checks)]
    if hasattr(torch.ops.torchvision, "box_iou_rotated")
    else []
)

"""NMS in a graph: as a torch.library op, or as ONNX's NonMaxSuppression.

Exported programs store the op by name, so its schema must not change.
"""

from typing import Any

import torch
from torch import Tensor

from .._core.box_formats import COLUMNS, as_xyxy
from .._core.types import Array
from .._torch import onnx_nodes
from . import candidates
from .candidates import Rule

_NO_ONNX_FORM = (
    "ONNX's NonMaxSuppression has only upright boxes and mode='iou'. For other kinds, export the model without its NMS "
    "and call visionops.nms on the outputs. Give torch.onnx.export the module itself, and not an exported program."
)

_library = torch.library.Library("visionops", "FRAGMENT")
_library.define(
    "nms(Tensor boxes, Tensor scores, Tensor? idxs, float threshold, int limit, str fmt, str mode) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag, torch.Tag.dynamic_output_shape],
)


def _kernel(boxes: Tensor, scores: Tensor, idxs: Tensor | None, *rule: Any) -> Array:
    return candidates.survivors(boxes, scores, idxs, Rule(*rule))


def _shape(boxes: Tensor, scores: Tensor, idxs: Tensor | None, *rule: Any) -> Tensor:
    if onnx_nodes.is_exporting():  # the op would reach an exporter that does not know it
        raise RuntimeError(_NO_ONNX_FORM)
    candidates.check_shapes(boxes.shape, scores.shape, None if idxs is None else idxs.shape, Rule(*rule).fmt)
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


_library.impl("nms", _kernel, "CPU")
torch.library.register_fake("visionops::nms", _shape, lib=_library)


def _select_as_onnx(boxes: Tensor, scores: Tensor, limit: Tensor, threshold: Tensor, least: Tensor) -> Tensor:
    """Return what NonMaxSuppression gives for one image, but for the limit: rows of (image, class, box)."""
    if scores.numel() == 0:  # with no boxes there is no class to take a maximum over
        return scores.new_zeros((0, 3), dtype=torch.int64)
    best, classes = scores[0].max(0)
    kept = torch.ops.visionops.nms(boxes[0], best, classes, float(threshold), candidates.NO_LIMIT, "xyxy", "iou")
    return torch.stack([torch.zeros_like(kept), classes[kept], kept], 1)


def _onnx_nms(boxes: Tensor, scores: Tensor, idxs: Tensor | None, rule: Rule) -> Tensor:
    """Add NMS to an ONNX model.

    ONNX's operator sees ranks for scores, so that ties keep their order, and a row of them for each class.
    """
    if COLUMNS[rule.fmt] != 4 or rule.mode != "iou":
        raise RuntimeError(_NO_ONNX_FORM)
    order = scores.sort(descending=True).indices  # ONNX's TopK is stable
    corners = as_xyxy(boxes, rule.fmt)[order].float()
    low, high = corners[:, :2], corners[:, 2:]
    corners = torch.cat([low, torch.maximum(low, high)], 1)  # an inverted box is empty, where ONNX would flip it
    ranks = torch.arange(order.shape[0], 0, -1).float()[None]
    if idxs is not None:
        ranks = ranks * (idxs[order][None] == torch.unique(idxs)[:, None])
    settings = torch.tensor([rule.limit]), torch.tensor([min(rule.threshold, 1.0)]).float(), torch.tensor([0.5]).float()
    # The exporter needs a symbol for the unknown number of rows, but must never read that number from the symbol.
    # So the rows become a mask at once, and the mask gives the result its size.
    unknown = order.nonzero().shape[0]
    selected = onnx_nodes.node(
        "NonMaxSuppression",
        [corners[None], ranks[None], *settings],
        {},
        dtype=torch.int64,
        shape=(unknown, 3),
        compute=_select_as_onnx,
    )
    places = selected.select(1, 2)
    survives = torch.zeros_like(order).scatter(0, places, places + 1) > 0
    if rule.limit != candidates.NO_LIMIT:
        survives = survives & (survives.long().cumsum(0) <= rule.limit)
    return order[survives]


def nms(boxes: Tensor, scores: Tensor, idxs: Tensor | None, rule: Rule) -> Tensor:
    operands = boxes.detach(), scores.detach(), None if idxs is None else idxs.detach()
    if onnx_nodes.is_exporting():
        return _onnx_nms(*operands, rule)
    return torch.ops.visionops.nms.default(*operands, *rule)

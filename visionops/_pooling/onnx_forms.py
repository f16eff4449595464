"""Pooling as ONNX's standard operators, for torch.onnx.export."""

import torch
from torch import Tensor

from .._kernels.pool import enums
from .._torch import onnx_nodes
from .engine import Spec

NO_FORM = (
    "ONNX has no operator for rotated or position-sensitive pooling, or for mode='max'. "
    "Use RoIAlign with mode='avg' or 'max_corner', or RoIPool. "
    "Give torch.onnx.export the module itself, and not an exported program."
)
_MODES: dict[int, str] = {enums.MEAN: "avg", enums.MAXIMUM_CORNER: "max"}
_COORDINATES: dict[int, str] = {enums.SAMPLED: "output_half_pixel", enums.SAMPLED_ALIGNED: "half_pixel"}


def pool(spec: Spec, input: Tensor, rois: Tensor) -> Tensor:
    """Add a RoiAlign or a MaxRoiPool to the model. Each row of `rois` is an image's index and a box."""
    if input.dtype.itemsize < 4:  # ONNX gives the boxes the maps' dtype, and a half would move them
        return pool(spec, input.float(), rois).to(input.dtype)

    def pool_rows(maps: Tensor, rows: Tensor) -> Tensor:
        return torch.ops.visionops.roi_pooling(maps, rows, *spec, False)[0]

    def pool_boxes(maps: Tensor, boxes: Tensor, indices: Tensor) -> Tensor:
        return pool_rows(maps, torch.cat([indices[:, None].to(boxes.dtype), boxes], 1))

    rois, shape = rois.to(input.dtype), (rois.shape[0], input.shape[1], spec.height, spec.width)
    attributes: onnx_nodes.Attributes = {"spatial_scale": float(spec.spatial_scale)}
    if spec.binning == enums.WHOLE_PIXELS:
        attributes["pooled_shape"] = [spec.height, spec.width]
        return onnx_nodes.node(
            "MaxRoiPool", [input, rois], attributes, dtype=input.dtype, shape=shape, compute=pool_rows
        )
    if spec.position_sensitive or spec.reduction not in _MODES:
        raise RuntimeError(NO_FORM)
    attributes |= {
        "coordinate_transformation_mode": _COORDINATES[spec.binning],
        "mode": _MODES[spec.reduction],
        "output_height": spec.height,
        "output_width": spec.width,
        "sampling_ratio": max(spec.sampling_ratio, 0),
    }
    boxes = rois[:, 1:]
    if spec.binning == enums.SAMPLED_ALIGNED and spec.sampling_ratio <= 0:
        # An inverted box has no samples. onnxruntime would count a negative number of them, and fail.
        boxes = torch.cat([boxes[:, :2], torch.maximum(boxes[:, :2], boxes[:, 2:])], 1)
    inputs = [input, boxes, rois[:, 0].long()]
    return onnx_nodes.node("RoiAlign", inputs, attributes, dtype=input.dtype, shape=shape, compute=pool_boxes)

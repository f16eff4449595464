"""Six of torch_npu's detection operators on the CPU, with its signatures and conventions.

They follow its source and its published figures; they were not compared with Ascend hardware.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ._boxes import api as _boxes
from ._boxes.engine import FORMATS, MEASURES, Metric
from ._core.checks import integer
from ._pooling import ps_roi_pool, roi_align
from ._pooling.engine import MAX_OUTPUT_SIDE

__all__ = [
    "PSROIPool",
    "npu_bounding_box_decode",
    "npu_bounding_box_encode",
    "npu_iou",
    "npu_ps_roi_pooling",
    "npu_ptiou",
    "npu_roi_align",
]


def _check(value: object, name: str, shape: tuple[int | str, ...]) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(value).__name__}")
    if value.ndim != len(shape) or any(isinstance(want, int) and want != got for want, got in zip(shape, value.shape)):
        raise ValueError(f"{name} must have shape [{', '.join(map(str, shape))}], not {tuple(value.shape)}")


def _like(result: Tensor, input: Tensor) -> Tensor:
    return result.to(input.dtype) if input.is_floating_point() else result


def _widened(boxes: Tensor) -> Tensor:
    return boxes if boxes.dtype == torch.float64 else boxes.float()


def npu_ps_roi_pooling(x: Tensor, rois: Tensor, spatial_scale: float, group_size: int, output_dim: int) -> Tensor:
    """Pool `rois` `[B, 5, R]` as R-FCN does, into `[B*R, output_dim, group_size, group_size]`."""
    group_size = integer(group_size, "group_size", 1, MAX_OUTPUT_SIDE)
    _check(x, "x", ("N", integer(output_dim, "output_dim", 0, 2**31) * group_size**2, "H", "W"))
    _check(rois, "rois", ("B", 5, "R"))
    return ps_roi_pool(x, rois.transpose(1, 2).reshape(-1, 5), group_size, spatial_scale, convention="rfcn")


class PSROIPool(torch.nn.Module):
    """`npu_ps_roi_pooling` as a module, called with `(features, rois)`."""

    def __init__(
        self,
        pooled_height: int = 7,
        pooled_width: int = 7,
        spatial_scale: float = 1 / 16,
        group_size: int = 7,
        output_dim: int = 22,
    ) -> None:
        super().__init__()
        if not pooled_height == pooled_width == group_size:
            sizes = f"{pooled_height}, {pooled_width} and {group_size}"
            raise ValueError(f"pooled_height, pooled_width and group_size must be equal, not {sizes}")
        self.pooled_height = pooled_height
        self.pooled_width = pooled_width
        self.spatial_scale = spatial_scale
        self.group_size = group_size
        self.output_dim = output_dim

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return npu_ps_roi_pooling(features, rois, self.spatial_scale, self.group_size, self.output_dim)

    def extra_repr(self) -> str:
        settings = ("pooled_height", "pooled_width", "spatial_scale", "group_size", "output_dim")
        return ", ".join(f"{name}={getattr(self, name)}" for name in settings)


def npu_roi_align(
    features: Tensor,
    rois: Tensor,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    sample_num: int,
    roi_end_mode: int,
) -> Tensor:
    """Run RoIAlign.

    `roi_end_mode` 0 is unaligned, 1 is unaligned with inclusive far corners, and 2 and 3 are aligned.
    """
    _check(rois, "rois", ("K", 5))
    if integer(roi_end_mode, "roi_end_mode", 0, 3) == 1:
        rois = _widened(rois) + torch.tensor([0, 0, 0, 1, 1], device=rois.device)
    return roi_align(features, rois, (pooled_height, pooled_width), spatial_scale, sample_num, roi_end_mode >= 2)


def npu_iou(bboxes: Tensor, gtboxes: Tensor, mode: int = 0) -> Tensor:
    """Return overlaps `[len(gtboxes), len(bboxes)]`: IoU for mode 0, or intersection over the gt box's area for mode 1.

    As on the device, 0.01 is added to each side of both areas, and not to the intersection.
    """
    _check(bboxes, "bboxes", ("N", 4))
    _check(gtboxes, "gtboxes", ("M", 4))
    measure = MEASURES["iof" if integer(mode, "mode", 0, 1) else "iou"]
    return _like(_boxes.overlap(gtboxes, bboxes, Metric(FORMATS["xyxy"], measure, area_padding=0.01)), bboxes)


npu_ptiou = npu_iou


def npu_bounding_box_encode(
    anchor_box: Tensor,
    ground_truth_box: Tensor,
    means0: float,
    means1: float,
    means2: float,
    means3: float,
    stds0: float,
    stds1: float,
    stds2: float,
    stds3: float,
) -> Tensor:
    """Encode boxes as deltas, with inclusive corners. An inverted box gives a finite value."""
    _check(anchor_box, "anchor_box", ("N", 4))
    _check(ground_truth_box, "ground_truth_box", (len(anchor_box), 4))
    coding = _boxes.make_coding((means0, means1, means2, means3), (stds0, stds1, stds2, stds3), 1)
    return _like(
        _boxes.encode_with(anchor_box, ground_truth_box, coding._replace(padding=1e-7, absolute=True)), anchor_box
    )


def npu_bounding_box_decode(
    rois: Tensor,
    deltas: Tensor,
    means0: float,
    means1: float,
    means2: float,
    means3: float,
    stds0: float,
    stds1: float,
    stds2: float,
    stds3: float,
    max_shape: Sequence[float] | None,
    wh_ratio_clip: float,
) -> Tensor:
    """Decode deltas to boxes with inclusive corners, clipped to `max_shape=(H, W)`."""
    _check(rois, "rois", ("N", 4))
    means, stds = (means0, means1, means2, means3), (stds0, stds1, stds2, stds3)
    boxes = _boxes.decode_boxes(
        rois, deltas, means=means, stds=stds, offset=1, max_shape=max_shape, wh_ratio_clip=wh_ratio_clip
    )
    return _like(boxes, rois)

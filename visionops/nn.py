"""The pooling ops as torch modules. Each is called with `(input, boxes)`."""

import torch
from torch import Tensor

from . import _pooling
from ._core.types import Boxes, Choice, Sides
from ._pooling import ops  # noqa: F401  # registers the ops, as loading an exported program needs

__all__ = ["PSRoIAlign", "PSRoIPool", "RoIAlign", "RoIAlignRotated", "RoIPool"]


class _Pooling(torch.nn.Module):
    def __init__(self, output_size: Sides, spatial_scale: float) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale

    def extra_repr(self) -> str:
        settings = ("output_size", "spatial_scale", "sampling_ratio", "aligned", "mode", "convention")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in settings if hasattr(self, name))


class RoIAlign(_Pooling):
    """See `visionops.roi_align`."""

    def __init__(
        self,
        output_size: Sides,
        spatial_scale: float = 1.0,
        sampling_ratio: int = -1,
        aligned: bool = False,
        *,
        mode: Choice = "avg",
    ) -> None:
        super().__init__(output_size, spatial_scale)
        self.sampling_ratio = sampling_ratio
        self.aligned = aligned
        self.mode = mode

    def forward(self, input: Tensor, boxes: Boxes) -> Tensor:
        return _pooling.roi_align(
            input, boxes, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned, mode=self.mode
        )


class RoIAlignRotated(_Pooling):
    """See `visionops.roi_align_rotated`."""

    def __init__(self, output_size: Sides, spatial_scale: float = 1.0, sampling_ratio: int = -1) -> None:
        super().__init__(output_size, spatial_scale)
        self.sampling_ratio = sampling_ratio

    def forward(self, input: Tensor, boxes: Boxes) -> Tensor:
        return _pooling.roi_align_rotated(input, boxes, self.output_size, self.spatial_scale, self.sampling_ratio)


class RoIPool(_Pooling):
    """See `visionops.roi_pool`."""

    def __init__(self, output_size: Sides, spatial_scale: float = 1.0) -> None:
        super().__init__(output_size, spatial_scale)

    def forward(self, input: Tensor, boxes: Boxes) -> Tensor:
        return _pooling.roi_pool(input, boxes, self.output_size, self.spatial_scale)


class PSRoIAlign(_Pooling):
    """See `visionops.ps_roi_align`."""

    def __init__(self, output_size: Sides, spatial_scale: float = 1.0, sampling_ratio: int = -1) -> None:
        super().__init__(output_size, spatial_scale)
        self.sampling_ratio = sampling_ratio

    def forward(self, input: Tensor, boxes: Boxes) -> Tensor:
        return _pooling.ps_roi_align(input, boxes, self.output_size, self.spatial_scale, self.sampling_ratio)


class PSRoIPool(_Pooling):
    """See `visionops.ps_roi_pool`."""

    def __init__(self, output_size: Sides, spatial_scale: float = 1.0, *, convention: Choice = "torchvision") -> None:
        super().__init__(output_size, spatial_scale)
        self.convention = convention

    def forward(self, input: Tensor, boxes: Boxes) -> Tensor:
        return _pooling.ps_roi_pool(input, boxes, self.output_size, self.spatial_scale, convention=self.convention)

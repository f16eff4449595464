"""The pooling ops as torch modules. Each is called with `(input, boxes)`."""

from typing import Self

import torch
from torch import Tensor

from . import _pooling
from ._boxes import ops as _box_ops  # noqa: F401  # registers NMS, as loading an exported program needs
from ._core.types import Choice, Sides
from ._pooling import api, ops  # noqa: F401  # and the pooling ops
from ._pooling.engine import Spec

__all__ = ["PSRoIAlign", "PSRoIPool", "RoIAlign", "RoIAlignRotated", "RoIPool"]


def _rows_for_script(boxes: Tensor | list[Tensor]) -> Tensor:
    """Join a list of each image's boxes into rows that start with the image's index."""
    if isinstance(boxes, Tensor):
        return boxes.detach()
    rows = [torch.nn.functional.pad(each.double(), [1, 0], value=float(index)) for index, each in enumerate(boxes)]
    return torch.cat(rows).detach()


class _Pooling(torch.nn.Module):
    def __init__(self, output_size: Sides, spatial_scale: float) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale

    def _spec(self) -> Spec:
        """Check the module's settings, and put them in the form that the op takes."""
        raise NotImplementedError

    def __prepare_scriptable__(self) -> Self:
        """Store the settings as plain numbers, since TorchScript cannot compile their checks."""
        binning, reduction, position_sensitive, height, width, scale, sampling_ratio = self._spec()
        self._numbers = int(binning), int(reduction), position_sensitive, height, width, float(scale), sampling_ratio
        return self

    def forward(self, input: Tensor, boxes: Tensor | list[Tensor]) -> Tensor:
        if not torch.jit.is_scripting():
            return api.pool(self._spec(), input, boxes)
        return torch.ops.visionops.roi_pooling(input, _rows_for_script(boxes), *self._numbers, True)[0]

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

    def _spec(self) -> Spec:
        return api.align_spec(
            self.output_size, self.spatial_scale, self.sampling_ratio, self.mode, aligned=self.aligned
        )


class RoIAlignRotated(_Pooling):
    """See `visionops.roi_align_rotated`."""

    def __init__(self, output_size: Sides, spatial_scale: float = 1.0, sampling_ratio: int = -1) -> None:
        super().__init__(output_size, spatial_scale)
        self.sampling_ratio = sampling_ratio

    def _spec(self) -> Spec:
        return api.align_spec(self.output_size, self.spatial_scale, self.sampling_ratio, "avg", aligned=True)

    def forward(self, input: Tensor, boxes: Tensor | list[Tensor]) -> Tensor:
        if not torch.jit.is_scripting():
            return _pooling.roi_align_rotated(input, boxes, self.output_size, self.spatial_scale, self.sampling_ratio)
        return torch.ops.visionops.roi_align_rotated(input, _rows_for_script(boxes), *self._numbers[3:])


class RoIPool(_Pooling):
    """See `visionops.roi_pool`."""

    def __init__(self, output_size: Sides, spatial_scale: float = 1.0) -> None:
        super().__init__(output_size, spatial_scale)

    def _spec(self) -> Spec:
        return api.pool_spec(self.output_size, self.spatial_scale)


class PSRoIAlign(_Pooling):
    """See `visionops.ps_roi_align`."""

    def __init__(self, output_size: Sides, spatial_scale: float = 1.0, sampling_ratio: int = -1) -> None:
        super().__init__(output_size, spatial_scale)
        self.sampling_ratio = sampling_ratio

    def _spec(self) -> Spec:
        return api.ps_align_spec(self.output_size, self.spatial_scale, self.sampling_ratio)


class PSRoIPool(_Pooling):
    """See `visionops.ps_roi_pool`."""

    def __init__(self, output_size: Sides, spatial_scale: float = 1.0, *, convention: Choice = "torchvision") -> None:
        super().__init__(output_size, spatial_scale)
        self.convention = convention

    def _spec(self) -> Spec:
        return api.ps_pool_spec(self.output_size, self.spatial_scale, self.convention)

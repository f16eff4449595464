"""Trilinear interpolate."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from visionops._core.limits import MAX_SIDE
from visionops._core.views import View, allocate
from visionops._volumes import engine

from .._shared.guard import Floor
from .._shared.places import Attempt, Kernel
from .._shared.plans import NO_GAIN, Decline, unusual
from .._shared.self_check import tensor_pattern
from .._shared.targets import Target
from .volumes import TORCH, float_volumes

_ELEMENTS_FLOOR = Floor(8192)  # of the result
_ROWS_FLOOR = Floor(8)  # of one channel of the result. They share the work of finding the taps along a row.
_WIDTH_FLOOR = Floor(3)
_MOST_CHANNELS_LAST = 3  # for more, torch has a vector kernel that sums in another order
_LARGEST_FACTOR = 1e9
_CHANNELS_LAST_ORDER = (1, 4, 3, 2, 0)  # innermost first
_BRIEF_ELEMENTS = 2**17  # torch makes a result of this size in about a millisecond


class Fusing(NamedTuple):
    """Which multiplications a build of torch fuses with their additions."""

    sums: bool
    float32_positions: bool
    float64_positions: bool


_FUSINGS = [
    Fusing(sums=True, float32_positions=True, float64_positions=True),
    Fusing(sums=True, float32_positions=False, float64_positions=True),  # as in torch 2.9 and 2.16 on x86-64
    Fusing(sums=False, float32_positions=False, float64_positions=False),
]


@dataclass(slots=True)
class ResizePlan:
    volumes: View
    size: Sequence[int]
    is_channels_last: bool  # the result
    scales: tuple[float, ...]
    aligns_corners: bool


def _suggests_channels_last(volumes: View) -> bool:
    """Tell whether torch takes a batch of volumes for channels-last. It may have gaps."""
    strides, least = volumes.strides, 0
    for axis in _CHANNELS_LAST_ORDER:
        if strides[axis] < least or (axis == 0 and least == strides[1]):
            return False
        least = strides[axis] * volumes.shape[axis]
    return strides[1] != 0


def _scale(inputs: int, outputs: int, factor: float | None, aligns_corners: bool, real: type[np.floating]) -> float:
    """Return the source voxels for each output voxel, rounded as torch rounds it."""
    if aligns_corners:
        return float(real(inputs - 1) / real(outputs - 1)) if outputs > 1 else 0.0
    return float(real(inputs) / real(outputs) if factor is None else real(1 / factor))


def _result_elements(input: Tensor, output_size: Sequence[int]) -> int:
    return math.prod(input.shape[:2]) * math.prod(output_size)


def plan(
    input: Tensor,
    output_size: Sequence[int],
    align_corners: bool,
    scales_d: float | None = None,
    scales_h: float | None = None,
    scales_w: float | None = None,
) -> ResizePlan | Decline:
    if _ELEMENTS_FLOOR.excludes(_result_elements(input, output_size)):
        return NO_GAIN
    volumes = float_volumes(input)
    if isinstance(volumes, Decline):
        return volumes
    if len(output_size) != 3 or not all(0 < side <= MAX_SIDE for side in output_size):
        return unusual("size")
    depth, height, width = output_size
    if _ROWS_FLOOR.excludes(depth * height) or _WIDTH_FLOOR.excludes(width):
        return NO_GAIN
    factors = scales_d, scales_h, scales_w
    if not all(factor is None or 1 / _LARGEST_FACTOR < factor < _LARGEST_FACTOR for factor in factors):
        return unusual("scale_factor")
    if volumes.shape[1] > _MOST_CHANNELS_LAST and input.is_contiguous(memory_format=torch.channels_last_3d):
        return Decline("many channels, channels-last")
    real = np.float32 if volumes.itemsize == 4 else np.float64
    scales = tuple(_scale(*axis, align_corners, real) for axis in zip(volumes.shape[2:], output_size, factors))
    return ResizePlan(volumes, output_size, _suggests_channels_last(volumes), scales, align_corners)


def _new_result(plan: ResizePlan) -> View:
    samples, channels = plan.volumes.shape[:2]
    depth, height, width = plan.size
    result = allocate((samples, channels, depth, height, width), plan.volumes.data.dtype, tensor=True)
    if not plan.is_channels_last:
        return result
    row = width * channels
    strides = depth * height * row, 1, height * row, row, channels
    return View(result.data.as_strided_(result.shape, strides))  # type: ignore[union-attr]


def run(plan: ResizePlan, fusing: Fusing) -> Tensor:
    result = _new_result(plan)
    engine.resize_as_torch(
        plan.volumes,
        result,
        plan.scales,
        aligns_corners=plan.aligns_corners,
        fuses_sums=fusing.sums,
        fuses_positions=fusing.float32_positions if result.itemsize == 4 else fusing.float64_positions,
    )
    return result.data  # type: ignore[return-value]


def _checks() -> Iterator[tuple[Any, ...]]:
    """Check each layout, since torch has a loop for each, which its compiler may fuse in a way of its own."""
    for dtype in ("float32", "float64"):
        volumes = tensor_pattern(2, 3, 5, 7, 11, dtype=dtype) - 99
        yield volumes, [7, 3, 29], False
        yield volumes, [3, 10, 17], True
        yield volumes, [8, 7, 14], False, 1.7, 1.1, 1.3
        yield volumes, [9, 13, 1], False
        yield volumes.contiguous(memory_format=torch.channels_last_3d), [7, 9, 13], False
        yield volumes.transpose(2, 4)[:, :1], [6, 9, 13], False


class _ResizeKernel(Kernel):
    """Gives a long call that is declined to the op's `out` form. Called directly, torch's kernel holds the GIL."""

    def _replace(self, attempt: Attempt) -> Callable[[], None]:
        resize_into = torch.ops.aten.upsample_trilinear3d.out

        def resize(input: Any, output_size: Any, *options: object) -> object:
            result = attempt(input, output_size, *options)
            if result is not NotImplemented or _result_elements(input, output_size) <= _BRIEF_ELEMENTS:
                return result
            return resize_into(input, output_size, *options, out=torch.empty(0, dtype=input.dtype, device="cpu"))

        return super()._replace(resize)


_SIGNATURE = "upsample_trilinear3d(self, output_size, align_corners, scales_d, scales_h, scales_w)"
TARGETS = [Target("interpolate", _ResizeKernel(_SIGNATURE, namespace="aten"), plan, run, _checks, _FUSINGS, TORCH)]

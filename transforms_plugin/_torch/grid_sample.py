"""grid_sample of volumes."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from visionops._core.views import View, allocate
from visionops._kernels.warp import enums
from visionops._volumes import engine

from .._shared.guard import Floor
from .._shared.places import Kernel
from .._shared.plans import NO_GAIN, Decline, unusual
from .._shared.self_check import likelier_first, tensor_pattern
from .._shared.targets import Target
from .volumes import TORCH, float_volumes

# By torch's numbers for them: bilinear and nearest; zeros, border and reflection.
_INTERPOLATIONS = {0: enums.BILINEAR, 1: enums.NEAREST}
_PADDINGS = {0: enums.BORDER_CONSTANT, 1: enums.BORDER_REPLICATE, 2: enums.BORDER_REFLECT}
_POINTS_FLOOR = Floor(3000)  # of the whole grid
_SAMPLE_FLOOR = Floor(16)  # points for each sample, since a vector holds those of only one
# Where they lie in the cache, torch copies the many channels of a nearest voxel as quickly as we do.
_MANY_CHANNELS = 16
_CACHED_FLOOR = Floor(2**15)  # voxels of one channel


@dataclass(slots=True)
class GridPlan:
    volumes: View
    grid: View
    interpolation: enums.Interpolation
    padding: enums.Border
    aligns_corners: bool


def plan(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> GridPlan | Decline:
    points = grid.numel() // 3
    if _POINTS_FLOOR.excludes(points):
        return NO_GAIN
    volumes = float_volumes(input)
    if isinstance(volumes, Decline):
        return volumes
    samples, channels, *sides = volumes.shape
    if grid.dtype != input.dtype or grid.ndim != 5 or grid.shape[::4] != (samples, 3) or points == 0:
        return unusual("grid")
    if interpolation_mode not in _INTERPOLATIONS or padding_mode not in _PADDINGS:
        return unusual("mode or padding_mode")
    if _SAMPLE_FLOOR.excludes(points // samples):
        return NO_GAIN
    interpolation = _INTERPOLATIONS[interpolation_mode]
    if interpolation == enums.NEAREST and channels >= _MANY_CHANNELS and _CACHED_FLOOR.excludes(math.prod(sides)):
        return NO_GAIN
    return GridPlan(volumes, View(grid), interpolation, _PADDINGS[padding_mode], align_corners)


def run(plan: GridPlan, is_like_arm: bool) -> Tensor:
    result = allocate(plan.volumes.shape[:2] + plan.grid.shape[1:4], plan.volumes.data.dtype, tensor=True)
    engine.sample_as_torch(
        plan.volumes,
        result,
        plan.interpolation,
        plan.grid,
        plan.padding,
        aligns_corners=plan.aligns_corners,
        is_like_arm=is_like_arm,
    )
    return result.data  # type: ignore[return-value]


def _checks() -> Iterator[tuple[Any, ...]]:
    """Check each mode on points inside and outside, on ties, and on coordinates that no integer can hold."""
    odd_coordinates = [math.nan, math.inf, -math.inf, 3e9, -7e9, 1e30, 40.3, -77.7, 0, 0.5, -0.5, 1, -1]
    for dtype in ("float32", "float64"):
        volumes = tensor_pattern(1, 2, 3, 4, 7, dtype=dtype) - 99
        grid = tensor_pattern(1, 2, 4, 19, 3, dtype=dtype) / 101 - 1.25
        grid.view(-1)[: 4 * len(odd_coordinates) : 4] = grid.new_tensor(odd_coordinates)
        grid[0, 1, 0, :3] = torch.eye(3, dtype=grid.dtype, device="cpu") / 2
        for modes in itertools.product(_INTERPOLATIONS, _PADDINGS, (False, True)):
            yield volumes, grid, *modes


TARGETS = [
    Target(
        "grid_sample",
        Kernel("grid_sampler_3d(input, grid, interpolation_mode, padding_mode, align_corners)", namespace="aten"),
        plan,
        run,
        _checks,
        likelier_first(False, True),
        TORCH,
    )
]

"""Plans and starts the volume family's jobs."""

import numpy as np

from .. import _kernels
from .._core.views import View
from .._kernels.warp.enums import Border, Interpolation

_SHORT_ROW = 16  # in a grid with shorter rows, too many lanes of the kernel's vectors would be idle


def warp(
    source: View, target: View, interpolation: Interpolation, inverses: np.ndarray, border: Border, fills: View
) -> None:
    """Warp [..., D, H, W] by float64 matrices [..., 3, 4] from output points to source points."""
    matrices = View(np.ascontiguousarray(inverses))
    _kernels.active.volume.AffineWarp(source, target, interpolation, matrices, border, fills).complete()


def sample_as_torch(
    source: View,
    target: View,
    interpolation: Interpolation,
    grid: View,
    padding: Border,
    *,
    aligns_corners: bool,
    is_like_arm: bool,
) -> None:
    """Sample [N, C, D, H, W] at a grid [N, depth, height, width, 3], as grid_sample does. The target is contiguous.

    On Arm, torch fuses multiplications with their additions, and has other results for NaN and huge coordinates.
    """
    samples, channels, _, _, width = target.shape
    if width < _SHORT_ROW:  # such as a list of points. Each is sampled on its own, so all can form one row.
        grid = View(grid.numpy().reshape(samples, 1, 1, -1, 3))
        target = View(target.numpy().reshape(samples, channels, 1, 1, -1))
    _kernels.active.volume.GridSample(
        source,
        target,
        interpolation,
        grid,
        padding,
        aligns_corners=aligns_corners,
        is_like_arm=is_like_arm,
    ).complete()


def resize_as_torch(
    source: View,
    target: View,
    scales: tuple[float, ...],
    *,
    aligns_corners: bool,
    fuses_sums: bool,
    fuses_positions: bool,
) -> None:
    """Resize [N, C, D, H, W] as a trilinear interpolate does. A scale is the source voxels for each output voxel."""
    _kernels.active.volume.TrilinearResize(
        source, target, scales, aligns_corners=aligns_corners, fuses_sums=fuses_sums, fuses_positions=fuses_positions
    ).complete()

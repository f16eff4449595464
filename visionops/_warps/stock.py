"""Warps with torchvision's conventions, for the plugin and Compose. Exact ones repeat its arithmetic too."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._core.types import FLOAT32, UINT8, Size
from .._core.views import View
from .._kernels.warp import enums
from . import engine, geometry
from .requests import OWN, Arithmetic, Maps, Request, Rounding

_SMALLEST_BLAS_PIXELS = 67  # torch multiplies smaller matrices with a loop of its own
_WIDE_INTEGERS = (torch.int32, torch.int64, torch.uint32, torch.uint64)


class Fusing(NamedTuple):
    """Which of torch's float32 steps are fused. That depends on its build, its BLAS and the CPU."""

    sampler: bool
    grid: bool
    small_grid: bool


def affine_maps(centred: Sequence[float], source: Size, size: Size, fusing: Fusing | None) -> Maps:
    """Say where each pixel of an affine warp comes from. `centred` is the inverse, about the images' middles."""
    if fusing is None:
        return engine.one_matrix(geometry.snapped(geometry.uncentred(centred, source, size)), enums.MAP_AFFINE)
    return engine.one_matrix((*centred, 0.0, 0.0, 1.0), enums.MAP_AFFINE)


def perspective_maps(coefficients: Sequence[float], size: Size, fusing: Fusing | None) -> tuple[Maps, Fusing | None]:
    """Say where each pixel of a perspective comes from, and in which arithmetic to sample it.

    torchvision draws a mirror image past the horizon, which only its own arithmetic does.
    """
    matrix = (*coefficients, 1.0)
    if fusing is None and geometry.crosses_horizon(matrix, *size):
        fusing = Fusing(sampler=False, grid=False, small_grid=False)
    return engine.one_matrix(matrix, enums.MAP_PROJECTIVE), fusing


def perspective_coefficients(startpoints: Sequence[Sequence[int]], endpoints: Sequence[Sequence[int]]) -> list[float]:
    """Solve for a perspective. The last bits depend on the solver, so it is the one that torchvision calls."""
    terms: list[int] = []
    for (u, v), (x, y) in zip(startpoints, endpoints):
        terms += x, y, 1, 0, 0, 0, -u * x, -u * y, u, 0, 0, 0, x, y, 1, -v * x, -v * y, v
    system = np.array(terms, np.float64).reshape(8, 9)
    solution = torch.linalg.lstsq(torch.from_numpy(system[:, :8]), torch.from_numpy(system[:, 8]), driver="gels")[0]
    return solution.float().tolist()


@functools.lru_cache(maxsize=64)
def _identity_grid(side: int) -> np.ndarray:
    # The last bits of linspace depend on torch's vector code, so they come from torch.
    return torch.linspace((1 - side) / side, (side - 1) / side, side, dtype=torch.float32, device="cpu").numpy()


def elastic_maps(displacement: View, fusing: Fusing | None) -> Maps:
    """Say where each pixel comes from. `displacement` is [1, H, W, 2], in units of half the image."""
    _, height, width, _ = displacement.shape
    shift = (displacement if displacement.dtype is FLOAT32 else displacement.converted(FLOAT32)).numpy()[0]
    with np.errstate(all="ignore"):
        if fusing is None:
            x = shift[..., 0] * np.float32(width / 2) + np.arange(0.5, width, dtype=np.float32)
            y = shift[..., 1] * np.float32(height / 2) + np.arange(0.5, height, dtype=np.float32)[:, None]
        else:
            x, y = shift[..., 0] + _identity_grid(width), shift[..., 1] + _identity_grid(height)[:, None]
    return engine.field(x, y)


@functools.lru_cache(maxsize=256, typed=True)
def _integer_fill(dtype: torch.dtype, version: int, *fill: float) -> tuple[int, ...]:
    if dtype in _WIDE_INTEGERS and all(torch.iinfo(dtype).min <= value <= torch.iinfo(dtype).max for value in fill):
        return tuple(map(round, fill))
    samples = torch.tensor(fill, dtype=torch.float32, device="cpu")
    return tuple((samples if dtype is torch.bool and version == 1 else samples.round()).to(dtype).tolist())


def cast_fill(dtype: torch.dtype, version: int, fill: Sequence[float]) -> Sequence[float]:
    """Return the fill as torchvision's casts leave it in an image of this dtype.

    Labels too large for float32 stay whole.
    """
    if not dtype.is_floating_point:
        return _integer_fill(dtype, version, *fill)
    return torch.tensor(fill, dtype=torch.float32, device="cpu").to(dtype).tolist() if any(fill) else fill


@functools.cache
def _arithmetic(fusing: Fusing, *, is_small: bool, filling: enums.Filling) -> Arithmetic:
    fuses_grid = fusing.small_grid if is_small else fusing.grid
    positions = enums.TORCH_GRID + enums.FUSED_GRID * fuses_grid + enums.FUSED_SCALING * fusing.sampler
    return Arithmetic(positions, enums.FUSED_WEIGHTS if fusing.sampler else enums.WEIGHTS, filling)


def resample(
    image: View,
    maps: Maps,
    size: Size,
    fusing: Fusing | None,
    *,
    version: int,
    bilinear: bool,
    fill: tuple[float, ...] | None,
    spare_plane: bool = False,
) -> Tensor:
    """Warp [..., C, H, W] as this `version` of torchvision's transforms does.

    A `fusing` of None asks for visionops' own arithmetic. `fill` has one value, or one for each channel. `spare_plane`
    leaves a gap of one channel after each image.
    """
    fills: Sequence[float] = ()
    filling = enums.ZERO_TAPS
    if fill is not None:
        fills = fill * image.shape[-3] if len(fill) == 1 else fill
        if not bilinear or (fusing is None and image.dtype is UINT8):
            fills = cast_fill(image.data.dtype, version, fills)  # type: ignore[arg-type]
        filling = enums.COVERAGE_V1 if version == 1 else enums.COVERAGE_V2
    request = Request(
        maps,
        size,
        enums.BILINEAR if bilinear else enums.NEAREST,
        fills,
        enums.BORDER_CONSTANT,
        OWN
        if fusing is None
        else _arithmetic(fusing, is_small=size[0] * size[1] < _SMALLEST_BLAS_PIXELS, filling=filling),
        Rounding.TORCH_V1 if version == 1 else Rounding.TORCH_V2,
        spare_plane,
    )
    return engine.resample(image, channels_last=False, request=request, tensor=True)  # type: ignore[return-value]

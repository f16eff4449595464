"""Warps with torchvision's conventions, for the plugin. Exact ones also repeat its arithmetic, bit for bit."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from . import _engine, _geometry, _tensors


class Order(NamedTuple):
    """Which of torch's float32 steps are fused. That depends on the CPU and on its BLAS."""

    kernels: Any  # the portable module leaves the sampling unfused; None is the active module
    fused_grid: bool


class Request(NamedTuple):
    """What a torchvision call asks for, besides its geometry."""

    image: Tensor  # [..., C, H, W]
    version: int  # of the transforms API
    bilinear: bool
    fill: tuple[float, ...] | None  # one value, or one per channel
    order: Order | None  # None asks for visionops' own arithmetic


def affine(request: Request, centred: Sequence[float], size: tuple[int, int]) -> Tensor:
    if request.order is None:
        matrix = _geometry.snapped(_geometry.uncentred(centred, request.image.shape[-2:], size))  # type: ignore[arg-type]
    else:
        matrix = (*centred, 0.0, 0.0, 1.0)
    return _resample(request, _engine.one_matrix(matrix, _engine.AFFINE), size)


def perspective(request: Request, coefficients: Sequence[float]) -> Tensor:
    height, width = request.image.shape[-2:]
    matrix = _geometry.from_coefficients(coefficients, height, width) if request.order is None else (*coefficients, 1.0)
    return _resample(request, _engine.one_matrix(matrix, _engine.PROJECTIVE), (height, width))


def perspective_coefficients(startpoints: Sequence[Sequence[int]], endpoints: Sequence[Sequence[int]]) -> list[float]:
    """The last bits depend on the solver, so it is the one that torchvision calls."""
    terms: list[int] = []
    for (u, v), (x, y) in zip(startpoints, endpoints):
        terms += x, y, 1, 0, 0, 0, -u * x, -u * y, u, 0, 0, 0, x, y, 1, -v * x, -v * y, v
    system = np.array(terms, np.float64).reshape(8, 9)
    solution = torch.linalg.lstsq(torch.from_numpy(system[:, :8]), torch.from_numpy(system[:, 8]), driver="gels")[0]
    return solution.float().tolist()


@functools.lru_cache(maxsize=64)
def _identity_grid(side: int) -> np.ndarray:
    # The last bits of linspace depend on torch's vector code, so they come from torch.
    return _tensors.view(torch.linspace((1 - side) / side, (side - 1) / side, side, dtype=torch.float32, device="cpu"))


def elastic(request: Request, displacement: Tensor) -> Tensor:
    """displacement is [1, H, W, 2], in units of half the image."""
    height, width = request.image.shape[-2:]
    shift = _tensors.view(displacement.float())[0]
    with np.errstate(all="ignore"):
        if request.order is None:
            x = shift[..., 0] * np.float32(width / 2) + np.arange(0.5, width, dtype=np.float32)
            y = shift[..., 1] * np.float32(height / 2) + np.arange(0.5, height, dtype=np.float32)[:, None]
        else:
            x, y = shift[..., 0] + _identity_grid(width), shift[..., 1] + _identity_grid(height)[:, None]
    fields = np.ascontiguousarray(x), np.ascontiguousarray(y)
    return _resample(request, (_engine.FIELD, fields, 1), (height, width))


def _from_float32(samples: Tensor, dtype: torch.dtype, version: int) -> Tensor:
    """torchvision's cast back. v1 takes any non-zero sample as True."""
    if not dtype.is_floating_point and not (dtype is torch.bool and version == 1):
        samples.round_()
    return samples.to(dtype)


@functools.lru_cache(maxsize=256, typed=True)
def fill_elements(dtype: torch.dtype, version: int, *fill: float) -> bytes:
    """The fill in the image's dtype. Labels too large for float32 are kept whole."""
    if dtype in (torch.int32, torch.int64, torch.uint32, torch.uint64):
        limits = torch.iinfo(dtype)
        if all(limits.min <= value <= limits.max for value in fill):
            return np.array([round(value) for value in fill], _tensors.NUMPY_DTYPES[dtype]).tobytes()
    return _tensors.bits(_from_float32(torch.tensor(fill, dtype=torch.float32, device="cpu"), dtype, version)).tobytes()


def _resample(request: Request, maps: _engine.Maps, size: tuple[int, int]) -> Tensor:
    image, version, bilinear, fill, order = request
    dtype = image.dtype
    converts = bilinear and dtype is not torch.uint8 and dtype is not torch.float32
    source = image.float() if converts else image
    *leading, channels, height, width = image.shape
    _engine.check_sides(height, width, "the image")
    _engine.check_sides(*size, "the output")
    result = _tensors.empty((*leading, channels, *size), torch.float32 if converts else dtype)

    arithmetic = _engine.OWN if order is None else _engine.STOCK
    elements: Any = None if bilinear else bytes(channels * dtype.itemsize)
    if fill is not None:
        fill = fill * channels if len(fill) == 1 else fill
        if not bilinear:
            elements = fill_elements(dtype, version, *fill)
        elif order is None and dtype is torch.uint8:
            elements = np.frombuffer(fill_elements(dtype, version, *fill), np.uint8).astype(np.float64)
        else:
            elements = np.array(fill, np.float64)
            if order is not None:
                arithmetic = _engine.STOCK_FILL_V1 if version == 1 else _engine.STOCK_FILL_V2

    kernels, fused_grid = order or (None, False)
    taps = _engine.BILINEAR if bilinear else _engine.NEAREST
    _engine.resample(
        source, result, False, maps, taps, _engine.CONSTANT, elements, arithmetic, fused_grid, kernels=kernels
    )
    return _from_float32(result, dtype, version) if converts else result

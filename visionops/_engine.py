"""Runs the warp kernel on checked arguments. Every warp, the plugin's too, comes through here."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _kernels, _threads
from ._geometry import Matrix, is_affine

# These mirror the enums in _kernels/warp_types.pxi.
AFFINE, PROJECTIVE, FIELD = range(3)
CONSTANT, REPLICATE, REFLECT, WRAP = range(4)
OWN, STOCK, STOCK_FILL_V1, STOCK_FILL_V2 = range(4)
NEAREST, BILINEAR, BICUBIC = 1, 2, 4

INTERPOLATIONS = {"nearest": NEAREST, "nearest-exact": NEAREST, "bilinear": BILINEAR, "bicubic": BICUBIC}
BORDERS = {"constant": CONSTANT, "replicate": REPLICATE, "reflect": REFLECT, "wrap": WRAP}
MAX_SIDE = 2**23

_NANOSECONDS_PER_ELEMENT = {NEAREST: 0.4, BILINEAR: 0.8, BICUBIC: 5.0}
_pack = struct.Struct("9d").pack


class Maps(NamedTuple):
    """Where output pixels come from: `number` maps, each for a run of consecutive images."""

    kind: int
    data: Any
    number: int = 1


def one_matrix(matrix: Sequence[float], kind: int) -> Maps:
    return Maps(kind, _pack(*matrix))


def matrices(inverses: Sequence[Matrix]) -> Maps:
    if len(inverses) == 1:
        return one_matrix(inverses[0], AFFINE if is_affine(inverses[0]) else PROJECTIVE)
    return Maps(AFFINE if all(map(is_affine, inverses)) else PROJECTIVE, np.array(inverses, np.float64), len(inverses))


def check_sides(shape: Sequence[int], name: str) -> None:
    height, width = shape[-2:]
    if height > MAX_SIDE or width > MAX_SIDE:
        raise ValueError(f"{name} is {height}x{width} pixels, past the limit of {MAX_SIDE} a side")


def resample(
    source: Any,
    target: Any,
    channels_last: bool,
    maps: Maps,
    taps: int,
    border: int,
    fill: Any,
    *options: Any,
    kernels: Any = None,
) -> None:
    """Fill target from source, each an array or a tensor's Memory.

    The options are the kernel's: arithmetic, fused_grid, rescale, canvases, canvas_fills.
    """
    if target.size:
        job = (kernels or _kernels.active).Warp(source, target, channels_last, *maps, taps, border, fill, *options)
        _threads.run(job, target.size * _NANOSECONDS_PER_ELEMENT[taps] * (20 if target.itemsize == 8 else 1))

"""Runs the warp kernel on checked arguments. Every warp, the plugin's too, comes through here."""

import itertools
import struct
from collections.abc import Sequence
from typing import Any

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

_pack = struct.Struct("9d").pack


# Where output pixels come from: a kind, its data, and the number of maps, each for a run of consecutive images.
Maps = tuple[int, Any, int]


def one_matrix(matrix: Sequence[float], kind: int) -> Maps:
    return kind, _pack(*matrix), 1


def matrices(inverses: Sequence[Matrix]) -> Maps:
    kind = AFFINE if all(map(is_affine, inverses)) else PROJECTIVE
    return kind, b"".join(itertools.starmap(_pack, inverses)), len(inverses)


def check_sides(height: int, width: int, name: str) -> None:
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
    """Fill target from source, each an array or a plain tensor.

    The options are the kernel's: arithmetic, fused_grid, rescale, canvases, canvas_fills.
    """
    if target.nbytes:
        job = (kernels or _kernels.active).Warp(source, target, channels_last, *maps, taps, border, fill, *options)
        _threads.run(job, job.nanoseconds)

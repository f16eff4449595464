"""Prepares and runs a warp. Every warp, the plugin's and Compose's too, is a Request that comes through here."""

import enum
import itertools
import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._core.images import dimensions, resized
from .._core.types import FLOAT32, FLOAT64, UINT8, Array, Size
from .._core.views import View, allocate, check_size
from .._kernels.common import enums
from .._kernels.common.enums import NEAREST, Blending, Border, Filling, Interpolation, MapKind
from .geometry import Matrix, is_affine

MAX_SIDE = 2**23

_COMPUTED = (UINT8, FLOAT32, FLOAT64)  # what the kernel interpolates
_pack = struct.Struct("9d").pack


class Maps(NamedTuple):
    """Where output pixels come from. Each of `total` maps serves a run of consecutive images."""

    kind: MapKind
    data: bytes | tuple[View, View]  # 3x3 inverses of doubles, or x and y as float32 [total, height, width]
    total: int


class Arithmetic(NamedTuple):
    positions: int  # a sum of Positions
    blending: Blending
    filling: Filling


class Rounding(enum.Enum):
    """How samples return to a dtype that the kernel does not interpolate."""

    SATURATING = enum.auto()
    TORCH_V1 = enum.auto()  # wraps, and any sample but 0 is True
    TORCH_V2 = enum.auto()  # wraps


OWN = Arithmetic(enums.OWN_POSITIONS, enums.DIFFERENCES, enums.FILL_TAPS)
_PILLOW = Arithmetic(enums.PILLOW_POSITIONS, enums.TRUNCATED_DOUBLES, enums.HARD_EDGE)


class Request(NamedTuple):
    maps: Maps
    size: Size  # of the output
    interpolation: Interpolation
    fills: Sequence[float] = ()  # a value per channel for the border, then for each canvas; none means zeros
    border: Border = enums.BORDER_CONSTANT
    arithmetic: Arithmetic = OWN
    rounding: Rounding = Rounding.SATURATING
    spare_plane: bool = False  # leave a gap of one channel after each image, as torchvision's fill does
    rescale: bytes | None = None  # a gain and a bias per channel, as doubles; the result is then float32
    canvases: bytes = b""  # the intermediate images of a fused chain: each an inverse, a height and a width


def one_matrix(matrix: Sequence[float], kind: MapKind) -> Maps:
    return Maps(kind, _pack(*matrix), 1)


def matrices(inverses: Sequence[Matrix]) -> Maps:
    kind = enums.MAP_AFFINE if all(map(is_affine, inverses)) else enums.MAP_PROJECTIVE
    return Maps(kind, b"".join(itertools.starmap(_pack, inverses)), len(inverses))


def field(x: np.ndarray, y: np.ndarray) -> Maps:
    return Maps(enums.MAP_FIELD, (View(x).converted(FLOAT32), View(y).converted(FLOAT32)), math.prod(x.shape[:-2]))


def check_sides(height: int, width: int, name: str) -> None:
    if height > MAX_SIDE or width > MAX_SIDE:
        raise ValueError(f"{name} is {height}x{width} pixels, past the limit of {MAX_SIDE} a side")


def resample(image: View, channels_last: bool, request: Request, tensor: bool) -> Array:
    """A new array or tensor with the image's layout of dimensions, and its dtype unless it is rescaled."""
    channels, height, width = dimensions(image.shape, channels_last)
    check_sides(height, width, "image")
    check_sides(*request.size, "the output")
    shape = resized(image.shape, request.size, channels_last)
    if not (height and width) and all(shape):
        raise ValueError("image has no pixels")

    source = image
    copies = request.interpolation == NEAREST and request.rescale is None
    if not copies and (image.dtype is None or image.dtype not in _COMPUTED):
        check_size(shape)
        is_wide = image.itemsize > 2 and request.rounding is Rounding.SATURATING
        source = image.converted(FLOAT64 if is_wide else FLOAT32)
    dtype = source.data.dtype if request.rescale is None else FLOAT32
    target = _with_spare_plane(shape) if request.spare_plane else allocate(shape, dtype, tensor)
    if target.size:
        fills = _packed_fills(source, request.fills, channels, copies)
        _kernels.active.warp.Warp(source, target, channels_last, request, fills).complete()
    return target.data if source is image else _cast_back(target, image, request.rounding)


def _with_spare_plane(shape: tuple[int, ...]) -> View:
    whole = allocate((*shape[:-3], shape[-3] + 1, *shape[-2:]), FLOAT32, True)
    whole.numpy()[..., -1, :, :] = 0  # torch.save writes the gaps too
    return View(whole.data[..., :-1, :, :])


def _packed_fills(source: View, fills: Sequence[float], channels: int, copies: bool) -> bytes:
    if not fills:
        return bytes(channels * (source.itemsize if copies else 8))
    if copies and source.dtype is None:
        return np.asarray(View(source.data.new_tensor(fills))).tobytes()  # type: ignore[union-attr]
    return np.array(fills, source.dtype if copies else FLOAT64).tobytes()


def integer_range(dtype: np.dtype) -> tuple[int, int]:
    if dtype.kind == "i":
        return -(1 << 8 * dtype.itemsize - 1), (1 << 8 * dtype.itemsize - 1) - 1
    return 0, 1 if dtype.kind == "b" else (1 << 8 * dtype.itemsize) - 1


def _cast_back(result: View, image: View, rounding: Rounding) -> Array:
    """Overwrites the result."""
    dtype, samples = image.dtype, result.numpy()
    if dtype is None or dtype.kind == "f" or (rounding is Rounding.TORCH_V1 and dtype.kind == "b"):
        return result.converted(image.data.dtype).data
    np.rint(samples, out=samples)
    if rounding is not Rounding.SATURATING:
        return result.converted(dtype).data
    low, high = integer_range(dtype)
    ceiling = float(high) if float(high) == high else math.nextafter(high, 0)  # 2**63 - 1 is no double
    overflowed = samples > ceiling if ceiling != high else None
    whole = allocate(result.shape, dtype, result.is_tensor)
    whole.numpy()[...] = np.clip(samples, float(low), ceiling, out=samples)
    if overflowed is not None:
        whole.numpy()[overflowed] = high
    return whole.data


def resample_as_pillow(
    picture: View, target: View, coefficients: Sequence[float], interpolation: Interpolation, fill: bytes
) -> None:
    """Between two of Pillow's images, by its 6 or 8 coefficients. fill is a pixel."""
    if len(coefficients) == 6:
        maps = Maps(enums.MAP_AFFINE, _pack(*coefficients, 0, 0, 1), 1)
    else:
        maps = Maps(enums.MAP_PROJECTIVE, _pack(*coefficients, 1), 1)
    request = Request(maps, target.shape[:2], interpolation, (), enums.BORDER_CONSTANT, _PILLOW)  # type: ignore[arg-type]
    _kernels.active.warp.Warp(picture, target, True, request, fill).complete()

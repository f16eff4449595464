"""What a warp is asked to do."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

from .._core.types import Size
from .._core.views import View
from .._kernels.warp import enums
from .._kernels.warp.enums import Blending, Border, Filling, Interpolation, MapKind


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
PILLOW = Arithmetic(enums.PILLOW_POSITIONS, enums.TRUNCATED_DOUBLES, enums.HARD_EDGE)
FUSED_PILLOW = Arithmetic(enums.PILLOW_POSITIONS, enums.FUSED_DOUBLES, enums.HARD_EDGE)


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

from collections.abc import Sequence

import numpy as np

from .._core.types import Array, Matrix
from .._core.views import View
from .._kernels.warp.enums import Interpolation, MapKind
from .requests import Arithmetic, Maps, Request

MAX_SIDE: int

def one_matrix(matrix: Sequence[float], kind: MapKind) -> Maps: ...
def matrices(inverses: Sequence[Matrix]) -> Maps: ...
def field(x: np.ndarray, y: np.ndarray) -> Maps: ...
def check_sides(height: int, width: int, name: str) -> None: ...
def resample(image: View, channels_last: bool, request: Request, tensor: bool) -> Array: ...
def resample_into(source: View, target: View, request: Request) -> None: ...
def resample_as_pillow(
    picture: View,
    target: View,
    coefficients: Sequence[float],
    interpolation: Interpolation,
    fill: bytes,
    arithmetic: Arithmetic,
) -> None: ...

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.images import Image
from .._core.types import Choice, Matrix, Numbers, Size
from .._kernels.warp.enums import Border, Interpolation
from .requests import Maps

INTERPOLATIONS: dict[str, Interpolation]
BORDERS: dict[str, Border]

class PerSample(NamedTuple):
    name: str
    shape: tuple[int, ...]
    values: list[Any]

def is_plain(value: object, shape: tuple[int, ...] = ...) -> bool: ...
def parameter(value: Numbers, name: str, shape: tuple[int, ...] = ...) -> Any: ...
def check_batch(image: Image, name: str, shape: tuple[int, ...]) -> None: ...
def maps_for(image: Image, inverse: Callable[..., Matrix], *parameters: Any) -> Maps: ...
def fill_values(fill: Numbers, dtype: np.dtype, channels: int, name: str = ...) -> list[float]: ...
def resampled(
    image: Image, maps: Maps, size: Size, interpolation: Choice, fill: Numbers | None, border: Choice
) -> Any: ...

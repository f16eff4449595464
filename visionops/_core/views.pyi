from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .types import Array

new_array: Callable[[tuple[int, ...], np.dtype], np.ndarray]

class View:
    data: Array
    dtype: np.dtype | None
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int
    size: int
    is_tensor: bool
    is_float: bool
    is_aligned: bool
    is_packed: bool
    is_writable: bool
    __array_interface__: dict[str, Any]
    def __init__(self, data: Array) -> None: ...
    def has_whole_pixels(self, channels_last: bool = False) -> bool: ...
    def has_whole_rows(self, channels_last: bool) -> bool: ...
    def is_interleaved(self) -> bool | None: ...
    def numpy(self) -> np.ndarray: ...
    def converted(self, dtype: np.dtype | torch.dtype) -> View: ...

def check_size(shape: tuple[int, ...], name: str = ...) -> float: ...
def allocate(
    shape: tuple[int, ...],
    dtype: np.dtype | torch.dtype,
    tensor: bool,
    name: str = ...,
    *,
    recycles: bool = True,
    interleaved: bool = False,
    strides: tuple[int, ...] | None = None,
) -> View: ...

"""The types of public arguments, and the dtypes that the kernels use. Nothing here imports torch."""

from collections.abc import Sequence
from enum import Enum
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor
else:

    class Tensor:
        """Stands for torch.Tensor in annotations."""


Array: TypeAlias = np.ndarray | Tensor
Data = TypeVar("Data", np.ndarray, Tensor)  # two overloads in one: an array gives an array, and a tensor a tensor
Numbers: TypeAlias = float | np.number | Array | Sequence["Numbers"]
Sides: TypeAlias = int | Sequence[int]  # (height, width), or one integer for both
Choice: TypeAlias = str | Enum
Boxes: TypeAlias = Array | Sequence[Array]
Size: TypeAlias = tuple[int, int]
Matrix: TypeAlias = tuple[float, ...]  # 3x3, row by row
Point: TypeAlias = Sequence[float]

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
UINT8 = np.dtype(np.uint8)

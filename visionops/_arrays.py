"""Lets one code path serve arrays and tensors, without importing torch."""

import functools
import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np

if TYPE_CHECKING:
    import torch

    Data = TypeVar("Data", np.ndarray, torch.Tensor)
else:
    Data = TypeVar("Data")

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

MAX_OUTPUT_ELEMENTS = 2**36
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
UINT8 = np.dtype(np.uint8)


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def tensor_bridge() -> Any:
    """The module that imports torch. Call this only once a tensor has turned up."""
    bridge = sys.modules.get("visionops._tensors")
    if bridge is None or not hasattr(bridge, "checked"):  # an import statement costs a microsecond
        from . import _tensors as bridge
    return bridge


def as_array(value: Any, name: str) -> np.ndarray:
    """An array or tensor of real numbers as a native-order array. It is a view where NumPy has the dtype."""
    if not isinstance(value, np.ndarray):
        if not is_tensor(value):
            raise TypeError(f"{name} must be a NumPy array or a torch tensor, not {type(value).__name__}")
        bridge = tensor_bridge()
        return bridge.values(bridge.checked(value, name))
    dtype = value.dtype
    if dtype.kind not in "biuf":
        raise TypeError(f"{name} must have a real dtype, not {dtype}")
    return np.asarray(value) if dtype.isnative else np.asarray(value, dtype.newbyteorder("="))


def check_output_shape(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_OUTPUT_ELEMENTS:
        raise ValueError(f"the output would have shape {shape}, past the limit of 2**36 elements")


def empty(shape: tuple[int, ...], dtype: np.dtype, tensor: bool) -> Any:
    if tensor:
        bridge = tensor_bridge()
        return bridge.empty(shape, bridge.TORCH_DTYPES[dtype])
    check_output_shape(shape)
    return np.empty(shape, dtype)


def allocate(shape: tuple[int, ...], dtype: np.dtype, tensor: bool) -> tuple[Any, np.ndarray]:
    """An uninitialised result for the caller, and the same memory as an array."""
    result = empty(shape, dtype, tensor)
    return result, tensor_bridge().view(result, writable=True) if tensor else result


def cast_like(result: Any, like: Any) -> Any:
    """A floating-point result in the dtype of `like`, which is of the same kind."""
    if not isinstance(result, np.ndarray):
        return result if result.dtype == like.dtype else result.to(like.dtype)
    with np.errstate(over="ignore"):
        return result.astype(like.dtype.newbyteorder("="), copy=False)


def outside_compiler(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make torch.compile call a function as it is: its kernels work on raw memory, which cannot be traced."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_compiling():
            return torch.compiler.disable(function)(*args, **kwargs)
        return function(*args, **kwargs)

    return call

"""Tensors as NumPy arrays. Tensor.numpy() is avoided, since it stops the caller's tensor from ever being resized."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import _kernels, _recycling
from ._arrays import check_output_shape

_NAMES = ["bool", "float16", "float32", "float64"] + [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)]
NUMPY_DTYPES = {getattr(torch, name): np.dtype(name) for name in _NAMES}
TORCH_DTYPES = {numpy_dtype: dtype for dtype, numpy_dtype in NUMPY_DTYPES.items()}
_TYPE_STRINGS = {dtype: numpy_dtype.str for dtype, numpy_dtype in NUMPY_DTYPES.items()}
_CPU = torch.device("cpu")


class _Exporter:
    """Describes a tensor's memory to NumPy, and keeps the tensor alive."""

    __slots__ = ("__array_interface__", "tensor")
    __array_interface__: dict[str, Any]
    tensor: Tensor


def view(tensor: Tensor, *, writable: bool = False) -> np.ndarray:
    """The memory of a plain CPU tensor whose dtype NumPy has."""
    address = tensor.data_ptr()
    if not address:  # it is empty, or is a zero tensor with no storage
        return np.zeros(tensor.shape, NUMPY_DTYPES[tensor.dtype])
    size = tensor.itemsize
    exporter = _Exporter()
    exporter.tensor = tensor
    exporter.__array_interface__ = {
        "data": (address, not writable),
        "shape": tensor.shape,
        "strides": None if tensor.is_contiguous() else tuple([size * step for step in tensor.stride()]),
        "typestr": _TYPE_STRINGS[tensor.dtype],
        "version": 3,
    }
    return np.asarray(exporter)


def values(tensor: Tensor) -> np.ndarray:
    """A view, or a float32 copy for bfloat16 and the other floats that NumPy lacks."""
    return view(tensor if tensor.dtype in NUMPY_DTYPES else tensor.float())


def packed_floats(tensor: Tensor) -> Tensor | np.ndarray:
    """The tensor itself if a kernel can read it as one run of float32, which spares a view. Otherwise its values."""
    address = tensor.data_ptr()
    if tensor.dtype is torch.float32 and address and not address % 4 and tensor.is_contiguous():
        return tensor
    return values(tensor)


def bits(tensor: Tensor) -> np.ndarray:
    """A view, as integers where NumPy lacks the dtype."""
    return view(tensor if tensor.dtype in NUMPY_DTYPES else tensor.view(TORCH_DTYPES[np.dtype(f"u{tensor.itemsize}")]))


def empty(shape: tuple[int, ...], dtype: torch.dtype, recycles: bool = True) -> Tensor:
    size_bytes = math.prod(shape) * dtype.itemsize
    try:
        if size_bytes < _recycling.SMALLEST_BYTES:
            return torch.empty(*shape, dtype=dtype, device=_CPU)
        check_output_shape(shape)
        if recycles and size_bytes <= _recycling.LARGEST_BYTES and _recycling.is_possible():
            tensor = _recycling.empty(shape, dtype, size_bytes)
        else:
            tensor = torch.empty(*shape, dtype=dtype, device=_CPU)
    except RuntimeError as error:
        raise MemoryError(f"cannot allocate an output of shape {shape} and dtype {dtype}") from error
    _kernels.active.advise_huge_pages(tensor.data_ptr(), size_bytes)
    return tensor


def needs_gradient(tensor: Tensor) -> bool:
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def is_recording() -> bool:
    """Whether a tracer is running, which would store a kernel's output as a constant."""
    if torch._C._is_tracing():
        return True
    proxy = torch._C._TorchDispatchModeKey.PROXY
    return torch._C._len_torch_dispatch_stack() > 0 and torch._C._get_dispatch_mode(proxy) is not None


def is_watched(tensor: Tensor) -> bool:
    """Whether autograd, a compiler or a tracer must see what is done to this tensor."""
    if torch.compiler.is_compiling() or needs_gradient(tensor):
        return True
    return is_recording() or torch._C._functorch.is_functorch_wrapped_tensor(tensor)


def check_dense_cpu(tensor: Tensor, name: str) -> None:
    if not tensor.is_cpu:
        raise ValueError(f"{name} must be on the CPU, not on {tensor.device}")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError(f"{name} must be a dense tensor, not a sparse or nested one")
    if tensor.dtype not in NUMPY_DTYPES and not tensor.dtype.is_floating_point:
        raise TypeError(f"{name} must have a real dtype, not {tensor.dtype}")


def checked(tensor: Tensor, name: str) -> Tensor:
    """A plain tensor whose memory a kernel may read with nothing lost."""
    if type(tensor) is not Tensor:
        if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
            raise TypeError(f"{name} is a {type(tensor).__name__}, which has no memory of its own to read")
        tensor = tensor.as_subclass(Tensor)
    check_dense_cpu(tensor, name)
    if needs_gradient(tensor):
        raise ValueError(f"{name} requires a gradient, which this function does not give: detach it, or use no_grad()")
    if is_recording() or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        raise RuntimeError(f"{name} is being traced or transformed by torch.func, which this function does not support")
    return tensor.resolve_neg() if tensor.is_neg() else tensor

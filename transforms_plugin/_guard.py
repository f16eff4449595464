"""Decides whether a call may leave torch. A kernel's work is invisible to autograd and to every tracer."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils._device import DeviceContext
from torchvision import tv_tensors
from torchvision.tv_tensors import _torch_function_helpers

from visionops._tensors import NUMPY_DTYPES

_WRAPPERS = (tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask, tv_tensors.BoundingBoxes)
_DTYPES = {*NUMPY_DTYPES, torch.bfloat16}


class Fallback(Exception):
    """Hands a call to torchvision. Its one argument is the reason that stats() shows."""


def check_modes() -> None:
    if torch._C._is_tracing():
        raise Fallback("tracing")
    if torch._C._len_torch_dispatch_stack():
        raise Fallback("dispatch mode")
    for depth in range(torch._C._len_torch_function_stack()):
        mode = torch._C._get_function_stack_at(depth)
        if type(mode) is not DeviceContext or mode.device.type != "cpu":
            raise Fallback("function mode")
    if torch._C._functorch.peek_interpreter_stack() is not None:
        raise Fallback("torch.func transform")
    if forward_ad._current_level >= 0:
        raise Fallback("forward-mode autograd")


def plain(value: Any) -> Tensor:
    """The value as a plain CPU tensor that a kernel may read."""
    if type(value) is not Tensor:
        if type(value) not in _WRAPPERS:
            raise Fallback("tensor subclass" if isinstance(value, Tensor) else "not a tensor")
        if _torch_function_helpers._TORCHFUNCTION_SUBCLASS:
            raise Fallback("TVTensor return type")
        value = value.as_subclass(Tensor)
    if not value.is_cpu:
        raise Fallback("not on the CPU")
    if value.requires_grad and torch.is_grad_enabled():
        raise Fallback("needs a gradient")
    if value.layout is not torch.strided or value.is_nested or value.is_neg() or torch._is_functional_tensor(value):
        raise Fallback("not a plain strided tensor")
    if value.dtype not in _DTYPES:
        raise Fallback("unsupported dtype")
    return value

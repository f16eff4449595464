"""Every private name of torch that visionops uses. One that this torch lacks is listed in MISSING, and reads as off."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

MISSING: list[str] = []


def _find(module: str, path: str, stand_in: Any = lambda *_: None) -> Any:
    try:
        return functools.reduce(getattr, path.split("."), importlib.import_module(module))
    except (AttributeError, ImportError):
        MISSING.append(f"{module}.{path}")
        return stand_in


is_tracing: Callable[[], bool] = _find("torch", "_C._is_tracing")
dispatch_modes: Callable[[], int] = _find("torch", "_C._len_torch_dispatch_stack")
function_modes: Callable[[], int] = _find("torch", "_C._len_torch_function_stack")
innermost_transform: Callable[[], object] = _find("torch", "_C._functorch.peek_interpreter_stack")
is_functorch_wrapped: Callable[[Tensor], bool] = _find("torch", "_C._functorch.is_functorch_wrapped_tensor")
is_functional: Callable[[Tensor], bool] = _find("torch", "_is_functional_tensor")
_function_mode_at = _find("torch", "_C._get_function_stack_at")
_DeviceContext = _find("torch.utils._device", "DeviceContext", None)
_proxy_mode = _find("torch", "_C._get_dispatch_mode")
_PROXY = _find("torch", "_C._TorchDispatchModeKey.PROXY", None)
_find("torch.autograd.forward_ad", "_current_level")


def only_cpu_device_modes() -> bool:
    modes = map(_function_mode_at, range(function_modes()))
    return all(type(mode) is _DeviceContext and mode.device.type == "cpu" for mode in modes)


def forward_ad_is_on() -> bool:
    return getattr(forward_ad, "_current_level", -1) >= 0


def has_tangent(tensor: Tensor) -> bool:
    return forward_ad.unpack_dual(tensor).tangent is not None


def is_recording() -> bool:
    """Tell whether torch.jit.trace or make_fx is running."""
    return bool(is_tracing() or (dispatch_modes() and _PROXY is not None and _proxy_mode(_PROXY) is not None))


# It gives None unless Dynamo is watching this thread's frames. Without it, Dynamo is taken to be watching.
dynamo_callback: Callable[[], object] = getattr(torch._C._dynamo.eval_frame, "get_eval_frame_callback", object)


# Recycling tries these two before it trusts them. Without the second, the hand-over takes every storage for kept.


def storage_handle(storage: torch.UntypedStorage) -> int:
    return storage._cdata


storage_users: Callable[[int], int] = getattr(torch._C, "_storage_Use_Count", int)

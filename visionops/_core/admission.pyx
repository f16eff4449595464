"""Decides whether a kernel may read a value. A kernel's work is invisible to autograd and to every tracer."""

cimport cython

import sys

import numpy as np

from visionops._core.obstacles import Obstacle

from visionops._core.views cimport View

cdef object ndarray = np.ndarray, asarray = np.asarray
cdef dict modules = sys.modules
cdef object torch = None, Tensor, private, ELEMENTS, strided, is_grad_enabled
cdef dict forward_ad


cpdef bint is_tensor(value) except -1:
    """Tell whether a value is a tensor, without importing torch. The functions below rely on this having seen one."""
    global torch, Tensor, private, ELEMENTS, strided, is_grad_enabled, forward_ad
    if torch is None:
        module = modules.get("torch")
        if module is None or not isinstance(value, getattr(module, "Tensor", ())):
            return False
        from visionops._torch import private as names, tensors
        found = module.Tensor, module.strided, module.is_grad_enabled, names, tensors.ELEMENTS, module
        settings = vars(names.forward_ad)
        with cython.critical_section(modules):  # without a GIL, two threads must not both replace them
            if torch is None:
                forward_ad = settings
                Tensor, strided, is_grad_enabled, private, ELEMENTS, torch = found
    return isinstance(value, Tensor)


cdef object storage_obstacle(tensor):
    if not tensor.is_cpu:
        return Obstacle.DEVICE
    if tensor.layout is not strided or tensor.is_nested:
        return Obstacle.LAYOUT
    return None if tensor.dtype in ELEMENTS else Obstacle.DTYPE


cdef object watcher(tensor):
    if tensor.requires_grad and is_grad_enabled():
        return Obstacle.GRADIENT
    if forward_ad.get("_current_level", -1) >= 0 and private.has_tangent(tensor):
        return Obstacle.GRADIENT
    if private.is_functorch_wrapped(tensor) or private.is_functional(tensor):
        return Obstacle.TRANSFORM
    return None


def admit(value):
    """Return a View of a tensor, or the Obstacle to one. The caller must look at the modes that are active."""
    if not is_tensor(value):
        return Obstacle.NOT_A_TENSOR
    if type(value) is not Tensor:
        if type(value).__torch_dispatch__ is not Tensor.__torch_dispatch__:
            return Obstacle.SUBCLASS
        value = value.as_subclass(Tensor)
    obstacle = storage_obstacle(value) or watcher(value)
    if obstacle is not None:
        return obstacle
    return Obstacle.NEGATIVE_VIEW if value.is_neg() else View(value)


def is_watched(value):
    """Tell whether autograd or a tracer must see what is done to it. Ask the compiler first: it cannot trace this."""
    return is_tensor(value) and (watcher(value) is not None or private.is_recording())


cdef object refusal(obstacle, value, name):
    if obstacle is Obstacle.NOT_A_TENSOR:
        return TypeError(f"{name} must be a NumPy array or a torch tensor, not {type(value).__name__}")
    if obstacle is Obstacle.SUBCLASS:
        return TypeError(f"{name} is a {type(value).__name__}, which has no memory of its own to read")
    if obstacle is Obstacle.DEVICE:
        return ValueError(f"{name} must be on the CPU, not on {value.device}")
    if obstacle is Obstacle.LAYOUT:
        return TypeError(f"{name} must be a dense tensor, not a sparse or nested one")
    if obstacle is Obstacle.DTYPE:
        return TypeError(f"{name} must have a real dtype, not {value.dtype}")
    if obstacle is Obstacle.GRADIENT:
        return ValueError(f"{name} requires a gradient, which this function does not give: detach it, or use no_grad()")
    return RuntimeError(f"{name} is being traced or transformed by torch.func, which this function does not support")


def check_storage(tensor, name):
    """Raise unless a tensor is dense, real and on the CPU. It goes to torch's own ops, so it may be watched."""
    is_tensor(tensor)
    obstacle = storage_obstacle(tensor)
    if obstacle is not None:
        raise refusal(obstacle, tensor, name)


def readable(value, name):
    """Return a View of an array or tensor of real numbers, in native byte order. Anything else raises."""
    if isinstance(value, ndarray):
        dtype = value.dtype
        if dtype.kind not in "biuf":
            raise refusal(Obstacle.DTYPE, value, name)
        return View(asarray(value) if dtype.isnative else asarray(value, dtype.newbyteorder("=")))
    admitted = admit(value)
    if admitted is Obstacle.NEGATIVE_VIEW:
        admitted = admit(value.resolve_neg())
    if type(admitted) is not View:
        raise refusal(admitted, value, name)
    if private.is_recording():  # a tracer would store the result as a constant
        raise refusal(Obstacle.TRACING, value, name)
    return admitted

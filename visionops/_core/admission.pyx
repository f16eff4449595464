"""Decides whether a kernel may read a value. A kernel's work is invisible to autograd and to every tracer."""

cimport cython

import sys

import numpy as np

from visionops._core.obstacles import Fallback, Obstacle
from visionops._core.types import FLOAT32, UINT8

from visionops._core.views cimport View

cdef object ndarray = np.ndarray, asarray = np.asarray
cdef dict modules = sys.modules
cdef object torch = None, Tensor, private, ELEMENTS, strided, is_grad_enabled


cpdef bint is_tensor(value) except -1:
    """Without importing torch. The functions below that take a tensor rely on this having seen one."""
    global torch, Tensor, private, ELEMENTS, strided, is_grad_enabled
    if torch is None:
        module = modules.get("torch")
        if module is None or not isinstance(value, getattr(module, "Tensor", ())):
            return False
        from visionops._torch import private as names, tensors
        found = module.Tensor, module.strided, module.is_grad_enabled, names, tensors.ELEMENTS, module
        with cython.critical_section(modules):  # without a GIL, two threads must not both replace them
            if torch is None:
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
    if private.forward_ad_is_on() and private.has_tangent(tensor):
        return Obstacle.GRADIENT
    if private.is_functorch_wrapped(tensor) or private.is_functional(tensor):
        return Obstacle.TRANSFORM
    return None


def admit(value):
    """A View of a tensor, or the Obstacle to one. The modes that are active are mode_obstacle's concern."""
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


cpdef mode_obstacle(tensor):
    """What is active that would see torch's own ops on a tensor, and miss a kernel. None if nothing is."""
    is_tensor(tensor)
    if private.MISSING:
        return Obstacle.UNKNOWN_TORCH
    if private.is_tracing():
        return Obstacle.TRACING
    if private.dispatch_modes():
        return Obstacle.DISPATCH_MODE
    if private.function_modes() and not private.only_cpu_device_modes():
        return Obstacle.FUNCTION_MODE
    if private.innermost_transform() is not None:
        return Obstacle.TRANSFORM
    return Obstacle.FORWARD_MODE if private.forward_ad_is_on() else None


def is_watched(value):
    """Whether autograd or a tracer must see what is done to it. Ask the compiler first: it cannot trace this."""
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
    """For a tensor that goes to torch's own ops, which may be watched."""
    is_tensor(tensor)
    obstacle = storage_obstacle(tensor)
    if obstacle is not None:
        raise refusal(obstacle, tensor, name)


def readable(value, name):
    """A View of an array or tensor of real numbers, in native byte order. Anything else raises."""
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


cpdef View unwatched(value):
    """A View of a plain tensor that the plugin may read in torch's place. Anything else raises Fallback."""
    if not is_tensor(value):
        raise Fallback(Obstacle.NOT_A_TENSOR.value)
    obstacle = mode_obstacle(value)
    if obstacle is None and type(value) is not Tensor:
        obstacle = Obstacle.SUBCLASS
    if obstacle is None:
        obstacle = storage_obstacle(value)
    if obstacle is None and value.requires_grad and is_grad_enabled():
        obstacle = Obstacle.GRADIENT
    if obstacle is None and (private.is_functorch_wrapped(value) or private.is_functional(value)):
        obstacle = Obstacle.TRANSFORM
    if obstacle is None and value.is_neg():
        obstacle = Obstacle.NEGATIVE_VIEW
    if obstacle is not None:
        raise Fallback(obstacle.value)
    cdef View view = View(value)
    if view.dtype is None and view.array.itemsize == 1:
        raise Fallback(Obstacle.DTYPE.value)
    return view


cpdef tuple any_image(value):
    """An unwatched [..., C, H, W] in a layout that the kernels read, and whether it is interleaved."""
    cdef View image = unwatched(value)
    cdef int ndim = image.array.ndim
    if ndim < 3:
        raise Fallback("unsupported number of dimensions")
    if not image.array.size or max(image.array.shape[ndim - 1], image.array.shape[ndim - 2]) > 1 << 23:
        raise Fallback("empty or very large image")
    interleaved = image.is_interleaved()
    if interleaved is None:
        raise Fallback("unusual strides")
    return image, interleaved


def numeric_image(value):
    """One of uint8 or float32, which torchvision would compute in float32."""
    cdef tuple found = any_image(value)
    dtype = (<View>found[0]).dtype
    if dtype is not UINT8 and dtype is not FLOAT32:
        raise Fallback(Obstacle.DTYPE.value)
    if torch.get_default_dtype() is not torch.float32:
        raise Fallback("another default dtype")
    if torch.is_autocast_enabled("cpu"):
        raise Fallback("autocast")
    return found

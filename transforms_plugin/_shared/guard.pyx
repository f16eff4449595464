"""Decides whether a call on tensors may leave torchvision. Each function returns a Decline where it may not.

A kernel's work is invisible to autograd and to every tracer, so nothing may be watching. This is compiled, since
every patched call pays for it, even one that then falls back.
"""

from visionops._core.limits cimport MAX_SIDE
from visionops._core.views cimport View

import sys

import torch
from torchvision import tv_tensors

from transforms_plugin import _state
from transforms_plugin._shared.plans import Decline
from visionops._core.admission import admit
from visionops._core.obstacles import Obstacle
from visionops._core.types import FLOAT32, UINT8
from visionops._torch import private

cdef enum:
    SMALL_PLANE_PIXELS = 400
    MOST_SMALL_PLANES = 256
    MOST_DIMENSIONS = 12  # as many as a Layout holds

cdef object Tensor = torch.Tensor
cdef tuple WRAPPERS = (tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask, tv_tensors.BoundingBoxes)
cdef object return_types = sys.modules.get("torchvision.tv_tensors._torch_function_helpers")
cdef dict DECLINES = {obstacle: Decline(obstacle.value) for obstacle in Obstacle}
cdef object NOT_A_TENSOR = DECLINES[Obstacle.NOT_A_TENSOR]
cdef object UNSUPPORTED_DTYPE = DECLINES[Obstacle.DTYPE]
cdef object float32 = torch.float32, uint8 = torch.uint8, strided = torch.strided
cdef object get_default_dtype = torch.get_default_dtype, is_autocast_enabled = torch.is_autocast_enabled
cdef object is_tracing = private.is_tracing, innermost_transform = private.innermost_transform
cdef object dispatch_modes = private.dispatch_modes, function_modes = private.function_modes
cdef object dynamo_callback = private.dynamo_callback
cdef dict forward_ad = vars(torch.autograd.forward_ad)
cdef list missing_names = private.MISSING
cdef double smallest_double = 5e-324


cpdef check_modes():
    """Decline if something is active that would see torch's own ops and miss a kernel. Otherwise return None."""
    if missing_names:
        return Decline("this torch hides its modes")
    if is_tracing():
        return Decline("tracing")
    if dispatch_modes():
        return Decline("dispatch mode")
    if function_modes() and not private.only_cpu_device_modes():
        return Decline("function mode")
    if innermost_transform() is not None:
        return DECLINES[Obstacle.TRANSFORM]
    if forward_ad["_current_level"] >= 0:
        return Decline("forward-mode autograd")
    return None


cdef class HiddenFromDynamo:
    """Calls a function so that Dynamo does not trace its frames, as it would after a graph break.

    torch's own wrapper costs as much as a small op, so it is used only while Dynamo is watching.
    """
    cdef object function, wrapped

    def __init__(self, function):
        self.function, self.wrapped = function, torch.compiler.disable(function)

    def __call__(self, *arguments):
        return (self.function if dynamo_callback() is None else self.wrapped)(*arguments)


cdef bint has_many_small_planes(tensor) except -1:
    cdef Py_ssize_t elements = tensor.numel(), pixels
    if elements <= MOST_SMALL_PLANES or tensor.dtype is not float32 or tensor.ndim < 3:
        return False
    pixels = tensor.size(-2) * tensor.size(-1)
    return pixels < SMALL_PLANE_PIXELS and elements > MOST_SMALL_PLANES * pixels


cdef class Floor:
    """The smallest size that repays our Python. Smaller calls are left to their library.

    A patched function asks its floor before anything else, so that a small call costs little more than it did. The
    size is then the elements of its first argument, a tensor. `of_bytes` is another floor for uint8, and with
    `needs_colour` it must also have 3 channels. Or else `measure` takes the call's arguments and gives the size, or
    None where there is no floor. A plan may ask about a size that it has worked out, too.

    `of_planar_floats` is a higher floor for any other dtype, if the tensor is contiguous: torch is quickest on those.
    With `spares_small_planes`, hundreds of tiny planes of floats are too small as well: a kernel prepares each anew.
    """
    cdef Py_ssize_t fewest, fewest_bytes, fewest_planar_floats
    cdef bint needs_colour, spares_small_planes
    cdef object measure

    def __init__(
        self, fewest=0, *, of_bytes=None, of_planar_floats=0, needs_colour=False, measure=None,
        spares_small_planes=False,
    ):
        self.fewest_planar_floats, self.spares_small_planes = of_planar_floats, spares_small_planes
        self.fewest, self.needs_colour, self.measure = fewest, needs_colour, measure
        self.fewest_bytes = fewest if of_bytes is None else of_bytes

    def excludes(self, *arguments):
        value = arguments[0]
        if type(value) is Tensor and (check_modes() is not None or value.is_nested):  # its size may not be read
            return False
        if self.measure is not None:
            value = self.measure(*arguments)
        if type(value) is int:
            is_small = value < self.fewest
        elif type(value) is not Tensor:
            is_small = False
        elif self.needs_colour and (value.ndim < 3 or value.size(-3) != 3):
            is_small = True
        else:
            is_small = self.has_few_elements(value)
        if not is_small and self.spares_small_planes and type(arguments[0]) is Tensor:
            is_small = has_many_small_planes(arguments[0])
        return is_small and applies_floors()

    cdef bint has_few_elements(self, tensor) except -1:
        cdef Py_ssize_t elements = tensor.numel()
        if tensor.dtype is uint8:
            return elements < self.fewest_bytes
        if elements < self.fewest:
            return True
        return elements < self.fewest_planar_floats and tensor.layout is strided and tensor.is_contiguous()


cpdef bint applies_floors() except -1:
    """Tell whether calls that we would not speed up stay with the library. In self-checks and some tests, none does."""
    return _state.spares_slower and not _state.thread.is_checking


def dense_tensor(value):
    """Return a strided tensor whose shape and dtype may be read unseen, or else None. It is quicker than `plain`."""
    if type(value) is not Tensor and type(value) not in WRAPPERS:
        return None
    if check_modes() is not None:  # a tracer would record its size being read
        return None
    tensor = value if type(value) is Tensor else value.as_subclass(Tensor)
    return tensor if tensor.layout is strided and not tensor.is_nested else None


cpdef plain(value):
    """Return a View of a tensor that a kernel may read, with nobody watching. It may be one of torchvision's types."""
    if not isinstance(value, Tensor):
        return NOT_A_TENSOR
    decline = check_modes()
    if decline is not None:
        return decline
    if type(value) is not Tensor:
        if type(value) not in WRAPPERS:
            return DECLINES[Obstacle.SUBCLASS]
        if getattr(return_types, "_TORCHFUNCTION_SUBCLASS", True):
            return Decline("TVTensor return type")
    admitted = admit(value)
    if type(admitted) is not View:
        return DECLINES[admitted]
    cdef View view = admitted
    if view.dtype is None and view.array.itemsize == 1:  # floats of 8 bits
        return UNSUPPORTED_DTYPE
    return view


cpdef any_image(value):
    """Return a View of a `plain` [..., C, H, W] of any dtype, which is planar or interleaved."""
    found = plain(value)
    if type(found) is not View:
        return found
    cdef View image = found
    cdef int ndim = image.array.ndim
    if not 3 <= ndim <= MOST_DIMENSIONS:
        return Decline("unsupported number of dimensions")
    if image.array.size == 0 or max(image.array.shape[ndim - 1], image.array.shape[ndim - 2]) > MAX_SIDE:
        return Decline("empty or very large image")
    if image.is_interleaved() is None:
        return Decline("unusual strides")
    if image.is_float and is_autocast_enabled("cpu"):  # it changes the dtype of some results
        return Decline("autocast")
    return image


def numeric_image(value):
    """Return a View of `any_image` of uint8 or float32, which torchvision would compute in float32."""
    if type(value) is Tensor and check_modes() is None and value.is_cpu:
        dtype = value.dtype
        if dtype is not uint8 and dtype is not float32:  # asked first, so that these calls fall back quickly
            return UNSUPPORTED_DTYPE
    found = any_image(value)
    if type(found) is not View:
        return found
    cdef View image = found
    if image.dtype is not UINT8 and image.dtype is not FLOAT32:
        return UNSUPPORTED_DTYPE
    if get_default_dtype() is not float32:
        return Decline("another default dtype")
    if image.dtype is UINT8 and is_autocast_enabled("cpu"):  # any_image has asked for floats
        return Decline("autocast")
    if image.dtype is FLOAT32 and flushes_denormals():  # torch's copies then keep values that our steps would not
        return Decline("denormals are flushed")
    return image


cpdef bint flushes_denormals() noexcept:
    """Tell whether this thread takes the smallest floats for 0, as it does after `torch.set_flush_denormal(True)`."""
    return smallest_double + smallest_double == 0

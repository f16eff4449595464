"""Prepares and runs a warp. Every warp, the plugin's and Compose's too, is a Request that comes through here."""

from cpython.bytes cimport PyBytes_FromStringAndSize

from visionops._core.images cimport resized, sides_of
from visionops._core.limits cimport MAX_SIDE
from visionops._core.views cimport View
from visionops._kernels.warp.enums cimport NEAREST

import math

import numpy as np

from visionops import _kernels
from visionops._core.types import FLOAT32, FLOAT64, UINT8
from visionops._core.views import allocate, check_size
from visionops._kernels.warp import enums
from visionops._warps.casts import cast_back
from visionops._warps.geometry import is_affine
from visionops._warps.requests import Maps, Request, Rounding

cdef object new_tuple = tuple.__new__  # a named tuple's own constructor is written in Python


cdef bytes packed(matrix):
    cdef double[9] m
    m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7], m[8] = matrix
    return PyBytes_FromStringAndSize(<char*>m, sizeof(m))


cpdef one_matrix(matrix, kind):
    return new_tuple(Maps, (kind, packed(matrix), 1))


cpdef matrices(inverses):
    kind = enums.MAP_AFFINE if all(map(is_affine, inverses)) else enums.MAP_PROJECTIVE
    return new_tuple(Maps, (kind, b"".join([packed(inverse) for inverse in inverses]), len(inverses)))


def field(x, y):
    axes = View(x).converted(FLOAT32), View(y).converted(FLOAT32)
    return Maps(enums.MAP_FIELD, axes, math.prod(x.shape[:x.ndim - 2]))


cpdef check_sides(height, width, name):
    if height > <int>MAX_SIDE or width > <int>MAX_SIDE:
        raise ValueError(f"{name} is {height}x{width} pixels, past the limit of {<int>MAX_SIDE} a side")


cpdef resample(View image, bint channels_last, request, bint tensor):
    """Warp into a new array or tensor, with the image's order of dimensions, and its dtype unless it is rescaled."""
    cdef Py_ssize_t channels, height, width
    channels, height, width = sides_of(image, channels_last)
    size, rescale, shape = request.size, request.rescale, image.shape
    if max(height, width) > MAX_SIDE:
        check_sides(height, width, "image")
    if size[0] != height or size[1] != width:
        check_sides(size[0], size[1], "the output")
        shape = resized(shape, size, channels_last)
    if not (height and width) and all(shape):
        raise ValueError("image has no pixels")

    cdef View source = image
    cdef bint copies = <int>request.interpolation == NEAREST and rescale is None
    if not copies and (image.dtype is None or image.dtype not in (UINT8, FLOAT32, FLOAT64)):
        check_size(shape)
        is_wide = image.array.itemsize > 2 and request.rounding is Rounding.SATURATING
        source = image.converted(FLOAT64 if is_wide else FLOAT32)
    dtype = FLOAT32 if rescale is not None else source.data.dtype if source.dtype is None else source.dtype
    cdef View target = with_spare_plane(shape) if request.spare_plane else allocate(shape, dtype, tensor)
    if target.array.size:
        fills = packed_fills(source, request.fills, channels, copies)
        run_job(source, target, channels_last, request, fills)
    return target.data if source is image else cast_back(target, image, request.rounding)


def resample_into(View source not None, View target not None, request):
    """Warp uint8 or float32 [..., C, H, W] into float32 planes, with a request that has a rescale."""
    fills = packed_fills(source, request.fills, sides_of(source, False)[0], False)
    run_job(source, target, False, request, fills)


cdef run_job(View source, View target, bint channels_last, request, bytes fills):
    kernels = _kernels.active
    permutes = kernels.permute.WARP_PANEL if kernels.has("permute") else None
    kernels.warp.Warp(source, target, channels_last, request, fills, permutes).complete()


cdef View with_spare_plane(shape):
    *leading, channels, height, width = shape
    whole = allocate((*leading, channels + 1, height, width), FLOAT32, True)
    whole.numpy()[..., channels, :, :] = 0  # torch.save writes the gaps too
    return View(whole.data[..., :channels, :, :])


cdef bytes packed_fills(View source, fills, Py_ssize_t channels, bint copies):
    if not fills:
        return b"\0" * (channels * (source.array.itemsize if copies else 8))
    if copies and source.dtype is None:
        return np.asarray(View(source.data.new_tensor(fills))).tobytes()
    return np.array(fills, source.dtype if copies else FLOAT64).tobytes()


def resample_as_pillow(View picture not None, View target not None, coefficients, interpolation, fill, arithmetic):
    """Warp one of Pillow's images into another, by its 6 or 8 coefficients. fill is a pixel."""
    if len(coefficients) == 6:
        maps = one_matrix((*coefficients, 0, 0, 1), enums.MAP_AFFINE)
    else:
        maps = one_matrix((*coefficients, 1), enums.MAP_PROJECTIVE)
    request = Request(maps, target.shape[:2], interpolation, (), enums.BORDER_CONSTANT, arithmetic)
    run_job(picture, target, True, request, fill)

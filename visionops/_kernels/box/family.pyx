"""Boxes: overlap, NMS and delta coding."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_MIN, FLT_MIN
from libc.math cimport INFINITY, M_PI, atan2, exp, fabs, log, nextafterf
from libc.stdint cimport INT32_MAX, UINT64_MAX, int64_t, uint64_t
from libc.string cimport memcpy, memset

from visionops._core.jobs cimport Job, Scratch
from visionops._core.views cimport IEEE_FLOAT, SIGNED_INTEGER, Array, View, packed_data, require
from visionops._kernels.common.enums cimport *
from visionops._kernels.common.memory cimport copy_element, divide_up
from visionops._kernels.simd.packs cimport *
from visionops._kernels.simd.primitives cimport *
from visionops._kernels.simd.quads cimport *

from visionops._core.types import INT64
from visionops._core.views import allocate

include "columns.pxi"
include "overlap.pxi"
include "ranking.pxi"
include "nms.pxi"
include "coding.pxi"

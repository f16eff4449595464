"""Boxes: overlap, NMS and delta coding. The overlap of masks is here too."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_MIN, FLT_MIN
from libc.math cimport INFINITY, M_PI, atan2, ceil, cos, exp, fabs, floor, fmod, log, nextafterf, sin, sqrt
from libc.stdint cimport INT32_MAX, UINT64_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from visionops._core.jobs cimport NEIGHBOURHOODS, Job, Scratch, may_take
from visionops._core.views cimport IEEE_FLOAT, SIGNED_INTEGER, Array, View, packed_data, require
from visionops._kernels.box.enums cimport *
from visionops._kernels.common.memory cimport copy_element, divide_up
from visionops._kernels.simd.packs cimport *
from visionops._kernels.simd.primitives cimport *
from visionops._kernels.simd.quads cimport *

from visionops._core.types import FLOAT64, INT64
from visionops._core.views import allocate

include "columns.pxi"
include "overlap.pxi"
include "rotated.pxi"
include "quadrilaterals.pxi"
include "pairs.pxi"
include "rotated_overlap.pxi"
include "ranking.pxi"
include "neighbours.pxi"
include "nms.pxi"
include "soft_nms.pxi"
include "coding.pxi"
include "masks.pxi"

# The body of every instruction set's module.
#
# Each job is an object that checks its buffers when built and whose run(start, stop) does a range
# of its `units` without the GIL. Units write to disjoint memory, so any threads may share them.

cimport cython
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_CheckBuffer, PyObject_GetBuffer,
)
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsSsize_t
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.tuple cimport PyTuple_GetItem
from libc.float cimport DBL_MAX, DBL_MIN, FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, M_PI, NAN, atan2, ceil, exp, fabs, floor, isfinite, log, nextafterf, round
from libc.stdint cimport INT32_MAX, UINT64_MAX, int16_t, int32_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

include "simd.pxi"
include "packs.pxi"
include "arrays.pxi"

include "warp_types.pxi"
include "warp_maps.pxi"
include "warp_taps.pxi"
include "warp_copy.pxi"
include "warp_store.pxi"
include "warp_bilinear.pxi"
include "warp_bounds.pxi"
include "warp_traffic.pxi"
include "warp_spans.pxi"
include "warp_regions.pxi"
include "warp_staging.pxi"
include "warp_patches.pxi"
include "warp.pxi"
include "separable.pxi"

include "pool_bins.pxi"
include "pool_ops.pxi"
include "pool_coverage.pxi"
include "pool_plan.pxi"
include "pool_schedule.pxi"
include "pool.pxi"
include "pool_units.pxi"
include "pool_sweep.pxi"
include "pool_scatter.pxi"
include "pool_sensitive.pxi"

include "box_overlap.pxi"
include "box_nms.pxi"
include "box_coding.pxi"

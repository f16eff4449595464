"""RoI pooling, forward and backward, whose plan is in job.pxi. Deformable convolution samples in the same way."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport INFINITY, ceil, fabs, floor, isfinite, round
from libc.stdint cimport INT32_MAX, UINT64_MAX, int32_t, int64_t, uint8_t, uint16_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from visionops._core.jobs cimport CACHE_LINE, DIRECT_POOLING, POOL_PREFETCHING, SWEEPING, Job, Scratch, may_take
from visionops._core.views cimport BRAIN_FLOAT, Array, View, packed_data, require
from visionops._kernels.common.memory cimport (
    Range, copy_element, displaced, divide_up, repays_streaming, stream_bytes,
)
from visionops._kernels.pool.enums cimport *
from visionops._kernels.simd.packs cimport *
from visionops._kernels.simd.primitives cimport *
from visionops._kernels.simd.quads cimport *

include "copies.pxi"
include "halves.pxi"
include "bins.pxi"
include "ops.pxi"
include "coverage.pxi"
include "arguments.pxi"
include "plan.pxi"
include "schedule.pxi"
include "job.pxi"
include "units.pxi"
include "sweep.pxi"
include "scatter.pxi"
include "sensitive.pxi"
include "direct.pxi"
include "rotated.pxi"
include "deform.pxi"

"""Volumes: sampling by a grid or a matrix, and trilinear resizing. cells.pxi gives the plan of the sampling."""

cimport cython
from libc.math cimport fabs, floor, floorf, fmod
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t
from libc.string cimport memcpy

from visionops._core.jobs cimport PREFETCHING, Job, Scratch, may_take
from visionops._core.limits cimport MAX_SIDE
from visionops._core.views cimport IEEE_FLOAT, SIGNED_INTEGER, Array, View, leading_offset, packed_data, require
from visionops._kernels.common.memory cimport displaced, divide_up, store_words
from visionops._kernels.simd.gathers cimport *
from visionops._kernels.simd.packs cimport (
    Real, fused_sum, if_greater, if_nan, lane_bytes, larger, minus, over, plus, real, smaller, splat, times,
)
from visionops._kernels.simd.primitives cimport *
from visionops._kernels.warp.enums cimport *

include "vectors.pxi"
include "volumes.pxi"
include "cells.pxi"
include "copies.pxi"
include "blends.pxi"
include "sampler.pxi"
include "grids.pxi"
include "matrices.pxi"
include "resizing.pxi"

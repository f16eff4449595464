"""Filters: resizing, blurring and smoothing."""

cimport cython
from libc.math cimport M_PI, cos, fabs, floor, fma, fmaf, isfinite, rint, sin, sqrt
from libc.stdint cimport INT32_MAX, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

from visionops._core.jobs cimport PAIRING, Job, Scratch, may_take
from visionops._core.limits cimport MAX_SIDE
from visionops._core.views cimport Array, View, leading_offset, packed_data, require
from visionops._kernels.common.images cimport Image, pixel_address, row_address
from visionops._kernels.common.memory cimport divide_up, floats_at, store_floats, store_some_words
from visionops._kernels.common.rows cimport RowJob
from visionops._kernels.common.words cimport byte_pattern, joined_bytes
from visionops._kernels.filter.enums cimport *
from visionops._kernels.simd.primitives cimport *

include "layout.pxi"
include "taps.pxi"
include "separable.pxi"
include "byte_passes.pxi"
include "byte_pairs.pxi"
include "byte_resize.pxi"
include "float_resize.pxi"
include "bilinear.pxi"
include "slivers.pxi"
include "nearest.pxi"
include "convolution.pxi"
include "box_blur.pxi"
include "smooth.pxi"

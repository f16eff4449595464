"""Separable filters."""

cimport cython
from libc.math cimport fabs, floor, isfinite
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from visionops._core.jobs cimport Job, Scratch
from visionops._core.views cimport Array, View, leading_offset, packed_data, require
from visionops._kernels.common.images cimport Image, image_count, image_of, is_interleaved, pixel_address
from visionops._kernels.common.memory cimport divide_up, store_some_words
from visionops._kernels.simd.primitives cimport *

include "separable.pxi"

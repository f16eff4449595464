"""Ops on each pixel alone, with Pillow's arithmetic. job.pxi gives the plan."""

cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from visionops._core.jobs cimport Job
from visionops._core.views cimport View, packed_data, require
from visionops._kernels.common.enums cimport *
from visionops._kernels.common.images cimport Image, image_of, row_address
from visionops._kernels.common.words cimport byte_pattern, joined_bytes
from visionops._kernels.simd.primitives cimport *

include "conversions.pxi"
include "blend.pxi"
include "hue.pxi"
include "tables.pxi"
include "job.pxi"

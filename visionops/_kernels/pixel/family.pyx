"""Ops on each pixel alone, with Pillow's arithmetic or torchvision's."""

cimport cython
from libc.math cimport INFINITY, NAN
from libc.stdint cimport INT32_MIN, int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from visionops._core.jobs cimport Job, Scratch
from visionops._core.limits cimport MAX_SIDE
from visionops._core.views cimport Array, View, leading_offset, packed_data, require
from visionops._kernels.common.images cimport Image, image_count, image_of, pixel_address, row_address
from visionops._kernels.common.memory cimport floats_at, store_words
from visionops._kernels.common.rows cimport RowJob, has_whole_pixels
from visionops._kernels.common.words cimport byte_pattern, joined_bytes
from visionops._kernels.pixel.enums cimport *
from visionops._kernels.simd.primitives cimport *

include "conversions.pxi"
include "alpha.pxi"
include "blend.pxi"
include "hue.pxi"
include "tables.pxi"
include "pictures.pxi"
include "elements.pxi"
include "colours.pxi"
include "window_runs.pxi"
include "windows.pxi"

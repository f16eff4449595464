"""Warps: rotation, affine, perspective and fields. types.pxi gives the plan."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, NAN, fabs, floor
from libc.stdint cimport INT32_MAX, int16_t, int32_t, int64_t, uint8_t, uintptr_t
from libc.string cimport memcpy, memset

from visionops._core.jobs cimport CACHE_LINE, PREFETCHING, STAGING, TILING, Job, Scratch, may_take
from visionops._core.limits cimport MAX_SIDE
from visionops._core.views cimport Array, View, leading_offset, packed_data, require
from visionops._kernels.common.images cimport (
    Image, image_count, image_of, is_interleaved, pixel_address, row_address,
)
from visionops._kernels.common.memory cimport (
    Range, copy_element, displaced, divide_up, repays_streaming, store_some_words, store_words, stream_bytes,
)
from visionops._kernels.common.words cimport byte_pattern, joined_bytes
from visionops._kernels.simd.primitives cimport *
from visionops._kernels.simd.quads cimport *
from visionops._kernels.simd.tiles cimport *
from visionops._kernels.warp.enums cimport *

include "types.pxi"
include "maps.pxi"
include "integers.pxi"
include "taps.pxi"
include "copy.pxi"
include "store.pxi"
include "bilinear.pxi"
include "bounds.pxi"
include "traffic.pxi"
include "spans.pxi"
include "regions.pxi"
include "staging.pxi"
include "patches.pxi"
include "tile_taps.pxi"
include "pillow.pxi"
include "footprints.pxi"
include "tile_copies.pxi"
include "tile_blends.pxi"
include "tiles.pxi"
include "reversal.pxi"
include "job.pxi"

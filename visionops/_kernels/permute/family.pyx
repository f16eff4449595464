"""Tiles of the warps for AVX-512 with VBMI, which permutes bytes across whole vectors. grid.pxi says how they work.

The warp family's job owns the work, and offers each panel to this one's `warp_panel` first.
"""

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, NAN, fabs, floor
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from visionops._core.jobs cimport TILING, may_take
from visionops._kernels.common.images cimport Image, is_interleaved, pixel_address
from visionops._kernels.common.memory cimport Range, divide_up, store_words
from visionops._kernels.common.words cimport byte_pattern, joined_bytes
from visionops._kernels.simd.permutes cimport *
from visionops._kernels.simd.primitives cimport *
from visionops._kernels.warp.enums cimport *

include "../warp/types.pxi"
include "../warp/maps.pxi"
include "../warp/integers.pxi"
include "../warp/bounds.pxi"
include "../warp/tile_taps.pxi"
include "grid.pxi"
include "picks.pxi"
include "pixels.pxi"
include "panels.pxi"

cdef PanelWarp exported = warp_panel
WARP_PANEL = PyCapsule_New(<void*>exported, "PanelWarp", NULL)

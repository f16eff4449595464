# The primitives of the warps' tiles. Each instruction set has them in warp/. Vectors have 8 lanes, and so two blocks.

from libc.stdint cimport int32_t

from visionops._kernels.simd.primitives cimport *


cdef extern from "warp/tiles.h" nogil:
    # On 32 signed bytes, which wrap.
    vi vb_add(vi a, vi b)
    vi vb_sub(vi a, vi b)
    vi vb_if_negative(vi test, vi a, vi b)  # a where test < 0, else b

    vs vs_halve_up(vs a)  # (a + 1) >> 1, unsigned

    # These work within each block.
    vi vs_to_signed_bytes(vs a, vs b)  # a's 8, then b's, saturated to -128..127
    vi vi_low_pairs(vi a, vi b)  # a0 a1 b0 b1
    vi vi_high_pairs(vi a, vi b)  # a2 a3 b2 b3

    # These cross blocks.
    vi vi_splat_blocks(int32_t first, int32_t second)  # a number for each block
    vi vi_load_two_blocks(const void* first, const void* second)  # as vf_load_quads, for a loop short of shuffles
    vi vi_pick(vi a, vi lanes)  # lane i is a[lanes[i] & 7]
    void vi_store_pairs(void* p, Py_ssize_t stride, vi a)  # lanes 0 1, then 4 5, 2 3 and 6 7, `stride` bytes apart

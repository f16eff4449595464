# Pixels of four bytes, one in each lane, and their channels as a vector each.

from libc.stdint cimport int32_t

from visionops._kernels.simd.primitives cimport *


cdef inline vi byte_pattern(int32_t a, int32_t b, int32_t c, int32_t d) noexcept nogil:
    """Make indices for vi_shuffle_bytes, four to a word, lowest first."""
    cdef int32_t[4] words = [a, b, c, d]
    return vi_load_block(words)


cdef inline vi joined_bytes(vi a, vi b, vi c, vi d) noexcept nogil:
    """Saturate each lane's four values to 0..255, and join them:  a0 .. a3, b0 .. b3, c0 .. c3, d0 .. d3 -> a0 b0 c0 d0
    a1 ...
    """
    return vi_shuffle_bytes(vs_to_bytes(vs_narrow(a, b), vs_narrow(c, d)),
                            byte_pattern(0x0c080400, 0x0d090501, 0x0e0a0602, 0x0f0b0703))

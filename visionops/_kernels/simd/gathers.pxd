# The primitives of the volume family, which volume/ has. Vectors have 8 lanes.
# Offsets are 64-bit, since a volume may span gigabytes. A gather reads exactly the bytes that it names.

from libc.stdint cimport int64_t

from visionops._kernels.simd.primitives cimport *


cdef extern from "volume/gathers.h" nogil:
    void store_offsets(int64_t* offsets, vd a)  # whole numbers, between -2**51 and 2**51

    vi gather_words(const char* base, const int64_t* offsets, int size)  # 1, 2 or 4 bytes at each; the rest are 0
    void gather_float_pairs(const char* base, const int64_t* offsets, vf* first, vf* second)
    vd gather_doubles(const char* base, const int64_t* offsets)
    void gather_double_pairs(const char* base, const int64_t* offsets, vd* first, vd* second)

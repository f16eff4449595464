# The primitives of the permute family. A vector is 64 bytes.

from visionops._kernels.simd.primitives cimport *


cdef extern from "permute/permutes.h" nogil:
    vi vb_add(vi a, vi b)  # byte by byte, wrapping
    vi vb_look_up(const vi* table, int vectors, vi indices)  # bytes of 3 or 4 vectors; past them, any byte
    vi vb_with_byte(vi a, int k, vi b, int j)  # a, with byte k of each lane replaced by byte j of b's lane

    # These move `row` on, past the rows that they load.
    vi vb_load_four_rows(char** row, Py_ssize_t stride)  # of 16 bytes
    vi vb_load_two_rows(char** row, Py_ssize_t stride, int bytes)  # of up to 32 bytes, each padded to 32

    void vb_store_eight_rows(char* row, Py_ssize_t stride, vi a)  # of 8 bytes
    void vb_store_four_rows(char* row, Py_ssize_t stride, vi a, int bytes)  # the first 12 or 16 of each block
    # Four rows of three planes: lane p of block r is 4 bytes of row r in plane p.
    void vb_store_planes(char* row, Py_ssize_t stride, Py_ssize_t plane_stride, vi a)

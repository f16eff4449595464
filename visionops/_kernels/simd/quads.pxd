# More primitives, for the families whose vectors have 8 lanes. A quad is half a vector: lanes 0-3 or lanes 4-7.

from visionops._kernels.simd.primitives cimport *


cdef extern from "simd.h" nogil:
    enum: QUICK_QUADS  # whether these are single instructions, or nearly
    vf vf_load_quads(const void* low, const void* high)
    void vf_store_quads(void* low, void* high, vf a)
    vf vf_spread(vf a, int k)  # each quad filled with its own element k
    vf vf_low_quads(vf a, vf b)  # that of a, then that of b
    vf vf_high_quads(vf a, vf b)


cdef inline void load_columns(const char* rows, Py_ssize_t stride, vf* columns) noexcept nogil:
    """Read 4 floats from each of 8 rows, as 4 vectors with a row in each lane."""
    cdef int i
    for i in range(4):
        columns[i] = vf_load_quads(rows + i * stride, rows + (i + 4) * stride)
    vf_transpose_quads(columns)


cdef inline void store_columns(char* rows, Py_ssize_t stride, vf* columns) noexcept nogil:
    """Undo load_columns. It overwrites `columns`."""
    cdef int i
    vf_transpose_quads(columns)
    for i in range(4):
        vf_store_quads(rows + i * stride, rows + (i + 4) * stride, columns[i])


cdef inline void transpose_8x8(
    const char* source, Py_ssize_t source_stride, char* target, Py_ssize_t target_stride
) noexcept nogil:
    cdef vf[8] columns
    cdef int i
    load_columns(source, source_stride, columns)
    load_columns(source + 16, source_stride, columns + 4)
    for i in range(8):
        vf_store(target + i * target_stride, columns[i])

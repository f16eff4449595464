# Clears memory, and copies it between the layouts of maps, slabs and results.

cdef inline void clear_in_cache(char* target, Py_ssize_t size) noexcept nogil:
    """Clear memory that is about to be added to. Where stores can stream, memset may leave it outside the cache."""
    if size < 32 or not STREAMING_STORES:
        memset(target, 0, size)
        return
    cdef char* last = target + size - 32
    cdef vf zero = vf_splat(0)
    vf_store(target, zero)
    target += -<uintptr_t>target & 31
    while last - target >= 32:
        vf_store(target, zero)
        vf_store(target + 32, zero)
        target = advanced(target, 64)
    if target < last:
        vf_store(target, zero)
    vf_store(last, zero)


cdef struct Matrix:
    char* data
    Py_ssize_t row_stride, col_stride  # in bytes


cdef inline Matrix transposed(Matrix matrix) noexcept nogil:
    return Matrix(matrix.data, matrix.col_stride, matrix.row_stride)


cdef inline void copy_items(Matrix source, Matrix target, Py_ssize_t rows, Py_ssize_t cols, int size) noexcept nogil:
    cdef Py_ssize_t r, c
    if cols < min(rows, <Py_ssize_t>LANES):  # the inner loop should be the long one
        source, target, rows, cols = transposed(source), transposed(target), cols, rows
    for r in range(rows):
        for c in range(cols):
            memcpy(target.data + r * target.row_stride + c * target.col_stride,
                   source.data + r * source.row_stride + c * source.col_stride, size)


cdef void copy_matrix(Matrix source, Matrix target, Py_ssize_t rows, Py_ssize_t cols, int itemsize) noexcept nogil:
    """Copy items of 4 or 8 bytes between any two layouts."""
    cdef Py_ssize_t r, c, top, left
    if source.row_stride == itemsize and source.col_stride != itemsize:
        source, target, rows, cols = transposed(source), transposed(target), cols, rows

    if source.col_stride == itemsize == target.col_stride and cols * itemsize >= 32:
        for r in range(rows):  # the last vector or square overlaps the one before
            for c in range(0, cols * itemsize, 32):
                left = min(c, cols * itemsize - 32)
                vf_store(target.data + r * target.row_stride + left,
                         vf_load(source.data + r * source.row_stride + left))
    elif itemsize == 4 and source.col_stride == 4 == target.row_stride and rows >= 8 and cols >= 8:
        for r in range(0, rows, 8):
            top = min(r, rows - 8)
            for c in range(0, cols, 8):
                left = min(c, cols - 8)
                transpose_8x8(source.data + top * source.row_stride + left * 4, source.row_stride,
                              target.data + left * target.col_stride + top * 4, target.col_stride)
    elif itemsize == 4:
        copy_items(source, target, rows, cols, 4)
    else:
        copy_items(source, target, rows, cols, 8)

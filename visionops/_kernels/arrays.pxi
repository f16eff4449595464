# Buffers and tensors as the kernels see them, and memory helpers.

cdef extern from * nogil:
    """
    #ifdef __linux__
    #include <sys/mman.h>
    #endif
    static void request_huge_pages(char *start, size_t bytes) {
    #ifdef MADV_HUGEPAGE
        size_t skip = -(uintptr_t)start & 4095;
        if (bytes >= (4u << 20)) madvise(start + skip, (bytes - skip) & ~(size_t)4095, MADV_HUGEPAGE);
    #endif
    }
    """
    void request_huge_pages(char* start, size_t bytes)

cdef enum:
    MAX_DIMS = 64  # NumPy's own limit
    CACHE_LINE = 64
    STREAMED_BYTES = 16 << 20  # a larger output would not be found in the cache by its next reader

cdef struct Range:
    int32_t start, stop

cdef struct Array:
    char* data
    int ndim
    int itemsize
    Py_ssize_t size
    Py_ssize_t[MAX_DIMS] shape
    Py_ssize_t[MAX_DIMS] strides  # in bytes


cdef int64_t[2] zeros = [0, 0]


cdef int describe_tensor(object tensor, Array* array, int flags) except -1:
    """A plain CPU tensor. On small inputs, making NumPy views of tensors would cost more than the kernel."""
    cdef object shape = tensor.shape, strides = tensor.stride()
    cdef Py_ssize_t packed_stride, stride
    cdef bint packed = True
    cdef int axis
    array.data, array.ndim, array.itemsize = <char*><uintptr_t>tensor.data_ptr(), <int>len(shape), tensor.itemsize
    require(array.ndim <= MAX_DIMS, "a tensor has too many dimensions")
    array.size = 1
    for axis in range(array.ndim - 1, -1, -1):
        packed_stride, stride = array.size, PyLong_AsSsize_t(<object>PyTuple_GetItem(strides, axis))
        array.shape[axis] = PyLong_AsSsize_t(<object>PyTuple_GetItem(shape, axis))
        array.strides[axis] = stride * array.itemsize if array.data != NULL else 0
        array.size *= array.shape[axis]
        packed = packed and (stride == packed_stride or array.shape[axis] == 1)
    require(flags == 0 or array.size == 0 or (packed and array.data != NULL), "a tensor is not contiguous")
    if array.data == NULL:  # autograd's tensors of zeros have no memory
        array.data = <char*>zeros
    return 0


cdef int describe(object owner, Array* array, int flags) except -1:
    """Fill in array. It is valid while the caller keeps a reference to the owner."""
    cdef Py_buffer view
    cdef int axis
    if not PyObject_CheckBuffer(owner):
        return describe_tensor(owner, array, flags)
    PyObject_GetBuffer(owner, &view, flags | PyBUF_STRIDES)
    array.data = <char*>view.buf
    array.ndim = view.ndim
    array.itemsize = <int>view.itemsize
    array.size = 1
    for axis in range(view.ndim):
        array.shape[axis] = view.shape[axis]
        array.strides[axis] = view.strides[axis]
        array.size *= view.shape[axis]
    PyBuffer_Release(&view)
    return 0


cdef char* packed_data(object owner, Py_ssize_t size_bytes, bint writable=False) except? NULL:
    """The memory of a contiguous buffer that must be size_bytes long. None gives NULL."""
    cdef Array array
    if owner is None:
        return NULL
    describe(owner, &array, PyBUF_C_CONTIGUOUS | (PyBUF_WRITABLE if writable else 0))
    require(array.size * array.itemsize == size_bytes, "a buffer has the wrong size")
    return array.data


cdef inline int require(bint condition, const char* problem) except -1:
    """A last check on what the Python layer passes; users never see it fail."""
    if not condition:
        raise ValueError("visionops kernel: " + problem.decode("ascii"))
    return 0


cdef inline Py_ssize_t leading_offset(const Array* array, int trailing, Py_ssize_t index) noexcept nogil:
    """The byte offset of item `index`, counting over all but the `trailing` last dimensions."""
    cdef Py_ssize_t offset = 0
    cdef int axis
    for axis in range(array.ndim - trailing - 1, -1, -1):
        offset += index % array.shape[axis] * array.strides[axis]
        index //= array.shape[axis]
    return offset


cdef inline Py_ssize_t divide_up(Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    return (count + step - 1) // step


cdef inline void copy_element(char* target, const char* source, int itemsize) noexcept nogil:
    if itemsize == 4:
        memcpy(target, source, 4)
    elif itemsize == 1:
        target[0] = source[0]
    elif itemsize == 8:
        memcpy(target, source, 8)
    else:
        memcpy(target, source, itemsize)


cdef inline const char* displaced(const void* address, Py_ssize_t offset) noexcept nogil:
    """An address to prefetch, which need not lie in any object."""
    return <const char*>(<uintptr_t>address + <uintptr_t>offset)


cdef inline bint repays_streaming(const Array* output) noexcept nogil:
    return STREAMING_STORES and output.size * output.itemsize > STREAMED_BYTES


cdef inline void stream_bytes(char* target, const char* source, Py_ssize_t size) noexcept nogil:
    """Copy without first reading what is replaced, as far as whole cache lines allow."""
    cdef Py_ssize_t done = min(<Py_ssize_t>(-<uintptr_t>target & (CACHE_LINE - 1)), size)
    if done:
        memcpy(target, source, done)
    while done + CACHE_LINE <= size:
        stream_line(target + done, source + done)
        done += CACHE_LINE
    if done < size:
        memcpy(target + done, source + done, size - done)


cdef inline void clear_in_cache(char* target, Py_ssize_t size) noexcept nogil:
    """For memory that is about to be added to. Where stores can stream, memset may leave it outside the cache."""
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


@cython.final
@cython.internal
cdef class Scratch:
    """Uninitialised memory, aligned to a cache line and freed with this object."""
    cdef void* allocation
    cdef char* data

    def __cinit__(self, Py_ssize_t size_bytes):
        self.allocation = malloc(size_bytes + CACHE_LINE)
        if self.allocation == NULL:
            raise MemoryError(f"visionops could not allocate {size_bytes} bytes of scratch memory")
        self.data = <char*>self.allocation + (-<uintptr_t>self.allocation & (CACHE_LINE - 1))
        request_huge_pages(self.data, size_bytes)

    def __dealloc__(self):
        free(self.allocation)


def advise_huge_pages(uintptr_t address, size_t size_bytes):
    """Ask for huge pages under a large new tensor, as NumPy does: page faults dominate otherwise."""
    request_huge_pages(<char*>address, size_bytes)

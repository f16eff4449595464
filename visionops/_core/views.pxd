cdef enum:
    MAX_DIMS = 64  # NumPy's own limit

cdef enum Number:
    UNSIGNED_INTEGER  # or bool
    SIGNED_INTEGER
    IEEE_FLOAT
    BRAIN_FLOAT  # bfloat16
    OTHER_FLOAT

cdef struct Array:
    char* data
    int ndim
    int itemsize
    Number number
    Py_ssize_t size
    char** rows  # of a Pillow image whose rows are not evenly spaced; otherwise NULL
    bint is_padded  # whether the last of four channels only fills out a pixel, as in Pillow's RGB
    Py_ssize_t[MAX_DIMS] shape
    Py_ssize_t[MAX_DIMS] strides  # in bytes


cdef class View:
    cdef Array array
    cdef readonly object data
    cdef readonly object dtype
    cdef readonly tuple shape
    cdef readonly bint is_tensor
    cdef readonly bint is_packed
    cdef readonly bint is_writable

    cdef int describe_array(self, array) except -1
    cdef object describe_dtype(self, dtype)
    cdef int describe_tensor(self, tensor) except -1
    cdef void measure(self) noexcept
    cdef bint is_in_order(self, bint interleaved) noexcept
    cpdef bint has_whole_pixels(self, bint channels_last=*) noexcept


cdef char* packed_data(object owner, Py_ssize_t size_bytes, bint writable=*) except? NULL


cdef inline int require(bint condition, const char* problem) except -1:
    """Raise unless a condition holds. It checks what our own Python passes, so failing it is a bug."""
    if not condition:
        raise SystemError("visionops kernel: " + problem.decode("ascii"))
    return 0


cdef inline Py_ssize_t leading_offset(const Array* array, int trailing, Py_ssize_t index) noexcept nogil:
    """Return the byte offset of item `index`, counting over all but the `trailing` last dimensions."""
    cdef Py_ssize_t offset = 0
    cdef int axis
    for axis in range(array.ndim - trailing - 1, -1, -1):
        offset += index % array.shape[axis] * array.strides[axis]
        index //= array.shape[axis]
    return offset

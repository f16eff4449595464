from visionops._core.views cimport View


cdef class Image:
    cdef readonly View view
    cdef readonly bint channels_last
    cdef readonly Py_ssize_t channels, height, width


cdef (Py_ssize_t, Py_ssize_t, Py_ssize_t) sides_of(View view, bint channels_last) noexcept
cpdef tuple resized(tuple shape, size, bint channels_last)

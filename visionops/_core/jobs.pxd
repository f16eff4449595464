cdef extern from "<fenv.h>" nogil:
    ctypedef struct fenv_t:
        pass

cdef enum:
    CACHE_LINE = 64

cpdef enum SpecialPath:  # each gives the same bits as the plain way, and a test can switch it off
    STAGING = 1
    STREAMING = 2
    PREFETCHING = 4
    SWEEPING = 8
    DIRECT_POOLING = 16
    PAIRING = 32
    NEIGHBOURHOODS = 64
    TILING = 128
    POOL_PREFETCHING = 256
    POOLING_SHORT_CUTS = 512
    UNUSED_GRADIENTS = 1024


cpdef bint may_take(SpecialPath path) noexcept nogil


cdef class Job:
    cdef readonly Py_ssize_t units
    cdef readonly double nanoseconds
    cdef readonly bint abandoned
    cdef tuple owners
    cdef bint is_shared
    cdef fenv_t environment

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1


cdef class Scratch:
    cdef void* allocation
    cdef char* data

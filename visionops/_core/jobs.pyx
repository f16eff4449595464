"""The way in for work: what every kernel's job is, and how one is started."""

cimport cython
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc

from visionops._core.pages cimport request_huge_pages
from visionops._core.views cimport require

from visionops._core import threads


cdef extern from "<fenv.h>" nogil:
    int fegetenv(fenv_t* environment)
    int fesetenv(const fenv_t* environment)

cdef int paths_off = 0


def switch_off(int paths):
    """Keep new jobs off a sum of SpecialPaths. This is for tests and benchmarks."""
    global paths_off
    paths_off = paths


cpdef bint may_take(SpecialPath path) noexcept nogil:
    """Tell whether a special path is switched on, as all are outside tests and benchmarks."""
    return not paths_off & path


cdef class Job:
    """Work that is cut into `units`, which write to disjoint memory, so that any threads may share them.

    A subclass checks its arguments when it is built, keeps them in `owners`, estimates its `nanoseconds` on one
    thread, and does a range of units in `work`, without the GIL.
    """

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        raise NotImplementedError

    def complete(self):
        """Do all the units, on as many threads as they repay."""
        if self.nanoseconds < 2 * <double>threads.NANOSECONDS_PER_THREAD:
            self.work(0, self.units)
            return
        self.is_shared = fegetenv(&self.environment) == 0
        try:
            threads.run(self)
        except BaseException:
            self.abandoned = True  # only the main thread sees Ctrl-C: this stops the others
            raise

    def run(self, Py_ssize_t start, Py_ssize_t stop):
        """Do some units in the floating-point mode of the thread that called `complete`."""
        cdef fenv_t own
        require(0 <= start <= stop <= self.units, "the range is out of bounds")
        if not self.is_shared:
            self.work(start, stop)
            return
        fegetenv(&own)
        fesetenv(&self.environment)
        try:
            self.work(start, stop)
        finally:
            fesetenv(&own)


@cython.final
cdef class Scratch:
    """Uninitialised memory, aligned to a cache line and freed with this object."""

    def __cinit__(self, Py_ssize_t size_bytes):
        self.allocation = malloc(size_bytes + CACHE_LINE)
        if self.allocation == NULL:
            raise MemoryError(f"visionops could not allocate {size_bytes} bytes of scratch memory")
        self.data = <char*>self.allocation + (-<uintptr_t>self.allocation & (CACHE_LINE - 1))
        request_huge_pages(self.data, size_bytes)

    def __dealloc__(self):
        free(self.allocation)

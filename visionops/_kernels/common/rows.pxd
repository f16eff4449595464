from visionops._core.jobs cimport Job
from visionops._core.views cimport Array, View
from visionops._kernels.common.images cimport Image


cdef class RowJob(Job):
    cdef Array sources, targets
    cdef Image source, target  # the first of each
    cdef Py_ssize_t together, planes, band, bands
    cdef bint splits  # whether whole pixels become planes

    cdef int describe(self, View source, View target, bint channels_last, Py_ssize_t band, bint whole=*) except -1
    cdef int require_same_layout(self) except -1
    cdef Py_ssize_t scratch_bytes(self) noexcept
    cdef void work_on_rows(
        self, const Image* source, const Image* target, Py_ssize_t plane, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil


cdef inline bint has_whole_pixels(const Image* image) noexcept nogil:
    """Tell whether the channels of a row lie pixel after pixel.

    The step between pixels means nothing if there is one.
    """
    return image.channel_stride == image.itemsize and (
        image.width == 1 or image.col_stride == image.channels * image.itemsize)

# One image of an array, whatever its layout.

from visionops._core.views cimport Array


cdef struct Image:
    char* data
    Py_ssize_t channels, height, width
    Py_ssize_t channel_stride, row_stride, col_stride  # in bytes
    int itemsize
    char** rows  # see Array; a kernel that takes such images finds rows with row_address


cdef inline char* pixel_address(const Image* image, Py_ssize_t channel, Py_ssize_t row, Py_ssize_t col) noexcept nogil:
    return image.data + (channel * image.channel_stride + row * image.row_stride + col * image.col_stride)


cdef inline char* row_address(const Image* image, Py_ssize_t row) noexcept nogil:
    return image.data + row * image.row_stride if image.rows == NULL else image.rows[row]


cdef inline bint is_interleaved(const Image* image) noexcept nogil:
    return image.channel_stride == image.itemsize and image.col_stride == image.channels * image.itemsize


cdef inline Image image_of(const Array* array, bint channels_last) noexcept nogil:
    """Return the first image of [..., C, H, W], [..., H, W, C] or [H, W]."""
    cdef Image image
    cdef int rows = array.ndim - (3 if channels_last and array.ndim > 2 else 2)
    cdef int channels = array.ndim - (1 if channels_last else 3)
    image.data, image.itemsize, image.rows = array.data, array.itemsize, array.rows
    image.channels = array.shape[channels] if array.ndim > 2 else 1
    image.height, image.width = array.shape[rows], array.shape[rows + 1]
    # The stride of an axis of length 1 is arbitrary.
    image.channel_stride = image.itemsize if image.channels == 1 else array.strides[channels]
    image.row_stride = 0 if image.height == 1 else array.strides[rows]
    image.col_stride = image.itemsize if image.width == 1 else array.strides[rows + 1]
    return image


cdef inline Py_ssize_t image_count(const Array* array, const Image* image) noexcept nogil:
    return array.size // (image.channels * image.height * image.width)

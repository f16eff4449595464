# Copies the pixels of a flipped or transposed view, which is how a photograph is set upright.
#
# A row of a transposed view has each pixel in another cache line. So the copy goes by tiles, and the lines that a
# tile's first row fetches serve its other rows too.

cdef enum:
    TURNING_TILE_ROWS = 64
    TURNING_TILE_COLS = 64


cdef inline void copy_spaced(
    const char* source, Py_ssize_t step, char* target, Py_ssize_t count, int pixel_bytes
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(count):
        memcpy(target + x * pixel_bytes, source + x * step, pixel_bytes)


cdef void copy_tile(
    const Image* source, const Image* target, Py_ssize_t top, Py_ssize_t left, Py_ssize_t rows, Py_ssize_t cols
) noexcept nogil:
    cdef Py_ssize_t step = source.col_stride, pixel_bytes = target.channels, y
    cdef const char* source_row
    cdef char* target_row
    for y in range(top, top + rows):
        source_row = row_address(source, y) + left * step
        target_row = row_address(target, y) + left * pixel_bytes
        if pixel_bytes == 1:  # with a constant size, a pixel's copy is a move and not a call
            copy_spaced(source_row, step, target_row, cols, 1)
        elif pixel_bytes == 2:
            copy_spaced(source_row, step, target_row, cols, 2)
        elif pixel_bytes == 3:
            copy_spaced(source_row, step, target_row, cols, 3)
        else:
            copy_spaced(source_row, step, target_row, cols, 4)


def copy_pixels(View source not None, View target not None):
    """Copy [H, W, C] bytes, with C up to 4, from a view whose rows and columns have any strides."""
    cdef Image to = image_to_fill(target)
    require(source.shape == target.shape and source.array.itemsize == 1, "the source is unlike the target")
    cdef Image origin = image_of(&source.array, True)
    require(origin.channel_stride == 1 and origin.channels <= 4, "the source has no whole pixels")
    cdef bint is_transposed = origin.col_stride != origin.channels and origin.col_stride != -origin.channels
    cdef Py_ssize_t tile_cols = TURNING_TILE_COLS if is_transposed else to.width
    cdef Py_ssize_t down, across, top, left, rows
    with nogil:
        for down in range(divide_up(to.height, TURNING_TILE_ROWS)):
            top = down * TURNING_TILE_ROWS
            rows = min(to.height - top, <Py_ssize_t>TURNING_TILE_ROWS)
            for across in range(divide_up(to.width, tile_cols)):
                left = across * tile_cols
                copy_tile(&origin, &to, top, left, rows, min(to.width - left, tile_cols))

# Copies the pixels of a flipped or transposed view, which is how a photograph is set upright.
#
# A mirrored row is reversed a block of 16 bytes at a time. A row of a transposed view has each pixel in another cache
# line, so it is copied by strips of rows, which share those lines. Vectors take all but pixels of 2 bytes.

cdef enum:
    STRIP_ROWS = 64
    QUAD = 4  # the words of a block


cdef inline void copy_spaced(
    const char* source, Py_ssize_t step, char* target, Py_ssize_t count, int pixel_bytes
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(count):
        memcpy(target + x * pixel_bytes, source + x * step, pixel_bytes)


cdef void copy_row(
    const char* source, Py_ssize_t step, char* target, Py_ssize_t count, Py_ssize_t pixel_bytes
) noexcept nogil:
    if pixel_bytes == 1:  # with a constant size, a pixel's copy is a move and not a call
        copy_spaced(source, step, target, count, 1)
    elif pixel_bytes == 2:
        copy_spaced(source, step, target, count, 2)
    elif pixel_bytes == 3:
        copy_spaced(source, step, target, count, 3)
    else:
        copy_spaced(source, step, target, count, 4)


cdef void copy_one_by_one(
    const Image* source, const Image* target, Py_ssize_t top, Py_ssize_t bottom, Py_ssize_t left
) noexcept nogil:
    """Copy these rows from a column on, in tiles of a strip's height and as many columns."""
    cdef Py_ssize_t strip_top = top, x, y, count
    cdef char* row
    while strip_top < bottom:
        x = left
        while x < target.width:
            count = min(target.width - x, <Py_ssize_t>STRIP_ROWS)
            for y in range(strip_top, min(strip_top + STRIP_ROWS, bottom)):
                row = row_address(target, y) + x * target.channels
                copy_row(row_address(source, y) + x * source.col_stride, source.col_stride, row, count, target.channels)
            x += count
        strip_top += STRIP_ROWS


cdef void copy_rows(const Image* source, const Image* target) noexcept nogil:
    cdef Py_ssize_t y
    for y in range(target.height):
        memcpy(row_address(target, y), row_address(source, y), target.width * target.channels)


cdef void copy_mirrored(const Image* source, const Image* target) noexcept nogil:
    """Copy rows whose pixels lie from right to left. A block is loaded so that it ends with its first pixel."""
    cdef int pixel_bytes = <int>target.channels, block_pixels = BLOCK_OF_BYTES // pixel_bytes, i
    cdef Py_ssize_t step = block_pixels * pixel_bytes, y, done, row_bytes = target.width * pixel_bytes
    cdef uint8_t[BLOCK_OF_BYTES] places
    memset(places, 0, BLOCK_OF_BYTES)
    for i in range(step):
        places[i] = BLOCK_OF_BYTES - (i // pixel_bytes + 1) * pixel_bytes + i % pixel_bytes
    cdef vi indices = vi_load_block(places), pixels
    cdef const char* first_block
    cdef char* row
    for y in range(target.height):
        row, done = row_address(target, y), 0
        while row_bytes - done >= step + BLOCK_OF_BYTES:
            first_block = row_address(source, y) + (pixel_bytes - BLOCK_OF_BYTES - done)
            pixels = vb_load_halves(first_block, first_block - step)
            vb_store_halves(row + done, row + done + step, vi_shuffle_bytes(pixels, indices))
            done += 2 * step
        copy_one_by_one(source, target, y, y + 1, done // pixel_bytes)


cdef inline void transpose_quads(
    const Image* source, const Image* target, Py_ssize_t top, Py_ssize_t left, Py_ssize_t block_start, vi to_words
) noexcept nogil:
    """Copy QUAD rows and LANES columns of pixels of 3 or 4 bytes. A column's pixels lie side by side in the source."""
    cdef const char* column = source.data + top * source.row_stride + left * source.col_stride + block_start
    cdef char* row = target.data + top * target.row_stride + left * target.channels
    cdef vf[QUAD] words
    cdef int i
    for i in range(QUAD):
        words[i] = vf_from_bits(vi_shuffle_bytes(vb_load_halves(column, column + QUAD * source.col_stride), to_words))
        column += source.col_stride
    vf_transpose_quads(words)
    for i in range(QUAD):
        if target.channels == 3:
            vi_store_triples(row + i * target.row_stride, vf_bits(words[i]))
        else:
            vf_store(row + i * target.row_stride, words[i])


cdef void transpose_colours(Image source, Image target, Py_ssize_t rows, Py_ssize_t cols) noexcept nogil:
    """Copy the top left corner, whose sides are multiples of QUAD and of LANES."""
    # If a column runs backwards in memory, a block is loaded so that it ends with its first pixel.
    cdef Py_ssize_t block_start = 0 if source.row_stride > 0 else source.channels - BLOCK_OF_BYTES
    cdef Py_ssize_t strip, vector, quad, top
    cdef uint8_t[BLOCK_OF_BYTES] places
    cdef int i
    for i in range(BLOCK_OF_BYTES):
        places[i] = (i // WORD_BYTES * source.row_stride + i % WORD_BYTES - block_start) % BLOCK_OF_BYTES
    cdef vi to_words = vi_load_block(places)
    for strip in range(divide_up(rows, STRIP_ROWS)):
        top = strip * STRIP_ROWS
        for vector in range(cols // LANES):
            for quad in range(min(rows - top, <Py_ssize_t>STRIP_ROWS) // QUAD):
                transpose_quads(&source, &target, top + quad * QUAD, vector * LANES, block_start, to_words)


cdef void transpose_greys(Image source, Image target, Py_ssize_t rows, Py_ssize_t cols) noexcept nogil:
    """Copy the top left corner, whose sides are multiples of TILE_STEPS and of VECTOR_BYTES, by tiles of that size."""
    cdef bint is_backwards = source.row_stride < 0  # a block then ends with its first pixel
    cdef Py_ssize_t half = TILE_STEPS * source.col_stride, strip, vector, part, top, left, i, y
    cdef const char* column
    cdef vi[TILE_STEPS] tile
    for strip in range(divide_up(rows, STRIP_ROWS)):
        for vector in range(cols // VECTOR_BYTES):
            for part in range(min(rows - strip * STRIP_ROWS, <Py_ssize_t>STRIP_ROWS) // TILE_STEPS):
                top, left = strip * STRIP_ROWS + part * TILE_STEPS, vector * VECTOR_BYTES
                column = row_address(&source, top + TILE_STEPS - 1 if is_backwards else top) + left * source.col_stride
                for i in range(TILE_STEPS):
                    tile[i] = vb_load_halves(column + i * source.col_stride, column + i * source.col_stride + half)
                transpose_tile(tile)
                for i in range(TILE_STEPS):
                    y = top + TILE_STEPS - 1 - i if is_backwards else top + i
                    vi_store(row_address(&target, y) + left, tile[i])


cdef void copy_transposed(const Image* source, const Image* target) noexcept nogil:
    cdef Py_ssize_t rows = 0, cols = 0  # that vectors copy
    cdef bint has_whole_columns = source.row_stride == source.channels or source.row_stride == -source.channels
    if has_whole_columns and target.channels >= 3:
        rows = (target.height - 2) // QUAD * QUAD  # a block reaches up to 2 pixels past its quad
        cols = target.width // LANES * LANES
        transpose_colours(source[0], target[0], rows, cols)
    elif has_whole_columns and target.channels == 1:
        rows, cols = target.height // TILE_STEPS * TILE_STEPS, target.width // VECTOR_BYTES * VECTOR_BYTES
        transpose_greys(source[0], target[0], rows, cols)
    copy_one_by_one(source, target, 0, rows, cols)
    copy_one_by_one(source, target, rows, target.height, 0)


def copy_pixels(View source not None, View target not None):
    """Copy [H, W, C] bytes, with C up to 4, from a view whose rows and columns have any strides."""
    cdef Image to = image_to_fill(target)
    require(source.shape == target.shape and source.array.itemsize == 1, "the source is unlike the target")
    cdef Image origin = image_of(&source.array, True)
    require(origin.channel_stride == 1 and origin.channels <= 4, "the source has no whole pixels")
    require(origin.rows == NULL and to.rows == NULL, "these rows have no stride")
    with nogil:
        if origin.col_stride == origin.channels:
            copy_rows(&origin, &to)
        elif origin.col_stride == -origin.channels:
            copy_mirrored(&origin, &to)
        else:
            copy_transposed(&origin, &to)

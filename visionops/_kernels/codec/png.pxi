# Undoes the filters of a PNG's rows, once they have been inflated.
#
# A row starts with a byte that names its filter. Each of its other bytes is the difference from a prediction, made from
# the same byte of three neighbouring pixels:
#
#     corner  above
#     left    this
#
# A byte needs its left neighbour, so a row cannot be done a vector at a time. But 32 rows can, with a lane for each, if
# each row runs one pixel behind the row above it:
#
#     lane 0    A0 A1 A2 A3 A4        A column of this picture is one step. When lane 2 computes C1, its left
#     lane 1    0  B0 B1 B2 B3        neighbour C0 is the last step's result, and the one above it, B1, is the last
#     lane 2    0  0  C0 C1 C2        step's result moved down a lane. The corner B0 is the last step's `above`.
#
# So a band of rows is copied to scratch in that shape, and transposed a tile at a time, so that a vector is a column.
# With pixels of several bytes, "the last step" is as many steps ago. The zeros stand for what is left of the image.

cdef enum Filter:
    NO_FILTER
    SUB
    UP
    AVERAGE
    PAETH

cdef enum:
    BAND_ROWS = VECTOR_BYTES
    TILE_STEPS = 16
    MAX_PIXEL_BYTES = 4

cdef struct Unfiltering:
    const uint8_t* filtered
    Py_ssize_t height
    int pixel_bytes
    Image target
    Py_ssize_t left, top  # of the target, in the image
    RowWriting writing
    Py_ssize_t row_bytes  # without the filter's byte
    Py_ssize_t steps  # that take a whole band through its rows, in whole tiles
    uint8_t* band  # BAND_ROWS rows of `band_stride`
    Py_ssize_t band_stride
    uint8_t* row_above  # the last that was finished, with a vector of margin on both sides

cdef struct FilterMasks:  # 255 in the lanes of the rows that use each
    vi sub, up, average, paeth


cdef inline vi paeth_prediction(vi left, vi above, vi corner) noexcept nogil:
    """Choose whichever of the three is nearest to left + above - corner. In a tie, the corner loses.

    Let low and high be the lesser and the greater of left and above. A corner outside them gives the further of the
    two. Between them, the three distances are u = corner - low for high, v = high - corner for low, and |u - v| for
    the corner. So high wins if 2u <= v, and low if 2v <= u. With subtraction that stops at 0, that covers both cases.
    """
    cdef vi zero = vi_splat(0), low = vb_min(left, above), high = vb_max(left, above)
    cdef vi u = vb_excess(corner, low), v = vb_excess(high, corner)
    cdef vi high_wins = vb_equal(vb_excess(u, vb_excess(v, u)), zero)
    cdef vi low_wins = vb_equal(vb_excess(v, vb_excess(u, v)), zero)
    return vb_select(high_wins, high, vb_select(low_wins, low, corner))


cdef inline vi prediction(const FilterMasks* masks, vi left, vi above, vi corner) noexcept nogil:
    cdef vi simple = vi_or(vi_and(masks.sub, left), vi_and(masks.up, above))
    simple = vi_or(simple, vi_and(masks.average, vb_mean(left, above)))
    return vb_select(masks.paeth, paeth_prediction(left, above, corner), simple)


cdef inline void transpose_tile(vi* vectors) noexcept nogil:
    """Transpose a tile of bytes. This is written out, since a compiler would not unroll so long a loop."""
    riffle_bytes(vectors, TILE_STEPS)
    riffle_bytes(vectors, TILE_STEPS)
    riffle_bytes(vectors, TILE_STEPS)
    riffle_bytes(vectors, TILE_STEPS)


cdef void unfilter_band(const Unfiltering* job, const uint8_t* filters) noexcept nogil:
    """Unfilter the staggered rows of the band in place."""
    cdef vi kinds = vi_load(filters)
    cdef FilterMasks masks
    masks.sub, masks.up = vb_equal(kinds, vb_splat(SUB)), vb_equal(kinds, vb_splat(UP))
    masks.average, masks.paeth = vb_equal(kinds, vb_splat(AVERAGE)), vb_equal(kinds, vb_splat(PAETH))
    # Each step's result and its `above`, for this tile and for the last few steps of the tile before.
    cdef vi[MAX_PIXEL_BYTES + TILE_STEPS] results
    cdef vi[MAX_PIXEL_BYTES + TILE_STEPS] aboves
    cdef vi[TILE_STEPS] tile
    cdef Py_ssize_t stride = job.band_stride, half = TILE_STEPS * stride, back = job.pixel_bytes
    cdef Py_ssize_t tile_index, start, i, now
    cdef const uint8_t* row_above = job.row_above
    cdef uint8_t* column
    cdef vi left
    for i in range(MAX_PIXEL_BYTES):
        results[i] = aboves[i] = vi_splat(0)

    for tile_index in range(job.steps // TILE_STEPS):
        start = tile_index * TILE_STEPS
        column = job.band + start
        for i in range(TILE_STEPS):
            tile[i] = vb_load_halves(column + i * stride, column + i * stride + half)
        transpose_tile(tile)
        for i in range(TILE_STEPS):
            results[MAX_PIXEL_BYTES + i] = tile[i]

        for i in range(TILE_STEPS):
            now = MAX_PIXEL_BYTES + i
            left = results[now - back]
            aboves[now] = vb_shift_in(row_above + start + i, left)
            results[now] = vb_add(results[now], prediction(&masks, left, aboves[now], aboves[now - back]))
        for i in range(MAX_PIXEL_BYTES):
            results[i], aboves[i] = results[TILE_STEPS + i], aboves[TILE_STEPS + i]

        for i in range(TILE_STEPS):
            tile[i] = results[MAX_PIXEL_BYTES + i]
        transpose_tile(tile)
        for i in range(TILE_STEPS):
            vb_store_halves(column + i * stride, column + i * stride + half, tile[i])


cdef void write_png_row(const Unfiltering* job, const uint8_t* row, Py_ssize_t y) noexcept nogil:
    """Write the part of an unfiltered row that lies in the target."""
    cdef uint8_t* target
    if 0 <= y - job.top < job.target.height:
        target = <uint8_t*>row_address(&job.target, y - job.top)
        write_pixels(&job.writing, row + job.left * job.pixel_bytes, target, job.target.width)


cdef inline const uint8_t* filtered_row(const Unfiltering* job, Py_ssize_t y) noexcept nogil:
    """Point to a row's bytes. The one before them names its filter."""
    return job.filtered + y * (1 + job.row_bytes) + 1


cdef void unfilter_together(const Unfiltering* job, const uint8_t* filters, Py_ssize_t top, int count) noexcept nogil:
    """Unfilter and write up to BAND_ROWS rows. Lanes past the last row, and steps past a row's end, affect no pixel."""
    cdef Py_ssize_t staggered_stride = job.band_stride + job.pixel_bytes
    cdef int i
    for i in range(count):
        memset(job.band + i * job.band_stride, 0, i * job.pixel_bytes)
        memcpy(job.band + i * staggered_stride, filtered_row(job, top + i), job.row_bytes)
    unfilter_band(job, filters)
    for i in range(count):
        write_png_row(job, job.band + i * staggered_stride, top + i)
    memcpy(job.row_above, job.band + (count - 1) * staggered_stride, job.row_bytes)


cdef void unfilter_one_by_one(const Unfiltering* job, const uint8_t* filters, Py_ssize_t top, int count) noexcept nogil:
    """Unfilter and write rows that do not look to their left, as most rows of a label map do not."""
    cdef uint8_t* result = job.row_above
    cdef Py_ssize_t size = job.row_bytes, x
    cdef const uint8_t* row
    cdef int i
    for i in range(count):
        row = filtered_row(job, top + i)
        if filters[i] == UP:
            for x in range(size):
                result[x] += row[x]
        else:
            memcpy(result, row, size)
        write_png_row(job, result, top + i)


cdef Obstacle unfilter_rows(const Unfiltering* job) noexcept nogil:
    cdef uint8_t[BAND_ROWS] filters
    cdef Py_ssize_t band, top
    cdef int count, i
    cdef bint looks_left
    for band in range(divide_up(job.height, BAND_ROWS)):
        top = band * BAND_ROWS
        count = <int>min(job.height - top, <Py_ssize_t>BAND_ROWS)
        memset(filters, NO_FILTER, BAND_ROWS)
        looks_left = False
        for i in range(count):
            filters[i] = (filtered_row(job, top + i) - 1)[0]
            if filters[i] > PAETH:
                return "an unknown filter"
            if filters[i] != NO_FILTER and filters[i] != UP:
                looks_left = True
        if looks_left:
            unfilter_together(job, filters, top, count)
        else:
            unfilter_one_by_one(job, filters, top, count)
    return NULL


def unfilter(
    View filtered not None, tuple shape not None, View target not None, int left, int top, bytes picks not None,
    *, bytes palette=None, bytes background=None, bint makes_grey=False,
):
    """Write the pixels of a PNG's inflated rows, from (left, top) on, into `target`. Return None, or an obstacle.

    `shape` is the image's height, its width and the bytes of a pixel. The target is [H, W, C], with a pick for each of
    C. channels.pxi explains the picks and the options.
    """
    cdef Unfiltering job
    cdef int height, width, pixel_bytes
    height, width, pixel_bytes = shape
    job.height, job.pixel_bytes, job.target, job.left, job.top = height, pixel_bytes, image_to_fill(target), left, top
    require(1 <= pixel_bytes <= MAX_PIXEL_BYTES and len(picks) == job.target.channels, "the wrong number of channels")
    require(0 <= left <= width - job.target.width and 0 <= top <= height - job.target.height, "a region outside")
    if width > MAX_DECODED_SIDE:
        return "a very wide image"
    plan_row_writing(&job.writing, pixel_bytes, picks, palette, background, makes_grey)
    job.row_bytes = width * pixel_bytes
    job.filtered = <const uint8_t*>packed_data(filtered, job.height * (1 + job.row_bytes))
    job.steps = divide_up(job.row_bytes + (BAND_ROWS - 1) * pixel_bytes, TILE_STEPS) * TILE_STEPS
    job.band_stride = (divide_up(job.steps, CACHE_LINE) | 1) * CACHE_LINE  # odd, to spread the rows over the cache

    cdef Scratch band = Scratch(BAND_ROWS * job.band_stride + VECTOR_BYTES)
    cdef Scratch row_above = Scratch(job.steps + 2 * VECTOR_BYTES)
    cdef Scratch words = Scratch(WORD_BYTES * width + VECTOR_BYTES)
    cdef Obstacle obstacle
    memset(row_above.data, 0, job.steps + 2 * VECTOR_BYTES)
    job.band, job.row_above = <uint8_t*>band.data, <uint8_t*>row_above.data + VECTOR_BYTES
    job.writing.scratch = <uint8_t*>words.data
    with nogil:
        obstacle = unfilter_rows(&job)
    return text_of(obstacle)

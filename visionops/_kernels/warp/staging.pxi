# Copies three float planes into a stage where two loads hold every tap of a pixel.
#
# A staged pixel is the three channels and its coverage. The fill is staged too, so no sample needs a test.
# Pixel (row, col) lies at col * window + row: each column runs on into the next one's oldest rows, which
# nothing will read again, so the stage stays small without ever wrapping around.
#
# Needs: regions.pxi.

cdef inline char* staged_pixel(char* stage, const Region* region, int32_t row, int32_t col) noexcept nogil:
    return stage + ((col - region.left) * region.window + (row - region.top)) * STAGED_PIXEL


cdef inline void stage_fill(char* stage, const Region* region, int32_t top, Range cols, vf fill) noexcept nogil:
    cdef Py_ssize_t col, column_bytes = region.window * STAGED_PIXEL, first = cols.start - region.left
    cdef char* strip = staged_pixel(stage, region, top, region.left)
    for col in range(first, first + cols.stop - cols.start):
        vf_store(strip + col * column_bytes, fill)
        vf_store(strip + col * column_bytes + sizeof(vf), fill)


cdef inline void stage_four_columns(
    const char* upper, Py_ssize_t to_lower, Py_ssize_t plane_stride, char* target, Py_ssize_t column_bytes
) noexcept nogil:
    cdef vf[4] quads
    cdef int c
    for c in range(3):
        if c:
            upper = advanced(upper, plane_stride)
        quads[c] = vf_load_quads(upper, upper + to_lower)
    quads[3] = vf_splat(1)
    vf_transpose_quads(quads)
    for c in range(4):
        vf_store(target + c * column_bytes, quads[c])


cdef inline void stage_two_rows(
    char* stage, const Region* region, const Image* source, int32_t row, Range cols
) noexcept nogil:
    """Stage two rows.

    A row outside the image is read as the nearest one inside. The last four columns overlap those before.
    """
    cdef Py_ssize_t upper = min(max(row, 0), source.height - 1), lower = min(max(row + 1, 0), source.height - 1)
    cdef Py_ssize_t column_bytes = region.window * STAGED_PIXEL, plane_stride = source.channel_stride
    cdef Py_ssize_t to_lower = (lower - upper) * source.row_stride
    cdef int32_t last = max(cols.stop - 4, 0)
    cdef const char* line = region.source + upper * source.row_stride
    cdef const char* reader = line + 4 * cols.start
    cdef char* target = staged_pixel(stage, region, row, cols.start)
    while reader < line + 4 * last:
        stage_four_columns(reader, to_lower, plane_stride, target, column_bytes)
        reader += 16
        target = advanced(target, 4 * column_bytes)
    stage_four_columns(line + 4 * last, to_lower, plane_stride, staged_pixel(stage, region, row, last), column_bytes)


cdef void stage_strip(char* stage, const Region* region, const Image* source, int strip, const vf* fill) noexcept nogil:
    """Stage one strip of rows. fill is two staged pixels."""
    cdef int32_t top = region.top + strip * STRIP_ROWS, row, col, width = <int32_t>source.width
    cdef Range cols = region.strips[strip], inside = Range(max(cols.start, 0), min(cols.stop, width))
    if top + STRIP_ROWS <= 0 or top >= source.height or inside.start >= inside.stop:
        stage_fill(stage, region, top, cols, fill[0])
        return
    stage_fill(stage, region, top, Range(cols.start, 0), fill[0])
    stage_fill(stage, region, top, Range(width, cols.stop), fill[0])
    for row in range(top, top + STRIP_ROWS, 2):
        stage_two_rows(stage, region, source, row, inside)
    for row in range(top, top + STRIP_ROWS):
        if not 0 <= row < source.height:
            for col in range(inside.start, inside.stop):
                memcpy(staged_pixel(stage, region, row, col), fill, STAGED_PIXEL)

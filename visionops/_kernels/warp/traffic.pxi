# Hides the cost of memory in images and batches that outgrow the cache. Nothing here changes a result.
#
# Needs: types.pxi, maps.pxi.

cdef enum:
    SOURCE_ROWS_AHEAD = 12  # prefetch distances, in rows of the output
    TARGET_ROWS_AHEAD = 2
    SHORTEST_PACED_ROW = 56  # pixels; shorter rows do not repay being sampled and written one at a time


cdef Py_ssize_t source_ahead(const Sampler* sampler, const Tracer* tracer, const Area* panel) noexcept nogil:
    """Return the bytes from a pixel's source to that of the pixel SOURCE_ROWS_AHEAD below it."""
    cdef vf down = vf_fma(vf_lane_numbers(), vf_splat(SOURCE_ROWS_AHEAD), vf_splat(tracer.top)), x, y
    find_position(tracer, vf_splat(tracer.left + panel.cols // 2), down, tracer.formula, &x, &y)
    cdef vi offsets = byte_offsets(&sampler.source, vf_round(y), vf_round(x))
    return <Py_ssize_t>int_lane(&offsets, 1) - int_lane(&offsets, 0)


cdef void prefetch_row(const Image* image, Py_ssize_t start, Py_ssize_t size_bytes) noexcept nogil:
    cdef Py_ssize_t c, at
    for c in range(1 if is_interleaved(image) else min(image.channels, <Py_ssize_t>GROUP)):
        for at in range(0, size_bytes, 64):
            prefetch(image.data, start + c * image.channel_stride + at)


cdef inline void look_below(Block* block, Py_ssize_t distance, int row) noexcept nogil:
    """Have a block prefetch the source of later rows.

    A rotation walks across rows, which no hardware prefetcher follows.

    A cache line lasts for several output rows, so each row fetches for another lane, or for two if pixels are wide.
    """
    cdef int lane = row * 3 & 7
    block.ahead = Lookahead(distance, <const int32_t*>block.offset + lane, <const int32_t*>block.offset + (lane ^ 4))


cdef inline void look_at_next_image(Block* block, const Sampler* sampler, const Area* panel, int row) noexcept nogil:
    """Have a block prefetch the next image.

    Each row of a panel fetches the same place in the next image, so that it arrives in memory's own order.
    """
    cdef const Image* source = &sampler.source
    cdef Py_ssize_t start = (panel.row + row) * source.row_stride + panel.col * source.col_stride
    if panel.cols < SHORTEST_PACED_ROW:
        prefetch_row(source, sampler.next_image + start, panel.cols * min(source.col_stride, 16))
        return
    cdef int32_t* offsets = <int32_t*>block.upcoming
    cdef Py_ssize_t v, step = panel.cols * source.col_stride // block.vectors
    for v in range(block.vectors):
        offsets[v * LANES], offsets[v * LANES + 1] = <int32_t>(v * step), <int32_t>(v * step + (step >> 1))
    block.ahead = Lookahead(sampler.next_image + start, offsets, offsets + 1)


cdef void stream_row(const Image* made, int row, const Image* target, Py_ssize_t at, Py_ssize_t cols) noexcept nogil:
    """Write a row past the cache.

    A partial cache line at either end is stored as usual, so those of a later row are prefetched.
    """
    cdef Py_ssize_t plane, size = cols * target.col_stride
    cdef char* output
    for plane in range(1 if is_interleaved(target) else target.channels):
        output = pixel_address(target, plane, 0, 0) + at
        stream_bytes(output, pixel_address(made, plane, row, 0), size)
        if <uintptr_t>output % CACHE_LINE:
            prefetch(output, TARGET_ROWS_AHEAD * target.row_stride)
        if <uintptr_t>(output + size) % CACHE_LINE:
            prefetch(output, size + TARGET_ROWS_AHEAD * target.row_stride)


cdef inline int strip_width(const Image* source, const double* m) noexcept nogil:
    """Choose how many columns to warp at a time.

    Rows that are a large power of two apart share a few sets of the cache, so a steep walk must cross few.
    """
    cdef Py_ssize_t period = source.row_stride & -source.row_stride, planes = 1 if is_interleaved(source) else 4
    if period * planes < 2048 or fabs(m[3]) < 0.5 or not may_take(PREFETCHING):
        return BLOCK_PIXELS
    return 32

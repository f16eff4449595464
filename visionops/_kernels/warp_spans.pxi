# The fast way through a tile, for an affine map with a constant border. Each row is five spans:
#
#     blank | rim | interior | rim | blank
#
# Blanks are copied from a prepared row. The interior needs no bounds test and has no partial vector,
# since its last one overlaps the one before. The few rim pixels of many rows are packed into whole
# vectors for the general samplers.

cdef enum:
    SOURCE_ROWS_AHEAD = 12  # prefetch distances, in rows of the output
    TARGET_ROWS_AHEAD = 2

cdef struct SpanPlan:  # the same for every tile of a job
    int32_t first_row, last_row, last_col  # where an interior pixel's first tap may be
    Image blank  # one row of the output's layout, a tile wide
    bint prefetches

cdef struct RowSpans:  # of eight rows
    vi touch_start, touch_stop, start, stop

cdef struct Rim:
    int count
    Py_ssize_t[RIM_PIXELS] target
    Block block  # until it is flushed, x and y hold output columns and rows


cdef bint plan_spans(const Sampler* sampler, SpanPlan* plan) noexcept nogil:
    """Returns whether this image allows spans at all."""
    cdef const Image* source = &sampler.source
    if sampler.border != BORDER_CONSTANT or not sampler.gathers:
        return False
    if not sampler.copies and (sampler.layout == NO_WIDE_LOADS or source.itemsize == 8):
        return False
    # Wide loads pass the end of their row by under 16 bytes, so the last row in memory is left to the rim.
    cdef bint overruns = source.itemsize < 4 or (source.channel_stride == 4 and source.channels > 1)
    plan.first_row = overruns and source.row_stride < 0
    plan.last_row = <int32_t>source.height - sampler.taps - (overruns and source.row_stride > 0)
    plan.last_col = <int32_t>source.width - sampler.taps
    return plan.first_row <= plan.last_row and not (overruns and -16 < source.row_stride < 16)


cdef inline void narrow_span(vf position, double slope, double low, double high, vf* start, vf* stop) noexcept nogil:
    """Keep the columns at which position + slope*column is between low and high."""
    cdef vf inverse = vf_splat(<float>(1 / slope if fabs(slope) > 1e-20 else 1e20))
    cdef vf at_low = vf_mul(vf_sub(vf_splat(<float>low), position), inverse)
    cdef vf at_high = vf_mul(vf_sub(vf_splat(<float>high), position), inverse)
    start[0] = vf_max(start[0], vf_min(at_low, at_high))
    stop[0] = vf_min(stop[0], vf_max(at_low, at_high))


cdef inline void whole_columns(vf start, vf stop, vi lowest, vi highest, vi* first, vi* end) noexcept nogil:
    first[0] = vi_min(vi_max(vi_sub(vi_splat(0), vf_round(vf_floor(vf_clamp(vf_sub(vf_splat(0), start), -1e6, 0)))),
                             lowest), highest)
    end[0] = vi_min(vi_max(vi_add(vf_round(vf_floor(vf_clamp(stop, -1, 1e6))), vi_splat(1)), first[0]), highest)


cdef inline vi is_interior(
    const Tracer* tracer, const SpanPlan* plan, vi col, vf down, bint nearest
) noexcept nogil:
    cdef vf x, y
    find_position(tracer, vf_add(vf_from_int(col), vf_splat(tracer.left)), down, tracer.formula, &x, &y)
    if not nearest:
        x, y = vf_floor(x), vf_floor(y)
    return vi_and(vi_within(vi_add(vf_round(x), vi_splat(tracer.origin_x)), vi_splat(plan.last_col)),
                  vi_within(vi_add(vf_round(y), vi_splat(tracer.origin_y - plan.first_row)),
                            vi_splat(plan.last_row - plan.first_row)))


cdef void solve_spans(
    const Sampler* sampler, const Tracer* tracer, const SpanPlan* plan, const double* m, double margin,
    int row, int cols, RowSpans* spans,
) noexcept nogil:
    cdef bint nearest = sampler.taps == NEAREST
    cdef vf down = vf_add(vf_lane_numbers(), vf_splat(tracer.top + row)), x, y
    find_position(tracer, vf_splat(tracer.left), down, tracer.formula, &x, &y)
    cdef double left = -tracer.origin_x, top = -tracer.origin_y, reach = (0.5 if nearest else 1) + margin
    cdef vf start = vf_splat(0), stop = vf_splat(cols)
    narrow_span(x, m[0], left - reach, left + sampler.source.width - 1 + reach, &start, &stop)
    narrow_span(y, m[3], top - reach, top + sampler.source.height - 1 + reach, &start, &stop)
    whole_columns(start, stop, vi_splat(0), vi_splat(cols), &spans.touch_start, &spans.touch_stop)

    cdef double before = (0.5 if nearest else 0) - margin, after = (0.5 if nearest else 1) - margin
    narrow_span(x, m[0], left - before, left + plan.last_col + after, &start, &stop)
    narrow_span(y, m[3], top + plan.first_row - before, top + plan.last_row + after, &start, &stop)
    whole_columns(start, stop, spans.touch_start, spans.touch_stop, &spans.start, &spans.stop)

    # Safety rests on this test, not on the margin: it uses the sampler's own arithmetic, and positions
    # are monotonic along a row, so if both ends are inside then all between them are.
    cdef vi usable = vi_and(is_interior(tracer, plan, spans.start, down, nearest),
                            is_interior(tracer, plan, vi_sub(spans.stop, vi_splat(1)), down, nearest))
    usable = vi_and(usable, vi_greater(vi_sub(spans.stop, spans.start), vi_splat(LANES - 1)))
    spans.stop = vi_select(usable, spans.stop, spans.start)


cdef double position_error(
    const Sampler* sampler, const Tracer* tracer, const double* m, const Area* tile
) noexcept nogil:
    """A bound on how far float32 positions stray from a straight line: 16 roundings of the largest term."""
    cdef double across = fabs(tracer.left) + tile.cols, down = fabs(tracer.top) + tile.rows
    cdef double constants = fabs(m[2]) + fabs(m[5])
    if tracer.formula == OWN_AFFINE:
        constants = fabs((<const float*>&tracer.terms[2])[0]) + fabs((<const float*>&tracer.terms[5])[0])
    return ((fabs(m[0]) + fabs(m[3])) * across + (fabs(m[1]) + fabs(m[4])) * down + constants
            + sampler.source.width + sampler.source.height) / 1048576


cdef inline void write_blank(
    const Sampler* sampler, const SpanPlan* plan, Py_ssize_t at, Py_ssize_t cols
) noexcept nogil:
    cdef const Image* target = &sampler.target
    cdef Py_ssize_t plane
    if cols > 0:
        for plane in range(1 if is_interleaved(target) else target.channels):
            memcpy(target.data + at + plane * target.channel_stride,
                   plan.blank.data + plane * plan.blank.channel_stride, cols * target.col_stride)


cdef void flush_rim(const Sampler* sampler, const Tracer* tracer, Rim* rim) noexcept nogil:
    cdef Block* block = &rim.block
    cdef Py_ssize_t channel
    cdef int v, i
    block.vectors = block.edge_count = <int>divide_up(rim.count, LANES)
    block.inside_count = block.outside_count = 0
    block.origin_x, block.origin_y = tracer.origin_x, tracer.origin_y
    for i in range(rim.count, block.vectors * LANES):
        (<float*>block.x)[i] = (<float*>block.y)[i] = 0
    for v in range(block.vectors):
        find_position(tracer, block.x[v], block.y[v], tracer.formula, &block.x[v], &block.y[v])
        block.edge[v] = <uint8_t>v
    if sampler.copies:
        locate_nearest(sampler, block, True)
        copy_pixels(sampler, block, rim.target, rim.count)
    else:
        for channel in range(0, sampler.source.channels, 4):
            sample_group(sampler, block, channel)
            store_pixels(sampler, block, channel, rim.target, rim.count)
    rim.count = 0


cdef inline void add_to_rim(
    const Sampler* sampler, const Tracer* tracer, Rim* rim, Py_ssize_t row_at, int row, int start, int stop
) noexcept nogil:
    cdef int col
    for col in range(start, stop):
        rim.target[rim.count] = row_at + col * sampler.target.col_stride
        (<float*>rim.block.x)[rim.count] = tracer.left + col
        (<float*>rim.block.y)[rim.count] = tracer.top + row
        rim.count += 1
        if rim.count == RIM_PIXELS:
            flush_rim(sampler, tracer, rim)


cdef inline void locate_span(
    const Sampler* sampler, const Tracer* prepared, Block* block, Py_ssize_t row_at, int row, int start, int stop,
    Formula formula, bint nearest,
) noexcept nogil:
    """Append an interior span to the block."""
    cdef Tracer tracer = prepared[0]
    cdef Image source = sampler.source
    cdef vi base = byte_offsets(&source, vi_splat(tracer.origin_y), vi_splat(tracer.origin_x))
    cdef vf down = vf_splat(tracer.top + row), x, y, whole_x, whole_y
    cdef vf across = vf_add(vf_lane_numbers(), vf_splat(tracer.left + start))
    cdef vf last = vf_add(vf_lane_numbers(), vf_splat(tracer.left + (stop - LANES)))
    cdef Py_ssize_t step = sampler.target.col_stride, at = row_at + start * step, v
    cdef Py_ssize_t first = block.vectors, end = first + (stop - start + LANES - 1) // LANES
    for v in range(first, end):
        find_position(&tracer, vf_min(across, last), down, formula, &x, &y)
        whole_x, whole_y = x, y
        if not nearest:
            whole_x, whole_y = vf_floor(x), vf_floor(y)
            block.fraction_x[v], block.fraction_y[v] = vf_sub(x, whole_x), vf_sub(y, whole_y)
        block.offset[v] = vi_add(base, byte_offsets(&source, vf_round(whole_y), vf_round(whole_x)))
        block.target[v] = at
        at += LANES * step
        across = vf_add(across, vf_splat(LANES))
    block.target[end - 1] = row_at + (stop - LANES) * step
    block.vectors = <int>end


cdef inline void locate_span_as(
    const Sampler* sampler, const Tracer* tracer, Block* block, Py_ssize_t row_at, int row, int start, int stop,
    bint nearest,
) noexcept nogil:
    if tracer.formula == OWN_AFFINE:
        locate_span(sampler, tracer, block, row_at, row, start, stop, OWN_AFFINE, nearest)
    elif tracer.formula == STOCK_AFFINE:
        locate_span(sampler, tracer, block, row_at, row, start, stop, STOCK_AFFINE, nearest)
    else:
        locate_span(sampler, tracer, block, row_at, row, start, stop, STOCK_AFFINE_FUSED, nearest)


cdef void prefetch_span(
    const Sampler* sampler, const Block* block, int first, int row, Py_ssize_t source_ahead
) noexcept nogil:
    """A rotation walks across rows, which no hardware prefetcher follows.

    A cache line lasts for several output rows, so each row fetches ahead for a different lane only.
    """
    cdef const Image* source = &sampler.source
    cdef const Image* target = &sampler.target
    cdef const char* plane
    cdef Py_ssize_t c, v, at
    cdef int lane = row * 3 & 7
    for c in range(1 if source.channel_stride == source.itemsize else min(source.channels, <Py_ssize_t>GROUP)):
        plane = pixel_address(source, c, 0, 0)
        if source.col_stride > 1 or (row + c) % 3 == 0:
            for v in range(first, block.vectors):
                prefetch(plane, source_ahead + int_lane(&block.offset[v], lane))
        if source.col_stride > 4:
            for v in range(first, block.vectors):
                prefetch(plane, source_ahead + int_lane(&block.offset[v], lane ^ 4))
    for c in range(1 if is_interleaved(target) else min(target.channels, <Py_ssize_t>GROUP)):
        plane = pixel_address(target, c, 0, 0)
        at = block.target[first]
        while at < block.target[block.vectors - 1] + CACHE_LINE:
            prefetch(plane, at + TARGET_ROWS_AHEAD * target.row_stride)
            at += CACHE_LINE


cdef void prefetch_next_image(const Sampler* sampler, const Area* tile, int row) noexcept nogil:
    """Each row of this image's tiles fetches the same place in the next image."""
    cdef const Image* source = &sampler.source
    cdef Py_ssize_t c, at
    cdef Py_ssize_t start = sampler.next_image + (tile.row + row) * source.row_stride + tile.col * source.col_stride
    for c in range(1 if is_interleaved(source) else min(source.channels, <Py_ssize_t>GROUP)):
        for at in range(0, tile.cols * min(source.col_stride, 16), 64):
            prefetch(source.data, start + c * source.channel_stride + at)


cdef bint flush_interior(const Sampler* sampler, Block* block) noexcept nogil:
    """Returns whether every sample was finite, or else needs no mending."""
    cdef Py_ssize_t channel
    cdef bint sound = True
    if sampler.copies:
        copy_inside(sampler, block)
    else:
        for channel in range(0, sampler.source.channels, 4):
            sound &= warp_interior(sampler, block, channel)
    block.vectors = 0
    return sound


cdef bint warp_by_spans(
    const Sampler* sampler, const SpanPlan* plan, const Tracer* tracer, const double* m, const Area* tile
) noexcept nogil:
    """Returns False if the tile must be done by the general path instead."""
    if not (tracer.formula == OWN_AFFINE or tracer.formula == STOCK_AFFINE or tracer.formula == STOCK_AFFINE_FUSED):
        return False
    cdef double margin = position_error(sampler, tracer, m, tile)
    if not margin < 0.25:
        return False
    cdef Py_ssize_t step = sampler.target.col_stride, row_at
    cdef Py_ssize_t ahead = (<Py_ssize_t>(<double>SOURCE_ROWS_AHEAD * m[4]) * sampler.source.row_stride
                             + <Py_ssize_t>(<double>SOURCE_ROWS_AHEAD * m[1]) * sampler.source.col_stride)
    cdef Block block
    cdef Rim rim
    cdef RowSpans spans
    cdef int row, lane, touch_start, touch_stop, start, stop, first
    block.vectors = rim.count = 0
    for row in range(tile.rows):
        lane = row % LANES
        if lane == 0:
            solve_spans(sampler, tracer, plan, m, margin, row, tile.cols, &spans)
        touch_start, touch_stop = int_lane(&spans.touch_start, lane), int_lane(&spans.touch_stop, lane)
        start, stop = int_lane(&spans.start, lane), int_lane(&spans.stop, lane)
        row_at = (tile.row + row) * sampler.target.row_stride + tile.col * step

        if sampler.next_image:
            prefetch_next_image(sampler, tile, row)
        write_blank(sampler, plan, row_at, touch_start)
        write_blank(sampler, plan, row_at + touch_stop * step, tile.cols - touch_stop)
        add_to_rim(sampler, tracer, &rim, row_at, row, touch_start, start)
        add_to_rim(sampler, tracer, &rim, row_at, row, stop, touch_stop)
        if start == stop:
            continue
        if block.vectors * LANES + stop - start > BLOCK_PIXELS and not flush_interior(sampler, &block):
            return False
        first = block.vectors
        if sampler.copies:
            locate_span_as(sampler, tracer, &block, row_at, row, start, stop, True)
        else:
            locate_span_as(sampler, tracer, &block, row_at, row, start, stop, False)
        if plan.prefetches:
            prefetch_span(sampler, &block, first, row, ahead)
    flush_rim(sampler, tracer, &rim)
    return flush_interior(sampler, &block)

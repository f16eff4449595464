# The fast way through a panel, for a matrix with a constant border. Each row is five spans:
#
#     blank | rim | interior | rim | blank
#
# Blanks are zeros, or a prepared row. The interior needs no bounds test and has no partial vector,
# since its last one overlaps the one before. The few rim pixels of many rows are packed into whole
# vectors for the general samplers.
#
# Needs: bounds.pxi, traffic.pxi, copy.pxi, bilinear.pxi, store.pxi.

cdef enum:
    BUFFER_VECTORS = 768  # for rows that wait for their rims before they are streamed

cdef enum Locating:
    WHOLE_POSITIONS
    FRACTIONS
    FIXED_POINT

cdef struct Rim:
    int count
    Py_ssize_t[RIM_PIXELS] target
    Block block  # until it is flushed, x and y hold output columns and rows


cdef inline void write_blank(
    const Sampler* sampler, const SpanPlan* plan, Py_ssize_t at, Py_ssize_t cols
) noexcept nogil:
    cdef const Image* target = &sampler.target
    cdef Py_ssize_t plane
    if cols > 0:
        for plane in range(1 if is_interleaved(target) else target.channels):
            if plan.blank.data == NULL:
                memset(target.data + at + plane * target.channel_stride, 0, cols * target.col_stride)
            else:
                memcpy(target.data + at + plane * target.channel_stride,
                       plan.blank.data + plane * plan.blank.channel_stride, cols * target.col_stride)


cdef void flush_rim(const Sampler* sampler, const Tracer* tracer, Rim* rim) noexcept nogil:
    cdef Block* block = &rim.block
    cdef Py_ssize_t channel
    cdef int v, i
    if rim.count == 0:
        return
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
        fix_positions(sampler, block)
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


cdef inline bint locate_span(
    const Sampler* sampler, const Tracer* prepared, const SpanPlan* plan, Block* block, Py_ssize_t row_at, int row,
    int start, int stop, Formula formula, Locating locating,
) noexcept nogil:
    """Append an interior span to the block. Returns False if rounding took a pixel out of the interior."""
    cdef Tracer tracer = prepared[0]
    cdef Image source = sampler.source
    cdef vi base = vi_splat(<int32_t>(tracer.origin_y * source.row_stride + tracer.origin_x * source.col_stride))
    cdef vf down = vf_splat(tracer.top + row), x, y, whole_x, whole_y
    cdef vf across = vf_add(vf_lane_numbers(), vf_splat(tracer.left + start))
    cdef vf last = vf_add(vf_lane_numbers(), vf_splat(tracer.left + (stop - LANES)))
    cdef Py_ssize_t step = sampler.target.col_stride, at = row_at + start * step, v
    cdef Py_ssize_t first = block.vectors, end = first + ((stop - start + 7) >> 3)
    cdef vi cols, rows, last_col = vi_splat(plan.last_col), last_row = vi_splat(plan.last_row - plan.first_row)
    cdef vi left = vi_splat(tracer.origin_x), top = vi_splat(tracer.origin_y - plan.first_row)
    cdef vm inside = vm_splat(True)
    cdef vs col_stride = vs_from_bits(vi_splat(<int32_t>source.col_stride << 16 if locating == FIXED_POINT else 0))
    cdef Weights weights
    if locating == FIXED_POINT:
        for v in range(6):
            tracer.terms[v] = vf_mul(tracer.terms[v], vf_splat(FIXED_ONE))
    for v in range(first, end):
        find_position(&tracer, vf_min(across, last), down, formula, &x, &y)
        whole_x, whole_y = x, y
        if locating == FRACTIONS:
            whole_x, whole_y = vf_floor(x), vf_floor(y)
            block.fraction_x[v], block.fraction_y[v] = vf_sub(x, whole_x), vf_sub(y, whole_y)
        cols, rows = vf_round(whole_x), vf_round(whole_y)
        if locating == FIXED_POINT:
            weights = fixed_weights(cols, rows)
            block.fraction_x[v], block.fraction_y[v] = vf_from_bits(weights.top), vf_from_bits(weights.bottom)
            rows = vi_shift_right(rows, 16)
            block.offset[v] = vi_add(vi_add(base, vs_dot_pairs(vs_from_bits(cols), col_stride)),
                                     vi_mul(rows, vi_splat(<int32_t>source.row_stride)))
            cols = vi_shift_right(cols, 16)
        else:
            block.offset[v] = vi_add(base, byte_offsets(&source, rows, cols))
        if is_projective(formula):
            inside = vm_and(inside, vi_within(vi_add(cols, left), last_col))
            inside = vm_and(inside, vi_within(vi_add(rows, top), last_row))
        block.target[v] = at
        at += LANES * step
        across = vf_add(across, vf_splat(LANES))
    block.target[end - 1] = row_at + (stop - LANES) * step
    block.vectors = <int>end
    return not is_projective(formula) or vm_all(inside)


cdef inline bint locate_span_as(
    const Sampler* sampler, const Tracer* tracer, const SpanPlan* plan, Block* block, Py_ssize_t row_at, int row,
    int start, int stop, Locating locating,
) noexcept nogil:
    """Call locate_span. The commonest formulas get loops of their own."""
    cdef Formula formula = tracer.formula
    if formula == OWN_AFFINE:
        return locate_span(sampler, tracer, plan, block, row_at, row, start, stop, OWN_AFFINE, locating)
    if formula == OWN_PROJECTIVE or locating == FIXED_POINT:
        return locate_span(sampler, tracer, plan, block, row_at, row, start, stop, OWN_PROJECTIVE, locating)
    if formula == USUAL_TORCH:
        return locate_span(sampler, tracer, plan, block, row_at, row, start, stop, USUAL_TORCH, locating)
    if FUSES and formula == USUAL_TORCH | FUSED_GRID:
        return locate_span(sampler, tracer, plan, block, row_at, row, start, stop, USUAL_TORCH | FUSED_GRID, locating)
    return locate_span(sampler, tracer, plan, block, row_at, row, start, stop, formula | TORCH_GRID, locating)


cdef bint locate_interior(
    const Sampler* sampler, const Tracer* tracer, const SpanPlan* plan, Block* block, Py_ssize_t row_at, int row,
    int start, int stop,
) noexcept nogil:
    if sampler.copies:
        return locate_span_as(sampler, tracer, plan, block, row_at, row, start, stop, WHOLE_POSITIONS)
    if sampler.in_integers:
        return locate_span_as(sampler, tracer, plan, block, row_at, row, start, stop, FIXED_POINT)
    return locate_span_as(sampler, tracer, plan, block, row_at, row, start, stop, FRACTIONS)


cdef bint flush_interior(const Sampler* sampler, Block* block) noexcept nogil:
    """Sample and store a block of the interior. Return whether every sample was finite, or needs no mending."""
    cdef Py_ssize_t channel
    cdef bint sound = True
    if block.vectors == 0:
        return True
    if sampler.copies:
        copy_inside(sampler, block)
    else:
        for channel in range(0, sampler.source.channels, 4):
            sound &= warp_interior(sampler, block, channel)
    block.vectors = 0
    return sound


cdef bint warp_strip(
    const Sampler* destination, const SpanPlan* plan, const Tracer* tracer, const Limits* limits, const Area* panel,
    Range cols,
) noexcept nogil:
    """Warp some columns of a panel. Buffered rows need them all."""
    cdef const Image* output = &destination.target
    cdef Py_ssize_t step = output.col_stride, corner = panel.row * output.row_stride + panel.col * step, at
    cdef Py_ssize_t below = source_ahead(destination, tracer, panel) if plan.prefetches else 0
    cdef vf[BUFFER_VECTORS] buffer
    cdef Sampler sampler = destination[0]
    if plan.buffered_rows:
        sampler.target.data, sampler.target.row_stride = <char*>buffer, panel.cols * step
        if not is_interleaved(output):
            sampler.target.channel_stride = plan.buffered_rows * sampler.target.row_stride
    cdef Block block
    cdef Rim rim
    cdef RowSpans spans
    cdef int row, lane, touch_start, touch_stop, start, stop, i, held = 0
    block.vectors = rim.count = 0
    block.ahead = Lookahead(0, NULL, NULL)
    for row in range(panel.rows):
        lane = row % LANES
        if lane == 0:
            solve_spans(&sampler, tracer, plan, limits, row, cols, &spans)
        touch_start, touch_stop = int_lane(&spans.touch_start, lane), int_lane(&spans.touch_stop, lane)
        start, stop = int_lane(&spans.start, lane), int_lane(&spans.stop, lane)
        at = held * sampler.target.row_stride if plan.buffered_rows else corner + row * output.row_stride

        # Eight rows get blanks of one length, so that the branches in memset are foreseen. The excess is overwritten.
        write_blank(&sampler, plan, at + cols.start * step, spans.never_blank.start - cols.start)
        write_blank(&sampler, plan, at + spans.never_blank.stop * step, cols.stop - spans.never_blank.stop)
        add_to_rim(&sampler, tracer, &rim, at, row, touch_start, start)
        add_to_rim(&sampler, tracer, &rim, at, row, stop, touch_stop)
        if start < stop:
            if block.vectors * LANES + stop - start > BLOCK_PIXELS and not flush_interior(&sampler, &block):
                return False
            if not locate_interior(&sampler, tracer, plan, &block, at, row, start, stop):
                return False
            if sampler.next_image:
                look_at_next_image(&block, &sampler, panel, row)
            elif below:
                look_below(&block, below, row)
            if below and panel.cols < output.width and not plan.buffered_rows:  # whole rows are in memory's order
                prefetch_row(output, at + TARGET_ROWS_AHEAD * output.row_stride + start * step, (stop - start) * step)
            if block.ahead.distance and not flush_interior(&sampler, &block):
                return False

        held += 1
        if plan.buffered_rows and (rim.count == 0 or held == plan.buffered_rows or row == panel.rows - 1):
            flush_rim(&sampler, tracer, &rim)
            if not flush_interior(&sampler, &block):
                return False
            for i in range(held):
                stream_row(&sampler.target, i, output, corner + (row + 1 - held + i) * output.row_stride, panel.cols)
            held = 0
    flush_rim(&sampler, tracer, &rim)
    return flush_interior(&sampler, &block)


cdef bint warp_by_spans(
    const Sampler* sampler, const SpanPlan* plan, const Tracer* tracer, const double* m, const Area* panel
) noexcept nogil:
    """Warp a panel, or return False if it must be done by the general path instead."""
    cdef Limits limits
    if not find_limits(sampler, tracer, plan, m, panel, &limits):
        return False
    cdef int left = 0, width = panel.cols if plan.buffered_rows else strip_width(&sampler.source, m)
    while left < panel.cols:
        if not warp_strip(sampler, plan, tracer, &limits, panel, Range(left, min(left + width, panel.cols))):
            return False
        left += width
    return True

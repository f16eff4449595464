# Where each row of a panel first touches the source, and where it is wholly inside it.
#
# Along a row, position = (start*depth + slope*column) / (depth + depth_slope*column), and an affine map's
# depth is 1. Multiplied by a positive depth, a limit on the position is linear in the column.
#
# Needs: types.pxi, maps.pxi, integers.pxi.

cdef struct SpanPlan:  # the same for every panel of a job
    bint is_usable
    int32_t first_row, last_row, last_col  # where an interior pixel's first tap may be
    Image blank  # one row of the output's layout, a panel wide; without data if it is all zero bytes
    bint prefetches
    Py_ssize_t buffered_rows  # if not 0, rows are made in a buffer and streamed past the cache

cdef struct Limit:  # is met at column (start - position)*depth*factor
    float position, factor
    bint opens  # whether the columns within it come after that one

cdef struct Limits:  # the low and high ones of x, then of y
    Limit[4] touch, interior

cdef struct RowSpans:  # of eight rows
    vi touch_start, touch_stop, start, stop
    Range never_blank  # the columns that all eight touch


cdef bint plan_spans(const Sampler* sampler, SpanPlan* plan) noexcept nogil:
    """Plan a job's spans, or return False if its image allows none."""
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


cdef double projective_error(const Sampler* sampler, const double* m, const Area* panel) noexcept nogil:
    """Bound the error as position_error does, magnified by the depth's cancellation and its change across the panel."""
    cdef double right = panel.col + panel.cols, bottom = panel.row + panel.rows
    cdef double least = min(m[6] * panel.col, m[6] * right) + min(m[7] * panel.row, m[7] * bottom) + m[8]
    cdef double gain = (fabs(m[6]) * right + fabs(m[7]) * bottom + fabs(m[8])) / least
    if not 1e-6 < least < 1e6:
        return INFINITY
    cdef double terms = (fabs(m[0]) + fabs(m[3])) * right + (fabs(m[1]) + fabs(m[4])) * bottom + fabs(m[2]) + fabs(m[5])
    return gain * (gain * (terms / least + sampler.source.width + sampler.source.height) / 1048576 + tie_margin(m))


cdef double position_error(
    const Sampler* sampler, const Tracer* tracer, const double* m, const Area* panel
) noexcept nogil:
    """Return a bound on how far float32 positions stray from a straight line: 16 roundings of the largest term."""
    cdef double across = fabs(tracer.left) + panel.cols, down = fabs(tracer.top) + panel.rows
    cdef double constants = fabs(m[2]) + fabs(m[5])
    if is_projective(tracer.formula):
        return projective_error(sampler, m, panel)
    if tracer.formula == OWN_AFFINE:
        constants = fabs((<const float*>&tracer.terms[2])[0]) + fabs((<const float*>&tracer.terms[5])[0])
    return ((fabs(m[0]) + fabs(m[3])) * across + (fabs(m[1]) + fabs(m[4])) * down + constants
            + sampler.source.width + sampler.source.height) / 1048576


cdef void limit_axis(Limit* limits, double low, double high, double slope, double depth_slope) noexcept nogil:
    cdef double position, rate
    cdef int side
    for side in range(2):
        position = high if side else low
        rate = slope - position * depth_slope
        rate = rate if fabs(rate) > 1e-20 else 1e-20
        limits[side] = Limit(<float>position, <float>(-1 / rate), (rate > 0) != side)


cdef inline bint fits_fixed_point(const Sampler* sampler, const Tracer* tracer, const double* m) noexcept nogil:
    """Tell whether a panel's positions fit 16.16.

    The origin is in the source, at the point nearest to the panel's first position.
    """
    cdef double reach = (fabs(m[0]) + fabs(m[3])) * <int>BLOCK_PIXELS + (fabs(m[1]) + fabs(m[4])) * <int>PANEL_ROWS
    return (max(sampler.source.width, sampler.source.height) < FIXED_REACH
            or (tracer.formula == OWN_AFFINE and reach < <int>FIXED_REACH))


cdef bint find_limits(
    const Sampler* sampler, const Tracer* tracer, const SpanPlan* plan, const double* m, const Area* panel,
    Limits* limits,
) noexcept nogil:
    """Find where a panel's rows meet the source. Return False if float32 positions are too rough for spans."""
    cdef double margin = position_error(sampler, tracer, m, panel)
    if not margin < 0.25:
        return False
    if sampler.in_integers:
        if not fits_fixed_point(sampler, tracer, m):
            return False
        margin += 1.0 / 65536
    cdef bint nearest = sampler.taps == NEAREST
    cdef double left = -tracer.origin_x, top = -tracer.origin_y, reach = (0.5 if nearest else 1) + margin
    cdef double before = (0.5 if nearest else 0) - margin, after = (0.5 if nearest else 1) - margin
    cdef double slope_x = m[0] + (left - 0.5) * m[6], slope_y = m[3] + (top - 0.5) * m[6]
    limit_axis(limits.touch, left - reach, left + sampler.source.width - 1 + reach, slope_x, m[6])
    limit_axis(limits.touch + 2, top - reach, top + sampler.source.height - 1 + reach, slope_y, m[6])
    limit_axis(limits.interior, left - before, left + plan.last_col + after, slope_x, m[6])
    limit_axis(limits.interior + 2, top + plan.first_row - before, top + plan.last_row + after, slope_y, m[6])
    return True


cdef inline void narrow_span(const Limit* limits, vf x, vf y, vf depth, vf* start, vf* stop) noexcept nogil:
    cdef vf column
    cdef int i
    for i in range(4):
        column = vf_sub(x if i < 2 else y, vf_splat(limits[i].position))
        column = vf_mul(vf_mul(column, depth), vf_splat(limits[i].factor))
        if limits[i].opens:
            start[0] = vf_max(start[0], column)
        else:
            stop[0] = vf_min(stop[0], column)


cdef inline void whole_columns(vf start, vf stop, vi lowest, vi highest, vi* first, vi* end) noexcept nogil:
    first[0] = vi_min(vi_max(vi_sub(vi_splat(0), vf_round(vf_floor(vf_clamp(vf_sub(vf_splat(0), start), -1e6, 0)))),
                             lowest), highest)
    end[0] = vi_min(vi_max(vi_add(vf_round(vf_floor(vf_clamp(stop, -1, 1e6))), vi_splat(1)), first[0]), highest)


cdef inline vm is_interior(
    const Sampler* sampler, const Tracer* tracer, const SpanPlan* plan, vi col, vf down
) noexcept nogil:
    cdef vf x, y
    find_position(tracer, vf_add(vf_from_int(col), vf_splat(tracer.left)), down, tracer.formula, &x, &y)
    if sampler.in_integers:
        x, y = on_fixed_grid(x), on_fixed_grid(y)
    if sampler.taps != NEAREST:
        x, y = vf_floor(x), vf_floor(y)
    return vm_and(vi_within(vi_add(vf_round(x), vi_splat(tracer.origin_x)), vi_splat(plan.last_col)),
                  vi_within(vi_add(vf_round(y), vi_splat(tracer.origin_y - plan.first_row)),
                            vi_splat(plan.last_row - plan.first_row)))


cdef void solve_spans(
    const Sampler* sampler, const Tracer* tracer, const SpanPlan* plan, const Limits* limits, int row, Range cols,
    RowSpans* spans,
) noexcept nogil:
    cdef vf down = vf_add(vf_lane_numbers(), vf_splat(tracer.top + row)), start = vf_splat(0)
    cdef vf stop = vf_splat(cols.stop)
    cdef vf depth = dot(vf_splat(tracer.left), down, tracer.terms + 6, OWN_PROJECTIVE), x, y
    find_position(tracer, vf_splat(tracer.left), down, tracer.formula, &x, &y)
    narrow_span(limits.touch, x, y, depth, &start, &stop)
    whole_columns(start, stop, vi_splat(cols.start), vi_splat(cols.stop), &spans.touch_start, &spans.touch_stop)
    narrow_span(limits.interior, x, y, depth, &start, &stop)
    whole_columns(start, stop, spans.touch_start, spans.touch_stop, &spans.start, &spans.stop)

    # Safety rests on this test, not on the margin: it uses the sampler's own arithmetic, and affine positions
    # are monotonic along a row, so if both ends are inside then all between them are. locate_span tests the others.
    cdef vm usable = vm_and(is_interior(sampler, tracer, plan, spans.start, down),
                            is_interior(sampler, tracer, plan, vi_sub(spans.stop, vi_splat(1)), down))
    usable = vm_and(usable, vi_greater(vi_sub(spans.stop, spans.start), vi_splat(LANES - 1)))
    spans.stop = vi_select(usable, spans.stop, spans.start)

    cdef int lane
    for lane in range(LANES):
        cols = Range(max(cols.start, int_lane(&spans.touch_start, lane)),
                     min(cols.stop, int_lane(&spans.touch_stop, lane)))
    spans.never_blank = Range(cols.start, max(cols.start, cols.stop))

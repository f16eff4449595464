# Bilinear from the stage, a patch at a time, while what comes next is prefetched. The arithmetic is `blend`'s.
#
# Needs: regions.pxi, staging.pxi, taps.pxi, bilinear.pxi.

cdef enum:
    SOURCE_LEAD = 32  # rows by which prefetching should lead staging

cdef struct Located:  # a patch, as two vectors to a row
    vi[2 * PATCH] offset
    vf[2 * PATCH] fraction_x  # negated in our own arithmetic
    vf[2 * PATCH] fraction_y

cdef struct Stretch:  # of addresses
    uintptr_t start, stop

cdef struct Fetches:  # what each row of a patch prefetches, in all three planes
    Stretch source  # taken in memory's order, which sets the hardware's own prefetcher going
    int source_lines
    const char* target
    Py_ssize_t target_step


cdef Stretch next_source_row(const Image* source, Region* region) noexcept nogil:
    """Return the next row to stage, on into the upcoming region. It is empty when there is no more."""
    cdef Range cols
    cdef Py_ssize_t row
    cdef const char* line
    while region != NULL:
        if region.fetched_rows == region.strip_count * STRIP_ROWS:
            region = region.upcoming
            continue
        row, cols = region.top + region.fetched_rows, region.strips[region.fetched_rows // STRIP_ROWS]
        cols = Range(max(cols.start, 0), min(cols.stop, <int32_t>source.width))
        region.fetched_rows += 1
        if 0 <= row < source.height and cols.start < cols.stop:
            line = region.source + row * source.row_stride
            return Stretch(<uintptr_t>(line + 4 * cols.start) // CACHE_LINE * CACHE_LINE,
                           <uintptr_t>(line + 4 * cols.stop))
    return Stretch(0, 0)


cdef inline void fetch_planes(const char* start, Py_ssize_t plane_stride) noexcept nogil:
    cdef int c
    for c in range(3):
        prefetch_far(start, c * plane_stride)


cdef inline void fetch_lines(Fetches* fetches, const Sampler* sampler, Region* region) noexcept nogil:
    cdef int _
    for _ in range(fetches.source_lines):
        if unlikely(fetches.source.start >= fetches.source.stop):
            fetches.source = next_source_row(&sampler.source, region)
            if fetches.source.stop == 0:
                fetches.source_lines = 0
                break
        fetch_planes(<char*>fetches.source.start, sampler.source.channel_stride)
        fetches.source.start += CACHE_LINE
    fetch_planes(fetches.target, sampler.target.channel_stride)
    fetches.target = displaced(fetches.target, fetches.target_step)


cdef inline void locate_patch(
    const Region* region, const Patch* patch, Located* located, Formula formula
) noexcept nogil:
    """Find the offsets and fractions of a patch. Offsets are exact in float32, as multiples of 16 below 2**28."""
    cdef Tracer tracer = region.tracers[patch.row // PANEL_ROWS]
    cdef vf across = vf_add(vf_lane_numbers(), vf_splat(tracer.left + patch.col))
    cdef vf down = vf_splat(tracer.top + patch.row % PANEL_ROWS), x, y, whole_x, whole_y
    cdef vf column_bytes = vf_splat(region.window * STAGED_PIXEL)
    cdef vf base = vf_splat(
        ((tracer.origin_x - region.left) * region.window + (tracer.origin_y - region.top)) * STAGED_PIXEL)
    cdef Py_ssize_t row, half, v
    for row in range(patch.rows):
        for half in range(2):
            v = 2 * row + half
            find_position(&tracer, vf_add(across, vf_splat(half * LANES)), down, formula, &x, &y)
            whole_x, whole_y = vf_floor(x), vf_floor(y)
            located.fraction_x[v] = vf_sub(whole_x, x) if formula == OWN_AFFINE else vf_sub(x, whole_x)
            located.fraction_y[v] = vf_sub(y, whole_y)
            located.offset[v] = vf_round(vf_fma(whole_x, column_bytes, vf_fma(whole_y, vf_splat(STAGED_PIXEL), base)))
        down = vf_add(down, vf_splat(1))


cdef inline void blend_across(
    const char* west, const char* east, const int32_t* offsets, const float* minus_fractions, vf* channels
) noexcept nogil:
    """Blend four pixels across, each with the one below. With both signs turned, a lerp needs one end in a register."""
    cdef vf start
    cdef int lane
    for lane in range(4):
        start = vf_load(west + offsets[lane])
        channels[lane] = vf_fma(vf_sub(start, vf_load(east + offsets[lane])), vf_splat(minus_fractions[lane]), start)
    vf_transpose_quads(channels)


cdef inline void sample_own(
    const char* west, const char* east, const Located* located, Py_ssize_t v, vf* values
) noexcept nogil:
    cdef const int32_t* offsets = <const int32_t*>&located.offset[v]
    cdef const float* minus_fractions = <const float*>&located.fraction_x[v]
    cdef vf[4] first, second
    cdef int c
    blend_across(west, east, offsets, minus_fractions, first)
    blend_across(west, east, offsets + 4, minus_fractions + 4, second)
    for c in range(3):
        values[c] = vf_lerp(vf_low_quads(first[c], second[c]), vf_high_quads(first[c], second[c]),
                            located.fraction_y[v])


cdef inline void sample_stock(
    const char* west, const char* east, const Located* located, Py_ssize_t v, vf* values, Blending blending
) noexcept nogil:
    """Sample a vector with torch's weights. The fourth value is the coverage."""
    cdef const int32_t* offsets = <const int32_t*>&located.offset[v]
    cdef vf fx = located.fraction_x[v], fy = located.fraction_y[v]
    cdef vf left = vf_sub(vf_splat(1), fx), top = vf_sub(vf_splat(1), fy)
    cdef vf nw = vf_mul(top, left), ne = vf_mul(top, fx), sw = vf_mul(fy, left), se = vf_mul(fy, fx), total
    cdef Py_ssize_t low, high
    cdef int c
    for c in range(4):  # pixels c and c + 4
        low, high = offsets[c], offsets[c + 4]
        total = first_two_taps(vf_load_quads(west + low, west + high), vf_spread(nw, c),
                               vf_load_quads(east + low, east + high), vf_spread(ne, c), blending)
        low, high = low + STAGED_PIXEL, high + STAGED_PIXEL
        total = add_tap(vf_load_quads(west + low, west + high), vf_spread(sw, c), total, blending)
        values[c] = add_tap(vf_load_quads(east + low, east + high), vf_spread(se, c), total, blending)
    vf_transpose_quads(values)


cdef inline bint sample_patch(
    const char* stage, const Sampler* sampler, Region* region, const Patch* patch, Fetches* shared, Blending blending
) noexcept nogil:
    """Sample and store a patch. Return False if our own arithmetic met a value that is not finite."""
    cdef Py_ssize_t row_stride = sampler.target.row_stride, plane_stride = sampler.target.channel_stride, row, half
    cdef char* target = region.target + patch.row * row_stride + 4 * patch.col
    cdef const char* east = advanced(stage, region.window * STAGED_PIXEL)
    cdef Fetches fetches = shared[0]
    cdef Located located
    cdef vf[GROUP] values, fill
    cdef vf total = vf_splat(0)
    cdef bint stock = blending != DIFFERENCES
    cdef int c
    locate_patch(region, patch, &located, sampler.positions & (FUSED_GRID | FUSED_SCALING) | TORCH_GRID if stock else 0)
    if stock:
        load_fill(sampler, 0, fill)
    for row in range(patch.rows):
        fetch_lines(&fetches, sampler, region)
        for half in range(2):
            if stock:
                sample_stock(stage, east, &located, 2 * row + half, values, blending)
                if sampler.filling != ZERO_TAPS:
                    for c in range(3):
                        values[c] = stock_fill(values[c], values[3], fill[c], sampler.filling)
            else:
                sample_own(stage, east, &located, 2 * row + half, values)
                total = vf_add(total, vf_add(vf_add(values[0], values[1]), values[2]))
            for c in range(3):
                vf_store(target + c * plane_stride + half * sizeof(vf), values[c])
        target = advanced(target, row_stride)
    shared[0] = fetches
    return vm_all(vf_is_finite(total))


cdef inline void blank_patch(
    const Sampler* sampler, Region* region, const Patch* patch, Fetches* fetches, const vf* blank
) noexcept nogil:
    cdef char* target
    cdef Py_ssize_t row, c
    for row in range(patch.row, patch.row + patch.rows):
        fetch_lines(fetches, sampler, region)
        for c in range(3):
            target = region.target + c * sampler.target.channel_stride + row * sampler.target.row_stride + 4 * patch.col
            vf_store(target, blank[c])
            vf_store(target + sizeof(vf), blank[c])


cdef bint warp_region(char* stage, const Sampler* sampler, Region* region, bint prefetches_source) noexcept nogil:
    """Warp a planned region. Return False if a sample was not finite, which only the general path can mend."""
    cdef float[4] outside = [0, 0, 0, 0]
    cdef vf[GROUP] blank
    cdef int i, staged = 0, lead
    load_blank(sampler, 0, blank)
    if sampler.filling == FILL_TAPS:
        for i in range(3):
            outside[i] = <float>fill_value(sampler.fill, i)
    cdef vf fill = vf_load_quads(outside, outside)

    # Patches are written out of order. Where the upcoming region is whole rows, it is fetched in order instead.
    cdef bint in_order = region.upcoming != NULL and region.area.cols == sampler.target.width
    cdef Fetches fetches = Fetches(Stretch(0, 0), 0, NULL, sampler.target.row_stride)
    if in_order:
        fetches.target, fetches.target_step = region.upcoming.target, CACHE_LINE
    cdef const Patch* patch
    for i in range(region.patch_count):
        patch = &region.patches[i]
        while staged < patch.strips:
            stage_strip(stage, region, &sampler.source, staged, &fill)
            staged += 1
        if prefetches_source:
            region.fetched_rows = max(region.fetched_rows, staged * STRIP_ROWS)
            lead = region.fetched_rows - staged * STRIP_ROWS
            lead += 0 if region.upcoming == NULL else region.upcoming.fetched_rows
            fetches.source_lines = (lead < SOURCE_LEAD) + (lead < 2 * SOURCE_LEAD)
        if not in_order and i + 1 < region.patch_count:
            fetches.target = region.target + patch[1].row * sampler.target.row_stride + 4 * patch[1].col
        if patch.strips == 0:
            blank_patch(sampler, region, patch, &fetches, blank)
        elif sampler.blending == FUSED_WEIGHTS:
            sample_patch(stage, sampler, region, patch, &fetches, FUSED_WEIGHTS)
        elif sampler.blending == WEIGHTS:
            sample_patch(stage, sampler, region, patch, &fetches, WEIGHTS)
        elif not sample_patch(stage, sampler, region, patch, &fetches, DIFFERENCES):
            return False
    return True

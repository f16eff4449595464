# The general samplers, which fetch one tap at a time. They serve any position, border and strides.
#
# Needs: types.pxi, integers.pxi.

cdef struct AxisTaps:
    vi[4] index  # always inside the image
    vm[4] valid  # clear where the tap takes the fill
    vf fraction

cdef double CUBIC_SHARPNESS = -0.75  # as in OpenCV and torch


cdef inline vi vi_modulo(vi index, int32_t period) noexcept nogil:
    """Take indices modulo a period, exactly: the second round removes the error of the first one's float32 quotient."""
    cdef vf inverse = vf_splat(<float>(1.0 / period))
    cdef int _
    for _ in range(2):
        index = vi_sub(index, vi_mul(vf_round(vf_mul(vf_from_int(index), inverse)), vi_splat(period)))
    return vi_add(index, vi_keep(vi_greater(vi_splat(0), index), vi_splat(period)))


cdef inline vi fold(vi index, int32_t size, Border border) noexcept nogil:
    """Bring indices into the image. For size 3:

    index       -3 -2 -1 | 0 1 2 | 3 4 5
    replicate    0  0  0 | 0 1 2 | 2 2 2
    reflect      2  1  0 | 0 1 2 | 2 1 0
    wrap         0  1  2 | 0 1 2 | 0 1 2
    """
    if border == BORDER_WRAP:
        index = vi_modulo(index, size)
    elif border == BORDER_REFLECT:
        index = vi_modulo(index, 2 * size)
        index = vi_min(index, vi_sub(vi_splat(2 * size - 1), index))
    return vi_min(vi_max(index, vi_splat(0)), vi_splat(size - 1))


cdef inline void find_taps(
    const Sampler* sampler, vf position, int32_t origin, Py_ssize_t size, int taps, AxisTaps* axis
) noexcept nogil:
    cdef bint own = sampler.positions == OWN_POSITIONS
    cdef vm finite = vf_is_finite(position)
    cdef vi first, index
    cdef vf whole = vf_floor(position)
    cdef int t
    axis.fraction = vf_sub(position, whole)
    if own:
        axis.fraction = vf_keep(finite, axis.fraction)
    first = vf_round(vf_clamp(position if taps == NEAREST else whole, -1e9, 1e9))
    for t in range(taps):
        index = vi_add(first, vi_splat(origin + t - (taps == BICUBIC)))
        axis.index[t] = fold(index, <int32_t>size, sampler.border)
        axis.valid[t] = vi_within(index, vi_splat(<int32_t>size - 1)) if sampler.border == BORDER_CONSTANT else finite


cdef inline void find_both_taps(
    const Sampler* sampler, const Block* block, int v, int taps, AxisTaps* cols, AxisTaps* rows
) noexcept nogil:
    find_taps(sampler, block.x[v], block.origin_x, sampler.source.width, taps, cols)
    find_taps(sampler, block.y[v], block.origin_y, sampler.source.height, taps, rows)


cdef inline vi gather_near_end(const char* base, vi offset, int32_t last_word) noexcept nogil:
    """Gather small elements. A load that would pass the end starts earlier and is shifted into place."""
    cdef vi start = vi_min(offset, vi_splat(last_word))
    return vi_shift_right_each(vi_gather(base, <const int32_t*>&start), vi_shift_left(vi_sub(offset, start), 3))


cdef vi fetch_by_lane(const Image* source, Py_ssize_t channel, const vi* row, const vi* col) noexcept nogil:
    cdef int32_t[LANES] words
    cdef const char* element
    cdef int lane
    for lane in range(LANES):
        element = pixel_address(source, channel, int_lane(row, lane), int_lane(col, lane))
        words[lane] = <uint8_t>element[0] if source.itemsize == 1 else load_word(element)
    return vi_load(words)


cdef inline void fetch(
    const Sampler* sampler, Py_ssize_t channel, int count, const vi* row, const vi* col, vf* values
) noexcept nogil:
    """Load one tap of `count` uint8 or float32 channels."""
    cdef const Image* source = &sampler.source
    cdef const char* plane = pixel_address(source, channel, 0, 0)
    cdef vi offset = byte_offsets(source, row[0], col[0]), words
    cdef int c
    if sampler.packed_bytes:
        words = gather_near_end(plane, offset, sampler.last_word)
        for c in range(GROUP):
            values[c] = vf_from_int(vi_byte(words, c))
        return
    for c in range(count):
        if not sampler.gathers:
            words = fetch_by_lane(source, channel + c, row, col)
        elif source.itemsize == 1:
            words = gather_near_end(plane + c * source.channel_stride, offset, sampler.last_word)
        else:
            words = vi_gather(plane + c * source.channel_stride, <const int32_t*>&offset)
        values[c] = vf_from_int(vi_byte(words, 0)) if source.itemsize == 1 else vf_from_bits(words)


cdef inline vf add_tap(vf tap, vf weight, vf total, Blending blending) noexcept nogil:
    return vf_fma(tap, weight, total) if blending == FUSED_WEIGHTS else vf_add(vf_mul(tap, weight), total)


cdef inline vf first_two_taps(vf west, vf west_weight, vf east, vf east_weight, Blending blending) noexcept nogil:
    """Weigh and add the two upper taps. torch's Arm build fuses the other product."""
    if LIBRARIES_FUSE:
        return add_tap(west, west_weight, vf_mul(east, east_weight), blending)
    return add_tap(east, east_weight, vf_mul(west, west_weight), blending)


cdef inline vf blend(vf nw, vf ne, vf sw, vf se, vf fx, vf fy, Blending blending) noexcept nogil:
    if blending == DIFFERENCES:
        return vf_lerp(vf_lerp(nw, ne, fx), vf_lerp(sw, se, fx), fy)
    cdef vf left = vf_sub(vf_splat(1), fx), top = vf_sub(vf_splat(1), fy)
    cdef vf total = first_two_taps(nw, vf_mul(top, left), ne, vf_mul(top, fx), blending)
    return add_tap(se, vf_mul(fy, fx), add_tap(sw, vf_mul(fy, left), total, blending), blending)


cdef inline vf stock_fill(vf sample, vf coverage, vf fill, Filling filling) noexcept nogil:
    """Mix in the fill. torchvision weighs a sample by its coverage a second time, which draws a dark rim."""
    if filling == COVERAGE_V1:
        return vf_add(vf_mul(sample, coverage), vf_mul(vf_sub(vf_splat(1), coverage), fill))
    if filling == COVERAGE_V2:
        return vf_add(vf_mul(vf_sub(sample, fill), coverage), fill)
    return sample


cdef inline void cubic_weights(vf t, vf* weights) noexcept nogil:
    """Find the weights of taps 0, 2 and 3. Tap 1 takes the rest, so the four sum to exactly 1."""
    cdef vf a = vf_splat(<float>CUBIC_SHARPNESS), u = vf_sub(vf_splat(1), t)
    cdef vf both = vf_mul(a, vf_mul(t, u))
    weights[0] = vf_mul(both, u)
    weights[2] = vf_mul(both, t)
    weights[1] = vf_sub(vf_mul(vf_mul(t, t), vf_fma(vf_splat(2), u, vf_splat(1))), weights[0])


cdef inline vf cubic(const vf* taps, int step, const vf* weights) noexcept nogil:
    cdef vf centre = taps[step]
    cdef vf total = vf_fma(vf_sub(taps[0], centre), weights[0], centre)
    total = vf_fma(vf_sub(taps[2 * step], centre), weights[1], total)
    return vf_fma(vf_sub(taps[3 * step], centre), weights[2], total)


cdef inline void sample_edges(
    const Sampler* sampler, Block* block, Py_ssize_t channel, int count, const vf* fill, int taps
) noexcept nogil:
    cdef Blending blending = sampler.blending
    cdef AxisTaps cols, rows
    cdef vf[16][GROUP] tap
    cdef vf[4] covered, line, outside
    cdef vf[3] across, down
    cdef vf coverage, sample
    cdef Weights weights
    cdef vm valid
    cdef int i, v, j, k, c
    for c in range(GROUP):
        outside[c] = fill[c] if sampler.filling == FILL_TAPS else vf_splat(0)
    for i in range(block.edge_count):
        v = block.edge[i]
        find_both_taps(sampler, block, v, taps, &cols, &rows)
        for j in range(taps):
            for k in range(taps):
                fetch(sampler, channel, count, &rows.index[j], &cols.index[k], tap[j * taps + k])
                valid = vm_and(rows.valid[j], cols.valid[k])
                if taps == BILINEAR:
                    covered[j * 2 + k] = vf_keep(valid, vf_splat(1))
                for c in range(count):
                    tap[j * taps + k][c] = vf_select(valid, tap[j * taps + k][c], outside[c])

        if taps == NEAREST:
            for c in range(count):
                block.samples[v][c] = tap[0][c]
        elif taps == BILINEAR and sampler.in_integers:
            weights = weights_of_fractions(cols.fraction, rows.fraction)
            for c in range(count):
                block.samples[v][c] = sample_of(
                    sampler, weighed_floats(tap[0][c], tap[1][c], tap[2][c], tap[3][c], weights))
        elif taps == BILINEAR:
            coverage = blend(covered[0], covered[1], covered[2], covered[3], cols.fraction, rows.fraction, blending)
            for c in range(count):
                sample = blend(tap[0][c], tap[1][c], tap[2][c], tap[3][c], cols.fraction, rows.fraction, blending)
                block.samples[v][c] = stock_fill(sample, coverage, fill[c], sampler.filling)
        else:
            cubic_weights(cols.fraction, across)
            cubic_weights(rows.fraction, down)
            for c in range(count):
                for j in range(4):
                    line[j] = cubic(<vf*>tap + (4 * j * GROUP + c), GROUP, across)
                sample = cubic(line, 1, down)
                block.samples[v][c] = vf_clamp(sample, 0, 255) if sampler.source.itemsize == 1 else sample


cdef inline void precise_weights(const AxisTaps* axis, int lane, int taps, double* weights) noexcept nogil:
    cdef double t = (<const float*>&axis.fraction)[lane], u = 1 - t
    if taps == NEAREST:
        weights[0] = 1
    elif taps == BILINEAR:
        weights[0], weights[1] = u, t
    else:
        weights[0], weights[3] = CUBIC_SHARPNESS * t * u * u, CUBIC_SHARPNESS * t * t * u
        weights[1], weights[2] = u * u * (2 * t + 1) - weights[3], t * t * (2 * u + 1) - weights[0]


cdef double sample_precisely(
    const Sampler* sampler, Py_ssize_t channel, const AxisTaps* cols, const AxisTaps* rows, int lane
) noexcept nogil:
    """Compute one sample of a float image, in doubles. A tap of weight 0 adds nothing, not even a NaN."""
    cdef double[4] across, down
    cdef double value, first = 0, total = 0
    cdef float narrow
    cdef bint flat = True, started = False
    cdef const char* element
    cdef int j, k
    precise_weights(cols, lane, sampler.taps, across)
    precise_weights(rows, lane, sampler.taps, down)
    for j in range(<int>sampler.taps):
        for k in range(<int>sampler.taps):
            if down[j] == 0 or across[k] == 0:
                continue
            element = pixel_address(
                &sampler.source, channel, int_lane(&rows.index[j], lane), int_lane(&cols.index[k], lane))
            if not (vm_lane(&rows.valid[j], lane) and vm_lane(&cols.valid[k], lane)):
                value = fill_value(sampler.fill, channel)
            elif sampler.source.itemsize == 8:
                memcpy(&value, element, 8)
            else:
                memcpy(&narrow, element, 4)
                value = narrow
            if not started:
                first, started = value, True
            flat = flat and value == first
            total += down[j] * across[k] * value
    return first if flat else total


cdef void mend_non_finite(
    const Sampler* sampler, Block* block, Py_ssize_t channel, const uint8_t* vectors, int vector_count
) noexcept nogil:
    """Redo the samples that met a NaN or an infinity, which differences spread too far."""
    cdef AxisTaps cols, rows
    cdef vf total
    cdef int i, v, c, lane, finite, count = group_size(&sampler.source, channel)
    for i in range(vector_count):
        v = vectors[i]
        total = block.samples[v][0]
        for c in range(1, count):
            total = vf_add(total, block.samples[v][c])
        if vm_all(vf_is_finite(total)):
            continue
        find_both_taps(sampler, block, v, sampler.taps, &cols, &rows)
        for c in range(count):
            finite = vm_bits(vf_is_finite(block.samples[v][c]))
            for lane in range(LANES):
                if not finite >> lane & 1:
                    (<float*>&block.samples[v][c])[lane] = <float>sample_precisely(
                        sampler, channel + c, &cols, &rows, lane)


cdef void warp_by_lane(const Sampler* sampler, const Block* block) noexcept nogil:
    """Write a block a pixel at a time: interpolate float64, or copy where gathers cannot."""
    cdef const Image* source = &sampler.source
    cdef AxisTaps cols, rows
    cdef char* element
    cdef Py_ssize_t channel
    cdef int v, lane, size = source.itemsize
    for v in range(block.vectors):
        find_both_taps(sampler, block, v, sampler.taps, &cols, &rows)
        for channel in range(source.channels):
            for lane in range(block.lanes[v]):
                element = pixel_address(&sampler.target, channel, 0, lane) + block.target[v]
                if not sampler.copies:
                    (<double*>element)[0] = sample_precisely(sampler, channel, &cols, &rows, lane)
                elif vm_lane(rows.valid, lane) and vm_lane(cols.valid, lane):
                    memcpy(element,
                           pixel_address(source, channel, int_lane(rows.index, lane), int_lane(cols.index, lane)), size)
                else:
                    memcpy(element, sampler.fill + channel * size, size)

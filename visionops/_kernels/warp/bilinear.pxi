# Bilinear in the interior, where one load holds both horizontal taps and none needs a test.
#
# Needs: types.pxi, integers.pxi, taps.pxi, store.pxi.

cdef Layout choose_layout(const Sampler* sampler) noexcept nogil:
    cdef const Image* source = &sampler.source
    if sampler.taps != BILINEAR or source.itemsize == 8 or not sampler.gathers or min(source.height, source.width) < 2:
        return NO_WIDE_LOADS
    if source.col_stride == source.itemsize:
        return BYTE_PLANES if source.itemsize == 1 else FLOAT_PLANES
    if sampler.packed_bytes and source.col_stride == 3 and source.channels <= 3:
        return BYTE_PIXELS_3
    if sampler.packed_bytes and source.col_stride == 4:
        return BYTE_PIXELS_4
    if source.itemsize == 4 and source.channel_stride == 4 and source.channels >= 3:
        return FLOAT_PIXELS
    return NO_WIDE_LOADS


cdef int32_t last_inside_offset(const Sampler* sampler) noexcept nogil:
    """Return the highest offset of a north-west tap whose wide loads all stay inside the image."""
    cdef const Image* source = &sampler.source
    cdef Py_ssize_t past_word = 0  # how far the last load ends beyond a 4-byte one
    if sampler.layout == FLOAT_PIXELS:
        past_word = max(source.col_stride, 0) + 4 * (-source.channels & (GROUP - 1))
    elif sampler.layout != BYTE_PLANES:
        past_word = 4
    return <int32_t>(sampler.last_word - max(source.row_stride, 0) - past_word)


cdef inline void fix_positions(const Sampler* sampler, Block* block) noexcept nogil:
    cdef int v
    if sampler.in_integers:
        for v in range(block.vectors):
            block.x[v], block.y[v] = on_fixed_grid(block.x[v]), on_fixed_grid(block.y[v])


cdef void sort_vectors(const Sampler* sampler, Block* block) noexcept nogil:
    """List each vector as inside, edge or outside, by the very indices that the samplers will use."""
    cdef Image source = sampler.source
    cdef int32_t width = <int32_t>source.width, height = <int32_t>source.height
    cdef vi origin_x = vi_splat(block.origin_x), origin_y = vi_splat(block.origin_y)
    cdef vi col, row, offset
    cdef vm mask
    cdef vf whole_x, whole_y
    cdef uint8_t[BLOCK_VECTORS] others, hits
    cdef int v, i, hit, vectors = block.vectors, inside = 0, other = 0, edge = 0, outside = 0
    cdef int32_t last_offset = last_inside_offset(sampler)
    cdef Weights weights
    fix_positions(sampler, block)
    if sampler.layout == NO_WIDE_LOADS:
        other = block.vectors
        for v in range(other):
            others[v] = <uint8_t>v
    else:
        for v in range(vectors):
            whole_x, whole_y = vf_floor(block.x[v]), vf_floor(block.y[v])
            block.fraction_x[v] = vf_sub(block.x[v], whole_x)
            block.fraction_y[v] = vf_sub(block.y[v], whole_y)
            if sampler.in_integers:
                weights = weights_of_fractions(block.fraction_x[v], block.fraction_y[v])
                block.fraction_x[v], block.fraction_y[v] = vf_from_bits(weights.top), vf_from_bits(weights.bottom)
            col, row = vi_add(vf_round(whole_x), origin_x), vi_add(vf_round(whole_y), origin_y)
            offset = byte_offsets(&source, row, col)
            block.offset[v] = offset
            mask = vm_and(vi_within(col, vi_splat(width - 2)), vi_within(row, vi_splat(height - 2)))
            hits[v] = <uint8_t>vm_bits(vm_and(mask, vi_greater(vi_splat(last_offset + 1), offset)))
        for v in range(vectors):
            hit = hits[v] == (1 << LANES) - 1
            block.inside[inside] = others[v - inside] = <uint8_t>v
            inside += hit
        other = vectors - inside

    # A position more than `reach` pixels before the image, or past its end, touches nothing.
    cdef int32_t reach = sampler.taps // 2, span = sampler.taps - 2
    cdef bint stock = sampler.positions != OWN_POSITIONS, constant = sampler.border == BORDER_CONSTANT
    for i in range(other):
        v = others[i]
        col = vi_add(vf_round(vf_floor(block.x[v])), vi_splat(block.origin_x + reach))
        row = vi_add(vf_round(vf_floor(block.y[v])), vi_splat(block.origin_y + reach))
        hit = vm_bits(vm_and(vi_within(col, vi_splat(width + span)), vi_within(row, vi_splat(height + span))))
        if stock:  # torchvision turns a position that is not finite into NaN, not into the fill
            hit |= not vm_all(vf_is_finite(vf_add(block.x[v], block.y[v])))
        hit = hit != 0 or not constant
        block.edge[edge] = block.outside[outside] = <uint8_t>v
        edge += hit
        outside += 1 - hit
    block.inside_count, block.edge_count, block.outside_count = inside, edge, outside


cdef inline void load_fill(const Sampler* sampler, Py_ssize_t channel, vf* fill) noexcept nogil:
    cdef int c
    for c in range(GROUP):
        fill[c] = vf_splat(<float>fill_value(sampler.fill, channel + c) if channel + c < sampler.source.channels else 0)


cdef inline void load_blank(const Sampler* sampler, Py_ssize_t channel, vf* blank) noexcept nogil:
    """Return what a pixel wholly outside the source becomes."""
    cdef int c
    load_fill(sampler, channel, blank)
    if sampler.filling != FILL_TAPS:
        for c in range(GROUP):
            blank[c] = stock_fill(vf_splat(0), vf_splat(0), blank[c], sampler.filling)


cdef inline vf pair_byte(vi first, vi second, int k) noexcept nogil:
    return vf_from_int(vi_byte(first, k) if k < 4 else vi_byte(second, k - 4))


cdef inline bint sample_inside(
    const Sampler* sampler, Block* block, Py_ssize_t channel, int count, Layout layout, Route route,
    Blending blending,
) noexcept nogil:
    """Sample vectors whose taps are all inside. Return False if our own arithmetic met a value that is not finite."""
    cdef const char* top = pixel_address(&sampler.source, channel, 0, 0)
    cdef const char* bottom = top + sampler.source.row_stride
    cdef char* output = pixel_address(&sampler.target, channel, 0, 0)
    cdef Py_ssize_t col_stride = sampler.source.col_stride, target_stride = sampler.target.channel_stride
    cdef Py_ssize_t plane_stride = sampler.source.channel_stride, row_stride = sampler.source.row_stride
    cdef const char* top_right = advanced(top, col_stride if layout == FLOAT_PIXELS else 0)
    cdef const char* bottom_right = advanced(top_right, row_stride)
    cdef const char* plane
    cdef bint planar = layout == BYTE_PLANES or layout == FLOAT_PLANES
    cdef Filling filling = FILL_TAPS if blending == DIFFERENCES else sampler.filling
    cdef int c, step = 3 if layout == BYTE_PIXELS_3 else 4, itemsize = 4 if layout >= FLOAT_PLANES else 1
    cdef const int32_t* offsets
    cdef Py_ssize_t i, v, low, high, at
    cdef vf fx, fy, coverage, one = vf_splat(1), total = vf_splat(0)
    cdef vi nw, ne, sw, se
    cdef vf[GROUP] fill, values
    load_fill(sampler, channel, fill)
    for i in range(block.inside_count if route == LIST_TO_SAMPLES else block.vectors):
        v = block.inside[i] if route == LIST_TO_SAMPLES else i
        offsets, at = <const int32_t*>&block.offset[v], 0 if route <= ALL_TO_SAMPLES else block.target[v]
        fx, fy = block.fraction_x[v], block.fraction_y[v]
        if route != LIST_TO_SAMPLES and unlikely(block.ahead.distance):
            prefetch_ahead(&block.ahead, v, top, plane_stride, count if planar else 1, layout == FLOAT_PIXELS)

        if planar:
            plane = top
            for c in range(count):
                if c:
                    plane = advanced(plane, plane_stride)
                if layout == BYTE_PLANES:
                    nw, sw = vi_gather(plane, offsets), vi_gather(advanced(plane, row_stride), offsets)
                    values[c] = blend(pair_byte(nw, nw, 0), pair_byte(nw, nw, 1),
                                      pair_byte(sw, sw, 0), pair_byte(sw, sw, 1), fx, fy, blending)
                else:
                    vi_gather_pairs(plane, offsets, &nw, &ne)
                    vi_gather_pairs(advanced(plane, row_stride), offsets, &sw, &se)
                    values[c] = blend(vf_from_bits(nw), vf_from_bits(ne), vf_from_bits(sw), vf_from_bits(se),
                                      fx, fy, blending)
        elif layout == FLOAT_PIXELS:
            for c in range(4):  # blend pixels c and c + 4 as they lie, then transpose only the results
                low, high = offsets[c], offsets[c + 4]
                values[c] = blend(vf_load_quads(top + low, top + high),
                                  vf_load_quads(top_right + low, top_right + high),
                                  vf_load_quads(bottom + low, bottom + high),
                                  vf_load_quads(bottom_right + low, bottom_right + high),
                                  vf_spread(fx, c), vf_spread(fy, c), blending)
            vf_transpose_quads(values)
        else:
            vi_gather_pairs(top, offsets, &nw, &ne)
            vi_gather_pairs(bottom, offsets, &sw, &se)
            for c in range(count):
                values[c] = blend(pair_byte(nw, ne, c), pair_byte(nw, ne, c + step),
                                  pair_byte(sw, se, c), pair_byte(sw, se, c + step), fx, fy, blending)

        if filling >= COVERAGE_V1:
            coverage = blend(one, one, one, one, fx, fy, blending)
            for c in range(count):
                values[c] = stock_fill(values[c], coverage, fill[c], filling)
        if itemsize == 4 and blending == DIFFERENCES:
            total = vf_add(total, values[0] if count == 1 else vf_add(vf_add(values[0], values[1]), values[2]))
            if count == 4:
                total = vf_add(total, values[3])

        if route == ALL_TO_PIXELS:
            store_vector(output + at, values, 3, itemsize)
        else:
            for c in range(count):
                if route == ALL_TO_PLANES:
                    store_vector(output + at + c * target_stride, &values[c], 1, itemsize)
                else:
                    block.samples[v][channel % GROUP + c] = values[c]
    return vm_all(vf_is_finite(total))


cdef inline bint sample_layout(
    const Sampler* sampler, Block* block, Py_ssize_t channel, Route route, Blending blending
) noexcept nogil:
    """Sample by the loop for the source's layout.

    Routes straight to the output are only for planes, and for pixels of exactly 3 channels, or 4 in integers.
    """
    cdef Layout layout = sampler.layout
    cdef bint sound = True
    cdef int c
    if QUICK_QUADS and blending == DIFFERENCES and layout < FLOAT_PLANES:
        sample_byte_layout(sampler, block, channel, route)
        return True
    if layout == BYTE_PIXELS_3:
        return sample_inside(sampler, block, channel, 3, BYTE_PIXELS_3, route, blending)
    if layout == FLOAT_PIXELS:
        return sample_inside(
            sampler, block, channel, 4 if route <= ALL_TO_SAMPLES else 3, FLOAT_PIXELS, route, blending)
    if layout == BYTE_PIXELS_4 and route <= ALL_TO_SAMPLES:
        return sample_inside(sampler, block, channel, 4, BYTE_PIXELS_4, route, blending)
    if route == ALL_TO_PLANES and sampler.source.channels == 3:  # one read of the offsets serves all three
        if layout == BYTE_PLANES:
            return sample_inside(sampler, block, channel, 3, BYTE_PLANES, route, blending)
        return sample_inside(sampler, block, channel, 3, FLOAT_PLANES, route, blending)
    if route != ALL_TO_PIXELS:
        for c in range(group_size(&sampler.source, channel)):
            if layout == BYTE_PLANES:
                sample_inside(sampler, block, channel + c, 1, BYTE_PLANES, route, blending)
            elif layout == FLOAT_PLANES:
                sound &= sample_inside(sampler, block, channel + c, 1, FLOAT_PLANES, route, blending)
    return sound


cdef inline bint sample_route(const Sampler* sampler, Block* block, Py_ssize_t channel, Route route) noexcept nogil:
    if sampler.blending == DIFFERENCES:
        return sample_layout(sampler, block, channel, route, DIFFERENCES)
    if FUSES and sampler.blending == FUSED_WEIGHTS:
        return sample_layout(sampler, block, channel, route, FUSED_WEIGHTS)
    return sample_layout(sampler, block, channel, route, WEIGHTS)


cdef bint warp_interior(const Sampler* sampler, Block* block, Py_ssize_t channel) noexcept nogil:
    """Sample and store one group of a block whose vectors are all inside and full."""
    cdef const Image* target = &sampler.target
    cdef bint planes = sampler.layout == BYTE_PLANES or sampler.layout == FLOAT_PLANES
    cdef bint pixels = (target.channels == 3 and (sampler.layout == BYTE_PIXELS_3 or sampler.layout == FLOAT_PIXELS)
                        or target.channels == 4 and sampler.layout == BYTE_PIXELS_4 and sampler.in_integers)
    if sampler.rescale == NULL and target.itemsize == sampler.source.itemsize:
        if target.col_stride == target.itemsize and (planes or pixels):
            return sample_route(sampler, block, channel, ALL_TO_PLANES)
        if pixels:
            return sample_route(sampler, block, channel, ALL_TO_PIXELS)
    cdef bint sound = sample_route(sampler, block, channel, ALL_TO_SAMPLES)
    store_group(sampler, block, channel, True)
    return sound


cdef void sample_group(const Sampler* sampler, Block* block, Py_ssize_t channel) noexcept nogil:
    """Fill block.samples for one group of channels, from a sorted block."""
    cdef vf[GROUP] fill, blank
    cdef bint own = sampler.blending == DIFFERENCES
    cdef int i, c, count = group_size(&sampler.source, channel)
    load_fill(sampler, channel, fill)
    load_blank(sampler, channel, blank)
    for i in range(block.outside_count):
        for c in range(GROUP):
            block.samples[block.outside[i]][c] = blank[c]

    cdef bint sound = block.inside_count == 0 or sample_route(sampler, block, channel, LIST_TO_SAMPLES)

    if sampler.taps == BILINEAR and count == 3:
        sample_edges(sampler, block, channel, 3, fill, BILINEAR)
    elif sampler.taps == BILINEAR:
        sample_edges(sampler, block, channel, count, fill, BILINEAR)
    elif sampler.taps == BICUBIC:
        sample_edges(sampler, block, channel, count, fill, BICUBIC)
    else:
        sample_edges(sampler, block, channel, count, fill, NEAREST)

    if own and sampler.source.itemsize == 4:
        mend_non_finite(sampler, block, channel, block.edge, block.edge_count)
        if not sound:
            mend_non_finite(sampler, block, channel, block.inside, block.inside_count)

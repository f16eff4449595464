# Nearest: elements of any dtype go from the source to the output untouched.
#
# With `inside`, every lane of the block is known to be valid and clear of the image's end.
#
# Needs: types.pxi, taps.pxi.

cdef inline void locate_nearest(const Sampler* sampler, Block* block, bint constant) noexcept nogil:
    cdef Image source = sampler.source
    cdef vi last_col = vi_splat(<int32_t>source.width - 1), last_row = vi_splat(<int32_t>source.height - 1)
    cdef vi origin_x = vi_splat(block.origin_x), origin_y = vi_splat(block.origin_y), col, row
    cdef vm valid
    cdef AxisTaps cols, rows
    cdef int v
    for v in range(block.vectors):
        if constant:
            col, row = vi_add(vf_round(block.x[v]), origin_x), vi_add(vf_round(block.y[v]), origin_y)
            valid = vm_and(vi_within(col, last_col), vi_within(row, last_row))
        else:
            find_both_taps(sampler, block, v, NEAREST, &cols, &rows)
            col, row, valid = cols.index[0], rows.index[0], vm_and(cols.valid[0], rows.valid[0])
        block.offset[v] = vi_keep(valid, byte_offsets(&source, row, col))
        block.valid[v] = valid


cdef inline void copy_words(
    const Sampler* sampler, const Block* block, Py_ssize_t channel, int size, bint split, bint inside,
    const Lookahead* ahead,
) noexcept nogil:
    """Copy units of 1 to 4 bytes. With `split`, each byte of a unit goes to a plane of its own."""
    cdef const char* plane = pixel_address(&sampler.source, channel, 0, 0)
    cdef char* target = advanced(sampler.target.data, channel * sampler.target.channel_stride)
    cdef Py_ssize_t plane_stride = sampler.target.channel_stride, at
    cdef int32_t fill_word = 0, last_word = sampler.last_word if size < 4 else INT32_MAX
    if sampler.packed_bytes:  # last_word then counts from channel 0
        last_word -= <int32_t>channel
    memcpy(&fill_word, sampler.fill + channel * sampler.source.itemsize, size)
    cdef vi words
    cdef int v, c, lanes
    for v in range(block.vectors):
        at, lanes = block.target[v], <int>LANES if inside else block.lanes[v]
        if ahead != NULL:
            prefetch_ahead(ahead, v, plane, 0, 1, False)
        if inside and size == 1:
            gather_bytes(target + at, plane, <const int32_t*>&block.offset[v])
            continue
        if inside:
            words = vi_gather(plane, <const int32_t*>&block.offset[v])
        else:
            words = vi_select(block.valid[v], gather_near_end(plane, block.offset[v], last_word), vi_splat(fill_word))
        if split:
            for c in range(size):
                store_some_words(target + at + c * plane_stride, vi_byte(words, c), 1, lanes)
        else:
            store_some_words(target + at, words, size, lanes)


cdef inline void copy_units(
    const Sampler* sampler, const Block* block, Py_ssize_t channel, size_t size, bint inside, const Lookahead* ahead
) noexcept nogil:
    """Copy units of any size, one at a time."""
    cdef const char* plane = pixel_address(&sampler.source, channel, 0, 0)
    cdef const char* fill = sampler.fill + channel * sampler.source.itemsize
    cdef char* output = advanced(sampler.target.data, channel * sampler.target.channel_stride)
    cdef Py_ssize_t step = sampler.target.col_stride
    cdef const int32_t* offsets
    cdef char* target
    cdef int v, lane
    for v in range(block.vectors):
        target, offsets = output + block.target[v], <const int32_t*>&block.offset[v]
        if ahead != NULL:
            prefetch_ahead(ahead, v, plane, 0, 1, size > 4)
        if not inside:
            for lane in range(block.lanes[v]):
                memcpy(target + lane * step, plane + offsets[lane] if vm_lane(&block.valid[v], lane) else fill, size)
        elif size == 12:  # one 16-byte move each, overwriting the excess of the one before
            for lane in range(LANES - 1):
                memcpy(target + lane * 12, plane + offsets[lane], 16)
            memcpy(target + (LANES - 1) * 12, plane + offsets[LANES - 1], 12)
        else:
            for lane in range(LANES):
                memcpy(target + lane * step, plane + offsets[lane], size)


cdef inline void split_word_pixels(
    const Sampler* sampler, const Block* block, int count, const Lookahead* ahead
) noexcept nogil:
    """Copy inside pixels of 3 or 4 adjacent 4-byte channels to planes."""
    cdef const char* source = sampler.source.data
    cdef char* output = sampler.target.data
    cdef Py_ssize_t plane_stride = sampler.target.channel_stride
    cdef const int32_t* offsets
    cdef char* target
    cdef vf[4] pixels
    cdef int v, c
    for v in range(block.vectors):
        target, offsets = output + block.target[v], <const int32_t*>&block.offset[v]
        if ahead != NULL:
            prefetch_ahead(ahead, v, source, 0, 1, True)
        for c in range(4):
            pixels[c] = vf_load_quads(source + offsets[c], source + offsets[c + 4])
        vf_transpose_quads(pixels)
        for c in range(4):
            if c < 3 or count == 4:
                vf_store(target + c * plane_stride, pixels[c])


cdef inline void copy_three_planes(
    const Sampler* sampler, const Block* block, int size, const Lookahead* ahead
) noexcept nogil:
    """Copy inside elements of 1 or 4 bytes. One read of the offsets serves all three planes."""
    cdef const char* source = sampler.source.data
    cdef char* output = sampler.target.data
    cdef Py_ssize_t source_stride = sampler.source.channel_stride, target_stride = sampler.target.channel_stride
    cdef const char* plane
    cdef char* target
    cdef int32_t[LANES] offsets
    cdef int v, c, lane
    for v in range(block.vectors):
        plane, target = source, output + block.target[v]
        if ahead != NULL:
            prefetch_ahead(ahead, v, source, source_stride, 3, False)
        for lane in range(LANES):
            offsets[lane] = int_lane(&block.offset[v], lane)
        for c in range(3):
            if c:
                plane, target = advanced(plane, source_stride), advanced(target, target_stride)
            if size == 1:
                gather_bytes(target, plane, offsets)
            else:
                vi_store(target, vi_gather(plane, offsets))


cdef inline void copy_channel(
    const Sampler* sampler, const Block* block, Py_ssize_t channel, Py_ssize_t size, bint inside, const Lookahead* ahead
) noexcept nogil:
    cdef bint dense = sampler.target.col_stride == size
    if size == 1 and dense:
        copy_words(sampler, block, channel, 1, False, inside, ahead)
    elif size == 2 and dense:
        copy_words(sampler, block, channel, 2, False, inside, ahead)
    elif size == 3:
        copy_words(sampler, block, channel, 3, False, inside, ahead)
    elif size == 4 and dense:
        copy_words(sampler, block, channel, 4, False, inside, ahead)
    elif size == 1:
        copy_units(sampler, block, channel, 1, inside, ahead)
    elif size == 4:
        copy_units(sampler, block, channel, 4, inside, ahead)
    elif size == 8:
        copy_units(sampler, block, channel, 8, inside, ahead)
    elif size == 12:
        copy_units(sampler, block, channel, 12, inside, ahead)
    elif size == 16:
        copy_units(sampler, block, channel, 16, inside, ahead)
    else:
        copy_units(sampler, block, channel, size, inside, ahead)


cdef inline void copy_located(
    const Sampler* sampler, const Block* block, bint inside, const Lookahead* ahead
) noexcept nogil:
    cdef const Image* source = &sampler.source
    cdef bint adjacent = source.channel_stride == source.itemsize
    cdef bint whole_pixels = adjacent and is_interleaved(&sampler.target)
    cdef Py_ssize_t channel, unit
    if not whole_pixels and sampler.packed_bytes and source.channels == 3:
        copy_words(sampler, block, 0, 3, True, inside, ahead)
    elif not whole_pixels and sampler.packed_bytes and source.channels == 4:
        copy_words(sampler, block, 0, 4, True, inside, ahead)
    elif not whole_pixels and adjacent and inside and source.itemsize == 4 and 3 <= source.channels <= 4:
        split_word_pixels(sampler, block, <int>source.channels, ahead)
    elif inside and source.channels == 3 and source.itemsize == 1 == sampler.target.col_stride:
        copy_three_planes(sampler, block, 1, ahead)
    elif inside and source.channels == 3 and source.itemsize == 4 == sampler.target.col_stride:
        copy_three_planes(sampler, block, 4, ahead)
    else:
        unit = source.itemsize * (source.channels if whole_pixels else 1)
        for channel in range(1 if whole_pixels else source.channels):
            copy_channel(sampler, block, channel, unit, inside, ahead)


cdef void copy_inside(const Sampler* sampler, const Block* block) noexcept nogil:
    cdef Lookahead ahead = block.ahead
    if ahead.distance:
        copy_located(sampler, block, True, &ahead)
    else:  # these loops are short enough for a test in them to show
        copy_located(sampler, block, True, NULL)


cdef void copy_anywhere(const Sampler* sampler, Block* block) noexcept nogil:
    if not sampler.gathers:
        warp_by_lane(sampler, block)
        return
    if sampler.border == BORDER_CONSTANT:
        locate_nearest(sampler, block, True)
    else:
        locate_nearest(sampler, block, False)
    copy_located(sampler, block, False, NULL)

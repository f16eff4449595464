# Our own bilinear for uint8, in integers. Without quick shuffles floats are several times faster, so they are used.
#
# A position is rounded to 16.16 fixed point. Its fractions give four weights that sum to exactly 2^14, so a flat
# image stays flat and a whole position copies its pixel. Each weight is within 2 of the true one, and the errors
# sum to 0, so a sample is within 0.05 of a level before it is rounded.
#
# Needs: types.pxi.

cdef enum:
    FIXED_ONE = 1 << 16
    FIXED_REACH = 32000  # pixels from a panel's origin that 16.16 can hold
    WEIGHT_BITS = 14

cdef struct Weights:  # a word for each row of taps, with the left one's in its low half
    vi top, bottom


cdef inline vf on_fixed_grid(vf position) noexcept nogil:
    """Round positions to multiples of 2^-16. From 256 on, every float32 is one already."""
    cdef vf rounded = vf_mul(vf_from_int(vf_round(vf_mul(position, vf_splat(FIXED_ONE)))), vf_splat(1.0 / 65536))
    return vf_select(vf_greater(vf_splat(256 * 256), vf_mul(position, position)), rounded, position)


cdef inline Weights fixed_weights(vi x, vi y) noexcept nogil:
    """Find the four weights from the fractions of 16.16 positions, which are their low halves.

    right = fraction_x >> 2,  left = 2^14 - right;  bottom = (left, right) * fraction_y >> 16,  top = the rest.
    `twice` copies each fraction over its whole part:  f w  f w  f w  f w  ->  f f  f f  f f  f f
    The xor and the 1 turn the low copy of `right` into `left`.
    """
    cdef vi twice = byte_pattern(0x01000100, 0x05040504, 0x09080908, 0x0d0c0d0c)
    cdef vi right = vs_bits(vs_shift_right(vs_from_bits(vi_shuffle_bytes(x, twice)), 16 - WEIGHT_BITS))
    cdef vs across = vs_from_bits(vi_add(vi_xor(right, vi_splat((1 << WEIGHT_BITS) - 1)), vi_splat(1)))
    cdef vs bottom = vs_mul_high(across, vs_from_bits(vi_shuffle_bytes(y, twice)))
    cdef Weights weights
    weights.top, weights.bottom = vs_bits(vs_sub(across, bottom)), vs_bits(bottom)
    return weights


cdef inline Weights weights_of_fractions(vf x, vf y) noexcept nogil:
    return fixed_weights(vf_round(vf_mul(x, vf_splat(FIXED_ONE))), vf_round(vf_mul(y, vf_splat(FIXED_ONE))))


cdef inline int32_t byte_index(int k, int word) noexcept nogil:
    return 255 if k < 0 else 4 * word + k


cdef inline int32_t word_pattern(int a, int b, int c, int d, int word) noexcept nogil:
    return <int32_t>(byte_index(a, word) | byte_index(b, word) << 8 | byte_index(c, word) << 16
                     | <unsigned int>byte_index(d, word) << 24)


cdef inline vi rearranged(vi words, int a, int b, int c, int d) noexcept nogil:
    """Return the bytes of each word that these numbers name. -1 gives a zero."""
    return vi_shuffle_bytes(words, byte_pattern(word_pattern(a, b, c, d, 0), word_pattern(a, b, c, d, 1),
                                                word_pattern(a, b, c, d, 2), word_pattern(a, b, c, d, 3)))


cdef inline void split_channels(vi both, vi* pairs) noexcept nogil:
    """r g R G  ->  r 0 R 0,  g 0 G 0"""
    pairs[0], pairs[1] = vi_and(both, vi_splat(0x00ff00ff)), vs_bits(vs_shift_right(vs_from_bits(both), 8))


cdef inline void fetch_byte_pairs(const char* row, const int32_t* offsets, int step, vi* pairs) noexcept nogil:
    """Load two adjacent pixels of `step` bytes, and give each channel's left and right taps as the halves of a word.

    step 3:  r g b R | G B . .  ->  r 0 R 0,  g 0 G 0,  b 0 B 0
    step 4:  r g b a | R G B A  ->  r 0 R 0,  g 0 G 0,  b 0 B 0,  a 0 A 0
    """
    cdef vi first, second
    vi_gather_pairs(row, offsets, &first, &second)
    if step == 3:
        pairs[0] = rearranged(first, 0, -1, 3, -1)
        split_channels(vi_or(rearranged(first, 1, 2, -1, -1), vi_shift_left(second, 16)), pairs + 1)
    else:
        split_channels(vi_or(vi_and(first, vi_splat(0xffff)), vi_shift_left(second, 16)), pairs)
        split_channels(vi_or(rearranged(first, 2, 3, -1, -1), vi_and(second, vi_splat(-0x10000))), pairs + 2)


cdef inline vi weighed(vi top, vi bottom, Weights weights) noexcept nogil:
    return vi_add(vs_dot_pairs(vs_from_bits(top), vs_from_bits(weights.top)),
                  vs_dot_pairs(vs_from_bits(bottom), vs_from_bits(weights.bottom)))


cdef inline vi level_of(vi total) noexcept nogil:
    return vi_shift_right(vi_add(total, vi_splat(1 << WEIGHT_BITS - 1)), WEIGHT_BITS)


cdef inline vf sample_of(const Sampler* sampler, vf total) noexcept nogil:
    """Scale a weighted total to a sample. On its way to a byte it gets a nudge, to round as level_of does."""
    return vf_fma(total, vf_splat(1.0 / 16384), vf_splat(1.0 / 32768 if sampler.target.itemsize == 1 else 0))


cdef inline vf weighed_floats(vf nw, vf ne, vf sw, vf se, Weights weights) noexcept nogil:
    """Find the total of `weighed` in floats, which is exact under 2^22. This way a fill need not be whole."""
    cdef vi low = vi_splat(0xffff)
    cdef vf total = vf_fma(vf_sub(ne, nw), vf_from_int(vi_shift_right(weights.top, 16)),
                           vf_mul(nw, vf_splat(1 << WEIGHT_BITS)))
    total = vf_fma(vf_sub(sw, nw), vf_from_int(vi_and(weights.bottom, low)), total)
    return vf_fma(vf_sub(se, nw), vf_from_int(vi_shift_right(weights.bottom, 16)), total)


cdef inline vi plane_total(const char* plane, Py_ssize_t row_stride, const int32_t* at, Weights weights) noexcept nogil:
    """Weigh the taps of one plane. Each load of them is widened:  left right . .  ->  left 0 right 0"""
    cdef vi top = rearranged(vi_gather(plane, at), 0, -1, 1, -1)
    return weighed(top, rearranged(vi_gather(advanced(plane, row_stride), at), 0, -1, 1, -1), weights)


cdef inline void sample_bytes(
    const Sampler* sampler, Block* block, Py_ssize_t channel, int count, int step, Route route
) noexcept nogil:
    """Do as sample_inside does, for 1 or 3 planes, or for pixels of `step` bytes."""
    cdef const char* source = pixel_address(&sampler.source, channel, 0, 0)
    cdef char* output = pixel_address(&sampler.target, channel, 0, 0)
    cdef Py_ssize_t plane_stride = sampler.source.channel_stride, row_stride = sampler.source.row_stride
    cdef Py_ssize_t target_stride = sampler.target.channel_stride, i, v
    cdef const char* below = advanced(source, row_stride)
    cdef const int32_t* offsets
    cdef Weights weights
    cdef vi[GROUP] top, bottom, totals
    cdef int c
    for i in range(block.inside_count if route == LIST_TO_SAMPLES else block.vectors):
        v = block.inside[i] if route == LIST_TO_SAMPLES else i
        offsets = <const int32_t*>&block.offset[v]
        weights.top, weights.bottom = vf_bits(block.fraction_x[v]), vf_bits(block.fraction_y[v])
        if route != LIST_TO_SAMPLES and unlikely(block.ahead.distance):
            prefetch_ahead(&block.ahead, v, source, plane_stride, count if step == 1 else 1, False)
        if step > 1:
            fetch_byte_pairs(source, offsets, step, top)
            fetch_byte_pairs(below, offsets, step, bottom)
            for c in range(count):
                totals[c] = weighed(top[c], bottom[c], weights)
        else:
            totals[0] = plane_total(source, row_stride, offsets, weights)
            if count == 3:  # GCC would not unroll a loop of these
                totals[1] = plane_total(advanced(source, plane_stride), row_stride, offsets, weights)
                totals[2] = plane_total(advanced(source, 2 * plane_stride), row_stride, offsets, weights)
        if route == ALL_TO_PIXELS:
            store_words(output + block.target[v], joined_bytes(
                level_of(totals[0]), level_of(totals[1]), level_of(totals[2]), level_of(totals[count - 1])), count)
            continue
        for c in range(count):
            if route == ALL_TO_PLANES:
                vi_store_bytes(output + block.target[v] + c * target_stride, level_of(totals[c]))
            else:
                block.samples[v][channel % GROUP + c] = sample_of(sampler, vf_from_int(totals[c]))


cdef inline void sample_byte_layout(
    const Sampler* sampler, Block* block, Py_ssize_t channel, Route route
) noexcept nogil:
    cdef int c
    if sampler.layout == BYTE_PIXELS_3:
        sample_bytes(sampler, block, channel, 3, 3, route)
    elif sampler.layout == BYTE_PIXELS_4:
        sample_bytes(sampler, block, channel, 4, 4, route)
    elif route == ALL_TO_PLANES and sampler.source.channels == 3:  # one read of the offsets serves all three
        sample_bytes(sampler, block, channel, 3, 1, route)
    elif route != ALL_TO_PIXELS:
        for c in range(group_size(&sampler.source, channel)):
            sample_bytes(sampler, block, channel + c, 1, 1, route)

# Our own bilinear by tiles. A step does half a tile, which is two cells: one in each block of a vector.
#
#     block 0:  the left cell's upper 4 pixels, then its lower 4        block 1:  the right cell's
#
# A pixel has 16 bits there: one number, or its left and right taps as a pair of bytes. Its two rows of taps are
# y and y + 1 of the footprint, so one is even and one odd. Picking those, and not a top and a bottom one, takes
# each row of the footprint through one shuffle and not two.
#
# The taps and weights of a stack are found first, since all its planes share them.
#
# Needs: footprints.pxi, integers.pxi.

cdef enum:
    STACK_HALVES = 2 * STACK_TILES

cdef struct Half:  # the taps of two cells, as pairs of bytes, and their weights
    Py_ssize_t left_offset, right_offset  # of the footprints
    vi x  # the bytes of a row that are the left and right taps
    vi y  # the top row, twice
    vi even_outside, odd_outside  # negative for the taps that are not in the image; only at the rim
    vs[2] even_weights, odd_weights  # for the upper pixels and the lower, in pairs as the taps are


cdef inline vi twice(vs values) noexcept nogil:
    """a . b . c . d . e . f . g . h .  ->  a a b b c c d d e e f f g g h h"""
    return vi_shuffle_bytes(vs_bits(values), byte_pattern(0x02020000, 0x06060404, 0x0a0a0808, 0x0e0e0c0c))


cdef inline vi cell_starts(const vi* starts, int tile) noexcept nogil:
    """Spread the low byte of the left cell's start over block 0, and the right one's over block 1."""
    return vi_shuffle_bytes(vi_splat_blocks(int_lane(&starts[0], tile), int_lane(&starts[1], tile)), vi_splat(0))


cdef inline vi is_odd(vi y) noexcept nogil:
    """Make each byte negative where the top row is the odd one."""
    return vs_bits(vs_shift_left(vs_from_bits(y), 7))


cdef inline void find_taps_of_half(
    const Tiling* tiling, const Stack* stack, int tile, int cell, vs col, vs row, Half* half
) noexcept nogil:
    """Place the top left taps of `cell`, and of the one beside it. They are near their footprints, so bytes will do."""
    cdef vi x = vb_add(vb_sub(twice(col), cell_starts(stack.left + cell, tile)), vs_bits(vs_splat(0x0100)))
    cdef vi y = vb_sub(twice(row), cell_starts(stack.top + cell, tile)), outside
    half.left_offset, half.right_offset = int_lane(&stack.offset[cell], tile), int_lane(&stack.offset[cell + 1], tile)
    half.x, half.y = x, y
    if stack.has_rim:  # even row = (y + 1) & ~1, odd row = y | 1
        outside = outside_of(&tiling.x, x)
        half.even_outside = vi_or(outside, outside_of(&tiling.y, vi_and(vb_add(y, each_byte(1)), each_byte(-2))))
        half.odd_outside = vi_or(outside, outside_of(&tiling.y, vi_or(y, each_byte(1))))


cdef inline void split_fixed_point(vf upper, vf lower, vs* whole, vs* fraction) noexcept nogil:
    """Part the halves of two rows of 16.16 positions:  f w  f w  f w  f w  ->  f f f f  w w w w"""
    cdef vi order = byte_pattern(0x05040100, 0x0d0c0908, 0x07060302, 0x0f0e0b0a)
    cdef vi first = vi_shuffle_bytes(vf_round(upper), order), second = vi_shuffle_bytes(vf_round(lower), order)
    fraction[0], whole[0] = vs_from_bits(vi_low_pairs(first, second)), vs_from_bits(vi_high_pairs(first, second))


cdef inline void share_weight(vs weight, vs fraction_y, vi top_is_odd, vs* even, vs* odd) noexcept nogil:
    """Share a column's weight between its two taps, as fixed_weights does: bottom = weight * fraction_y >> 16."""
    cdef vs bottom = vs_mul_high(weight, fraction_y)
    even[0] = vs_from_bits(vb_if_negative(top_is_odd, vs_bits(bottom), vs_bits(vs_sub(weight, bottom))))
    odd[0] = vs_sub(weight, even[0])


cdef inline void plan_half(
    const Tiling* tiling, const Stack* stack, int tile, int cell, const vf* x, const vf* y, Half* half
) noexcept nogil:
    """Find the taps, and weights that sum to 2^14, from two rows of 16.16 positions."""
    cdef vs col, row, fraction_x, fraction_y, even_left, odd_left, even_right, odd_right
    split_fixed_point(x[0], x[1], &col, &fraction_x)
    split_fixed_point(y[0], y[1], &row, &fraction_y)
    find_taps_of_half(tiling, stack, tile, cell, col, row, half)
    cdef vs right = vs_shift_right(fraction_x, 16 - WEIGHT_BITS)
    share_weight(vs_sub(vs_splat(1 << WEIGHT_BITS), right), fraction_y, is_odd(half.y), &even_left, &odd_left)
    share_weight(right, fraction_y, is_odd(half.y), &even_right, &odd_right)
    half.even_weights[0], half.even_weights[1] = vs_zip_low(even_left, even_right), vs_zip_high(even_left, even_right)
    half.odd_weights[0], half.odd_weights[1] = vs_zip_low(odd_left, odd_right), vs_zip_high(odd_left, odd_right)


cdef void plan_halves(const Tiling* tiling, Stack* stack, Half* halves) noexcept nogil:
    """Place a stack's footprints, and plan its touching tiles."""
    place_footprints(tiling, stack, OWN_AFFINE, BLENDED)
    cdef Tracer tracer = tiling.tracer
    cdef vf across = vf_add(vf_lane_numbers(), stack.col)
    cdef vf[2] x, y
    cdef int index, tile, cell, i
    for index in range(2 * stack.first_tile, 2 * stack.stop_tile):
        tile, cell = index >> 1, 2 * (index & 1)  # a cell's number is also its first row
        for i in range(2):
            x[i] = tile_position(&tracer, 0, across, tiling.x.row_parts[tile][cell + i], OWN_AFFINE)
            y[i] = tile_position(&tracer, 1, across, tiling.y.row_parts[tile][cell + i], OWN_AFFINE)
        plan_half(tiling, stack, tile, cell, x, y, halves + index)


cdef inline void pick_taps(
    const char* plane, Py_ssize_t row_stride, int rows, const Half* half, vi* even, vi* odd
) noexcept nogil:
    """Pick each pixel's even and odd row of taps. Row r replaces the last row of its parity wherever y + 1 >= r."""
    cdef const char* left = plane + half.left_offset
    cdef const char* right = plane + half.right_offset
    cdef vi x = half.x, rows_left = half.y, pairs, minus_one = vi_splat(-1)
    cdef int row
    even[0] = vi_shuffle_bytes(vi_load_two_blocks(left, right), x)
    odd[0] = vi_shuffle_bytes(vi_load_two_blocks(left + row_stride, right + row_stride), x)
    for row in range(2, rows):
        pairs = vi_shuffle_bytes(vi_load_two_blocks(left + row * row_stride, right + row * row_stride), x)
        rows_left = vb_add(rows_left, minus_one)
        if row % 2:
            odd[0] = vb_if_negative(rows_left, odd[0], pairs)
        else:
            even[0] = vb_if_negative(rows_left, even[0], pairs)


cdef inline vs blend_half(
    const char* plane, Py_ssize_t row_stride, int rows, const Half* half, bint has_rim, vi fill
) noexcept nogil:
    """level = (the sum of four taps times their weights + 2^13) >> 14, as in integers.pxi."""
    cdef vi zero = vi_splat(0), even, odd
    pick_taps(plane, row_stride, rows, half, &even, &odd)
    if unlikely(has_rim):
        even, odd = vb_if_negative(half.even_outside, fill, even), vb_if_negative(half.odd_outside, fill, odd)
    cdef vi upper = vi_add(vs_dot_pairs(vs_zip_low_bytes(even, zero), half.even_weights[0]),
                           vs_dot_pairs(vs_zip_low_bytes(odd, zero), half.odd_weights[0]))
    cdef vi lower = vi_add(vs_dot_pairs(vs_zip_high_bytes(even, zero), half.even_weights[1]),
                           vs_dot_pairs(vs_zip_high_bytes(odd, zero), half.odd_weights[1]))
    return vs_halve_up(vs_narrow(vi_shift_right(upper, WEIGHT_BITS - 1), vi_shift_right(lower, WEIGHT_BITS - 1)))


cdef inline void blend_planes(
    const Sampler* sampler, const Tiling* tiling, const Stack* stack, const Half* halves, int rows
) noexcept nogil:
    """Blend and store each touching tile. Its lanes of 4 pixels, named for their rows, are sorted for the store:

    0 1 2 3 | 0 1 2 3  ->  0 0 2 2 | 1 1 3 3
    """
    cdef int32_t[LANES] order = [0, 4, 2, 6, 1, 5, 3, 7]
    cdef Py_ssize_t row_stride = sampler.source.row_stride, target_stride = sampler.target.row_stride, channel, tile
    cdef bint has_rim = stack.has_rim
    cdef const char* plane
    cdef char* output
    cdef vs upper, lower
    cdef vi fill
    for channel in range(sampler.source.channels):
        plane = pixel_address(&sampler.source, channel, 0, 0)
        output = stack.target + channel * sampler.target.channel_stride
        fill = each_byte(<int>fill_value(sampler.fill, channel))
        for tile in range(stack.first_tile, stack.stop_tile):
            upper = blend_half(plane, row_stride, rows, halves + 2 * tile, has_rim, fill)
            lower = blend_half(plane, row_stride, rows, halves + 2 * tile + 1, has_rim, fill)
            vi_store_pairs(output + tiling.target_offsets[tile], target_stride,
                           vi_pick(vs_to_bytes(upper, lower), vi_load(order)))


cdef void blend_stack(const Sampler* sampler, const Tiling* tiling, Stack* stack) noexcept nogil:
    """Place a stack's footprints, and blend its touching tiles. A plain rotation's get loops of their own."""
    cdef Half[STACK_HALVES] halves
    plan_halves(tiling, stack, halves)
    if tiling.y.span == 4:
        blend_planes(sampler, tiling, stack, halves, 4)
    elif tiling.y.span == 5:
        blend_planes(sampler, tiling, stack, halves, 5)
    elif tiling.y.span == 6:
        blend_planes(sampler, tiling, stack, halves, 6)
    else:
        blend_planes(sampler, tiling, stack, halves, tiling.y.span)

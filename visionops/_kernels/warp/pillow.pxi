# Pillow's arithmetic, for its own images: 1 byte a pixel, or 4 of which the last is alpha or padding.
#
# Positions are doubles, as they are in Pillow. Its samples are doubles too, and are truncated. Ours are float32,
# which truncate to the same byte unless they lie within their error of a whole number; those are done again in doubles.
#
# The error, in units of 255 * 2^-24. A fraction is off by 1/2 once it is float32.
#   bilinear  A lerp adds 1/2 for its fraction, 1 for its product and 1 for its sum. The second also inherits 2.5
#             and rounds a difference: 6 in all.
#   bicubic   The four weights are off by at most 1.7, 3.7, 3.2 and 1.7. Their magnitudes sum to at most 1.5, which
#             the products add, and each of three sums adds 1.25: under 16 for a row. Down, the rows' errors are weighed
#             by 1.5, and the same steps act on values up to 1.25 times as large: 16 * (1.5 + 1.25) = 44.
# Adding the margin rounds once more, by under 1.1. So 2^-13 (8.03 units) and 2^-10 (64) hold with room to spare.
#
# Needs: types.pxi, maps.pxi, taps.pxi, tile_taps.pxi.

cdef double BILINEAR_MARGIN = 2.0**-13
cdef double BICUBIC_MARGIN = 2.0**-10

cdef struct Spot:  # where a vector of pixels falls
    vd dx, dy
    vi col, row  # of the tap before each position
    vi offset  # of the first tap
    bint fuses


cdef inline bint pillow_fuses(const Sampler* sampler) noexcept nogil:
    return LIBRARIES_FUSE and sampler.blending == FUSED_DOUBLES


cdef inline vd multiply_add(vd a, vd b, vd c, bint fuses) noexcept nogil:
    return vd_fma(a, b, c) if LIBRARIES_FUSE and fuses else vd_add(vd_mul(a, b), c)


cdef inline void pillow_position(
    const double* m, Py_ssize_t col, Py_ssize_t row, bint projective, bint fuses, vd* u, vd* v
) noexcept nogil:
    cdef vd x = vd_add(vd_widen(vf_lane_numbers()), vd_splat(col + 0.5)), depth
    cdef double y = row + 0.5
    u[0] = vd_add(multiply_add(vd_splat(m[0]), x, vd_splat(m[1] * y), fuses), vd_splat(m[2]))
    v[0] = vd_add(multiply_add(vd_splat(m[3]), x, vd_splat(m[4] * y), fuses), vd_splat(m[5]))
    if projective:
        depth = vd_add(multiply_add(vd_splat(m[6]), x, vd_splat(m[7] * y), fuses), vd_splat(1))
        u[0], v[0] = vd_div(u[0], depth), vd_div(v[0], depth)


cdef inline vm is_within(const Image* image, vi col, vi row, int32_t before, int32_t after) noexcept nogil:
    """Tell whether there are that many pixels on either side. The image must have room for them."""
    return vm_and(vi_within(vi_sub(col, vi_splat(before)), vi_splat(<int32_t>image.width - 1 - before - after)),
                  vi_within(vi_sub(row, vi_splat(before)), vi_splat(<int32_t>image.height - 1 - before - after)))


cdef inline vi pixel_offsets(const Image* image, vi row, vi col, int pixel) noexcept nogil:
    return vi_add(vi_mul(row, vi_splat(<int32_t>image.row_stride)), vi_shift_left(col, 2) if pixel == 4 else col)


cdef inline vi fetch_pixels(const char* data, const vi* offsets, int pixel) noexcept nogil:
    cdef int32_t[LANES] bytes
    cdef int lane
    if pixel == 4:
        return vi_gather(data, <const int32_t*>offsets)
    for lane in range(LANES):
        bytes[lane] = <uint8_t>data[int_lane(offsets, lane)]
    return vi_load(bytes)


cdef inline void pillow_nearest(
    const Sampler* sampler, const double* m, const Area* panel, bint projective, int pixel, vi fill
) noexcept nogil:
    """Copy a panel's nearest pixels. An affine map is in 16.16 fixed point, which wraps as Pillow's does."""
    cdef Image source = sampler.source
    cdef vi[BLOCK_VECTORS] offsets
    cdef vm[BLOCK_VECTORS] valid
    cdef vi[6] terms
    cdef vi x, y, col, row, words, across = vi_add(vf_truncate(vf_lane_numbers()), vi_splat(<int32_t>panel.col))
    cdef Py_ssize_t r, i, cols = panel.cols, vectors = divide_up(cols, LANES)
    cdef char* output
    cdef vd u, v
    if not projective:
        for i in range(0, 6, 3):
            terms[i], terms[i + 1] = vi_splat(fixed_point(m[i])), vi_splat(fixed_point(m[i + 1]))
            terms[i + 2] = vi_splat(fixed_point(m[i + 2] + m[i] * 0.5 + m[i + 1] * 0.5))
            terms[i + 2] = vi_add(terms[i + 2], vi_mul(across, terms[i]))
    for r in range(panel.row, panel.row + panel.rows):
        if not projective:
            x = vi_add(terms[2], vi_mul(vi_splat(<int32_t>r), terms[1]))
            y = vi_add(terms[5], vi_mul(vi_splat(<int32_t>r), terms[4]))
        for i in range(vectors):
            if projective:
                pillow_position(m, panel.col + i * LANES, r, True, pillow_fuses(sampler), &u, &v)
                col, row = vd_truncate(vd_floor(u)), vd_truncate(vd_floor(v))
            else:
                col, row = vi_shift_right(x, 16), vi_shift_right(y, 16)
                x, y = vi_add(x, vi_shift_left(terms[0], 3)), vi_add(y, vi_shift_left(terms[3], 3))
            valid[i] = is_within(&source, col, row, 0, 0)
            offsets[i] = vi_keep(valid[i], pixel_offsets(&source, row, col, pixel))
        output = row_address(&sampler.target, r) + panel.col * pixel
        for i in range(vectors):
            words = vi_select(valid[i], fetch_pixels(source.data, &offsets[i], pixel), fill)
            store_some_words(output + i * LANES * pixel, words, pixel, <int>min(cols - i * LANES, <Py_ssize_t>LANES))


# `words` holds the taps of a vector: a word for each of them, or for grey a word for each row of them.

cdef inline vi tap(const vi* words, int j, int k, int c, int taps, int pixel) noexcept nogil:
    return vi_byte(words[j * taps + k], c) if pixel == 4 else vi_byte(words[j], k)


cdef inline void fetch_inside(const Image* source, const vi* first, vi* words, int taps, int pixel) noexcept nogil:
    cdef const int32_t* offsets = <const int32_t*>first
    cdef const char* line = source.data
    cdef vf[4] quads
    cdef int j, k
    for j in range(taps):
        if j:
            line = advanced(line, source.row_stride)
        if pixel == 1:
            words[j] = vi_gather(line, offsets)
        elif taps == BILINEAR:
            vi_gather_pairs(line, offsets, &words[2 * j], &words[2 * j + 1])
        else:
            for k in range(4):
                quads[k] = vf_load_quads(line + offsets[k], line + offsets[k + 4])
            vf_transpose_quads(quads)
            for k in range(4):
                words[4 * j + k] = vf_bits(quads[k])


cdef inline void fetch_clamped(const Image* source, const Spot* spot, vi* words, int taps, int pixel) noexcept nogil:
    cdef vi[4] cols
    cdef vi row, offsets
    cdef int j, k, before = taps // 2 - 1
    for k in range(taps):
        cols[k] = fold(vi_add(spot.col, vi_splat(k - before)), <int32_t>source.width, BORDER_REPLICATE)
    for j in range(taps):
        row = fold(vi_add(spot.row, vi_splat(j - before)), <int32_t>source.height, BORDER_REPLICATE)
        for k in range(taps):
            offsets = pixel_offsets(source, row, cols[k], pixel)
            if pixel == 4:
                words[j * taps + k] = fetch_pixels(source.data, &offsets, 4)
            else:
                offsets = vi_shift_left(fetch_pixels(source.data, &offsets, 1), 8 * k)
                words[j] = vi_or(words[j], offsets) if k else offsets


cdef inline vd pillow_curve(const vd* p, vd d, int taps, bint fuses) noexcept nogil:
    if taps == BILINEAR:
        return multiply_add(vd_sub(p[1], p[0]), d, p[0], fuses)
    cdef vd rise = vd_sub(p[0], p[1])
    cdef vd square = vd_sub(vd_add(vd_add(rise, rise), p[2]), p[3])
    cdef vd cube = vd_add(vd_sub(vd_sub(p[1], p[0]), p[2]), p[3])
    cdef vd slope = multiply_add(d, multiply_add(d, cube, square, fuses), vd_sub(p[2], p[0]), fuses)
    return multiply_add(d, slope, p[1], fuses)


cdef inline vi sample_in_doubles(
    const vi* words, const Spot* spot, int c, int taps, int pixel, bint across, bint down
) noexcept nogil:
    """Sample one channel in doubles. Along an axis whose fractions are all 0, a curve is just its tap."""
    cdef vd[4] row, column
    cdef int j, k, centre = taps // 2 - 1
    for j in range(0 if down else centre, taps if down else centre + 1):
        for k in range(0 if across else centre, taps if across else centre + 1):
            row[k] = vd_from_int(tap(words, j, k, c, taps, pixel))
        column[j] = pillow_curve(row, spot.dx, taps, spot.fuses) if across else row[centre]
    return vd_truncate(pillow_curve(column, spot.dy, taps, spot.fuses) if down else column[centre])


cdef inline void pillow_weights(vf d, vf* weights) noexcept nogil:
    cdef vf e = vf_sub(vf_splat(1), d), both = vf_mul(vf_sub(d, vf_splat(1)), d)
    weights[0], weights[3] = vf_mul(both, e), vf_mul(both, d)
    weights[1], weights[2] = vf_sub(e, weights[0]), vf_sub(d, weights[3])


cdef inline vf quick_curve(const vf* p, const vf* weights, int taps) noexcept nogil:
    if taps == BILINEAR:
        return vf_lerp(p[0], p[1], weights[0])
    return vf_fma(p[3], weights[3], vf_fma(p[2], weights[2], vf_fma(p[1], weights[1], vf_mul(p[0], weights[0]))))


cdef vi settle(const vi* words, const Spot* spot, vi guess, vm doubt, int c, int taps, int pixel) noexcept nogil:
    """Settle the samples that are in doubt.

    Where all taps are equal the sample is that whole number, which is the guess. Flat areas are common.
    """
    cdef vi differences = vi_splat(0), first = words[0] if pixel == 4 else vi_mul(vi_byte(words[0], 0),
                                                                                  vi_splat(0x01010101))
    cdef int i
    for i in range(taps * taps if pixel == 4 else taps):
        differences = vi_or(differences, vi_xor(words[i], first))
    differences = vi_and(differences, vi_shift_left(vi_splat(255), 8 * c) if pixel == 4
                         else vi_splat(0xffff if taps == BILINEAR else -1))
    if not vm_bits(vm_and(doubt, vm_not(vi_equal(differences, vi_splat(0))))):
        return guess
    if pixel == 1:
        return (sample_in_doubles(words, spot, 0, BILINEAR, 1, True, True) if taps == BILINEAR
                else sample_in_doubles(words, spot, 0, BICUBIC, 1, True, True))
    return (sample_in_doubles(words, spot, c, BILINEAR, 4, True, True) if taps == BILINEAR
            else sample_in_doubles(words, spot, c, BICUBIC, 4, True, True))


cdef inline vi sample_pillow(
    const vi* words, const Spot* spot, int taps, int pixel, int bands, bint has_whole_axis
) noexcept nogil:
    cdef vf margin = vf_splat(<float>(BILINEAR_MARGIN if taps == BILINEAR else BICUBIC_MARGIN)), sample
    cdef vf[4] across, down, row, column
    cdef vi[4] results
    cdef vm[4] doubts
    cdef vm doubt = vm_splat(False)
    cdef int c, j, k
    # A shear or a shift lands on whole numbers too often to guess, and needs only one axis.
    cdef bint moves_x = not has_whole_axis or vm_bits(vd_greater(spot.dx, vd_splat(0)))
    cdef bint moves_y = not has_whole_axis or vm_bits(vd_greater(spot.dy, vd_splat(0)))
    if moves_x and moves_y:
        across[0], down[0] = vd_narrow(spot.dx), vd_narrow(spot.dy)
        if taps == BICUBIC:
            pillow_weights(across[0], across)
            pillow_weights(down[0], down)
        for c in range(bands):
            for j in range(taps):
                for k in range(taps):
                    row[k] = vf_from_int(tap(words, j, k, c, taps, pixel))
                column[j] = quick_curve(row, across, taps)
            sample = quick_curve(column, down, taps)
            results[c] = vf_truncate(vf_add(sample, margin))
            doubts[c] = vi_greater(results[c], vf_truncate(vf_sub(sample, margin)))
            doubt = vm_or(doubt, doubts[c])
        if unlikely(vm_bits(doubt)):
            for c in range(bands):
                if vm_bits(doubts[c]):
                    results[c] = settle(words, spot, results[c], doubts[c], c, taps, pixel)
    else:
        for c in range(bands):
            results[c] = (sample_in_doubles(words, spot, c, taps, pixel, True, False) if moves_x
                          else sample_in_doubles(words, spot, c, taps, pixel, False, True) if moves_y
                          else tap(words, taps // 2 - 1, taps // 2 - 1, c, taps, pixel))
    if pixel == 1:
        return vi_min(vi_max(results[0], vi_splat(0)), vi_splat(255))
    return joined_bytes(results[0], results[1], results[2], results[3] if bands == 4 else vi_splat(0))


cdef inline void locate_spots(
    const Image* source, const double* m, const Area* panel, Py_ssize_t r, bint projective, int taps, int pixel,
    bint fuses, Spot* spots,
) noexcept nogil:
    cdef vi before = vi_splat(<int32_t>((taps // 2 - 1) * (source.row_stride + pixel)))
    cdef Py_ssize_t i
    cdef vd u, v, left, top
    for i in range(divide_up(panel.cols, LANES)):
        pillow_position(m, panel.col + i * LANES, r, projective, fuses, &u, &v)
        spots[i].fuses = fuses
        u, v = vd_sub(u, vd_splat(0.5)), vd_sub(v, vd_splat(0.5))
        left, top = vd_floor(u), vd_floor(v)
        spots[i].dx, spots[i].dy = vd_sub(u, left), vd_sub(v, top)
        spots[i].col, spots[i].row = vd_truncate(left), vd_truncate(top)
        spots[i].offset = vi_sub(pixel_offsets(source, spots[i].row, spots[i].col, pixel), before)


cdef inline void pillow_filtered(
    const Sampler* sampler, const double* matrix, const Area* panel, bint projective, int taps, int bands, vi fill
) noexcept nogil:
    cdef int pixel = 1 if bands == 1 else 4
    cdef Image source = sampler.source
    cdef double[9] m
    memcpy(m, matrix, sizeof(m))
    cdef int32_t before = taps // 2 - 1, after = taps // 2 if pixel == 4 else 3 - before  # a grey load takes 4 bytes
    cdef bint has_room = min(source.width, source.height) > before + after
    cdef bint has_whole_axis = not projective and (m[1] == 0 or m[3] == 0)
    cdef vi padding = vi_and(fill, vi_splat(-0x1000000 if bands == 3 else 0)), result
    cdef Py_ssize_t r, i, cols = panel.cols
    cdef Spot[BLOCK_VECTORS] spots
    cdef const Spot* spot
    cdef vi[16] words
    cdef char* output
    cdef vm inside
    cdef vd u, v
    for r in range(panel.row, panel.row + panel.rows):
        if projective:
            locate_spots(&source, m, panel, r, True, taps, pixel, pillow_fuses(sampler), spots)
        else:
            locate_spots(&source, m, panel, r, False, taps, pixel, pillow_fuses(sampler), spots)
        output = row_address(&sampler.target, r) + panel.col * pixel
        for i in range(divide_up(cols, LANES)):
            spot, inside, result = &spots[i], vm_splat(True), fill
            if has_room and vm_all(is_within(&source, spot.col, spot.row, before, after)):
                fetch_inside(&source, &spot.offset, words, taps, pixel)
            else:
                inside = is_within(&source, spot.col, spot.row, -1, 0)
                if vm_bits(inside):  # subtracting the half may have rounded a position onto the edge
                    pillow_position(m, panel.col + i * LANES, r, projective, spot.fuses, &u, &v)
                    inside = is_within(&source, vd_truncate(vd_floor(u)), vd_truncate(vd_floor(v)), 0, 0)
                    fetch_clamped(&source, spot, words, taps, pixel)
            if vm_bits(inside):
                result = sample_pillow(words, spot, taps, pixel, bands, has_whole_axis)
                result = vi_select(inside, vi_or(result, padding), fill)
            store_some_words(output + i * LANES * pixel, result, pixel, <int>min(cols - i * LANES, <Py_ssize_t>LANES))


cdef inline void filter_as_pillow(
    const Sampler* sampler, const Map* map, const Area* panel, int bands, vi fill
) noexcept nogil:
    if sampler.taps == BILINEAR:
        pillow_filtered(sampler, map.matrix, panel, map.kind == MAP_PROJECTIVE, BILINEAR, bands, fill)
    else:
        pillow_filtered(sampler, map.matrix, panel, map.kind == MAP_PROJECTIVE, BICUBIC, bands, fill)


cdef inline void copy_as_pillow(
    const Sampler* sampler, const Map* map, const Area* panel, int pixel, vi fill
) noexcept nogil:
    if map.kind == MAP_AFFINE:
        pillow_nearest(sampler, map.matrix, panel, False, pixel, fill)
    else:
        pillow_nearest(sampler, map.matrix, panel, True, pixel, fill)


cdef void warp_as_pillow(const Sampler* sampler, const Map* map, const Area* panel, bint is_padded) noexcept nogil:
    """Warp a panel with Pillow's arithmetic. Each call passes constants, so that it gets loops of its own."""
    cdef bint is_grey = sampler.source.channels == 1
    cdef int32_t fill = 0
    memcpy(&fill, sampler.fill, sampler.source.channels)
    if sampler.taps == NEAREST and is_grey:
        copy_as_pillow(sampler, map, panel, 1, vi_splat(fill))
    elif sampler.taps == NEAREST:
        copy_as_pillow(sampler, map, panel, 4, vi_splat(fill))
    elif is_grey:
        filter_as_pillow(sampler, map, panel, 1, vi_splat(fill))
    elif is_padded:
        filter_as_pillow(sampler, map, panel, 3, vi_splat(fill))
    else:
        filter_as_pillow(sampler, map, panel, 4, vi_splat(fill))

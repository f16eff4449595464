# Turns rows of samples into rows of pixels, with libjpeg's "fancy" upsampling and its conversion from YCbCr.
#
# Where chroma has half the resolution, each pixel takes 3/4 of the nearest sample and 1/4 of the next nearest, along
# each such axis. Past the image's edge, the next nearest is the nearest again. Rounding leans up and down in turn.
#
# All rows here are scratch with ROW_MARGIN on both sides, so loops work on whole vectors. Only the target is exact.

cdef enum:
    ROW_MARGIN = 2 * VECTOR_BYTES
    SHORTS_PER_VECTOR = VECTOR_BYTES // 2
    PREFETCH_BYTES = 1024  # ahead in the target, which is seldom in the cache

cdef enum Colours:  # what a pixel's first three bytes hold
    AS_GREY  # the luma in each. There is no chroma.
    AS_RGB
    AS_BGR


cdef inline vs thrice_plus(vs near, vs far) noexcept nogil:
    return vs_add(vs_add(near, near), vs_add(near, far))


cdef void upsample_down(
    const uint8_t* near, const uint8_t* far, int16_t bias, uint8_t* target, Py_ssize_t count
) noexcept nogil:
    """target[i] = (3*near[i] + far[i] + bias) >> 2"""
    cdef Py_ssize_t vector, i
    cdef vs total
    for vector in range(divide_up(count, SHORTS_PER_VECTOR)):
        i = vector * SHORTS_PER_VECTOR
        total = thrice_plus(vs_load_bytes(near + i), vs_load_bytes(far + i))
        vs_store_bytes(target + i, vs_shift_right(vs_add(total, vs_splat(bias)), 2))


cdef void sum_down(const uint8_t* near, const uint8_t* far, int16_t* sums, Py_ssize_t count) noexcept nogil:
    """sums[i] = 3*near[i] + far[i]"""
    cdef Py_ssize_t vector, i
    for vector in range(divide_up(count, SHORTS_PER_VECTOR)):
        i = vector * SHORTS_PER_VECTOR
        vi_store(sums + i, vs_bits(thrice_plus(vs_load_bytes(near + i), vs_load_bytes(far + i))))


cdef void upsample_across(
    const int16_t* sums, int16_t even_bias, int16_t odd_bias, uint8_t* target, Py_ssize_t count
) noexcept nogil:
    """target[2i] = (3*sums[i] + sums[i - 1] + even_bias) >> 4; target[2i + 1] likewise, with sums[i + 1]."""
    cdef Py_ssize_t vector, i
    cdef vs near, even, odd
    for vector in range(divide_up(count, SHORTS_PER_VECTOR)):
        i = vector * SHORTS_PER_VECTOR
        near = vs_load(sums + i)
        near = vs_add(vs_add(near, near), near)
        even = vs_shift_right(vs_add(vs_add(near, vs_load(sums + i - 1)), vs_splat(even_bias)), 4)
        odd = vs_shift_right(vs_add(vs_add(near, vs_load(sums + i + 1)), vs_splat(odd_bias)), 4)
        vi_store(target + 2 * i, vs_bits(vs_add(even, vs_shift_left(odd, 8))))


cdef inline void to_rgb(vs luma, vs cb, vs cr, vs* rgb) noexcept nogil:
    """R = Y + 1.402 Cr; G = Y - 0.34414 Cb - 0.71414 Cr; B = Y + 1.772 Cb, where chroma is centred on 0.

    These weights of 15 bits round every input as libjpeg's of 16 bits do.
    """
    cb = vs_sub(cb, vs_splat(MID_GREY))
    cr = vs_sub(cr, vs_splat(MID_GREY))
    cdef vi half = vi_splat(1 << 14)
    cdef vi green_low = vi_shift_right(vi_add(vs_weigh_low(cb, -11277, cr, -23401), half), 15)
    cdef vi green_high = vi_shift_right(vi_add(vs_weigh_high(cb, -11277, cr, -23401), half), 15)
    rgb[0] = vs_add(vs_add(luma, cr), vs_mul_fraction(cr, 13173))
    rgb[1] = vs_add(luma, vs_narrow(green_low, green_high))
    rgb[2] = vs_add(vs_add(luma, cb), vs_mul_fraction(cb, 25297))


cdef inline void convert_vector(
    const uint8_t** rows, Py_ssize_t x, Colours colours, char* target, int pixel_bytes
) noexcept nogil:
    """Write VECTOR_BYTES pixels of 3 or 4 bytes, from column x of the rows of Y, Cb and Cr."""
    cdef vi zero = vi_splat(0), luma = vi_load(rows[0] + x), cb, cr, red, green, blue
    cdef vs[3] low
    cdef vs[3] high
    if colours == AS_GREY:
        red = green = blue = luma
    else:
        cb, cr = vi_load(rows[1] + x), vi_load(rows[2] + x)
        to_rgb(vs_zip_low_bytes(luma, zero), vs_zip_low_bytes(cb, zero), vs_zip_low_bytes(cr, zero), low)
        to_rgb(vs_zip_high_bytes(luma, zero), vs_zip_high_bytes(cb, zero), vs_zip_high_bytes(cr, zero), high)
        red, green, blue = vs_to_bytes(low[0], high[0]), vs_to_bytes(low[1], high[1]), vs_to_bytes(low[2], high[2])
    if colours == AS_BGR:
        red, blue = blue, red
    if pixel_bytes == 3:
        vb_store_triples(target, red, green, blue)
    else:
        vb_store_quads(target, red, green, blue, vb_splat(OPAQUE))


cdef inline void convert_pixels(
    const uint8_t** samples, Colours colours, char* target, int pixel_bytes, Py_ssize_t width
) noexcept nogil:
    cdef char[4 * VECTOR_BYTES] short_row
    cdef Py_ssize_t x = 0, last = width - VECTOR_BYTES
    cdef const uint8_t* rows[3]
    rows[:] = [samples[0], samples[1], samples[2]]  # a copy, which no store to the target can change
    if last < 0:
        convert_vector(rows, 0, colours, short_row, pixel_bytes)
        memcpy(target, short_row, width * pixel_bytes)
        return
    while x < last:
        prefetch(target, x * pixel_bytes + PREFETCH_BYTES)
        prefetch(target, x * pixel_bytes + PREFETCH_BYTES + CACHE_LINE)
        convert_vector(rows, x, colours, target + x * pixel_bytes, pixel_bytes)
        x += VECTOR_BYTES
    convert_vector(rows, last, colours, target + last * pixel_bytes, pixel_bytes)  # which may overlap the one before


cdef void convert_row(
    const uint8_t** rows, Colours colours, char* target, Py_ssize_t pixel_bytes, Py_ssize_t width
) noexcept nogil:
    """Write a row of luma alone, of three colours, or of those and an opaque byte. Each case gets a loop of its own."""
    if pixel_bytes == 1:
        memcpy(target, rows[0], width)
    elif colours == AS_GREY:
        convert_pixels(rows, AS_GREY, target, <int>pixel_bytes, width)
    elif pixel_bytes == 4:
        convert_pixels(rows, colours, target, 4, width)
    elif colours == AS_RGB:
        convert_pixels(rows, AS_RGB, target, 3, width)
    else:
        convert_pixels(rows, AS_BGR, target, 3, width)

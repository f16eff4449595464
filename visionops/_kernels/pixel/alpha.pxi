# Pillow filters an image that has alpha by multiplying its colours by that, and dividing them again afterwards.
# Each function does LANES pixels of 4 bytes, whose last is the alpha.

cdef inline vs scaled_by_alpha(vs colours, vs alphas) noexcept nogil:
    """t = colour*alpha + 128, and then (t*257) >> 16, which is the product over 255, rounded."""
    return vs_mul_high(vs_add(vs_mul(colours, alphas), vs_splat(128)), vs_splat(257))


cdef inline vi premultiplied(vi pixels) noexcept nogil:
    cdef vi alpha = vi_byte(pixels, 3)
    cdef vs red_blue = vs_from_bits(vi_and(pixels, vi_splat(0x00ff00ff)))  # r 0 b 0
    cdef vs green_alpha = vs_shift_right(vs_from_bits(pixels), 8)          # g 0 a 0
    red_blue = scaled_by_alpha(red_blue, vs_from_bits(vi_or(alpha, vi_shift_left(alpha, 16))))
    green_alpha = scaled_by_alpha(green_alpha, vs_from_bits(vi_or(alpha, vi_splat(255 << 16))))  # alpha stays
    return vi_or(vs_bits(red_blue), vs_bits(vs_shift_left(green_alpha, 8)))


cdef inline vi grey_as_colours(vi pixels) noexcept nogil:
    """l - - a  ->  l l l a"""
    return vi_shuffle_bytes(pixels, byte_pattern(0x03000000, 0x07040404, 0x0b080808, 0x0f0c0c0c))


cdef inline vi divided_by_alpha(vi pixels) noexcept nogil:
    """Compute min(255*colour // alpha, 255), or the colour itself where alpha is 0.

    A quotient that is not whole is at least 1/255 from the next whole number. Below 256, float32's error is far under
    the 1/512 that we add, so truncating is exact.
    """
    cdef vi alpha = vi_byte(pixels, 3)
    cdef vf divisor = vf_select(vi_equal(alpha, vi_splat(0)), vf_splat(255), vf_from_int(alpha))
    cdef vf gain = vf_div(vf_splat(255), divisor)
    cdef vi[3] colours
    cdef int c
    for c in range(3):
        colours[c] = vf_truncate(vf_fma(vf_from_int(vi_byte(pixels, c)), gain, vf_splat(1.0 / 512)))
    return joined_bytes(colours[0], colours[1], colours[2], alpha)  # which saturates

# torchvision's hue shift of a Pillow image: to 8-bit HSV, a wrapping addition, and back.
#
# Pillow mixes float32 and doubles. These unfused float32 steps are not the same ones, but a test shows that they
# give the same bytes for all 2^24 colours, and on the way back for every shift.

cdef inline vi hue_of(vf red, vf green, vf blue, vf value, vf least) noexcept nogil:
    """Find Pillow's hue.

    In sixths of a turn, hue is an odd number plus or minus how far the middle channel lies below the greatest.
    """
    cdef vf middle = vf_max(vf_min(red, green), vf_min(vf_max(red, green), blue))
    cdef vf below = vf_div(vf_sub(value, middle), vf_max(vf_sub(value, least), vf_splat(1)))
    cdef vm is_red = vf_equal(red, value), is_green = vf_equal(green, value)
    # The channel after the greatest, less the one before it, has the sign of the way from the primary colour.
    cdef vf lean = vf_select(is_red, vf_sub(green, blue), vf_select(is_green, vf_sub(blue, red), vf_sub(red, green)))
    cdef vf primary = vf_select(is_red, vf_splat(0), vf_select(is_green, vf_splat(2), vf_splat(4)))
    cdef vi sign = vi_and(vf_bits(lean), vi_splat(-0x7fffffff - 1))
    cdef vf odd = vf_add(primary, vf_from_bits(vi_xor(vf_bits(vf_splat(1)), sign)))
    cdef vf turns = vf_div(vf_sub(odd, vf_from_bits(vi_xor(vf_bits(below), sign))), vf_splat(6))
    turns = vf_add(turns, vf_keep(vf_greater(vf_splat(0), turns), vf_splat(1)))
    # 255*turns is 256*turns - turns, whose floor needs no rounded product.
    cdef vf scaled = vf_mul(turns, vf_splat(256))
    cdef vi whole = vf_truncate(scaled)
    return vi_sub(whole, vi_keep(vf_greater(turns, vf_sub(scaled, vf_from_int(whole))), vi_splat(1)))


cdef inline vi colour_of(vi hue, vf saturation, vf value) noexcept nogil:
    """Turn Pillow's HSV back into RGB.

    Each channel is value - round(value*saturation*fall / (255*85)), where `fall` goes from 0 to 85 and back.

    A turn is 510 in twice the hue. Red's fall is how far past 85 that lies from 0; green's is from 170, blue's 340.
    """
    cdef vf angle = vf_from_int(vi_add(hue, hue)), depth = vf_mul(value, saturation), fall
    cdef vf red = vf_sub(vf_splat(170), vf_max(vf_sub(angle, vf_splat(255)), vf_sub(vf_splat(255), angle)))
    cdef vf green = vf_sub(vf_max(vf_sub(angle, vf_splat(170)), vf_sub(vf_splat(170), angle)), vf_splat(85))
    cdef vf blue = vf_sub(vf_max(vf_sub(angle, vf_splat(340)), vf_sub(vf_splat(340), angle)), vf_splat(85))
    cdef vi[3] drops
    cdef int c
    for c in range(3):
        fall = vf_clamp(red if c == 0 else green if c == 1 else blue, 0, 85)
        drops[c] = vf_round(vf_mul(vf_mul(depth, fall), vf_splat(1.0 / (255 * 85))))
    cdef vi greatest = vf_truncate(value)
    return vi_or(vi_or(vi_sub(greatest, drops[0]), vi_shift_left(vi_sub(greatest, drops[1]), 8)),
                 vi_shift_left(vi_sub(greatest, drops[2]), 16))


cdef inline void shift_hue(const char* source, char* target, Py_ssize_t count, int32_t shift) noexcept nogil:
    """Shift the hues of whole vectors of pixels. Two short loops overlap their divisions better than one long one."""
    cdef vf red, green, blue, value, least, saturation
    cdef vi words, hue
    cdef Py_ssize_t i
    for i in range(count // LANES):
        words = vi_load(source + i * sizeof(vi))
        red, green, blue = vf_from_int(vi_byte(words, 0)), vf_from_int(vi_byte(words, 1)), vf_from_int(vi_byte(words,
                                                                                                               2))
        value, least = vf_max(vf_max(red, green), blue), vf_min(vf_min(red, green), blue)
        saturation = vf_mul(vf_div(vf_sub(value, least), vf_max(value, vf_splat(1))), vf_splat(255))
        hue = vi_and(vi_add(hue_of(red, green, blue, value, least), vi_splat(shift)), vi_splat(255))
        vi_store(target + i * sizeof(vi), vi_or(vi_or(hue, vi_shift_left(vf_truncate(saturation), 8)),
                                                vi_shift_left(vf_truncate(value), 16)))
    for i in range(count // LANES):
        words = vi_load(target + i * sizeof(vi))
        vi_store(target + i * sizeof(vi),
                 colour_of(vi_byte(words, 0), vf_from_int(vi_byte(words, 1)), vf_from_int(vi_byte(words, 2))))

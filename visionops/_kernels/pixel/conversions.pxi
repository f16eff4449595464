# Between RGB, grey, packed bytes and float planes. Each function does LANES pixels.

cdef inline vi grey_of(const char* source) noexcept nogil:
    """Compute (19595*R + 38470*G + 7471*B + 32768) >> 16. Green's weight is too large for 16 bits, so it is doubled
    after.
    """
    cdef vi words = vi_load(source)
    cdef vi red_blue = vs_dot_pairs(vs_from_bits(vi_and(words, vi_splat(0x00ff00ff))),
                                    vs_from_bits(vi_splat(19595 | 7471 << 16)))
    cdef vi green = vs_dot_pairs(vs_shift_right(vs_from_bits(words), 8), vs_from_bits(vi_splat(38470 // 2)))
    return vi_shift_right(vi_add(vi_add(red_blue, vi_splat(32768)), vi_add(green, green)), 16)


cdef inline vi from_grey(vi levels) noexcept nogil:
    """Make RGB pixels of grey levels:  l . . .  ->  l l l 255"""
    return vi_or(vi_shuffle_bytes(levels, byte_pattern(0, 0x040404, 0x080808, 0x0c0c0c)), vi_splat(-0x1000000))


cdef inline vi grey_and_alpha(const char* source) noexcept nogil:
    """Of pixels of mode LA:  l - - a  ->  l a 0 0"""
    cdef vi words = vi_load(source)
    return vi_or(vi_byte(words, 0), vi_shift_left(vi_byte(words, 3), 8))


cdef inline void to_unit_planes(vi words, char* target, Py_ssize_t plane_stride, int bands) noexcept nogil:
    """Divide byte c of each word by 255, into plane c. A product with 1/255 would round in another way."""
    cdef int c
    for c in range(bands):
        vf_store(target + c * plane_stride, vf_div(vf_from_int(vi_byte(words, c)), vf_splat(255)))


def grey_total(View picture not None):
    """Return the sum of a Pillow image's grey levels."""
    require(picture.array.ndim == 3 and picture.array.itemsize == 1, "not a picture")
    cdef Image image = image_of(&picture.array, True)
    cdef Py_ssize_t step = LANES * image.channels, size = image.width * image.channels, y, i
    cdef bint is_padded = picture.array.is_padded
    cdef int64_t total = 0
    cdef const char* row
    cdef vi sums, tail
    require(image.channels == (4 if is_padded else 1) and image.width <= MAX_SIDE, "not a picture")
    with nogil:
        for y in range(image.height):
            row, sums, tail = row_address(&image, y), vi_splat(0), vi_splat(0)
            for i in range(size // step):
                sums = vi_add(sums, grey_of(row + i * step) if is_padded else vi_load_bytes(row + i * step))
            if size % step:
                memcpy(&tail, row + size - size % step, size % step)
                sums = vi_add(sums, grey_of(<const char*>&tail) if is_padded else vi_load_bytes(&tail))
            for i in range(LANES):
                total += int_lane(&sums, <int>i)
    return total


def fill_picture(View source not None, View picture not None):
    """Copy uint8 [3, H, W], planar or interleaved, into a Pillow image of mode RGB."""
    require(source.array.ndim == picture.array.ndim == 3 and picture.array.is_padded and picture.is_writable,
            "no images")
    cdef Image planes = image_of(&source.array, False), target = image_of(&picture.array, True)
    cdef bint is_whole = has_whole_pixels(&planes)
    require(planes.channels == 3 and planes.itemsize == 1 and (is_whole or planes.col_stride == 1), "not RGB")
    require(planes.height == target.height and planes.width == target.width, "the sizes differ")
    cdef Py_ssize_t stride = planes.channel_stride, y, i, c
    cdef const char* row
    cdef char* output
    cdef vi words
    with nogil:
        for y in range(planes.height):
            row, output = row_address(&planes, y), row_address(&target, y)
            for i in range(planes.width // LANES):
                words = vi_load_triples(row + 3 * i * LANES) if is_whole else vi_or(vi_or(
                    vi_load_bytes(row + i * LANES), vi_shift_left(vi_load_bytes(row + stride + i * LANES), 8)),
                    vi_shift_left(vi_load_bytes(row + 2 * stride + i * LANES), 16))
                vi_store(output + i * sizeof(vi), vi_or(words, vi_splat(-0x1000000)))
            for i in range(planes.width // LANES * LANES, planes.width):
                for c in range(4):
                    output[4 * i + c] = pixel_address(&planes, c, y, i)[0] if c < 3 else <char>-1

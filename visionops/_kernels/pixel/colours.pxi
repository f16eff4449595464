# torchvision's ops that mix a pixel's three channels. Each step is rounded where torch rounds it, and v1's differ.
#
# A chunk of any layout is loaded into planes of floats, changed there, and stored.

cdef enum:
    CHUNK_VECTORS = 32
    CHUNK_PIXELS = CHUNK_VECTORS * LANES

cdef struct Pixel:
    vf[3] c


cdef inline vf grey_level(const Pixel* pixel, bint fuses, bint is_bytes) noexcept nogil:
    cdef vf red = vf_mul(pixel.c[0], vf_splat(0.2989)), green = vf_splat(0.587), blue = vf_splat(0.114)
    cdef vf grey = (vf_fma(pixel.c[2], blue, vf_fma(pixel.c[1], green, red)) if fuses
                    else vf_add(vf_add(red, vf_mul(pixel.c[1], green)), vf_mul(pixel.c[2], blue)))
    return vf_floor(grey) if is_bytes else grey


cdef inline void saturate(Pixel* pixel, vf kept, vf rest, bint fuses, bint is_bytes) noexcept nogil:
    cdef vf grey = grey_level(pixel, fuses, is_bytes), own
    cdef int c
    for c in range(3):
        own = vf_mul(pixel.c[c], kept)
        own = vf_fma(grey, rest, own) if fuses else vf_add(own, vf_mul(grey, rest))
        pixel.c[c] = vf_clamp(own, 0, 255 if is_bytes else 1)


cdef inline vf poison(vf a) noexcept nogil:
    """Return 0, or NaN if `a` is not finite, as when torch multiplies it by a mask."""
    return vf_sub(a, a)


cdef inline void to_hsv(Pixel* pixel, vf shift, bint is_v1, bint is_bytes) noexcept nogil:
    """Convert RGB to HSV, and shift the hue."""
    cdef vf r = pixel.c[0], g = pixel.c[1], b = pixel.c[2], one = vf_splat(1)
    cdef vf value = vf_max(b, vf_max(g, r)), spread = vf_sub(value, vf_min(b, vf_min(g, r)))
    if not is_bytes:  # torch's extremes pass a NaN on
        value = vf_select(vm_and(vf_equal(g, g), vf_equal(b, b)), value, vf_splat(NAN))
        spread = vf_select(vf_equal(value, value), spread, value)
    cdef vm is_red = vf_equal(value, r), is_green = vf_equal(value, g), is_grey = vf_equal(spread, vf_splat(0))
    cdef vf divisor = vf_select(is_grey, one, spread)
    cdef vf before = vf_div(vf_sub(value, vf_select(is_red, b, vf_select(is_green, r, g))), divisor)
    cdef vf after = vf_div(vf_sub(value, vf_select(is_red, g, vf_select(is_green, b, r))), divisor)
    cdef vf hue = vf_sub(vf_add(before, vf_select(is_red, vf_splat(0), vf_select(is_green, vf_splat(2), vf_splat(4)))),
                         after)
    if not is_bytes:  # torch computes the other two cases as well
        hue = vf_add(hue, poison(spread))
    hue = vf_add(vf_div(hue, vf_splat(6)) if is_v1 else vf_mul(hue, vf_splat(1.0 / 6)), one)
    hue = vf_add(vf_sub(hue, vf_floor(hue)), shift)
    pixel.c[0], pixel.c[1] = vf_sub(hue, vf_floor(hue)), vf_div(spread, vf_select(is_grey, one, value))
    pixel.c[2] = value


cdef inline void from_hsv(Pixel* pixel, bint is_v1, bint is_bytes) noexcept nogil:
    cdef vf one = vf_splat(1), saturation = pixel.c[1], v = pixel.c[2], sixths = vf_mul(pixel.c[0], vf_splat(6))
    cdef vf sector = vf_floor(sixths), f = vf_sub(sixths, sector), fallen = vf_mul(saturation, f)
    cdef vf p = vf_sub(one, saturation), q = vf_mul(vf_sub(one, fallen), v)
    cdef vf t = vf_mul(vf_sub(one, vf_mul(saturation, vf_sub(one, f))) if is_v1 else vf_add(fallen, p), v)
    p = vf_mul(p, v)
    if not is_bytes:  # from bytes, they stray from 0 to 1 by too little to change a result
        p, q, t = vf_clamp(p, 0, 1), vf_clamp(q, 0, 1), vf_clamp(t, 0, 1)
    cdef vm[6] past  # a hue of 1 is in sector 6, which is sector 0
    cdef int k
    if not is_bytes:  # torch casts a NaN to the least integer, which is in sector 4
        sector = vf_select(vf_equal(sector, sector), sector, vf_splat(4))
    for k in range(6):
        past[k] = vf_greater(sector, vf_splat(k))
    pixel.c[0] = vf_select(past[4], v, vf_select(past[3], t, vf_select(past[1], p, vf_select(past[0], q, v))))
    pixel.c[1] = vf_select(past[5], t, vf_select(past[3], p, vf_select(past[2], q, vf_select(past[0], v, t))))
    pixel.c[2] = vf_select(past[5], p, vf_select(past[4], q, vf_select(past[2], v, vf_select(past[1], t, p))))
    for k in range(3):
        if is_bytes:
            pixel.c[k] = vf_mul(pixel.c[k], vf_splat(255 + 1.0 - 1e-3))
        elif is_v1:  # it chooses by multiplying all four with a mask
            pixel.c[k] = vf_add(pixel.c[k], poison(vf_add(vf_add(p, q), vf_add(t, v))))


cdef inline void turn_hues(Pixel* pixels, Py_ssize_t count, vf shift, bint is_v1, bint is_bytes) noexcept nogil:
    """Shift the hues of a run of pixels. Short loops overlap their divisions better than one long one."""
    cdef Py_ssize_t i
    cdef int c
    for i in range(count):
        if is_bytes:
            for c in range(3):
                pixels[i].c[c] = vf_div(pixels[i].c[c], vf_splat(255)) if is_v1 else vf_mul(pixels[i].c[c],
                                                                                            vf_splat(1.0 / 255))
        to_hsv(&pixels[i], shift, is_v1, is_bytes)
    for i in range(count):
        from_hsv(&pixels[i], is_v1, is_bytes)


cdef inline void load_pixels(
    const char* data, Py_ssize_t plane_stride, Py_ssize_t count, Pixel* pixels, int itemsize, bint is_whole
) noexcept nogil:
    cdef Py_ssize_t i
    cdef vi words
    cdef int c
    for i in range(count):
        if not is_whole:
            for c in range(3):
                pixels[i].c[c] = floats_at(data + c * plane_stride + i * LANES * itemsize, itemsize)
        elif itemsize == 4:
            vf_load_triples(data + 12 * LANES * i, pixels[i].c)
        else:
            words = vi_load_triples(data + 3 * LANES * i)
            for c in range(3):
                pixels[i].c[c] = vf_from_int(vi_byte(words, c))


cdef inline void store_pixels(
    char* data, Py_ssize_t plane_stride, Py_ssize_t count, const Pixel* pixels, int itemsize, bint is_whole,
    int channels,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef const vf* values
    cdef int c
    for i in range(count):
        values = &pixels[i].c[0]
        if not is_whole:
            for c in range(channels):
                store_words(data + c * plane_stride + i * LANES * itemsize,
                            vf_truncate(values[c]) if itemsize == 1 else vf_bits(values[c]), itemsize)
        elif itemsize == 4:
            vf_store_triples(data + 12 * LANES * i, values[0], values[1], values[2])
        else:
            vi_store_triples(data + 3 * LANES * i, joined_bytes(
                vf_truncate(values[0]), vf_truncate(values[1]), vf_truncate(values[2]), vi_splat(0)))


@cython.final
cdef class Colours(RowJob):
    """A ColourOp over uint8 or float32 [..., 3, H, W]. GREY's target has one channel, and may be float32."""
    cdef ColourOp op
    cdef double amount
    cdef bint is_v1, fuses, is_whole

    def __cinit__(self, ColourOp op, source, target, double amount, bint is_v1, bint fuses):
        require(op in (GREY, SATURATION, HUE), "an unknown op")  # `change` takes any other for its last
        self.describe(source, target, False, 8, True)
        require(self.source.channels == 3 and self.target.channels == (1 if op == GREY else 3), "the wrong channels")
        require(self.source.height == self.target.height and self.source.width == self.target.width, "the sizes differ")
        require(self.source.itemsize in (1, 4) and self.target.itemsize in (self.source.itemsize, 4), "wrong dtypes")
        self.op, self.amount, self.is_v1, self.fuses = op, amount, is_v1, fuses
        self.is_whole = op != GREY and has_whole_pixels(&self.target)
        self.owners, self.nanoseconds = (source, target), self.sources.size * (0.6 if op == HUE else 0.25)

    cdef void work_on_rows(
        self, const Image* source, const Image* target, Py_ssize_t plane, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t source_step = self.together * source.itemsize, length = source.width, y, done, count, rest, c
        cdef Py_ssize_t target_step = (3 if self.is_whole else 1) * target.itemsize
        cdef Pixel source_rest, target_rest
        cdef const char* row
        cdef char* output
        memset(&source_rest, 0, sizeof(Pixel))
        if source.row_stride == length * source_step and target.row_stride == length * target_step:
            length, bottom = length * (bottom - top), top + 1
        rest = length % LANES
        for y in range(top, bottom):
            row, output, done = row_address(source, y), row_address(target, y), 0
            while done < length - rest:
                count = min(length - rest - done, <Py_ssize_t>CHUNK_PIXELS)
                self.convert(row + done * source_step, source.channel_stride, output + done * target_step,
                             target.channel_stride, count // LANES)
                done += count
            if rest:
                for c in range(3 // self.together):
                    memcpy(&source_rest.c[c], row + c * source.channel_stride + done * source_step, rest * source_step)
                self.convert(<char*>&source_rest, sizeof(vf), <char*>&target_rest, sizeof(vf), 1)
                for c in range(1 if self.is_whole else target.channels):
                    memcpy(output + c * target.channel_stride + done * target_step, &target_rest.c[c],
                           rest * target_step)

    cdef void convert(
        self, const char* source, Py_ssize_t source_stride, char* target, Py_ssize_t target_stride, Py_ssize_t count
    ) noexcept nogil:
        cdef Pixel[CHUNK_VECTORS] pixels
        if self.source.itemsize == 1:
            load_pixels(source, source_stride, count, pixels, 1, self.together > 1)
            self.change(pixels, count, True)
        else:
            load_pixels(source, source_stride, count, pixels, 4, self.together > 1)
            self.change(pixels, count, False)
        if self.target.itemsize == 1:
            store_pixels(target, target_stride, count, pixels, 1, self.is_whole, 1 if self.op == GREY else 3)
        else:
            store_pixels(target, target_stride, count, pixels, 4, self.is_whole, 1 if self.op == GREY else 3)

    cdef inline void change(self, Pixel* pixels, Py_ssize_t count, bint is_bytes) noexcept nogil:
        cdef vf amount = vf_splat(<float>self.amount), rest = vf_splat(<float>(1 - self.amount))
        cdef bint fuses = self.fuses
        cdef Py_ssize_t i
        if self.op == GREY:
            for i in range(count):
                pixels[i].c[0] = grey_level(&pixels[i], fuses, is_bytes)
        elif self.op == SATURATION:
            for i in range(count):
                saturate(&pixels[i], amount, rest, fuses, is_bytes)
        elif self.is_v1:
            turn_hues(pixels, count, amount, True, is_bytes)
        else:
            turn_hues(pixels, count, amount, False, is_bytes)


cdef inline vf add_greys(
    const char* row, Py_ssize_t plane_stride, Py_ssize_t count, bint is_whole, bint fuses
) noexcept nogil:
    cdef vf total = vf_splat(0)
    cdef Pixel pixel
    cdef Py_ssize_t i
    for i in range(count):
        load_pixels(row + i * LANES * (3 if is_whole else 1), plane_stride, 1, &pixel, 1, is_whole)
        total = vf_add(total, grey_level(&pixel, fuses, True))
    return total


def grey_means(View images not None, bint fuses):
    """Find the mean grey of each uint8 image of [..., 3, H, W]. Its sum must be exact in float32, in any order."""
    cdef Image first = image_of(&images.array, False), image = first
    cdef bint is_whole = has_whole_pixels(&first)
    cdef Py_ssize_t step = 3 if is_whole else 1, pixels = first.height * first.width, length = first.width, index, y, c
    require(first.channels == 3 and first.itemsize == 1 and 0 < 255 * pixels < 1 << 24, "cannot sum these")
    require(is_whole or first.col_stride == 1, "rows must be contiguous")
    if first.row_stride == length * step:
        length = pixels
    cdef Py_ssize_t rest = length % LANES
    cdef const char* row
    cdef vi[3] tail
    cdef vf totals
    cdef float total
    means = []
    for index in range(images.array.size // (3 * pixels)):
        image.data, totals, total = first.data + leading_offset(&images.array, 3, index), vf_splat(0), 0
        for y in range(pixels // length):
            row = row_address(&image, y)
            totals = vf_add(totals, add_greys(row, 0, length // LANES, True, fuses) if is_whole
                            else add_greys(row, image.channel_stride, length // LANES, False, fuses))
            if rest:
                for c in range(3 // step):
                    tail[c] = vi_load_some(row + c * image.channel_stride + (length - rest) * step, rest * step)
                totals = vf_add(totals, add_greys(<char*>tail, sizeof(vi), 1, is_whole, fuses))
        for c in range(LANES):
            total += (<float*>&totals)[c]
        means.append(<float>(total / <float>pixels))
    return means

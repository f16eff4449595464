# Pillow's GaussianBlur: three box blurs across and then three down, each rounded to bytes.
#
# A box has a fractional radius: the taps within `radius` have one weight, and the two just past them another.
# Values stay 16-bit between the passes, and each pass down keeps only the rows that the next one needs.

cdef enum:
    PASSES = 3
    LARGEST_RADIUS = 32  # each tap is added on its own, so past this Pillow's running sums are as quick
    BOX_TAPS = 2 * LARGEST_RADIUS + 3

cdef struct Box:
    int radius
    int32_t inner, outer  # weights, of 24 bits


cdef bint find_box(double wide_sigma, Box* box) noexcept nogil:
    """Find the box whose variance is a third of the Gaussian's, in Pillow's float32 steps. False if it is too large."""
    if not 0 <= wide_sigma <= LARGEST_RADIUS:
        return False
    cdef float sigma = <float>wide_sigma, one = 1, two = 2, three = 3, six = 6, variance = sigma * sigma / three
    cdef float whole = <float>floor((<float>sqrt(12.0 * variance + 1) - 1.0) / 2)
    cdef float rest = (two * whole + one) * (whole * (whole + one) - three * variance)
    cdef float radius = whole + rest / (six * (variance - (whole + one) * (whole + one)))
    box.radius, box.inner = <int>radius, <int32_t>(<float>(1 << 24) / (radius * two + one))
    cdef int32_t spare = (1 << 24) - (2 * box.radius + 1) * box.inner
    box.outer = spare // 2
    return spare >= 0


def can_blur(double sigma):
    cdef Box box
    return find_box(sigma, &box)


cdef inline vi weigh_box(vs sums, vs high, vs low) noexcept nogil:
    """Compute (inner*A + outer*B) >> 23 for pairs (A, B), with the weights in two halves of 12 bits."""
    cdef vi total = vi_add(vs_dot_pairs(sums, high), vi_shift_right(vs_dot_pairs(sums, low), 12))
    return vi_shift_right(total, 11)


cdef inline void blur_line_as(
    const int16_t** given, Box box, int radius, int16_t* output, Py_ssize_t count
) noexcept nogil:
    cdef vs high = vs_from_bits(vi_splat(box.inner >> 12 | box.outer >> 12 << 16))
    cdef vs low = vs_from_bits(vi_splat(box.inner & 4095 | (box.outer & 4095) << 16)), inner, outer, doubled
    cdef const int16_t* taps[BOX_TAPS]
    cdef Py_ssize_t i = 0
    cdef int t
    for t in range(2 * radius + 3):
        taps[t] = given[t]
    while i < count:
        inner = vs_from_bits(vi_load(taps[1] + i))
        for t in range(2, 2 * radius + 2):
            inner = vs_add(inner, vs_from_bits(vi_load(taps[t] + i)))
        outer = vs_add(vs_from_bits(vi_load(taps[0] + i)), vs_from_bits(vi_load(taps[2 * radius + 2] + i)))
        doubled = vs_narrow(weigh_box(vs_zip_low(inner, outer), high, low),
                            weigh_box(vs_zip_high(inner, outer), high, low))
        vi_store(output + i, vs_bits(vs_shift_right(vs_add(doubled, vs_splat(1)), 1)))
        i += 2 * LANES


cdef void blur_line(const int16_t** taps, Box box, int16_t* output, Py_ssize_t count) noexcept nogil:
    """Blur one line. It writes whole vectors, so it may pass `count`."""
    if box.radius == 0:
        blur_line_as(taps, box, 0, output, count)
    elif box.radius == 1:
        blur_line_as(taps, box, 1, output, count)
    else:
        blur_line_as(taps, box, box.radius, output, count)


cdef struct Lines:
    int16_t* padded  # two, with margins, for the passes across
    int16_t* rings  # the input of each pass down
    Py_ssize_t[PASSES] made  # the next row of each ring


@cython.final
cdef class BoxBlur(RowJob):
    """Of one Pillow image, whose padding is blurred too. can_blur must hold for both sigmas."""
    cdef Box across, down
    cdef Py_ssize_t count, margin, line, ring_rows

    def __cinit__(self, source, target, double sigma_x, double sigma_y):
        self.describe(source, target, True, 32)
        self.require_same_layout()
        require(source.shape == target.shape and self.source.itemsize == 1, "the images differ")
        require(find_box(sigma_x, &self.across) and find_box(sigma_y, &self.down), "a sigma is too large")
        self.owners = (source, target)
        self.count, self.ring_rows = self.source.width * self.together, 2 * self.down.radius + 3
        self.margin = divide_up((self.across.radius + 1) * self.together, 2 * LANES) * 2 * LANES
        self.line = divide_up(self.count, 2 * LANES) * 2 * LANES
        self.nanoseconds = self.targets.size * (0.8 + 0.1 * (self.across.radius + self.down.radius))

    cdef Py_ssize_t scratch_bytes(self) noexcept:
        return 2 * (2 * (self.line + 2 * self.margin) + PASSES * min(self.ring_rows, self.source.height) * self.line)

    cdef void work_on_rows(
        self, const Image* source, const Image* target, Py_ssize_t plane, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t y, i, whole = self.count - self.count % (2 * LANES)
        cdef char* output
        cdef Lines lines
        lines.padded = <int16_t*>scratch
        lines.rings = lines.padded + 2 * (self.line + 2 * self.margin)
        for i in range(<int>PASSES):
            lines.made[i] = max(top - (PASSES - i) * (self.down.radius + 1), 0)
        for y in range(top, bottom):
            self.pass_down(source, &lines, PASSES - 1, y, lines.padded)
            output, i = row_address(target, y), 0
            while i < whole:
                vs_store_bytes(output + i, vs_from_bits(vi_load(<int16_t*>scratch + i)))
                i += 2 * LANES
            for i in range(whole, self.count):
                output[i] = <char>lines.padded[i]

    cdef inline int16_t* ring_row(self, const Lines* lines, int ring, Py_ssize_t y) noexcept nogil:
        cdef uint32_t rows = <uint32_t>min(self.ring_rows, self.source.height)
        return lines.rings + (ring * <Py_ssize_t>rows + <uint32_t>y % rows) * self.line

    cdef void pass_down(
        self, const Image* source, Lines* lines, int ring, Py_ssize_t y, int16_t* output
    ) noexcept nogil:
        cdef const int16_t* taps[BOX_TAPS]
        cdef Py_ssize_t t, row, reach = self.down.radius + 1
        for row in range(lines.made[ring], min(y + reach + 1, source.height)):
            if ring:
                self.pass_down(source, lines, ring - 1, row, self.ring_row(lines, ring, row))
            else:
                self.passes_across(<const uint8_t*>row_address(source, row), lines, self.ring_row(lines, 0, row))
            lines.made[ring] = row + 1
        for t in range(self.ring_rows):
            taps[t] = self.ring_row(lines, ring, min(max(y - reach + t, 0), source.height - 1))
        blur_line(taps, self.down, output, self.count)

    cdef void passes_across(self, const uint8_t* row, const Lines* lines, int16_t* output) noexcept nogil:
        cdef Py_ssize_t count = self.count, pixel = self.together, reach = self.across.radius + 1, i = 0, t
        cdef int16_t* current = lines.padded + self.margin
        cdef int16_t* other = current + self.line + 2 * self.margin
        cdef const int16_t* taps[BOX_TAPS]
        cdef int number
        while i + 2 * LANES <= count:
            vi_store(current + i, vs_bits(vs_load_bytes(row + i)))
            i += 2 * LANES
        for i in range(i, count):
            current[i] = row[i]
        for number in range(<int>PASSES):
            for i in range(reach * pixel):  # the edge pixels repeat
                current[-1 - i], current[count + i] = current[pixel - 1 - i], current[count + i - pixel]
            for t in range(2 * reach + 1):
                taps[t] = current + (t - reach) * pixel
            blur_line(taps, self.across, output if number == PASSES - 1 else other, count)
            current, other = other, current

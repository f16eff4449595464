# torch's bilinear resize in float32, without antialiasing. It has two kernels, which round in different ways.
#
# With p the four taps, and x0, x1, y0 and y1 the weights across and down:
#
#   separable   (p00*x0 + p01*x1)*y0 + (p10*x0 + p11*x1)*y1
#   corners     p00*(y0*x0) + p01*(y0*x1) + p10*(y1*x0) + p11*(y1*x1)
#
# Where torch fuses, the second product of each sum is rounded, and the others are fused into it from left to right.
#
# Each source row that is needed is expanded once, to the left and right tap of every element of an output row.
# Two such rows are kept, and each output row is a blend of them.

cdef enum:
    BLOCKS = LANES // 4  # of 16 bytes, in a vector

cdef struct Columns:  # the taps of LANES adjacent elements of an output row
    vf right_weights
    # For the left taps and the right ones. With windows, a block of the vector loads the 16 bytes of the source row
    # that start at its window, and `places` shuffles them into its four lanes. For bytes 2, 4, 6 and 8, say:
    #
    #   places   2 - - - | 4 - - - | 6 - - - | 8 - - -      where - gives a zero
    #
    # Without windows, `places` holds each lane's byte offset in the row.
    vi[2] places
    int32_t[2][BLOCKS] windows


cdef inline Py_ssize_t next_tap(Py_ssize_t first, Py_ssize_t inputs, Py_ssize_t outputs) noexcept nogil:
    """Return the second tap.

    Along an axis that keeps its size it is the first again, which still gets multiplied by 0.
    """
    return first if inputs == outputs else min(first + 1, inputs - 1)


cdef inline vf fetch_taps(
    const char* row, const Columns* columns, int side, int itemsize, bint has_windows
) noexcept nogil:
    """Load the left (0) or right (1) taps."""
    cdef char* blocks[LANES]
    cdef int32_t[LANES] levels
    cdef vi words
    cdef int k
    if has_windows:
        for k in range(<int>BLOCKS):
            blocks[4 * k] = <char*>row + columns.windows[side][k]
        words = vi_shuffle_bytes(vf_bits(vf_load_blocks(blocks, 0)), columns.places[side])
    elif itemsize == 4:
        words = vi_gather(row, <const int32_t*>&columns.places[side])
    else:
        for k in range(LANES):
            levels[k] = <uint8_t>row[int_lane(&columns.places[side], k)]
        words = vi_load(levels)
    return vf_from_int(words) if itemsize == 1 else vf_from_bits(words)


cdef inline vf add_product(vf a, vf b, vf total, bint fuses) noexcept nogil:
    return vf_fma(a, b, total) if fuses else vf_add(vf_mul(a, b), total)


cdef inline void expand_row(
    const char* row, const Columns* columns, Py_ssize_t vectors, vf* taps, int itemsize, bint has_windows
) noexcept nogil:
    """Write a vector of left taps and then one of right taps, for each vector of an output row."""
    cdef Py_ssize_t i
    for i in range(vectors):
        taps[2 * i] = fetch_taps(row, columns + i, 0, itemsize, has_windows)
        taps[2 * i + 1] = fetch_taps(row, columns + i, 1, itemsize, has_windows)


cdef inline vf blend_taps(
    const vf* upper, const vf* lower, vf x1, vf y0, vf y1, bint by_corners, bint fuses
) noexcept nogil:
    cdef vf x0 = vf_sub(vf_splat(1), x1), total, above, below
    if by_corners:
        total = add_product(upper[0], vf_mul(y0, x0), vf_mul(upper[1], vf_mul(y0, x1)), fuses)
        total = add_product(lower[0], vf_mul(y1, x0), total, fuses)
        return add_product(lower[1], vf_mul(y1, x1), total, fuses)
    above = add_product(upper[0], x0, vf_mul(upper[1], x1), fuses)
    below = add_product(lower[0], x0, vf_mul(lower[1], x1), fuses)
    return add_product(above, y0, vf_mul(below, y1), fuses)


cdef inline void blend_rows(
    const vf* upper, const vf* lower, const Columns* columns, float fraction, char* output, Py_ssize_t length,
    int itemsize, bint by_corners, bint fuses,
) noexcept nogil:
    """Blend two rows into one of the output. `length` is at least LANES. The last vector overlaps the one before."""
    cdef vf y1 = vf_splat(fraction), y0 = vf_sub(vf_splat(1), y1), values
    cdef Py_ssize_t i
    for i in range(divide_up(length, LANES)):
        values = blend_taps(upper + 2 * i, lower + 2 * i, columns[i].right_weights, y0, y1, by_corners, fuses)
        store_floats(output + min(i * LANES, length - LANES) * itemsize, values, itemsize, LANES)


cdef bint fits_windows(const Columns* columns, int itemsize) noexcept nogil:
    """Tell whether the four offsets of each block lie within 16 bytes."""
    cdef const int32_t* offsets = <const int32_t*>columns.places
    cdef int block
    for block in range(2 * BLOCKS):
        if max(offsets[0], offsets[1], offsets[2], offsets[3]) + itemsize - least_of_four(offsets) > 16:
            return False
        offsets += 4
    return True


cdef inline int32_t least_of_four(const int32_t* offsets) noexcept nogil:
    return min(offsets[0], offsets[1], offsets[2], offsets[3])


cdef void open_windows(Columns* columns, int itemsize, int32_t row_bytes) noexcept nogil:
    """Turn the offsets into windows, none of which passes the row's end, and places in them."""
    cdef int32_t* places
    cdef int32_t window
    cdef int side, block, k
    for side in range(2):
        for block in range(<int>BLOCKS):
            places = <int32_t*>&columns.places[side] + 4 * block
            window = columns.windows[side][block] = min(least_of_four(places), row_bytes - 16)
            for k in range(4):
                if itemsize == 1:
                    places[k] = places[k] - window - 0x100  # the bytes i, -1, -1, -1
                else:
                    places[k] = (places[k] - window) * 0x01010101 + 0x03020100  # the bytes i to i + 3


@cython.final
cdef class Bilinear(RowJob):
    """Resizes uint8 or float32 [..., C, H, W]. uint8 goes through float32, and is rounded once."""
    cdef Columns* columns
    cdef Py_ssize_t length, vectors  # of an output row: its elements, and the vectors that hold them
    cdef bint by_corners, fuses, fuses_positions, has_windows

    def __cinit__(self, source, target, *, bint by_corners, bint fuses, bint fuses_positions):
        self.describe(source, target, False, 16)
        require(self.source.itemsize == self.target.itemsize and self.source.itemsize in (1, 4), "unsupported dtype")
        cdef Py_ssize_t row_bytes = self.source.width * self.together * self.source.itemsize, i
        require(row_bytes <= INT32_MAX, "a row is too long")
        self.by_corners, self.fuses, self.fuses_positions = by_corners, fuses, fuses_positions
        self.length = self.target.width * self.together
        self.vectors = divide_up(self.length, LANES)
        cdef Scratch memory = Scratch(self.vectors * sizeof(Columns))
        self.columns = <Columns*>memory.data
        self.has_windows = row_bytes >= 16
        for i in range(self.vectors):
            self.place_columns(max(min(i * LANES, self.length - LANES), 0), self.columns + i)
            self.has_windows = self.has_windows and fits_windows(self.columns + i, self.source.itemsize)
        if self.has_windows:
            for i in range(self.vectors):
                open_windows(self.columns + i, self.source.itemsize, <int32_t>row_bytes)
        self.owners, self.nanoseconds = (source, target, memory), 0.5 * self.targets.size

    cdef inline Between place(self, Py_ssize_t output, Py_ssize_t inputs, Py_ssize_t outputs) noexcept nogil:
        return linear_place(output, inputs, outputs, True, self.fuses_positions)

    cdef void place_columns(self, Py_ssize_t first, Columns* columns) noexcept:
        """Find the taps and weights of the elements from `first`. Spare lanes repeat the last pixel."""
        cdef Py_ssize_t x = first // self.together, channel = first % self.together, left, right
        cdef Between place = self.place(x, self.source.width, self.target.width)
        cdef int lane
        for lane in range(LANES):
            left, right = place.pixel, next_tap(place.pixel, self.source.width, self.target.width)
            (<float*>&columns.right_weights)[lane] = <float>place.fraction
            (<int32_t*>&columns.places[0])[lane] = <int32_t>((left * self.together + channel) * self.source.itemsize)
            (<int32_t*>&columns.places[1])[lane] = <int32_t>((right * self.together + channel) * self.source.itemsize)
            channel += 1
            if channel == self.together:
                x, channel = min(x + 1, self.target.width - 1), 0
                place = self.place(x, self.source.width, self.target.width)

    cdef Py_ssize_t scratch_bytes(self) noexcept:
        """Return two expanded rows, and a spare output row."""
        return 5 * self.vectors * sizeof(vf)

    cdef void work_on_rows(
        self, const Image* source, const Image* target, Py_ssize_t plane, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil:
        cdef vf* expanded[2]  # an even source row, and an odd one
        expanded[0], expanded[1] = <vf*>scratch, <vf*>scratch + 2 * self.vectors
        cdef char* spare = <char*>(expanded[1] + 2 * self.vectors)
        cdef Py_ssize_t[2] held = [-1, -1]
        cdef Py_ssize_t y, row, last
        cdef bint is_direct = self.length >= LANES and not self.splits
        cdef Between place
        for y in range(top, bottom):
            place = self.place(y, source.height, target.height)
            last = next_tap(place.pixel, source.height, target.height)
            for row in range(place.pixel, last + 1):
                if held[row & 1] != row:
                    self.expand(row_address(source, row), expanded[row & 1])
                    held[row & 1] = row
            self.blend(expanded[place.pixel & 1], expanded[last & 1], <float>place.fraction,
                       row_address(target, y) if is_direct else spare)
            if self.splits:
                split_row(spare, target.width, target, row_address(target, y))
            elif not is_direct:
                memcpy(row_address(target, y), spare, self.length * target.itemsize)

    cdef void expand(self, const char* row, vf* taps) noexcept nogil:
        if self.source.itemsize == 1 and self.has_windows:
            expand_row(row, self.columns, self.vectors, taps, 1, True)
        elif self.source.itemsize == 1:
            expand_row(row, self.columns, self.vectors, taps, 1, False)
        elif self.has_windows:
            expand_row(row, self.columns, self.vectors, taps, 4, True)
        else:
            expand_row(row, self.columns, self.vectors, taps, 4, False)

    cdef void blend(self, const vf* upper, const vf* lower, float fraction, char* output) noexcept nogil:
        cdef Py_ssize_t length = max(self.length, <Py_ssize_t>LANES)
        if not self.fuses:  # only where torch runs without vectors, so one loop serves every case
            blend_rows(upper, lower, self.columns, fraction, output, length, self.target.itemsize, self.by_corners,
                       False)
        elif self.target.itemsize == 1 and self.by_corners:
            blend_rows(upper, lower, self.columns, fraction, output, length, 1, True, True)
        elif self.target.itemsize == 1:
            blend_rows(upper, lower, self.columns, fraction, output, length, 1, False, True)
        elif self.by_corners:
            blend_rows(upper, lower, self.columns, fraction, output, length, 4, True, True)
        else:
            blend_rows(upper, lower, self.columns, fraction, output, length, 4, False, True)

# torch's depthwise conv2d of an image mirrored about its edge pixels: from 0, a fused step for each tap, row by row.
#
# Floats take that sum. Bytes are blurred down and then across, which gives a sum that is close to it, and only those
# that this leaves too near a half to round are summed again in torch's order.
#
# The bound. Weights are not negative and sum to about 1, so every partial sum is under 256 and a step rounds by at most
# 2^-17. A step also rounds by no more than its own term, 255*weight, and by no more than 2^-24 of the sum so far.
# sum_error adds up the least of the three over the taps, for torch's sum and for our two. Besides those, torch rounds
# each product of two weights, which moves the sum by under 2^-16, and we leave out taps too small to matter.

cdef enum:
    TILE_ROWS = 48  # at most
    TILE_ELEMENTS = 384  # at most
    ROWS_AT_ONCE = 4
    CHAINS = 8  # sums that are redone together, since each step of one waits for the last

cdef double NEGLIGIBLE = 2.0**-20  # a pair of weights; leaving it out widens the bound by a quarter of a thousandth

cdef double LONGEST_UNIT = 2e7  # nanoseconds; Ctrl-C is noticed only between units

cdef struct Axis:
    const float* weights
    Py_ssize_t count, skipped  # at either end, for bytes

cdef struct Tile:
    float* floats  # the source, with the margins that the taps reach
    Py_ssize_t stride, rows, length, pixel  # the last three are of the output


cdef inline double step_error(double weight, double* so_far) noexcept nogil:
    so_far[0] += weight
    return min(min(256 * weight, so_far[0] * 2.0**-16), 2.0**-17)


cdef double sum_error(const float* weights, Py_ssize_t count) noexcept nogil:
    cdef double error = 0, so_far = 0
    cdef Py_ssize_t t
    for t in range(count):
        error += step_error(weights[t], &so_far)
    return error if 0.999 < so_far < 1.001 else 1


cdef double trim(Axis* axis) noexcept nogil:
    """Drop the outer weights that matter least. Return the error of the sum over the rest."""
    cdef double dropped = 0, pair
    while axis.skipped < axis.count // 2:
        pair = axis.weights[axis.skipped] + axis.weights[axis.count - 1 - axis.skipped]
        if pair > NEGLIGIBLE:
            break
        dropped, axis.skipped = dropped + pair, axis.skipped + 1
    return 256 * dropped + sum_error(axis.weights + axis.skipped, axis.count - 2 * axis.skipped)


cdef inline Py_ssize_t mirrored(Py_ssize_t index, Py_ssize_t size) noexcept nogil:
    return -index if index < 0 else 2 * size - 2 - index if index >= size else index


cdef inline void add_row(
    const float* row, Py_ssize_t pixel, const float* upper, const float* lower, Py_ssize_t taps, vf* totals,
    bint has_upper, bint has_lower,
) noexcept nogil:
    """Add one source row to the sums.

    A source row serves two output rows, of four vectors each, with a row of weights for either.
    """
    cdef Py_ssize_t t
    cdef vf values
    cdef int v
    for t in range(taps):
        for v in range(4):
            values = vf_settled(vf_load(row + t * pixel + v * LANES))
            if has_upper:
                totals[v] = vf_fma(values, vf_splat(upper[t]), totals[v])
            if has_lower:
                totals[4 + v] = vf_fma(values, vf_splat(lower[t]), totals[4 + v])


cdef void convolve_two_rows(
    const Tile* tile, Py_ssize_t y, const float* weights, Py_ssize_t down, Py_ssize_t across, float* results
) noexcept nogil:
    cdef Py_ssize_t i, r, stride = tile.stride, pixel = tile.pixel
    cdef const float* corner
    cdef vf[8] totals
    cdef int v
    for i in range(divide_up(tile.length, 4 * LANES)):
        corner = tile.floats + y * stride + i * 4 * LANES
        for v in range(8):
            totals[v] = vf_splat(0)
        add_row(corner, pixel, weights, weights, across, totals, True, False)
        for r in range(1, down):
            add_row(corner + r * stride, pixel, weights + r * across, weights + (r - 1) * across, across, totals, True,
                    True)
        add_row(corner + down * stride, pixel, weights, weights + (down - 1) * across, across, totals, False, True)
        for v in range(8):
            vf_store(results + (v >> 2) * stride + (4 * i + (v & 3)) * LANES, totals[v])


cdef inline void slide(
    const float* inputs, Py_ssize_t step, const float* weights, Py_ssize_t taps, Py_ssize_t length, float* results
) noexcept nogil:
    cdef vf[6] totals
    cdef Py_ssize_t i, t
    cdef int v
    for i in range(divide_up(length, 6 * LANES)):
        for v in range(6):
            totals[v] = vf_splat(0)
        for t in range(taps):
            for v in range(6):
                totals[v] = vf_fma(vf_load(inputs + t * step + (6 * i + v) * LANES), vf_splat(weights[t]), totals[v])
        for v in range(6):
            vf_store(results + (6 * i + v) * LANES, totals[v])


cdef inline void slide_down(
    const float* inputs, Py_ssize_t stride, const float* weights, Py_ssize_t taps, Py_ssize_t length, float* results
) noexcept nogil:
    """Filter ROWS_AT_ONCE rows down, sharing their loads. There are that many zeros on either side of the weights."""
    cdef vf[ROWS_AT_ONCE][3] totals
    cdef vf[3] values
    cdef Py_ssize_t i, t
    cdef int v, r
    for i in range(divide_up(length, 3 * LANES)):
        for r in range(<int>ROWS_AT_ONCE):
            for v in range(3):
                totals[r][v] = vf_splat(0)
        for t in range(taps + ROWS_AT_ONCE - 1):
            for v in range(3):
                values[v] = vf_settled(vf_load(inputs + t * stride + (3 * i + v) * LANES))
            for r in range(<int>ROWS_AT_ONCE):
                for v in range(3):
                    totals[r][v] = vf_fma(values[v], vf_splat(weights[t - r]), totals[r][v])
        for r in range(<int>ROWS_AT_ONCE):
            for v in range(3):
                vf_store(results + r * stride + (3 * i + v) * LANES, totals[r][v])


cdef void redo(
    const Tile* tile, const int32_t* places, const float* weights, Py_ssize_t down, Py_ssize_t across, char* output
) noexcept nogil:
    """Redo CHAINS vectors of a tile in torch's order. The output has the same stride as its floats."""
    cdef const float* corners[CHAINS]
    cdef vf[CHAINS] totals
    cdef Py_ssize_t r, t, offset
    cdef int k
    for k in range(<int>CHAINS):
        corners[k], totals[k] = tile.floats + places[k], vf_splat(0)
    for r in range(down):
        for t in range(across):
            offset = r * tile.stride + t * tile.pixel
            for k in range(<int>CHAINS):
                totals[k] = vf_fma(vf_load(corners[k] + offset), vf_splat(weights[r * across + t]), totals[k])
    for k in range(<int>CHAINS):
        vi_store_bytes(output + places[k], vf_round(totals[k]))


@cython.final
cdef class Convolve(RowJob):
    """Of uint8 or float32 [..., C, H, W], by float32 weights [down, across], which are odd in number.

    `down` and `across` are vectors whose float32 products are the weights. uint8 needs them. Floats that are given them
    take the separable sum, which is not torch's, and must be finite.
    """
    cdef const float* weights
    cdef Axis down, across
    cdef Scratch padded  # the weights down that are not skipped, between zeros
    cdef float sure  # a sum that is nearer than this to a whole number rounds to it in torch too
    cdef Py_ssize_t tile_cols, stride, tile_rows

    def __cinit__(self, source, target, View weights not None, View down, View across):
        self.describe(source, target, False, TILE_ROWS)
        require(source.shape == target.shape and self.source.itemsize == self.target.itemsize, "the images differ")
        require(self.source.itemsize in (1, 4) and weights.array.ndim == 2, "cannot convolve these")
        self.down.count, self.across.count = weights.shape
        require(self.down.count & self.across.count & 1 and self.down.count // 2 < self.source.height
                and self.across.count // 2 < self.source.width, "the weights do not fit")
        self.owners = (source, target, weights, down, across)
        self.weights = <const float*>packed_data(weights, 4 * weights.array.size)
        cdef Py_ssize_t tiles = divide_up(self.source.width, max(TILE_ELEMENTS // self.together, 1))
        self.tile_cols = divide_up(divide_up(self.source.width, tiles), LANES) * LANES
        self.stride = (divide_up((self.tile_cols + self.across.count) * self.together, LANES) + 6 | 1) * LANES
        require(self.stride * (TILE_ROWS + self.down.count + 2 * ROWS_AT_ONCE) <= INT32_MAX, "the weights are too many")
        self.nanoseconds = self.targets.size * (0.3 + 0.03 * weights.array.size)
        if self.source.itemsize == 1 or down is not None:
            require(down is not None and across is not None, "bytes need separable weights")
            self.down.weights = <const float*>packed_data(down, 4 * self.down.count)
            self.across.weights = <const float*>packed_data(across, 4 * self.across.count)
            self.sure = <float>(0.5 - 1.01 * (sum_error(self.weights, weights.array.size) + 2.0**-16
                                              + trim(&self.down) + trim(&self.across)))
            self.padded = Scratch(4 * (self.down.count + 2 * ROWS_AT_ONCE))
            memset(self.padded.data, 0, 4 * (self.down.count + 2 * ROWS_AT_ONCE))
            self.down.weights = <const float*>memcpy(self.padded.data + 4 * ROWS_AT_ONCE,
                                                     self.down.weights + self.down.skipped,
                                                     4 * (self.down.count - 2 * self.down.skipped))
            self.nanoseconds = self.targets.size * (0.4 + 0.04 * (self.down.count + self.across.count))
        if self.source.itemsize == 1:  # a vector is summed again if any of its lanes is in doubt
            self.nanoseconds += self.targets.size * 0.04 * weights.array.size * min(LANES * (1 - 2 * self.sure), 1)
        self.shorten_units(source, target)

    cdef int shorten_units(self, View source, View target) except -1:
        """Give each unit fewer rows if the weights are many. They stay even, since floats take two at a time."""
        cdef double row_nanoseconds = self.nanoseconds / (self.units // self.bands * self.source.height)
        cdef Py_ssize_t rows = <Py_ssize_t>min(LONGEST_UNIT / row_nanoseconds, <double>TILE_ROWS)
        rows = max(rows - rows % 2, 2)
        self.tile_rows = min(rows, self.source.height)
        return self.describe(source, target, False, rows)

    cdef Py_ssize_t scratch_bytes(self) noexcept:
        """Return the tile and spare rows, rows of sums, the output's bytes, and the places to redo."""
        cdef Py_ssize_t float_rows = self.tile_rows + self.down.count + 2 * ROWS_AT_ONCE + 1
        return (4 * float_rows + 2 * self.tile_rows) * self.stride + 4 * CHAINS

    cdef void work_on_rows(
        self, const Image* source, const Image* target, Py_ssize_t plane, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil:
        cdef Tile tile = Tile(<float*>scratch, self.stride, 0, 0, self.together)
        cdef float* sums = tile.floats + (self.tile_rows + self.down.count + ROWS_AT_ONCE) * self.stride
        cdef char* results = <char*>(sums + (ROWS_AT_ONCE + 1) * self.stride)
        cdef Py_ssize_t left, cols, y
        memset(scratch, 0, results - scratch)  # stray denormals past the tile's edge would be slow
        while top < bottom:
            tile.rows, left = min(bottom - top, self.tile_rows), 0
            while left < source.width:
                cols = min(source.width - left, self.tile_cols)
                tile.length = cols * tile.pixel
                self.load_tile(source, top, left, cols, &tile)
                if source.itemsize == 1:
                    self.blur_bytes(&tile, sums, results)
                for y in range(tile.rows):
                    if source.itemsize == 1:
                        self.emit(results + y * tile.stride, cols, target, top + y, left)
                        continue
                    if self.down.weights != NULL:
                        self.emit(<char*>self.blur_row(&tile, y, sums), cols, target, top + y, left)
                        continue
                    if y % 2 == 0:
                        convolve_two_rows(&tile, y, self.weights, self.down.count, self.across.count, sums)
                    self.emit(<char*>(sums + y % 2 * tile.stride), cols, target, top + y, left)
                left += cols
            top += tile.rows

    cdef inline void emit(
        self, const char* row, Py_ssize_t cols, const Image* target, Py_ssize_t y, Py_ssize_t left
    ) noexcept nogil:
        if self.splits:
            split_row(row, cols, target, pixel_address(target, 0, y, left))
        else:
            memcpy(pixel_address(target, 0, y, left), row, cols * self.together * target.itemsize)

    cdef void load_tile(
        self, const Image* source, Py_ssize_t top, Py_ssize_t left, Py_ssize_t cols, const Tile* tile
    ) noexcept nogil:
        """Load a tile and its margin as floats.

        A margin past the image's edge mirrors pixels that the tile has already.
        """
        cdef Py_ssize_t reach = self.across.count // 2, pixel = tile.pixel, y, x, c
        cdef Py_ssize_t start = max(left - reach, 0), stop = min(left + cols + reach, source.width)
        cdef float* row
        for y in range(tile.rows + self.down.count - 1):
            row = tile.floats + y * tile.stride
            widen_row(pixel_address(source, 0, mirrored(top + y - self.down.count // 2, source.height), start),
                      (stop - start) * pixel, source.itemsize, row + (start - left + reach) * pixel)
            for x in range(start - left + reach):
                for c in range(pixel):
                    row[x * pixel + c] = row[(2 * (reach - left) - x) * pixel + c]
            for x in range(stop - left + reach, cols + 2 * reach):
                for c in range(pixel):
                    row[x * pixel + c] = row[(2 * (stop - 1 - left + reach) - x) * pixel + c]

    cdef inline float* blur_row(self, const Tile* tile, Py_ssize_t y, float* line) noexcept nogil:
        """Call it for each row in turn. It blurs down into rows from `line`, and across into the one after those."""
        cdef Axis down = self.down, across = self.across
        cdef Py_ssize_t stride = tile.stride, pixel = tile.pixel, taps = across.count - 2 * across.skipped
        cdef Py_ssize_t first = across.skipped * pixel // LANES * LANES  # which keeps the loads aligned
        cdef Py_ssize_t length = tile.length + (across.skipped + taps - 1) * pixel - first
        cdef float* sums = line + ROWS_AT_ONCE * stride
        if y % ROWS_AT_ONCE == 0:
            slide_down(tile.floats + (y + down.skipped) * stride + first, stride, down.weights,
                       down.count - 2 * down.skipped, length, line + first)
        slide(line + y % ROWS_AT_ONCE * stride + across.skipped * pixel, pixel, across.weights + across.skipped, taps,
              tile.length, sums)
        return sums

    cdef void blur_bytes(self, const Tile* tile, float* line, char* results) noexcept nogil:
        cdef Py_ssize_t stride = tile.stride, vectors = divide_up(tile.length, LANES), doubts = 0, y, i
        cdef int32_t* places = <int32_t*>(results + self.tile_rows * stride)
        cdef const float* sums
        cdef vf sure = vf_splat(self.sure), off
        cdef vi whole
        for y in range(tile.rows):
            sums = self.blur_row(tile, y, line)
            for i in range(vectors):
                whole = vf_round(vf_load(sums + i * LANES))
                vi_store_bytes(results + y * stride + i * LANES, whole)
                off = vf_sub(vf_load(sums + i * LANES), vf_from_int(whole))
                if unlikely(vm_bits(vf_greater(vf_from_bits(vi_and(vf_bits(off), vi_splat(INT32_MAX))), sure))):
                    places[doubts], doubts = <int32_t>(y * stride + i * LANES), doubts + 1
        if doubts:
            for i in range(<int>CHAINS):
                places[doubts + i] = places[0]
        for i in range(divide_up(doubts, CHAINS)):
            redo(tile, places + i * CHAINS, self.weights, self.down.count, self.across.count, results)

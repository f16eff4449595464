# Separable filters: resizing with or without antialiasing, and blurring.
#
# Eight output rows are made at a time. They are filtered down first, which is the same for any layout,
# then transposed so that the eight rows lie in the lanes, filtered across, and transposed back.

cdef struct Filter:  # output i is the sum over t of weights[i*taps + t] * input[starts[i] + t]
    const int32_t* starts
    const float* weights
    Py_ssize_t taps


def triangle_filter(double start, double step, Py_ssize_t low, Py_ssize_t high, double radius, starts, weights):
    """Fill a filter whose output i is centred on start + (i + 0.5)*step, and which reads only inputs low to high."""
    cdef Py_ssize_t count = starts.size, taps = weights.shape[1], i, t, first
    cdef int32_t* firsts = <int32_t*>packed_data(starts, count * 4, True)
    cdef float* row = <float*>packed_data(weights, count * taps * 4, True)
    cdef double centre, total
    require(0 <= low and 0 < taps <= high - low and radius >= 1 and isfinite(start + count * step), "a bad filter")
    for i in range(count):
        centre = min(max(start + (i + 0.5) * step - 0.5, low - 0.5), high - 0.5)
        first = max(min(<Py_ssize_t>floor(max(centre - radius, -1.0)) + 1, high - taps), low)
        firsts[i], total = <int32_t>first, 0
        for t in range(taps):
            row[t] = <float>max(1 - fabs(first + t - centre) / radius, 0.0)
            total += row[t]
        for t in range(taps):
            row[t] = <float>(row[t] / total)
        row += taps


cdef int read_filter(Filter* table, starts, weights, Py_ssize_t outputs, Py_ssize_t inputs) except -1:
    cdef Py_ssize_t i
    table.taps = weights.shape[1]
    table.starts = <const int32_t*>packed_data(starts, outputs * 4)
    table.weights = <const float*>packed_data(weights, outputs * table.taps * 4)
    for i in range(outputs):
        require(table.taps > 0 and 0 <= table.starts[i] <= inputs - table.taps, "a filter reads out of bounds")
    return 0


cdef inline vf weighted(vf value, float weight, vf total, bint skips_zero) noexcept nogil:
    """A tap of weight 0 must not pass on a NaN."""
    return total if skips_zero and weight == 0 else vf_fma(value, vf_splat(weight), total)


cdef inline void filter_down(
    const char* rows, Py_ssize_t row_stride, Py_ssize_t length, const float* weights, Py_ssize_t taps,
    float* line, int itemsize, int vectors,
) noexcept nogil:
    """One output row, from `length` adjacent elements of each input row: at least `vectors` vectors, or under one."""
    cdef char[32] tail
    cdef const char* at
    cdef vf[4] totals
    cdef bint is_short = vectors == 1 and length < LANES
    cdef Py_ssize_t i = 0, t, start
    cdef int v
    memset(tail, 0, 32)
    while i < length:
        start = 0 if is_short else min(i, length - vectors * LANES)
        for v in range(vectors):
            totals[v] = vf_splat(0)
        for t in range(taps):
            at = rows + t * row_stride + start * itemsize
            if is_short:
                at = <const char*>memcpy(tail, at, length * itemsize)
            for v in range(vectors):
                totals[v] = weighted(vf_from_int(vi_load_bytes(at + 8 * v)) if itemsize == 1 else vf_load(at + 32 * v),
                                     weights[t], totals[v], itemsize == 4)
        for v in range(vectors):
            vf_store(line + start + v * LANES, totals[v])
        i += vectors * LANES


cdef inline void filter_across(
    const vf* columns, Py_ssize_t step, const Filter* table, Py_ssize_t first, Py_ssize_t count, Py_ssize_t taps,
    vf gain, vf bias, vf* results, bint skips_zero,
) noexcept nogil:
    cdef const vf* inputs
    cdef const float* weights = table.weights + first * taps
    cdef vf total
    cdef Py_ssize_t i, t
    for i in range(count):
        inputs, total = columns + table.starts[first + i] * step, vf_splat(0)
        for t in range(taps):
            total = weighted(inputs[t * step], weights[i * taps + t], total, skips_zero)
        if not skips_zero:  # bytes: weights may sum to a little over 1, and white must not become whiter
            total = vf_min(total, vf_splat(255))
        results[i] = vf_fma(total, gain, bias)


@cython.final
cdef class Separable(Job):
    """Filters [..., C, H, W] images of uint8 or float32, each planar or interleaved, into a contiguous target.

    A filter is int32 starts [outputs] and float32 weights [outputs, taps]. rescale is as in Warp.
    """
    cdef Array source, target
    cdef Image first_source, first_target
    cdef Filter down, across
    cdef const double* rescale
    cdef Py_ssize_t bands, together, line_floats

    def __cinit__(
        self, View source not None, View target not None, row_starts, row_weights, col_starts, col_weights, rescale
    ):
        self.owners = (source, target, row_starts, row_weights, col_starts, col_weights, rescale)
        self.source, self.target = source.array, target.array
        require(target.is_packed and target.is_writable, "the target is not packed")
        require(self.source.ndim >= 3 and self.target.ndim >= 3 and self.source.size and self.target.size, "no images")
        require(self.source.itemsize in (1, 4) and self.target.itemsize in (1, 4), "unsupported dtype")
        cdef Image given = image_of(&self.source, False), made = image_of(&self.target, False)
        cdef Py_ssize_t images = image_count(&self.source, &given)
        require(given.channels == made.channels
                and self.target.size == images * made.channels * made.height * made.width, "the images do not match")
        require(is_interleaved(&given) or given.col_stride == given.itemsize, "rows must be contiguous")
        read_filter(&self.down, row_starts, row_weights, made.height, given.height)
        read_filter(&self.across, col_starts, col_weights, made.width, given.width)
        self.first_source, self.first_target = given, made
        self.rescale = <const double*>packed_data(rescale, given.channels * 16)
        self.together = given.channels if is_interleaved(&given) else 1
        self.line_floats = divide_up(given.width * self.together, LANES) * LANES
        self.bands = divide_up(made.height, LANES)
        self.units = images * self.bands
        cdef double taps = <double>self.down.taps * given.width / made.width + self.across.taps
        self.nanoseconds = self.target.size * (0.3 + 0.1 * taps)

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Scratch scratch = Scratch(2 * self.line_floats * sizeof(vf))
        cdef Py_ssize_t unit
        with nogil:
            memset(scratch.data, 0, self.line_floats * sizeof(vf))
            for unit in range(start, stop):
                if self.source.itemsize == 1:
                    self.filter_band(unit, <float*>scratch.data, 1)
                else:
                    self.filter_band(unit, <float*>scratch.data, 4)
        return 0

    cdef inline void filter_band(self, Py_ssize_t unit, float* lines, int itemsize) noexcept nogil:
        cdef Image source = self.first_source, target = self.first_target
        source.data += leading_offset(&self.source, 3, unit // self.bands)
        target.data += leading_offset(&self.target, 3, unit // self.bands)
        cdef Py_ssize_t top = unit % self.bands * LANES, length = source.width * self.together, taps = self.down.taps
        cdef Py_ssize_t rows = min(<Py_ssize_t>LANES, target.height - top), plane, r, i, c
        cdef vf* columns = <vf*>lines + self.line_floats
        cdef const char* first
        cdef const float* weights
        cdef float* line
        for plane in range(source.channels // self.together):
            for r in range(rows):
                first = pixel_address(&source, plane, self.down.starts[top + r], 0)
                weights, line = self.down.weights + (top + r) * taps, lines + r * self.line_floats
                if length >= 4 * LANES:
                    filter_down(first, source.row_stride, length, weights, taps, line, itemsize, 4)
                else:
                    filter_down(first, source.row_stride, length, weights, taps, line, itemsize, 1)
            for i in range(0, self.line_floats, 4):
                load_columns(<const char*>(lines + i), self.line_floats * 4, columns + i)
            for c in range(self.together):
                self.finish_channel(columns + c, target, plane + c, top, rows, itemsize == 4)

    cdef inline void finish_channel(
        self, const vf* columns, Image target, Py_ssize_t channel, Py_ssize_t top, Py_ssize_t rows, bint floats
    ) noexcept nogil:
        cdef vf gain = vf_splat(1 if self.rescale == NULL else <float>self.rescale[2 * channel])
        cdef vf bias = vf_splat(0 if self.rescale == NULL else <float>self.rescale[2 * channel + 1])
        cdef Filter table = self.across
        cdef Py_ssize_t step = self.together, left, count, r
        cdef vf[8] results, turned
        cdef char* output
        memset(results, 0, sizeof(results))
        for left in range(0, target.width, 8):
            count = min(<Py_ssize_t>LANES, target.width - left)
            if count < LANES:
                filter_across(columns, step, &table, left, count, table.taps, gain, bias, results, floats)
            elif table.taps == 2:
                filter_across(columns, step, &table, left, LANES, 2, gain, bias, results, floats)
            elif table.taps == 3:
                filter_across(columns, step, &table, left, LANES, 3, gain, bias, results, floats)
            elif table.taps == 4:
                filter_across(columns, step, &table, left, LANES, 4, gain, bias, results, floats)
            else:
                filter_across(columns, step, &table, left, count, table.taps, gain, bias, results, floats)
            output = pixel_address(&target, channel, top, left)
            if target.itemsize == 4 and count == LANES and rows == LANES:
                transpose_8x8(<const char*>results, sizeof(vf), output, target.row_stride)
                continue
            transpose_8x8(<const char*>results, sizeof(vf), <char*>turned, sizeof(vf))
            for r in range(rows):
                if target.itemsize == 1:
                    store_some_words(output + r * target.row_stride, vf_round(turned[r]), 1, <int>count)
                else:
                    memcpy(output + r * target.row_stride, &turned[r], count * 4)

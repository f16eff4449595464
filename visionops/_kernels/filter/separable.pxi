# Separable filters in float32, for float and uint16 images and for Compose, which rounds only once.
#
# A vector's worth of output rows is made at a time. They are filtered down first, which is the same for any layout,
# then transposed so that the rows lie in the lanes, filtered across, and transposed back.

cdef struct Filter:  # Taps in float32
    int32_t* starts
    float* weights
    Py_ssize_t taps

cdef struct Finish:  # what is done to each sum
    vf white  # the largest value of an integer source
    vf gain, bias


cdef Scratch narrow_taps(Taps taps, Py_ssize_t repeats, Py_ssize_t step, Filter* table):
    """Copy taps into a table of float32.

    Each output stands for `repeats` adjacent channels, and inputs are `step` apart.
    """
    cdef Py_ssize_t outputs = taps.outputs * repeats, i, t
    require(taps.high * step <= INT32_MAX, "a row is too long")
    cdef Scratch memory = Scratch(outputs * (taps.count + 1) * 4)
    table.starts, table.weights, table.taps = <int32_t*>memory.data, <float*>memory.data + outputs, taps.count
    for i in range(outputs):
        table.starts[i] = <int32_t>(taps.starts[i // repeats] * step + i % repeats)
        for t in range(taps.count):
            table.weights[i * taps.count + t] = <float>taps.weights[i // repeats * taps.count + t]
    return memory


cdef inline vf weighted(vf value, float weight, vf total, bint skips_zero) noexcept nogil:
    """Add a weighted tap to a total. A tap of weight 0 must not pass on a NaN."""
    return total if skips_zero and weight == 0 else vf_fma(value, vf_splat(weight), total)


cdef inline void filter_down(
    const char* rows, Py_ssize_t row_stride, Py_ssize_t length, const float* weights, Py_ssize_t taps,
    float* line, int itemsize, int vectors,
) noexcept nogil:
    """Filter one output row, from `length` adjacent elements of each input row: `vectors` vectors or more, or under
    one.
    """
    cdef uint16_t[32] tail
    cdef const char* at
    cdef vf[4] totals
    cdef bint is_short = vectors == 1 and length < LANES
    cdef Py_ssize_t i = 0, t, start
    cdef int v
    memset(tail, 0, 64)
    while i < length:
        start = 0 if is_short else min(i, length - vectors * LANES)
        for v in range(vectors):
            totals[v] = vf_splat(0)
        for t in range(taps):
            at = rows + t * row_stride + start * itemsize
            if is_short:
                at = <const char*>memcpy(tail, at, length * itemsize)
            for v in range(vectors):
                totals[v] = weighted(elements_at(at + LANES * v * itemsize, itemsize), weights[t], totals[v],
                                     itemsize == 4)
        for v in range(vectors):
            vf_store(line + start + v * LANES, totals[v])
        i += vectors * LANES


cdef inline void filter_across(
    const vf* columns, Py_ssize_t step, const Filter* table, Py_ssize_t first, Py_ssize_t count, Py_ssize_t taps,
    const Finish* finish, vf* results, bint skips_zero,
) noexcept nogil:
    cdef const vf* inputs
    cdef const float* weights = table.weights + first * taps
    cdef vf total
    cdef Py_ssize_t i, t
    for i in range(count):
        inputs, total = columns + table.starts[first + i], vf_splat(0)
        for t in range(taps):
            total = weighted(inputs[t * step], weights[i * taps + t], total, skips_zero)
        if not skips_zero:  # integers: weights may be negative, or sum to a little over 1
            total = vf_min(vf_max(total, vf_splat(0)), finish.white)
        results[i] = vf_fma(total, finish.gain, finish.bias)


@cython.final
cdef class Separable(RowJob):
    """Filters uint8, uint16 or float32 images into their own dtype or float32, planar or interleaved as the source is.

    rescale is a gain and a bias for each channel of a planar target, as doubles, or None.
    """
    cdef Filter down, across
    cdef const double* rescale
    cdef Py_ssize_t top, left, length, line_floats, repeats

    def __cinit__(self, source, target, bint channels_last, Taps down not None, Taps across not None, rescale):
        self.describe(source, target, channels_last, LANES)
        require(self.source.itemsize in (1, 2, 4) and self.target.itemsize in (self.source.itemsize, 4), "wrong dtypes")
        down.require_sizes(self.source.height, self.target.height)
        across.require_sizes(self.source.width, self.target.width)
        self.repeats = 1 if self.splits or rescale is not None else self.together
        require(self.repeats > 1 or self.target.col_stride == self.target.itemsize, "a rescale needs planes")
        self.owners = (source, target, rescale, narrow_taps(down, 1, 1, &self.down),
                       narrow_taps(across, self.repeats, self.together, &self.across))
        self.rescale = <const double*>packed_data(rescale, self.source.channels * 16)
        self.top, self.left = down.low, across.low * self.together * self.source.itemsize
        self.length = (across.high - across.low) * self.together
        self.line_floats = divide_up(self.length, LANES) * LANES
        cdef double taps = <double>down.count * (across.high - across.low) / self.target.width + across.count
        self.nanoseconds = self.targets.size * (0.3 + 0.1 * taps)

    cdef Py_ssize_t scratch_bytes(self) noexcept:
        return 2 * self.line_floats * sizeof(vf)

    cdef void work_on_rows(
        self, const Image* source, const Image* target, Py_ssize_t plane, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil:
        memset(scratch, 0, self.line_floats * sizeof(vf))
        while top < bottom:
            if source.itemsize == 1:
                self.filter_band(source, target, plane % source.channels, top, <float*>scratch, 1)
            elif source.itemsize == 2:
                self.filter_band(source, target, plane % source.channels, top, <float*>scratch, 2)
            else:
                self.filter_band(source, target, plane % source.channels, top, <float*>scratch, 4)
            top += LANES

    cdef inline void filter_band(
        self, const Image* source, const Image* target, Py_ssize_t channel, Py_ssize_t top, float* lines, int itemsize
    ) noexcept nogil:
        cdef Py_ssize_t rows = min(<Py_ssize_t>LANES, target.height - top), taps = self.down.taps, r, i, c
        cdef vf* columns = <vf*>lines + self.line_floats
        cdef const char* first
        cdef const float* weights
        cdef float* line
        cdef char* starts[LANES]
        for r in range(rows):
            first = pixel_address(source, 0, self.top + self.down.starts[top + r], 0) + self.left
            weights, line = self.down.weights + (top + r) * taps, lines + r * self.line_floats
            if self.length >= 4 * LANES:
                filter_down(first, source.row_stride, self.length, weights, taps, line, itemsize, 4)
            else:
                filter_down(first, source.row_stride, self.length, weights, taps, line, itemsize, 1)
        for r in range(LANES):
            starts[r] = <char*>(lines + r * self.line_floats)
        for i in range(self.line_floats // 4):
            load_four_columns(starts, 16 * i, columns + 4 * i)
        for c in range(self.together // self.repeats):
            self.finish_rows(columns + c, target, pixel_address(target, c, top, 0), channel + c, rows, itemsize == 4)

    cdef inline void finish_rows(
        self, const vf* columns, const Image* target, char* output, Py_ssize_t channel, Py_ssize_t rows, bint floats
    ) noexcept nogil:
        cdef Finish finish
        finish.white = vf_splat(255 if self.source.itemsize == 1 else 65535)
        finish.gain = vf_splat(1 if self.rescale == NULL else <float>self.rescale[2 * channel])
        finish.bias = vf_splat(0 if self.rescale == NULL else <float>self.rescale[2 * channel + 1])
        cdef Filter table = self.across
        cdef Py_ssize_t step = self.together, length = target.width * self.repeats, row_stride = target.row_stride
        cdef Py_ssize_t block, left, count, r
        cdef int itemsize = target.itemsize
        cdef vf[LANES] results, turned
        cdef char* outputs[LANES]
        cdef char* spares[LANES]
        memset(results, 0, sizeof(results))
        for r in range(LANES):
            outputs[r], spares[r] = output + min(r, rows - 1) * row_stride, <char*>&turned[r]
        for block in range(divide_up(length, LANES)):
            left = block * LANES
            count = min(<Py_ssize_t>LANES, length - left)
            if count < LANES:
                filter_across(columns, step, &table, left, count, table.taps, &finish, results, floats)
            elif table.taps == 2:
                filter_across(columns, step, &table, left, LANES, 2, &finish, results, floats)
            elif table.taps == 3:
                filter_across(columns, step, &table, left, LANES, 3, &finish, results, floats)
            elif table.taps == 4:
                filter_across(columns, step, &table, left, LANES, 4, &finish, results, floats)
            else:
                filter_across(columns, step, &table, left, count, table.taps, &finish, results, floats)
            if itemsize == 4 and count == LANES and rows == LANES:
                for r in range(LANES // 4):
                    store_four_columns(outputs, 4 * left + 16 * r, results + 4 * r)
                continue
            for r in range(LANES // 4):
                store_four_columns(spares, 16 * r, results + 4 * r)
            for r in range(rows):
                store_some_words(outputs[r] + left * itemsize,
                                 vf_bits(turned[r]) if itemsize == 4 else vf_round(turned[r]), itemsize, <int>count)

# torch's antialiased resize in float32: across and then down, each a sum in the order of its taps.
#
# The pass across has a source row in each lane. Its results go to a ring of rows, from which the pass down reads.

cdef struct Sum:  # one output's taps
    int32_t start, count
    int32_t unfused  # how many of them are multiplied and then added; the rest are fused
    const float* weights


cdef Scratch list_sums(Taps taps, Summing summing):
    require(not taps.is_pillow and taps.spans != NULL, "these taps are not torch's")
    require(summing in (FUSED_REMAINDER, FUSED_SUMS, UNFUSED_SUMS), "an unknown op")
    cdef Scratch memory = Scratch(taps.outputs * (sizeof(Sum) + 4 * taps.count))
    cdef Sum* sums = <Sum*>memory.data
    cdef float* weights = <float*>(sums + taps.outputs)
    cdef Py_ssize_t i
    cdef int32_t skipped, count
    for i in range(taps.outputs * taps.count):
        weights[i] = <float>taps.weights[i]
    for i in range(taps.outputs):
        skipped, count = taps.spans[2 * i], taps.spans[2 * i + 1]
        sums[i] = Sum(<int32_t>taps.low + taps.starts[i] + skipped, count,
                      count if summing == UNFUSED_SUMS else 1 if summing == FUSED_SUMS else 1 + (count - 1) // 4 * 4,
                      weights + i * taps.count + skipped)
    return memory


cdef inline void add_up(const Sum* terms, const vf* inputs, Py_ssize_t step, int count, vf* results) noexcept nogil:
    """Add up the taps of `count` adjacent vectors at once."""
    cdef vf[4] totals
    cdef vf weight = vf_splat(terms.weights[0])
    cdef Py_ssize_t t
    cdef int v
    for v in range(count):
        totals[v] = vf_mul(inputs[v], weight)
    for t in range(1, terms.unfused):
        weight = vf_splat(terms.weights[t])
        for v in range(count):
            totals[v] = vf_add(totals[v], vf_mul(inputs[t * step + v], weight))
    for t in range(terms.unfused, terms.count):
        weight = vf_splat(terms.weights[t])
        for v in range(count):
            totals[v] = vf_fma(inputs[t * step + v], weight, totals[v])
    for v in range(count):
        results[v] = totals[v]


cdef inline void add_rows(const Sum* terms, char** rows, Py_ssize_t length, char* output, int itemsize) noexcept nogil:
    """Filter rows down. The rows are padded to whole groups of four vectors."""
    cdef vf[4] totals
    cdef vf weight
    cdef Py_ssize_t done = 0, t
    cdef int v
    while done < length:
        weight = vf_splat(terms.weights[0])
        for v in range(4):
            totals[v] = vf_mul(vf_load(rows[0] + 4 * (done + v * LANES)), weight)
        for t in range(1, terms.unfused):
            weight = vf_splat(terms.weights[t])
            for v in range(4):
                totals[v] = vf_add(totals[v], vf_mul(vf_load(rows[t] + 4 * (done + v * LANES)), weight))
        for t in range(terms.unfused, terms.count):
            weight = vf_splat(terms.weights[t])
            for v in range(4):
                totals[v] = vf_fma(vf_load(rows[t] + 4 * (done + v * LANES)), weight, totals[v])
        for v in range(4):
            if done < length:
                store_floats(output + done * itemsize, vf_clamp(totals[v], 0, 255) if itemsize == 1 else totals[v],
                             itemsize, min(length - done, <Py_ssize_t>LANES))
            done += LANES


cdef inline void columns_of(char** rows, Py_ssize_t start, Py_ssize_t count, int itemsize, vf* columns) noexcept nogil:
    """Transpose `count` elements of LANES rows, from byte `start`. It makes up to 15 columns more."""
    cdef char[LANES][16] tail
    cdef char* ends[LANES]
    cdef Py_ssize_t stop = start + count * itemsize
    cdef vf[4] words
    cdef int k
    while start < stop:
        if start + 16 <= stop:
            load_four_columns(rows, start, words)
        else:
            memset(tail, 0, sizeof(tail))
            for k in range(LANES):
                ends[k] = <char*>memcpy(tail[k], rows[k] + start, stop - start)
            load_four_columns(ends, 0, words)
        for k in range(16 // itemsize):
            columns[k] = vf_from_int(vi_byte(vf_bits(words[k >> 2]), k & 3)) if itemsize == 1 else words[k]
        columns, start = columns + 16 // itemsize, start + 16


@cython.final
cdef class FloatResize(RowJob):
    """uint8 goes through float32, and is rounded once. An axis whose taps are None stays as it is."""
    cdef const Sum* down
    cdef const Sum* across
    cdef Py_ssize_t length, line, ring_rows, chunk, column_count

    def __cinit__(self, source, target, Taps down, Taps across, Summing summing):
        self.describe(source, target, False, 4 * LANES)
        require(self.source.itemsize == self.target.itemsize and self.source.itemsize in (1, 4), "unsupported dtype")
        require(down is not None or self.source.height == self.target.height, "the heights differ")
        require(across is not None or self.source.width == self.target.width, "the widths differ")
        cdef Scratch down_sums = None, across_sums = None
        cdef Py_ssize_t first, last
        self.length, self.ring_rows = self.target.width * self.together, LANES
        self.line = 4 * (divide_up(self.length, 4 * LANES) * 4 * LANES) + 64
        if down is not None:
            down.require_sizes(self.source.height, self.target.height)
            down_sums = list_sums(down, summing)
            self.down, self.ring_rows = <const Sum*>down_sums.data, down.count + LANES
        if across is not None:
            across.require_sizes(self.source.width, self.target.width)
            across_sums = list_sums(across, summing)
            self.across = <const Sum*>across_sums.data
            self.chunk = CHUNK_VECTORS * min(self.target.width,
                                             self.source.width) // (self.source.width * self.together)
            self.chunk = max(self.chunk // 4, 1) * 4
            for first in range(across.outputs):
                last = min(first + self.chunk, across.outputs) - 1
                self.column_count = max(self.column_count, self.across[last].start - self.across[first].start)
            self.column_count = (self.column_count + across.count) * self.together + 16
        self.owners, self.nanoseconds = (source, target, down_sums,
                                         across_sums), 0.5 * (self.sources.size + self.targets.size)

    cdef Py_ssize_t scratch_bytes(self) noexcept:
        cdef Py_ssize_t vectors = self.column_count + self.chunk * self.together + 4
        return (self.ring_rows + 1) * self.line + vectors * sizeof(vf) + self.ring_rows * sizeof(char*)

    cdef void work_on_rows(
        self, const Image* source, const Image* target, Py_ssize_t plane, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil:
        cdef char* spare = scratch + self.ring_rows * self.line
        cdef vf* columns = <vf*>(spare + self.line)
        cdef char** rows = <char**>(columns + self.column_count + self.chunk * self.together + 4)
        cdef float one = 1
        cdef Sum terms
        cdef Py_ssize_t y, t, made = 0
        cdef char* output
        memset(scratch, 0, <char*>rows - scratch)  # stray denormals in the padding would be slow
        for y in range(top, bottom):
            terms = Sum(<int32_t>y, 1, 1, &one) if self.down == NULL else self.down[y]
            made = max(made, terms.start)
            while made < terms.start + terms.count:
                self.make_rows(source, made, scratch, columns)
                made += LANES
            for t in range(terms.count):
                rows[t] = scratch + <uint32_t>(terms.start + t) % <uint32_t>self.ring_rows * self.line
            output = spare if self.splits else row_address(target, y)
            if source.itemsize == 1:
                add_rows(&terms, rows, self.length, output, 1)
            else:
                add_rows(&terms, rows, self.length, output, 4)
            if self.splits:
                split_row(spare, target.width, target, row_address(target, y))

    cdef void make_rows(self, const Image* source, Py_ssize_t top, char* ring, vf* columns) noexcept nogil:
        """Make LANES rows of the image between the passes. Past the source's end, its last row repeats."""
        cdef char* inputs[LANES]
        cdef char* outputs[LANES]
        cdef vf* results = columns + self.column_count
        cdef Py_ssize_t first = 0, stop, origin, count, i, c, pixel = self.together
        for i in range(LANES):
            inputs[i] = row_address(source, min(top + i, source.height - 1))
            outputs[i] = ring + <uint32_t>(top + i) % <uint32_t>self.ring_rows * self.line
            if self.across == NULL:
                widen_row(inputs[i], self.length, source.itemsize, <float*>outputs[i])
        while first < self.target.width and self.across != NULL:
            stop, origin = min(first + self.chunk, self.target.width), self.across[first].start
            count = (self.across[stop - 1].start + self.across[stop - 1].count - origin) * pixel
            if source.itemsize == 1:
                columns_of(inputs, origin * pixel, count, 1, columns)
            else:
                columns_of(inputs, 4 * origin * pixel, count, 4, columns)
            if pixel == 3:
                for i in range(first, stop):
                    add_up(self.across + i, columns + 3 * (self.across[i].start - origin), 3, 3,
                           results + 3 * (i - first))
            else:
                for i in range(first, stop):
                    for c in range(pixel):
                        add_up(self.across + i, columns + pixel * (self.across[i].start - origin) + c, pixel, 1,
                               results + pixel * (i - first) + c)
            for i in range(divide_up((stop - first) * pixel, 4)):
                store_four_columns(outputs, 4 * first * pixel + 16 * i, results + 4 * i)
            first = stop

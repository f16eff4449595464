# Resizes bytes as Pillow does, rounding after each pass. Only a few rows of the image in between exist at a time.

cdef enum:
    CHUNK_VECTORS = 320  # about how many a pass across spreads at a time, so that they stay in L1
    LARGEST_RING = 1 << 18  # bytes, where the source's own rows can serve instead

cdef struct Workspace:
    vi* ring  # the spread rows that a pass down is reading; row y is at y % taps
    vi* pairs
    vi* sums
    char* strip  # LANES rows between the passes
    char* unsplit  # LANES rows of the target, as whole pixels
    int32_t* entry
    Py_ssize_t strip_top, spread_rows


@cython.final
cdef class ByteResize(RowJob):
    """An axis whose taps are None stays as it is, but one must have some."""
    cdef Weights down, across
    cdef Pairing pairing  # serves the pass across if it has a count
    cdef bint down_first, has_ring
    cdef int live
    cdef Py_ssize_t channels, top, left, source_bytes, target_bytes
    cdef Py_ssize_t chunk, pair_count, sum_count, ring_bytes, ring_count, strip_stride

    def __cinit__(self, source, target, bint channels_last, Taps down, Taps across, bint down_first):
        self.describe(source, target, channels_last, 2 * LANES)
        require(self.source.itemsize == self.target.itemsize == 1, "these are not bytes")
        require(down is not None or across is not None, "nothing to resize")
        self.live = 3 if self.sources.is_padded else 4
        self.channels = 3 if self.sources.is_padded else self.together
        self.owners = (source, target, down, across, None if down is None else quantise(down, &self.down),
                       None if across is None else self.weigh_across(across))
        self.source_bytes = self.target_bytes = self.target.width * self.together
        self.down_first = down_first and down is not None
        cdef double source_rows = self.target.height
        if across is None:
            require(self.source.width == self.target.width, "the widths differ")
        else:
            across.require_sizes(self.source.width, self.target.width)
            self.left, self.source_bytes = across.low * self.together, (across.high - across.low) * self.together
            self.plan_chunks(across)
        self.ring_bytes = self.source_bytes if self.down_first else self.target_bytes
        if down is None:
            require(self.source.height == self.target.height, "the heights differ")
        else:
            down.require_sizes(self.source.height, self.target.height)
            require(down.starts[0] == 0, "the taps run backwards")
            self.top, source_rows = down.low, down.high - down.low
            self.ring_count = divide_up(self.ring_bytes, sizeof(vi)) * down.count * self.live
            self.has_ring = self.ring_count * sizeof(vi) <= LARGEST_RING or not (down_first or across is None)
            self.ring_count //= 1 if self.has_ring else down.count
        self.strip_stride = (divide_up(self.ring_bytes, 64) | 1) * 64
        self.nanoseconds = 0.1 * self.units / self.bands * (
            source_rows * self.source_bytes + 0.3 * source_rows * self.target_bytes * self.across.count
            + 0.3 * self.target.height * self.target_bytes * self.down.count)

    cdef Scratch weigh_across(self, Taps taps):
        if self.channels not in (1, 3) or taps.count < (7 if taps.is_pillow else 3) or not may_take(PAIRING):
            return quantise(taps, &self.across)
        self.across = Weights(taps.starts, NULL, taps.count)
        return pair_up(taps, weight_bits(taps), &self.pairing)

    cdef int plan_chunks(self, Taps across) except -1:
        cdef double step = max(<double>(across.high - across.low) / across.outputs, 1.0)
        cdef Py_ssize_t first, span = 0
        step = max(step / 2, 1.0) if self.pairing.count else step
        self.chunk = max(<Py_ssize_t>(CHUNK_VECTORS / (step * self.channels)) // 16, 1) * 16
        for first in range(across.outputs):
            require(first == 0 or across.starts[first] >= across.starts[first - 1], "the taps run backwards")
            span = max(span, across.starts[min(first + self.chunk, across.outputs) - 1] - across.starts[first])
        self.pair_count = (span + across.count + 4) * self.channels + 16
        self.sum_count = self.chunk * self.channels + 16
        return 0

    cdef Py_ssize_t scratch_bytes(self) noexcept:
        return ((self.ring_count + self.pair_count + self.sum_count) * sizeof(vi) + LANES * self.strip_stride
                + 4 * (self.down.count + 1) + self.splits * LANES * self.target_bytes)

    cdef void work_on_rows(
        self, const Image* source, const Image* target, Py_ssize_t plane, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil:
        cdef char* inputs[LANES]
        cdef char* outputs[LANES]
        cdef Py_ssize_t y, lane, rows
        cdef Workspace space
        space.ring = <vi*>scratch
        space.pairs = space.ring + self.ring_count
        space.sums = space.pairs + self.pair_count
        space.strip = <char*>(space.sums + self.sum_count)
        space.entry = <int32_t*>(space.strip + LANES * self.strip_stride)
        space.unsplit = <char*>(space.entry + self.down.count + 1)
        space.strip_top, space.spread_rows = -LANES, 0
        if self.down.count and not (self.down_first and self.across.count):
            for y in range(top, bottom):
                self.pass_down(source, y, space.unsplit if self.splits else row_address(target, y), &space)
                if self.splits:
                    split_row(space.unsplit, target.width, target, row_address(target, y))
            return
        while top < bottom:
            rows = min(bottom - top, <Py_ssize_t>LANES)
            for lane in range(LANES):  # spare lanes repeat the last row
                y = top + min(lane, rows - 1)
                outputs[lane] = space.unsplit + lane * self.target_bytes if self.splits else row_address(target, y)
                if self.down.count == 0:
                    inputs[lane] = row_address(source, y) + self.left
                else:
                    inputs[lane] = space.strip + (y - top) * self.strip_stride
                    if lane < rows:
                        self.pass_down(source, y, inputs[lane], &space)
            self.pass_across(inputs, outputs, &space)
            for lane in range(rows * self.splits):
                split_row(outputs[lane], target.width, target, row_address(target, top + lane))
            top += rows

    cdef const char* row_to_spread(self, const Image* source, Py_ssize_t y, Workspace* space) noexcept nogil:
        """Return a row, counting from the first that is read. If the pass across comes first, it is made here."""
        cdef char* inputs[LANES]
        cdef char* outputs[LANES]
        cdef Py_ssize_t lane
        if self.down_first or self.across.count == 0:
            return row_address(source, self.top + y) + self.left
        if y >= space.strip_top + LANES:
            for lane in range(LANES):
                inputs[lane] = row_address(source, min(self.top + y + lane, source.height - 1)) + self.left
                outputs[lane] = space.strip + lane * self.strip_stride
            self.pass_across(inputs, outputs, space)
            space.strip_top = y
        return space.strip + (y - space.strip_top) * self.strip_stride

    cdef void pass_down(self, const Image* source, Py_ssize_t y, char* output, Workspace* space) noexcept nogil:
        cdef Py_ssize_t taps = self.down.count, start = self.down.starts[y], row
        cdef Py_ssize_t slot = <uint32_t>start % <uint32_t>taps
        cdef const int32_t* entry = self.down.table + y * (taps + 1)
        cdef const char* data
        if not self.has_ring:
            if self.live == 3:
                sum_rows_in_place(source, self.top + start, self.left, entry, taps, output, self.ring_bytes,
                                  space.ring, 3)
            else:
                sum_rows_in_place(source, self.top + start, self.left, entry, taps, output, self.ring_bytes,
                                  space.ring, 4)
            return
        space.entry[0] = entry[0]
        for row in range(start, start + taps):  # the weights turn with the ring
            space.entry[1 + slot] = entry[1 + row - start]
            if row >= space.spread_rows:
                data = self.row_to_spread(source, row, space)
                if self.live == 3:
                    spread_row(data, self.ring_bytes, space.ring + slot * 3, taps * 3, 3)
                else:
                    spread_row(data, self.ring_bytes, space.ring + slot * 4, taps * 4, 4)
            slot = slot + 1 if slot + 1 < taps else 0
        space.spread_rows = start + taps
        if self.live == 3:
            sum_down(space.ring, space.entry, taps, output, self.ring_bytes, 3)
        else:
            sum_down(space.ring, space.entry, taps, output, self.ring_bytes, 4)

    cdef void pass_across(self, char** inputs, char** outputs, const Workspace* space) noexcept nogil:
        cdef Py_ssize_t first = 0, stop, pixel = self.together, width = self.target.width
        while first < width:
            stop = min(first + self.chunk, width)
            if self.pairing.count:
                self.sum_in_pairs(inputs, first, stop, space)
            else:
                self.sum_singly(inputs, first, stop, space)
            if self.live == 3:
                join_columns(space.sums, outputs, first * pixel, stop * pixel, 3)
            else:
                join_columns(space.sums, outputs, first * pixel, stop * pixel, 4)
            first = stop

    cdef inline void sum_singly(
        self, char** inputs, Py_ssize_t first, Py_ssize_t stop, const Workspace* space
    ) noexcept nogil:
        cdef Py_ssize_t start_byte = self.across.starts[first] * self.together
        cdef Py_ssize_t stop_byte = (self.across.starts[stop - 1] + self.across.count) * self.together
        if self.live == 3:
            spread_columns(inputs, start_byte, stop_byte, self.source_bytes, space.pairs, 3)
        else:
            spread_columns(inputs, start_byte, stop_byte, self.source_bytes, space.pairs, 4)
        sum_across(space.pairs, &self.across, first, stop, self.channels, space.sums)

    cdef inline void sum_in_pairs(
        self, char** inputs, Py_ssize_t first, Py_ssize_t stop, const Workspace* space
    ) noexcept nogil:
        cdef Py_ssize_t start_byte = 2 * self.together * self.pairing.starts[first]
        cdef Py_ssize_t stop_byte = 2 * self.together * (self.pairing.starts[stop - 1] + self.pairing.count)
        if self.together == 4:
            pair_columns(inputs, start_byte, stop_byte, self.source_bytes, space.pairs, 4, 3)
        elif self.together == 3:
            pair_columns(inputs, start_byte, stop_byte, self.source_bytes, space.pairs, 3, 3)
        else:
            pair_columns(inputs, start_byte, stop_byte, self.source_bytes, space.pairs, 1, 1)
        sum_pairs(space.pairs, &self.pairing, first, stop, self.channels, space.sums)

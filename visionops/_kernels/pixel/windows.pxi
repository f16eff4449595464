# Copies a window of an image of bytes. The window may run backwards, and may overhang the image. On the way each byte
# may become a float32, through a table of 256 for its channel. window_runs.pxi has the inner loops.

cdef struct Axis:
    Py_ssize_t start, step  # output i shows the source's start + i*step, where step is 1 or -1
    Py_ssize_t low, high  # the source counts only from low to before high
    Py_ssize_t first, stop  # the outputs that show that part


cdef Axis axis_of(tuple given, Py_ssize_t inputs, Py_ssize_t outputs, Overhang overhang) except *:
    cdef Axis axis
    axis.start, axis.step, axis.low, axis.high = given
    require(axis.step in (1, -1) and -2**40 < axis.start < 2**40, "a bad window")
    require(0 <= axis.low <= axis.high <= inputs, "the kept part is out of bounds")
    cdef Py_ssize_t first = axis.low - axis.start if axis.step == 1 else axis.start - (axis.high - 1)
    cdef Py_ssize_t stop = first + axis.high - axis.low, reach = max(first, outputs - stop)
    if overhang != FILL:
        require(axis.low < axis.high, "there is nothing to repeat")
        require(overhang == EDGE or reach < axis.high - axis.low, "the window overhangs its mirror image")
    axis.first, axis.stop = min(max(first, 0), outputs), min(max(stop, 0), outputs)
    return axis


cdef inline Py_ssize_t source_index(const Axis* axis, Py_ssize_t output, Overhang overhang) noexcept nogil:
    """Say which row or column of the source an output shows, or -1 for the fill."""
    cdef Py_ssize_t index = axis.start + output * axis.step, last = axis.high - 1
    if axis.low <= index <= last:
        return index
    if overhang == FILL:
        return -1
    if overhang == EDGE:
        return axis.low if index < axis.low else last
    if index < axis.low:
        return 2 * axis.low - index - (overhang == SYMMETRIC)
    return 2 * last - index + (overhang == SYMMETRIC)


@cython.final
cdef class Window(Job):
    """A tensor is [..., C, H, W], and any other image is [H, W, C]. The source may have more channels than the target.

    `down` and `across` are each an Axis's start, step, low and high. `table` is None for a target of bytes. It, and
    `fill`, have an entry for each channel or one for all. `line` is None, or a guess at a Line for each of the tables.
    """
    cdef Array sources, targets
    cdef Image source, target
    cdef Axis down, across
    cdef Overhang overhang
    cdef const uint32_t* table
    cdef const Line* lines  # NULL unless they give the tables exactly
    cdef Py_ssize_t table_step  # 1, or 0 if all channels share a table
    cdef char* fills  # a row of the target that is all fill
    cdef Py_ssize_t fill_step  # from one channel's row to the next, if the target has planes
    cdef Py_ssize_t together, planes  # a unit is one row of `together` channels

    def __cinit__(
        self, View source not None, View target not None, tuple down not None, tuple across not None,
        Overhang overhang, bytes fill, bytes table, bytes line,
    ):
        require(overhang in (FILL, EDGE, REFLECT, SYMMETRIC), "an unknown op")
        self.sources, self.targets, self.overhang = source.array, target.array, overhang
        require(self.sources.ndim >= 3 and self.targets.ndim >= 3 and self.sources.size and self.targets.size,
                "no images")
        self.source = image_of(&self.sources, not source.is_tensor)
        self.target = image_of(&self.targets, not target.is_tensor)
        cdef Py_ssize_t images = image_count(&self.targets, &self.target), channels = self.target.channels
        require(images == image_count(&self.sources, &self.source) and channels <= self.source.channels,
                "the images do not match")
        require(self.source.itemsize == 1 and self.target.itemsize == (1 if table is None else 4), "unsupported dtype")
        require(target.is_writable and (table is None or target.is_aligned), "the target cannot be written")
        require(has_whole_pixels(&self.target) or self.target.col_stride == self.target.itemsize,
                "the target's rows must be contiguous")
        self.down = axis_of(down, self.source.height, self.target.height, overhang)
        self.across = axis_of(across, self.source.width, self.target.width, overhang)
        if table is not None:
            self.read_tables(table, line)

        self.together = channels if has_whole_pixels(&self.source) or has_whole_pixels(&self.target) else 1
        self.planes = channels // self.together
        self.units, self.nanoseconds = images * self.planes * self.target.height, 0.1 * self.targets.size
        self.nanoseconds *= self.target.itemsize
        self.owners = (source, target, table, line, self.make_fills(fill))

    cdef int read_tables(self, bytes table, bytes line) except -1:
        cdef Py_ssize_t count = len(table) // 1024, c
        require(count in (1, self.target.channels), "the table has the wrong size")
        self.table, self.table_step = <const uint32_t*>packed_data(table, 1024 * count), count > 1
        self.lines = <const Line*>packed_data(line, count * sizeof(Line))
        for c in range(count):
            if self.lines != NULL and not gives_table(self.lines + c, self.table + 256 * c):
                self.lines = NULL
        return 0

    cdef Scratch make_fills(self, bytes fill):
        cdef Image* target = &self.target
        cdef bint is_inside = (self.down.stop - self.down.first == target.height
                               and self.across.stop - self.across.first == target.width)
        if is_inside or self.overhang != FILL:
            return None
        cdef Py_ssize_t size = target.itemsize, entries = 0 if fill is None else len(fill) // size, c, x
        require(entries in (1, target.channels), "the fill has the wrong size")
        cdef const char* values = packed_data(fill, entries * size)
        cdef bint is_whole = has_whole_pixels(target)
        cdef Py_ssize_t channels = target.channels if is_whole else entries
        cdef Scratch memory = Scratch(channels * target.width * size)
        cdef char* place
        self.fills, self.fill_step = memory.data, 0 if entries == 1 else target.width * size
        for c in range(channels):
            for x in range(target.width):
                place = self.fills + size * (x * channels + c if is_whole else c * target.width + x)
                if size == 4:
                    memcpy(place, values + 4 * (c % entries), 4)
                else:
                    place[0] = values[c % entries]
        return memory

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t height = self.target.height, plane, channel, y, row, source_offset, target_offset
        cdef char* output
        with nogil:
            while start < stop:
                plane = start // height
                channel = plane % self.planes
                source_offset = leading_offset(&self.sources, 3, plane // self.planes)
                target_offset = leading_offset(&self.targets, 3, plane // self.planes)
                source_offset += channel * self.source.channel_stride
                target_offset += channel * self.target.channel_stride
                for y in range(start - plane * height, min(stop - plane * height, height)):
                    output = row_address(&self.target, y) + target_offset
                    row = source_index(&self.down, y, self.overhang)
                    if row < 0:
                        self.write_fill(output, channel, 0, self.target.width)
                    else:
                        self.write_row(row_address(&self.source, row) + source_offset, output, channel)
                start = (plane + 1) * height
        return 0

    cdef inline void write_fill(
        self, char* output, Py_ssize_t channel, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t size = self.target.itemsize, c
        if first == stop:
            return
        if has_whole_pixels(&self.target):
            size *= self.together
            memcpy(output + first * size, self.fills, (stop - first) * size)
            return
        for c in range(self.together):
            memcpy(output + c * self.target.channel_stride + first * size, self.fills + (channel + c) * self.fill_step,
                   (stop - first) * size)

    cdef inline void write_row(self, const char* row, char* output, Py_ssize_t channel) noexcept nogil:
        cdef const Axis* across = &self.across
        cdef Py_ssize_t x, width = self.target.width, step = self.source.col_stride, size = self.target.col_stride
        if across.first < across.stop:
            self.write_run(row + (across.start + across.first * across.step) * step, output + across.first * size,
                           across.stop - across.first, channel)
        if self.overhang == FILL:
            self.write_fill(output, channel, 0, across.first)
            self.write_fill(output, channel, across.stop, width)
            return
        for x in range(across.first):
            self.write_run(row + source_index(across, x, self.overhang) * step, output + x * size, 1, channel)
        for x in range(across.stop, width):
            self.write_run(row + source_index(across, x, self.overhang) * step, output + x * size, 1, channel)

    cdef void write_run(self, const char* source, char* output, Py_ssize_t count, Py_ssize_t channel) noexcept nogil:
        """Write `count` pixels, from the source's at this address onwards in the window's direction."""
        cdef Py_ssize_t step = self.source.col_stride * self.across.step, size = self.target.col_stride, c, i
        cdef Py_ssize_t done = 0
        cdef const char* inputs
        cdef char* outputs
        if self.table == NULL:
            done = self.copy_vectors(source, output, count)
        elif self.lines != NULL and count >= LANES and self.compute_vectors(source, output, count, channel):
            return
        for c in range(self.together):
            inputs, outputs = source + c * self.source.channel_stride, output + c * self.target.channel_stride
            if self.table != NULL:
                look_up_floats(<const uint8_t*>inputs, step, <uint32_t*>outputs, size // 4, count,
                               self.table + 256 * (channel + c) * self.table_step)
            else:
                for i in range(done, count):
                    outputs[i * size] = inputs[i * step]

    cdef inline Py_ssize_t copy_vectors(self, const char* source, char* output, Py_ssize_t count) noexcept nogil:
        """Copy as many of a run's first pixels as the layouts let vectors copy. Return how many that was."""
        cdef Py_ssize_t step = self.source.col_stride, size = self.target.col_stride
        cdef bint is_mirrored = self.across.step < 0
        if self.together == 1 and step == 1:
            if is_mirrored:
                return mirror_bytes(source, output, count)
        elif not (has_whole_pixels(&self.source) and step in (3, 4) and self.together in (3, 4) and size <= step):
            return 0
        elif is_mirrored or step != size:
            if step == 4:
                return move_pixels(source, 4, is_mirrored, output, &self.target, count)
            return move_pixels(source, 3, is_mirrored, output, &self.target, count)
        memcpy(output, source, count * size)
        return count

    cdef inline bint compute_vectors(
        self, const char* source, char* output, Py_ssize_t count, Py_ssize_t channel
    ) noexcept nogil:
        """Write a run from the lines, if the layouts let vectors do so. Tell whether they did."""
        cdef Py_ssize_t step = self.source.col_stride
        cdef const Line* lines = self.lines + channel * self.table_step
        cdef bint is_mirrored = self.across.step < 0
        if self.together == 1 and step == 1:
            compute_pixels(source, 1, 1, is_mirrored, output, &self.target, count, lines, 0)
        elif not has_whole_pixels(&self.source):
            return False
        elif self.together == 3 and step == 4:
            compute_pixels(source, 4, 3, is_mirrored, output, &self.target, count, lines, self.table_step)
        elif self.together == 3 and step == 3:
            compute_pixels(source, 3, 3, is_mirrored, output, &self.target, count, lines, self.table_step)
        elif self.together == 4 and step == 4 and self.target.col_stride == 4:
            compute_pixels(source, 4, 4, is_mirrored, output, &self.target, count, lines, self.table_step)
        else:
            return False
        return True

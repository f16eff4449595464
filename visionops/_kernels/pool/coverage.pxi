# Which parts of the maps some box touches, since only those are transposed.

cdef enum:
    SEGMENT = 8  # pixels of a row that are transposed, or skipped, together
    WORD_PIXELS = 64 * SEGMENT

cdef struct Run:  # adjacent pixels of a row
    int32_t y, x, count


@cython.final
@cython.internal
cdef class Coverage:
    cdef Scratch marks_memory, runs_memory
    cdef uint64_t* marks  # a bit for each image, row and segment
    cdef Py_ssize_t images, height, width, row_words
    cdef Py_ssize_t* runs_start  # per image, into runs
    cdef Run* runs

    def __cinit__(self, Py_ssize_t images, Py_ssize_t height, Py_ssize_t width):
        self.images, self.height, self.width, self.row_words = images, height, width, divide_up(width, WORD_PIXELS)
        self.marks_memory = Scratch(images * height * self.row_words * sizeof(uint64_t))
        self.marks = <uint64_t*>self.marks_memory.data
        memset(self.marks, 0, images * height * self.row_words * sizeof(uint64_t))

    cdef void add_box(self, Py_ssize_t image, const Pooling* pooling, const Bins* bins) noexcept nogil:
        cdef Range cols = axis_extent(pooling, &bins.across, pooling.bins_across), rows
        if cols.start >= cols.stop:
            return
        cdef Py_ssize_t first = cols.start // SEGMENT, last = (cols.stop - 1) // SEGMENT, step = self.row_words, word, y
        cdef uint64_t segments
        cdef uint64_t* marks
        for word in range(first // 64, last // 64 + 1):
            segments = (UINT64_MAX << max(first - 64 * word, 0)) & (UINT64_MAX >> max(64 * word + 63 - last, 0))
            marks = self.marks + image * self.height * step + word
            if is_sampled(pooling):
                for y in range(bins.down.bins[pooling.bins_down - 1].stop):
                    marks[bins.down.taps[y].low * step] |= segments
                    marks[bins.down.taps[y].high * step] |= segments
            else:
                rows = axis_extent(pooling, &bins.down, pooling.bins_down)
                for y in range(rows.start, rows.stop):
                    marks[y * step] |= segments

    cdef Py_ssize_t count_segments(self) noexcept:
        cdef Py_ssize_t count = 0, word
        cdef uint64_t segments
        for word in range(self.images * self.height * self.row_words):
            segments = self.marks[word]
            while segments:
                segments &= segments - 1
                count += 1
        return count

    cdef int list_runs(self, Py_ssize_t segment_count) except -1:
        self.runs_memory = Scratch((self.images + 1) * sizeof(Py_ssize_t) + segment_count * sizeof(Run))
        self.runs_start = <Py_ssize_t*>self.runs_memory.data
        self.runs = <Run*>(self.runs_start + self.images + 1)
        cdef Py_ssize_t image, word, count = 0
        cdef int32_t y, x, end
        cdef uint64_t segments
        for image in range(self.images):
            self.runs_start[image] = count
            for y in range(<int32_t>self.height):
                end = -1
                for word in range(self.row_words):
                    segments = self.marks[(image * self.height + y) * self.row_words + word]
                    x = <int32_t>word * WORD_PIXELS
                    while segments:
                        if segments & 1:
                            if x != end:
                                self.runs[count] = Run(y, x, 0)
                                count += 1
                            end = min(x + SEGMENT, <int32_t>self.width)
                            self.runs[count - 1].count += end - x
                        segments, x = segments >> 1, x + SEGMENT
        self.runs_start[self.images] = count
        return 0

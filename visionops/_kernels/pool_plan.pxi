# What is worked out before any pixel is pooled: the boxes' order, their tables, and the pixels that they touch.

cdef enum:
    SEGMENT = 8  # pixels of a row that are transposed, or skipped, together
    BAND = 24  # rows
    STRETCH_BINS = 8  # of a position-sensitive unit; the last one takes the remainder too
    SCATTERED_CHANNELS = 8
    KEPT_TAPS_PER_BIN = 2  # larger tables are rebuilt for each unit, so memory does not grow with a box

cdef struct Run:  # adjacent pixels of a row that some box touches
    int32_t y, x, count

cdef struct Visit:
    int64_t place
    Py_ssize_t box


cdef int compare_visits(const void* first, const void* second) noexcept nogil:
    cdef const Visit* a = <const Visit*>first
    cdef const Visit* b = <const Visit*>second
    return (a.place > b.place) - (a.place < b.place) or (a.box > b.box) - (a.box < b.box)


cdef Py_ssize_t first_unusable_roi(
    const char* rois, Py_ssize_t count, int itemsize, Py_ssize_t images, double scale
) noexcept nogil:
    """The first row with a bad image index or a corner that is not finite once scaled, or -1."""
    cdef Py_ssize_t k
    for k in range(count):
        if not (is_usable(<const float*>rois + 5 * k, images, scale) if itemsize == 4
                else is_usable(<const double*>rois + 5 * k, images, scale)):
            return k
    return -1


def checked_rois(rois, int itemsize, Py_ssize_t images, double scale):
    """[K, 5] float32 or float64 boxes as bytes of the maps' precision, which no other thread can change."""
    cdef Array array
    describe(rois, &array, 0)
    require(array.ndim == 2 and array.shape[1] == 5 and array.itemsize in (4, 8) and itemsize in (4, 8), "wrong boxes")
    require(array.size < PY_SSIZE_T_MAX // 8, "too many boxes")
    cdef bytes copy = PyBytes_FromStringAndSize(NULL, array.size * itemsize)
    cdef char* data = copy
    cdef Py_ssize_t i
    cdef Real value
    for i in range(array.size):
        copy_element(<char*>&value, array.data + i // 5 * array.strides[0] + i % 5 * array.strides[1], array.itemsize)
        if itemsize == 4:
            (<float*>data)[i] = value.single if array.itemsize == 4 else <float>value.wide
        else:
            (<double*>data)[i] = value.single if array.itemsize == 4 else value.wide
    cdef Py_ssize_t row = first_unusable_roi(data, array.shape[0], itemsize, images, scale)
    if row < 0:
        return copy
    index, *corners = [(<float*>data)[i] if itemsize == 4 else (<double*>data)[i] for i in range(5 * row, 5 * row + 5)]
    if not 0 <= index < images:
        raise ValueError(f"boxes row {row} has image index {index:g}, but input has {images} image(s)")
    raise ValueError(f"boxes row {row} is not finite once scaled: {corners}")


@cython.internal
cdef class PoolPlan:
    """Pool's arguments, checked, and all that its units share."""
    cdef readonly Py_ssize_t units
    cdef readonly double nanoseconds
    cdef tuple owners
    cdef Array maps, pooled
    cdef const char* rois
    cdef int32_t* winners
    cdef Pooling pooling
    cdef bint backward, position_sensitive
    cdef bint bin_by_bin  # with few position-sensitive boxes, each bin's own pixels are fetched just before use
    cdef bint scatters  # whether gradients go straight to the pixels that won
    cdef Py_ssize_t lanes, unit_channels, stretches, groups, box_count, segments, room_down, room_across
    cdef Py_ssize_t kept_bytes  # of each box's tables
    cdef Scratch order_memory, bins_memory, runs_memory
    cdef Py_ssize_t* image_start  # into order
    cdef Visit* order  # image by image
    cdef Bins* kept  # per box; down.bins is NULL where the tables were too large to keep
    cdef Py_ssize_t* runs_start  # per image, into runs
    cdef Run* runs

    def __cinit__(
        self, maps, rois, pooled, winners, int binning, int reduction, bint position_sensitive,
        Py_ssize_t bins_down, Py_ssize_t bins_across, double scale, int64_t sampling_ratio, bint backward,
    ):
        cdef int written = PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE
        self.owners = (maps, rois, pooled, winners)
        describe(maps, &self.maps, written if backward else 0)
        describe(pooled, &self.pooled, 0 if backward else written)
        if not backward and self.pooled.ndim == 4:
            self.pooled.ndim, self.pooled.strides[2] = 3, self.pooled.itemsize
            self.pooled.shape[2] *= self.pooled.shape[3]
        require(self.maps.ndim == 4 and self.pooled.ndim == 3 and self.maps.size > 0, "wrong dimensions")
        require(self.maps.itemsize == self.pooled.itemsize and self.maps.itemsize in (4, 8), "unsupported dtype")
        require(bins_down > 0 and bins_across > 0 and self.pooled.shape[2] == bins_down * bins_across, "wrong bins")
        cdef Py_ssize_t sets = self.pooled.shape[2] if position_sensitive else 1
        require(self.maps.shape[1] == self.pooled.shape[1] * sets, "wrong channels")
        require(self.maps.shape[2] * self.maps.shape[3] <= INT32_MAX, "the map is too large")
        require(not (backward and reduction != MEAN and winners is None), "backward needs the winners")
        self.box_count, self.backward, self.position_sensitive = self.pooled.shape[0], backward, position_sensitive
        self.rois = packed_data(rois, self.box_count * 5 * self.maps.itemsize)
        self.winners = <int32_t*>packed_data(winners, self.pooled.size * 4, not backward)
        require(first_unusable_roi(self.rois, self.box_count, self.maps.itemsize, self.maps.shape[0], scale) < 0,
                "a box is unusable")
        self.pooling = Pooling(<Binning>binning, <Reduction>reduction, self.maps.shape[2], self.maps.shape[3],
                               bins_down, bins_across, scale, <int>max(sampling_ratio, 0), -1)
        self.room_down = most_taps(&self.pooling, bins_down, self.pooling.height)
        self.room_across = most_taps(&self.pooling, bins_across, self.pooling.width)
        self.sort_boxes()
        self.plan(sets)

    @cython.final
    cdef inline double roi_entry(self, Py_ssize_t k, int column) noexcept nogil:
        if self.maps.itemsize == 4:
            return (<const float*>self.rois)[5 * k + column]
        return (<const double*>self.rois)[5 * k + column]

    @cython.final
    cdef inline Py_ssize_t image_of_box(self, Py_ssize_t k) noexcept nogil:
        return clipped(self.roi_entry(k, 0), self.maps.shape[0] - 1)

    cdef bint build_bins(
        self, Py_ssize_t k, char* memory, Py_ssize_t room_down, Py_ssize_t room_across, Bins* bins
    ) noexcept nogil:
        if self.maps.itemsize == 4:
            return find_bins(&self.pooling, <const float*>self.rois + 5 * k, memory, room_down, room_across, bins)
        return find_bins(&self.pooling, <const double*>self.rois + 5 * k, memory, room_down, room_across, bins)

    cdef Scratch spare_tables(self):
        return Scratch(table_bytes(&self.pooling, self.room_down + self.room_across))

    @cython.final
    cdef inline Bins bins_of(self, Py_ssize_t k, char* spare) noexcept nogil:
        cdef Bins bins = self.kept[k]
        if bins.down.bins == NULL:
            self.build_bins(k, spare, self.room_down, self.room_across, &bins)
        return bins

    cdef int sort_boxes(self) except -1:
        """By image. Backward keeps the boxes' order; forward goes along bands of the map, to reuse cached pixels."""
        cdef Py_ssize_t images = self.maps.shape[0], k
        cdef double half = self.pooling.scale / 2
        self.order_memory = Scratch(self.box_count * sizeof(Visit) + (images + 1) * sizeof(Py_ssize_t))
        self.order = <Visit*>self.order_memory.data
        self.image_start = <Py_ssize_t*>(self.order + self.box_count)
        memset(self.image_start, 0, (images + 1) * sizeof(Py_ssize_t))
        for k in range(self.box_count):
            self.order[k] = Visit(<int64_t>self.image_of_box(k) << 32, k)
            self.image_start[self.image_of_box(k) + 1] += 1
            if not self.backward and not self.position_sensitive:
                self.order[k].place += clipped((self.roi_entry(k, 2) + self.roi_entry(k, 4)) * half / BAND, 32767) << 16
                self.order[k].place += clipped((self.roi_entry(k, 1) + self.roi_entry(k, 3)) * half, 65535)
        for k in range(images):
            self.image_start[k + 1] += self.image_start[k]
        qsort(self.order, self.box_count, sizeof(Visit), compare_visits)
        return 0

    cdef int plan(self, Py_ssize_t sets) except -1:
        """Build the tables, and choose between slabs and single channels by a rough count of cycles."""
        cdef Pooling* pooling = &self.pooling
        cdef Py_ssize_t down = pooling.bins_down * KEPT_TAPS_PER_BIN, across = pooling.bins_across * KEPT_TAPS_PER_BIN
        cdef Py_ssize_t slot = table_bytes(pooling, down + across), channels = self.pooled.shape[1], k
        cdef Py_ssize_t lanes = LANES if self.maps.itemsize == 8 else sizeof(slab) // 4
        cdef bint slabs_possible = channels > 1 and not (self.backward and pooling.reduction != MEAN)
        self.segments = divide_up(pooling.width, SEGMENT)
        cdef Py_ssize_t mark_count = self.maps.shape[0] * pooling.height * self.segments if slabs_possible else 0
        self.bins_memory = Scratch(self.box_count * (sizeof(Bins) + slot))
        cdef Scratch marks_memory = Scratch(mark_count)
        cdef Scratch spare = self.spare_tables()
        cdef uint8_t* marks = <uint8_t*>marks_memory.data  # per image, row and segment: whether any box touches it
        self.kept, self.kept_bytes = <Bins*>self.bins_memory.data, slot
        cdef char* tables = <char*>(self.kept + self.box_count)
        cdef double reads = 0
        cdef Py_ssize_t marked = 0
        cdef Bins bins
        memset(marks, 0, mark_count)
        for k in range(self.box_count):
            if not self.build_bins(k, tables + k * slot, down, across, &self.kept[k]):
                self.kept[k].down.bins = NULL
            bins = self.bins_of(k, spare.data)
            reads += (axis_reads(pooling, &bins.down, pooling.bins_down)
                      * axis_reads(pooling, &bins.across, pooling.bins_across))
            if slabs_possible:
                self.mark(marks + self.image_of_box(k) * pooling.height * self.segments, &bins)
            if k % 1024 == 1023:
                PyErr_CheckSignals()
        for k in range(mark_count):
            marked += marks[k]

        cdef double pass_cycles = 1.5 * reads + 10.0 * self.box_count * self.pooled.shape[2]
        cdef double single_cycles = channels * (pass_cycles + 100.0 * sets)
        cdef double slab_cycles = divide_up(channels, lanes) * (1.5 * pass_cycles + 4.0 * marked * lanes * sets)
        cdef double by_bin_cycles = divide_up(channels, lanes) * 5 * pass_cycles + 1.5 * channels * reads
        self.bin_by_bin = (slabs_possible and sets > 1 and not self.backward and pooling.reduction == MEAN
                           and by_bin_cycles < min(slab_cycles, single_cycles))
        if self.bin_by_bin:
            slab_cycles = by_bin_cycles
        self.lanes = lanes if slabs_possible and slab_cycles < single_cycles else 1
        self.nanoseconds = 1 + (slab_cycles if self.lanes > 1 else single_cycles) / 3
        self.nanoseconds += self.backward * self.maps.size / 2.0
        self.stretches = max(sets // STRETCH_BINS, 1)
        self.scatters = self.backward and pooling.reduction != MEAN and not is_sampled(pooling)
        self.unit_channels = SCATTERED_CHANNELS if self.scatters else self.lanes
        self.groups = self.stretches * divide_up(channels, self.unit_channels)
        self.units = self.maps.shape[0] * self.groups
        if self.lanes > 1 and not self.bin_by_bin:
            self.list_runs(marks, marked)
        return 0

    cdef int list_runs(self, const uint8_t* marks, Py_ssize_t marked) except -1:
        cdef Py_ssize_t images = self.maps.shape[0], image, count = 0
        self.runs_memory = Scratch((images + 1) * sizeof(Py_ssize_t) + marked * sizeof(Run))
        self.runs_start = <Py_ssize_t*>self.runs_memory.data
        self.runs = <Run*>(self.runs_start + images + 1)
        cdef int32_t y, segment, segments = <int32_t>self.segments
        for image in range(images):
            self.runs_start[image] = count
            for y in range(<int32_t>self.pooling.height):
                for segment in range(segments):
                    if marks[segment]:
                        if segment == 0 or not marks[segment - 1]:
                            self.runs[count] = Run(y, segment * SEGMENT, 0)
                            count += 1
                        self.runs[count - 1].count += min(<int32_t>self.pooling.width - segment * SEGMENT, <int>SEGMENT)
                marks += segments
        self.runs_start[images] = count
        return 0

    cdef void mark(self, uint8_t* marks, const Bins* bins) noexcept nogil:
        cdef const Pooling* pooling = &self.pooling
        cdef Range cols = axis_extent(pooling, &bins.across, 0, pooling.bins_across - 1), rows
        if cols.start >= cols.stop:
            return
        cdef Py_ssize_t first = cols.start // SEGMENT, count = (cols.stop - 1) // SEGMENT + 1 - first, y
        if is_sampled(pooling):
            for y in range(bins.down.bins[pooling.bins_down - 1].stop):
                memset(marks + bins.down.taps[y].low * self.segments + first, 1, count)
                memset(marks + bins.down.taps[y].high * self.segments + first, 1, count)
        else:
            rows = axis_extent(pooling, &bins.down, 0, pooling.bins_down - 1)
            for y in range(rows.start, rows.stop):
                memset(marks + y * self.segments + first, 1, count)

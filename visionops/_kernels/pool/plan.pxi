# What is worked out before any pixel is pooled: the boxes' order, their tables, and the pixels that they touch.

cdef enum:
    BAND = 24  # rows
    STRETCH_BINS = 8  # of a position-sensitive unit; the last one takes the remainder too
    SCATTERED_CHANNELS = 8
    KEPT_TAPS_PER_BIN = 2  # larger tables are rebuilt for each unit, so memory does not grow with a box


cdef Pooling pooling_of(spec, Py_ssize_t height, Py_ssize_t width) except *:
    cdef Pooling pooling
    cdef int64_t sampling_ratio
    pooling.binning, pooling.reduction, _, pooling.bins_down, pooling.bins_across, pooling.scale, sampling_ratio = spec
    pooling.height, pooling.width, pooling.row_mask = height, width, -1
    pooling.sampling_ratio = <int>max(sampling_ratio, 0)
    return pooling


cdef Py_ssize_t first_unusable_roi(
    const Pooling* pooling, const char* rois, Py_ssize_t count, int itemsize, Py_ssize_t images
) noexcept nogil:
    """The first row with a bad image index or a corner that is not finite once scaled, or -1."""
    cdef Py_ssize_t k
    for k in range(count):
        if not (is_usable(pooling, <const float*>rois + 5 * k, images) if itemsize == 4
                else is_usable(pooling, <const double*>rois + 5 * k, images)):
            return k
    return -1


def checked_rois(View rois not None, int itemsize, spec, tuple map_shape):
    """[K, 5] float32 or float64 boxes as bytes of the maps' precision, which no other thread can change."""
    cdef const Array* array = &rois.array
    require(array.ndim == 2 and array.shape[1] == 5 and array.itemsize in (4, 8) and itemsize in (4, 8), "wrong boxes")
    require(array.size < PY_SSIZE_T_MAX // 8 and len(map_shape) == 4, "wrong sizes")
    cdef bytes copy = PyBytes_FromStringAndSize(NULL, array.size * itemsize)
    cdef char* data = copy
    cdef Py_ssize_t i, images = map_shape[0]
    cdef Real value
    for i in range(array.size):
        copy_element(<char*>&value, array.data + i // 5 * array.strides[0] + i % 5 * array.strides[1], array.itemsize)
        if itemsize == 4:
            (<float*>data)[i] = value.single if array.itemsize == 4 else <float>value.wide
        else:
            (<double*>data)[i] = value.single if array.itemsize == 4 else value.wide
    cdef Pooling pooling = pooling_of(spec, map_shape[2], map_shape[3])
    cdef Py_ssize_t row = first_unusable_roi(&pooling, data, array.shape[0], itemsize, images)
    if row < 0:
        return copy
    index, *corners = [(<float*>data)[i] if itemsize == 4 else (<double*>data)[i] for i in range(5 * row, 5 * row + 5)]
    if not 0 <= index < images:
        raise ValueError(f"boxes row {row} has image index {index:g}, but input has {images} image(s)")
    raise ValueError(f"boxes row {row} is not finite once scaled: {corners}")


@cython.internal
cdef class PoolPlan(Job):
    """Pool's arguments, checked, and all that its units share."""
    cdef int itemsize  # of what is computed; maps may hold halves instead
    cdef Array maps, pooled
    cdef const char* rois
    cdef int32_t* winners
    cdef Pooling pooling
    cdef bint backward, position_sensitive
    cdef bint bin_by_bin  # with few position-sensitive boxes, each bin's own pixels are fetched just before use
    cdef bint scatters  # whether gradients go straight to the pixels that won
    cdef Py_ssize_t lanes, unit_channels, stretches, groups, box_count, room_down, room_across
    cdef Py_ssize_t kept_bytes  # of each box's tables
    cdef Scratch order_memory, bins_memory
    cdef Py_ssize_t* image_start  # into order
    cdef Py_ssize_t* order  # the boxes, image by image
    cdef Bins* kept  # per box; down.bins is NULL where the tables were too large to keep
    cdef Coverage coverage  # None if whole planes are used as they are

    def __cinit__(self, spec, View maps not None, bytes rois, View pooled not None, View winners, bint backward):
        cdef View written = maps if backward else pooled
        cdef bint position_sensitive = spec.position_sensitive
        require(written.is_packed and written.is_writable, "the result is not packed")
        self.owners = (maps, rois, pooled, winners)
        self.maps, self.pooled, self.itemsize = maps.array, pooled.array, pooled.array.itemsize
        if not backward and self.pooled.ndim == 4:
            self.pooled.ndim, self.pooled.strides[2] = 3, self.pooled.itemsize
            self.pooled.shape[2] *= self.pooled.shape[3]
        require(self.maps.ndim == 4 and self.pooled.ndim == 3 and self.maps.size > 0, "wrong dimensions")
        require(self.itemsize in (4, 8) and self.itemsize == max(self.maps.itemsize, 4), "unsupported dtype")
        self.pooling = pooling_of(spec, self.maps.shape[2], self.maps.shape[3])
        cdef Py_ssize_t bins_down = self.pooling.bins_down, bins_across = self.pooling.bins_across
        require(bins_down > 0 and bins_across > 0 and self.pooled.shape[2] == bins_down * bins_across, "wrong bins")
        cdef Py_ssize_t sets = self.pooled.shape[2] if position_sensitive else 1
        require(self.maps.shape[1] == self.pooled.shape[1] * sets, "wrong channels")
        require(self.maps.shape[2] * self.maps.shape[3] <= INT32_MAX, "the map is too large")
        require(not (backward and self.pooling.reduction != MEAN and winners is None), "backward needs the winners")
        self.box_count, self.backward, self.position_sensitive = self.pooled.shape[0], backward, position_sensitive
        self.rois = packed_data(rois, self.box_count * 5 * self.itemsize)
        self.winners = <int32_t*>packed_data(winners, self.pooled.size * 4, not backward)
        require(first_unusable_roi(&self.pooling, self.rois, self.box_count, self.itemsize, self.maps.shape[0]) < 0,
                "a box is unusable")
        self.room_down = most_taps(&self.pooling, bins_down, self.pooling.height)
        self.room_across = most_taps(&self.pooling, bins_across, self.pooling.width)
        self.sort_boxes()
        self.plan(sets)

    @cython.final
    cdef inline double roi_entry(self, Py_ssize_t k, int column) noexcept nogil:
        if self.itemsize == 4:
            return (<const float*>self.rois)[5 * k + column]
        return (<const double*>self.rois)[5 * k + column]

    @cython.final
    cdef inline Py_ssize_t image_of_box(self, Py_ssize_t k) noexcept nogil:
        return clipped(self.roi_entry(k, 0), self.maps.shape[0] - 1)

    cdef bint build_bins(
        self, Py_ssize_t k, char* memory, Py_ssize_t room_down, Py_ssize_t room_across, Bins* bins
    ) noexcept nogil:
        if self.itemsize == 4:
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
        """By image. Backward keeps the boxes' order; forward goes along bands of the map, to reuse cached pixels.

        It is a counting sort by the cell of a grid that holds the box's centre. Few boxes get few cells.
        """
        cdef Py_ssize_t images = self.maps.shape[0], each = self.box_count // images + 1, down = 1, across = 1, k
        if not self.backward and not self.position_sensitive:
            down = min(divide_up(self.pooling.height, BAND), each)
            across = min(divide_up(self.pooling.width, SEGMENT), 4 * each // down)
        cdef Py_ssize_t cells = images * down * across
        cdef double to_row = self.pooling.scale / 2 * down / self.pooling.height
        cdef double to_col = self.pooling.scale / 2 * across / self.pooling.width
        self.order_memory = Scratch((self.box_count + images + 1) * sizeof(Py_ssize_t))
        self.order = <Py_ssize_t*>self.order_memory.data
        self.image_start = self.order + self.box_count
        cdef Scratch memory = Scratch((self.box_count + cells + 1) * sizeof(Py_ssize_t))
        cdef Py_ssize_t* cell_of_box = <Py_ssize_t*>memory.data
        cdef Py_ssize_t* cursors = cell_of_box + self.box_count
        memset(cursors, 0, (cells + 1) * sizeof(Py_ssize_t))
        cdef Py_ssize_t row, col
        for k in range(self.box_count):
            row = clipped((self.roi_entry(k, 2) + self.roi_entry(k, 4)) * to_row, down - 1)
            col = clipped((self.roi_entry(k, 1) + self.roi_entry(k, 3)) * to_col, across - 1)
            cell_of_box[k] = (self.image_of_box(k) * down + row) * across + col
            cursors[cell_of_box[k] + 1] += 1
        for k in range(cells):
            cursors[k + 1] += cursors[k]
        for k in range(images + 1):
            self.image_start[k] = cursors[k * down * across]
        for k in range(self.box_count):
            self.order[cursors[cell_of_box[k]]] = k
            cursors[cell_of_box[k]] += 1
        return 0

    cdef int plan(self, Py_ssize_t sets) except -1:
        """Build the tables, and choose between slabs and single channels by a rough count of cycles."""
        cdef Pooling* pooling = &self.pooling
        cdef Py_ssize_t down = pooling.bins_down * KEPT_TAPS_PER_BIN, across = pooling.bins_across * KEPT_TAPS_PER_BIN
        cdef Py_ssize_t slot = table_bytes(pooling, down + across), channels = self.pooled.shape[1], k
        cdef Py_ssize_t lanes = LANES if self.itemsize == 8 else sizeof(slab) // 4
        cdef bint slabs_possible = channels > 1 and not (self.backward and pooling.reduction != MEAN)
        cdef bint has_halves = self.maps.itemsize == 2, covers = slabs_possible or has_halves
        if covers:
            self.coverage = Coverage(self.maps.shape[0], pooling.height, pooling.width)
        self.bins_memory = Scratch(self.box_count * (sizeof(Bins) + slot))
        cdef Scratch spare = self.spare_tables()
        self.kept, self.kept_bytes = <Bins*>self.bins_memory.data, slot
        cdef char* tables = <char*>(self.kept + self.box_count)
        cdef double reads = 0
        cdef Bins bins
        for k in range(self.box_count):
            if not self.build_bins(k, tables + k * slot, down, across, &self.kept[k]):
                self.kept[k].down.bins = NULL
            bins = self.bins_of(k, spare.data)
            reads += (axis_reads(pooling, &bins.down, pooling.bins_down)
                      * axis_reads(pooling, &bins.across, pooling.bins_across))
            if covers:
                self.coverage.add_box(self.image_of_box(k), pooling, &bins)
            if k % 1024 == 1023:
                PyErr_CheckSignals()

        cdef Py_ssize_t marked = self.coverage.count_segments() if covers else 0
        cdef double pass_cycles = 1.5 * reads + 10.0 * self.box_count * self.pooled.shape[2]
        cdef double single_cycles = channels * (pass_cycles + (100.0 + 8.0 * has_halves * marked) * sets)
        cdef double slab_cycles = 1.5 * pass_cycles + (12.0 if has_halves else 4.0) * marked * lanes * sets
        slab_cycles *= divide_up(channels, lanes)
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
        self.unit_channels = SCATTERED_CHANNELS if self.scatters and not has_halves else self.lanes
        self.groups = self.stretches * divide_up(channels, self.unit_channels)
        self.units = self.maps.shape[0] * self.groups
        if (self.lanes > 1 or has_halves) and not self.bin_by_bin:
            self.coverage.list_runs(marked)
        return 0

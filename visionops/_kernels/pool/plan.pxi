# What is worked out before any pixel is pooled: the boxes' order, their tables, and the pixels that they touch.

cdef enum:
    BAND = 24  # rows
    STRETCH_BINS = 8  # of a position-sensitive unit; the last one takes the remainder too
    SCATTERED_CHANNELS = 8
    KEPT_TAPS_PER_BIN = 2  # larger tables are rebuilt for each unit, so memory does not grow with a box


@cython.internal
cdef class PoolPlan(PoolArguments):
    """All that a Pool's units share."""
    cdef bint bin_by_bin  # with few position-sensitive boxes, each bin's own pixels are fetched just before use
    cdef bint scatters  # whether gradients go straight to the pixels that won
    cdef Py_ssize_t lanes, unit_channels, stretches, groups
    cdef Py_ssize_t kept_bytes  # of each box's tables
    cdef Scratch order_memory, bins_memory
    cdef Py_ssize_t* image_start  # into order
    cdef Py_ssize_t* order  # the boxes, image by image
    cdef Bins* kept  # per box; down.bins is NULL where the tables were too large to keep
    cdef Coverage coverage  # None if whole planes are used as they are

    def __cinit__(self):
        self.sort_boxes()
        self.plan(self.pooled.shape[2] if self.position_sensitive else 1)

    cdef bint build_bins(
        self, Py_ssize_t k, char* memory, Py_ssize_t room_down, Py_ssize_t room_across, Bins* bins
    ) noexcept nogil:
        if self.itemsize == 4:
            return find_bins(&self.pooling, <const float*>self.rois + 5 * k, memory, room_down, room_across, bins)
        return find_bins(&self.pooling, <const double*>self.rois + 5 * k, memory, room_down, room_across, bins)

    @cython.final
    cdef inline Bins bins_of(self, Py_ssize_t k, char* spare) noexcept nogil:
        cdef Bins bins = self.kept[k]
        if bins.down.bins == NULL:
            self.build_bins(k, spare, self.room_down, self.room_across, &bins)
        return bins

    cdef int sort_boxes(self) except -1:
        """Sort boxes by image. Backward keeps their order; forward goes along bands of the map, to reuse cached pixels.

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

# The pooling job. A unit is one group of channels of one image: the parts of the map that its boxes touch
# are transposed so that channels lie in vector lanes, and all the boxes run over them while they are cached.
# Units share no output, so backward needs no atomics and keeps its order.

cdef enum:
    SEGMENT = 8  # pixels of a row that are transposed, or skipped, together
    TILE_BINS = 64
    BAND = 24  # rows
    KEPT_TAPS_PER_BIN = 2  # larger tables are rebuilt for each unit, so memory does not grow with a box

cdef struct Run:  # adjacent pixels of a row that some box touches
    int32_t y, x, count

cdef struct Group:  # the channels of a unit
    char* plane  # of the first
    Py_ssize_t image, lanes
    Py_ssize_t map_channel, map_step  # the first of them in the map, and the distance between them
    Py_ssize_t pooled_channel, first_bin, stop_bin


cdef struct Visit:
    int64_t place
    Py_ssize_t box


cdef int compare_visits(const void* first, const void* second) noexcept nogil:
    cdef const Visit* a = <const Visit*>first
    cdef const Visit* b = <const Visit*>second
    return (a.place > b.place) - (a.place < b.place) or (a.box > b.box) - (a.box < b.box)


def first_unusable_roi(rois, Py_ssize_t images, double scale):
    """The first row with a bad image index or a corner that is not finite once scaled, or -1."""
    cdef Array array
    describe(rois, &array, PyBUF_C_CONTIGUOUS)
    cdef Py_ssize_t k
    for k in range(array.size // 5):
        if not (is_usable(<const float*>array.data + 5 * k, images, scale) if array.itemsize == 4
                else is_usable(<const double*>array.data + 5 * k, images, scale)):
            return k
    return -1


@cython.final
cdef class Pool:
    """Pools maps [N, C, H, W] into pooled [K, C or C / bins, bins], or with `backward` fills maps from pooled.

    rois is [K, 5], and all three are aligned float32 or float64. What is written is contiguous; what is read
    has any strides. winners is int32 and shaped like pooled: a maximum's backward needs it, and forward may fill it.
    """
    cdef readonly Py_ssize_t units
    cdef readonly double nanoseconds
    cdef tuple owners
    cdef list idle_slabs  # kept between runs, to spare their page faults
    cdef Array maps, pooled
    cdef const char* rois
    cdef int32_t* winners
    cdef Pooling pooling
    cdef bint backward, position_sensitive
    cdef bint bin_by_bin  # with few position-sensitive boxes, each bin's own pixels are fetched just before use
    cdef Py_ssize_t lanes, groups, box_count, segments, room_down, room_across
    cdef Scratch order_memory, bins_memory, runs_memory
    cdef Py_ssize_t* image_start  # into order
    cdef Visit* order  # image by image
    cdef Bins* kept  # per box; down.bins is NULL where the tables were too large to keep
    cdef Py_ssize_t* runs_start  # per image, into runs
    cdef Run* runs

    def __cinit__(
        self, maps, rois, pooled, winners, int binning, int reduction, bint position_sensitive,
        Py_ssize_t bins_down, Py_ssize_t bins_across, double scale, int sampling_ratio, bint backward,
    ):
        cdef int written = PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE
        self.owners, self.idle_slabs = (maps, rois, pooled, winners), []
        describe(maps, &self.maps, written if backward else 0)
        describe(pooled, &self.pooled, 0 if backward else written)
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
        require(first_unusable_roi(rois, self.maps.shape[0], scale) < 0, "a box is unusable")
        self.pooling = Pooling(<Binning>binning, <Reduction>reduction, self.maps.shape[2], self.maps.shape[3],
                               bins_down, bins_across, scale, sampling_ratio)
        self.room_down = most_taps(&self.pooling, bins_down, self.pooling.height)
        self.room_across = most_taps(&self.pooling, bins_across, self.pooling.width)
        self.sort_boxes()
        self.plan(sets)

    cdef inline double roi_entry(self, Py_ssize_t k, int column) noexcept nogil:
        if self.maps.itemsize == 4:
            return (<const float*>self.rois)[5 * k + column]
        return (<const double*>self.rois)[5 * k + column]

    cdef inline Py_ssize_t image_of_box(self, Py_ssize_t k) noexcept nogil:
        return clipped(self.roi_entry(k, 0), self.maps.shape[0] - 1)

    cdef bint build_bins(
        self, Py_ssize_t k, char* memory, Py_ssize_t room_down, Py_ssize_t room_across, Bins* bins
    ) noexcept nogil:
        if self.maps.itemsize == 4:
            return find_bins(&self.pooling, <const float*>self.rois + 5 * k, memory, room_down, room_across, bins)
        return find_bins(&self.pooling, <const double*>self.rois + 5 * k, memory, room_down, room_across, bins)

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
        cdef Scratch spare = Scratch(table_bytes(pooling, self.room_down + self.room_across))
        cdef uint8_t* marks = <uint8_t*>marks_memory.data  # per image, row and segment: whether any box touches it
        self.kept = <Bins*>self.bins_memory.data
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
        cdef double by_bin_cycles = divide_up(channels, lanes) * 10 * pass_cycles + 3 * channels * reads
        self.bin_by_bin = (slabs_possible and sets > 1 and not self.backward
                           and by_bin_cycles < min(slab_cycles, single_cycles))
        if self.bin_by_bin:
            slab_cycles = by_bin_cycles
        self.lanes = lanes if slabs_possible and slab_cycles < single_cycles else 1
        self.nanoseconds = 1 + (slab_cycles if self.lanes > 1 else single_cycles) / 3
        self.nanoseconds += self.backward * self.maps.size / 2.0
        self.groups = sets * divide_up(channels, self.lanes)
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

    def run(self, Py_ssize_t start, Py_ssize_t stop):
        require(0 <= start <= stop <= self.units, "the range is out of bounds")
        cdef Py_ssize_t unit, plane_bytes = self.pooling.height * self.pooling.width * self.maps.itemsize
        cdef Scratch pixels
        try:
            pixels = self.idle_slabs.pop()
        except IndexError:
            pixels = Scratch(0 if self.works_in_place() else plane_bytes * self.lanes)
        cdef Scratch spare = Scratch(table_bytes(&self.pooling, self.room_down + self.room_across))
        with nogil:
            for unit in range(start, stop):
                self.run_unit(unit, pixels.data, spare.data)
        self.idle_slabs.append(pixels)

    cdef inline bint works_in_place(self) noexcept nogil:
        return self.lanes == 1 and (self.backward or (
            self.maps.strides[3] == self.maps.itemsize
            and self.maps.strides[2] == self.pooling.width * self.maps.itemsize))

    cdef int run_unit(self, Py_ssize_t unit, char* pixels, char* spare) except -1 nogil:
        cdef Py_ssize_t bin_count = self.pooled.shape[2], sets = bin_count if self.position_sensitive else 1, lane
        cdef Group group
        group.image = unit // self.groups
        group.first_bin = unit % self.groups % sets
        group.stop_bin = group.first_bin + 1 if self.position_sensitive else bin_count
        group.pooled_channel = unit % self.groups // sets * self.lanes
        group.lanes = min(self.lanes, self.pooled.shape[1] - group.pooled_channel)
        group.map_channel, group.map_step = group.pooled_channel * sets + group.first_bin, sets
        group.plane = self.maps.data + group.image * self.maps.strides[0] + group.map_channel * self.maps.strides[1]
        if self.backward:
            for lane in range(group.lanes):
                memset(group.plane + lane * sets * self.maps.strides[1], 0,
                       self.pooling.height * self.pooling.width * self.maps.itemsize)
        if self.image_start[group.image] == self.image_start[group.image + 1]:
            return 0

        if self.works_in_place():
            pixels = group.plane
        elif not self.bin_by_bin:
            self.exchange(&group, pixels, False)
        if self.lanes > 1 and self.maps.itemsize == 4:
            pool_boxes(self, &group, <slab*>pixels, spare)
        elif self.lanes > 1:
            pool_boxes(self, &group, <vd*>pixels, spare)
        elif self.maps.itemsize == 4:
            pool_boxes(self, &group, <float*>pixels, spare)
        else:
            pool_boxes(self, &group, <double*>pixels, spare)
        if self.backward and pixels != group.plane:
            self.exchange(&group, pixels, True)
        return 0

    cdef void exchange(self, const Group* group, char* pixels, bint outward) noexcept nogil:
        """Prepare the touched pixels of a slab, or with `outward` write them back to the map."""
        cdef Py_ssize_t i
        if self.lanes == 1:
            for i in range(self.pooling.height):
                self.exchange_run(group, pixels, i, 0, self.pooling.width, outward)
        else:
            for i in range(self.runs_start[group.image], self.runs_start[group.image + 1]):
                self.exchange_run(group, pixels, self.runs[i].y, self.runs[i].x, self.runs[i].count, outward)

    cdef void fetch_bin(self, const Group* group, const Bins* bins, char* pixels) noexcept nogil:
        cdef Py_ssize_t i = group.first_bin // self.pooling.bins_across, j = group.first_bin % self.pooling.bins_across
        cdef Range rows = axis_extent(&self.pooling, &bins.down, i, i)
        cdef Range cols = axis_extent(&self.pooling, &bins.across, j, j)
        if cols.start < cols.stop:
            for i in range(rows.start, rows.stop):
                self.exchange_run(group, pixels, i, cols.start, cols.stop - cols.start, False)

    cdef inline void exchange_run(
        self, const Group* group, char* pixels, Py_ssize_t y, Py_ssize_t x, Py_ssize_t count, bint outward
    ) noexcept nogil:
        cdef Py_ssize_t pixel_bytes = self.lanes * self.maps.itemsize
        cdef Matrix in_map = Matrix(group.plane + y * self.maps.strides[2] + x * self.maps.strides[3],
                                    group.map_step * self.maps.strides[1], self.maps.strides[3])
        cdef Matrix in_slab = Matrix(pixels + (y * self.pooling.width + x) * pixel_bytes,
                                     self.maps.itemsize, pixel_bytes)
        if outward:
            copy_matrix(in_slab, in_map, group.lanes, count, self.maps.itemsize)
            return
        if self.backward or group.lanes < self.lanes:  # stray bits in idle lanes could be slow denormals
            memset(in_slab.data, 0, count * pixel_bytes)
        if not self.backward:
            copy_matrix(in_map, in_slab, group.lanes, count, self.maps.itemsize)


cdef int pool_boxes(Pool job, const Group* group, pack* pixels, char* spare) except -1 nogil:
    cdef pack[TILE_BINS] values, winners
    cdef int itemsize = lane_bytes(pixels), count
    cdef Matrix tile = Matrix(<char*>values, itemsize, sizeof(pack)), pooled
    cdef Py_ssize_t bin_count = job.pooled.shape[2], position, k, first
    cdef int32_t* kept_winners = NULL
    cdef char* channels = job.pooled.data + group.pooled_channel * job.pooled.strides[1]
    cdef Bins bins
    if job.backward:
        memset(values, 0, min(group.stop_bin - group.first_bin, <Py_ssize_t>TILE_BINS) * sizeof(pack))
    # Forward, each unit starts at another box, or threads would all wait on the same fresh page of the output.
    cdef Py_ssize_t start = job.image_start[group.image], boxes = job.image_start[group.image + 1] - start
    cdef Py_ssize_t skip = 0 if job.backward else (group.pooled_channel // job.lanes * 158 & 255) * boxes >> 8
    cdef Py_ssize_t boxes_between_checks = <Py_ssize_t>(2e7 * job.groups * job.box_count / job.nanoseconds) + 1
    cdef Py_ssize_t unchecked = 0, upcoming = job.order[start + skip].box
    for position in range(skip + 1, skip + boxes + 1):
        k, upcoming = upcoming, job.order[start + (position if position < boxes else position - boxes)].box
        bins = job.bins_of(k, spare)
        bins.upcoming = channels + upcoming * job.pooled.strides[0]
        unchecked += 1
        if unchecked == boxes_between_checks:  # a map of few channels is few units, so Ctrl-C cannot wait for one
            unchecked = 0
            with gil:
                PyErr_CheckSignals()
        if job.bin_by_bin:
            job.fetch_bin(group, &bins, <char*>pixels)
        first = group.first_bin
        while first < group.stop_bin:
            count = <int>min(group.stop_bin - first, <Py_ssize_t>TILE_BINS)
            if count < group.stop_bin - first < TILE_BINS + 8:  # leave the last tile a whole square
                count -= 8
            pooled = Matrix(channels + k * job.pooled.strides[0] + first * job.pooled.strides[2],
                            job.pooled.strides[1], job.pooled.strides[2])
            if job.winners != NULL:
                kept_winners = job.winners + (k * job.pooled.shape[1] + group.pooled_channel) * bin_count + first
            if job.backward:
                copy_matrix(pooled, tile, group.lanes, count, itemsize)
                pool_backward(&job.pooling, &bins, pixels, first, count, <pack*>values, kept_winners)
            else:
                pool_forward(&job.pooling, &bins, pixels, first, count, <pack*>values, <pack*>winners,
                             kept_winners != NULL)
                copy_matrix(tile, pooled, group.lanes, count, itemsize)
                if kept_winners != NULL:
                    copy_matrix(Matrix(<char*>winners, itemsize, sizeof(pack)),
                                Matrix(<char*>kept_winners, 4 * bin_count, 4), group.lanes, count, 4)
            first += count
    return 0

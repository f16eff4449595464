# The pooling job. A unit is one group of channels of one image: the parts of the map that its boxes touch
# are transposed so that channels lie in vector lanes, and all the boxes run over them while they are cached.
# Units share no output, so backward needs no atomics and keeps its order.

cdef enum:
    TILE_BINS = 64

cdef struct Group:  # the channels of a unit
    char* plane  # of the first
    Py_ssize_t image, lanes
    Py_ssize_t map_channel, map_step  # the first of them in the map, and the distance between them
    Py_ssize_t pooled_channel, first_bin, stop_bin


@cython.final
cdef class Pool(PoolPlan):
    """Pools maps [N, C, H, W] into pooled [K, C or C / bins, bins], or with `backward` fills maps from pooled.

    Forward may be given the bins as two dimensions. rois is [K, 5], and all three are aligned float32 or float64.
    What is written is contiguous; what is read has any strides. winners is int32 and shaped like pooled:
    a maximum's backward needs it, and forward may fill it.
    """
    cdef list idle_slabs  # kept between runs, to spare their page faults

    def __cinit__(self):
        self.idle_slabs = []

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
        if job.winners != NULL:
            bins.upcoming_winners = job.winners + (upcoming * job.pooled.shape[1] + group.pooled_channel) * bin_count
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

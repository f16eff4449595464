# The pooling job. A unit is one group of channels of one image: the parts of the map that its boxes touch
# are transposed so that channels lie in vector lanes, and all the boxes run over them while they are cached.
# A position-sensitive unit is also one stretch of bins. Units share no output, so backward needs no atomics
# and keeps its order.

cdef struct Group:  # the channels of a unit
    char* plane  # of the first
    Py_ssize_t image, lanes
    Py_ssize_t map_step  # the distance between them in the map
    Py_ssize_t pooled_channel, first_bin, stop_bin
    bint clears  # whether the slab's pixels are zeroed first


@cython.final
cdef class Pool(PoolPlan):
    """Pools maps [N, C, H, W] into pooled [K, C or C / bins, bins], or with `backward` fills maps from pooled.

    Forward may be given the bins as two dimensions. rois is [K, 5], and all three are aligned float32 or float64,
    except that maps may be float16 or bfloat16 beside float32.
    What is written is contiguous; what is read has any strides. winners is int32 and shaped like pooled:
    a maximum's backward needs it, and forward may fill it.
    """
    cdef list idle_slabs  # kept between runs, to spare their page faults
    cdef Sweep sweep  # or None
    cdef Py_ssize_t slab_bytes, staging_bytes  # staging follows the slab, and holds pooled values

    def __cinit__(self):
        self.idle_slabs = []
        cdef Py_ssize_t pixel_bytes = self.itemsize * self.lanes, row_bytes = self.pooling.width * pixel_bytes
        self.slab_bytes = 0 if self.works_in_place() else self.pooling.height * row_bytes
        if self.position_sensitive:  # one more pack, since the last is read and written whole
            self.staging_bytes = pixel_bytes + (self.box_count * min(self.lanes, self.pooled.shape[1])
                                                * min(2 * STRETCH_BINS, self.pooled.shape[2]) * self.itemsize)
        if self.backward or self.position_sensitive or self.lanes == 1 or self.slab_bytes <= CACHED_SLAB_BYTES:
            return
        if self.box_count > INT32_MAX or not may_take(SWEEPING):  # a step names its box in 32 bits
            return
        cdef Sweep sweep = Sweep(self)
        cdef double slots = 1 + sweep.slots * (1 if self.winners == NULL else 2)
        cdef double slots_bytes = slots * self.pooled.shape[2] * pixel_bytes
        if sweep.ring_rows * row_bytes + slots_bytes < self.slab_bytes:  # so tall boxes never add to the scratch
            self.sweep, self.pooling.row_mask = sweep, sweep.ring_rows - 1
            self.slab_bytes, self.staging_bytes = sweep.ring_rows * row_bytes, <Py_ssize_t>slots_bytes

    cdef Scratch take_slab(self):
        try:
            if self.idle_slabs:  # asked first, since coverage.py looks for the source of compiled code that raises
                return self.idle_slabs.pop()
        except IndexError:  # without a GIL, another thread may take the last one
            pass
        return Scratch(self.slab_bytes + self.staging_bytes)

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t unit
        cdef Scratch pixels = self.take_slab(), spare = self.spare_tables()
        with nogil:
            for unit in range(start, stop):
                self.run_unit(unit, pixels.data, spare.data)
        self.idle_slabs.append(pixels)
        return 0

    cdef inline Py_ssize_t between_signal_checks(self, Py_ssize_t pieces) noexcept nogil:
        """Return how many pieces take about 20 ms, if a unit of each image has this many between them."""
        return <Py_ssize_t>(2e7 * self.groups * pieces / self.nanoseconds) + 1

    cdef inline Matrix pooled_bins(self, const Group* group, Py_ssize_t k, Py_ssize_t first) noexcept nogil:
        cdef const Py_ssize_t* strides = self.pooled.strides
        return Matrix(self.pooled.data + k * strides[0] + group.pooled_channel * strides[1] + first * strides[2],
                      strides[1], strides[2])

    cdef inline int32_t* winners_at(self, const Group* group, Py_ssize_t k, Py_ssize_t first) noexcept nogil:
        if self.winners == NULL:
            return NULL
        return self.winners + (k * self.pooled.shape[1] + group.pooled_channel) * self.pooled.shape[2] + first

    cdef inline bint works_in_place(self) noexcept nogil:
        return self.lanes == 1 and self.maps.itemsize > 2 and (self.backward or (
            self.maps.strides[3] == self.itemsize
            and self.maps.strides[2] == self.pooling.width * self.itemsize))

    cdef int run_unit(self, Py_ssize_t unit, char* pixels, char* spare) except -1 nogil:
        cdef Py_ssize_t bin_count = self.pooled.shape[2], stretch = unit % self.stretches
        cdef Group group
        group.image = unit // self.groups
        group.first_bin = stretch * STRETCH_BINS
        group.stop_bin = bin_count if stretch == self.stretches - 1 else group.first_bin + STRETCH_BINS
        group.pooled_channel = unit % self.groups // self.stretches * self.unit_channels
        group.lanes = min(self.unit_channels, self.pooled.shape[1] - group.pooled_channel)
        group.map_step = bin_count if self.position_sensitive else 1
        group.plane = (self.maps.data + group.image * self.maps.strides[0]
                       + (group.pooled_channel * group.map_step + group.first_bin) * self.maps.strides[1])
        group.clears = self.backward or group.lanes < self.lanes  # stray bits in idle lanes could be slow denormals
        if self.lanes > 1 and self.itemsize == 4:
            return pool_unit(self, &group, <slab*>pixels, spare)
        if self.lanes > 1:
            return pool_unit(self, &group, <vd*>pixels, spare)
        if self.itemsize == 4:
            return pool_unit(self, &group, <float*>pixels, spare)
        return pool_unit(self, &group, <double*>pixels, spare)

    cdef void clear_planes(self, const Group* group) noexcept nogil:
        cdef Py_ssize_t lane
        for lane in range(group.lanes):
            clear_in_cache(group.plane + lane * group.map_step * self.maps.strides[1],
                           self.pooling.height * self.pooling.width * self.maps.itemsize)

    cdef void exchange(self, const Group* group, char* pixels, bint outward) noexcept nogil:
        """Prepare the touched pixels of a slab, or with `outward` write them back to the map."""
        cdef Py_ssize_t i
        cdef Run run
        if self.lanes == 1 and self.maps.itemsize > 2:
            for i in range(self.pooling.height):
                self.exchange_run(group, pixels, i, 0, self.pooling.width, outward)
        else:
            for i in range(self.coverage.runs_start[group.image], self.coverage.runs_start[group.image + 1]):
                run = self.coverage.runs[i]
                self.exchange_run(group, pixels, run.y, run.x, run.count, outward)

    cdef void fetch_bin(
        self, const Group* group, const Bins* bins, Py_ssize_t i, Py_ssize_t j, char* pixels
    ) noexcept nogil:
        cdef Range rows = bin_extent(&self.pooling, &bins.down, i)
        cdef Range cols = bin_extent(&self.pooling, &bins.across, j)
        if cols.start < cols.stop:
            for i in range(rows.start, rows.stop):
                self.exchange_run(group, pixels, i, cols.start, cols.stop - cols.start, False)

    cdef void exchange_run(
        self, const Group* group, char* pixels, Py_ssize_t y, Py_ssize_t x, Py_ssize_t count, bint outward
    ) noexcept nogil:
        cdef Py_ssize_t pixel_bytes = self.lanes * self.itemsize
        cdef Matrix in_map = Matrix(group.plane + y * self.maps.strides[2] + x * self.maps.strides[3],
                                    group.map_step * self.maps.strides[1], self.maps.strides[3])
        cdef Matrix in_slab = Matrix(pixels + ((y & self.pooling.row_mask) * self.pooling.width + x) * pixel_bytes,
                                     self.itemsize, pixel_bytes)
        cdef bint has_halves = self.maps.itemsize == 2, is_brain = self.maps.number == BRAIN_FLOAT
        if group.clears and not outward:
            memset(in_slab.data, 0, count * pixel_bytes)
        if outward and has_halves:
            convert_halves(in_slab.data, count * self.lanes, is_brain, False)
            copy_halves(in_map, in_slab, group.lanes, count, False)
        elif outward:
            copy_matrix(in_slab, in_map, group.lanes, count, self.itemsize)
        elif has_halves and not self.backward:
            copy_halves(in_map, in_slab, group.lanes, count, True)
            convert_halves(in_slab.data, count * self.lanes, is_brain, True)
        elif not self.backward:
            copy_matrix(in_map, in_slab, group.lanes, count, self.itemsize)

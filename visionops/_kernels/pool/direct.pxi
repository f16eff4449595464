# Maps of very few channels, where planning a box would cost more than pooling it: each is pooled as it comes.

cdef enum:
    MOST_DIRECT_CHANNELS = 3
    MOST_DIRECT_VALUES = 40  # of a box with more channels


def suits_direct_pooling(spec, View maps not None):
    cdef Py_ssize_t channels = maps.array.shape[1]
    return ((channels <= MOST_DIRECT_CHANNELS or channels * spec.height * spec.width <= MOST_DIRECT_VALUES)
            and maps.is_packed and maps.array.itemsize > 2 and not spec.position_sensitive and may_take(DIRECT_POOLING))


@cython.final
cdef class DirectPool(PoolArguments):
    """As Pool. Forward, a unit is a box. Backward must keep the boxes' order, so it is one unit."""

    def __cinit__(self):
        require(self.owners[0].is_packed and self.maps.itemsize > 2 and not self.position_sensitive, "a plan is needed")
        cdef double bins = self.pooled.shape[2], reads = 0, ratio = self.pooling.sampling_ratio
        cdef double scale = self.pooling.scale, area = self.pooling.height * self.pooling.width
        cdef Py_ssize_t k
        if is_sampled(&self.pooling) and ratio > 0:
            reads = self.box_count * bins * ratio * ratio
        else:
            for k in range(self.box_count):
                reads += min(area, fabs((self.roi_entry(k, 3) - self.roi_entry(k, 1)) * scale
                                        * (self.roi_entry(k, 4) - self.roi_entry(k, 2)) * scale))
        self.nanoseconds = 1 + self.maps.shape[1] * 3 * (reads + self.box_count * bins) + 50.0 * self.box_count
        self.units = 1 if self.backward else self.box_count

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Scratch tables = self.spare_tables()
        with nogil:
            if self.backward:
                memset(self.maps.data, 0, self.maps.size * self.itemsize)
                start, stop = 0, self.box_count
            if self.itemsize == 4:
                pool_directly(self, start, stop, tables.data, <float*>self.maps.data)
            else:
                pool_directly(self, start, stop, tables.data, <double*>self.maps.data)
        return 0


cdef int pool_directly(DirectPool job, Py_ssize_t start, Py_ssize_t stop, char* tables, real* maps) except -1 nogil:
    cdef Pooling pooling = job.pooling
    cdef Py_ssize_t channels = job.maps.shape[1], bin_count = job.pooled.shape[2], area = pooling.height * pooling.width
    cdef Py_ssize_t k, c, first, n, at, i, j, period = <Py_ssize_t>(2e7 * job.box_count / job.nanoseconds) + 1
    cdef Py_ssize_t unchecked = 0
    cdef bint scatters = job.backward and pooling.reduction != MEAN and not is_sampled(&pooling)
    cdef const Py_ssize_t* strides = job.pooled.strides
    cdef const real* roi
    cdef real[TILE_BINS] values, winners
    cdef real* plane
    cdef int count
    cdef Bins bins
    for k in range(start, stop):
        heed_signals(job, &unchecked, period)
        roi = <const real*>job.rois + 5 * k
        if not scatters:
            find_bins(&pooling, roi, tables, job.room_down, job.room_across, &bins)
        for c in range(channels):
            plane, first = maps + (job.image_of_box(k) * channels + c) * area, 0
            while first < bin_count:
                at, count = (k * channels + c) * bin_count + first, <int>min(bin_count - first, <Py_ssize_t>TILE_BINS)
                i = first // pooling.bins_across if first else 0
                j = first - i * pooling.bins_across
                if not job.backward:
                    pool_forward(&pooling, &bins, plane, i, j, count, <real*>job.pooled.data + at, <real*>winners,
                                 job.winners != NULL)
                    if job.winners != NULL:
                        for n in range(count):
                            job.winners[at + n] = load_word(&winners[n])
                else:
                    for n in range(count):
                        values[n] = (<const real*>(job.pooled.data + k * strides[0] + c * strides[1]
                                                   + (first + n) * strides[2]))[0]
                        if scatters and <size_t>job.winners[at + n] < <size_t>area:
                            plane[job.winners[at + n]] += values[n]
                    if not scatters:
                        pool_backward(&pooling, &bins, plane, i, j, count, <real*>values,
                                      NULL if job.winners == NULL else job.winners + at)
                first += count
    return 0

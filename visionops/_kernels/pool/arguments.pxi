# The arguments of a pooling job, and their checks.

cdef Pooling pooling_of(spec, Py_ssize_t height, Py_ssize_t width) except *:
    cdef Pooling pooling
    cdef int64_t sampling_ratio
    pooling.binning, pooling.reduction, _, pooling.bins_down, pooling.bins_across, pooling.scale, sampling_ratio = spec
    pooling.fuses = pooling.reduction == FUSED_MEAN
    if pooling.fuses:
        pooling.reduction = MEAN
    pooling.height, pooling.width, pooling.row_mask = height, width, -1
    pooling.sampling_ratio = <int>max(sampling_ratio, 0)
    pooling.prefetches = may_take(POOL_PREFETCHING)
    return pooling


cdef Py_ssize_t first_unusable_roi(
    const Pooling* pooling, const char* rois, Py_ssize_t count, int itemsize, Py_ssize_t images
) noexcept nogil:
    """Return the first row with a bad image index or a corner that is not finite once scaled, or -1."""
    cdef Py_ssize_t k
    for k in range(count):
        if not (is_usable(pooling, <const float*>rois + 5 * k, images) if itemsize == 4
                else is_usable(pooling, <const double*>rois + 5 * k, images)):
            return k
    return -1


def checked_rois(View rois not None, int itemsize, spec, tuple map_shape):
    """Copy [K, 5] float32 or float64 boxes into bytes of the maps' precision, which no other thread can change."""
    cdef const Array* array = &rois.array
    require(array.ndim == 2 and array.shape[1] == 5 and array.itemsize in (4, 8) and itemsize in (4, 8), "wrong boxes")
    require(array.size < PY_SSIZE_T_MAX // 8 and len(map_shape) == 4, "wrong sizes")
    cdef bytes copy = PyBytes_FromStringAndSize(NULL, array.size * itemsize)
    cdef char* data = copy
    cdef Py_ssize_t i, images = map_shape[0]
    cdef Real value
    if rois.is_packed and array.itemsize == itemsize:
        memcpy(data, array.data, array.size * itemsize)
    if not (rois.is_packed and array.itemsize == itemsize):
        for i in range(array.size):
            copy_element(<char*>&value, array.data + i // 5 * array.strides[0] + i % 5 * array.strides[1],
                         array.itemsize)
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
cdef class PoolArguments(Job):
    cdef int itemsize  # of what is computed; maps may hold halves instead
    cdef Array maps, pooled
    cdef const char* rois
    cdef int32_t* winners
    cdef Pooling pooling
    cdef bint backward, position_sensitive
    cdef Py_ssize_t box_count, room_down, room_across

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

    @cython.final
    cdef inline double roi_entry(self, Py_ssize_t k, int column) noexcept nogil:
        if self.itemsize == 4:
            return (<const float*>self.rois)[5 * k + column]
        return (<const double*>self.rois)[5 * k + column]

    @cython.final
    cdef inline Py_ssize_t image_of_box(self, Py_ssize_t k) noexcept nogil:
        return clipped(self.roi_entry(k, 0), self.maps.shape[0] - 1)

    cdef Scratch spare_tables(self):
        return Scratch(table_bytes(&self.pooling, self.room_down + self.room_across))

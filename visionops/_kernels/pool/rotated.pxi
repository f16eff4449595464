# RoIAlign of rotated boxes. Their samples form no rows and columns of the map, so each finds its own taps.
#
# A unit is one group of channels of one image, as in Pool. A segment of a row is transposed into the slab when the
# first box needs it. Boxes come sorted from top to bottom, so what they share is still in the cache.

cdef enum:
    ROTATED_SEGMENT = 16  # pixels
    FEWEST_LANED_CHANNELS = 6
    LONGEST_UNCLIPPED_GRID = 8

cdef struct Frame:  # a box, in pixels of the map whose centres are whole
    double image, row  # row is its place in the result
    double x, y, width, height, cosine, sine

cdef struct Canvas:  # a unit's channels
    char* planes
    Py_ssize_t channel, lanes
    uint8_t* is_ready  # for each segment


cdef inline void narrow_to_map(double start, double step, double size, double* low, double* high) noexcept nogil:
    """Narrow a range, keeping at least those n for which start + n*step is within -1 to size."""
    if fabs(step) < 1e-100:
        high[0] = high[0] if -2 <= start <= size + 1 else low[0]
        return
    cdef double first = (-2 - start) / step, last = (size + 1 - start) / step
    low[0], high[0] = max(low[0], floor(min(first, last))), min(high[0], ceil(max(first, last)) + 1)


@cython.final
cdef class RotatedPool(Job):
    """Pools maps [N, C, H, W] into pooled [K, C, bins], or with `backward` fills maps from pooled.

    Both are aligned and of one dtype, float32 or float64. frames is K Frames, in the order of their images.
    """
    cdef Array maps, pooled
    cdef const Frame* frames
    cdef Scratch starts_memory
    cdef Py_ssize_t* image_start
    cdef Py_ssize_t bins_down, bins_across, lanes, groups, segments
    cdef double sampling_ratio
    cdef bint backward

    def __cinit__(self, View maps not None, View frames not None, View pooled not None, settings, bint backward):
        cdef View written = maps if backward else pooled
        self.owners, self.maps, self.pooled, self.backward = (maps, frames, pooled), maps.array, pooled.array, backward
        self.bins_down, self.bins_across, self.sampling_ratio = settings
        require(written.is_packed and written.is_writable and self.maps.size > 0, "the result is not packed")
        require(self.maps.ndim == 4 and self.pooled.ndim == 3 and self.pooled.shape[1] == self.maps.shape[1]
                and self.pooled.shape[2] == self.bins_down * self.bins_across > 0, "wrong dimensions")
        require(self.maps.itemsize == self.pooled.itemsize and self.maps.itemsize in (4, 8), "unsupported dtype")
        cdef Py_ssize_t count = self.pooled.shape[0], images = self.maps.shape[0], image, k = 0
        self.frames = <const Frame*>packed_data(frames, count * sizeof(Frame))
        self.starts_memory = Scratch((images + 1) * sizeof(Py_ssize_t))
        self.image_start = <Py_ssize_t*>self.starts_memory.data
        cdef double samples = 0, area = self.maps.shape[2] * self.maps.shape[3]
        for image in range(images + 1):
            self.image_start[image] = k
            while k < count and self.frames[k].image == image:
                require(0 <= self.frames[k].row < count and image < images, "a box is unusable")
                samples += self.pooled.shape[2] * max(self.sampling_ratio, 1.0) ** 2
                if self.sampling_ratio <= 0:
                    samples += min(fabs(self.frames[k].width * self.frames[k].height), area)
                k += 1
        require(k == count, "the boxes are out of order")
        self.lanes = 1 if self.maps.shape[1] < FEWEST_LANED_CHANNELS else 32 if self.maps.itemsize == 4 else LANES
        self.groups = divide_up(self.maps.shape[1], self.lanes)
        self.segments = divide_up(self.maps.shape[3], ROTATED_SEGMENT)
        self.units = images * self.groups
        self.nanoseconds = 1 + 20 * samples * self.groups + 0.5 * self.maps.size * backward

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t height = self.maps.shape[2], unit
        cdef Scratch pixels = Scratch(height * self.maps.shape[3] * self.lanes * self.maps.itemsize)
        cdef Scratch marks = Scratch(height * self.segments)
        cdef Canvas canvas
        canvas.is_ready = <uint8_t*>marks.data
        with nogil:
            for unit in range(start, stop):
                canvas.channel = unit % self.groups * self.lanes
                canvas.lanes = min(self.lanes, self.maps.shape[1] - canvas.channel)
                canvas.planes = (self.maps.data + unit // self.groups * self.maps.strides[0]
                                 + canvas.channel * self.maps.strides[1])
                memset(canvas.is_ready, False, height * self.segments)
                if self.lanes > 1 and self.maps.itemsize == 4:
                    pool_rotated_unit(self, &canvas, unit // self.groups, <slab*>pixels.data)
                elif self.lanes > 1:
                    pool_rotated_unit(self, &canvas, unit // self.groups, <vd*>pixels.data)
                elif self.maps.itemsize == 4:
                    pool_rotated_unit(self, &canvas, unit // self.groups, <float*>pixels.data)
                else:
                    pool_rotated_unit(self, &canvas, unit // self.groups, <double*>pixels.data)
        return 0

    cdef void exchange_segments(
        self, const Canvas* canvas, char* pixels, Py_ssize_t y, Range segments, bint outward
    ) noexcept nogil:
        """Prepare those that are not ready, or with `outward` write back those that are."""
        cdef Py_ssize_t width = self.maps.shape[3], pixel_bytes = self.lanes * self.maps.itemsize, x, count
        cdef uint8_t* is_ready = canvas.is_ready + y * self.segments
        cdef Matrix in_map, in_slab
        while segments.start < segments.stop:
            x = segments.start * ROTATED_SEGMENT
            while segments.start < segments.stop and is_ready[segments.start] == outward:
                is_ready[segments.start] = True
                segments.start += 1
            count = min(segments.start * <Py_ssize_t>ROTATED_SEGMENT, width) - x
            segments.start += 1
            if count <= 0:
                continue
            in_map = Matrix(canvas.planes + y * self.maps.strides[2] + x * self.maps.strides[3],
                            self.maps.strides[1], self.maps.strides[3])
            in_slab = Matrix(pixels + (y * width + x) * pixel_bytes, self.maps.itemsize, pixel_bytes)
            if outward:
                copy_matrix(in_slab, in_map, canvas.lanes, count, self.maps.itemsize)
                continue
            if self.backward or canvas.lanes < self.lanes:
                memset(in_slab.data, 0, count * pixel_bytes)
            if not self.backward:
                copy_matrix(in_map, in_slab, canvas.lanes, count, self.maps.itemsize)

    cdef void prepare_hull(self, const Canvas* canvas, char* pixels, const Frame* box) noexcept nogil:
        cdef double run = (fabs(box.width * box.cosine) + fabs(box.height * box.sine)) / 2 + 0.01
        cdef double rise = (fabs(box.width * box.sine) + fabs(box.height * box.cosine)) / 2 + 0.01
        cdef Py_ssize_t last_row = self.maps.shape[2] - 1, last_col = self.maps.shape[3] - 1, y
        cdef Range segments = Range(clipped(box.x - run, last_col) // ROTATED_SEGMENT,
                                    clipped(max(box.x + run, 0.0) + 1, last_col) // ROTATED_SEGMENT + 1)
        for y in range(clipped(box.y - rise, last_row), clipped(max(box.y + rise, 0.0) + 1, last_row) + 1):
            self.exchange_segments(canvas, pixels, y, segments, False)


cdef inline void visit_sample(
    pack* pixels, Py_ssize_t height, Py_ssize_t width, double x, double y, pack* value, bint backward
) noexcept nogil:
    """Add the sample to the value, or with `backward` spreads the value over its taps."""
    if not (-1 <= x <= width and -1 <= y <= height):
        return
    x, y = min(max(x, 0.0), <double>(width - 1)), min(max(y, 0.0), <double>(height - 1))
    cdef Py_ssize_t col = <Py_ssize_t>x, row = <Py_ssize_t>y, right = col < width - 1
    cdef pack* top = pixels + row * width + col
    cdef pack* bottom = top + (width if row < height - 1 else 0)
    x, y = x - col, y - row
    cdef pack nw = splat((1 - x) * (1 - y), value), ne = splat(x * (1 - y), value)
    cdef pack sw = splat((1 - x) * y, value), se = splat(x * y, value)
    if backward:
        top[0] = plus(top[0], times(nw, value[0]))
        top[right] = plus(top[right], times(ne, value[0]))
        bottom[0] = plus(bottom[0], times(sw, value[0]))
        bottom[right] = plus(bottom[right], times(se, value[0]))
    else:
        value[0] = plus(value[0], plus(plus(times(nw, top[0]), times(ne, top[right])),
                                       plus(times(sw, bottom[0]), times(se, bottom[right]))))


cdef struct Grid:  # the samples of a box
    double down, across  # in a bin
    double x, y  # of the first
    double x_across, y_across, x_down, y_down  # steps
    double share  # of each in its bin's mean


cdef inline Grid grid_of(RotatedPool job, const Frame* box) noexcept nogil:
    cdef Grid grid
    cdef double bin_width = box.width / job.bins_across, bin_height = box.height / job.bins_down
    grid.across = job.sampling_ratio if job.sampling_ratio > 0 else max(ceil(bin_width), 0.0)
    grid.down = job.sampling_ratio if job.sampling_ratio > 0 else max(ceil(bin_height), 0.0)
    cdef double across = bin_width / max(grid.across, 1.0), down = bin_height / max(grid.down, 1.0)
    cdef double u = (across - box.width) / 2, v = (down - box.height) / 2
    grid.x, grid.y = box.x + u * box.cosine + v * box.sine, box.y - u * box.sine + v * box.cosine
    grid.x_across, grid.y_across = across * box.cosine, -across * box.sine
    grid.x_down, grid.y_down = down * box.sine, down * box.cosine
    grid.share = 1 / max(grid.down * grid.across, 1.0)
    return grid


cdef inline void visit_bin(
    const Grid* grid, pack* pixels, Py_ssize_t height, Py_ssize_t width, double i, double j, pack* value, bint backward
) noexcept nogil:
    """Visit the samples of one bin.

    A large grid is cut to the map, so that a huge box takes no longer than the map's size allows.
    """
    cdef double row = i * grid.down, last_row = row + grid.down, col, last_col, x, y, step, middle, reach
    cdef bint is_large = max(grid.down, grid.across) > <int>LONGEST_UNCLIPPED_GRID
    step = grid.x_down * grid.x_down + grid.y_down * grid.y_down if is_large else 0
    if step > 1e-100:
        middle = ((0.5 * width - grid.x) * grid.x_down + (0.5 * height - grid.y) * grid.y_down) / step
        reach = ((0.5 * width + 2) * fabs(grid.x_down) + (0.5 * height + 2) * fabs(grid.y_down)) / step
        row, last_row = max(row, floor(middle - reach)), min(last_row, ceil(middle + reach) + 1)
    while row < last_row:
        x, y = grid.x + row * grid.x_down, grid.y + row * grid.y_down
        col, last_col = j * grid.across, (j + 1) * grid.across
        if is_large:
            narrow_to_map(x, grid.x_across, width, &col, &last_col)
            narrow_to_map(y, grid.y_across, height, &col, &last_col)
        while col < last_col:
            visit_sample(pixels, height, width, x + col * grid.x_across, y + col * grid.y_across, value, backward)
            col += 1
        row += 1


cdef int pool_rotated_unit(RotatedPool job, const Canvas* canvas, Py_ssize_t image, pack* pixels) except -1 nogil:
    cdef Py_ssize_t height = job.maps.shape[2], width = job.maps.shape[3], bin_count = job.pooled.shape[2]
    cdef Py_ssize_t k, first, n, count, i, j, unchecked = 0
    cdef Py_ssize_t period = <Py_ssize_t>(2e7 * job.groups * job.pooled.shape[0] * bin_count / job.nanoseconds) + 1
    cdef const Py_ssize_t* strides = job.pooled.strides
    cdef const Frame* box
    cdef pack[TILE_BINS] values
    cdef pack value, share
    cdef Matrix bins
    cdef Grid grid
    cdef bint prefetches = may_take(POOL_PREFETCHING)
    memset(values, 0, sizeof(values))
    for k in range(job.image_start[image], job.image_start[image + 1]):
        box = job.frames + k
        job.prepare_hull(canvas, <char*>pixels, box)
        grid, i, j = grid_of(job, box), 0, 0
        share = splat(grid.share, pixels)
        for first in range(0, bin_count, 64):
            count = min(bin_count - first, <Py_ssize_t>TILE_BINS)
            bins = Matrix(job.pooled.data + <Py_ssize_t>box.row * strides[0] + canvas.channel * strides[1]
                          + first * strides[2], strides[1], strides[2])
            if job.backward:
                copy_matrix(bins, by_lane(<pack*>values), canvas.lanes, count, lane_bytes(pixels))
            for n in range(count):
                heed_signals(job, &unchecked, period)
                if prefetches:
                    prefetch_upcoming(bins.data, n, pixels)
                if job.backward:
                    value = times(<pack>values[n], share)
                    visit_bin(&grid, pixels, height, width, i, j, &value, True)
                else:
                    value = splat(0, pixels)
                    visit_bin(&grid, pixels, height, width, i, j, &value, False)
                    values[n] = times(value, share)
                j += 1
                if j == job.bins_across:
                    i, j = i + 1, 0
            if not job.backward:
                copy_matrix(by_lane(<pack*>values), bins, canvas.lanes, count, lane_bytes(pixels))
    if job.backward:
        memset(canvas.planes, 0, canvas.lanes * height * width * lane_bytes(pixels))
        for i in range(height):
            job.exchange_segments(canvas, <char*>pixels, i, Range(0, <int32_t>job.segments), True)
    return 0

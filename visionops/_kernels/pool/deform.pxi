# The sampling of a deformable convolution, in torchvision's order of operations. torch does the matrix products.
#
# A bundle of channels lies in the lanes, since they share their offsets. Their pixels are transposed into a slab, which
# ends with one of zeros for the taps that are off the map. `columns` is [channel, tap, image, output pixel].

ctypedef fused bundle:
    vf
    vd
    slab

cdef struct Geometry:
    Py_ssize_t images, channels, height, width, out_height, out_width, kernel_height, kernel_width, offset_groups
    Py_ssize_t stride_y, stride_x, pad_y, pad_x, dilation_y, dilation_x

cdef struct Reach:  # of a sample along one axis
    double position, low_weight, high_weight  # they hold floats, if the maps do
    Py_ssize_t low
    bint has_low, has_high, is_off


cdef inline double rounded_like(double value, const bundle* _like) noexcept nogil:
    """Round a value to the maps' precision. A sum or product of two floats rounds the same by way of a double."""
    return <float>value if bundle is not vd else value


cdef inline double element(const char* data, Py_ssize_t index, const bundle* _like) noexcept nogil:
    return (<const float*>data)[index] if bundle is not vd else (<const double*>data)[index]


cdef inline Reach reach_of(Py_ssize_t whole, double offset, Py_ssize_t size, const bundle* like) noexcept nogil:
    cdef Reach reach
    reach.position = rounded_like(rounded_like(whole, like) + offset, like)
    reach.low = <Py_ssize_t>floor(reach.position) if fabs(reach.position) < INT32_MAX else -INT32_MAX
    reach.high_weight = rounded_like(reach.position - reach.low, like)
    reach.low_weight = rounded_like(1 - reach.high_weight, like)
    reach.has_low, reach.has_high = <size_t>reach.low < <size_t>size, <size_t>(reach.low + 1) < <size_t>size
    reach.is_off = reach.position <= -1 or size <= reach.position
    return reach


cdef inline void fetch_corners(const Geometry* g, bundle* pixels, Reach y, Reach x, bundle* corners) noexcept nogil:
    cdef Py_ssize_t first = y.low * g.width + x.low, zero = g.height * g.width
    corners[0] = pixels[first if y.has_low & x.has_low else zero]
    corners[1] = pixels[first + 1 if y.has_low & x.has_high else zero]
    corners[2] = pixels[first + g.width if y.has_high & x.has_low else zero]
    corners[3] = pixels[first + g.width + 1 if y.has_high & x.has_high else zero]


cdef inline bundle interpolated(bundle* corners, Reach y, Reach x) noexcept nogil:
    if y.is_off or x.is_off:
        return splat(0, corners)
    cdef bundle total = plus(times(splat(y.low_weight * x.low_weight, corners), corners[0]),
                             times(splat(y.low_weight * x.high_weight, corners), corners[1]))
    total = plus(total, times(splat(y.high_weight * x.low_weight, corners), corners[2]))
    return plus(total, times(splat(y.high_weight * x.high_weight, corners), corners[3]))


cdef inline bundle slope(bundle* corners, int step, Reach other) noexcept nogil:
    """Find the slope between the corners that are `step` apart."""
    return plus(times(splat(other.high_weight, corners), minus(corners[3], corners[3 - step])),
                times(splat(other.low_weight, corners), minus(corners[step], corners[0])))


cdef inline void spread_column(
    const Geometry* g, bundle* sums, Reach y, Reach x, double mask, bundle value
) noexcept nogil:
    cdef double down, across
    cdef Py_ssize_t at
    cdef int i, j
    for i in range(2):
        down = fabs(rounded_like(y.position - (y.low + i), sums))
        for j in range(2):
            across = fabs(rounded_like(x.position - (x.low + j), sums))
            if (y.has_high if i else y.has_low) and (x.has_high if j else x.has_low) and down < 1 and across < 1:
                across = rounded_like(rounded_like(1 - down, sums) * rounded_like(1 - across, sums), sums)
                at = (y.low + i) * g.width + x.low + j
                sums[at] = plus(sums[at], times(splat(mask * across, sums), value))


@cython.final
cdef class Deform(Job):
    """Fills columns from maps. Given the three gradients, it fills those from the gradient of the columns instead.

    Everything is packed, of one dtype, and shaped as torchvision has it. mask and its gradient may be None. Those of
    the offsets and the mask must start as zeros, and are summed in the order of the channels, so a backward unit is a
    whole offset group of an image. With `cuts_slopes`, a sample at exactly -1 has no slope.
    """
    cdef Geometry g
    cdef int itemsize
    cdef bint cuts_slopes
    cdef Py_ssize_t taps, pixels, group_channels, lanes, blocks
    cdef char* maps
    cdef char* offsets
    cdef char* mask
    cdef char* columns
    cdef char* maps_gradient
    cdef char* offsets_gradient
    cdef char* mask_gradient

    def __cinit__(self, geometry, View maps not None, View offsets not None, View mask, View columns not None,
                  tuple gradients=None, bint cuts_slopes=False):
        cdef Geometry* g = &self.g
        (g.images, g.channels, g.height, g.width, g.out_height, g.out_width, g.kernel_height, g.kernel_width,
         g.offset_groups, g.stride_y, g.stride_x, g.pad_y, g.pad_x, g.dilation_y, g.dilation_x) = geometry
        self.owners, self.itemsize = (maps, offsets, mask, columns, gradients), maps.array.itemsize
        require(min(geometry[:9]) > 0 and g.channels % g.offset_groups == 0 and self.itemsize in (4, 8), "wrong sizes")
        self.taps, self.pixels = g.kernel_height * g.kernel_width, g.out_height * g.out_width
        self.group_channels, self.cuts_slopes = g.channels // g.offset_groups, cuts_slopes
        self.lanes = 32 if self.itemsize == 4 and self.group_channels > 16 else LANES
        self.blocks = divide_up(self.group_channels, self.lanes)
        cdef Py_ssize_t map_bytes = g.images * g.channels * g.height * g.width * self.itemsize
        cdef Py_ssize_t mask_bytes = g.images * g.offset_groups * self.taps * self.pixels * self.itemsize
        self.maps, self.offsets = packed_data(maps, map_bytes), packed_data(offsets, 2 * mask_bytes)
        self.mask = packed_data(mask, mask_bytes)
        self.columns = packed_data(columns, mask_bytes * self.group_channels, gradients is None)
        self.units = g.images * g.offset_groups * (self.blocks if gradients is None else 1)
        self.nanoseconds = columns.array.size * (1.5 if gradients is None else 6.0)
        if gradients is not None:
            self.maps_gradient = packed_data(gradients[0], map_bytes, True)
            self.offsets_gradient = packed_data(gradients[1], 2 * mask_bytes, True)
            self.mask_gradient = packed_data(gradients[2], mask_bytes, True)
            require(self.maps_gradient != NULL and self.offsets_gradient != NULL, "a gradient is missing")

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef bint backward = self.maps_gradient != NULL
        cdef Py_ssize_t block, per_unit = self.blocks if backward else 1
        cdef Scratch slabs = Scratch((1 + backward) * (self.g.height * self.g.width + 1) * self.lanes * self.itemsize)
        with nogil:
            for block in range(start * per_unit, stop * per_unit):
                if self.lanes > LANES:
                    deform_block(self, block // self.blocks, block % self.blocks * self.lanes, <slab*>slabs.data)
                elif self.itemsize == 4:
                    deform_block(self, block // self.blocks, block % self.blocks * LANES, <vf*>slabs.data)
                else:
                    deform_block(self, block // self.blocks, block % self.blocks * LANES, <vd*>slabs.data)
        return 0


cdef inline void add_lanes(char* sums, bundle* terms, Py_ssize_t count, Py_ssize_t lanes) noexcept nogil:
    """Add the lanes of each term to its sum, one after the other."""
    cdef bundle[TILE_BINS] by_channel
    cdef Py_ssize_t lane, n
    cdef int size = lane_bytes(terms)
    copy_matrix(by_lane(terms), Matrix(<char*>by_channel, TILE_BINS * size, size), lanes, count, size)
    for lane in range(lanes):
        for n in range(count):
            if bundle is not vd:
                (<float*>sums)[n] += (<float*>by_channel)[lane * TILE_BINS + n]
            else:
                (<double*>sums)[n] += (<double*>by_channel)[lane * TILE_BINS + n]


cdef void deform_block(Deform job, Py_ssize_t group, Py_ssize_t first_channel, bundle* pixels) noexcept nogil:
    """Sample one bundle of an offset group. Groups are numbered across the images."""
    cdef Geometry g = job.g
    cdef int size = lane_bytes(pixels)
    cdef bint backward = job.maps_gradient != NULL
    cdef Py_ssize_t lanes = min(job.group_channels - first_channel, job.lanes), area = g.height * g.width
    cdef Py_ssize_t plane = group * job.group_channels + first_channel, row_bytes = g.images * job.pixels * size
    cdef Py_ssize_t tap, first, count, n, at, row, col, top, left
    cdef char* block_columns = (job.columns + plane % g.channels * job.taps * row_bytes
                                + plane // g.channels * job.pixels * size)
    cdef bundle* sums = pixels + area + 1
    cdef bundle[TILE_BINS] values, by_y, by_x, by_mask
    cdef bundle[4] fetched
    cdef bundle* corners = <bundle*>fetched
    cdef bundle mask, value
    cdef double weight
    cdef Matrix tile
    cdef Reach y, x
    memset(pixels, 0, (area + 1) * (1 + backward) * sizeof(bundle))
    memset(values, 0, sizeof(values))
    copy_matrix(Matrix(job.maps + plane * area * size, area * size, size), by_lane(pixels), lanes, area, size)
    for tap in range(job.taps):
        at, row, col = (group * job.taps + tap) * job.pixels, 0, 0
        top, left = tap // g.kernel_width * g.dilation_y - g.pad_y, tap % g.kernel_width * g.dilation_x - g.pad_x
        for first in range(0, job.pixels, 64):
            count = min(job.pixels - first, <Py_ssize_t>TILE_BINS)
            tile = Matrix(block_columns + tap * row_bytes + first * size, job.taps * row_bytes, size)
            if backward:
                copy_matrix(tile, by_lane(<bundle*>values), lanes, count, size)
            for n in range(count):
                y = reach_of(top + row * g.stride_y, element(job.offsets, 2 * at + first + n, pixels), g.height, pixels)
                x = reach_of(left + col * g.stride_x, element(job.offsets, 2 * at + job.pixels + first + n, pixels),
                             g.width, pixels)
                weight = 1 if job.mask == NULL else element(job.mask, at + first + n, pixels)
                mask, value = splat(weight, pixels), values[n]
                fetch_corners(&g, pixels, y, x, corners)
                if not backward:
                    values[n] = times(mask, interpolated(corners, y, x))
                else:
                    by_mask[n] = times(value, interpolated(corners, y, x))
                    if job.cuts_slopes and (y.is_off or x.is_off):
                        by_y[n] = by_x[n] = times(times(mask, splat(0, pixels)), value)
                    else:
                        by_y[n] = times(times(mask, slope(corners, 2, x)), value)
                        by_x[n] = times(times(mask, slope(corners, 1, y)), value)
                    spread_column(&g, sums, y, x, weight, value)
                col += 1
                if col == g.out_width:
                    row, col = row + 1, 0
            if not backward:
                copy_matrix(by_lane(<bundle*>values), tile, lanes, count, size)
                continue
            add_lanes(job.offsets_gradient + (2 * at + first) * size, <bundle*>by_y, count, lanes)
            add_lanes(job.offsets_gradient + (2 * at + job.pixels + first) * size, <bundle*>by_x, count, lanes)
            if job.mask_gradient != NULL:
                add_lanes(job.mask_gradient + (at + first) * size, <bundle*>by_mask, count, lanes)
    if backward:
        tile = Matrix(job.maps_gradient + plane * area * size, area * size, size)
        copy_matrix(by_lane(sums), tile, lanes, area, size)

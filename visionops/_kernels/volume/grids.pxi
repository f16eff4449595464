# torch's 3-D grid_sample, with its arithmetic step by step.
#
# A coordinate runs from -1 to 1. It is scaled to a position, on which voxel centres are whole numbers, and the padding
# then moves that position. Whatever the padding, a tap outside the source adds nothing to the sum.

cdef struct Scaling:  # a position is ((coordinate + 1) * first_factor + shift) * second_factor
    double first_factor, shift, second_factor
    double last  # the position of the last voxel
    double mirror, length  # a reflection's mirrors are at `mirror` and at `mirror + length`

cdef struct Grid:
    const char* data
    Py_ssize_t map_stride, point_stride, coordinate_stride
    Scaling[3] scalings
    Border padding
    bint is_like_arm  # whether torch fuses, casts NaN to the integer 0, and casts a huge number to the largest
    Py_ssize_t[3] leads  # for prefetching: the bytes from a span's points to each third of the next sheet's

cdef double ZERO = 0


cdef Scaling scaling_for(Py_ssize_t side, bint aligns_corners) noexcept:
    if aligns_corners:
        return Scaling(first_factor=0.5, shift=0, second_factor=side - 1, last=side - 1, mirror=0, length=side - 1)
    return Scaling(first_factor=side, shift=-1, second_factor=0.5, last=side - 1, mirror=-0.5, length=side)


cdef void reflect_lanes(real* distances, real length, bint saturates) noexcept nogil:
    """Reflect distances of any size from the first mirror, until they lie between the two."""
    cdef real rest, quotient
    cdef bint is_flipped
    cdef int lane
    for lane in range(LANES):
        rest, quotient = <real>fmod(distances[lane], length), distances[lane] / length
        is_flipped = <int32_t>quotient & 1 if quotient < 2147483648.0 else saturates
        distances[lane] = length - rest if is_flipped else rest


cdef inline vector reflected(vector position, const Scaling* scaling, bint saturates) noexcept nogil:
    """Reflect a position until it lies between the mirrors."""
    cdef vector zero = splat(0, &position), half = splat(0.5, &position)
    cdef vector mirror = splat(scaling.mirror, &position), length = splat(scaling.length, &position)
    cdef vector distance = larger(minus(position, mirror), minus(mirror, position)), flips, rest, pairs
    cdef Reals lanes
    if vm_all(is_greater(splat(MAX_SIDE, &position), distance)):  # then each step of this remainder is exact
        flips = rounded_down(over(distance, length))
        rest = minus(distance, times(flips, length))
        rest = if_greater(zero, rest, plus(rest, length), rest)  # the quotient may have been rounded up
        pairs = times(flips, half)
        return plus(if_greater(pairs, rounded_down(pairs), minus(length, rest), rest), mirror)
    store_vector(&lanes, distance)
    if vector is vf:
        reflect_lanes(<float*>&lanes, <float>scaling.length, saturates)
    else:
        reflect_lanes(<double*>&lanes, scaling.length, saturates)
    return plus(load_vector(&lanes, &position), mirror)


cdef inline double read_real(const char* address, int itemsize) noexcept nogil:
    cdef Real number
    memcpy(&number, address, itemsize)
    return number.single if itemsize == 4 else number.wide


cdef inline void read_points(Sheet* sheet, const Grid* grid, const char* points, const vector* like) noexcept nogil:
    """Read each span's coordinates into the places of its first shares. Spare lanes repeat the last point."""
    cdef Py_ssize_t step = grid.point_stride, apart = grid.coordinate_stride
    cdef bint has_triples = step == 12 and apart == 4, has_planes = step == lane_bytes(like)
    cdef int64_t[LANES] steps, fewer_steps
    cdef vf[3] triple
    cdef vector* shares
    cdef const char* point
    cdef int span, lanes, axis, lane
    for lane in range(LANES):
        steps[lane] = lane * step
    for span in range(sheet.count):
        shares, lanes = shares_of(sheet, span, X, like), sheet.spans[span].lanes
        point = points + sheet.spans[span].point
        if vector is vf and has_triples and lanes == LANES:
            vf_load_triples(point, triple)
            for axis in range(3):
                vf_store(&shares[2 * axis], triple[axis])
        elif has_planes and lanes == LANES:
            for axis in range(3):
                shares[2 * axis] = load_vector(point + axis * apart, like)
        elif lanes == LANES:
            for axis in range(3):
                shares[2 * axis] = gather_vector(point + axis * apart, steps, like)
        else:
            for lane in range(LANES):
                fewer_steps[lane] = steps[min(lane, lanes - 1)]
            for axis in range(3):
                shares[2 * axis] = gather_vector(point + axis * apart, fewer_steps, like)


cdef inline void locate_along(
    Sheet* sheet, const Grid* grid, const char* points, int axis, int taps, Border padding, const vector* like
) noexcept nogil:
    """Turn one axis's coordinates into first taps and shares."""
    cdef const Scaling* scaling = &grid.scalings[axis]
    cdef vector first_factor = splat(scaling.first_factor, like), second_factor = splat(scaling.second_factor, like)
    cdef vector shift = splat(scaling.shift, like), last = splat(scaling.last, like)
    cdef vector zero = splat(0, like), one = splat(1, like), position, whole
    cdef bint is_like_arm = LIBRARIES_FUSE and grid.is_like_arm
    cdef bint reflects = padding == BORDER_REFLECT and scaling.last > 0
    cdef vector* shares = shares_of(sheet, 0, axis, like)
    cdef const char* later_points = displaced(points, grid.leads[axis])
    cdef int span, count = sheet.count
    for span in range(count):
        prefetch(later_points, sheet.spans[span].point)
        position = times(add_product(plus(shares[0], one), first_factor, shift, is_like_arm), second_factor)
        if reflects:
            position = reflected(position, scaling, is_like_arm)
        if padding != BORDER_CONSTANT:
            position = smaller(larger(zero, position), last)  # NaN goes to the last voxel
        whole = if_nan(position, zero, position) if is_like_arm else position
        if taps == NEAREST:
            sheet.cells[span].first[axis] = nearest_index(whole)
        else:
            whole = rounded_down(whole)
            sheet.cells[span].first[axis] = truncated_index(whole)
            shares[0], shares[1] = minus(plus(whole, one), position), minus(position, whole)
        shares += 6


cdef void locate_by_grid(
    Sheet* sheet, const Grid* grid, const char* points, int taps, const vector* like
) noexcept nogil:
    """Locate a sheet, given the address of its first point."""
    cdef int axis
    read_points(sheet, grid, points, like)
    for axis in range(3):
        if grid.padding == BORDER_CONSTANT and taps == NEAREST:
            locate_along(sheet, grid, points, axis, NEAREST, BORDER_CONSTANT, like)
        elif grid.padding == BORDER_CONSTANT:
            locate_along(sheet, grid, points, axis, BILINEAR, BORDER_CONSTANT, like)
        elif grid.padding == BORDER_REPLICATE:
            locate_along(sheet, grid, points, axis, taps, BORDER_REPLICATE, like)
        else:
            locate_along(sheet, grid, points, axis, taps, BORDER_REFLECT, like)


@cython.final
cdef class GridSample(Sampler):
    """Samples float32 or float64 [N, C, D, H, W] at a grid [N, depth, height, width, 3] of the same dtype."""
    cdef Grid grid

    def __init__(
        self, View source not None, View target not None, Interpolation interpolation, View grid not None,
        Border padding, *, bint aligns_corners, bint is_like_arm,
    ):
        cdef const Array* points = &grid.array
        cdef int axis
        require(points.ndim == 5 and points.shape[4] == 3, "the grid has the wrong shape")
        require(points.number == IEEE_FLOAT and points.itemsize in (4, 8) and points.itemsize == source.array.itemsize,
                "unsupported dtype")
        require(padding in (BORDER_CONSTANT, BORDER_REPLICATE, BORDER_REFLECT), "unknown padding")
        self.describe(source, target, interpolation, points.shape[0])
        describe_volume(points, 3, &self.points)
        for axis in range(3):
            require(self.points.sides[axis] == self.target.sides[axis], "the grid does not fit the output")
            self.grid.scalings[axis] = scaling_for(self.source.volume.sides[axis], aligns_corners)
        self.grid.data, self.grid.map_stride = points.data, points.strides[0]
        self.grid.point_stride, self.grid.coordinate_stride = self.points.strides[X], points.strides[4]
        self.grid.padding, self.grid.is_like_arm = padding, is_like_arm
        if may_take(PREFETCHING):
            self.aim_at_next_sheet()
        self.source.border, self.fills, self.fill_count = BORDER_CONSTANT, <const char*>&ZERO, 1
        self.blending = FUSED_WEIGHTS if is_like_arm else WEIGHTS
        self.owners = source, target, grid

    cdef void aim_at_next_sheet(self) noexcept:
        """Set the leads. Each axis's loop asks for a third of a span's points, so that requests come spread out."""
        cdef Py_ssize_t apart = self.grid.coordinate_stride, third = apart
        cdef int axis
        if apart < self.grid.point_stride:  # a point's coordinates lie together
            third = LANES * apart
        for axis in range(3):
            self.grid.leads[axis] = self.points.strides[Z] + axis * third + (third - apart)

    cdef const char* point(self, Py_ssize_t map_number, const Brick* brick, Py_ssize_t z) noexcept nogil:
        """Return the address of a sheet's first point."""
        return (self.grid.data + map_number * self.grid.map_stride
                + voxel_offset(&self.points, brick.start[X], brick.start[Y], z))

    cdef void locate(self, Sheet* sheet, Py_ssize_t map_number, const Brick* brick, Py_ssize_t z) noexcept nogil:
        if self.sources.itemsize == 4:
            locate_by_grid(sheet, &self.grid, self.point(map_number, brick, z), self.source.taps, <const vf*>NULL)
        else:
            locate_by_grid(sheet, &self.grid, self.point(map_number, brick, z), self.source.taps, <const vd*>NULL)

    cdef double drift(self, Py_ssize_t map_number, const Brick* brick, int axis) noexcept nogil:
        cdef Py_ssize_t near = brick.start[Z], far = brick.stop[Z] - 1, coordinate = axis * self.grid.coordinate_stride
        cdef double first = read_real(self.point(map_number, brick, near) + coordinate, self.sources.itemsize)
        cdef double last = read_real(self.point(map_number, brick, far) + coordinate, self.sources.itemsize)
        return (last - first) / (far - near) * self.source.volume.sides[axis] / 2

# Our own affine warp. Positions are doubles, so they are as precise in a large volume as in a small one.

cdef struct Inverse:  # from output points to source points, with a voxel's centre at halves
    double[3][4] rows


cdef inline void locate_by_matrix(
    Sheet* sheet, const Source* source, const Inverse* inverse, const Brick* brick, Py_ssize_t z, int axis,
    bint needs_doubles,
) noexcept nogil:
    """Write a sheet's first taps, and the shares of its second taps, along one axis of the source."""
    cdef const double* row = inverse.rows[axis]
    cdef bint blends = source.taps != NEAREST, repeats = source.border == BORDER_REFLECT or source.border == BORDER_WRAP
    cdef bint has_fill = source.border == BORDER_CONSTANT
    cdef double period = source.volume.sides[axis] * (2 if source.border == BORDER_REFLECT else 1)
    cdef double plane_start = row[Z] * (z + 0.5) + row[3] - (0.5 if blends else 0)
    cdef vd periods_per_voxel = vd_splat(1 / period), along_row, position, whole
    cdef int row_spans = <int>divide_up(brick.stop[X] - brick.start[X], LANES), count = sheet.count, column, span
    cdef double y_step = row[Y], centre
    for column in range(row_spans):
        along_row = vd_add(vd_widen(vf_lane_numbers()), vd_splat(brick.start[X] + column * LANES + 0.5))
        # Spare lanes repeat the last voxel, so that they put no span on the rim.
        along_row = vd_mul(vd_min(along_row, vd_splat(brick.stop[X] - 0.5)), vd_splat(row[X]))
        span, centre = column, brick.start[Y] + 0.5
        while span < count:
            position = vd_add(along_row, vd_splat(y_step * centre + plane_start))
            if repeats:
                position = vd_sub(position, vd_mul(vd_floor(vd_mul(position, periods_per_voxel)), vd_splat(period)))
            if not has_fill:  # so that `bordered` can take it
                position = vd_min(vd_max(position, vd_splat(-1)), vd_splat(period))
            whole = vd_floor(position)
            sheet.cells[span].first[axis] = vd_truncate(whole)
            if blends and needs_doubles:
                shares_of(sheet, span, axis, <const vd*>NULL)[1] = vd_sub(position, whole)
            elif blends:
                shares_of(sheet, span, axis, <const vf*>NULL)[1] = vd_narrow(vd_sub(position, whole))
            span, centre = span + row_spans, centre + 1


@cython.final
cdef class AffineWarp(Sampler):
    """Warps [..., D, H, W] by float64 inverses [..., 3, 4]. `fills` has the source's dtype, and its values repeat."""
    cdef const Inverse* inverses

    def __init__(
        self, View source not None, View target not None, Interpolation interpolation, View inverses not None,
        Border border, View fills not None,
    ):
        cdef Py_ssize_t maps = inverses.array.size // 12
        require(BORDER_CONSTANT <= border <= BORDER_WRAP, "unknown border")
        require(fills.array.size > 0, "there is no fill")
        self.describe(source, target, interpolation, maps)
        self.inverses = <const Inverse*>packed_data(inverses, maps * sizeof(Inverse))
        self.fill_count = fills.array.size
        self.fills = packed_data(fills, self.fill_count * source.array.itemsize)
        self.source.border, self.blending = border, DIFFERENCES
        self.owners = source, target, inverses, fills

    cdef void locate(self, Sheet* sheet, Py_ssize_t map_number, const Brick* brick, Py_ssize_t z) noexcept nogil:
        cdef bint needs_doubles = self.sources.itemsize == 8
        cdef int axis
        for axis in range(3):
            locate_by_matrix(sheet, &self.source, self.inverses + map_number, brick, z, axis, needs_doubles)

    cdef double drift(self, Py_ssize_t map_number, const Brick* brick, int axis) noexcept nogil:
        return self.inverses[map_number].rows[axis][Z]

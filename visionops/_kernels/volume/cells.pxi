# Where output voxels come from.
#
# An output voxel is made from a *cell* of the source: the 2x2x2 voxels around its position, or for nearest just one.
# Those are its *taps*. Tap k is at x + (k & 1), y + (k >> 1 & 1), z + (k >> 2), from the cell's first.
#
# A unit of work is a brick of the output, whose cells lie close together whichever way the volume is turned. Each
# plane of a brick is a *sheet*, which goes through three short loops:
#
#   locate   finds the cells' indices and weights, from a grid (grids.pxi) or a matrix (matrices.pxi).
#   place    turns the indices into offsets, by the border's rule (this file).
#   sample   reads the cells, once for each channel (copies.pxi and blends.pxi).
#
# They work on *spans* of LANES voxels of a row. Most spans are INSIDE the source, and then one offset for each lane
# finds all its taps. A span on the RIM has an offset and a mask for each tap.

cdef enum:
    SHEET_SPANS = 64  # at most

cdef enum Reach:
    INSIDE
    RIM
    OUTSIDE  # every tap takes the fill

cdef struct Span:
    Py_ssize_t target, point  # the bytes from the sheet's first voxel to this span's: in the output, and in a grid
    int lanes  # fewer than LANES at the end of a row
    Reach reach

cdef struct Cells:  # of one span
    vi[3] first  # the x, y and z of the first taps, which may be any integers
    int64_t[LANES] offsets  # of the first taps, if the span is INSIDE

cdef struct Rim:
    int64_t[8][LANES] offsets  # by tap. They are all within the source.
    vm[8] is_inside  # by tap. The others take the fill.

cdef struct Sheet:
    Span[SHEET_SPANS] spans
    Cells[SHEET_SPANS] cells
    Reals[6 * SHEET_SPANS] shares  # vectors with no gaps: see `shares_of`
    Rim[SHEET_SPANS] rims
    int count  # of spans
    Py_ssize_t source_lead, target_lead  # the bytes from a span's cells and voxels to a later sheet's, for prefetching

cdef struct Source:
    Volume volume
    int taps  # along one axis
    Border border


cdef inline vector* shares_of(const Sheet* sheet, int span, int axis, const vector* _like) noexcept nogil:
    """Return the weights of a span's first and second taps along one axis. The axes follow each other."""
    return <vector*>sheet.shares + 6 * span + 2 * axis


cdef inline void prefetch_cells(const Cells* cells, const char* later_voxels) noexcept nogil:
    """Ask for what a later sheet will read in this span's place. A line serves many cells, so some lanes are enough."""
    cdef int lane
    for lane in range(0, 8, 2):
        prefetch(later_voxels, cells.offsets[lane])


cdef void cut_into_spans(Sheet* sheet, const Volume* target, const Volume* grid, const Brick* brick) noexcept nogil:
    """List the spans of each of a brick's sheets, row by row."""
    cdef int width = <int>(brick.stop[X] - brick.start[X]), row, column
    cdef Span* span
    sheet.count = 0
    for row in range(<int>(brick.stop[Y] - brick.start[Y])):
        column = 0
        while column < width:
            span = &sheet.spans[sheet.count]
            span.target, span.point = voxel_offset(target, column, row, 0), voxel_offset(grid, column, row, 0)
            span.lanes = min(width - column, <int>LANES)
            sheet.count += 1
            column += LANES


cdef inline vd scaled(vi index, double stride) noexcept nogil:
    """Turn indices into byte offsets. Doubles hold them exactly, and vectors multiply those more quickly than int64."""
    return vd_mul(vd_from_int(index), vd_splat(stride))


cdef inline vi bordered(vi index, int32_t side, Border border) noexcept nogil:
    """Bring indices into the source. For a repeating border they may lie at most one step outside its first period."""
    if border == BORDER_WRAP:
        index = vi_add(index, vi_keep(vi_greater(vi_splat(0), index), vi_splat(side)))
        index = vi_sub(index, vi_keep(vi_greater(index, vi_splat(side - 1)), vi_splat(side)))
    elif border == BORDER_REFLECT:
        index = vi_min(index, vi_sub(vi_splat(2 * side - 1), index))
    return vi_max(vi_min(index, vi_splat(side - 1)), vi_splat(0))


cdef inline void place_on_rim(const Source* source, const Cells* cells, Rim* rim, int taps) noexcept nogil:
    cdef vd[3][2] offsets
    cdef vm[3][2] is_inside
    cdef vm has_no_fill = vm_splat(source.border != BORDER_CONSTANT)
    cdef vi index
    cdef int32_t side
    cdef int axis, step, tap
    for axis in range(3):
        side = <int32_t>source.volume.sides[axis]
        for step in range(taps):
            index = vi_add(cells.first[axis], vi_splat(step))
            is_inside[axis][step] = vm_or(vi_within(index, vi_splat(side - 1)), has_no_fill)
            offsets[axis][step] = scaled(bordered(index, side, source.border), source.volume.strides[axis])
    for tap in range(taps * taps * taps):
        store_offsets(rim.offsets[tap],
                      vd_add(offsets[X][tap & 1], vd_add(offsets[Y][tap >> 1 & 1], offsets[Z][tap >> 2])))
        rim.is_inside[tap] = vm_and(is_inside[X][tap & 1], vm_and(is_inside[Y][tap >> 1 & 1], is_inside[Z][tap >> 2]))


cdef inline vm lie_within(const Cells* cells, int32_t shift, const vi* lasts) noexcept nogil:
    """Tell which lanes' first taps, moved by `shift` along each axis, lie between 0 and `lasts`."""
    cdef vm result = vm_splat(True)
    cdef int axis
    for axis in range(3):
        result = vm_and(result, vi_within(vi_add(cells.first[axis], vi_splat(shift)), lasts[axis]))
    return result


cdef void place_cells(Sheet* sheet, const Source* source) noexcept nogil:
    """Give each span its reach and its offsets."""
    cdef int32_t across = source.taps - 1  # from a cell's first tap to its last
    cdef bint fits_a_cell = shortest_side(&source.volume) > across
    cdef vi[3] last_inside, last_touching
    cdef double[3] strides
    cdef vd offsets
    cdef Cells* cells
    cdef int count = sheet.count, axis, number
    for axis in range(3):
        last_inside[axis] = vi_splat(<int32_t>max(source.volume.sides[axis] - 1 - across, 0))
        last_touching[axis] = vi_splat(<int32_t>source.volume.sides[axis] - 1 + across)
        strides[axis] = source.volume.strides[axis]
    for number in range(count):
        cells = &sheet.cells[number]
        if fits_a_cell and vm_all(lie_within(cells, 0, last_inside)):
            sheet.spans[number].reach = INSIDE
            offsets = scaled(cells.first[X], strides[X])
            for axis in range(Y, Z + 1):
                offsets = vd_fma(vd_from_int(cells.first[axis]), vd_splat(strides[axis]), offsets)
            store_offsets(cells.offsets, offsets)
        elif source.border == BORDER_CONSTANT and not vm_bits(lie_within(cells, across, last_touching)):
            sheet.spans[number].reach = OUTSIDE
        else:
            sheet.spans[number].reach = RIM
    for number in range(count):
        if sheet.spans[number].reach == RIM and source.taps == NEAREST:
            place_on_rim(source, &sheet.cells[number], &sheet.rims[number], 1)
        elif sheet.spans[number].reach == RIM:
            place_on_rim(source, &sheet.cells[number], &sheet.rims[number], 2)

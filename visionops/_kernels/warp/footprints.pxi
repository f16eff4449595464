# The geometry of tiles: which few source pixels lie under a few pixels of the output.
#
# A tile is 8x4 output pixels, and is made of four cells of 4x2:
#
#     0 0 0 0 1 1 1 1
#     0 0 0 0 1 1 1 1
#     2 2 2 2 3 3 3 3
#     2 2 2 2 3 3 3 3
#
# Under a gentle affine map, all the taps of a cell lie in a footprint: a few source rows that take one load each.
# Shuffles then pick the pixels out of registers. Bilinear has a footprint for each cell, and nearest one for the tile.
#
# Positions come from the formulas of the other paths, so the bits are theirs too. Every step of an affine formula is
# monotonic, so a cell's least x and least y are found at its corners, and its footprint starts there. A footprint is
# then moved inside the image, which is all that safety rests on. A tap misses it only if it is outside the image.
#
# Tiles are for planes of bytes. Wider pixels fill a vector with too few to outrun the gathers of spans.pxi.
#
# Needs: types.pxi, maps.pxi, tile_taps.pxi.

cdef enum:
    TILE_COLS = 8
    TILE_ROWS = 4
    CELL_COLS = 4
    CELL_ROWS = 2
    CELLS = 4
    STACK_TILES = 8  # a stack is the tiles of a panel that lie one above another; each has a lane of a vector
    ROW_LOAD = 16  # the pixels of a footprint's row

cdef struct TileAxis:  # x or y of the source. Pixels count from the tracer's origin.
    int reach  # how far a tap may lie past the least one of its footprint
    int span  # the pixels that a footprint holds
    vi lowest, highest  # where a footprint may start
    vi last_byte  # span - 1, in every byte
    vf[2] corner_cols  # of a tile: the column with the least position, in its left and in its right cells
    vf[2] corner_parts  # row_part of the row with the least, in the upper and lower cells of each tile of a stack
    vf[STACK_TILES][TILE_ROWS] row_parts  # for each vector of positions in a tile

cdef struct Tiling:  # how tiles cover one panel
    TileKind kind
    Tracer tracer
    TileAxis x, y
    vi row_stride
    vi origin_offset  # in bytes, of the tracer's origin
    int tiles_down
    Py_ssize_t[STACK_TILES] target_offsets  # from the top of the panel; the last tile may overlap the one above
    const Image* blank  # see SpanPlan

cdef struct Stack:  # the lanes of its vectors are its tiles
    vf col  # as the tracer counts
    char* target
    int first_tile, stop_tile  # the touching tiles, which may read the source. The others are blank.
    bint has_rim  # whether a tap of those tiles may lie outside
    vi[CELLS] left, top  # where each footprint starts, from the tracer's origin
    vi[CELLS] offset  # in bytes, of its first load


cdef inline vf cell_lanes(float per_col, float per_row) noexcept nogil:
    """Compute per_col * column + per_row * row, for a cell whose upper row is in lanes 0-3 and whose lower is in 4-7.
    """
    cdef float[8] cols = [0, 1, 2, 3, 0, 1, 2, 3], rows = [0, 0, 0, 0, 1, 1, 1, 1]
    return vf_fma(vf_load(cols), vf_splat(per_col), vf_mul(vf_load(rows), vf_splat(per_row)))


cdef void prepare_axis(Tiling* tiling, int number, const double* steps, int panel_rows) noexcept nogil:
    """Tabulate all that depends only on the row. steps are this axis' two terms of the matrix."""
    cdef TileAxis* axis = &tiling.y if number else &tiling.x
    cdef const Tracer* tracer = &tiling.tracer
    cdef bint whole_tile = tiling.kind == COPIED
    cdef int last_col = (TILE_COLS if whole_tile else CELL_COLS) - 1
    cdef int last_row = (TILE_ROWS if whole_tile else CELL_ROWS) - 1
    cdef int corner_row = last_row if steps[1] < 0 else 0, tile, i
    cdef int corner_col = last_col if steps[0] < 0 else 0
    cdef vf tops = vf_min(vf_mul(vf_lane_numbers(), vf_splat(TILE_ROWS)), vf_splat(panel_rows - TILE_ROWS))
    tops = vf_add(tops, vf_splat(tracer.top))
    for i in range(2):
        axis.corner_cols[i] = vf_splat(i * CELL_COLS + corner_col)
        axis.corner_parts[i] = tile_row_part(tracer, number, vf_add(tops, vf_splat(i * CELL_ROWS + corner_row)))

    cdef vf top
    for tile in range(tiling.tiles_down):
        top = vf_splat((<const float*>&tops)[tile])
        if tiling.kind == BLENDED:  # a vector is a row of the tile
            for i in range(TILE_ROWS):
                axis.row_parts[tile][i] = tile_row_part(tracer, number, vf_add(top, vf_splat(i)))
        else:  # a vector is a cell
            for i in range(2):
                axis.row_parts[tile][i] = tile_row_part(
                    tracer, number, vf_add(vf_add(top, vf_splat(i * CELL_ROWS)), cell_lanes(0, 1)))


cdef inline void place_footprint(
    const Tiling* tiling, Stack* stack, int cell, Formula formula, TileKind kind, vi* moved_x, vi* moved_y
) noexcept nogil:
    """Place one cell's footprint in each tile, and say how far its least taps lie from there."""
    cdef const TileAxis* x = &tiling.x
    cdef const TileAxis* y = &tiling.y
    cdef vi least_x = first_tap(
        &tiling.tracer, 0, vf_add(stack.col, x.corner_cols[cell % 2]), x.corner_parts[cell // 2], formula, kind)
    cdef vi least_y = first_tap(
        &tiling.tracer, 1, vf_add(stack.col, y.corner_cols[cell % 2]), y.corner_parts[cell // 2], formula, kind)
    cdef vi left = vi_min(vi_max(least_x, x.lowest), x.highest), top = vi_min(vi_max(least_y, y.lowest), y.highest)
    cdef vi offset = vi_add(vi_add(left, vi_mul(top, tiling.row_stride)), tiling.origin_offset)
    stack.left[cell], stack.top[cell], stack.offset[cell] = left, top, offset
    moved_x[0], moved_y[0] = vi_sub(least_x, left), vi_sub(least_y, top)


cdef inline vm may_touch(const TileAxis* axis, vi moved) noexcept nogil:
    """-reach <= moved < span"""
    return vi_within(vi_add(moved, vi_splat(axis.reach)), vi_splat(axis.reach + axis.span - 1))


cdef inline (int, int) lanes_between(int bits) noexcept nogil:
    """Return the lowest set bit, and one past the highest."""
    cdef int first = 0, stop = STACK_TILES
    if bits == 0:
        return 0, 0
    while not bits >> first & 1:
        first += 1
    while not bits >> (stop - 1) & 1:
        stop -= 1
    return first, stop


cdef inline void place_footprints(const Tiling* tiling, Stack* stack, Formula formula, TileKind kind) noexcept nogil:
    """Fill in a stack, given its column."""
    cdef vi[CELLS] moved_x, moved_y
    cdef int cell, cells = 1 if kind == COPIED else CELLS
    place_footprint(tiling, stack, 0, formula, kind, &moved_x[0], &moved_y[0])
    if cells > 1:  # GCC would not unroll a loop of these
        place_footprint(tiling, stack, 1, formula, kind, &moved_x[1], &moved_y[1])
        place_footprint(tiling, stack, 2, formula, kind, &moved_x[2], &moved_y[2])
        place_footprint(tiling, stack, 3, formula, kind, &moved_x[3], &moved_y[3])
    cdef vi any_moved = vi_splat(0)
    for cell in range(cells):
        any_moved = vi_or(any_moved, vi_or(moved_x[cell], moved_y[cell]))
    stack.has_rim = not vm_all(vi_equal(any_moved, vi_splat(0)))
    stack.first_tile, stack.stop_tile = 0, tiling.tiles_down
    if not stack.has_rim:
        return
    cdef vm touches = vm_splat(False)
    for cell in range(cells):
        touches = vm_or(touches, vm_and(may_touch(&tiling.x, moved_x[cell]), may_touch(&tiling.y, moved_y[cell])))
    stack.first_tile, stack.stop_tile = lanes_between(vm_bits(touches) & ((1 << tiling.tiles_down) - 1))


cdef inline vi outside_of(const TileAxis* axis, vi indices) noexcept nogil:
    """A byte is negative unless 0 <= index < span."""
    return vi_or(indices, vb_sub(axis.last_byte, indices))

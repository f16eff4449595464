# The fastest way through a panel, for a gentle affine map with a constant border: by tiles, which need no gathers.
#
# A panel is done a stack of tiles at a time, from left to right. That order reads each line of the source while it is
# still in L1; a whole row of tiles would cross more lines than L1 holds.
#
# Needs: tile_taps.pxi, footprints.pxi, tile_copies.pxi, tile_blends.pxi.

cdef enum:
    TALLEST_TILE_FOOTPRINT = 16  # rows; past these, gathers are as quick
    TALLEST_CELL_FOOTPRINT = 8


cdef TileKind choose_tiles(const Sampler* sampler) noexcept nogil:
    """Choose the kind of tile that suits a job's dtypes and layouts. Each panel then checks the map."""
    cdef const Image* source = &sampler.source
    cdef const Image* target = &sampler.target
    if QUICK_QUADS and source.itemsize == source.col_stride == target.col_stride == 1 and source.width >= ROW_LOAD:
        return tile_kind(sampler)
    return NO_TILES


cdef bint size_footprints(Tiling* tiling, const Image* source, const double* m, double error) noexcept nogil:
    """Size the footprints. Return False unless the taps fit one, and one fits the source."""
    cdef int tallest = TALLEST_TILE_FOOTPRINT if tiling.kind == COPIED else TALLEST_CELL_FOOTPRINT
    cdef int cols = TILE_COLS if tiling.kind == COPIED else CELL_COLS
    cdef int rows = TILE_ROWS if tiling.kind == COPIED else CELL_ROWS
    cdef double across = tap_reach(m, cols, rows, tiling.kind, error)
    cdef double down = tap_reach(m + 3, cols, rows, tiling.kind, error)
    if not (across < <int>ROW_LOAD and down < tallest and down < source.height):
        return False
    tiling.x.reach, tiling.x.span = <int>across, ROW_LOAD
    tiling.y.reach, tiling.y.span = <int>down, <int>down + 1
    return True


cdef inline void bound_footprints(TileAxis* axis, int32_t origin, Py_ssize_t side) noexcept nogil:
    axis.lowest, axis.highest = vi_splat(-origin), vi_splat(<int32_t>side - axis.span - origin)
    axis.last_byte = each_byte(axis.span - 1)


cdef bint plan_tiling(
    Tiling* tiling, const Sampler* sampler, const Tracer* tracer, const double* m, const Area* panel
) noexcept nogil:
    """Fill in a tiling, given its kind. Returns False if this panel or this map does not suit it."""
    if panel.cols < TILE_COLS or panel.rows < TILE_ROWS:
        return False
    if not size_footprints(tiling, &sampler.source, m, tile_error(sampler, tracer, m, panel)):
        return False

    cdef int i
    tiling.tracer = tracer[0]
    if tiling.kind == BLENDED:
        scale_to_fixed_point(&tiling.tracer)
    cdef const Image* source = &sampler.source
    bound_footprints(&tiling.x, tracer.origin_x, source.width)
    bound_footprints(&tiling.y, tracer.origin_y, source.height)
    tiling.row_stride = vi_splat(<int32_t>source.row_stride)
    tiling.origin_offset = byte_offsets(source, vi_splat(tracer.origin_y), vi_splat(tracer.origin_x))
    tiling.tiles_down = <int>divide_up(panel.rows, TILE_ROWS)
    for i in range(tiling.tiles_down):
        tiling.target_offsets[i] = min(i * TILE_ROWS, panel.rows - TILE_ROWS) * sampler.target.row_stride
    prepare_axis(tiling, 0, m, panel.rows)
    prepare_axis(tiling, 1, m + 3, panel.rows)
    return True


cdef inline void blank_tiles(
    const Image* target, const Tiling* tiling, const Stack* stack, int first_tile, int stop_tile
) noexcept nogil:
    """Write some tiles that do not touch the source."""
    cdef Py_ssize_t plane, row_stride = target.row_stride
    cdef int64_t blank = 0  # a tile's row
    cdef char* output
    cdef int tile, row
    for plane in range(target.channels):
        if tiling.blank.data != NULL:
            memcpy(&blank, tiling.blank.data + plane * tiling.blank.channel_stride, TILE_COLS)
        for tile in range(first_tile, stop_tile):
            output = stack.target + plane * target.channel_stride + tiling.target_offsets[tile]
            for row in range(TILE_ROWS):
                memcpy(output + row * row_stride, &blank, TILE_COLS)


cdef bint warp_by_tiles(
    const Sampler* sampler, const SpanPlan* plan, TileKind kind, const Tracer* tracer, const double* m,
    const Area* panel,
) noexcept nogil:
    """Warp a panel, or return False if it must be done in another way."""
    cdef Tiling tiling
    cdef Stack stack
    cdef int index, col
    tiling.kind, tiling.blank = kind, &plan.blank
    if not plan_tiling(&tiling, sampler, tracer, m, panel):
        return False
    for index in range(divide_up(panel.cols, TILE_COLS)):
        col = min(index * TILE_COLS, panel.cols - TILE_COLS)  # the last stack may overlap the one before
        stack.col = vf_splat(tracer.left + col)
        stack.target = pixel_address(&sampler.target, 0, panel.row, panel.col + col)
        if kind == BLENDED:
            blend_stack(sampler, &tiling, &stack)
        else:
            copy_stack(sampler, &tiling, &stack)
        if stack.has_rim:
            blank_tiles(&sampler.target, &tiling, &stack, 0, stack.first_tile)
            blank_tiles(&sampler.target, &tiling, &stack, stack.stop_tile, tiling.tiles_down)
    return True

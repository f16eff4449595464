# Nearest by tiles. For each pixel, with (x, y) counted from the start of its footprint:
#
#     pixel = footprint[y][x] if the footprint holds (x, y), else the fill
#
# A shuffle by x is made of each row in turn, and replaces what was picked so far wherever y >= that row.
#
# Needs: footprints.pxi.

cdef struct Picks:  # x and y of a tile's 32 pixels, a byte each. y is negative where a pixel takes the fill.
    #  block 0, the upper row of each cell:   0 0 0 0  1 1 1 1  2 2 2 2  3 3 3 3
    #  block 1, the lower row:                0 0 0 0  1 1 1 1  2 2 2 2  3 3 3 3
    vi x, y


cdef inline vi axis_picks(
    const Tracer* tracer, int axis, const vf* across, const vf* parts, int32_t start, Formula formula
) noexcept nogil:
    """Find x or y of each pixel of a tile, from the start of its footprint. Those far off saturate."""
    cdef vi[CELLS] taps
    cdef int cell
    for cell in range(CELLS):
        taps[cell] = vi_sub(nearest_tap(tracer, axis, across[cell % 2], parts[cell // 2], formula), vi_splat(start))
    return vs_to_signed_bytes(vs_narrow(taps[0], taps[1]), vs_narrow(taps[2], taps[3]))


cdef inline void find_picks_by(const Tiling* tiling, Stack* stack, Picks* picks, Formula formula) noexcept nogil:
    place_footprints(tiling, stack, formula, COPIED)
    cdef Tracer tracer = tiling.tracer
    cdef vf[2] across
    cdef vi x, y
    cdef int tile
    cdef bint has_rim = stack.has_rim
    across[0] = vf_add(cell_lanes(1, 0), stack.col)
    across[1] = vf_add(across[0], vf_splat(CELL_COLS))
    for tile in range(stack.first_tile, stack.stop_tile):
        x = axis_picks(&tracer, 0, across, tiling.x.row_parts[tile], int_lane(stack.left, tile), formula)
        y = axis_picks(&tracer, 1, across, tiling.y.row_parts[tile], int_lane(stack.top, tile), formula)
        if has_rim:
            y = vb_if_negative(vi_or(outside_of(&tiling.x, x), outside_of(&tiling.y, y)), vi_splat(-1), y)
        picks[tile].x, picks[tile].y = x, y


cdef void find_picks(const Tiling* tiling, Stack* stack, Picks* picks) noexcept nogil:
    """Place a stack's footprints, and find the picks of its touching tiles. Each formula has a loop of its own."""
    cdef Formula formula = tiling.tracer.formula
    if formula == OWN_AFFINE:
        find_picks_by(tiling, stack, picks, OWN_AFFINE)
    elif formula == USUAL_TORCH:
        find_picks_by(tiling, stack, picks, USUAL_TORCH)
    elif formula == USUAL_TORCH | FUSED_GRID:
        find_picks_by(tiling, stack, picks, USUAL_TORCH | FUSED_GRID)
    else:
        find_picks_by(tiling, stack, picks, PILLOW_POSITIONS)


cdef inline void copy_byte_planes(
    const Sampler* sampler, const Tiling* tiling, const Stack* stack, const Picks* picks, Py_ssize_t channel, int count
) noexcept nogil:
    """Copy a stack of 1 or 3 planes."""
    cdef const char* source = pixel_address(&sampler.source, channel, 0, 0)
    cdef char* output = stack.target + channel * sampler.target.channel_stride
    cdef Py_ssize_t row_stride = sampler.source.row_stride, plane_stride = sampler.source.channel_stride
    cdef Py_ssize_t target_row_stride = sampler.target.row_stride, target_plane_stride = sampler.target.channel_stride
    cdef int tile, c, _, rows = tiling.y.span
    cdef const char* line
    cdef vi x, rows_left
    cdef vi[3] fills, picked
    for c in range(count):
        fills[c] = each_byte(sampler.fill[channel + c])
    for tile in range(stack.first_tile, stack.stop_tile):
        line, x, rows_left = source + int_lane(&stack.offset[0], tile), picks[tile].x, picks[tile].y
        for c in range(count):
            picked[c] = fills[c]
        for _ in range(rows):
            for c in range(count):
                picked[c] = vb_if_negative(
                    rows_left, picked[c], vi_shuffle_bytes(vi_load_block(line + c * plane_stride), x))
            line = displaced(line, row_stride)
            rows_left = vb_add(rows_left, vi_splat(-1))
        for c in range(count):
            vi_store_pairs(output + tiling.target_offsets[tile] + c * target_plane_stride, target_row_stride, picked[c])


cdef void copy_stack(const Sampler* sampler, const Tiling* tiling, Stack* stack) noexcept nogil:
    """Place a stack's footprints, and copy its touching tiles."""
    cdef Picks[STACK_TILES] picks
    cdef Py_ssize_t channel
    find_picks(tiling, stack, picks)
    if sampler.source.channels == 3:  # three planes keep the processor busier than one
        copy_byte_planes(sampler, tiling, stack, picks, 0, 3)
    else:
        for channel in range(sampler.source.channels):
            copy_byte_planes(sampler, tiling, stack, picks, channel, 1)

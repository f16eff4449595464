# Which bytes of its footprint a tile picks. All planes share them.
#
# Positions are found 16 at a time. A tile of wide pixels has a lane for each pixel. A tile of bytes has four pixels
# side by side in each lane, and finds them a quarter at a time: quarter k is byte k of every lane.
#
#     wide pixels:   0  1  2  3          bytes:   0  0  0  0   1  1  1  1
#                    4  5  6  7                   2  2  2  2   3  3  3  3
#                    8  9 10 11                   ...
#                   12 13 14 15                  14 14 14 14  15 15 15 15
#
# Needs: grid.pxi, warp/integers.pxi.

cdef enum:
    QUARTERS = 4

cdef struct Picks:
    # Nearest: the index of each byte of the tile. Bilinear: of each lane's top left, bottom left, top right and
    # bottom right taps, in the first channel.
    vi index
    vi inside  # -1 in the bytes whose taps are in the image; only at the rim
    Weights weights  # only for bilinear

cdef struct Lanes:  # where a shelf's lanes lie
    vf col  # in the first quarter of the panel's first tile, as the tracer counts
    vf x_part, y_part  # see row_part


cdef inline int quarters_of(int pixel) noexcept nogil:
    return QUARTERS if pixel == 1 else 1


cdef inline Lanes lanes_of(const Tracer* tracer, const Shelf* shelf, int pixel) noexcept nogil:
    cdef vi lane = vf_truncate(vf_lane_numbers())
    cdef vi col = vi_shift_left(vi_and(lane, vi_splat(1)), 2) if pixel == 1 else vi_and(lane, vi_splat(3))
    cdef vf down = vf_add(vf_from_int(vi_shift_right(lane, 1 if pixel == 1 else 2)), vf_splat(tracer.top + shelf.row))
    cdef Lanes lanes
    lanes.col = vf_add(vf_from_int(col), vf_splat(tracer.left))
    lanes.x_part, lanes.y_part = tile_row_part(tracer, 0, down), tile_row_part(tracer, 1, down)
    return lanes


cdef inline vi where_inside(const Axis* axis, vi taps, int further, int32_t bytes) noexcept nogil:
    """Set these bytes in each lane where tap + further is in the image."""
    return vi_keep(vi_within(vi_add(taps, vi_splat(further - axis.first)), vi_splat(axis.last - axis.first)),
                   vi_splat(bytes))


cdef inline vi spread_low_bytes(vi a) noexcept nogil:
    """a . . .  b . . .  ->  a a a a  b b b b"""
    return vi_shuffle_bytes(a, byte_pattern(0, 0x04040404, 0x08080808, 0x0c0c0c0c))


cdef inline void find_nearest_picks(
    const Grid* grid, const Lanes* lanes, vf across, vi start, bint at_rim, Formula formula, int pixel, Picks* picks
) noexcept nogil:
    cdef vi x, y, index, inside, indices = vi_splat(0), insides = vi_splat(0)
    cdef int k
    for k in range(quarters_of(pixel)):
        x = nearest_tap(&grid.tracer, 0, across, lanes.x_part, formula)
        y = nearest_tap(&grid.tracer, 1, across, lanes.y_part, formula)
        index = vi_sub(linear_index(x, y, pixel), start)
        if pixel == 1:
            indices = vb_with_byte(indices, k, index, 0)
        else:
            indices = vb_add(spread_low_bytes(index), vi_splat(0x03020100))
        if at_rim:
            inside = vi_and(where_inside(&grid.x, x, 0, -1), where_inside(&grid.y, y, 0, -1))
            insides = vb_with_byte(insides, k, inside, 0) if pixel == 1 else inside
        across = vf_add(across, vf_splat(1))
    picks.index = indices
    if at_rim:
        picks.inside = insides


cdef inline void find_bilinear_picks(
    const Grid* grid, const Lanes* lanes, vf across, vi start, bint at_rim, int pixel, Picks* picks
) noexcept nogil:
    cdef int32_t four_taps = row_bytes(pixel) * 0x01000100 + pixel * 0x01010000
    cdef vi x, y
    cdef int k
    for k in range(quarters_of(pixel)):
        x = nearest_tap(&grid.tracer, 0, across, lanes.x_part, OWN_AFFINE)  # in 16.16
        y = nearest_tap(&grid.tracer, 1, across, lanes.y_part, OWN_AFFINE)
        picks[k].weights = fixed_weights(x, y)
        x, y = vi_shift_right(x, 16), vi_shift_right(y, 16)
        picks[k].index = vb_add(spread_low_bytes(vi_sub(linear_index(x, y, pixel), start)), vi_splat(four_taps))
        if at_rim:
            picks[k].inside = vi_and(
                vi_or(where_inside(&grid.x, x, 0, 0x0000ffff), where_inside(&grid.x, x, 1, ~0x0000ffff)),
                vi_or(where_inside(&grid.y, y, 0, 0x00ff00ff), where_inside(&grid.y, y, 1, ~0x00ff00ff)))
        across = vf_add(across, vf_splat(1))


cdef inline int picks_per_tile(TileKind kind, int pixel) noexcept nogil:
    return quarters_of(pixel) if kind == BLENDED else 1


cdef inline void plan_shelf_by(
    Grid grid, Shelf* shelf, Picks* picks, Formula formula, TileKind kind, int pixel
) noexcept nogil:
    place_shelf(&grid, shelf, formula, kind, pixel)
    cdef Lanes lanes = lanes_of(&grid.tracer, shelf, pixel)
    cdef vf cols = vf_from_int(shelf.col), across
    cdef int tile, touching = shelf.touching, rims = shelf.at_rim
    cdef Picks* own
    cdef vi start
    for tile in range(shelf.tiles):
        if not touching >> tile & 1:
            continue
        across = vf_add(lanes.col, vf_splat((<const float*>&cols)[tile]))
        start, own = vi_splat(int_lane(&shelf.start, tile)), picks + tile * picks_per_tile(kind, pixel)
        if kind == BLENDED:
            find_bilinear_picks(&grid, &lanes, across, start, rims >> tile & 1, pixel, own)
        else:
            find_nearest_picks(&grid, &lanes, across, start, rims >> tile & 1, formula, pixel, own)


cdef inline void plan_shelf(const Grid* grid, Shelf* shelf, Picks* picks, int pixel) noexcept nogil:
    """Place a shelf's footprints, and find the picks of its touching tiles. Each formula has a loop of its own."""
    cdef Formula formula = grid.tracer.formula
    if grid.kind == BLENDED:
        plan_shelf_by(grid[0], shelf, picks, OWN_AFFINE, BLENDED, pixel)
    elif formula == OWN_AFFINE:
        plan_shelf_by(grid[0], shelf, picks, OWN_AFFINE, COPIED, pixel)
    elif formula == USUAL_TORCH:
        plan_shelf_by(grid[0], shelf, picks, USUAL_TORCH, COPIED, pixel)
    elif formula == USUAL_TORCH | FUSED_GRID:
        plan_shelf_by(grid[0], shelf, picks, USUAL_TORCH | FUSED_GRID, COPIED, pixel)
    else:
        plan_shelf_by(grid[0], shelf, picks, PILLOW_POSITIONS, COPIED, pixel)

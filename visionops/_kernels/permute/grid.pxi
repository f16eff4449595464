# How tiles cover a panel, and which few source rows lie under each.
#
# A tile is a square of the output that fills one vector: 8x8 pixels of one byte, or 4x4 wide pixels of 3 or 4 bytes.
# Under a gentle affine map its taps lie in a footprint, which is loaded into 3 or 4 vectors:
#
#     pixel      a row of the footprint      rows
#     1 byte     16 pixels                   12 or 16
#     3 bytes    10 pixels, in 32 bytes      6 or 8
#     4 bytes    8 pixels                    6 or 8
#
# So one byte can index any tap, and a permutation picks 64 at once. As in warp/footprints.pxi, a footprint starts at
# the least x and y of the tile's corners, and is then moved inside the image. All loads are of footprints, so none
# can stray. A tap misses its footprint only if it is outside the image.
#
# Needs: warp/types.pxi, warp/maps.pxi, warp/tile_taps.pxi.

cdef enum:
    ROWS_AHEAD = 16  # of the output

cdef struct Axis:  # x or y of the source. Pixels count from the tracer's origin.
    int reach  # how far a tap may lie past the least one of its tile
    int span  # the pixels that a footprint holds
    int32_t first, last  # of the image
    float corner_col, corner_row  # of a tile's pixel with the least position

cdef struct Grid:  # of one panel
    TileKind kind
    Tracer tracer
    Axis x, y
    int pixel  # bytes
    int vectors  # of a footprint
    Py_ssize_t planes
    int32_t row_stride, origin_offset  # in bytes, in the source
    Py_ssize_t ahead  # the bytes from a footprint to the one ROWS_AHEAD below it, or 0 to prefetch nothing

cdef struct Shelf:  # up to 16 tiles side by side. The lanes of its vectors are its tiles.
    int row, tiles  # its first row in the panel, and how many tiles it has
    vi col  # each tile's first column in the panel. The last tile may overlap the one before.
    vi offset  # in bytes, of the footprint in the source
    vi start  # the footprint's first pixel, as `linear_index` counts
    int touching  # a bit for each tile that may read the source. The others are all fill.
    int at_rim  # a bit for each tile that may have a tap outside the image


cdef inline int tile_side(int pixel) noexcept nogil:
    return 8 if pixel == 1 else 4


cdef inline int row_bytes(int pixel) noexcept nogil:
    """Return how far apart a footprint's rows lie, once it is loaded."""
    return 16 if pixel == 1 else 32


cdef inline vi linear_index(vi x, vi y, int pixel) noexcept nogil:
    """Compute y * row_bytes + x * pixel. Less the same for a footprint's first pixel, it is an index into that."""
    if pixel == 1:
        return vi_add(vi_shift_left(y, 4), x)
    cdef vi four_x = vi_shift_left(x, 2)
    return vi_add(vi_shift_left(y, 5), four_x if pixel == 4 else vi_sub(four_x, x))


cdef inline void set_axis(Axis* axis, const double* steps, int pixel, int32_t origin, Py_ssize_t side) noexcept nogil:
    axis.first, axis.last = -origin, <int32_t>side - 1 - origin
    axis.corner_col = tile_side(pixel) - 1 if steps[0] < 0 else 0
    axis.corner_row = tile_side(pixel) - 1 if steps[1] < 0 else 0


cdef bint plan_grid(Grid* grid, const Sampler* sampler, const double* m, const Area* panel) noexcept nogil:
    """Fill in a grid, given its kind, tracer and pixel. Return False unless a tile's taps fit a footprint."""
    cdef const Image* source = &sampler.source
    cdef int side = tile_side(grid.pixel), rows_per_vector = sizeof(vi) // row_bytes(grid.pixel)
    cdef double error = tile_error(sampler, &grid.tracer, m, panel)
    cdef double across = tap_reach(m, side, side, grid.kind, error)
    cdef double down = tap_reach(m + 3, side, side, grid.kind, error)
    grid.vectors = 3 if down < 3 * rows_per_vector else 4
    grid.x.span, grid.y.span = row_bytes(grid.pixel) // grid.pixel, grid.vectors * rows_per_vector
    if not (across < grid.x.span <= source.width and down < grid.y.span <= source.height):
        return False
    grid.x.reach, grid.y.reach = <int>across, <int>down
    set_axis(&grid.x, m, grid.pixel, grid.tracer.origin_x, source.width)
    set_axis(&grid.y, m + 3, grid.pixel, grid.tracer.origin_y, source.height)
    grid.row_stride = <int32_t>source.row_stride
    cdef vi origin = byte_offsets(source, vi_splat(grid.tracer.origin_y), vi_splat(grid.tracer.origin_x))
    grid.origin_offset = int_lane(&origin, 0)
    grid.ahead = 0
    if sampler.outgrows_cache:
        grid.ahead = <Py_ssize_t>(m[4] * <int>ROWS_AHEAD) * source.row_stride
        grid.ahead += <Py_ssize_t>(m[1] * <int>ROWS_AHEAD) * grid.pixel
    if grid.kind == BLENDED:
        scale_to_fixed_point(&grid.tracer)
    return True


cdef inline vi place_on_axis(const Grid* grid, int number, Shelf* shelf, Formula formula, TileKind kind) noexcept nogil:
    """Return where each footprint starts in x or y, and note which tiles miss the image there or cross its edge."""
    cdef const Axis* axis = &grid.y if number else &grid.x
    cdef const Tracer* tracer = &grid.tracer
    cdef vf across = vf_add(vf_from_int(shelf.col), vf_splat(tracer.left + axis.corner_col))
    cdef vf part = tile_row_part(tracer, number, vf_splat(tracer.top + shelf.row + axis.corner_row))
    cdef vi least = first_tap(tracer, number, across, part, formula, kind)
    cdef vi depth = vi_sub(least, vi_splat(axis.first))
    cdef int32_t length = axis.last - axis.first
    shelf.touching &= vm_bits(vi_within(vi_add(depth, vi_splat(axis.reach)), vi_splat(length + axis.reach)))
    shelf.at_rim |= ~vm_bits(vi_within(depth, vi_splat(length - axis.reach)))
    return vi_min(vi_max(least, vi_splat(axis.first)), vi_splat(axis.last + 1 - axis.span))


cdef inline void place_shelf(const Grid* grid, Shelf* shelf, Formula formula, TileKind kind, int pixel) noexcept nogil:
    """Fill in a shelf, given its row, tiles and columns."""
    shelf.touching, shelf.at_rim = (1 << shelf.tiles) - 1, 0
    cdef vi left = place_on_axis(grid, 0, shelf, formula, kind)
    cdef vi top = place_on_axis(grid, 1, shelf, formula, kind)
    cdef vi offset = vi_add(vi_mul(left, vi_splat(pixel)), vi_mul(top, vi_splat(grid.row_stride)))
    shelf.offset = vi_add(offset, vi_splat(grid.origin_offset))
    shelf.start = linear_index(left, top, pixel)

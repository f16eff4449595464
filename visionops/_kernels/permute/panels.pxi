# Decides whether tiles suit a panel, and walks it a shelf at a time, in the order of the output's memory.
#
# Needs: grid.pxi, picks.pxi, pixels.pxi.


cdef int pixel_bytes(const Image* source, const Image* target) noexcept nogil:
    """Return the bytes that move together from source to target, or 0 if tiles do not suit these layouts."""
    if source.col_stride == target.col_stride == source.itemsize and source.itemsize in (1, 4):
        return source.itemsize  # planes
    if source.itemsize != 1 or not is_interleaved(source):
        return 0
    if source.channels == 3 or (source.channels == 4 and is_interleaved(target)):
        return <int>source.channels
    return 0


cdef int32_t fill_of_plane(const Sampler* sampler, const Grid* grid, Py_ssize_t plane) noexcept nogil:
    """Return a plane's fill as the four bytes of a lane."""
    cdef uint8_t[4] bytes
    cdef Py_ssize_t k, at
    for k in range(4):
        at = plane * grid.pixel + min(k, grid.pixel - 1)
        bytes[k] = <uint8_t>fill_value(sampler.fill, at) if grid.kind == BLENDED else <uint8_t>sampler.fill[at]
    return load_word(bytes)


cdef inline void walk_panel(
    const Sampler* sampler, const Grid* grid, const Area* panel, int pixel, bint parts
) noexcept nogil:
    cdef const Image* source = &sampler.source
    cdef const Image* target = &sampler.target
    cdef Picks[LANES * QUARTERS] picks
    cdef Shelf shelf
    cdef Plane plane
    cdef int side = tile_side(pixel), strip, step
    cdef int tiles_across = <int>divide_up(panel.cols, side)
    cdef Py_ssize_t number
    cdef vi cols
    plane.source_stride, plane.target_stride = source.row_stride, target.row_stride
    plane.channel_stride, plane.ahead = target.channel_stride, grid.ahead
    for step in range(divide_up(panel.rows, side)):
        shelf.row = min(step * side, panel.rows - side)  # the last shelf may overlap the one above
        for strip in range(divide_up(tiles_across, LANES)):
            shelf.tiles = min(tiles_across - strip * LANES, <int>LANES)
            cols = vi_mul(vi_add(vf_truncate(vf_lane_numbers()), vi_splat(strip * LANES)), vi_splat(side))
            shelf.col = vi_min(cols, vi_splat(panel.cols - side))
            plan_shelf(grid, &shelf, picks, pixel)
            for number in range(grid.planes):
                plane.source = pixel_address(source, number, 0, 0)
                plane.target = pixel_address(target, number, panel.row + shelf.row, panel.col)
                plane.fill = fill_of_plane(sampler, grid, number)
                make_shelf(grid, &plane, &shelf, picks, pixel, parts)


cdef bint warp_panel(const Sampler* sampler, const Map* map, const Area* panel) noexcept nogil:
    """Warp a panel of a matrix with a constant border, or return False if it must be done in another way."""
    cdef Grid grid
    grid.kind, grid.pixel = tile_kind(sampler), pixel_bytes(&sampler.source, &sampler.target)
    if grid.kind == NO_TILES or grid.pixel == 0 or min(panel.rows, panel.cols) < tile_side(grid.pixel):
        return False
    grid.planes = sampler.source.channels * sampler.source.itemsize // grid.pixel
    if sampler.positions == PILLOW_POSITIONS:
        prepare_fixed_point(&grid.tracer, map.matrix, panel)
    else:
        prepare_tracer(&grid.tracer, sampler, map, panel)
    if not plan_grid(&grid, sampler, map.matrix, panel):
        return False
    if grid.pixel == 1:
        walk_panel(sampler, &grid, panel, 1, False)
    elif grid.pixel == 4:
        walk_panel(sampler, &grid, panel, 4, False)
    elif is_interleaved(&sampler.target):
        walk_panel(sampler, &grid, panel, 3, False)
    else:
        walk_panel(sampler, &grid, panel, 3, True)
    return True

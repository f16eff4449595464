# Makes a shelf's pixels from its picks: loads each footprint, picks, blends, and stores the tile.
#
# Needs: grid.pxi, picks.pxi.

cdef struct Plane:  # of wide pixels, or of bytes
    char* source
    char* target  # the shelf's first row, at the panel's first column
    Py_ssize_t source_stride, target_stride  # between rows
    Py_ssize_t channel_stride  # of the target
    Py_ssize_t ahead  # see Grid
    int32_t fill  # a wide pixel, or a byte four times


cdef inline void load_footprint(char* row, Py_ssize_t stride, int pixel, int vectors, vi* table) noexcept nogil:
    cdef int i
    for i in range(vectors):
        if pixel == 1:
            table[i] = vb_load_four_rows(&row, stride)
        else:
            table[i] = vb_load_two_rows(&row, stride, 32 // pixel * pixel)


cdef inline vi pick(const vi* table, int vectors, vi index, const Picks* picks, bint at_rim, vi fill) noexcept nogil:
    """byte = table[index] if it is inside, else fill"""
    cdef vi bytes = vb_look_up(table, vectors, index)
    if unlikely(at_rim):
        return vi_xor(vi_and(vi_xor(bytes, fill), picks.inside), fill)
    return bytes


cdef inline vi blend(vi taps, const Weights* weights) noexcept nogil:
    """level = (the sum of four taps times their weights + 2^13) >> 14, as in warp/integers.pxi. It is byte 2."""
    cdef vi[2] rows
    split_channels(taps, rows)
    cdef vi total = weighed(rows[0], rows[1], weights[0])
    return vi_shift_left(vi_add(total, vi_splat(1 << (WEIGHT_BITS - 1))), 16 - WEIGHT_BITS)


cdef inline vi blend_tile(
    const vi* table, int vectors, const Picks* picks, bint at_rim, int32_t fill, int pixel
) noexcept nogil:
    """Blend each byte of the lanes in turn: the quarters of a tile of bytes, or the channels of wide pixels."""
    cdef vi tile = vi_splat(0), taps
    cdef const Picks* own
    cdef int k
    for k in range(QUARTERS if pixel == 1 else pixel):
        own = picks + k if pixel == 1 else picks
        taps = pick(table, vectors, own.index if pixel == 1 else vb_add(own.index, each_byte(k)), own, at_rim,
                    each_byte(fill >> 8 * k))
        tile = vb_with_byte(tile, k, blend(taps, &own.weights), 2)
    return tile


cdef inline vi packing_order() noexcept nogil:
    """r g b .  r g b .  ...  ->  a row's r g b r g b r g b r g b . . . .  in each block"""
    return byte_pattern(0x04020100, 0x09080605, 0x0e0d0c0a, -1)


cdef inline vi parting_order() noexcept nogil:
    """r g b .  r g b .  ...  ->  a row's r r r r  g g g g  b b b b  . . . .  in each block"""
    return byte_pattern(0x0c080400, 0x0d090501, 0x0e0a0602, -1)


cdef inline void store_tile(const Plane* plane, int col, vi tile, int pixel, bint parts) noexcept nogil:
    """Store a tile. If `parts`, each of its three channels goes to a plane of its own."""
    cdef char* output = plane.target + col * (1 if parts else pixel)
    cdef Py_ssize_t stride = plane.target_stride
    if pixel == 1:
        vb_store_eight_rows(output, stride, tile)
    elif pixel == 4:
        vb_store_four_rows(output, stride, tile, 16)
    elif parts:
        vb_store_planes(output, stride, plane.channel_stride, vi_shuffle_bytes(tile, parting_order()))
    else:
        vb_store_four_rows(output, stride, vi_shuffle_bytes(tile, packing_order()), 12)


cdef inline void prefetch_target(const Plane* plane, int tile, int col, int pixel, bint parts) noexcept nogil:
    """Fetch the output two shelves below. A cache line is several tiles wide, so each tile takes another row."""
    cdef int side = tile_side(pixel)
    prefetch(plane.target, (2 * side + (tile & (side - 1))) * plane.target_stride + col * (1 if parts else pixel))


cdef inline void prefetch_source(const Plane* plane, const char* footprint, int pixel) noexcept nogil:
    """Fetch the source of a later shelf. A rotation walks across rows, which no hardware prefetcher follows."""
    cdef int row
    for row in range(tile_side(pixel)):
        prefetch(footprint, plane.ahead + row * plane.source_stride)


cdef inline void make_tiles(
    Plane plane, const Shelf* shelf, const Picks* picks, TileKind kind, int pixel, int vectors, bint parts
) noexcept nogil:
    cdef int tile, col, touching = shelf.touching, rims = shelf.at_rim
    cdef const Picks* own
    cdef char* footprint
    cdef vi[4] table
    cdef vi made, fill = vi_splat(plane.fill)
    for tile in range(shelf.tiles):
        made, col = fill, int_lane(&shelf.col, tile)
        if plane.ahead:
            prefetch_target(&plane, tile, col, pixel, parts)
        if touching >> tile & 1:
            footprint, own = plane.source + int_lane(&shelf.offset, tile), picks + tile * picks_per_tile(kind, pixel)
            if plane.ahead:
                prefetch_source(&plane, footprint, pixel)
            load_footprint(footprint, plane.source_stride, pixel, vectors, table)
            if kind == BLENDED:
                made = blend_tile(table, vectors, own, rims >> tile & 1, plane.fill, pixel)
            else:
                made = pick(table, vectors, own.index, own, rims >> tile & 1, fill)
        store_tile(&plane, col, made, pixel, parts)


cdef inline void make_shelf(
    const Grid* grid, const Plane* plane, const Shelf* shelf, const Picks* picks, int pixel, bint parts
) noexcept nogil:
    """Make a shelf in one plane. Each call passes constants, so that it gets a loop of its own."""
    if grid.kind == BLENDED and grid.vectors == 3:
        make_tiles(plane[0], shelf, picks, BLENDED, pixel, 3, parts)
    elif grid.kind == BLENDED:
        make_tiles(plane[0], shelf, picks, BLENDED, pixel, 4, parts)
    elif grid.vectors == 3:
        make_tiles(plane[0], shelf, picks, COPIED, pixel, 3, parts)
    else:
        make_tiles(plane[0], shelf, picks, COPIED, pixel, 4, parts)

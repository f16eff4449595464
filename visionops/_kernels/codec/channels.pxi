# Writes a PNG's unfiltered row in the form that the caller wants.
#
# At most two steps change the pixels, each into a row of scratch: a palette's indices become colours or RGBA is laid
# over a background, and then colours may become grey. Last, each byte of a target pixel is picked from the result.
#
# The rows that are read are scratch with a vector to spare, so loops work on whole vectors. Only the target is exact.

cdef enum:
    BLOCK_OF_BYTES = 16  # within which a shuffle works
    WORD_BYTES = 4
    PALETTE_BYTES = 256 * WORD_BYTES
    PICK_OPAQUE = 255  # a pick that names no byte, and gives 255

cdef struct Picking:
    int source_bytes, target_bytes  # of a pixel
    uint8_t[WORD_BYTES] picks  # for each byte of a target pixel, which of the source pixel's it is
    bint is_a_copy
    int block_pixels  # that fit a block on both sides
    uint8_t[BLOCK_OF_BYTES] indices  # the picks of a block's pixels
    uint8_t[BLOCK_OF_BYTES] opaque

cdef struct RowWriting:
    int file_bytes  # of a pixel in the file
    const uint8_t* palette  # 256 words of R, G, B and a spare byte, or NULL
    const uint8_t* background  # one such word, or NULL
    bint makes_grey
    uint8_t* scratch  # a row of words
    Picking picking


cdef int plan_picking(Picking* picking, bytes picks, int source_bytes) except -1:
    cdef int target_bytes = <int>len(picks), pixel, k, place
    require(1 <= target_bytes <= WORD_BYTES, "the wrong number of channels")
    memset(picking, 0, sizeof(Picking))
    picking.source_bytes, picking.target_bytes = source_bytes, target_bytes
    picking.block_pixels = BLOCK_OF_BYTES // max(source_bytes, target_bytes)
    picking.is_a_copy = source_bytes == target_bytes
    for k in range(target_bytes):
        picking.picks[k] = picks[k]
        require(picking.picks[k] < source_bytes or picking.picks[k] == PICK_OPAQUE, "a pick outside the pixel")
        picking.is_a_copy &= picking.picks[k] == k
        for pixel in range(picking.block_pixels):
            place = pixel * target_bytes + k
            if picking.picks[k] == PICK_OPAQUE:
                picking.opaque[place] = OPAQUE
            else:
                picking.indices[place] = pixel * source_bytes + picking.picks[k]
    return 0


cdef void pick_bytes(const Picking* picking, const uint8_t* source, uint8_t* target, Py_ssize_t width) noexcept nogil:
    cdef vi indices = vi_load_block(picking.indices), opaque = vi_load_block(picking.opaque), pixels
    cdef Py_ssize_t source_step = picking.block_pixels * picking.source_bytes
    cdef Py_ssize_t target_step = picking.block_pixels * picking.target_bytes
    cdef uint8_t* end = target + width * picking.target_bytes
    cdef int k
    # A block may hold a few bytes past its last whole pixel. The next store writes over them.
    while end - target >= target_step + BLOCK_OF_BYTES:
        pixels = vi_shuffle_bytes(vb_load_halves(source, source + source_step), indices)
        vb_store_halves(target, target + target_step, vi_or(pixels, opaque))
        source += 2 * source_step
        target += 2 * target_step
    while target < end:
        for k in range(picking.target_bytes):
            target[k] = source[picking.indices[k]] | picking.opaque[k]
        source += picking.source_bytes
        target += picking.target_bytes


cdef void look_up_colours(
    const uint8_t* palette, const uint8_t* indices, uint8_t* target, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        memcpy(target + WORD_BYTES * x, palette + WORD_BYTES * indices[x], WORD_BYTES)


cdef inline vs mix_by_alpha(vs colour, vs ground, vs alpha) noexcept nogil:
    """(colour*alpha + ground*(255 - alpha)) / 255, rounded"""
    cdef vs total = vs_add(vs_mul(colour, alpha), vs_mul(ground, vs_sub(vs_splat(OPAQUE), alpha)))
    return vs_mul_high(vs_add(total, vs_splat(128)), vs_splat(257))


cdef void lay_over(const uint8_t* background, const uint8_t* rgba, uint8_t* target, Py_ssize_t width) noexcept nogil:
    cdef uint8_t[BLOCK_OF_BYTES] alpha_places = [3, 3, 3, 3, 7, 7, 7, 7, 11, 11, 11, 11, 15, 15, 15, 15]
    cdef vi zero = vi_splat(0), to_alphas = vi_load_block(alpha_places), pixels, alphas
    cdef vs ground = vs_zip_low_bytes(vi_splat(load_word(background)), zero), low, high
    cdef Py_ssize_t vector
    for vector in range(divide_up(width, LANES)):
        pixels = vi_load(rgba + vector * VECTOR_BYTES)
        alphas = vi_shuffle_bytes(pixels, to_alphas)
        low = mix_by_alpha(vs_zip_low_bytes(pixels, zero), ground, vs_zip_low_bytes(alphas, zero))
        high = mix_by_alpha(vs_zip_high_bytes(pixels, zero), ground, vs_zip_high_bytes(alphas, zero))
        vi_store(target + vector * VECTOR_BYTES, vs_to_bytes(low, high))


cdef void make_grey(const uint8_t* colours, int pixel_bytes, uint8_t* target, Py_ssize_t width) noexcept nogil:
    """Weigh R, G and B by 0.299, 0.587 and 0.114 in 15 bits, and round down, as libpng does for OpenCV."""
    cdef Py_ssize_t vector, x
    cdef vi pixels, total
    for vector in range(divide_up(width, LANES)):
        x = vector * LANES
        pixels = vi_load_triples(colours + 3 * x) if pixel_bytes == 3 else vi_load(colours + WORD_BYTES * x)
        total = vi_mul(vi_byte(pixels, 0), vi_splat(9797))
        total = vi_add(total, vi_mul(vi_byte(pixels, 1), vi_splat(19234)))
        total = vi_add(total, vi_mul(vi_byte(pixels, 2), vi_splat(3737)))
        vi_store_bytes(target + x, vi_shift_right(total, 15))


cdef int plan_row_writing(
    RowWriting* writing, int file_bytes, bytes picks, bytes palette, bytes background, bint makes_grey
) except -1:
    """Fill in all but the scratch. The palette and the background must outlive the writing."""
    cdef int colour_bytes = file_bytes if palette is None else WORD_BYTES
    require(palette is None or file_bytes == 1, "a palette without indices")
    require(background is None or file_bytes == WORD_BYTES, "a background without alpha")
    require(colour_bytes >= 3 or not makes_grey, "no colours to make grey")
    writing.file_bytes, writing.makes_grey = file_bytes, makes_grey
    writing.palette = <const uint8_t*>packed_data(palette, PALETTE_BYTES)
    writing.background = <const uint8_t*>packed_data(background, WORD_BYTES)
    return plan_picking(&writing.picking, picks, 1 if makes_grey else colour_bytes)


cdef void write_pixels(const RowWriting* writing, const uint8_t* row, uint8_t* target, Py_ssize_t width) noexcept nogil:
    cdef int pixel_bytes = writing.file_bytes
    if writing.palette != NULL:
        look_up_colours(writing.palette, row, writing.scratch, width)
        row, pixel_bytes = writing.scratch, WORD_BYTES
    elif writing.background != NULL:
        lay_over(writing.background, row, writing.scratch, width)
        row = writing.scratch
    if writing.makes_grey:
        make_grey(row, pixel_bytes, writing.scratch, width)
        row = writing.scratch
    if writing.picking.is_a_copy:
        memcpy(target, row, width * writing.picking.target_bytes)
    else:
        pick_bytes(&writing.picking, row, target, width)

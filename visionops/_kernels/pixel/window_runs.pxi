# The inner loops of a window. Each writes a run of pixels, whose source may be read backwards.

cdef inline vi reversed_blocks(vi words) noexcept nogil:
    cdef char* blocks[LANES]
    cdef int block
    for block in range(LANES // 4):
        blocks[4 * block] = <char*>&words + 16 * (LANES // 4 - 1 - block)
    return vf_bits(vf_load_blocks(blocks, 0))


cdef inline Py_ssize_t mirror_bytes(const char* last, char* output, Py_ssize_t count) noexcept nogil:
    """Copy bytes backwards from `last`, in whole vectors. Return how many that was."""
    cdef Py_ssize_t done = 0, size = sizeof(vi)
    cdef vi backwards = byte_pattern(0x0c0d0e0f, 0x08090a0b, 0x04050607, 0x00010203)
    while done + size <= count:
        vi_store(output + done, vi_shuffle_bytes(reversed_blocks(vi_load(last + 1 - size - done)), backwards))
        done += size
    return done


cdef inline vi run_pixels(const char* source, int size, bint is_mirrored, Py_ssize_t done) noexcept nogil:
    """Load the pixels that come after `done` of a run, one to a lane. Their size is 1, 3 or 4 bytes."""
    cdef const char* lowest = source + size * (1 - LANES - done if is_mirrored else done)
    cdef vi words = vi_load(lowest) if size == 4 else vi_load_triples(lowest) if size == 3 else vi_load_bytes(lowest)
    if not is_mirrored:
        return words
    return vi_shuffle_bytes(reversed_blocks(words), byte_pattern(0x0f0e0d0c, 0x0b0a0908, 0x07060504, 0x03020100))


cdef inline Py_ssize_t move_pixels(
    const char* source, int source_size, bint is_mirrored, char* output, const Image* target, Py_ssize_t count
) noexcept nogil:
    """Copy pixels of 3 or 4 bytes, in whole vectors, to such pixels or to planes. Return how many that was."""
    cdef Py_ssize_t done = 0, size = target.col_stride, plane = target.channel_stride, channels = target.channels, c
    cdef vi words
    while done + LANES <= count:
        words = run_pixels(source, source_size, is_mirrored, done)
        if size == 4:
            vi_store(output + 4 * done, words)
        elif size == 3:
            vi_store_triples(output + 3 * done, words)
        else:
            for c in range(channels):
                vi_store_bytes(output + c * plane + done, words)
                words = vi_shift_right(words, 8)
        done += LANES
    return done


cdef inline void look_up_floats(
    const uint8_t* source, Py_ssize_t step, uint32_t* output, Py_ssize_t output_step, Py_ssize_t count,
    const uint32_t* table,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        output[i * output_step] = table[source[i * step]]


# Look-ups are scalar. A table that scales and normalises is a formula, which vectors compute three times as quickly.

cdef struct Line:  # (level*gain + level*rest - mean) / deviation
    float gain, rest, mean, deviation


cdef inline vf on_line(vi levels, const Line* line) noexcept nogil:
    cdef vf x = vf_from_int(levels)
    cdef vf scaled = vf_fma(x, vf_splat(line.gain), vf_mul(x, vf_splat(line.rest)))
    return vf_div(vf_sub(scaled, vf_splat(line.mean)), vf_splat(line.deviation))


cdef bint gives_table(const Line* line, const uint32_t* table) noexcept nogil:
    """Tell whether a line has the table's bits at every level."""
    cdef vi levels = vf_truncate(vf_lane_numbers())
    cdef vm is_same = vm_splat(True)
    cdef int i
    for i in range(256 // LANES):
        is_same = vm_and(is_same, vi_equal(vf_bits(on_line(levels, line)), vi_load(table + i * LANES)))
        levels = vi_add(levels, vi_splat(LANES))
    return vm_all(is_same)


cdef inline void compute_pixels(
    const char* source, int size, int channels, bint is_mirrored, char* output, const Image* target, Py_ssize_t count,
    const Line* given, Py_ssize_t line_step,
) noexcept nogil:
    """Make floats of at least LANES pixels: as planes, or as whole pixels of three channels."""
    cdef Py_ssize_t done = 0, plane = target.channel_stride
    cdef bint to_planes = target.col_stride == 4
    cdef Line[4] lines  # a copy, which no store can change
    cdef vf[4] results
    cdef vi words
    cdef int c
    for c in range(channels):
        lines[c] = given[c * line_step]
    while done < count:
        done = min(done, count - LANES)
        words = run_pixels(source, size, is_mirrored, done)
        for c in range(channels):
            results[c] = on_line(vi_byte(words, c), lines + c)
        if channels != 3 or to_planes:
            for c in range(channels):
                vf_store(output + c * plane + 4 * done, results[c])
        else:
            vf_store_triples(output + 12 * done, results[0], results[1], results[2])
        done += LANES

# Moves between rows and columns, and from whole pixels to planes.

cdef inline void load_four_columns(char** rows, Py_ssize_t offset, vf* columns) noexcept nogil:
    """Load four floats of each of LANES rows, as four vectors with a row in each lane."""
    cdef vf[4] quads
    cdef int k
    for k in range(4):
        quads[k] = vf_load_blocks(rows + k, offset)
    vf_transpose_quads(quads)
    for k in range(4):
        columns[k] = quads[k]


cdef inline void store_four_columns(char** rows, Py_ssize_t offset, const vf* columns) noexcept nogil:
    cdef vf[4] quads
    cdef int k
    for k in range(4):
        quads[k] = columns[k]
    vf_transpose_quads(quads)
    for k in range(4):
        vf_store_blocks(rows + k, offset, quads[k])


cdef inline vf elements_at(const char* source, int itemsize) noexcept nogil:
    """Load LANES elements of uint8, uint16 or float32."""
    cdef int32_t[LANES] words
    cdef int lane
    if itemsize != 2:
        return floats_at(source, itemsize)
    for lane in range(LANES):  # compilers make one instruction of this
        words[lane] = (<const uint16_t*>source)[lane]
    return vf_from_int(vi_load(words))


cdef inline void widen_row(const char* row, Py_ssize_t count, int itemsize, float* floats) noexcept nogil:
    cdef Py_ssize_t i
    if itemsize == 4:
        memcpy(floats, row, 4 * count)
    elif count < LANES:
        for i in range(count):
            floats[i] = <uint8_t>row[i]
    else:
        for i in range(count // LANES):
            vf_store(floats + i * LANES, floats_at(row + i * LANES, 1))
        vf_store(floats + count - LANES, floats_at(row + count - LANES, 1))


cdef void split_row(const char* row, Py_ssize_t count, const Image* target, char* output) noexcept nogil:
    """Split `count` whole pixels into the target's planes. `output` is in the first."""
    cdef Py_ssize_t i = 0, c, stride = target.channel_stride, channels = target.channels
    cdef int itemsize = target.itemsize
    cdef vf[3] planes
    cdef vi words
    if channels != 3 or count < LANES or itemsize == 2:
        for i in range(count):
            for c in range(channels):
                memcpy(output + c * stride + i * itemsize, row + (i * channels + c) * itemsize, itemsize)
        return
    while i < count:
        i = min(i, count - LANES)  # the last vector overlaps the one before
        if itemsize == 1:
            words = vi_load_triples(row + 3 * i)
            for c in range(3):
                vi_store_bytes(output + c * stride + i, vi_shift_right(words, <int>(8 * c)))
        else:
            vf_load_triples(row + 12 * i, planes)
            for c in range(3):
                vf_store(output + c * stride + 4 * i, planes[c])
        i += LANES

# The two passes of a resize of bytes, exact for Pillow's 22-bit weights.
#
# A byte p is spread once into the 16-bit pair (p, 256*(p - 128)), and a weight k is split into (k & 255, k >> 8).
# Their dot product is k*p - 32768*(k >> 8), so a tap costs one multiplication, and a bias restores the rest.
# Both passes spread the bytes of words: down, the lanes hold adjacent words of a row, and across, they hold rows.
# `live` is how many bytes of a word count: 4, or 3 for padded pixels, whose last byte becomes 0.

cdef enum:
    WEIGHT_BITS = 22

cdef struct Weights:  # Taps as integers
    const int32_t* starts
    int32_t* table  # for each output, its bias and then `count` pairs
    Py_ssize_t count


cdef inline int32_t whole_weight(double weight, int bits) noexcept nogil:
    return <int32_t>(weight * (1 << bits) + (-0.5 if weight < 0 else 0.5))


cdef int weight_bits(Taps taps) except -1:
    """Choose the bits of a fixed-point weight. torch takes as many as leave its largest weight in 16."""
    cdef double largest = taps.largest_before, least = 0
    cdef Py_ssize_t i
    cdef int bits = 0
    for i in range(taps.outputs * taps.count):
        largest, least = max(largest, taps.weights[i]), min(least, taps.weights[i])
    require(largest < 1.99 and -least <= largest, "a weight is too large")
    while bits < WEIGHT_BITS and (taps.is_pillow or whole_weight(largest, bits + 1) < 1 << 15):
        bits += 1
    return bits


cdef Scratch quantise(Taps taps, Weights* weights):
    cdef int bits = weight_bits(taps)
    cdef Scratch memory = Scratch(taps.outputs * (taps.count + 1) * 4)
    cdef int32_t* entry = <int32_t*>memory.data
    cdef const double* weight = taps.weights
    cdef int32_t whole
    cdef uint32_t bias
    cdef Py_ssize_t _, t
    weights[0] = Weights(taps.starts, entry, taps.count)
    for _ in range(taps.outputs):
        bias = 1 << WEIGHT_BITS - 1
        for t in range(taps.count):
            whole = whole_weight(weight[t], bits) * (1 << WEIGHT_BITS - bits)
            entry[1 + t] = <int32_t>(<uint32_t>(whole & 255) | <uint32_t>(whole >> 8) << 16)
            bias += <uint32_t>(whole >> 8) << 15
        entry[0] = <int32_t>bias
        entry, weight = entry + taps.count + 1, weight + taps.count
    return memory


cdef inline void spread_bytes(vi words, vi* pairs, int live) noexcept nogil:
    """Give byte c of each word a word of its own, with its top bit flipped:  . c . .  ->  c 0 0 c^128"""
    cdef int32_t first
    cdef int c
    for c in range(live):
        first = 0x00ffff00 + 0x01000001 * c
        pairs[c] = vi_xor(vi_splat(-INT32_MAX - 1), vi_shuffle_bytes(
            words, byte_pattern(first, first + 0x04000004, first + 0x08000008, first + 0x0c00000c)))


cdef inline vi joined_sums(const vi* sums, int live) noexcept nogil:
    return joined_bytes(sums[0], sums[1], sums[2], sums[3] if live == 4 else vi_splat(0))


cdef inline void sum_taps(
    const vi* pairs, Py_ssize_t step, const int32_t* entry, Py_ssize_t taps, int channels, vi* sums
) noexcept nogil:
    cdef vi[4] totals
    cdef vs weight
    cdef Py_ssize_t t
    cdef int c
    for c in range(channels):
        totals[c] = vi_splat(entry[0])
    for t in range(taps):
        weight = vs_from_bits(vi_splat(entry[1 + t]))
        for c in range(channels):
            totals[c] = vi_settled(vi_add(totals[c], vs_dot_pairs(vs_from_bits(pairs[t * step + c]), weight)))
    for c in range(channels):
        sums[c] = vi_shift_right(totals[c], WEIGHT_BITS)


cdef inline void spread_row(const char* row, Py_ssize_t size, vi* pairs, Py_ssize_t step, int live) noexcept nogil:
    cdef Py_ssize_t done = 0
    while done + <Py_ssize_t>sizeof(vi) <= size:
        spread_bytes(vi_load(row + done), pairs, live)
        pairs, done = pairs + step, done + sizeof(vi)
    if done < size:
        spread_bytes(vi_load_some(row + done, size - done), pairs, live)


cdef inline void sum_row(
    const vi* pairs, const int32_t* entry, Py_ssize_t taps, char* row, Py_ssize_t size, int live
) noexcept nogil:
    cdef Py_ssize_t done = 0
    cdef vi[4] sums
    while done + <Py_ssize_t>sizeof(vi) <= size:
        sum_taps(pairs, live, entry, taps, live, sums)
        vi_store(row + done, joined_sums(sums, live))
        pairs, done = pairs + taps * live, done + sizeof(vi)
    if done < size:
        sum_taps(pairs, live, entry, taps, live, sums)
        vi_store_some(row + done, joined_sums(sums, live), size - done)


cdef inline void sum_row_unrolled(
    const vi* pairs, const int32_t* entry, int taps, char* row, Py_ssize_t size, int live
) noexcept nogil:
    cdef int32_t[8] own  # the row could overlap `entry`, for all that the compiler knows
    memcpy(own, entry, 4 * (taps + 1))
    sum_row(pairs, own, taps, row, size, live)


cdef inline void sum_down(
    const vi* pairs, const int32_t* entry, Py_ssize_t taps, char* row, Py_ssize_t size, int live
) noexcept nogil:
    """Sum one output row from the rows above and below.

    pairs holds all the taps of one vector of the row, then those of the next.
    """
    if taps == 2:
        sum_row_unrolled(pairs, entry, 2, row, size, live)
    elif taps == 3:
        sum_row_unrolled(pairs, entry, 3, row, size, live)
    elif taps == 4:
        sum_row_unrolled(pairs, entry, 4, row, size, live)
    elif taps == 5:
        sum_row_unrolled(pairs, entry, 5, row, size, live)
    elif taps == 6:
        sum_row_unrolled(pairs, entry, 6, row, size, live)
    else:
        sum_row(pairs, entry, taps, row, size, live)


cdef inline void sum_rows_in_place(
    const Image* source, Py_ssize_t top, Py_ssize_t left, const int32_t* entry, Py_ssize_t taps, char* row,
    Py_ssize_t size, vi* totals, int live,
) noexcept nogil:
    """Do as sum_down does, but straight from the source, whose rows are spread again for each output row."""
    cdef Py_ssize_t vectors = divide_up(size, sizeof(vi)), whole = size // sizeof(vi), t, i
    cdef const char* line
    cdef vi[4] pairs
    cdef vi tail = vi_splat(0)
    cdef vs weight
    cdef int c
    for i in range(vectors * live):
        totals[i] = vi_splat(entry[0])
    for t in range(taps):
        line, weight = row_address(source, top + t) + left, vs_from_bits(vi_splat(entry[1 + t]))
        if whole < vectors:
            tail = vi_load_some(line + whole * sizeof(vi), size - whole * sizeof(vi))
        for i in range(vectors):
            spread_bytes(vi_load(line + i * sizeof(vi)) if i < whole else tail, pairs, live)
            for c in range(live):
                totals[i * live + c] = vi_add(totals[i * live + c], vs_dot_pairs(vs_from_bits(pairs[c]), weight))
    for i in range(vectors):
        for c in range(live):
            pairs[c] = vi_shift_right(totals[i * live + c], WEIGHT_BITS)
        tail = joined_sums(pairs, live)
        if i < whole:
            vi_store(row + i * sizeof(vi), tail)
        else:
            vi_store_some(row + i * sizeof(vi), tail, size - i * sizeof(vi))


cdef inline void spread_block(char** rows, Py_ssize_t at, vi* pairs, int live) noexcept nogil:
    cdef vf[4] words
    cdef int k
    for k in range(4):
        words[k] = vf_load_blocks(rows + k, at)
    vf_transpose_quads(words)
    for k in range(4):
        spread_bytes(vf_bits(words[k]), pairs + k * live, live)


cdef inline void spread_columns(
    char** given, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t size, vi* pairs, int live
) noexcept nogil:
    """Spread bytes start to stop, or a few more, of LANES rows that are `size` long."""
    cdef char* rows[LANES]
    cdef char[LANES][16] tail
    cdef int lane
    memcpy(rows, given, sizeof(rows))
    while start < stop and start + 16 <= size:
        spread_block(rows, start, pairs, live)
        pairs, start = pairs + 4 * live, start + 16
    if start < stop:
        memset(tail, 0, sizeof(tail))
        for lane in range(LANES):
            rows[lane] = <char*>memcpy(tail[lane], rows[lane] + start, size - start)
        spread_block(rows, 0, pairs, live)


cdef inline void join_block(const vi* sums, char** rows, Py_ssize_t at, int live) noexcept nogil:
    cdef vf[4] words
    cdef int k
    for k in range(4):
        words[k] = vf_from_bits(joined_sums(sums + k * live, live))
    vf_transpose_quads(words)
    for k in range(4):
        vf_store_blocks(rows + k, at, words[k])


cdef inline void join_columns(const vi* sums, char** given, Py_ssize_t start, Py_ssize_t stop, int live) noexcept nogil:
    cdef char* rows[LANES]
    cdef char[LANES][16] tail
    cdef int lane
    memcpy(rows, given, sizeof(rows))
    while start + 16 <= stop:
        join_block(sums, rows, start, live)
        sums, start = sums + 4 * live, start + 16
    if start < stop:
        for lane in range(LANES):
            rows[lane] = tail[lane]
        join_block(sums, rows, 0, live)
        for lane in range(LANES):
            memcpy(given[lane] + start, tail[lane], stop - start)


cdef inline void sum_pixels(
    const vi* pairs, const Weights* weights, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t taps, Py_ssize_t channels,
    int at_once, vi* sums,
) noexcept nogil:
    cdef const int32_t* starts = weights.starts
    cdef const int32_t* entry = weights.table + first * (taps + 1)
    cdef Py_ssize_t i, c, origin = starts[first]
    for i in range(first, stop):
        for c in range(channels // at_once):
            sum_taps(pairs + (starts[i] - origin) * channels + c, channels, entry, taps, at_once, sums + c)
        entry, sums = entry + taps + 1, sums + channels


cdef inline void sum_pixels_unrolled(
    const vi* pairs, const Weights* weights, Py_ssize_t first, Py_ssize_t stop, int channels, vi* sums
) noexcept nogil:
    if weights.count == 2:
        sum_pixels(pairs, weights, first, stop, 2, channels, channels, sums)
    elif weights.count == 3:
        sum_pixels(pairs, weights, first, stop, 3, channels, channels, sums)
    elif weights.count == 4:
        sum_pixels(pairs, weights, first, stop, 4, channels, channels, sums)
    elif weights.count == 5:
        sum_pixels(pairs, weights, first, stop, 5, channels, channels, sums)
    elif weights.count == 6:
        sum_pixels(pairs, weights, first, stop, 6, channels, channels, sums)
    else:
        sum_pixels(pairs, weights, first, stop, weights.count, channels, channels, sums)


cdef void sum_across(
    const vi* pairs, const Weights* weights, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t channels, vi* sums
) noexcept nogil:
    """Sum outputs first to stop. pairs starts at the first tap of the first."""
    if channels == 3:
        sum_pixels_unrolled(pairs, weights, first, stop, 3, sums)
    elif channels == 1:
        sum_pixels_unrolled(pairs, weights, first, stop, 1, sums)
    elif channels == 4:
        sum_pixels(pairs, weights, first, stop, weights.count, 4, 4, sums)
    else:
        sum_pixels(pairs, weights, first, stop, weights.count, channels, 1, sums)

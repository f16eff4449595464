# A pass across for outputs of many taps. Each even pixel and the next make a 16-bit pair, which halves what is spread.
#
# A pair takes one multiplication if the weights fit 16 bits, as torch's do. Pillow's take two: k >> 8 and k & 255.

cdef struct Pairing:
    int32_t* starts  # of each output, in pairs
    int32_t* table  # for each output, `count` pairs of weights, each in `parts` parts
    Py_ssize_t count
    int parts, bits


cdef inline int32_t two_halves(int32_t low, int32_t high) noexcept nogil:
    return <int32_t>(<uint32_t>low & 0xffff | <uint32_t>high << 16)


cdef Scratch pair_up(Taps taps, int bits, Pairing* pairing):
    """Lay out the weights for pairs of pixels.

    An output that starts on an odd pixel, or has taps to spare, gets weights of 0.
    """
    cdef Py_ssize_t count = taps.count // 2 + 1, inputs = max(divide_up(taps.high - taps.low, 2), count), i, t, first
    cdef int parts = 2 if taps.is_pillow else 1
    cdef Scratch memory = Scratch(taps.outputs * (count * parts + 1) * 4 + 8 * count)
    cdef int32_t* wholes = <int32_t*>memory.data
    cdef int32_t* entry = wholes + 2 * count + taps.outputs
    pairing[0] = Pairing(wholes + 2 * count, entry, count, parts, bits)
    for i in range(taps.outputs):
        pairing.starts[i] = <int32_t>min(<Py_ssize_t>taps.starts[i] // 2, inputs - count)
        first = taps.starts[i] - 2 * pairing.starts[i]
        for t in range(2 * count):
            wholes[t] = whole_weight(taps.weights[i * taps.count + t - first],
                                     bits) if 0 <= t - first < taps.count else 0
        for t in range(count):
            if parts == 1:
                entry[t] = two_halves(wholes[2 * t], wholes[2 * t + 1])
            else:
                entry[2 * t] = two_halves(wholes[2 * t] & 255, wholes[2 * t + 1] & 255)
                entry[2 * t + 1] = two_halves(wholes[2 * t] >> 8, wholes[2 * t + 1] >> 8)
        entry += count * parts
    return memory


cdef inline void pair_block(char** rows, Py_ssize_t at, vi* pairs, int pixel, int channels) noexcept nogil:
    """Shuffle a block of pixels into pairs.

    The shuffle leaves two pairs in each word: one in its even bytes, and the next in its odd ones.

    1 byte:   p0 p1 p2 p3 ...                 ->  p0 p2 p1 p3 | p4 p6 p5 p7 ...
    3 bytes:  r0 g0 b0 r1 g1 b1 r2 ... b3     ->  r0 g0 r1 g1 | b0 r2 b1 r3 | g2 b2 g3 b3
    4 bytes:  the same, passing over each pixel's last byte
    """
    cdef vi order = (byte_pattern(0x03010200, 0x07050604, 0x0b090a08, 0x0f0d0e0c) if pixel == 1
                     else byte_pattern(0x04030100, 0x09050602, 0x0b0a0807, 0) if pixel == 3
                     else byte_pattern(0x05040100, 0x0c060802, 0x0e0d0a09, 0))
    cdef vf[4] words
    cdef int k
    for k in range(4):
        words[k] = vf_from_bits(vi_shuffle_bytes(vf_bits(vf_load_blocks(rows + k, at)), order))
    vf_transpose_quads(words)
    for k in range(4 if channels == 1 else 3):
        pairs[2 * k] = vi_and(vf_bits(words[k]), vi_splat(0x00ff00ff))
        pairs[2 * k + 1] = vs_bits(vs_shift_right(vs_from_bits(vf_bits(words[k])), 8))


cdef inline void pair_columns(
    char** given, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t size, vi* pairs, int pixel, int channels
) noexcept nogil:
    """Pair up bytes start to stop, or a few more, of LANES rows that are `size` long. Those past the end are 0."""
    cdef char* rows[LANES]
    cdef char[LANES][16] tail
    cdef int lane, step = 12 if pixel == 3 else 16, made = 8 if channels == 1 else 6
    memcpy(rows, given, sizeof(rows))
    while start < stop and start + 16 <= size:
        pair_block(rows, start, pairs, pixel, channels)
        for lane in range(LANES // 4):  # each row in turn, or they would all wait for memory at once
            prefetch(given[(start >> 4 & 3) + 4 * lane], start + 512)
        pairs, start = pairs + made, start + step
    while start < stop:
        memset(tail, 0, sizeof(tail))
        for lane in range(LANES):
            rows[lane] = tail[lane]
            if start < size:
                memcpy(tail[lane], given[lane] + start, size - start)
        pair_block(rows, 0, pairs, pixel, channels)
        pairs, start = pairs + made, start + step


cdef inline void sum_pairs_as(
    const vi* pairs, const Pairing* pairing, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t count, int parts,
    int channels, vi* sums,
) noexcept nogil:
    cdef const int32_t* starts = pairing.starts
    cdef const int32_t* entry = pairing.table + first * count * parts
    cdef int bits = WEIGHT_BITS if parts == 2 else pairing.bits, c, part
    cdef Py_ssize_t i, t, origin = starts[first]
    cdef const vi* inputs
    cdef vi[2][3] totals
    cdef vs[2] weights
    cdef vs pair
    for i in range(first, stop):
        inputs = pairs + (starts[i] - origin) * channels
        for c in range(channels):
            totals[0][c], totals[1][c] = vi_splat(1 << bits - 1), vi_splat(0)
        for t in range(count):
            for part in range(parts):
                weights[part] = vs_from_bits(vi_splat(entry[t * parts + part]))
            for c in range(channels):
                pair = vs_from_bits(vi_settled(inputs[t * channels + c]) if parts == 2 else inputs[t * channels + c])
                for part in range(parts):
                    totals[part][c] = vi_settled(vi_add(totals[part][c], vs_dot_pairs(pair, weights[part])))
        for c in range(channels):
            sums[c] = vi_shift_right(vi_add(totals[0][c], vi_shift_left(totals[1][c], 8)), bits)
        entry, sums = entry + count * parts, sums + channels


cdef inline void sum_pairs_unrolled(
    const vi* pairs, const Pairing* pairing, Py_ssize_t first, Py_ssize_t stop, int parts, int channels, vi* sums
) noexcept nogil:
    if pairing.count == 2 and parts == 1:
        sum_pairs_as(pairs, pairing, first, stop, 2, parts, channels, sums)
    elif pairing.count == 3 and parts == 1:
        sum_pairs_as(pairs, pairing, first, stop, 3, parts, channels, sums)
    elif pairing.count == 4:
        sum_pairs_as(pairs, pairing, first, stop, 4, parts, channels, sums)
    elif pairing.count == 5:
        sum_pairs_as(pairs, pairing, first, stop, 5, parts, channels, sums)
    else:
        sum_pairs_as(pairs, pairing, first, stop, pairing.count, parts, channels, sums)


cdef void sum_pairs(
    const vi* pairs, const Pairing* pairing, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t channels, vi* sums
) noexcept nogil:
    """Sum outputs first to stop, of 1 or 3 channels. pairs starts at the first pair of the first."""
    if channels == 3 and pairing.parts == 2:
        sum_pairs_unrolled(pairs, pairing, first, stop, 2, 3, sums)
    elif channels == 3:
        sum_pairs_unrolled(pairs, pairing, first, stop, 1, 3, sums)
    elif pairing.parts == 2:
        sum_pairs_unrolled(pairs, pairing, first, stop, 2, 1, sums)
    else:
        sum_pairs_unrolled(pairs, pairing, first, stop, 1, 1, sums)

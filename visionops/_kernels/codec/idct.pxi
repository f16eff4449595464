# The inverse cosine transform, with the integer arithmetic of libjpeg's "islow" method.
#
# A batch is 16 blocks that lie side by side in the image, and each block gets one 16-bit lane. So a vector holds the
# same coefficient of every block, the formulas read as if for a single block, and undoing the zigzag is only an index.
# The price is a transposition on the way in, and another on the way out.
#
# libjpeg-turbo's own back ends disagree on coefficients that no encoder would write, since they overflow in different
# places. They agree while no product with a quantiser passes 16 bits and no sample leaves -512 to 511. A batch reports
# whether that held.

cdef enum:
    BATCH_BLOCKS = 16
    BATCH_WIDTH = 8 * BATCH_BLOCKS
    COLUMN_SHIFT = 11  # the weights have 13 bits of fraction, and 2 are kept between the passes
    ROW_SHIFT = 18  # 13, those 2, and 3 since each pass scales by the root of 8
    MID_GREY = 128
    SAMPLE_RANGE = 512
    MAX_SAFE_STEP = 1 << (15 - MAX_AC_SIZE)  # neither way of coding gives an AC of more bits, whatever the file

cdef struct Quantiser:  # in zigzag order. Each number is there twice, since 32 bits are the quickest to broadcast.
    int16_t[COEFFICIENTS][2] step
    int16_t[COEFFICIENTS][2] lowest  # the extreme coefficients whose products with the step fit 16 bits
    int16_t[COEFFICIENTS][2] highest
    bint[8] may_overflow  # in each group of 8 coefficients. No AC can if its step is small.

cdef uint8_t[COEFFICIENTS] UNZIGZAG = [  # 8*row + column
    0, 1, 8, 16, 9, 2, 3, 10, 17, 24, 32, 25, 18, 11, 4, 5, 12, 19, 26, 33, 40, 48, 41, 34, 27, 20, 13, 6, 7, 14, 21,
    28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54,
    47, 55, 62, 63,
]


cdef void fill_quantiser(Quantiser* quantiser, const uint8_t* steps) noexcept nogil:
    cdef int k
    memset(quantiser.may_overflow, 0, sizeof(quantiser.may_overflow))
    for k in range(COEFFICIENTS):
        quantiser.may_overflow[k // 8] |= k == 0 or steps[k] > MAX_SAFE_STEP
        quantiser.step[k][0] = quantiser.step[k][1] = steps[k]
        quantiser.highest[k][0] = quantiser.highest[k][1] = <int16_t>(32767 // steps[k])
        quantiser.lowest[k][0] = quantiser.lowest[k][1] = -quantiser.highest[k][0]


cdef inline vs splat_twice(const int16_t* pair) noexcept nogil:
    return vs_from_bits(vi_splat(load_word(pair)))


cdef inline void riffle_shorts(vs* vectors) noexcept nogil:
    """Riffle eight vectors of int16, as riffle_bytes does bytes."""
    cdef vs[8] before
    cdef int i
    for i in range(8):
        before[i] = vectors[i]
    for i in range(4):
        vectors[2 * i] = vs_zip_low(before[i], before[i + 4])
        vectors[2 * i + 1] = vs_zip_high(before[i], before[i + 4])


cdef inline void load_batch(const int16_t** blocks, const Quantiser* quantiser, vs* coefficients) noexcept nogil:
    """coefficients[UNZIGZAG[k]] = block[k] * step[k], with the blocks in the lanes that store_samples wants:

        0 1 4 5 8 9 12 13 | 2 3 6 7 10 11 14 15

    A product that would overflow is clamped. It is then so large that a sample is sure to leave its range.
    """
    cdef vs[8] vectors
    cdef int group, i, k, block
    for group in range(8):
        for i in range(8):
            block = 4 * (i // 2) + i % 2
            vectors[i] = vs_from_bits(vb_load_halves(blocks[block] + 8 * group, blocks[block + 2] + 8 * group))
        for _ in range(3):
            riffle_shorts(vectors)
        if quantiser.may_overflow[group]:
            for i in range(8):
                k = 8 * group + i
                vectors[i] = vs_max(vectors[i], splat_twice(quantiser.lowest[k]))
                vectors[i] = vs_min(vectors[i], splat_twice(quantiser.highest[k]))
        for i in range(8):
            k = 8 * group + i
            coefficients[UNZIGZAG[k]] = vs_mul(vectors[i], splat_twice(quantiser.step[k]))


cdef inline vi weigh(bint is_high, vs a, int16_t a_weight, vs b, int16_t b_weight) noexcept nogil:
    """Compute a*a_weight + b*b_weight, for half of the lanes."""
    if is_high:
        return vs_weigh_high(a, a_weight, b, b_weight)
    return vs_weigh_low(a, a_weight, b, b_weight)


cdef inline void transform_half(bint is_high, const vs* x, int32_t bias, int shift, vi* y) noexcept nogil:
    """y[i] = (bias + the sum over k of x[k] * 8192 * c(k) * cos((2i + 1) k pi/16)) >> shift, for half of the lanes.

    c(0) is 1, and the others are the root of 2. The weights are rounded as libjpeg's factored form rounds them.
    Outputs i and 7 - i share their terms: those of even k with the same sign, and those of odd k with the opposite.
    """
    cdef vi sum_04 = vi_add(weigh(is_high, x[0], 8192, x[4], 8192), vi_splat(bias))
    cdef vi difference_04 = vi_add(weigh(is_high, x[0], 8192, x[4], -8192), vi_splat(bias))
    cdef vi outer_26 = weigh(is_high, x[2], 10703, x[6], 4433)
    cdef vi inner_26 = weigh(is_high, x[2], 4433, x[6], -10704)
    cdef vi[4] even
    cdef vi[4] odd
    cdef int i
    even[0] = vi_add(sum_04, outer_26)
    even[1] = vi_add(difference_04, inner_26)
    even[2] = vi_sub(difference_04, inner_26)
    even[3] = vi_sub(sum_04, outer_26)
    odd[0] = vi_add(weigh(is_high, x[1], 11363, x[3], 9633), weigh(is_high, x[5], 6437, x[7], 2260))
    odd[1] = vi_add(weigh(is_high, x[1], 9633, x[3], -2259), weigh(is_high, x[5], -11362, x[7], -6436))
    odd[2] = vi_add(weigh(is_high, x[1], 6437, x[3], -11362), weigh(is_high, x[5], 2261, x[7], 9633))
    odd[3] = vi_add(weigh(is_high, x[1], 2260, x[3], -6436), weigh(is_high, x[5], 9633, x[7], -11363))
    for i in range(4):
        y[i] = vi_shift_right(vi_add(even[i], odd[i]), shift)
        y[7 - i] = vi_shift_right(vi_sub(even[i], odd[i]), shift)


cdef inline void transform(vs* values, int shift, int32_t offset) noexcept nogil:
    """Transform eight values in place, round them to `shift` fewer bits, and add `offset`."""
    cdef int32_t bias = (offset << shift) + (1 << (shift - 1))
    cdef vi[8] low
    cdef vi[8] high
    cdef int i
    transform_half(False, values, bias, shift, low)
    transform_half(True, values, bias, shift, high)
    for i in range(8):
        values[i] = vs_narrow(low[i], high[i])


cdef inline void store_samples(uint8_t* target, const vs* samples) noexcept nogil:
    """target[8*block + x] = samples[x] of that block, saturated. With letters for x, and numbers for the blocks:

        a0 a1 a4 ... a13 b0 b1 b4 ... b13 | a2 a3 a6 ... b15          a0 b0 ... h0 a1 b1 ... h1 | a2 ... h2 a3 ... h3
        c0 c1 c4 ... c13 d0 d1 d4 ... d13 | c2 c3 c6 ... d15    ->    a4 b4 ... h4 a5 b5 ... h5 | a6 ... h6 a7 ... h7
        ...                                                           ...
    """
    cdef vi[4] vectors
    cdef int i
    for i in range(4):
        vectors[i] = vs_to_bytes(samples[2 * i], samples[2 * i + 1])
    for _ in range(3):
        riffle_bytes(vectors, 4)
    for i in range(4):
        vi_store(target + i * VECTOR_BYTES, vectors[i])


cdef bint transform_batch(
    const int16_t** blocks, const Quantiser* quantiser, uint8_t* target, Py_ssize_t row_stride
) noexcept nogil:
    """Write 8 rows of BATCH_WIDTH samples. Say whether they all stayed in the range on which libjpeg is consistent."""
    cdef vs[COEFFICIENTS] matrix
    cdef vs[8] line
    cdef vs least = vs_splat(MID_GREY), greatest = vs_splat(MID_GREY)
    cdef int row, column
    load_batch(blocks, quantiser, matrix)

    for column in range(8):
        for row in range(8):
            line[row] = matrix[8 * row + column]
        transform(line, COLUMN_SHIFT, 0)
        for row in range(8):
            matrix[8 * row + column] = line[row]

    for row in range(8):
        for column in range(8):
            line[column] = matrix[8 * row + column]
        transform(line, ROW_SHIFT, MID_GREY)
        for column in range(8):
            least = vs_min(least, line[column])
            greatest = vs_max(greatest, line[column])
        store_samples(target + row * row_stride, line)

    return is_within(least, greatest, MID_GREY - SAMPLE_RANGE, MID_GREY + SAMPLE_RANGE - 1)


cdef inline bint is_within(vs least, vs greatest, int16_t low, int16_t high) noexcept nogil:
    """Say whether low <= least and greatest <= high in every lane."""
    cdef vs lower = vs_min(least, vs_splat(low)), higher = vs_max(greatest, vs_splat(high))
    return vm_all(vm_and(vi_equal(vs_bits(lower), vs_bits(vs_splat(low))),
                         vi_equal(vs_bits(higher), vs_bits(vs_splat(high)))))

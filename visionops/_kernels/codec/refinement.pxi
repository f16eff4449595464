# Reads a scan that adds one more bit to each AC coefficient of a band. Such scans are most of a progressive file.
#
# A coefficient that is still zero may become 1 or -1 at this bit. A symbol says so, with a run that counts only zeros.
# Each coefficient that is nonzero already has a correction bit instead, which moves it away from zero. These bits
# follow the symbol whose run passes over them:
#
#     before    4   0  -2   0   0   6   0   0
#     bits     [run 2, +] 1 0  [end of band] 1      the run passes two zeros, and the 4 and the -2 on the way
#     after     5   0  -2   0   1   7   0   0
#
# So a symbol's length depends on the block, and a plain decoder walks the coefficients with a branch for each. Here
# the work is cut into three passes over a few dozen blocks, none of which looks at coefficients one by one:
#
# 1. Survey each block: for every n, how many nonzeros come before its n-th zero?
# 2. Read the symbols. One look-up in the survey gives the place of the new coefficient, and the number of correction
#    bits. Those are only collected, in a word for each block.
# 3. Apply the corrections with vectors. The k-th nonzero takes the k-th bit of the word.
#
# Coefficients outside the band count as zeros. So a block starts at the zero whose number is the band's first index.

cdef enum:
    SURVEY_BLOCKS = 64  # more would leave the nearest cache
    NO_RANK = 128
    MAX_QUICK_BITS = FRESH_BITS - SYMBOL_INDEX_BITS  # of a symbol and its corrections, so that the next index is left

cdef struct BlockSurvey:
    uint8_t[2 * COEFFICIENTS] nonzeros_before  # each zero. After the last zero it repeats the total, for END_OF_BAND.
    uint8_t[COEFFICIENTS] ranks  # the number of nonzeros before each nonzero. It is at least NO_RANK for a zero.
    uint64_t corrections  # the last is lowest, and what lies above the first means nothing
    uint64_t nonzero_count
    int16_t* block
    bint reaches_upper_half  # whether a coefficient from 32 on is among the nonzeros
    uint8_t[36] padding  # to a power of 2

cdef struct Survey:
    BlockSurvey[SURVEY_BLOCKS] blocks

# A survey is made 8 coefficients at a time, from these tables. The index has a bit for each that is nonzero, and each
# word holds 8 bytes, so that one addition serves them all.
cdef uint64_t[256] NONZEROS_BEFORE
cdef uint64_t[256] RANKS
cdef uint64_t[256] NONZERO_COUNTS  # the same in every byte


cdef void fill_survey_tables() noexcept:
    cdef uint64_t nonzeros
    cdef int pattern, i
    for pattern in range(256):
        nonzeros = NONZEROS_BEFORE[pattern] = RANKS[pattern] = 0
        for i in range(8):
            if pattern >> i & 1:
                RANKS[pattern] |= nonzeros << (8 * i)
                nonzeros += 1
            else:
                RANKS[pattern] |= <uint64_t>NO_RANK << (8 * i)
                NONZEROS_BEFORE[pattern] |= nonzeros << (8 * (i - nonzeros))
        NONZERO_COUNTS[pattern] = nonzeros * 0x0101010101010101ULL


fill_survey_tables()


cdef inline void survey_nonzeros(BlockSurvey* survey, uint64_t nonzeros, int reach) noexcept nogil:
    """Survey a block, given a bit for each nonzero. They all lie before `reach`, which is a constant."""
    cdef uint64_t counts = 0  # of the nonzeros so far, in every byte
    cdef uint64_t word
    cdef size_t pattern
    cdef int group, i
    for group in range(reach // 8):
        pattern = <uint8_t>(nonzeros >> (8 * group))
        word = NONZEROS_BEFORE[pattern] + counts  # the next group overwrites the bytes that have no zero
        memcpy(survey.nonzeros_before + (8 * group - <uint8_t>counts), &word, 8)
        word = RANKS[pattern] + counts
        memcpy(survey.ranks + 8 * group, &word, 8)
        counts += NONZERO_COUNTS[pattern]
    cdef size_t total = <uint8_t>counts
    for i in range((2 * COEFFICIENTS - reach) // VECTOR_BYTES):
        vi_store(survey.nonzeros_before + (reach - total) + i * VECTOR_BYTES, vb_splat(<uint8_t>total))
    survey.nonzero_count = total


cdef inline void survey_block(BlockSurvey* survey, int16_t* block, uint64_t band_mask) noexcept nogil:
    """Survey a block. Most have only zeros in their upper half, and take half the work."""
    cdef uint64_t nonzeros = band_mask & ~(zeros_among(block) | <uint64_t>zeros_among(block + 32) << 32)
    survey.block, survey.reaches_upper_half = block, nonzeros >> 32 != 0
    if survey.reaches_upper_half:
        survey_nonzeros(survey, nonzeros, 64)
    else:
        survey_nonzeros(survey, nonzeros, 32)


cdef inline void apply_corrections(const BlockSurvey* survey, int16_t bit, int start) noexcept nogil:
    """Move each of 32 coefficients whose correction is 1 away from zero by `bit`."""
    cdef uint64_t corrections = survey.corrections << (-survey.nonzero_count & 63)
    cdef int16_t* half = survey.block + start
    cdef uint8_t[32] picked
    cdef vs coefficients, away
    cdef int i
    vi_store(picked, vb_pick_bits(corrections, vi_load(survey.ranks + start)))
    for i in range(0, 32, 16):
        coefficients = vs_load(half + i)
        away = vs_min(vs_max(coefficients, vs_splat(-bit)), vs_splat(bit))  # since a nonzero is larger than `bit`
        vi_store(half + i, vs_bits(vs_add(coefficients, vs_mul(away, vs_load_bytes(picked + i)))))


cdef inline uint64_t appended(uint64_t word, uint64_t bits, uint64_t count) noexcept nogil:
    """Shift the top `count` of `bits` into a word from below. The count may be 0."""
    return word << count | bits >> 1 >> (63 - count)


cdef inline uint64_t appended_from(
    uint64_t word, const uint8_t* data, uint64_t position, uint64_t count
) noexcept nogil:
    """Do the same for up to 63 bits of a scan, which may be more than one load gives."""
    cdef uint64_t half = count // 2
    word = appended(word, bits_at(data, position), half)
    return appended(word, bits_at(data, position + half), count - half)


cdef inline BlockSurvey* pass_ended_blocks(Reader* reader, BlockSurvey* survey, BlockSurvey* stop) noexcept nogil:
    """Collect the corrections of the blocks that have nothing else, and give the survey of the block after them."""
    while reader.ended_blocks > 0 and survey < stop:
        survey.corrections = appended_from(0, reader.data, reader.position, survey.nonzero_count)
        reader.position += survey.nonzero_count
        reader.ended_blocks -= 1
        survey += 1
    return survey


cdef bint read_refinements(
    Reader* reader, const SymbolTable* table, const ScanHeader* band, BlockSurvey* surveys, Py_ssize_t count
) noexcept nogil:
    """Write the new coefficients of some blocks, and collect their corrections."""
    cdef BlockSurvey* stop = surveys + count
    cdef BlockSurvey* survey = pass_ended_blocks(reader, surveys, stop)
    cdef const uint8_t* data = reader.data
    cdef uint64_t position = reader.position, bits, ahead = bits_at(data, position)
    cdef uint64_t corrections = 0, correction_count
    cdef Py_ssize_t first = band.first, last = band.last, shift = band.shift
    cdef Py_ssize_t zeros = first, nonzeros = 0  # that lie behind us in the block
    cdef Py_ssize_t value, has_value, goes_on, nonzeros_before, index, written
    cdef Symbol symbol
    while survey < stop:
        bits = bits_at(data, position)
        if not look_up_symbol(table, ahead, bits, &symbol):
            return False
        position += symbol.bit_count
        ahead = bits << symbol.bit_count
        value = value_of(symbol, bits)
        has_value = mask_if_less(symbol.run, END_OF_BAND)

        zeros += symbol.run
        nonzeros_before = survey.nonzeros_before[zeros]
        correction_count = nonzeros_before - nonzeros
        if rarely(symbol.bit_count + correction_count > MAX_QUICK_BITS):
            corrections = appended_from(corrections, data, position, correction_count)
            ahead = bits_at(data, position + correction_count)
        else:
            corrections = appended(corrections, ahead, correction_count)
            ahead <<= correction_count
        position += correction_count
        survey.corrections = corrections

        index = zeros + nonzeros_before
        written = index & has_value
        if rarely(written > last):
            return False
        survey.block[written] = <int16_t>(value << shift)

        goes_on = mask_if_less(index, last)
        zeros = first + ((zeros + 1 - first) & goes_on)
        nonzeros = nonzeros_before & goes_on
        survey += 1 + goes_on

        if unlikely(value & ~has_value):
            reader.position, reader.ended_blocks = position, value
            survey = pass_ended_blocks(reader, survey, stop)
            position = reader.position
            ahead = bits_at(data, position)
    reader.position = position
    return True


cdef bint refine_acs(
    Reader* reader, const SymbolTable* table, const ScanHeader* band, int16_t* blocks, Py_ssize_t count, Survey* survey
) noexcept nogil:
    """Add a bit to a band's coefficients in up to SURVEY_BLOCKS blocks. Say whether the scan was sound."""
    cdef uint64_t band_mask = (~<uint64_t>0 >> (63 - band.last)) & (~<uint64_t>0 << band.first)
    cdef int16_t bit = <int16_t>(1 << band.shift)
    cdef Py_ssize_t i
    for i in range(count):
        survey_block(&survey.blocks[i], blocks + i * COEFFICIENTS, band_mask)
    if not read_refinements(reader, table, band, survey.blocks, count):
        return False
    for i in range(count):
        apply_corrections(&survey.blocks[i], bit, 0)
        if survey.blocks[i].reaches_upper_half:
            apply_corrections(&survey.blocks[i], bit, 32)
    return True

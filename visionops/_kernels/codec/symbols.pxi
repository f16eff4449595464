# Reads the symbols of a progressive scan, and with them three of the four kinds of scan.
#
# A symbol is a Huffman code that gives a `run` and a `size`, and then `size` bits of value, as in a baseline file (see
# tables.pxi). One thing is new. An AC symbol of size 0, with a run r of under 15, ends the block's band, and those of
# further blocks too: 2**r - 1 of them, plus the r bits that follow. Here that number is the symbol's value, and its run
# is END_OF_BAND, which is longer than any band.
#
# Whether a symbol ends its block is as good as random, so a branch would often be mispredicted. The loops over ACs
# therefore take one symbol a turn, whatever block it is in, and choose with masks of all ones or all zeros. An end of
# band writes its value like any other symbol, but to the block's DC, which is filled in afterwards.

cdef enum:
    SYMBOL_INDEX_BITS = 10
    END_OF_BAND = 63
    SIXTEEN_ZEROS = 0xF0  # a symbol that works as a run of 15 and a value of 0
    FRESH_BITS = 57  # that `bits_at` gives, at least

cdef enum ScanKind:
    FIRST_DCS
    REFINED_DCS
    FIRST_ACS
    REFINED_ACS

cdef struct Symbol:
    uint8_t bit_count  # of the code and the value. In a table, 0 means that the index is too short to tell.
    uint8_t run
    uint16_t excess  # those bits, less this, are the value modulo 2**16

cdef struct SymbolTable:
    Symbol[1 << SYMBOL_INDEX_BITS] symbols
    HuffmanCode code  # a copy, since the next scan may define another in the same slot
    int largest_size

cdef struct Reader:  # a scan's state within an interval
    const uint8_t* data
    uint64_t position, end  # in bits. A loop may pass the end, which its caller checks.
    Py_ssize_t ended_blocks  # that are yet to come, and whose band an earlier symbol has ended
    uint32_t[MAX_COMPONENTS] dcs  # each component's last, modulo 2**32

cdef struct Place:  # of a block in a scan's MCU
    int16_t* block  # in the first MCU of the row
    Py_ssize_t step  # in coefficients, to the next MCU's
    int component

cdef struct Places:
    int count
    Place[MAX_MCU_BLOCKS] each


cdef inline Symbol make_symbol(
    const SymbolTable* table, int symbol, int code, int code_bits, bint is_negative
) noexcept nogil:
    """Describe a symbol, whose value has this sign. Its bit_count is 0 if such a scan may not hold it."""
    cdef int run = symbol >> 4, size = symbol & 15
    if size > 0 and size > table.largest_size:
        return Symbol(0, 0, 0)
    if size == 0 and not table.code.is_dc and symbol != SIXTEEN_ZEROS:
        return Symbol(<uint8_t>(code_bits + run), END_OF_BAND, <uint16_t>((code << run) - ((1 << run) - 1)))
    cdef int excess = (code << size) + ((1 << size) - 1 if is_negative else 0)
    return Symbol(<uint8_t>(code_bits + size), <uint8_t>run, <uint16_t>excess)


cdef void fill_symbol_table(SymbolTable* table, const HuffmanCode* code, ScanKind kind, int shift) noexcept nogil:
    """Fill the entries of every symbol whose code and sign fit in the index."""
    cdef int length, rank, symbol, leading, sign_bits, sign, spare_bits, start, index
    cdef Symbol entry
    table.code = code[0]
    table.largest_size = MAX_DC_SIZE if kind == FIRST_DCS else MAX_AC_SIZE - shift
    if kind == REFINED_ACS:
        table.largest_size = min(table.largest_size, 1)
    memset(table.symbols, 0, sizeof(table.symbols))
    for length in range(1, SYMBOL_INDEX_BITS + 1):
        for rank in range(code.count[length]):
            symbol = code.symbols[code.first_symbol[length] + rank]
            leading = code.first_code[length] + rank
            sign_bits = 1 if symbol & 15 else 0
            spare_bits = SYMBOL_INDEX_BITS - length - sign_bits
            if spare_bits < 0:
                continue
            for sign in range(1 << sign_bits):
                entry = make_symbol(table, symbol, leading, length, is_negative=sign == 0)
                start = (leading << sign_bits | sign) << spare_bits
                for index in range(start, start + (1 << spare_bits)):
                    table.symbols[index] = entry


cdef Symbol rare_symbol(const SymbolTable* table, uint64_t bits) noexcept nogil:
    """Work out the symbol that starts `bits`. Its bit_count is 0 if there is no valid one."""
    cdef int length
    cdef int index = find_code(&table.code, bits, &length)
    if index == NO_CODE:
        return Symbol(0, 0, 0)
    cdef int symbol = table.code.symbols[index]
    return make_symbol(table, symbol, <int>(bits >> (64 - length)), length, (bits << length) >> 63 == 0)


cdef inline uint64_t bits_at(const uint8_t* data, uint64_t position) noexcept nogil:
    """Give the bits from a position on, from the top down."""
    return load_big_endian(data + (position >> 3)) << (position & 7)


cdef inline bint look_up_symbol(const SymbolTable* table, uint64_t ahead, uint64_t bits, Symbol* symbol) noexcept nogil:
    """Find the symbol that starts `bits`, and say whether there is one.

    `ahead` starts with the same index. It is what the last symbol left over, which is ready sooner than a new load.
    """
    symbol[0] = table.symbols[ahead >> (64 - SYMBOL_INDEX_BITS)]
    if rarely(symbol.bit_count == 0):
        symbol[0] = rare_symbol(table, bits)
        return symbol.bit_count != 0
    return True


cdef inline uint16_t value_of(Symbol symbol, uint64_t bits) noexcept nogil:
    return <uint16_t>((bits >> (-symbol.bit_count & 63)) - symbol.excess)


cdef inline Py_ssize_t mask_if_less(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Give all ones if a < b, and otherwise 0."""
    return <Py_ssize_t>(<int64_t>(a - b) >> 63)


cdef bint read_first_dcs(
    Reader* reader, const SymbolTable* tables, int shift, const Places* places, Span mcus
) noexcept nogil:
    """Write the DCs of some MCUs, which are coded as differences. There is a table for each component."""
    cdef uint64_t position = reader.position, bits, ahead = bits_at(reader.data, position)
    cdef uint32_t dc, bits_seen = 0  # in the DCs, moved up by DC_RANGE so that none should be negative
    cdef const Place* place
    cdef Symbol symbol
    cdef int mcu, i
    for mcu in range(mcus.start, mcus.stop):
        if position > reader.end:
            return False
        for i in range(places.count):
            place = &places.each[i]
            bits = bits_at(reader.data, position)
            if not look_up_symbol(&tables[place.component], ahead, bits, &symbol):
                return False
            position += symbol.bit_count
            ahead = bits << symbol.bit_count
            dc = reader.dcs[place.component] + <uint32_t><int16_t>value_of(symbol, bits)
            reader.dcs[place.component] = dc
            place.block[mcu * place.step] = <int16_t>(dc << shift)
            bits_seen |= dc + DC_RANGE
    reader.position = position
    return bits_seen < 2 * DC_RANGE


cdef bint refine_dcs(Reader* reader, int shift, const Places* places, Span mcus) noexcept nogil:
    """Add a bit to the DCs of some MCUs. The scan holds just those bits."""
    cdef uint64_t position = reader.position, bits
    cdef int mcu, i
    for mcu in range(mcus.start, mcus.stop):
        if position > reader.end:
            return False
        bits = bits_at(reader.data, position)
        for i in range(places.count):
            places.each[i].block[mcu * places.each[i].step] |= <int16_t>(bits >> 63 << shift)
            bits <<= 1
        position += places.count
    reader.position = position
    return True


cdef bint read_first_acs(
    Reader* reader, const SymbolTable* table, const ScanHeader* band, int16_t* blocks, Py_ssize_t count
) noexcept nogil:
    """Write the nonzero coefficients of a band in some blocks."""
    cdef const uint8_t* data = reader.data
    cdef uint64_t position = reader.position, bits, ahead = bits_at(data, position)
    cdef Py_ssize_t first = band.first, last = band.last, shift = band.shift
    cdef Py_ssize_t block = reader.ended_blocks, index = first  # of the next coefficient
    cdef Py_ssize_t value, has_value, goes_on, written
    cdef Symbol symbol
    while block < count:
        bits = bits_at(data, position)
        if not look_up_symbol(table, ahead, bits, &symbol):
            return False
        position += symbol.bit_count
        ahead = bits << symbol.bit_count
        value = value_of(symbol, bits)
        has_value = mask_if_less(symbol.run, END_OF_BAND)

        index += symbol.run
        written = index & has_value
        if rarely(written > last):
            return False
        blocks[block * COEFFICIENTS + written] = <int16_t>(value << shift)

        goes_on = mask_if_less(index, last)
        index = first + ((index + 1 - first) & goes_on)
        block += 1 + goes_on + (value & ~has_value)
    reader.position, reader.ended_blocks = position, block - count
    return True

# Look-up tables that turn the next 10 bits of a scan into one or two coefficients.
#
# A block is a DC symbol, and then AC symbols until its 64 coefficients are full. A symbol's Huffman code gives a `run`
# of zeros to skip and a `size`. Then come `size` bits of value. If the first of them, the sign bit, is 0, the value is
# negative: those bits less 2**size - 1. Two AC symbols have size 0: with run 15, sixteen zeros; with run 0, the end of
# the block. A DC value is the difference from the component's previous block.
#
# An entry says all that a step does (see `take` in streams.pxi), so that a step needs no branch:
#
#     | first code | first value | last code | sign | rest of the last value |
#     |<------------ these must fit in the index -->|
#     |<--------------------------- at most 18 bits ------------------------>|
#
# The last value need not fit in the index. The step reads all of these bits as one number and subtracts `excess`,
# modulo 2**16. That removes the bits before the value, which the index has fixed, and makes a negative value negative.
#
# Each component has three tables: DC then AC, two ACs, and one AC. `Tables.choices` says which to use at each
# coefficient of an MCU. The last of the three serves the end of a block, so that no pair crosses into the next.

cdef enum:
    INDEX_BITS = 10
    TABLE_ENTRIES = 1 << INDEX_BITS
    MAX_ENTRY_BITS = 18  # so that one refill serves three steps
    MAX_SYMBOL_BITS = 27  # the longest code, and the largest value
    MAX_FIRST_RUN = 3  # of a pair's first symbol
    LAST_PAIR_START = COEFFICIENTS - MAX_FIRST_RUN - 2  # from here, the first symbol cannot fill the block
    LAST_COEFFICIENT = BLOCK_BYTES - 2  # its offset, which is also a mask of every coefficient's offset
    DC_BIAS = 0x4000  # added to DC values, so that neither a zero nor an AC value can pass for one
    BURST_STEPS = 24  # between two checks of a stream. No step advances by more than a block.
    CHOICE_SCALE = 4  # the bytes of a pointer, over those of a coefficient

cdef enum:  # the kinds of table
    DC_THEN_AC
    TWO_ACS
    ONE_AC
    TABLE_KINDS

cdef struct Entry:
    uint8_t shift  # 64 less the number of bits used
    uint8_t first_advance  # bytes from the last coefficient written to the first symbol's
    uint8_t advance  # and to the last symbol's. It is 0 if the index is too short to tell.
    uint8_t end  # LAST_COEFFICIENT if the last symbol ends the block, else 0
    uint16_t first_value
    uint16_t excess

cdef struct LoneEntries:  # for each symbol of a code, however long
    HuffmanCode code
    Entry[MAX_SYMBOLS + 1][2] entries  # by the symbol's index, or NO_CODE, and by the bit that follows its code

cdef struct Table:
    Entry[TABLE_ENTRIES] entries
    const LoneEntries* first_symbols  # for when the index is too short to tell

cdef struct ComponentTables:
    LoneEntries dcs, acs
    Table[TABLE_KINDS] tables

cdef struct Tables:
    ComponentTables[MAX_COMPONENTS] components
    # For each coefficient, the entries of its table. The MCU is repeated as far as a burst can go.
    const Entry* choices[(MAX_MCU_BLOCKS + BURST_STEPS) * COEFFICIENTS]
    uint32_t period  # the bytes of coefficients after which `choices` repeats


# Bits that are no valid symbol cannot stop a stream, since one that guessed its start is bound to meet some. They skip
# a block's worth of coefficients instead. That leaves a DC at zero, which is noticed if the block is ever used.
cdef Entry INVALID = Entry(shift=63, first_advance=BLOCK_BYTES, advance=BLOCK_BYTES, end=0, first_value=0, excess=0)


cdef inline bint is_valid(int symbol, bint is_dc) noexcept nogil:
    if is_dc:
        return symbol <= MAX_DC_SIZE
    return 1 <= symbol & 15 <= MAX_AC_SIZE or symbol == 0x00 or symbol == 0xF0


cdef inline Entry lone_entry(int symbol, bint is_dc, int code, int code_bits, bint is_negative) noexcept nogil:
    """Make the entry for one valid symbol. The end of a block is written as one more zero."""
    cdef int run = symbol >> 4, size = symbol & 15
    cdef int excess = code << size
    cdef Entry entry
    if is_negative:
        excess += (1 << size) - 1
    if is_dc:
        excess -= DC_BIAS
    entry.shift = <uint8_t>(64 - code_bits - size)
    entry.first_advance = entry.advance = <uint8_t>(2 * (run + 1))
    entry.end = LAST_COEFFICIENT if symbol == 0 and not is_dc else 0
    entry.first_value = 0  # which the last value overwrites
    entry.excess = <uint16_t>excess
    return entry


cdef void fill_lone_entries(LoneEntries* lone, const HuffmanCode* code) noexcept nogil:
    cdef int length, rank, index, sign
    memcpy(&lone.code, code, sizeof(HuffmanCode))
    lone.entries[NO_CODE][0] = lone.entries[NO_CODE][1] = INVALID
    for length in range(1, MAX_CODE_BITS + 1):
        for rank in range(code.count[length]):
            index = code.first_symbol[length] + rank
            for sign in range(2):
                lone.entries[index][sign] = INVALID
                if is_valid(code.symbols[index], code.is_dc):
                    lone.entries[index][sign] = lone_entry(code.symbols[index], code.is_dc,
                                                           code.first_code[length] + rank, length, sign == 0)


cdef inline const Entry* rare_entry(const Entry* table, uint64_t bits) noexcept nogil:
    """Find the entry for the symbol that starts `bits`, where a table has none. About one step in 100 needs this."""
    cdef const LoneEntries* lone = (<const Table*>table).first_symbols
    cdef int length
    cdef int index = find_code(&lone.code, bits, &length)
    return &lone.entries[index][(bits << length) >> 63]


cdef void fill_lone_table(Entry* table, uint8_t* deciding_bits, const LoneEntries* lone) noexcept nogil:
    """Fill a table with one symbol to an entry, and note how many bits of each index decide its entry."""
    cdef const HuffmanCode* code = &lone.code
    cdef int length, rank, symbol, leading, sign_bits, sign, spare_bits, start, index
    cdef Entry entry
    memset(table, 0, TABLE_ENTRIES * sizeof(Entry))
    memset(deciding_bits, INDEX_BITS + 1, TABLE_ENTRIES)
    for length in range(1, INDEX_BITS + 1):
        for rank in range(code.count[length]):
            symbol = code.symbols[code.first_symbol[length] + rank]
            leading = code.first_code[length] + rank
            sign_bits = 1 if symbol & 15 else 0
            spare_bits = INDEX_BITS - length - sign_bits
            if spare_bits < 0 or length + (symbol & 15) > MAX_ENTRY_BITS or not is_valid(symbol, code.is_dc):
                continue
            for sign in range(1 << sign_bits):
                entry = lone.entries[code.first_symbol[length] + rank][sign]
                start = (leading << sign_bits | sign) << spare_bits
                for index in range(start, start + (1 << spare_bits)):
                    table[index] = entry
                    deciding_bits[index] = <uint8_t>(length + sign_bits)


cdef void add_second_symbols(Entry* table, const Entry* lone_acs, const uint8_t* deciding_bits) noexcept nogil:
    """Extend each entry of a table of lone symbols by the AC symbol that follows it, where both fit."""
    cdef int start = 0, first_bits, spare_bits, leading, rest, second_bits
    cdef Entry first
    cdef const Entry* second
    cdef Entry* pair
    while start < TABLE_ENTRIES:
        first = table[start]
        first_bits = 64 - first.shift
        spare_bits = INDEX_BITS - first_bits
        if spare_bits <= 0 or first.end or first.advance > 2 * (MAX_FIRST_RUN + 1):
            start += 1
            continue
        # These indices all start with the same code and value.
        leading = start >> spare_bits
        for rest in range(1 << spare_bits):
            second = &lone_acs[rest << first_bits]
            second_bits = 64 - second.shift
            if deciding_bits[rest << first_bits] <= spare_bits and first_bits + second_bits <= MAX_ENTRY_BITS:
                pair = &table[start + rest]
                pair.shift = <uint8_t>(second.shift - first_bits)
                pair.advance = first.advance + second.advance
                pair.end = second.end
                pair.first_value = <uint16_t>(leading - first.excess)
                pair.excess = <uint16_t>((leading << second_bits) + second.excess)
        start += 1 << spare_bits


cdef inline bint is_same_code(const HuffmanCode* a, const HuffmanCode* b) noexcept nogil:
    return memcmp(a, b, sizeof(HuffmanCode)) == 0


cdef inline bint have_codes(const ComponentTables* own, const HuffmanCode* dc, const HuffmanCode* ac) noexcept nogil:
    return is_same_code(&own.dcs.code, dc) and is_same_code(&own.acs.code, ac)


cdef void fill_component_tables(ComponentTables* own, const HuffmanCode* dc, const HuffmanCode* ac) noexcept nogil:
    cdef Table* tables = own.tables
    cdef Entry* dc_then_ac = tables[DC_THEN_AC].entries
    cdef Entry* two_acs = tables[TWO_ACS].entries
    cdef Entry* one_ac = tables[ONE_AC].entries
    cdef uint8_t[TABLE_ENTRIES] deciding_bits
    fill_lone_entries(&own.dcs, dc)
    fill_lone_entries(&own.acs, ac)
    fill_lone_table(dc_then_ac, deciding_bits, &own.dcs)
    fill_lone_table(one_ac, deciding_bits, &own.acs)  # last, since it is the ACs' deciding bits that matter
    memcpy(two_acs, one_ac, TABLE_ENTRIES * sizeof(Entry))
    add_second_symbols(dc_then_ac, one_ac, deciding_bits)
    add_second_symbols(two_acs, one_ac, deciding_bits)
    tables[DC_THEN_AC].first_symbols = &own.dcs
    tables[TWO_ACS].first_symbols = tables[ONE_AC].first_symbols = &own.acs


cdef void forget_codes(Tables* tables) noexcept nogil:
    """Make new memory ready for `fill_tables`."""
    cdef int i
    for i in range(MAX_COMPONENTS):
        memset(&tables.components[i].dcs.code, 0, sizeof(HuffmanCode))


cdef void fill_tables(Tables* tables, const Header* header) noexcept nogil:
    """Fill the tables for a file. Most files have the standard's codes, whose tables the last file will have left."""
    cdef Table* tables_of[MAX_COMPONENTS]
    cdef Table* own
    cdef const HuffmanCode* dc
    cdef const HuffmanCode* ac
    cdef const Entry** choices
    cdef int filled = 0, i, block
    for i in range(header.component_count):
        dc = &header.dc_codes[header.components[i].dc_slot]
        ac = &header.ac_codes[header.components[i].ac_slot]
        if i == 0 or not have_codes(&tables.components[filled - 1], dc, ac):
            if not have_codes(&tables.components[filled], dc, ac):
                fill_component_tables(&tables.components[filled], dc, ac)
            filled += 1
        tables_of[i] = tables.components[filled - 1].tables

    # If all blocks are coded alike, nothing corrects a stream's guess of its place in the MCU, and nothing needs to.
    tables.period = BLOCK_BYTES if filled == 1 else BLOCK_BYTES * header.mcu_blocks

    for block in range(MAX_MCU_BLOCKS + BURST_STEPS):
        own = tables_of[component_of_block(header, block % header.mcu_blocks)]
        choices = &tables.choices[block * COEFFICIENTS]
        for i in range(LAST_PAIR_START + 1):
            choices[i] = own[TWO_ACS].entries
        for i in range(LAST_PAIR_START + 1, COEFFICIENTS):
            choices[i] = own[ONE_AC].entries
        choices[0] = own[DC_THEN_AC].entries

# Turns bits into blocks of coefficients.
#
# A stream reads from some position in the scan, and writes into a buffer of its own. A block there is 64 int16 in
# zigzag order, zeroed beforehand and aligned to its size. So one pointer, to the last coefficient written, tells both
# the block and the place in it, and setting its low bits ends the block.
#
# Each step waits for the one before, whose length says where its bits start. That leaves the processor mostly idle, so
# up to four streams take their steps in turn. They do so in bursts, during which nothing is checked: before a burst,
# there must be room for the most that it could read and write. Single steps do whatever must stop at an exact place.
#
# A stream never fails. Damage shows as a block whose DC lacks DC_BIAS: an invalid symbol causes that on purpose, and a
# run past the end of a block skips or overwrites the next block's DC.

cdef enum:
    STREAMS = 4
    STEPS_PER_REFILL = 3  # a refill gives at least 56 bits
    BURST_BITS = BURST_STEPS * MAX_SYMBOL_BITS
    STREAM_BLOCKS = 2048  # a stream stops once it has written this many
    CLEARED_BLOCKS = 16  # at a time, shortly before they are written
    # A stream starts up to an MCU into its buffer, and may start a burst just before it would stop. It then finishes
    # its block, with a step that may overrun.
    BUFFER_BLOCKS = MAX_MCU_BLOCKS + STREAM_BLOCKS + BURST_STEPS + 2 + CLEARED_BLOCKS
    MAX_CHECKPOINTS = 64

# Four streams need more than the processor's registers. Left to choose, GCC puts what every step changes in memory.
cdef struct Anchors:  # what seldom changes, and is to stay in memory
    volatile uintptr_t source  # the address from which the bits were loaded
    volatile uintptr_t to_choice  # see `address_of_choice`

cdef struct Cursor:  # what a step changes. It is copied to a local variable, so that it can live in registers.
    # The next bits, from the top down. After them comes a single 1, the sentinel, which has moved up from the lowest
    # place by as many bits as have been used since the source.
    uint64_t bits
    uintptr_t last  # the address of the last coefficient written
    Anchors* anchors

cdef struct Checkpoint:  # a stream's state before a burst
    int64_t position
    uintptr_t last

cdef struct Stream:
    Cursor cursor
    Anchors anchors
    const Tables* tables
    const uint8_t* scan_data
    # BUFFER_BLOCKS, aligned to a block. It counts as the start of an MCU, and there is room for another before it.
    uintptr_t buffer
    uintptr_t first_block  # the first that is wanted
    uintptr_t cleared  # the end of the zeroed blocks
    int64_t stop  # no burst starts at or after this position
    int checkpoint_count
    Checkpoint[MAX_CHECKPOINTS] checkpoints


cdef inline void refill(Cursor* cursor) noexcept nogil:
    cdef uint64_t used = trailing_zeros(cursor.bits)
    cdef uintptr_t source = cursor.anchors.source + (used >> 3)
    cursor.anchors.source = source
    cursor.bits = (load_big_endian(<const void*>source) | 1) << (used & 7)


cdef inline uintptr_t address_of_choice(const Cursor* cursor) noexcept nogil:
    """Give the address in Tables.choices for the next coefficient. It moves along with `last`."""
    return cursor.anchors.to_choice + cursor.last * CHOICE_SCALE


cdef inline const Entry* chosen_table(const Cursor* cursor) noexcept nogil:
    return (<const Entry**>address_of_choice(cursor))[0]


cdef inline const Entry* look_up(const Cursor* cursor) noexcept nogil:
    return &chosen_table(cursor)[cursor.bits >> (64 - INDEX_BITS)]


cdef inline void take(Cursor* cursor, const Entry* entry) noexcept nogil:
    """Write an entry's one or two coefficients, and pass over its bits."""
    cdef unsigned int shift = entry.shift
    cdef uintptr_t first = cursor.last + entry.first_advance, last = cursor.last + entry.advance
    cdef uint16_t last_value = <uint16_t>((cursor.bits >> shift) - entry.excess)
    cursor.last = last | entry.end
    (<uint16_t*>first)[0] = entry.first_value
    (<uint16_t*>last)[0] = last_value
    cursor.bits <<= -shift & 63  # which is 64 - shift


cdef inline void take_or_work_out(Cursor* cursor, const Entry* entry) noexcept nogil:
    if rarely(entry.advance == 0):
        refill(cursor)
        take(cursor, rare_entry(chosen_table(cursor), cursor.bits))
        refill(cursor)
    else:
        take(cursor, entry)


cdef inline void step(Cursor* cursor) noexcept nogil:
    take_or_work_out(cursor, look_up(cursor))


cdef inline void single_step(Cursor* cursor, const Tables* tables) noexcept nogil:
    """Take a step outside a burst, after which the cursor is ready for any number more."""
    cdef const Entry* entry = look_up(cursor)  # enough bits are left, so it need not wait for the refill
    refill(cursor)
    take_or_work_out(cursor, entry)
    if address_of_choice(cursor) >= <uintptr_t>tables.choices + tables.period * CHOICE_SCALE:
        cursor.anchors.to_choice -= tables.period * CHOICE_SCALE


cdef inline int64_t position_of(const Cursor* cursor, const Stream* stream) noexcept nogil:
    """Count the bits of the scan that lie before the cursor."""
    return 8 * <int64_t>(cursor.anchors.source - <uintptr_t>stream.scan_data) + <int64_t>trailing_zeros(cursor.bits)


cdef inline uint32_t phase_of(const Stream* stream, uintptr_t last) noexcept nogil:
    """Say where in the MCU the coefficient after `last` lies, in bytes."""
    return <uint32_t>(last + 2 - stream.buffer) % stream.tables.period


cdef inline void rewind_choices(Stream* stream) noexcept nogil:
    """Point into the first MCU of Tables.choices, from which a whole burst stays within the array."""
    cdef uintptr_t last = stream.cursor.last
    stream.anchors.to_choice = <uintptr_t>stream.tables.choices + (phase_of(stream, last) - last) * CHOICE_SCALE


cdef inline bint has_room(const Cursor* cursor, const Stream* stream) noexcept nogil:
    return cursor.last < stream.buffer + (MAX_MCU_BLOCKS + STREAM_BLOCKS) * BLOCK_BYTES


cdef inline void clear_ahead(const Cursor* cursor, Stream* stream, int blocks) noexcept nogil:
    """See that the coefficients are zero for so many blocks' worth past the cursor."""
    cdef char* cleared
    cdef vi zeros
    cdef int i
    while stream.cleared <= cursor.last + blocks * BLOCK_BYTES:
        cleared, zeros = <char*>stream.cleared, vi_settled(vi_splat(0))  # or else it becomes a memset, slow to start
        for i in range(CLEARED_BLOCKS * BLOCK_BYTES // VECTOR_BYTES):
            vi_store(cleared + i * VECTOR_BYTES, zeros)
        stream.cleared += CLEARED_BLOCKS * BLOCK_BYTES


cdef void start_stream(Stream* stream, int64_t position, int place, int64_t stop) noexcept nogil:
    """Empty a stream, and have it read from `position` a block that has this place in its MCU."""
    stream.first_block = stream.cleared = stream.buffer + place * BLOCK_BYTES
    stream.stop = stop
    stream.checkpoint_count = 0
    stream.cursor.last = stream.first_block - 2
    stream.cursor.anchors = &stream.anchors
    stream.anchors.source = <uintptr_t>stream.scan_data + position // 8
    stream.cursor.bits = <uint64_t>1 << position % 8
    refill(&stream.cursor)
    rewind_choices(stream)


cdef inline void burst(Stream** streams, int count) noexcept nogil:
    """Take BURST_STEPS steps in each of 1 to 4 streams. `count` is a constant, so the conditions cost nothing."""
    cdef Cursor[STREAMS] cursors
    cdef Anchors[STREAMS] anchors  # on the stack, so that no register need point to them
    cdef int i
    for i in range(count):
        anchors[i] = streams[i].anchors
        cursors[i] = Cursor(streams[i].cursor.bits, streams[i].cursor.last, &anchors[i])
        refill(&cursors[i])
    for _ in range(BURST_STEPS // STEPS_PER_REFILL):
        step_each(cursors, count)
        step_each(cursors, count)
        step_each(cursors, count)
        for i in range(count):
            refill(&cursors[i])
    for i in range(count):
        streams[i].cursor.bits, streams[i].cursor.last = cursors[i].bits, cursors[i].last
        streams[i].anchors.source = anchors[i].source


cdef inline void step_each(Cursor* cursors, int count) noexcept nogil:
    """Take one step in each stream.

    This is written out, since a compiler would not unroll so long a loop, and the cursors would stay in memory.
    """
    step(&cursors[0])
    if count > 1:
        step(&cursors[1])
    if count > 2:
        step(&cursors[2])
    if count > 3:
        step(&cursors[3])


cdef inline bint prepare_burst(Stream* stream) noexcept nogil:
    """Note a checkpoint, and say whether the stream may go on."""
    cdef int64_t position = position_of(&stream.cursor, stream)
    rewind_choices(stream)
    if stream.checkpoint_count < MAX_CHECKPOINTS:
        stream.checkpoints[stream.checkpoint_count] = Checkpoint(position, stream.cursor.last)
        stream.checkpoint_count += 1
    if position >= stream.stop or not has_room(&stream.cursor, stream):
        return False
    clear_ahead(&stream.cursor, stream, BURST_STEPS)
    return True


cdef void run_streams(Stream* streams, int count) noexcept nogil:
    """Run bursts until each stream has reached its stop or filled its buffer."""
    cdef Stream* running[STREAMS]
    cdef int i, remaining
    for i in range(count):
        running[i] = &streams[i]
    while count > 0:
        remaining = 0
        for i in range(count):
            if prepare_burst(running[i]):
                running[remaining] = running[i]
                remaining += 1
        count = remaining
        if count == 4:
            burst(running, 4)
        elif count == 3:
            burst(running, 3)
        elif count == 2:
            burst(running, 2)
        elif count == 1:
            burst(running, 1)


cdef inline uintptr_t end_of_block(uintptr_t last) noexcept nogil:
    """Give the address after the block that holds this coefficient."""
    return (last | LAST_COEFFICIENT) + 2


cdef bint step_to_address(Stream* stream, uintptr_t end, int64_t last_position) noexcept nogil:
    """Fill the blocks up to `end`. Say whether they ended exactly there, and no later than `last_position`."""
    cdef const Tables* tables = stream.tables
    cdef Cursor cursor = stream.cursor
    cdef uintptr_t block_end
    while cursor.last + 2 < end and position_of(&cursor, stream) <= last_position:
        block_end = end_of_block(cursor.last + 2)
        clear_ahead(&cursor, stream, 2)
        while cursor.last + 2 < block_end:
            single_step(&cursor, tables)
    stream.cursor = cursor
    return cursor.last + 2 == end and position_of(&cursor, stream) <= last_position


cdef bint step_to_position(Stream* stream, int64_t position) noexcept nogil:
    """Go on to `position`, as far as the buffer allows. Say whether a step ended exactly there."""
    cdef const Tables* tables = stream.tables
    cdef Cursor cursor = stream.cursor
    while position_of(&cursor, stream) < position and has_room(&cursor, stream):
        clear_ahead(&cursor, stream, 1)
        single_step(&cursor, tables)
    stream.cursor = cursor
    return position_of(&cursor, stream) == position

# Shares a scan among the four streams, and passes their blocks on in order.
#
# With frequent restart markers that is easy: each interval starts at a known place, and gets a stream.
#
# Otherwise only the start of the bits is known. But Huffman codes resynchronise: a stream that starts at a wrong place
# decodes nonsense for a while, then happens to end a symbol where a true one ends, and soon ends a block where a true
# one ends. So the next stretch of bits, a window, is cut into four shares. The first stream starts from the truth, and
# the others guess that an MCU starts their share:
#
#     stream 0    =============|==>
#     stream 1                 ???=============|===>                  ? nonsense, which is dropped
#     stream 2                                 ????============|=>    = true blocks
#     stream 3                                                 ??==============>
#
# Then each stream in turn steps on into the next share, until it has the position and the phase that the next stream
# had at one of its checkpoints. Those two are a stream's whole state, so from there on the next stream did just what
# this one would do. Nothing rests on luck but speed: if the two never meet, the window ends there.

cdef enum:
    SHARE_BLOCKS = 384  # what a share should hold. Fewer waste time on meeting, and more leave the cache.
    MIN_SHARE_BITS = 1024
    MAX_SHORT_INTERVAL = 1024  # blocks. A longer interval is decoded in windows.
    # An interval's last byte is filled out with bits that are no symbols, so bursts must end before it.
    TAIL_BITS = BURST_BITS + 8

cdef struct Interval:
    int64_t position, end  # of the bits that are left
    int64_t blocks_done, block_count
    uint32_t[MAX_COMPONENTS] dcs  # each component's last, modulo 2**32
    int place  # in its MCU, of the next block
    int16_t* waiting  # the blocks of that MCU that are done. A short interval never has any.


cdef Interval interval_of(const Header* header, const Scan* scan, Py_ssize_t index) noexcept nogil:
    cdef int64_t mcus = <int64_t>header.mcus_across * header.mcus_down
    if header.restart_mcus:
        mcus = min(header.restart_mcus, mcus - index * header.restart_mcus)
    cdef Interval interval
    interval.position, interval.end = 8 * <int64_t>scan.bounds[index], 8 * <int64_t>scan.bounds[index + 1]
    interval.blocks_done, interval.block_count = 0, mcus * header.mcu_blocks
    interval.dcs[:] = [0, 0, 0]
    interval.place, interval.waiting = 0, NULL
    return interval


cdef inline uint32_t sum_dc(int16_t* block, uint32_t* dc) noexcept nogil:
    """Turn the difference that a block holds into its DC. The result is under 2 * DC_RANGE if both are sound."""
    cdef uint32_t difference = <uint32_t>(block[0] - DC_BIAS)
    dc[0] += difference
    block[0] = <int16_t>dc[0]
    return (difference + DC_RANGE) | (dc[0] + DC_RANGE)


cdef bint sum_dcs(const Header* header, Interval* interval, int16_t* block, int mcu_count) noexcept nogil:
    """Complete the DCs of the next MCUs. Say whether they are sound, and so are the blocks before them."""
    cdef int luma_blocks = header.luma_across * header.luma_down
    cdef bint has_chroma = header.component_count == 3
    cdef uint32_t luma = interval.dcs[0], cb = interval.dcs[1], cr = interval.dcs[2], bits_seen = 0
    for _ in range(mcu_count):
        for _ in range(luma_blocks):
            bits_seen |= sum_dc(block, &luma)
            block += COEFFICIENTS
        if has_chroma:
            bits_seen |= sum_dc(block, &cb) | sum_dc(block + COEFFICIENTS, &cr)
            block += 2 * COEFFICIENTS
    interval.dcs[:] = [luma, cb, cr]
    return bits_seen < 2 * DC_RANGE


cdef bint pass_on(int16_t* blocks, int count, Interval* interval, Assembly* assembly) noexcept nogil:
    """Give the assembly the MCUs that a stream's blocks complete, and keep the rest. Say whether all was well."""
    cdef int mcu_blocks = assembly.header.mcu_blocks
    if interval.place:
        blocks -= interval.place * COEFFICIENTS
        count += interval.place
        memcpy(blocks, interval.waiting, interval.place * BLOCK_BYTES)
    cdef int mcu_count = count // mcu_blocks
    cdef const int16_t* rest = blocks + mcu_count * mcu_blocks * COEFFICIENTS
    interval.place = count % mcu_blocks
    if interval.place:
        memcpy(interval.waiting, rest, interval.place * BLOCK_BYTES)
        if not -DC_RANGE <= rest[0] - DC_BIAS < DC_RANGE:  # it shows damage to the last MCU, which may end a region
            return False
    return sum_dcs(assembly.header, interval, blocks, mcu_count) and place_mcus(assembly, blocks, mcu_count)


cdef bint hand_over(Stream* stream, uintptr_t end, Interval* interval, Assembly* assembly) noexcept nogil:
    """Finish a true stream's blocks up to the address `end`, and pass them on. Say whether all was well."""
    cdef int count = <int>((end - stream.first_block) // BLOCK_BYTES)
    if not step_to_address(stream, end, interval.end):
        return False
    interval.position = position_of(&stream.cursor, stream)
    interval.blocks_done += count
    if interval.blocks_done > interval.block_count:
        return False
    if interval.blocks_done == interval.block_count and interval.end - interval.position >= 8:
        return False  # whole bytes are left over
    return pass_on(<int16_t*>stream.first_block, count, interval, assembly)


cdef bint meet(Stream* stream, Stream* following) noexcept nogil:
    """Step a true stream on until it is in a state that the next one was in. Say whether that happened.

    If so, the block at which they met is this stream's to finish, and the next one is true from the block after it.
    """
    cdef const Checkpoint* checkpoint
    cdef int i
    for i in range(following.checkpoint_count):
        checkpoint = &following.checkpoints[i]
        if not step_to_position(stream, checkpoint.position):
            continue
        if phase_of(stream, stream.cursor.last) == phase_of(following, checkpoint.last):
            following.first_block = end_of_block(checkpoint.last)
            return True
    return False


cdef bint decode_window(Stream* streams, int64_t share, Interval* interval, Assembly* assembly) noexcept nogil:
    """Decode at least one more block of an interval, and about four shares of its bits if the streams meet."""
    cdef int64_t start = interval.position
    cdef bint have_met
    cdef int i
    start_stream(&streams[0], start, interval.place, start + share)
    for i in range(1, STREAMS):
        start_stream(&streams[i], start + i * share, 0, start + (i + 1) * share)
    run_streams(streams, STREAMS)
    for i in range(STREAMS):
        have_met = i + 1 < STREAMS and meet(&streams[i], &streams[i + 1])
        if not hand_over(&streams[i], end_of_block(streams[i].cursor.last), interval, assembly):
            return False
        if not have_met:
            break
    return True


cdef bint decode_tail(Stream* stream, Interval* interval, Assembly* assembly) noexcept nogil:
    """Decode the last blocks of an interval by single steps, or as many of them as the buffer holds."""
    cdef int64_t count = min(interval.block_count - interval.blocks_done, <int64_t>STREAM_BLOCKS)
    start_stream(stream, interval.position, interval.place, interval.position)
    return hand_over(stream, stream.first_block + count * BLOCK_BYTES, interval, assembly)


cdef int64_t choose_share(const Interval* interval, int64_t blocks_wanted, double bits_per_block) noexcept nogil:
    """Choose how many bits each stream gets in the next window. It is under MIN_SHARE_BITS only for the tail."""
    cdef int64_t blocks = SHARE_BLOCKS
    cdef int64_t largest = (interval.end - TAIL_BITS - interval.position) // STREAMS
    if blocks_wanted < STREAMS * SHARE_BLOCKS * 3 // 2:  # one large window is better than a small one after this
        blocks = blocks_wanted // STREAMS + 1
    cdef int64_t share = max(<int64_t>(blocks * bits_per_block), <int64_t>MIN_SHARE_BITS)
    return largest if largest < share + share // 4 else share


cdef bint decode_long_interval(Stream* streams, Interval interval, Assembly* assembly) noexcept nogil:
    cdef double bits_per_block = <double>(interval.end - interval.position) / interval.block_count
    cdef int16_t[MAX_MCU_BLOCKS * COEFFICIENTS] waiting
    cdef Interval before
    cdef int64_t share
    interval.waiting = waiting
    while interval.blocks_done < interval.block_count and assembly.blocks_wanted > 0:
        before = interval
        share = choose_share(&interval, assembly.blocks_wanted, bits_per_block)
        if share < MIN_SHARE_BITS:
            if not decode_tail(&streams[0], &interval, assembly):
                return False
        elif not decode_window(streams, share, &interval, assembly):
            return False
        # What comes next is most like what came last.
        bits_per_block = <double>(interval.position - before.position) / (interval.blocks_done - before.blocks_done)
    return True


cdef bint decode_short_intervals(Stream* streams, Interval* intervals, int count, Assembly* assembly) noexcept nogil:
    """Decode up to four intervals side by side."""
    cdef uintptr_t end
    cdef int i
    for i in range(count):
        start_stream(&streams[i], intervals[i].position, 0, intervals[i].end - TAIL_BITS)
    run_streams(streams, count)
    for i in range(count):
        end = streams[i].first_block + intervals[i].block_count * BLOCK_BYTES
        if not hand_over(&streams[i], end, &intervals[i], assembly):
            return False
    return True


cdef bint decode_baseline(const Header* header, const Scan* scan, Stream* streams, Assembly* assembly) noexcept nogil:
    """Decode blocks until the assembly has all that it wants. Say whether they were sound."""
    cdef bint are_short = scan.interval_count > 1 and header.restart_mcus * header.mcu_blocks <= MAX_SHORT_INTERVAL
    cdef Interval[STREAMS] intervals
    cdef Py_ssize_t index = 0
    cdef int count, i
    cdef bint is_sound = True
    while is_sound and assembly.blocks_wanted > 0:
        if are_short:
            count = <int>min(scan.interval_count - index, <Py_ssize_t>STREAMS)
            for i in range(count):
                intervals[i] = interval_of(header, scan, index + i)
            is_sound = decode_short_intervals(streams, intervals, count, assembly)
            index += count
        else:
            is_sound = decode_long_interval(streams, interval_of(header, scan, index), assembly)
            index += 1
    return is_sound

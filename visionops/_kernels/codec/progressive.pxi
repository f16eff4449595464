# Runs the scans of a progressive file side by side, so that no more than one row of MCUs is ever held.
#
# Each scan covers the whole image, so a decoder that follows the file must keep every coefficient until the last scan,
# and passes through all that memory once for each. But the file is all here, and each scan has a reader of its own.
# So every scan in turn reads its part of a few blocks, which are then complete while they are still in the cache:
#
#                  row 0           row 1           row 2
#     scan 1    |==== 1 ====|====== 4 ======|=== 7 ===|          The file runs along the lines,
#     scan 2    |== 2 ==|=== 5 ===|== 8 ==|                      and we go by the numbers.
#     scan 3    |====== 3 ======|======= 6 =======|==== 9 ====|
#
# Only the order among scans of the same coefficient matters. So a row's DCs can come last, and until then their slots
# take what the loops over ACs throw away. A region stops all the scans at its last row, and luma alone skips the
# chroma's ACs.

cdef struct BlockRow:  # a row of MCUs has one or two of luma, and then one each of Cb and Cr
    int16_t* blocks
    int component
    int across, down  # the component's blocks in an MCU
    int top  # which of those `down` this is


cdef inline Py_ssize_t bytes_of_mcu_row(const Header* header) noexcept nogil:
    """Count the scratch for a row of MCUs."""
    return <Py_ssize_t>header.mcus_across * header.mcu_blocks * BLOCK_BYTES


cdef int share_out_blocks(const Header* header, int16_t* blocks, BlockRow* rows) noexcept nogil:
    """Describe the rows of blocks, in the order of the assembly's queues, and count them."""
    cdef int count = 0, component, across, down, top
    for component in range(header.component_count):
        across = header.luma_across if component == 0 else 1
        down = header.luma_down if component == 0 else 1
        for top in range(down):
            rows[count] = BlockRow(blocks, component, across, down, top)
            blocks += header.mcus_across * across * COEFFICIENTS
            count += 1
    return count


cdef void start_interval(ProgressiveScan* scan, Py_ssize_t interval) noexcept nogil:
    scan.interval = interval
    scan.mcus_left = min(scan.interval_mcus, scan.mcu_count - interval * scan.interval_mcus)
    memset(&scan.reader, 0, sizeof(Reader))
    scan.reader.data = scan.copy.data
    scan.reader.position = 8 * <uint64_t>scan.copy.bounds[interval]
    scan.reader.end = 8 * <uint64_t>scan.copy.bounds[interval + 1]


cdef bint read_within_interval(
    const Script* script, ProgressiveScan* scan, const Places* places, Span mcus, Survey* survey
) noexcept nogil:
    if scan.kind == FIRST_DCS:
        return read_first_dcs(&scan.reader, script.dc_tables, scan.header.shift, places, mcus)
    if scan.kind == REFINED_DCS:
        return refine_dcs(&scan.reader, scan.header.shift, places, mcus)
    cdef int16_t* blocks = places.each[0].block + mcus.start * COEFFICIENTS
    if scan.kind == FIRST_ACS:
        return read_first_acs(&scan.reader, &scan.table, &scan.header, blocks, mcus.stop - mcus.start)
    return refine_acs(&scan.reader, &scan.table, &scan.header, blocks, mcus.stop - mcus.start, survey)


cdef bint read_mcus(
    const Script* script, ProgressiveScan* scan, const Places* places, Span mcus, Survey* survey
) noexcept nogil:
    """Read a scan's next MCUs, which are these of the row, across any restarts. Say whether they were sound."""
    cdef const Reader* reader = &scan.reader
    cdef int count
    while mcus.start < mcus.stop:
        count = <int>min(<int64_t>(mcus.stop - mcus.start), scan.mcus_left)
        if not read_within_interval(script, scan, places, Span(mcus.start, mcus.start + count), survey):
            return False
        if reader.position > reader.end:
            return False
        mcus.start += count
        scan.mcus_left -= count
        if scan.mcus_left == 0:
            if reader.ended_blocks or reader.end - reader.position >= 8:
                return False  # blocks or whole bytes are left over
            if scan.interval + 1 < scan.copy.interval_count:
                start_interval(scan, scan.interval + 1)
    return True


cdef inline bint holds(const ProgressiveScan* scan, int component) noexcept nogil:
    cdef int i
    for i in range(scan.header.component_count):
        if scan.header.components[i] == component:
            return True
    return False


cdef inline int count_own_blocks(const Header* header, const BlockRow* row, int mcu_row) noexcept nogil:
    """Count the blocks of a row that a scan of its component alone has."""
    if mcu_row * row.down + row.top >= blocks_down(header, row.component):
        return 0
    return blocks_across(header, row.component)


cdef inline void place_alone(Places* places, const BlockRow* row) noexcept nogil:
    places.count = 1
    places.each[0] = Place(row.blocks, COEFFICIENTS, row.component)


cdef bint read_acs(Script* script, const BlockRow* row, int mcu_row, Survey* survey) noexcept nogil:
    """Empty a row of blocks, and run all of its AC scans over a few blocks at a time."""
    cdef int count = count_own_blocks(&script.header, row, mcu_row), i
    cdef Span blocks = Span(0, 0)
    cdef ProgressiveScan* scan
    cdef Places places
    place_alone(&places, row)
    memset(row.blocks, 0, script.header.mcus_across * row.across * BLOCK_BYTES)
    while blocks.stop < count:
        blocks = Span(blocks.stop, min(blocks.stop + SURVEY_BLOCKS, count))
        for i in range(script.scan_count):
            scan = &script.scans[i]
            if scan.header.first > 0 and holds(scan, row.component):
                if not read_mcus(script, scan, &places, blocks, survey):
                    return False
    return True


cdef bint read_dcs(
    const Script* script, ProgressiveScan* scan, const BlockRow* rows, int row_count, int mcu_row
) noexcept nogil:
    """Run a DC scan over a row of MCUs. With one component it goes by rows of blocks, and otherwise by MCUs."""
    cdef const BlockRow* row
    cdef Places places
    cdef int r, i
    places.count = 0
    for r in range(row_count):
        row = &rows[r]
        if not holds(scan, row.component):
            continue
        if scan.header.component_count == 1:
            place_alone(&places, row)
            if not read_mcus(script, scan, &places, Span(0, count_own_blocks(&script.header, row, mcu_row)), NULL):
                return False
            continue
        for i in range(row.across):
            places.each[places.count] = Place(row.blocks + i * COEFFICIENTS, row.across * COEFFICIENTS, row.component)
            places.count += 1
    if scan.header.component_count == 1:
        return True
    return read_mcus(script, scan, &places, Span(0, script.header.mcus_across), NULL)


cdef bint decode_progressive(Script* script, int16_t* blocks, Survey* survey, Assembly* assembly) noexcept nogil:
    """Decode rows of MCUs until the assembly has all that it wants. Say whether they were sound."""
    cdef BlockRow[MAX_QUEUES] rows
    cdef const int16_t* finished[MAX_QUEUES]
    cdef int row_count = share_out_blocks(&script.header, blocks, rows), mcu_row, i
    memset(blocks, 0, bytes_of_mcu_row(&script.header))
    for i in range(row_count):
        finished[i] = rows[i].blocks
    for i in range(script.scan_count):
        start_interval(&script.scans[i], 0)

    for mcu_row in range(assembly.mcu_rows.stop):
        for i in range(assembly.queue_count):
            if not read_acs(script, &rows[i], mcu_row, survey):
                return False
        for i in range(script.scan_count):
            if script.scans[i].header.first == 0 and not read_dcs(script, &script.scans[i], rows, row_count, mcu_row):
                return False
        if not place_mcu_row(assembly, finished):
            return False
    return True

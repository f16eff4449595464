# Finds the scans of a progressive file, copies them, and checks that they fit together.
#
# A scan holds either the DCs of some components, or a band of one component's ACs. The first scan of a coefficient may
# leave out its lowest bits, and each later one then adds one bit. The encoder chooses the script. This is libjpeg's for
# grey:
#
#     scan          1     2     3      4      5     6
#     band          0    1-5   6-63   1-63    0    1-63
#     bits left     1     2     2      1      0     0
#
# A script need not reach the last bit. But if the lowest frequencies lack bits, libjpeg guesses them from the blocks
# around, and such a file is left to it.

cdef enum:
    MAX_SCANS = 256  # encoders write about 10. Each may take time for every block, however short it is.
    MAX_SHIFT = 13
    SMOOTHED_COEFFICIENTS = 10  # the first in zigzag order, which libjpeg would guess
    UNSEEN = -1
    # An AC scan's position is checked after each call, in which a block has at most 63 symbols of 30 bits.
    SCRIPT_PADDING = SURVEY_BLOCKS * 256

cdef struct ProgressiveScan:
    ScanHeader header
    ScanKind kind
    Scan copy
    int64_t mcu_count, interval_mcus  # a scan of one component has an MCU for each block
    Py_ssize_t interval  # that is being read
    int64_t mcus_left  # in that interval
    Reader reader
    SymbolTable table  # if it holds ACs

cdef struct Script:
    Header header  # a copy, which the segments between scans change
    int8_t[MAX_COMPONENTS][COEFFICIENTS] shifts  # the bits that each coefficient lacks so far, or UNSEEN
    SymbolTable[MAX_COMPONENTS] dc_tables
    int scan_count
    ProgressiveScan[MAX_SCANS] scans

cdef Obstacle BAD_SCRIPT = "progressive scans that do not fit together"


cdef inline int blocks_across(const Header* header, int component) noexcept nogil:
    """Count a component's blocks that hold pixels. Those that only fill out an MCU are not in a scan of it alone."""
    return <int>divide_up(header.width, 8) if component == 0 else header.mcus_across


cdef inline int blocks_down(const Header* header, int component) noexcept nogil:
    return <int>divide_up(header.height, 8) if component == 0 else header.mcus_down


cdef inline Py_ssize_t most_bounds(Py_ssize_t scan_bytes) noexcept nogil:
    """Count the bounds that so many bytes of scans can need. An interval takes at least a byte and a marker."""
    return scan_bytes // 3 + MAX_SCANS


cdef bint follow_scan(Script* script, const ScanHeader* scan) noexcept nogil:
    """Note which bits a scan brings, and say whether they are the ones that may come next."""
    cdef int expected = scan.previous_shift if scan.previous_shift else UNSEEN, i, k
    cdef int8_t* shifts
    if scan.first == 0 and scan.last != 0:
        return False
    if scan.first > 0 and not (scan.first <= scan.last < COEFFICIENTS and scan.component_count == 1):
        return False
    if scan.shift > MAX_SHIFT or (scan.previous_shift and scan.shift != scan.previous_shift - 1):
        return False
    for i in range(scan.component_count):
        shifts = script.shifts[scan.components[i]]
        for k in range(scan.first, scan.last + 1):
            if shifts[k] != expected:
                return False
            shifts[k] = <int8_t>scan.shift
        if shifts[0] == UNSEEN:  # ACs may not come before their DC
            return False
    return True


cdef bint would_be_smoothed(const Script* script) noexcept nogil:
    cdef int i, k
    for i in range(script.header.component_count):
        for k in range(SMOOTHED_COEFFICIENTS):
            if script.shifts[i][k] != 0:
                return True
    return False


cdef bint fill_scan_tables(Script* script, ProgressiveScan* scan) noexcept nogil:
    """Make the tables that a scan needs, and say whether its codes are defined."""
    cdef Header* header = &script.header
    cdef const HuffmanCode* code
    cdef SymbolTable* table
    cdef int i, component
    if scan.kind == REFINED_DCS:
        return True
    for i in range(scan.header.component_count):
        component = scan.header.components[i]
        if scan.kind == FIRST_DCS:
            table, code = &script.dc_tables[component], &header.dc_codes[header.components[component].dc_slot]
        else:
            table, code = &scan.table, &header.ac_codes[header.components[component].ac_slot]
        if not code.is_defined:
            return False
        fill_symbol_table(table, code, scan.kind, scan.header.shift)
    return True


cdef void describe_scan(ProgressiveScan* scan, const Header* header) noexcept nogil:
    """Fill in what follows from the scan's header, which was the last to be read."""
    cdef int component = header.scan.components[0]
    scan.header = header.scan
    if scan.header.first == 0:
        scan.kind = REFINED_DCS if scan.header.previous_shift else FIRST_DCS
    else:
        scan.kind = REFINED_ACS if scan.header.previous_shift else FIRST_ACS
    if scan.header.component_count == 1:
        scan.mcu_count = <int64_t>blocks_across(header, component) * blocks_down(header, component)
    else:
        scan.mcu_count = <int64_t>header.mcus_across * header.mcus_down
    scan.interval_mcus = header.restart_mcus if header.restart_mcus else scan.mcu_count
    scan.copy.interval_count = count_intervals(scan.mcu_count, header.restart_mcus)


cdef Obstacle read_script(
    Script* script, const Header* first_header, const uint8_t* file, Py_ssize_t file_bytes, uint8_t* data,
    uint32_t* bounds
) noexcept nogil:
    """Read the rest of a file. `data` has room for that and SCRIPT_PADDING, and `bounds` for `most_bounds`."""
    cdef Py_ssize_t bounds_left = most_bounds(file_bytes - first_header.offset)
    cdef Header* header = &script.header
    cdef ProgressiveScan* scan
    cdef Obstacle obstacle
    cdef int i
    header[0] = first_header[0]
    memset(script.shifts, UNSEEN, sizeof(script.shifts))
    for i in range(MAX_SCANS):
        scan = &script.scans[i]
        script.scan_count = i + 1
        describe_scan(scan, header)
        if not follow_scan(script, &scan.header):
            return BAD_SCRIPT
        if not fill_scan_tables(script, scan):
            return NO_TABLES

        bounds_left -= scan.copy.interval_count + 1
        if bounds_left < 0:
            return TRUNCATED
        scan.copy.data, scan.copy.bounds = data, bounds
        obstacle = copy_scan(&scan.copy, file, file_bytes, &header.offset)
        if obstacle != NULL:
            return obstacle
        data += bounds[scan.copy.interval_count]
        bounds += scan.copy.interval_count + 1

        if is_end_of_image(file + header.offset):
            if would_be_smoothed(script):
                return "a progressive file that lacks its last scans"
            memset(data, 0, SCRIPT_PADDING)
            return NULL
        obstacle = read_up_to_scan(header, file, file_bytes)
        if obstacle != NULL:
            return obstacle
    return "over 256 scans"

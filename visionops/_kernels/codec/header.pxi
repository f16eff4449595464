# Reads a JPEG's header.
#
# A header is a row of segments: 0xFF, a byte that names the marker, and a big-endian length that counts itself.
# `read_header` checks that a segment lies within the file, and each reader checks that its fields lie within the
# segment. What later stages need is copied, so they never look at the header's bytes.
#
# We take 8-bit Huffman files in grey or YCbCr: baseline ones with one scan, and progressive ones. A file is declined
# wherever libjpeg would raise an error, warn, or have to guess.
#
# The image is cut into MCUs ("minimum coded units"), left to right and then downwards. A grey MCU is one block of 8x8
# samples. A colour MCU is 1, 2 or 4 blocks of luma, then one of Cb and one of Cr that cover the same pixels.

cdef enum Marker:
    BASELINE_FRAME = 0xC0
    EXTENDED_FRAME = 0xC1
    PROGRESSIVE_FRAME = 0xC2
    HUFFMAN_TABLES = 0xC4
    FIRST_RESTART = 0xD0
    END_OF_IMAGE = 0xD9
    START_OF_SCAN = 0xDA
    QUANTISER_TABLES = 0xDB
    RESTART_INTERVAL = 0xDD
    FIRST_APPLICATION = 0xE0  # which JFIF uses
    ADOBE_APPLICATION = 0xEE
    LAST_APPLICATION = 0xEF
    COMMENT = 0xFE

cdef enum:
    MAX_FILE_BYTES = 1 << 30  # so that offsets fit 32 bits
    MIN_WIDTH = 5  # libjpeg upsamples narrower images in another way
    MAX_COMPONENTS = 3
    MAX_MCU_BLOCKS = 6
    TABLE_SLOTS = 4  # of each kind that a file may define
    MAX_CODE_BITS = 16
    MAX_SYMBOLS = 256
    NO_CODE = MAX_SYMBOLS
    COEFFICIENTS = 64  # of a block
    BLOCK_BYTES = 2 * COEFFICIENTS
    MAX_DC_SIZE = 11  # bits in the difference of two DCs
    MAX_AC_SIZE = 10
    DC_RANGE = 2048  # no sound DC, and no difference of two, is further from 0. It is a power of 2.

cdef struct HuffmanCode:
    # A canonical code: each length's codes are consecutive numbers, which follow those of the shorter lengths.
    bint is_defined
    bint is_dc
    int32_t[MAX_CODE_BITS + 1] first_code  # these three are indexed by length
    int32_t[MAX_CODE_BITS + 1] count
    int32_t[MAX_CODE_BITS + 1] first_symbol  # an index into `symbols`
    uint8_t[MAX_SYMBOLS] symbols
    uint16_t[MAX_CODE_BITS] limits  # 16 bits that are under limits[i] start with a code of at most i + 1 bits

cdef struct Component:
    int identifier
    int quantiser_slot
    int dc_slot, ac_slot  # in the last scan that named it

cdef struct ScanHeader:  # what a scan holds. A baseline scan holds everything.
    int component_count
    int[MAX_COMPONENTS] components  # indices into the frame's, rising
    int first, last  # its band of coefficients, in zigzag order
    int shift  # the number of low bits of each that it leaves for later scans
    int previous_shift  # what the scan before left, if this one refines. Otherwise 0.

cdef struct Header:
    bint is_progressive
    int width, height
    int component_count  # 0 until the frame has been read
    Component[MAX_COMPONENTS] components
    int luma_across, luma_down  # blocks in an MCU, 1 or 2 each
    int mcu_blocks, mcus_across, mcus_down
    int restart_mcus  # between restart markers, or 0 if there are none
    uint8_t[TABLE_SLOTS][COEFFICIENTS] quantisers  # in zigzag order. Zeros if the table is not defined.
    HuffmanCode[TABLE_SLOTS] dc_codes
    HuffmanCode[TABLE_SLOTS] ac_codes
    bint is_jfif, is_adobe
    int adobe_transform
    bint has_metadata  # any application segment but JFIF's
    ScanHeader scan  # the last that was read
    Py_ssize_t offset  # in the file, of what has not been read

cdef Obstacle TRUNCATED = "truncated"  # more of the file may help
cdef Obstacle DAMAGED_HEADER = "a damaged or unusual header"
cdef Obstacle NO_TABLES = "no Huffman tables"


cdef inline int big_endian_pair(const uint8_t* p) noexcept nogil:
    return p[0] << 8 | p[1]


cdef inline int component_of_block(const Header* header, int place) noexcept nogil:
    """Say whose block has this place in an MCU."""
    return max(0, place - header.luma_across * header.luma_down + 1)


cdef Obstacle read_frame(Header* header, const uint8_t* body, Py_ssize_t size) noexcept nogil:
    """Read the frame's header.

    The body: precision, height (2), width (2), a count; each component's identifier, sampling and quantiser.
    """
    cdef const uint8_t* fields
    cdef int i, across, down
    if header.component_count or size < 6 or size != 6 + 3 * body[5] or body[0] != 8:
        return DAMAGED_HEADER
    if body[5] != 1 and body[5] != 3:
        return "CMYK, or other unusual components"
    header.height, header.width = big_endian_pair(body + 1), big_endian_pair(body + 3)
    if not (MIN_WIDTH <= header.width <= MAX_DECODED_SIDE and 1 <= header.height <= MAX_DECODED_SIDE):
        return "a very narrow or very large image"

    header.component_count = body[5]
    for i in range(header.component_count):
        fields = body + 6 + 3 * i
        across, down = fields[1] >> 4, fields[1] & 15
        if not (1 <= across <= 2 and 1 <= down <= 2) or (i > 0 and across * down > 1):
            return "unusual chroma sampling"
        if fields[2] >= TABLE_SLOTS:
            return DAMAGED_HEADER
        header.components[i].identifier = fields[0]
        header.components[i].quantiser_slot = fields[2]

    if header.component_count == 1:  # a lone component's sampling means nothing
        header.luma_across = header.luma_down = 1
    else:
        header.luma_across, header.luma_down = body[7] >> 4, body[7] & 15
    header.mcu_blocks = header.luma_across * header.luma_down + header.component_count - 1
    header.mcus_across = <int>divide_up(header.width, 8 * header.luma_across)
    header.mcus_down = <int>divide_up(header.height, 8 * header.luma_down)
    return NULL


cdef Obstacle read_quantisers(Header* header, const uint8_t* body, Py_ssize_t size) noexcept nogil:
    """Read a segment of quantisers. Each table is a byte with its precision and slot, and then its 64 steps."""
    while size > 0:
        if body[0] >> 4:
            return "16-bit quantisers"
        if size < 1 + COEFFICIENTS or body[0] >= TABLE_SLOTS:
            return DAMAGED_HEADER
        memcpy(header.quantisers[body[0]], body + 1, COEFFICIENTS)
        body += 1 + COEFFICIENTS
        size -= 1 + COEFFICIENTS
    return NULL


cdef Obstacle read_codes(Header* header, const uint8_t* body, Py_ssize_t size) noexcept nogil:
    """Read a segment of Huffman tables.

    Each table is a byte with its kind and slot, the number of codes of each length, and then their symbols.
    """
    cdef HuffmanCode* code
    cdef int kind, slot, length, next_code, symbol_count, i
    while size > 0:
        kind, slot = body[0] >> 4, body[0] & 15
        if size < 1 + MAX_CODE_BITS or kind > 1 or slot >= TABLE_SLOTS:
            return DAMAGED_HEADER
        code = &header.dc_codes[slot] if kind == 0 else &header.ac_codes[slot]
        code.is_defined, code.is_dc = True, kind == 0

        next_code = symbol_count = 0
        for length in range(1, MAX_CODE_BITS + 1):
            code.first_code[length], code.count[length] = next_code, body[length]
            code.first_symbol[length] = symbol_count
            next_code += code.count[length]
            symbol_count += code.count[length]
            if next_code >= 1 << length:  # too many codes for this length, where one of all ones is forbidden
                return DAMAGED_HEADER
            code.limits[length - 1] = <uint16_t>(next_code << (MAX_CODE_BITS - length))
            next_code *= 2
        body += 1 + MAX_CODE_BITS
        size -= 1 + MAX_CODE_BITS

        if symbol_count > MAX_SYMBOLS or symbol_count > size:
            return DAMAGED_HEADER
        for i in range(symbol_count):
            code.symbols[i] = body[i]
            if code.is_dc and body[i] > 15:
                return DAMAGED_HEADER
        body += symbol_count
        size -= symbol_count
    return NULL


cdef inline int find_code(const HuffmanCode* code, uint64_t bits, int* length) noexcept nogil:
    """Give the index in `symbols` of the code at the top of `bits`, or NO_CODE, and set that code's length."""
    length[0] = 1 + count_at_most(code.limits, <uint16_t>(bits >> (64 - MAX_CODE_BITS)))
    if length[0] > MAX_CODE_BITS:
        return NO_CODE
    return code.first_symbol[length[0]] + <int>(bits >> (64 - length[0])) - code.first_code[length[0]]


cdef Obstacle read_application(Header* header, int marker, const uint8_t* body, Py_ssize_t size) noexcept nogil:
    """Note the two segments that say what the components mean."""
    if marker == FIRST_APPLICATION and size >= 14 and memcmp(body, b"JFIF\0", 5) == 0:
        header.is_jfif = True
        if body[5] != 1:  # the major version
            return DAMAGED_HEADER
        return NULL
    if marker == ADOBE_APPLICATION and size >= 12 and memcmp(body, b"Adobe", 5) == 0:
        header.is_adobe, header.adobe_transform = True, body[11]
    header.has_metadata = True
    return NULL


cdef bint is_ycbcr(const Header* header) noexcept nogil:
    """Apply libjpeg's rule for what three components are."""
    cdef const Component* components = &header.components[0]
    if header.is_jfif:
        return True
    if header.is_adobe:
        return header.adobe_transform == 1
    return components[0].identifier == 1 and components[1].identifier == 2 and components[2].identifier == 3


cdef Obstacle read_scan_header(Header* header, const uint8_t* body, Py_ssize_t size) noexcept nogil:
    """Read a scan's header.

    The body: a count; each component's identifier and Huffman slots; the band's ends; the two shifts.
    """
    cdef ScanHeader* scan = &header.scan
    cdef Component* component
    cdef int i, index = 0
    if size < 1 or size != 4 + 2 * body[0] or not 1 <= body[0] <= header.component_count:
        return DAMAGED_HEADER
    scan.component_count = body[0]
    scan.first, scan.last = body[size - 3], body[size - 2]
    scan.previous_shift, scan.shift = body[size - 1] >> 4, body[size - 1] & 15

    for i in range(scan.component_count):
        while index < header.component_count and header.components[index].identifier != body[1 + 2 * i]:
            index += 1
        if index == header.component_count:
            return DAMAGED_HEADER
        scan.components[i] = index
        component = &header.components[index]
        component.dc_slot, component.ac_slot = body[2 + 2 * i] >> 4, body[2 + 2 * i] & 15
        if max(component.dc_slot, component.ac_slot) >= TABLE_SLOTS:
            return DAMAGED_HEADER
        index += 1
    return NULL


cdef Obstacle check_components(const Header* header) noexcept nogil:
    """Check what must be settled by the first scan."""
    cdef int i, k
    if header.component_count == 3 and not is_ycbcr(header):
        return "colours other than YCbCr"
    for i in range(header.component_count):
        for k in range(i):
            if header.components[k].identifier == header.components[i].identifier:
                return DAMAGED_HEADER
        for k in range(COEFFICIENTS):
            if header.quantisers[header.components[i].quantiser_slot][k] == 0:
                return DAMAGED_HEADER
    return NULL


cdef Obstacle check_baseline_scan(const Header* header) noexcept nogil:
    cdef const ScanHeader* scan = &header.scan
    cdef const Component* component
    cdef int i
    if scan.component_count != header.component_count:
        return "several scans"
    if scan.first != 0 or scan.last != COEFFICIENTS - 1 or scan.shift or scan.previous_shift:
        return DAMAGED_HEADER
    for i in range(header.component_count):
        component = &header.components[i]
        if not (header.dc_codes[component.dc_slot].is_defined and header.ac_codes[component.ac_slot].is_defined):
            return NO_TABLES
    return NULL


cdef Obstacle read_segment(Header* header, int marker, const uint8_t* body, Py_ssize_t size) noexcept nogil:
    if marker == BASELINE_FRAME or marker == EXTENDED_FRAME or marker == PROGRESSIVE_FRAME:
        header.is_progressive = marker == PROGRESSIVE_FRAME
        return read_frame(header, body, size)
    if marker == QUANTISER_TABLES:
        return read_quantisers(header, body, size)
    if marker == HUFFMAN_TABLES:
        return read_codes(header, body, size)
    if marker == START_OF_SCAN:
        return read_scan_header(header, body, size)
    if FIRST_APPLICATION <= marker <= LAST_APPLICATION:
        return read_application(header, marker, body, size)
    if marker == RESTART_INTERVAL and size == 2:
        header.restart_mcus = big_endian_pair(body)
        return NULL
    if marker == COMMENT:
        return NULL
    return DAMAGED_HEADER


cdef Obstacle read_up_to_scan(Header* header, const uint8_t* file, Py_ssize_t file_bytes) noexcept nogil:
    """Read segments from the header's offset on, until a scan's bits are next."""
    cdef bint is_between_scans = header.scan.component_count > 0
    cdef const uint8_t* segment
    cdef int marker = 0, length
    cdef Obstacle obstacle
    while marker != START_OF_SCAN:
        if header.offset + 4 > file_bytes:
            return TRUNCATED
        segment = file + header.offset
        marker, length = segment[1], big_endian_pair(segment + 2)
        if segment[0] != 0xFF or length < 2:
            return DAMAGED_HEADER
        if is_between_scans and marker not in (HUFFMAN_TABLES, RESTART_INTERVAL, COMMENT, START_OF_SCAN):
            return "an unusual segment between scans"
        if header.offset + 2 + length > file_bytes:
            return TRUNCATED
        obstacle = read_segment(header, marker, segment + 4, length - 2)
        if obstacle != NULL:
            return obstacle
        header.offset += 2 + length
    return NULL


cdef Obstacle read_header(Header* header, const uint8_t* file, Py_ssize_t file_bytes) noexcept nogil:
    """Fill `header` from the segments up to the first scan's bits."""
    memset(header, 0, sizeof(Header))
    if file_bytes < 2 or file[0] != 0xFF or file[1] != 0xD8:
        return "not a JPEG"
    if file_bytes > MAX_FILE_BYTES:
        return "a file of over 1 GiB"
    header.offset = 2
    cdef Obstacle obstacle = read_up_to_scan(header, file, file_bytes)
    if obstacle == NULL:
        obstacle = check_components(header)
    if obstacle == NULL and not header.is_progressive:
        obstacle = check_baseline_scan(header)
    return obstacle

# Copies a JPEG's scan, which is its compressed pixels, so that the decoder meets nothing but bits.
#
# Within a scan, 0xFF is always followed by a second byte:
#
#     0x00            stuffing: the 0xFF is data, and the zero is dropped
#     0xD0 to 0xD7    a restart marker, in rotation. It ends an interval, and the next starts on a whole byte.
#     anything else   the marker that follows the scan
#
# Some cameras end the last interval with a restart marker too.
#
# A scan without restart markers is one interval. The copy ends in zeros, so the decoder may read a little past the end
# of the bits, and check where it is only now and then.

cdef enum:
    # A stream is checked at least once a block, and a block has at most 64 symbols of 27 bits, which is 216 bytes.
    SCAN_PADDING = 1024

cdef struct Scan:
    uint8_t* data  # room for the rest of the file and SCAN_PADDING
    uint32_t* bounds  # interval i is the bytes from bounds[i] to before bounds[i + 1]
    Py_ssize_t interval_count  # as the header implies

cdef Obstacle DAMAGED_SCAN = "damaged or unusual compressed data"


cdef inline Py_ssize_t copy_plain_bytes(uint8_t* target, const uint8_t* source, Py_ssize_t size) noexcept nogil:
    """Copy up to the first 0xFF and return its offset, or `size` if there is none. More of `size` may be copied."""
    cdef Py_ssize_t done = 0
    cdef vi data
    cdef int plain
    while done + VECTOR_BYTES <= size:
        data = vi_load(source + done)
        vi_store(target + done, data)
        plain = vb_find(data, 0xFF)
        if plain < VECTOR_BYTES:
            return done + plain
        done += VECTOR_BYTES
    while done < size and source[done] != 0xFF:
        target[done] = source[done]
        done += 1
    return done


cdef inline Py_ssize_t count_intervals(int64_t mcus, int restart_mcus) noexcept nogil:
    return divide_up(mcus, restart_mcus) if restart_mcus else 1


cdef Obstacle copy_scan(Scan* scan, const uint8_t* source, Py_ssize_t size, Py_ssize_t* offset) noexcept nogil:
    """Fill the scan's data and bounds from the file at `offset`, and move that to the marker after the scan."""
    cdef Py_ssize_t read = offset[0], written = 0, interval = 0, plain
    cdef int marker
    scan.bounds[0] = 0
    while True:
        plain = copy_plain_bytes(scan.data + written, source + read, size - read)
        read += plain
        written += plain
        if read + 2 > size:
            return TRUNCATED
        marker = source[read + 1]
        read += 2
        if marker == 0:
            scan.data[written] = 0xFF
            written += 1
            continue

        scan.bounds[interval + 1] = <uint32_t>written
        if interval + 1 == scan.interval_count:
            break
        if marker != FIRST_RESTART + interval % 8:
            return DAMAGED_SCAN
        interval += 1

    if not FIRST_RESTART <= marker < FIRST_RESTART + 8:
        read -= 2
    if read + 2 > size:
        return TRUNCATED
    offset[0] = read
    memset(scan.data + written, 0, SCAN_PADDING)
    return NULL


cdef inline bint is_end_of_image(const uint8_t* marker) noexcept nogil:
    return marker[0] == 0xFF and marker[1] == END_OF_IMAGE

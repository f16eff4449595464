# Stable sorting of scores and classes, by keys that compare as unsigned integers.

cdef struct Ranked:
    uint64_t key
    int64_t index


cdef inline uint64_t key_of(const Array* values, Py_ssize_t index) noexcept nogil:
    """Make the key that sorts an integer, float32 or float64. The zeros are equal and NaN is greatest, as in torch."""
    cdef uint64_t bits = 0, sign = <uint64_t>1 << 8 * values.itemsize - 1, mask = 2 * sign - 1
    copy_element(<char*>&bits, values.data + index * values.strides[0], values.itemsize)
    if values.number != IEEE_FLOAT:
        return bits ^ sign if values.number == SIGNED_INTEGER else bits
    cdef uint64_t magnitude = bits & ~sign
    if magnitude > (<uint64_t>0xff << 23 if values.itemsize == 4 else <uint64_t>0x7ff << 52):
        return mask
    return sign - magnitude if bits & sign else sign + magnitude


cdef void sort_by_key(Ranked* items, Ranked* spare, Py_ssize_t count) noexcept nogil:
    """Sort by radix, skipping the bytes that all keys share."""
    cdef Py_ssize_t[256] places
    cdef Ranked* source = items
    cdef uint64_t varying = 0
    cdef Py_ssize_t i, total
    cdef int shift
    for i in range(count):
        varying |= items[i].key ^ items[0].key
    for shift in range(0, 64, 8):
        if varying >> shift & 255 == 0:
            continue
        memset(places, 0, sizeof(places))
        for i in range(count):
            places[source[i].key >> shift & 255] += 1
        total = 0
        for i in range(256):
            places[i], total = total, total + places[i]
        for i in range(count):
            spare[places[source[i].key >> shift & 255]] = source[i]
            places[source[i].key >> shift & 255] += 1
        source, spare = spare, source
    if source != items:
        memcpy(items, source, count * sizeof(Ranked))

# Maps of float16 or bfloat16. Only the pixels that boxes touch are converted, in the slab.

cdef inline vi widened(vi half, bint is_brain) noexcept nogil:
    if is_brain:
        return vi_shift_left(half, 16)
    cdef vi bits = vi_shift_left(vi_and(half, vi_splat(0x7fff)), 13), rebias = vi_splat((127 - 15) << 23)
    cdef vi normal = vi_add(vi_add(bits, rebias), vi_keep(vi_greater(bits, vi_splat((31 << 23) - 1)), rebias))
    cdef vf tiny = vf_mul(vf_from_int(bits), vf_splat(2.0**-37))
    bits = vi_select(vi_greater(vi_splat(1 << 23), bits), vf_bits(tiny), normal)
    return vi_or(bits, vi_shift_left(vi_and(half, vi_splat(0x8000)), 16))


cdef inline vi rounded_off(vi bits, int dropped) noexcept nogil:
    """Round off the low bits of each lane. Halves go to even."""
    cdef vi odd = vi_and(vi_shift_right(bits, dropped), vi_splat(1))
    return vi_shift_right(vi_add(vi_add(bits, odd), vi_splat((1 << dropped - 1) - 1)), dropped)


cdef inline vi narrowed(vi single, bint is_brain) noexcept nogil:
    cdef vi bits = vi_and(single, vi_splat(INT32_MAX)), half
    if is_brain:
        half = rounded_off(bits, 16)
    else:
        half = vi_min(rounded_off(vi_sub(bits, vi_splat((127 - 15) << 23)), 13), vi_splat(0x7c00))
        half = vi_select(vi_greater(vi_splat((127 - 14) << 23), bits),
                         vf_round(vf_mul(vf_from_bits(bits), vf_splat(2.0**24))), half)
    half = vi_select(vi_greater(bits, vi_splat(0x7f800000)), vi_splat(0x7fc0 if is_brain else 0x7e00), half)
    return vi_or(half, vi_and(vi_shift_right(single, 16), vi_splat(0x8000)))


cdef void convert_halves(char* words, Py_ssize_t count, bint is_brain, bint widens) noexcept nogil:
    """Convert in place, between floats and words that each hold a half."""
    cdef char[32] tail
    cdef char* at
    cdef Py_ssize_t done
    memset(tail, 0, 32)
    for done in range(0, count, 8):
        at = words + 4 * done if done + 8 <= count else <char*>memcpy(tail, words + 4 * done, 4 * (count - done))
        vi_store(at, widened(vi_load(at), is_brain) if widens else narrowed(vi_load(at), is_brain))
    if count % 8:
        memcpy(words + 4 * (count - count % 8), tail, 4 * (count % 8))


cdef inline void copy_halves(Matrix halves, Matrix words, Py_ssize_t rows, Py_ssize_t cols, bint inward) noexcept nogil:
    cdef Py_ssize_t r, c
    cdef uint16_t* half
    cdef int32_t* word
    if halves.row_stride == 2 and rows > 1:
        halves, words, rows, cols = transposed(halves), transposed(words), cols, rows
    for r in range(rows):
        for c in range(cols):
            half = <uint16_t*>(halves.data + r * halves.row_stride + c * halves.col_stride)
            word = <int32_t*>(words.data + r * words.row_stride + c * words.col_stride)
            if inward:
                word[0] = half[0]
            else:
                half[0] = <uint16_t>word[0]

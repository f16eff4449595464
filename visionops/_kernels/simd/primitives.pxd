# The vector primitives that every back end provides, and a few built from them.
# Loads and stores need no alignment and touch exactly the bytes they name.

from libc.stdint cimport int16_t, int32_t


cdef extern from "simd.h" nogil:
    enum: LANES  # 8, or 16 with AVX-512. The warp, pool and box families always get 8; others must not assume it.
    enum: FUSES  # whether an fma rounds once
    enum: LIBRARIES_FUSE  # whether plain C, such as Pillow's, gets fmas here. If not, those variants are left out.

    ctypedef struct vf:  # LANES floats
        pass
    ctypedef struct vi:  # LANES int32, which wrap on overflow
        pass
    ctypedef struct vs:  # 2 * LANES int16, which wrap too
        pass
    ctypedef struct vd:  # LANES doubles
        pass
    ctypedef struct vm:  # a mask: true or false for each of LANES
        pass

    vm vm_splat(bint a)
    vm vm_and(vm a, vm b)
    vm vm_or(vm a, vm b)
    vm vm_not(vm a)
    int vm_bits(vm mask)  # bit i is lane i
    bint vm_lane(const vm* mask, int lane)

    vf vf_splat(float a)
    vf vf_load(const void* p)
    void vf_store(void* p, vf a)
    vf vf_add(vf a, vf b)
    vf vf_sub(vf a, vf b)
    vf vf_mul(vf a, vf b)
    vf vf_div(vf a, vf b)
    vf vf_fma(vf a, vf b, vf c)  # a*b + c
    vf vf_min(vf a, vf b)  # a if a < b else b, so b when either is NaN
    vf vf_max(vf a, vf b)  # a if a > b else b
    vf vf_floor(vf a)
    vi vf_round(vf a)  # halves to even; INT32_MIN for NaN and for what does not fit
    vi vf_truncate(vf a)  # towards 0, and otherwise the same
    vf vf_from_int(vi a)
    vi vf_bits(vf a)
    vf vf_from_bits(vi a)
    vm vf_greater(vf a, vf b)
    vm vf_equal(vf a, vf b)
    vf vf_select(vm mask, vf a, vf b)
    vf vf_settled(vf a)  # a, computed here: GCC would otherwise reorder an unrolled sum, and spill its terms
    void vf_load_triples(const void* p, vf* v)  # r0 g0 b0 r1 ... as three vectors
    void vf_store_triples(void* p, vf r, vf g, vf b)  # r0 g0 b0 r1 ...

    vi vi_splat(int32_t a)
    vi vi_load(const void* p)
    void vi_store(void* p, vi a)
    vi vi_load_some(const void* p, Py_ssize_t bytes)  # fewer than a vector's; the rest are 0
    void vi_store_some(void* p, vi a, Py_ssize_t bytes)
    vi vi_add(vi a, vi b)
    vi vi_sub(vi a, vi b)
    vi vi_mul(vi a, vi b)
    vi vi_min(vi a, vi b)
    vi vi_max(vi a, vi b)
    vi vi_and(vi a, vi b)
    vi vi_or(vi a, vi b)
    vi vi_xor(vi a, vi b)
    vi vi_keep(vm mask, vi a)  # a where the mask is set, else 0
    vm vi_greater(vi a, vi b)
    vm vi_equal(vi a, vi b)
    vm vi_within(vi a, vi last)  # 0 <= a <= last, for last >= 0
    vi vi_shift_left(vi a, int bits)
    vi vi_shift_right(vi a, int bits)  # signed
    vi vi_shift_right_each(vi a, vi bits)  # unsigned, by 0 to 31
    vi vi_byte(vi a, int k)  # byte k of each lane
    vi vi_load_bytes(const void* p)  # LANES bytes, unsigned
    vi vi_load_triples(const void* p)  # 3 bytes into each lane, whose fourth is 0
    void vi_store_bytes(void* p, vi a)  # the low byte of each lane
    void vi_store_halves(void* p, vi a)  # the low 2 bytes
    void vi_store_triples(void* p, vi a)  # the low 3 bytes
    vi vi_gather(const char* base, const int32_t* offsets)  # 4 bytes at each byte offset
    void vi_gather_pairs(const char* base, const int32_t* offsets, vi* first, vi* second)  # 8 bytes
    void gather_bytes(void* p, const char* base, const int32_t* offsets)  # stores 1 byte of each; may read 4

    vi vs_bits(vs a)
    vs vs_from_bits(vi a)
    vs vs_splat(int16_t a)
    vs vs_load_bytes(const void* p)  # 2 * LANES bytes, unsigned
    void vs_store_bytes(void* p, vs a)  # saturated to 0..255
    vs vs_add(vs a, vs b)
    vs vs_sub(vs a, vs b)
    vs vs_mul(vs a, vs b)
    vs vs_mul_high(vs a, vs b)  # the upper half of the unsigned product
    vs vs_min(vs a, vs b)
    vs vs_max(vs a, vs b)
    vs vs_shift_left(vs a, int bits)
    vs vs_shift_right(vs a, int bits)  # unsigned
    vi vs_dot_pairs(vs a, vs b)  # a[2i]*b[2i] + a[2i + 1]*b[2i + 1]

    # These work within each block of 16 bytes, as the hardware does. So narrowing undoes zipping with zeros.
    vi vi_load_block(const void* p)  # the same 16 bytes in every block
    vf vf_load_blocks(char** rows, Py_ssize_t offset)  # block b from rows[4*b] + offset
    void vf_store_blocks(char** rows, Py_ssize_t offset, vf a)
    void vf_transpose_quads(vf* v)  # four vectors, as a 4x4 matrix for each block
    vi vi_shuffle_bytes(vi a, vi indices)  # each index is 0 to 15, or -1 for a zero
    vs vs_zip_low_bytes(vi a, vi b)  # a0 b0 a1 b1 ... a7 b7
    vs vs_zip_high_bytes(vi a, vi b)  # a8 b8 ... a15 b15
    vs vs_zip_low(vs a, vs b)  # a0 b0 ... a3 b3
    vs vs_zip_high(vs a, vs b)
    vs vs_narrow(vi a, vi b)  # a's 4, then b's, saturated
    vi vs_to_bytes(vs a, vs b)  # a's 8, then b's, saturated to 0..255

    # As their vf namesakes.
    vd vd_splat(double a)
    vd vd_load(const void* p)
    void vd_store(void* p, vd a)
    vd vd_add(vd a, vd b)
    vd vd_sub(vd a, vd b)
    vd vd_mul(vd a, vd b)
    vd vd_div(vd a, vd b)
    vd vd_fma(vd a, vd b, vd c)
    vd vd_min(vd a, vd b)
    vd vd_max(vd a, vd b)
    vd vd_floor(vd a)
    vi vd_truncate(vd a)
    vd vd_from_int(vi a)
    vd vd_widen(vf a)
    vf vd_narrow(vd a)
    vm vd_greater(vd a, vd b)
    vd vd_if_greater(vd a, vd b, vd x, vd y)  # x where a > b, else y
    vd vd_if_nan(vd a, vd x, vd y)

    # Stores that pass the cache by, where the back end has them. Finish before another thread reads.
    enum: STREAMING_STORES
    void stream_line(void* target, const void* source)  # 64 bytes, to an aligned target
    void finish_streaming()

    int32_t load_word(const void* p)
    # p + bytes, hidden from the optimiser, which would otherwise keep an address per plane and lane on the stack.
    char* advanced(const char* p, Py_ssize_t bytes)
    void prefetch(const void* base, Py_ssize_t offset)  # any address is allowed
    void prefetch_far(const void* base, Py_ssize_t offset)  # for later: it need not reach L1

cdef extern from * nogil:
    bint unlikely(bint condition)  # Cython's own macro


cdef inline bint vm_all(vm mask) noexcept nogil:
    return vm_bits(mask) == (1 << LANES) - 1


cdef inline vf vf_lane_numbers() noexcept nogil:
    cdef float[16] numbers = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]
    return vf_load(numbers)


cdef inline vi vi_select(vm mask, vi a, vi b) noexcept nogil:
    return vf_bits(vf_select(mask, vf_from_bits(a), vf_from_bits(b)))


cdef inline vi vi_settled(vi a) noexcept nogil:
    return vf_bits(vf_settled(vf_from_bits(a)))


cdef inline vf vf_keep(vm mask, vf a) noexcept nogil:
    return vf_from_bits(vi_keep(mask, vf_bits(a)))


cdef inline int32_t int_lane(const vi* vector, int lane) noexcept nogil:
    return (<const int32_t*>vector)[lane]


cdef inline vm vf_is_finite(vf a) noexcept nogil:
    return vf_equal(vf_sub(a, a), vf_splat(0))


cdef inline vf vf_clamp(vf a, float low, float high) noexcept nogil:
    """Clamp each lane. NaN stays NaN."""
    return vf_min(vf_splat(high), vf_max(vf_splat(low), a))


cdef inline vf vf_lerp(vf a, vf b, vf fraction) noexcept nogil:
    return vf_fma(vf_sub(b, a), fraction, a)

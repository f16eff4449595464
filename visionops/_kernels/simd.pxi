# The vector primitives that every back end provides, and a few built from them.
# Loads and stores need no alignment and touch exactly the bytes they name.

cdef extern from "simd.h" nogil:
    enum: LANES

    ctypedef struct vf:  # 8 floats
        pass
    ctypedef struct vi:  # 8 int32, which wrap on overflow; a mask holds 0 or -1
        pass

    vf vf_splat(float a)
    vf vf_load(const void* p)
    void vf_store(void* p, vf a)
    vf vf_add(vf a, vf b)
    vf vf_sub(vf a, vf b)
    vf vf_mul(vf a, vf b)
    vf vf_div(vf a, vf b)
    vf vf_fma(vf a, vf b, vf c)  # a*b + c; rounded twice in the portable module
    vf vf_min(vf a, vf b)  # a if a < b else b, so b when either is NaN
    vf vf_max(vf a, vf b)  # a if a > b else b
    vf vf_floor(vf a)
    vi vf_round(vf a)  # halves to even; INT32_MIN for NaN and for what does not fit
    vf vf_from_int(vi a)
    vi vf_bits(vf a)
    vf vf_from_bits(vi a)
    vi vf_greater(vf a, vf b)
    vi vf_equal(vf a, vf b)
    vf vf_select(vi mask, vf a, vf b)

    # A quad is half a vector: lanes 0-3 or lanes 4-7.
    bint QUICK_QUADS  # whether these are single instructions, or nearly
    vf vf_load_quads(const void* low, const void* high)
    void vf_store_quads(void* low, void* high, vf a)
    vf vf_spread(vf a, int k)  # each quad filled with its own element k
    vf vf_low_quads(vf a, vf b)  # that of a, then that of b
    vf vf_high_quads(vf a, vf b)
    void vf_transpose_quads(vf* v)  # four vectors, as two 4x4 matrices
    void vf_store_triples(void* p, vf r, vf g, vf b)  # r0 g0 b0 r1 ...

    vi vi_splat(int32_t a)
    vi vi_load(const void* p)
    void vi_store(void* p, vi a)
    vi vi_add(vi a, vi b)
    vi vi_sub(vi a, vi b)
    vi vi_mul(vi a, vi b)
    vi vi_min(vi a, vi b)
    vi vi_max(vi a, vi b)
    vi vi_and(vi a, vi b)
    vi vi_or(vi a, vi b)
    vi vi_greater(vi a, vi b)
    vi vi_within(vi a, vi last)  # 0 <= a <= last, for last >= 0
    vi vi_shift_left(vi a, int bits)
    vi vi_shift_right_each(vi a, vi bits)  # unsigned, by 0 to 31
    vi vi_byte(vi a, int k)  # byte k of each lane
    int vi_mask_bits(vi mask)  # bit i is lane i
    vi vi_load_bytes(const void* p)  # 8 bytes, unsigned
    void vi_store_bytes(void* p, vi a)  # the low byte of each lane
    void vi_store_halves(void* p, vi a)  # the low 2 bytes
    void vi_store_triples(void* p, vi a)  # the low 3 bytes
    vi vi_gather(const char* base, const int32_t* offsets)  # 4 bytes at each byte offset
    void vi_gather_pairs(const char* base, const int32_t* offsets, vi* first, vi* second)  # 8 bytes
    void gather_bytes(void* p, const char* base, const int32_t* offsets)  # stores 1 byte of each; may read 4

    # Stores that pass the cache by, where the back end has them. Finish before another thread reads.
    bint STREAMING_STORES
    void stream_line(void* target, const void* source)  # 64 bytes, to an aligned target
    void finish_streaming()

    int32_t load_word(const void* p)
    # p + bytes, hidden from the optimiser, which would otherwise keep an address per plane and lane on the stack.
    char* advanced(const char* p, Py_ssize_t bytes)
    void prefetch(const void* base, Py_ssize_t offset)  # any address is allowed
    void prefetch_far(const void* base, Py_ssize_t offset)  # for later: it need not reach L1

cdef extern from * nogil:
    bint unlikely(bint condition)  # Cython's own macro

cdef enum:
    ALL_LANES = 255  # vi_mask_bits of a full mask


cdef inline vf vf_lane_numbers() noexcept nogil:
    cdef float[8] numbers = [0, 1, 2, 3, 4, 5, 6, 7]
    return vf_load(numbers)


cdef inline vi vi_select(vi mask, vi a, vi b) noexcept nogil:
    return vf_bits(vf_select(mask, vf_from_bits(a), vf_from_bits(b)))


cdef inline vf vf_keep(vi mask, vf a) noexcept nogil:
    """a where the mask is set, else 0."""
    return vf_from_bits(vi_and(mask, vf_bits(a)))


cdef inline vi vf_is_finite(vf a) noexcept nogil:
    return vf_equal(vf_sub(a, a), vf_splat(0))


cdef inline vf vf_clamp(vf a, float low, float high) noexcept nogil:
    """NaN stays NaN."""
    return vf_min(vf_splat(high), vf_max(vf_splat(low), a))


cdef inline vf vf_lerp(vf a, vf b, vf fraction) noexcept nogil:
    return vf_fma(vf_sub(b, a), fraction, a)


cdef inline void load_columns(const char* rows, Py_ssize_t stride, vf* columns) noexcept nogil:
    """Read 4 floats from each of 8 rows, as 4 vectors with a row in each lane."""
    cdef int i
    for i in range(4):
        columns[i] = vf_load_quads(rows + i * stride, rows + (i + 4) * stride)
    vf_transpose_quads(columns)


cdef inline void store_columns(char* rows, Py_ssize_t stride, vf* columns) noexcept nogil:
    """The inverse of load_columns. Overwrites columns."""
    cdef int i
    vf_transpose_quads(columns)
    for i in range(4):
        vf_store_quads(rows + i * stride, rows + (i + 4) * stride, columns[i])


cdef inline void transpose_8x8(
    const char* source, Py_ssize_t source_stride, char* target, Py_ssize_t target_stride
) noexcept nogil:
    cdef vf[8] columns
    cdef int i
    load_columns(source, source_stride, columns)
    load_columns(source + 16, source_stride, columns + 4)
    for i in range(8):
        vf_store(target + i * target_stride, columns[i])

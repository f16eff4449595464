# The primitives that only the codec family uses. Each back end that builds the family has a header in codec/.
# A name that starts with vb_ treats a vi as 32 unsigned bytes. The family always gets LANES = 8.

from libc.stdint cimport int16_t, uint8_t, uint16_t, uint32_t, uint64_t

from visionops._kernels.simd.primitives cimport vi, vs


cdef extern from "codec/decoding.h" nogil:
    enum: VECTOR_BYTES  # 32

    # `unlikely` means one time in ten, for which GCC will still keep a loop's variables in memory to suit a call.
    bint rarely(bint condition)

    uint64_t load_big_endian(const void* p)  # 8 bytes, the first of which is the most significant
    uint64_t trailing_zeros(uint64_t a)  # for a != 0

    int count_at_most(const uint16_t* rising, uint16_t limit)  # among 16 numbers that never fall
    uint32_t zeros_among(const int16_t* p)  # bit i says whether p[i] is 0, for 32 of them

    vi vb_splat(uint8_t a)
    vi vb_add(vi a, vi b)  # modulo 256
    vi vb_excess(vi a, vi b)  # max(a - b, 0)
    vi vb_min(vi a, vi b)
    vi vb_max(vi a, vi b)
    vi vb_mean(vi a, vi b)  # (a + b) >> 1
    vi vb_equal(vi a, vi b)  # 255 where they are equal, else 0
    vi vb_select(vi mask, vi a, vi b)  # a where the mask is 255, b where it is 0
    int vb_find(vi a, uint8_t value)  # the index of the first such byte, or 32
    vi vb_pick_bits(uint64_t word, vi indices)  # the bit so many below the top, for 0 to 63; 0 for 128 to 255
    vi vb_shift_in(const void* p, vi a)  # p[0] a0 a1 ... a30. It may read the 15 bytes before p.
    vi vb_load_halves(const void* low, const void* high)  # 16 bytes from each
    void vb_store_halves(void* low, void* high, vi a)
    void vb_store_triples(void* p, vi r, vi g, vi b)  # r0 g0 b0 r1 ... b31
    void vb_store_quads(void* p, vi r, vi g, vi b, vi a)  # r0 g0 b0 a0 r1 ... a31

    vs vs_mul_fraction(vs a, int16_t fraction)  # (a*fraction + 2**14) >> 15, for fraction > 0
    # a*a_weight + b*b_weight in 32 bits, for the lanes that vs_zip_low and vs_zip_high take. vs_narrow rejoins them.
    vi vs_weigh_low(vs a, int16_t a_weight, vs b, int16_t b_weight)
    vi vs_weigh_high(vs a, int16_t a_weight, vs b, int16_t b_weight)

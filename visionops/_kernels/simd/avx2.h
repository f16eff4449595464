/* AVX2 with FMA. Gathers are broadcasts and blends: the gather instructions are slower on AMD and on many Xeons. */
#include <immintrin.h>

#define LANES 8
#define FUSES 1
#define QUICK_QUADS 1
#define MASKS_ARE_INTEGERS

typedef __m256 vf;
typedef __m256i vi, vs, vm;
typedef struct { __m256d low, high; } vd;

#define BINARY(type, name, intrinsic) PRIMITIVE type name(type a, type b) { return intrinsic(a, b); }
BINARY(vf, vf_add, _mm256_add_ps)
BINARY(vf, vf_sub, _mm256_sub_ps)
BINARY(vf, vf_mul, _mm256_mul_ps)
BINARY(vf, vf_div, _mm256_div_ps)
BINARY(vf, vf_min, _mm256_min_ps)
BINARY(vf, vf_max, _mm256_max_ps)
BINARY(vi, vi_add, _mm256_add_epi32)
BINARY(vi, vi_sub, _mm256_sub_epi32)
BINARY(vi, vi_mul, _mm256_mullo_epi32)
BINARY(vi, vi_min, _mm256_min_epi32)
BINARY(vi, vi_max, _mm256_max_epi32)
BINARY(vi, vi_and, _mm256_and_si256)
BINARY(vi, vi_or, _mm256_or_si256)
BINARY(vi, vi_xor, _mm256_xor_si256)
BINARY(vm, vi_greater, _mm256_cmpgt_epi32)
BINARY(vm, vi_equal, _mm256_cmpeq_epi32)
BINARY(vi, vi_shift_right_each, _mm256_srlv_epi32)
BINARY(vi, vi_shuffle_bytes, _mm256_shuffle_epi8)
BINARY(vs, vs_add, _mm256_add_epi16)
BINARY(vs, vs_sub, _mm256_sub_epi16)
BINARY(vs, vs_mul, _mm256_mullo_epi16)
BINARY(vs, vs_mul_high, _mm256_mulhi_epu16)
BINARY(vs, vs_min, _mm256_min_epi16)
BINARY(vs, vs_max, _mm256_max_epi16)
BINARY(vi, vs_dot_pairs, _mm256_madd_epi16)
BINARY(vs, vs_narrow, _mm256_packs_epi32)
BINARY(vi, vs_to_bytes, _mm256_packus_epi16)
BINARY(vs, vs_zip_low, _mm256_unpacklo_epi16)
BINARY(vs, vs_zip_high, _mm256_unpackhi_epi16)
BINARY(vs, vs_zip_low_bytes, _mm256_unpacklo_epi8)
BINARY(vs, vs_zip_high_bytes, _mm256_unpackhi_epi8)
#undef BINARY

PRIMITIVE vi vf_bits(vf a) { return _mm256_castps_si256(a); }
PRIMITIVE vf vf_from_bits(vi a) { return _mm256_castsi256_ps(a); }
PRIMITIVE vf vf_splat(float a) { return _mm256_set1_ps(a); }
PRIMITIVE vf vf_load(const void *p) { return _mm256_loadu_ps((const float *)p); }
PRIMITIVE void vf_store(void *p, vf a) { _mm256_storeu_ps((float *)p, a); }
PRIMITIVE vf vf_fma(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
PRIMITIVE vf vf_floor(vf a) { return _mm256_floor_ps(a); }
PRIMITIVE vf vf_from_int(vi a) { return _mm256_cvtepi32_ps(a); }
PRIMITIVE vi vf_round(vf a) { return _mm256_cvtps_epi32(a); }
PRIMITIVE vi vf_truncate(vf a) { return _mm256_cvttps_epi32(a); }
PRIMITIVE vm vf_greater(vf a, vf b) { return vf_bits(_mm256_cmp_ps(a, b, _CMP_GT_OQ)); }
PRIMITIVE vm vf_equal(vf a, vf b) { return vf_bits(_mm256_cmp_ps(a, b, _CMP_EQ_OQ)); }
PRIMITIVE vf vf_select(vm mask, vf a, vf b) { return _mm256_blendv_ps(b, a, vf_from_bits(mask)); }

PRIMITIVE vi vi_splat(int32_t a) { return _mm256_set1_epi32(a); }
PRIMITIVE vi vi_load(const void *p) { return _mm256_loadu_si256((const vi *)p); }
PRIMITIVE void vi_store(void *p, vi a) { _mm256_storeu_si256((vi *)p, a); }
PRIMITIVE vi vi_shift_left(vi a, int bits) { return _mm256_slli_epi32(a, bits); }
PRIMITIVE vi vi_shift_right(vi a, int bits) { return _mm256_srai_epi32(a, bits); }
PRIMITIVE vm vi_within(vi a, vi last) { return _mm256_cmpeq_epi32(_mm256_min_epu32(a, last), a); }
PRIMITIVE int vm_bits(vm mask) { return _mm256_movemask_ps(vf_from_bits(mask)); }
PRIMITIVE vi vi_load_block(const void *p) { return _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)p)); }

PRIMITIVE vi vs_bits(vs a) { return a; }
PRIMITIVE vs vs_from_bits(vi a) { return a; }
PRIMITIVE vs vs_splat(int16_t a) { return _mm256_set1_epi16(a); }
PRIMITIVE vs vs_load_bytes(const void *p) { return _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)p)); }
PRIMITIVE void vs_store_bytes(void *p, vs a) {
    _mm_storeu_si128((__m128i *)p, _mm_packus_epi16(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1)));
}
PRIMITIVE vs vs_shift_left(vs a, int bits) { return _mm256_slli_epi16(a, bits); }
PRIMITIVE vs vs_shift_right(vs a, int bits) { return _mm256_srli_epi16(a, bits); }

/* A settled value is computed where the source has it. Both kinds are hidden from the optimiser. */
#if defined(__GNUC__) || defined(__clang__)
#define OWN_OPAQUE
PRIMITIVE vf vf_opaque(vf a) { __asm__("" : "+x"(a)); return a; }
PRIMITIVE vf vf_settled(vf a) { __asm__ volatile("" : "+x"(a)); return a; }
#endif

PRIMITIVE vi vi_byte(vi a, int k) {
    const int z = -256 + k; /* the three upper index bytes are negative, which selects zero */
    return _mm256_shuffle_epi8(a, _mm256_setr_epi32(z, z + 4, z + 8, z + 12, z, z + 4, z + 8, z + 12));
}

#define STREAMING_STORES 1
PRIMITIVE void stream_line(void *target, const void *source) {
    _mm256_stream_si256((vi *)target, vi_load(source));
    _mm256_stream_si256((vi *)target + 1, vi_load((const char *)source + 32));
}
PRIMITIVE void finish_streaming(void) { _mm_sfence(); }

PRIMITIVE vi vi_load_bytes(const void *p) { return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)p)); }

/* In each half:  a . . . b . . . c . . . d . . .  ->  a b c d, and then the halves' four are joined. */
PRIMITIVE void vi_store_bytes(void *p, vi a) {
    vi low = _mm256_shuffle_epi8(a, _mm256_set1_epi32(0x0c080400));
    _mm_storel_epi64((__m128i *)p, _mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

/* In each half:  a a . . b b . . c c . . d d . .  ->  a a b b c c d d, and then the halves' eight are joined. */
PRIMITIVE void vi_store_halves(void *p, vi a) {
    vi low = _mm256_shuffle_epi8(a, _mm256_set1_epi64x(0x0d0c090805040100));
    _mm_storeu_si128((__m128i *)p, _mm_unpacklo_epi64(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

PRIMITIVE void vi_store_triples(void *p, vi a) {
    /* The upper half is rotated so that its first 4 bytes complete the lower half's 12:
     *     a a a . b b b . c c c . d d d . | e e e . f f f . g g g . h h h .
     * ->  a a a b b b c c c d d d 0 0 0 0 | f f g g g h h h 0 0 0 0 e e e f
     */
    vi packed = _mm256_shuffle_epi8(a, _mm256_setr_epi32(0x04020100, 0x09080605, 0x0e0d0c0a, -1,
                                                         0x09080605, 0x0e0d0c0a, -1, 0x04020100));
    __m128i upper = _mm256_extracti128_si256(packed, 1);
    _mm_storeu_si128((__m128i *)p, _mm_blend_epi32(_mm256_castsi256_si128(packed), upper, 8));
    _mm_storel_epi64((__m128i *)((char *)p + 16), upper);
}

PRIMITIVE vi join(__m128i low, __m128i high) { return _mm256_inserti128_si256(_mm256_castsi128_si256(low), high, 1); }
PRIMITIVE vi vi_gather(const char *base, const int32_t *offsets) {
#define TWO(i) _mm256_blend_epi32(vi_splat(load_word(base + offsets[i])), vi_splat(load_word(base + offsets[i + 1])), 0xaa)
    return _mm256_blend_epi32(_mm256_blend_epi32(TWO(0), TWO(2), 0xcc), _mm256_blend_epi32(TWO(4), TWO(6), 0xcc), 0xf0);
#undef TWO
}

#define OWN_GATHER_BYTES
PRIMITIVE void gather_bytes(void *p, const char *base, const int32_t *offsets) {
    __m128i r = _mm_cvtsi32_si128(load_word(base + offsets[0]));
#define INSERT(i) r = _mm_insert_epi8(r, base[offsets[i]], i)
    INSERT(1); INSERT(2); INSERT(3); INSERT(4); INSERT(5); INSERT(6); INSERT(7);
#undef INSERT
    _mm_storel_epi64((__m128i *)p, r);
}

PRIMITIVE vi splat_pair(const char *p) { int64_t v; memcpy(&v, p, 8); return _mm256_set1_epi64x(v); }
PRIMITIVE vi two_pairs(const char *base, const int32_t *offsets) {
    return _mm256_blend_epi32(splat_pair(base + offsets[0]), splat_pair(base + offsets[1]), 0xcc);
}

PRIMITIVE void vi_gather_pairs(const char *base, const int32_t *offsets, vi *first, vi *second) {
    vi a = _mm256_blend_epi32(two_pairs(base, offsets), two_pairs(base, offsets + 4), 0xf0);
    vi b = _mm256_blend_epi32(two_pairs(base, offsets + 2), two_pairs(base, offsets + 6), 0xf0);
    *first = vf_bits(_mm256_shuffle_ps(vf_from_bits(a), vf_from_bits(b), 0x88));
    *second = vf_bits(_mm256_shuffle_ps(vf_from_bits(a), vf_from_bits(b), 0xdd));
}

PRIMITIVE vf vf_load_quads(const void *low, const void *high) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps((const float *)low)),
                                _mm_loadu_ps((const float *)high), 1);
}

PRIMITIVE void vf_store_quads(void *low, void *high, vf a) {
    _mm_storeu_ps((float *)low, _mm256_castps256_ps128(a));
    _mm_storeu_ps((float *)high, _mm256_extractf128_ps(a, 1));
}

PRIMITIVE vf vf_low_quads(vf a, vf b) { return _mm256_insertf128_ps(a, _mm256_castps256_ps128(b), 1); }
PRIMITIVE vf vf_high_quads(vf a, vf b) { return _mm256_permute2f128_ps(a, b, 0x31); }

PRIMITIVE vf vf_spread(vf a, int k) {
    return k == 0 ? _mm256_shuffle_ps(a, a, 0x00) : k == 1 ? _mm256_shuffle_ps(a, a, 0x55)
         : k == 2 ? _mm256_shuffle_ps(a, a, 0xaa) : _mm256_shuffle_ps(a, a, 0xff);
}

PRIMITIVE void vf_transpose_quads(vf *v) {
    vf a = _mm256_unpacklo_ps(v[0], v[1]), b = _mm256_unpackhi_ps(v[0], v[1]);
    vf c = _mm256_unpacklo_ps(v[2], v[3]), d = _mm256_unpackhi_ps(v[2], v[3]);
    v[0] = _mm256_shuffle_ps(a, c, 0x44);
    v[1] = _mm256_shuffle_ps(a, c, 0xee);
    v[2] = _mm256_shuffle_ps(b, d, 0x44);
    v[3] = _mm256_shuffle_ps(b, d, 0xee);
}

PRIMITIVE vi vi_load_triples(const void *p) {
    return _mm256_shuffle_epi8(vf_bits(vf_load_quads(p, (const char *)p + 8)),
                               _mm256_setr_epi8(0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11, -1,
                                                4, 5, 6, -1, 7, 8, 9, -1, 10, 11, 12, -1, 13, 14, 15, -1));
}

PRIMITIVE void vf_load_triples(const void *p, vf *v) {
    const float *in = (const float *)p;
    vf a = vf_load_quads(in, in + 12), b = vf_load_quads(in + 4, in + 16), c = vf_load_quads(in + 8, in + 20);
    v[0] = _mm256_permute_ps(_mm256_blend_ps(_mm256_blend_ps(a, b, 0x44), c, 0x22), 0x6c);
    v[1] = _mm256_permute_ps(_mm256_blend_ps(_mm256_blend_ps(b, c, 0x44), a, 0x22), 0xb1);
    v[2] = _mm256_permute_ps(_mm256_blend_ps(_mm256_blend_ps(c, a, 0x44), b, 0x22), 0xc6);
}

PRIMITIVE void vf_store_triples(void *p, vf r, vf g, vf b) {
    float *out = (float *)p;
    r = _mm256_shuffle_ps(r, r, 0x6c); /* r0 r3 r2 r1 */
    g = _mm256_shuffle_ps(g, g, 0xb1); /* g1 g0 g3 g2 */
    b = _mm256_shuffle_ps(b, b, 0xc6); /* b2 b1 b0 b3 */
    vf_store_quads(out, out + 12, _mm256_blend_ps(_mm256_blend_ps(r, g, 0x22), b, 0x44));
    vf_store_quads(out + 4, out + 16, _mm256_blend_ps(_mm256_blend_ps(g, b, 0x22), r, 0x44));
    vf_store_quads(out + 8, out + 20, _mm256_blend_ps(_mm256_blend_ps(b, r, 0x22), g, 0x44));
}

#define HALVES(first, second) { vd r; r.low = (first); r.high = (second); return r; }
#define BINARY(name, f) PRIMITIVE vd name(vd a, vd b) HALVES(f(a.low, b.low), f(a.high, b.high))
BINARY(vd_add, _mm256_add_pd)
BINARY(vd_sub, _mm256_sub_pd)
BINARY(vd_mul, _mm256_mul_pd)
BINARY(vd_div, _mm256_div_pd)
BINARY(vd_min, _mm256_min_pd)
BINARY(vd_max, _mm256_max_pd)

PRIMITIVE vd vd_splat(double a) HALVES(_mm256_set1_pd(a), _mm256_set1_pd(a))
PRIMITIVE vd vd_load(const void *p) HALVES(_mm256_loadu_pd((const double *)p), _mm256_loadu_pd((const double *)p + 4))
PRIMITIVE void vd_store(void *p, vd a) { _mm256_storeu_pd((double *)p, a.low); _mm256_storeu_pd((double *)p + 4, a.high); }
PRIMITIVE vd vd_fma(vd a, vd b, vd c) HALVES(_mm256_fmadd_pd(a.low, b.low, c.low), _mm256_fmadd_pd(a.high, b.high, c.high))
PRIMITIVE vd vd_floor(vd a) HALVES(_mm256_floor_pd(a.low), _mm256_floor_pd(a.high))
PRIMITIVE vd vd_from_int(vi a)
    HALVES(_mm256_cvtepi32_pd(_mm256_castsi256_si128(a)), _mm256_cvtepi32_pd(_mm256_extracti128_si256(a, 1)))
PRIMITIVE vd vd_widen(vf a) HALVES(_mm256_cvtps_pd(_mm256_castps256_ps128(a)), _mm256_cvtps_pd(_mm256_extractf128_ps(a, 1)))
PRIMITIVE vi vd_truncate(vd a) { return join(_mm256_cvttpd_epi32(a.low), _mm256_cvttpd_epi32(a.high)); }
PRIMITIVE vf vd_narrow(vd a) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm256_cvtpd_ps(a.low)), _mm256_cvtpd_ps(a.high), 1);
}

PRIMITIVE vm vd_greater(vd a, vd b) {
    vf low = _mm256_castpd_ps(_mm256_cmp_pd(a.low, b.low, _CMP_GT_OQ));
    vf high = _mm256_castpd_ps(_mm256_cmp_pd(a.high, b.high, _CMP_GT_OQ));
    return _mm256_permute4x64_epi64(vf_bits(_mm256_shuffle_ps(low, high, 0x88)), 0xd8);
}

#define CHOOSE(half, a, b, test) _mm256_blendv_pd(y.half, x.half, _mm256_cmp_pd(a.half, b.half, test))
PRIMITIVE vd vd_if_greater(vd a, vd b, vd x, vd y) HALVES(CHOOSE(low, a, b, _CMP_GT_OQ), CHOOSE(high, a, b, _CMP_GT_OQ))
PRIMITIVE vd vd_if_nan(vd a, vd x, vd y) HALVES(CHOOSE(low, a, a, _CMP_UNORD_Q), CHOOSE(high, a, a, _CMP_UNORD_Q))

#undef HALVES
#undef BINARY
#undef CHOOSE

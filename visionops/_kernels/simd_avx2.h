/* AVX2 with FMA. Gathers are plain loads and inserts: the gather instructions are slower on AMD. */
#include <immintrin.h>

typedef __m256 vf;
typedef __m256i vi;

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
BINARY(vi, vi_greater, _mm256_cmpgt_epi32)
BINARY(vi, vi_shift_right_each, _mm256_srlv_epi32)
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
PRIMITIVE vi vf_greater(vf a, vf b) { return vf_bits(_mm256_cmp_ps(a, b, _CMP_GT_OQ)); }
PRIMITIVE vi vf_equal(vf a, vf b) { return vf_bits(_mm256_cmp_ps(a, b, _CMP_EQ_OQ)); }
PRIMITIVE vf vf_select(vi mask, vf a, vf b) { return _mm256_blendv_ps(b, a, vf_from_bits(mask)); }

PRIMITIVE vi vi_splat(int32_t a) { return _mm256_set1_epi32(a); }
PRIMITIVE vi vi_load(const void *p) { return _mm256_loadu_si256((const vi *)p); }
PRIMITIVE void vi_store(void *p, vi a) { _mm256_storeu_si256((vi *)p, a); }
PRIMITIVE vi vi_shift_left(vi a, int bits) { return _mm256_slli_epi32(a, bits); }
PRIMITIVE vi vi_within(vi a, vi last) { return _mm256_cmpeq_epi32(_mm256_min_epu32(a, last), a); }
PRIMITIVE int vi_mask_bits(vi mask) { return _mm256_movemask_ps(vf_from_bits(mask)); }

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

PRIMITIVE void vi_store_bytes(void *p, vi a) {
    vi low = _mm256_shuffle_epi8(a, _mm256_set1_epi32(0x0c080400));
    _mm_storel_epi64((__m128i *)p, _mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

PRIMITIVE void vi_store_halves(void *p, vi a) {
    vi low = _mm256_shuffle_epi8(a, _mm256_set1_epi64x(0x0d0c090805040100));
    _mm_storeu_si128((__m128i *)p, _mm_unpacklo_epi64(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

PRIMITIVE void vi_store_triples(void *p, vi a) {
    /* The upper half is rotated so that its first 4 bytes complete the lower half's 12. */
    vi packed = _mm256_shuffle_epi8(a, _mm256_setr_epi32(0x04020100, 0x09080605, 0x0e0d0c0a, -1,
                                                         0x09080605, 0x0e0d0c0a, -1, 0x04020100));
    __m128i upper = _mm256_extracti128_si256(packed, 1);
    _mm_storeu_si128((__m128i *)p, _mm_blend_epi32(_mm256_castsi256_si128(packed), upper, 8));
    _mm_storel_epi64((__m128i *)((char *)p + 16), upper);
}

PRIMITIVE __m128i gather_quad(const char *base, const int32_t *offsets) {
    __m128i r = _mm_cvtsi32_si128(load_word(base + offsets[0]));
    r = _mm_insert_epi32(r, load_word(base + offsets[1]), 1);
    r = _mm_insert_epi32(r, load_word(base + offsets[2]), 2);
    return _mm_insert_epi32(r, load_word(base + offsets[3]), 3);
}

PRIMITIVE vi join(__m128i low, __m128i high) { return _mm256_inserti128_si256(_mm256_castsi128_si256(low), high, 1); }
PRIMITIVE vi vi_gather(const char *base, const int32_t *offsets) {
    return join(gather_quad(base, offsets), gather_quad(base, offsets + 4));
}

PRIMITIVE void gather_bytes(void *p, const char *base, const int32_t *offsets) {
    __m128i r = _mm_cvtsi32_si128(load_word(base + offsets[0]));
#define INSERT(i) r = _mm_insert_epi8(r, base[offsets[i]], i)
    INSERT(1); INSERT(2); INSERT(3); INSERT(4); INSERT(5); INSERT(6); INSERT(7);
#undef INSERT
    _mm_storel_epi64((__m128i *)p, r);
}

PRIMITIVE __m128i two_pairs(const char *base, const int32_t *offsets) {
    __m128 low = _mm_castsi128_ps(_mm_loadl_epi64((const __m128i *)(base + offsets[0])));
    return _mm_castps_si128(_mm_loadh_pi(low, (const __m64 *)(base + offsets[1])));
}

PRIMITIVE void vi_gather_pairs(const char *base, const int32_t *offsets, vi *first, vi *second) {
    vi a = join(two_pairs(base, offsets), two_pairs(base, offsets + 4));
    vi b = join(two_pairs(base, offsets + 2), two_pairs(base, offsets + 6));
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

PRIMITIVE void vf_store_triples(void *p, vf r, vf g, vf b) {
    float *out = (float *)p;
    r = _mm256_shuffle_ps(r, r, 0x6c); /* r0 r3 r2 r1 */
    g = _mm256_shuffle_ps(g, g, 0xb1); /* g1 g0 g3 g2 */
    b = _mm256_shuffle_ps(b, b, 0xc6); /* b2 b1 b0 b3 */
    vf_store_quads(out, out + 12, _mm256_blend_ps(_mm256_blend_ps(r, g, 0x22), b, 0x44));
    vf_store_quads(out + 4, out + 16, _mm256_blend_ps(_mm256_blend_ps(g, b, 0x22), r, 0x44));
    vf_store_quads(out + 8, out + 20, _mm256_blend_ps(_mm256_blend_ps(b, r, 0x22), g, 0x44));
}

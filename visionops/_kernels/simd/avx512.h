/* AVX-512 F, BW, DQ and VL. */
#include <immintrin.h>

#define LANES 16
#define FUSES 1

typedef __m512 vf;
typedef __m512i vi, vs;
typedef __mmask16 vm;
typedef struct { __m512d low, high; } vd;

#define BINARY(result, type, name, intrinsic) PRIMITIVE result name(type a, type b) { return _mm512_##intrinsic(a, b); }
BINARY(vf, vf, vf_add, add_ps)
BINARY(vf, vf, vf_sub, sub_ps)
BINARY(vf, vf, vf_mul, mul_ps)
BINARY(vf, vf, vf_div, div_ps)
BINARY(vf, vf, vf_min, min_ps)
BINARY(vf, vf, vf_max, max_ps)
BINARY(vi, vi, vi_add, add_epi32)
BINARY(vi, vi, vi_sub, sub_epi32)
BINARY(vi, vi, vi_mul, mullo_epi32)
BINARY(vi, vi, vi_min, min_epi32)
BINARY(vi, vi, vi_max, max_epi32)
BINARY(vi, vi, vi_and, and_si512)
BINARY(vi, vi, vi_or, or_si512)
BINARY(vi, vi, vi_xor, xor_si512)
BINARY(vm, vi, vi_greater, cmpgt_epi32_mask)
BINARY(vm, vi, vi_equal, cmpeq_epi32_mask)
BINARY(vm, vi, vi_within, cmple_epu32_mask)
BINARY(vi, vi, vi_shift_right_each, srlv_epi32)
BINARY(vi, vi, vi_shuffle_bytes, shuffle_epi8)
BINARY(vs, vs, vs_add, add_epi16)
BINARY(vs, vs, vs_sub, sub_epi16)
BINARY(vs, vs, vs_mul, mullo_epi16)
BINARY(vs, vs, vs_mul_high, mulhi_epu16)
BINARY(vs, vs, vs_min, min_epi16)
BINARY(vs, vs, vs_max, max_epi16)
BINARY(vi, vs, vs_dot_pairs, madd_epi16)
BINARY(vs, vi, vs_narrow, packs_epi32)
BINARY(vi, vs, vs_to_bytes, packus_epi16)
BINARY(vs, vs, vs_zip_low, unpacklo_epi16)
BINARY(vs, vs, vs_zip_high, unpackhi_epi16)
BINARY(vs, vi, vs_zip_low_bytes, unpacklo_epi8)
BINARY(vs, vi, vs_zip_high_bytes, unpackhi_epi8)
#undef BINARY

PRIMITIVE vm vm_splat(int a) { return a ? 0xffff : 0; }
PRIMITIVE vm vm_and(vm a, vm b) { return _kand_mask16(a, b); }
PRIMITIVE vm vm_or(vm a, vm b) { return _kor_mask16(a, b); }
PRIMITIVE vm vm_not(vm a) { return _knot_mask16(a); }
PRIMITIVE int vm_bits(vm mask) { return mask; }
PRIMITIVE int vm_lane(const vm *mask, int lane) { return *mask >> lane & 1; }

PRIMITIVE vi vf_bits(vf a) { return _mm512_castps_si512(a); }
PRIMITIVE vf vf_from_bits(vi a) { return _mm512_castsi512_ps(a); }
PRIMITIVE vf vf_splat(float a) { return _mm512_set1_ps(a); }
PRIMITIVE vf vf_load(const void *p) { return _mm512_loadu_ps(p); }
PRIMITIVE void vf_store(void *p, vf a) { _mm512_storeu_ps(p, a); }
PRIMITIVE vf vf_fma(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
PRIMITIVE vf vf_floor(vf a) { return _mm512_roundscale_ps(a, _MM_FROUND_FLOOR); }
PRIMITIVE vf vf_from_int(vi a) { return _mm512_cvtepi32_ps(a); }
PRIMITIVE vi vf_round(vf a) { return _mm512_cvtps_epi32(a); }
PRIMITIVE vi vf_truncate(vf a) { return _mm512_cvttps_epi32(a); }
PRIMITIVE vm vf_greater(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }
PRIMITIVE vm vf_equal(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ); }
PRIMITIVE vf vf_select(vm mask, vf a, vf b) { return _mm512_mask_blend_ps(mask, b, a); }

#if defined(__GNUC__) || defined(__clang__)
#define OWN_OPAQUE
PRIMITIVE vf vf_opaque(vf a) { __asm__("" : "+v"(a)); return a; }
PRIMITIVE vf vf_settled(vf a) { __asm__ volatile("" : "+v"(a)); return a; }
#endif

PRIMITIVE vi vi_splat(int32_t a) { return _mm512_set1_epi32(a); }
PRIMITIVE vi vi_load(const void *p) { return _mm512_loadu_si512(p); }
PRIMITIVE void vi_store(void *p, vi a) { _mm512_storeu_si512(p, a); }
PRIMITIVE vi vi_keep(vm mask, vi a) { return _mm512_maskz_mov_epi32(mask, a); }
PRIMITIVE vi vi_shift_left(vi a, int bits) { return _mm512_slli_epi32(a, bits); }
PRIMITIVE vi vi_shift_right(vi a, int bits) { return _mm512_srai_epi32(a, bits); }
PRIMITIVE __m128i load_block(const void *p) { return _mm_loadu_si128((const __m128i *)p); }
PRIMITIVE vi vi_load_block(const void *p) { return _mm512_broadcast_i32x4(load_block(p)); }
PRIMITIVE vi vi_load_bytes(const void *p) { return _mm512_cvtepu8_epi32(load_block(p)); }
PRIMITIVE void vi_store_bytes(void *p, vi a) { _mm_storeu_si128((__m128i *)p, _mm512_cvtepi32_epi8(a)); }
PRIMITIVE void vi_store_halves(void *p, vi a) { _mm256_storeu_si256((__m256i *)p, _mm512_cvtepi32_epi16(a)); }
PRIMITIVE vi vi_gather(const char *base, const int32_t *offsets) { return _mm512_i32gather_epi32(vi_load(offsets), base, 1); }

#define OWN_PARTIAL_VECTORS
PRIMITIVE __mmask64 first_bytes(ptrdiff_t count) { return ((uint64_t)1 << count) - 1; }
PRIMITIVE vi vi_load_some(const void *p, ptrdiff_t bytes) { return _mm512_maskz_loadu_epi8(first_bytes(bytes), p); }
PRIMITIVE void vi_store_some(void *p, vi a, ptrdiff_t bytes) { _mm512_mask_storeu_epi8(p, first_bytes(bytes), a); }

PRIMITIVE void vi_gather_pairs(const char *base, const int32_t *offsets, vi *first, vi *second) {
    *first = vi_gather(base, offsets);
    *second = vi_gather(base + 4, offsets);
}

PRIMITIVE vi vi_byte(vi a, int k) {
    const int z = -256 + k; /* the three upper index bytes are negative, which selects zero */
    return _mm512_shuffle_epi8(a, _mm512_set4_epi32(z + 12, z + 8, z + 4, z));
}

PRIMITIVE vi vi_load_triples(const void *p) {
    vi bytes = _mm512_inserti32x4(_mm512_castsi256_si512(_mm256_loadu_si256((const __m256i *)p)),
                                  load_block((const char *)p + 32), 2);
    bytes = _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 0, 9, 10, 11, 0), bytes);
    return _mm512_shuffle_epi8(bytes, _mm512_set4_epi32(~0x00f4f5f6, ~0x00f7f8f9, ~0x00fafbfc, ~0x00fdfeff));
}

PRIMITIVE void vi_store_triples(void *p, vi a) {
    a = _mm512_shuffle_epi8(a, _mm512_set4_epi32(-1, 0x0e0d0c0a, 0x09080605, 0x04020100));
    a = _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0), a);
    _mm256_storeu_si256((__m256i *)p, _mm512_castsi512_si256(a));
    _mm_storeu_si128((__m128i *)p + 2, _mm512_extracti32x4_epi32(a, 2));
}

/* 3 and 16 are coprime, so each lane of the three vectors holds each channel once: blend, and then permute. */
PRIMITIVE vf every_third(vf a, vf b, vf c) { return vf_select(0x4924, b, vf_select(0x2492, c, a)); }
PRIMITIVE vi thirds(int step, int start) {
    vi lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    return vi_add(vi_mul(lanes, vi_splat(step)), vi_splat(start));
}

PRIMITIVE void vf_load_triples(const void *p, vf *v) {
    vf a = vf_load(p), b = vf_load((const float *)p + 16), c = vf_load((const float *)p + 32);
    v[0] = _mm512_permutexvar_ps(thirds(3, 0), every_third(a, b, c));
    v[1] = _mm512_permutexvar_ps(thirds(3, 1), every_third(b, c, a));
    v[2] = _mm512_permutexvar_ps(thirds(3, 2), every_third(c, a, b));
}

PRIMITIVE void vf_store_triples(void *p, vf r, vf g, vf b) {
    r = _mm512_permutexvar_ps(thirds(11, 0), r); /* 11 * 3 is 1 modulo 16 */
    g = _mm512_permutexvar_ps(thirds(11, -11), g);
    b = _mm512_permutexvar_ps(thirds(11, -22), b);
    vf_store(p, every_third(r, b, g));
    vf_store((float *)p + 16, every_third(g, r, b));
    vf_store((float *)p + 32, every_third(b, g, r));
}

PRIMITIVE vf vf_load_blocks(char **rows, ptrdiff_t offset) {
    vi a = _mm512_inserti32x4(_mm512_castsi128_si512(load_block(rows[0] + offset)), load_block(rows[4] + offset), 1);
    a = _mm512_inserti32x4(a, load_block(rows[8] + offset), 2);
    return vf_from_bits(_mm512_inserti32x4(a, load_block(rows[12] + offset), 3));
}

PRIMITIVE void vf_store_blocks(char **rows, ptrdiff_t offset, vf a) {
    _mm_storeu_ps((float *)(rows[0] + offset), _mm512_castps512_ps128(a));
    _mm_storeu_ps((float *)(rows[4] + offset), _mm512_extractf32x4_ps(a, 1));
    _mm_storeu_ps((float *)(rows[8] + offset), _mm512_extractf32x4_ps(a, 2));
    _mm_storeu_ps((float *)(rows[12] + offset), _mm512_extractf32x4_ps(a, 3));
}

PRIMITIVE void vf_transpose_quads(vf *v) {
    vf a = _mm512_unpacklo_ps(v[0], v[1]), b = _mm512_unpackhi_ps(v[0], v[1]);
    vf c = _mm512_unpacklo_ps(v[2], v[3]), d = _mm512_unpackhi_ps(v[2], v[3]);
    v[0] = _mm512_shuffle_ps(a, c, 0x44);
    v[1] = _mm512_shuffle_ps(a, c, 0xee);
    v[2] = _mm512_shuffle_ps(b, d, 0x44);
    v[3] = _mm512_shuffle_ps(b, d, 0xee);
}

PRIMITIVE vi vs_bits(vs a) { return a; }
PRIMITIVE vs vs_from_bits(vi a) { return a; }
PRIMITIVE vs vs_splat(int16_t a) { return _mm512_set1_epi16(a); }
PRIMITIVE vs vs_shift_left(vs a, int bits) { return _mm512_slli_epi16(a, bits); }
PRIMITIVE vs vs_shift_right(vs a, int bits) { return _mm512_srli_epi16(a, bits); }
PRIMITIVE vs vs_load_bytes(const void *p) { return _mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)p)); }
PRIMITIVE void vs_store_bytes(void *p, vs a) {
    _mm256_storeu_si256((__m256i *)p, _mm512_cvtusepi16_epi8(vs_max(a, vs_splat(0))));
}

#define HALVES(first, second) { vd r; r.low = (first); r.high = (second); return r; }
#define BINARY(name) \
    PRIMITIVE vd vd_##name(vd a, vd b) HALVES(_mm512_##name##_pd(a.low, b.low), _mm512_##name##_pd(a.high, b.high))
BINARY(add)
BINARY(sub)
BINARY(mul)
BINARY(div)
BINARY(min)
BINARY(max)

PRIMITIVE vd vd_splat(double a) HALVES(_mm512_set1_pd(a), _mm512_set1_pd(a))
PRIMITIVE vd vd_load(const void *p) HALVES(_mm512_loadu_pd(p), _mm512_loadu_pd((const double *)p + 8))
PRIMITIVE void vd_store(void *p, vd a) { _mm512_storeu_pd(p, a.low); _mm512_storeu_pd((double *)p + 8, a.high); }
PRIMITIVE vd vd_fma(vd a, vd b, vd c) HALVES(_mm512_fmadd_pd(a.low, b.low, c.low), _mm512_fmadd_pd(a.high, b.high, c.high))
PRIMITIVE vd vd_floor(vd a) HALVES(_mm512_roundscale_pd(a.low, _MM_FROUND_FLOOR), _mm512_roundscale_pd(a.high, _MM_FROUND_FLOOR))
PRIMITIVE vd vd_from_int(vi a)
    HALVES(_mm512_cvtepi32_pd(_mm512_castsi512_si256(a)), _mm512_cvtepi32_pd(_mm512_extracti32x8_epi32(a, 1)))
PRIMITIVE vd vd_widen(vf a) HALVES(_mm512_cvtps_pd(_mm512_castps512_ps256(a)), _mm512_cvtps_pd(_mm512_extractf32x8_ps(a, 1)))
PRIMITIVE vi vd_truncate(vd a) {
    return _mm512_inserti32x8(_mm512_castsi256_si512(_mm512_cvttpd_epi32(a.low)), _mm512_cvttpd_epi32(a.high), 1);
}
PRIMITIVE vf vd_narrow(vd a) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(a.low)), _mm512_cvtpd_ps(a.high), 1);
}
PRIMITIVE vm vd_greater(vd a, vd b) {
    return _mm512_kunpackb(_mm512_cmp_pd_mask(a.high, b.high, _CMP_GT_OQ), _mm512_cmp_pd_mask(a.low, b.low, _CMP_GT_OQ));
}

#define CHOOSE(half, a, b, test) _mm512_mask_blend_pd(_mm512_cmp_pd_mask(a.half, b.half, test), y.half, x.half)
PRIMITIVE vd vd_if_greater(vd a, vd b, vd x, vd y) HALVES(CHOOSE(low, a, b, _CMP_GT_OQ), CHOOSE(high, a, b, _CMP_GT_OQ))
PRIMITIVE vd vd_if_nan(vd a, vd x, vd y) HALVES(CHOOSE(low, a, a, _CMP_UNORD_Q), CHOOSE(high, a, a, _CMP_UNORD_Q))

#undef HALVES
#undef BINARY
#undef CHOOSE

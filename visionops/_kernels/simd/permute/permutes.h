/* The permute family's own primitives, for AVX-512 with VBMI. ../permutes.pxd declares and documents them. */
#include "simd.h"

PRIMITIVE vi vb_add(vi a, vi b) { return _mm512_add_epi8(a, b); }

PRIMITIVE vi vb_look_up(const vi *table, int vectors, vi indices) {
    __mmask64 is_late = _mm512_movepi8_mask(indices); /* from 128 on */
    vi early = _mm512_permutex2var_epi8(table[0], indices, table[1]);
    if (vectors == 3) return _mm512_mask_permutexvar_epi8(early, is_late, indices, table[2]);
    return _mm512_mask_blend_epi8(is_late, early, _mm512_permutex2var_epi8(table[2], indices, table[3]));
}

PRIMITIVE vi vb_with_byte(vi a, int k, vi b, int j) {
    vi from = _mm512_add_epi8(_mm512_set4_epi32(0x0c0c0c0c, 0x08080808, 0x04040404, 0), _mm512_set1_epi8((char)j));
    return _mm512_mask_shuffle_epi8(a, (__mmask64)0x1111111111111111 << k, b, from);
}

PRIMITIVE char *next_row(char **row, ptrdiff_t stride) {
    char *current = *row;
    *row = advanced(current, stride);
    return current;
}

PRIMITIVE vi vb_load_four_rows(char **row, ptrdiff_t stride) {
    vi a = _mm512_castsi128_si512(load_block(next_row(row, stride)));
    a = _mm512_inserti32x4(a, load_block(next_row(row, stride)), 1);
    a = _mm512_inserti32x4(a, load_block(next_row(row, stride)), 2);
    return _mm512_inserti32x4(a, load_block(next_row(row, stride)), 3);
}

PRIMITIVE __m256i load_row(const char *p, int bytes) {
    return bytes == 32 ? _mm256_loadu_si256((const __m256i *)p) : _mm256_maskz_loadu_epi8((1u << bytes) - 1, p);
}

PRIMITIVE vi vb_load_two_rows(char **row, ptrdiff_t stride, int bytes) {
    vi a = _mm512_castsi256_si512(load_row(next_row(row, stride), bytes));
    return _mm512_inserti64x4(a, load_row(next_row(row, stride), bytes), 1);
}

#define EACH_BLOCK(step) step(_mm512_castsi512_si128(a)); step(_mm512_extracti32x4_epi32(a, 1)); \
                         step(_mm512_extracti32x4_epi32(a, 2)); step(_mm512_extracti32x4_epi32(a, 3))

PRIMITIVE void store_two_rows(char **row, ptrdiff_t stride, __m128i block) {
    _mm_storel_pi((__m64 *)next_row(row, stride), _mm_castsi128_ps(block));
    _mm_storeh_pi((__m64 *)next_row(row, stride), _mm_castsi128_ps(block));
}

PRIMITIVE void vb_store_eight_rows(char *row, ptrdiff_t stride, vi a) {
#define STORE(block) store_two_rows(&row, stride, block)
    EACH_BLOCK(STORE);
#undef STORE
}

PRIMITIVE void vb_store_four_rows(char *row, ptrdiff_t stride, vi a, int bytes) {
#define STORE(block) bytes == 16 ? _mm_storeu_si128((__m128i *)next_row(&row, stride), block) \
                                 : _mm_mask_storeu_epi32(next_row(&row, stride), (1 << bytes / 4) - 1, block)
    EACH_BLOCK(STORE);
#undef STORE
}

PRIMITIVE void store_three_planes(char *p, ptrdiff_t plane_stride, __m128i block) {
    int32_t first = _mm_cvtsi128_si32(block), second = _mm_extract_epi32(block, 1), third = _mm_extract_epi32(block, 2);
    memcpy(p, &first, 4);
    memcpy(p + plane_stride, &second, 4);
    memcpy(p + 2 * plane_stride, &third, 4);
}

PRIMITIVE void vb_store_planes(char *row, ptrdiff_t stride, ptrdiff_t plane_stride, vi a) {
#define STORE(block) store_three_planes(next_row(&row, stride), plane_stride, block)
    EACH_BLOCK(STORE);
#undef STORE
}

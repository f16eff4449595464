/* AVX2. As in ../avx2.h, gathers are broadcasts and blends. */

/* AVX2 cannot convert to int64. But adding 1.5 * 2^52 leaves a whole number in the low bits of the sum. */
PRIMITIVE vi whole_numbers(__m256d a) {
    __m256d shift = _mm256_set1_pd(6755399441055744.0);
    return _mm256_sub_epi64(_mm256_castpd_si256(_mm256_add_pd(a, shift)), _mm256_castpd_si256(shift));
}

PRIMITIVE void store_offsets(int64_t *offsets, vd a) {
    vi_store(offsets, whole_numbers(a.low));
    vi_store(offsets + 4, whole_numbers(a.high));
}

PRIMITIVE vi splat_element(const char *p, int size) {
    int16_t half;
    if (size == 4) return vi_splat(load_word(p));
    if (size == 1) return _mm256_set1_epi8(*p);
    memcpy(&half, p, 2);
    return vs_splat(half);
}

PRIMITIVE vi gather_words(const char *base, const int64_t *offsets, int size) {
#define ONE(i) splat_element(base + offsets[i], size)
#define FOUR(i) _mm256_blend_epi32(_mm256_blend_epi32(ONE(i), ONE(i + 1), 0xaa), \
                                   _mm256_blend_epi32(ONE(i + 2), ONE(i + 3), 0xaa), 0xcc)
    vi words = _mm256_blend_epi32(FOUR(0), FOUR(4), 0xf0);
    return size == 4 ? words : vi_and(words, vi_splat(size == 1 ? 0xff : 0xffff));
#undef FOUR
#undef ONE
}

/* The 8 bytes at offsets a, b, c and d. */
PRIMITIVE vi four_pairs(const char *base, const int64_t *offsets, int a, int b, int c, int d) {
#define TWO(i, j) _mm256_blend_epi32(splat_pair(base + offsets[i]), splat_pair(base + offsets[j]), 0xcc)
    return _mm256_blend_epi32(TWO(a, b), TWO(c, d), 0xf0);
#undef TWO
}

PRIMITIVE void gather_float_pairs(const char *base, const int64_t *offsets, vf *first, vf *second) {
    vf a = vf_from_bits(four_pairs(base, offsets, 0, 1, 4, 5)), b = vf_from_bits(four_pairs(base, offsets, 2, 3, 6, 7));
    *first = _mm256_shuffle_ps(a, b, 0x88);
    *second = _mm256_shuffle_ps(a, b, 0xdd);
}

PRIMITIVE vd gather_doubles(const char *base, const int64_t *offsets) {
    vd r;
    r.low = _mm256_castsi256_pd(four_pairs(base, offsets, 0, 1, 2, 3));
    r.high = _mm256_castsi256_pd(four_pairs(base, offsets, 4, 5, 6, 7));
    return r;
}

PRIMITIVE void four_double_pairs(const char *base, const int64_t *offsets, __m256d *first, __m256d *second) {
    __m256d even = _mm256_castps_pd(vf_load_quads(base + offsets[0], base + offsets[2]));
    __m256d odd = _mm256_castps_pd(vf_load_quads(base + offsets[1], base + offsets[3]));
    *first = _mm256_unpacklo_pd(even, odd);
    *second = _mm256_unpackhi_pd(even, odd);
}

PRIMITIVE void gather_double_pairs(const char *base, const int64_t *offsets, vd *first, vd *second) {
    four_double_pairs(base, offsets, &first->low, &second->low);
    four_double_pairs(base, offsets + 4, &first->high, &second->high);
}

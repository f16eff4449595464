/* The codec family's primitives for AVX2. */

PRIMITIVE vi vb_splat(uint8_t a) { return _mm256_set1_epi8((char)a); }
PRIMITIVE vi vb_add(vi a, vi b) { return _mm256_add_epi8(a, b); }
PRIMITIVE vi vb_excess(vi a, vi b) { return _mm256_subs_epu8(a, b); }
PRIMITIVE vi vb_min(vi a, vi b) { return _mm256_min_epu8(a, b); }
PRIMITIVE vi vb_max(vi a, vi b) { return _mm256_max_epu8(a, b); }
PRIMITIVE vi vb_equal(vi a, vi b) { return _mm256_cmpeq_epi8(a, b); }
PRIMITIVE vi vb_select(vi mask, vi a, vi b) { return _mm256_blendv_epi8(b, a, mask); }

/* The instruction rounds up, which adds 1 where the sum is odd. */
PRIMITIVE vi vb_mean(vi a, vi b) { return _mm256_sub_epi8(_mm256_avg_epu8(a, b), vi_and(vi_xor(a, b), vb_splat(1))); }

PRIMITIVE int vb_find(vi a, uint8_t value) {
    uint32_t matches = (uint32_t)_mm256_movemask_epi8(vb_equal(a, vb_splat(value)));
    return (int)trailing_zeros(matches | (uint64_t)1 << 32);
}

PRIMITIVE int count_at_most(const uint16_t *rising, uint16_t limit) {
    vs excess = _mm256_subs_epu16(vi_load(rising), vs_splat((int16_t)limit));
    uint64_t at_most = (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi16(excess, vs_splat(0)));
    return (int)(trailing_zeros(~at_most) / 2);
}

/* Packing works within halves, so the quarters are put back in order. */
PRIMITIVE uint32_t zeros_among(const int16_t *p) {
    vi bytes = _mm256_permute4x64_epi64(_mm256_packs_epi16(vi_load(p), vi_load(p + 16)), 0xd8);
    return (uint32_t)_mm256_movemask_epi8(vb_equal(bytes, vb_splat(0)));
}

/* Each half of `a` takes in the last byte of the same half of `before`:
 *     before   p[-15] ... p[0] | a0  ... a15
 *     a        a0     ... a15  | a16 ... a31
 */
PRIMITIVE vi vb_shift_in(const void *p, vi a) {
    vi before = join(_mm_loadu_si128((const __m128i *)((const char *)p - 15)), _mm256_castsi256_si128(a));
    return _mm256_alignr_epi8(a, before, 15);
}

#define IN_BOTH_HALVES(...) _mm256_setr_epi8(__VA_ARGS__, __VA_ARGS__)

/* Each half holds 16 pixels, which become three parts of 16 bytes:
 *     first    r0  g0  b0  r1  g1  b1  ... r5
 *     second   g5  b5  r6  g6  b6  r7  ... g10
 *     third    b10 r11 g11 b11 r12 g12 ... b15
 * A channel has different places in each part, so one shuffle puts all its bytes in place, and the parts select.
 */
PRIMITIVE void vb_store_triples(void *p, vi r, vi g, vi b) {
    const vi at_1 = IN_BOTH_HALVES(0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0);
    const vi at_2 = IN_BOTH_HALVES(0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0);
    r = _mm256_shuffle_epi8(r, IN_BOTH_HALVES(0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10, 5));
    g = _mm256_shuffle_epi8(g, IN_BOTH_HALVES(5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10));
    b = _mm256_shuffle_epi8(b, IN_BOTH_HALVES(10, 5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15));
    vi first = vb_select(at_2, b, vb_select(at_1, g, r));
    vi second = vb_select(at_2, r, vb_select(at_1, b, g));
    vi third = vb_select(at_2, g, vb_select(at_1, r, b));
    vi_store(p, _mm256_permute2x128_si256(first, second, 0x20));     /* both lower halves */
    vi_store((char *)p + 32, _mm256_blend_epi32(third, first, 0xf0)); /* a lower half and an upper one */
    vi_store((char *)p + 64, _mm256_permute2x128_si256(second, third, 0x31)); /* both upper halves */
}

#undef IN_BOTH_HALVES

/* One shuffle fetches the byte that holds each bit, and another makes the mask for that bit. */
PRIMITIVE vi vb_pick_bits(uint64_t word, vi indices) {
    const vi masks = _mm256_set1_epi64x(0x0102040810204080);
    vi byte_indices = vi_and(vs_shift_right(indices, 3), vb_splat(7));
    vi bytes = _mm256_shuffle_epi8(_mm256_set1_epi64x((int64_t)reversed_bytes(word)), byte_indices);
    return vb_min(vi_and(bytes, _mm256_shuffle_epi8(masks, indices)), vb_splat(1));
}

PRIMITIVE void vb_store_quads(void *p, vi r, vi g, vi b, vi a) {
    vs rg_low = vs_zip_low_bytes(r, g), rg_high = vs_zip_high_bytes(r, g);
    vs ba_low = vs_zip_low_bytes(b, a), ba_high = vs_zip_high_bytes(b, a);
    vi first = vs_zip_low(rg_low, ba_low);     /* pixels  0 to  3 | 16 to 19 */
    vi second = vs_zip_high(rg_low, ba_low);   /*         4 to  7 | 20 to 23 */
    vi third = vs_zip_low(rg_high, ba_high);   /*         8 to 11 | 24 to 27 */
    vi fourth = vs_zip_high(rg_high, ba_high); /*        12 to 15 | 28 to 31 */
    vi_store(p, _mm256_permute2x128_si256(first, second, 0x20));
    vi_store((char *)p + 32, _mm256_permute2x128_si256(third, fourth, 0x20));
    vi_store((char *)p + 64, _mm256_permute2x128_si256(first, second, 0x31));
    vi_store((char *)p + 96, _mm256_permute2x128_si256(third, fourth, 0x31));
}

PRIMITIVE vs vs_mul_fraction(vs a, int16_t fraction) { return _mm256_mulhrs_epi16(a, vs_splat(fraction)); }

/* The compiler zips the same two vectors only once, however many weights they meet. */
PRIMITIVE vs weight_pairs(int16_t a, int16_t b) { return vi_splat((int32_t)((uint16_t)a | (uint32_t)(uint16_t)b << 16)); }
PRIMITIVE vi vs_weigh_low(vs a, int16_t a_weight, vs b, int16_t b_weight) {
    return vs_dot_pairs(vs_zip_low(a, b), weight_pairs(a_weight, b_weight));
}
PRIMITIVE vi vs_weigh_high(vs a, int16_t a_weight, vs b, int16_t b_weight) {
    return vs_dot_pairs(vs_zip_high(a, b), weight_pairs(a_weight, b_weight));
}

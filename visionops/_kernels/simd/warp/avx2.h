/* The tiles' primitives on AVX2. */
PRIMITIVE vi vb_add(vi a, vi b) { return _mm256_add_epi8(a, b); }
PRIMITIVE vi vb_sub(vi a, vi b) { return _mm256_sub_epi8(a, b); }

#if defined(__GNUC__) && !defined(__clang__) /* GCC 12 would first compare `test` with 0, for nothing */
PRIMITIVE vi vb_if_negative(vi test, vi a, vi b) {
    vi result;
    __asm__("vpblendvb %3, %2, %1, %0" : "=x"(result) : "x"(b), "xm"(a), "x"(test));
    return result;
}
#else
PRIMITIVE vi vb_if_negative(vi test, vi a, vi b) { return _mm256_blendv_epi8(b, a, test); }
#endif

PRIMITIVE vs vs_halve_up(vs a) { return _mm256_avg_epu16(a, _mm256_setzero_si256()); }
PRIMITIVE vi vs_to_signed_bytes(vs a, vs b) { return _mm256_packs_epi16(a, b); }
PRIMITIVE vi vi_low_pairs(vi a, vi b) { return _mm256_unpacklo_epi64(a, b); }
PRIMITIVE vi vi_high_pairs(vi a, vi b) { return _mm256_unpackhi_epi64(a, b); }

/* An insertion from memory would take a whole cycle on AMD. */
PRIMITIVE vi vi_load_two_blocks(const void *first, const void *second) {
    return _mm256_blend_epi32(vi_load_block(first), vi_load_block(second), 0xf0);
}

PRIMITIVE vi vi_splat_blocks(int32_t first, int32_t second) {
    return _mm256_blend_epi32(vi_splat(first), vi_splat(second), 0xf0);
}

PRIMITIVE vi vi_pick(vi a, vi lanes) { return _mm256_permutevar8x32_epi32(a, lanes); }

PRIMITIVE void vi_store_pairs(void *p, ptrdiff_t stride, vi a) {
    char *out = (char *)p;
    __m128 low = _mm256_castps256_ps128(vf_from_bits(a)), high = _mm256_extractf128_ps(vf_from_bits(a), 1);
    _mm_storel_pi((__m64 *)out, low);
    _mm_storel_pi((__m64 *)(out + stride), high);
    _mm_storeh_pi((__m64 *)(out + 2 * stride), low);
    _mm_storeh_pi((__m64 *)(out + 3 * stride), high);
}

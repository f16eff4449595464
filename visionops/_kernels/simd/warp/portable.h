/* The tiles' primitives in plain C. Tiles need quick shuffles, so these only let the family compile. */
#define EACH_BYTE(expression) { vi r; for (int i = 0; i < 32; i++) ((int8_t *)&r)[i] = (int8_t)(expression); return r; }
#define EACH_WORD(expression) { vi r; EACH_LANE r.lane[i] = (expression); return r; }
#define BYTE_OF(v) ((const int8_t *)&v)[i]

PRIMITIVE int saturated_byte(int a) { return a < -128 ? -128 : a > 127 ? 127 : a; }

PRIMITIVE vi vb_add(vi a, vi b) EACH_BYTE(BYTE_OF(a) + BYTE_OF(b))
PRIMITIVE vi vb_sub(vi a, vi b) EACH_BYTE(BYTE_OF(a) - BYTE_OF(b))
PRIMITIVE vi vb_if_negative(vi test, vi a, vi b) EACH_BYTE(BYTE_OF(test) < 0 ? BYTE_OF(a) : BYTE_OF(b))
PRIMITIVE vi vs_to_signed_bytes(vs a, vs b) EACH_BYTE(saturated_byte((i & 8 ? b : a).lane[i / 16 * 8 + i % 8]))
PRIMITIVE vi vi_low_pairs(vi a, vi b) EACH_WORD((i & 2 ? b : a).lane[i & 5])
PRIMITIVE vi vi_high_pairs(vi a, vi b) EACH_WORD((i & 2 ? b : a).lane[i | 2])
PRIMITIVE vi vi_splat_blocks(int32_t first, int32_t second) EACH_WORD(i < 4 ? first : second)
PRIMITIVE vi vi_pick(vi a, vi lanes) EACH_WORD(a.lane[lanes.lane[i] & 7])

PRIMITIVE vi vi_load_two_blocks(const void *first, const void *second) { return vf_bits(vf_load_quads(first, second)); }

PRIMITIVE vs vs_halve_up(vs a) {
    for (int i = 0; i < 2 * LANES; i++) a.lane[i] = (int16_t)(((uint16_t)a.lane[i] + 1) >> 1);
    return a;
}

PRIMITIVE void vi_store_pairs(void *p, ptrdiff_t stride, vi a) {
    for (int row = 0; row < 4; row++) memcpy((char *)p + row * stride, &a.lane[row % 2 * 4 + row / 2 * 2], 8);
}

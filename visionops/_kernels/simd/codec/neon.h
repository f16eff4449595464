/* The codec family's primitives for AArch64 NEON. BYTES and SHORTS come from ../neon.h. */

#define FROM_BYTES(first, second) { vi r = {vreinterpretq_s32_u8(first), vreinterpretq_s32_u8(second)}; return r; }
#define BYTEWISE(name, f) \
    PRIMITIVE vi name(vi a, vi b) FROM_BYTES(f(BYTES(a.low), BYTES(b.low)), f(BYTES(a.high), BYTES(b.high)))
BYTEWISE(vb_add, vaddq_u8)
BYTEWISE(vb_excess, vqsubq_u8)
BYTEWISE(vb_min, vminq_u8)
BYTEWISE(vb_max, vmaxq_u8)
BYTEWISE(vb_mean, vhaddq_u8)
BYTEWISE(vb_equal, vceqq_u8)

PRIMITIVE vi vb_splat(uint8_t a) FROM_BYTES(vdupq_n_u8(a), vdupq_n_u8(a))
PRIMITIVE vi vb_select(vi mask, vi a, vi b) { return vf_bits(vf_select(mask, vf_from_bits(a), vf_from_bits(b))); }
PRIMITIVE vi vb_shift_in(const void *p, vi a)
    FROM_BYTES(vextq_u8(vld1q_dup_u8((const uint8_t *)p), BYTES(a.low), 15), vextq_u8(BYTES(a.low), BYTES(a.high), 15))

/* Four bits for each byte of a mask. */
PRIMITIVE uint64_t nibbles_of(int32x4_t mask) {
    return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_s32(mask), 4)), 0);
}

PRIMITIVE int vb_find(vi a, uint8_t value) {
    vi matches = vb_equal(a, vb_splat(value));
    uint64_t low = nibbles_of(matches.low), high = nibbles_of(matches.high);
    if (!(low | high)) return 32;
    return (int)(low ? trailing_zeros(low) / 4 : 16 + trailing_zeros(high) / 4);
}

PRIMITIVE void vb_store_triples(void *p, vi r, vi g, vi b) {
    uint8x16x3_t low = {{BYTES(r.low), BYTES(g.low), BYTES(b.low)}};
    uint8x16x3_t high = {{BYTES(r.high), BYTES(g.high), BYTES(b.high)}};
    vst3q_u8((uint8_t *)p, low);
    vst3q_u8((uint8_t *)p + 48, high);
}

PRIMITIVE void vb_store_quads(void *p, vi r, vi g, vi b, vi a) {
    uint8x16x4_t low = {{BYTES(r.low), BYTES(g.low), BYTES(b.low), BYTES(a.low)}};
    uint8x16x4_t high = {{BYTES(r.high), BYTES(g.high), BYTES(b.high), BYTES(a.high)}};
    vst4q_u8((uint8_t *)p, low);
    vst4q_u8((uint8_t *)p + 64, high);
}

#define FRACTION_OF(half) vreinterpretq_u16_s16(vqrdmulhq_n_s16(SHORTS(a.half), fraction))
PRIMITIVE vs vs_mul_fraction(vs a, int16_t fraction) { vs r = {FRACTION_OF(low), FRACTION_OF(high)}; return r; }

#define WEIGH_LOW(half) \
    vmlal_n_s16(vmull_n_s16(vget_low_s16(SHORTS(a.half)), a_weight), vget_low_s16(SHORTS(b.half)), b_weight)
#define WEIGH_HIGH(half) vmlal_high_n_s16(vmull_high_n_s16(SHORTS(a.half), a_weight), SHORTS(b.half), b_weight)
PRIMITIVE vi vs_weigh_low(vs a, int16_t a_weight, vs b, int16_t b_weight) {
    vi r = {WEIGH_LOW(low), WEIGH_LOW(high)};
    return r;
}
PRIMITIVE vi vs_weigh_high(vs a, int16_t a_weight, vs b, int16_t b_weight) {
    vi r = {WEIGH_HIGH(low), WEIGH_HIGH(high)};
    return r;
}

#undef FROM_BYTES
#undef BYTEWISE
#undef FRACTION_OF
#undef WEIGH_LOW
#undef WEIGH_HIGH

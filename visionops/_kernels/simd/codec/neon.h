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

/* A true comparison is -1. */
PRIMITIVE int count_at_most(const uint16_t *rising, uint16_t limit) {
    uint16x8_t limits = vdupq_n_u16(limit);
    uint16x8_t both = vaddq_u16(vcleq_u16(vld1q_u16(rising), limits), vcleq_u16(vld1q_u16(rising + 8), limits));
    return -vaddvq_s16(vreinterpretq_s16_u16(both));
}

/* Each lane's mask keeps its own bit of a byte, and three rounds of pairwise sums join eight lanes. */
PRIMITIVE uint8x16_t zero_bits_of(const int16_t *p) {
    uint8x16_t zeros = vuzp1q_u8(vreinterpretq_u8_u16(vceqzq_s16(vld1q_s16(p))),
                                 vreinterpretq_u8_u16(vceqzq_s16(vld1q_s16(p + 8))));
    return vandq_u8(zeros, vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201)));
}
PRIMITIVE uint32_t zeros_among(const int16_t *p) {
    uint8x16_t sums = vpaddq_u8(zero_bits_of(p), zero_bits_of(p + 16));
    sums = vpaddq_u8(sums, sums);
    return vgetq_lane_u32(vreinterpretq_u32_u8(vpaddq_u8(sums, sums)), 0);
}

/* The look-up gives the byte that holds each bit, or 0 for an index past its table. A shift brings the bit to the top. */
PRIMITIVE uint8x16_t picked_bits(uint8x16_t bytes, uint8x16_t indices) {
    uint8x16_t holders = vqtbl1q_u8(bytes, vshrq_n_u8(indices, 3));
    return vshrq_n_u8(vshlq_u8(holders, vreinterpretq_s8_u8(vandq_u8(indices, vdupq_n_u8(7)))), 7);
}
PRIMITIVE vi vb_pick_bits(uint64_t word, vi indices) {
    uint8x16_t bytes = vreinterpretq_u8_u64(vdupq_n_u64(reversed_bytes(word)));
    FROM_BYTES(picked_bits(bytes, BYTES(indices.low)), picked_bits(bytes, BYTES(indices.high)))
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

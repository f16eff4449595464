/* The tiles' primitives on NEON. Each acts on a vector's two registers in turn. */
#define AS_BYTES vreinterpretq_u8_s32
#define FROM_BYTES vreinterpretq_s32_u8
#define EACH_HALF(type, step) { type r; r.low = step(low); r.high = step(high); return r; }

#define ADD_BYTES(half) FROM_BYTES(vaddq_u8(AS_BYTES(a.half), AS_BYTES(b.half)))
PRIMITIVE vi vb_add(vi a, vi b) EACH_HALF(vi, ADD_BYTES)

#define SUB_BYTES(half) FROM_BYTES(vsubq_u8(AS_BYTES(a.half), AS_BYTES(b.half)))
PRIMITIVE vi vb_sub(vi a, vi b) EACH_HALF(vi, SUB_BYTES)

#define IF_NEGATIVE(half) \
    FROM_BYTES(vbslq_u8(vcltzq_s8(vreinterpretq_s8_s32(test.half)), AS_BYTES(a.half), AS_BYTES(b.half)))
PRIMITIVE vi vb_if_negative(vi test, vi a, vi b) EACH_HALF(vi, IF_NEGATIVE)

#define HALVE_UP(half) vrshrq_n_u16(a.half, 1)
PRIMITIVE vs vs_halve_up(vs a) EACH_HALF(vs, HALVE_UP)

#define TO_SIGNED_BYTES(half) \
    vreinterpretq_s32_s8(vqmovn_high_s16(vqmovn_s16(vreinterpretq_s16_u16(a.half)), vreinterpretq_s16_u16(b.half)))
PRIMITIVE vi vs_to_signed_bytes(vs a, vs b) EACH_HALF(vi, TO_SIGNED_BYTES)

#define LOW_PAIRS(half) vcombine_s32(vget_low_s32(a.half), vget_low_s32(b.half))
PRIMITIVE vi vi_low_pairs(vi a, vi b) EACH_HALF(vi, LOW_PAIRS)

#define HIGH_PAIRS(half) vcombine_s32(vget_high_s32(a.half), vget_high_s32(b.half))
PRIMITIVE vi vi_high_pairs(vi a, vi b) EACH_HALF(vi, HIGH_PAIRS)

PRIMITIVE vi vi_splat_blocks(int32_t first, int32_t second) { vi r = {vdupq_n_s32(first), vdupq_n_s32(second)}; return r; }
PRIMITIVE vi vi_load_two_blocks(const void *first, const void *second) { return vf_bits(vf_load_quads(first, second)); }

/* Lane n of the table is its bytes 4n to 4n + 3. */
#define PICK(half) FROM_BYTES(vqtbl2q_u8(table, AS_BYTES(bytes.half)))
PRIMITIVE vi vi_pick(vi a, vi lanes) {
    uint8x16x2_t table = {{AS_BYTES(a.low), AS_BYTES(a.high)}};
    vi bytes = vi_add(vi_mul(vi_and(lanes, vi_splat(7)), vi_splat(0x04040404)), vi_splat(0x03020100));
    EACH_HALF(vi, PICK)
}

PRIMITIVE void vi_store_pairs(void *p, ptrdiff_t stride, vi a) {
    uint8_t *out = (uint8_t *)p;
    vst1_u8(out, vget_low_u8(AS_BYTES(a.low)));
    vst1_u8(out + stride, vget_low_u8(AS_BYTES(a.high)));
    vst1_u8(out + 2 * stride, vget_high_u8(AS_BYTES(a.low)));
    vst1_u8(out + 3 * stride, vget_high_u8(AS_BYTES(a.high)));
}

/* AArch64 NEON. A vector is a pair of registers, so loops keep the width they have on AVX2. */
#include <arm_neon.h>

typedef struct { float32x4_t low, high; } vf;
typedef struct { int32x4_t low, high; } vi;

#define HALVES(type, first, second) { type r; r.low = (first); r.high = (second); return r; }
#define UNARY(result, type, name, f) PRIMITIVE result name(type a) HALVES(result, f(a.low), f(a.high))
#define BINARY(result, type, name, f) \
    PRIMITIVE result name(type a, type b) HALVES(result, f(a.low, b.low), f(a.high, b.high))
#define SIGNED vreinterpretq_s32_u32
#define UNSIGNED vreinterpretq_u32_s32

/* Not vminq and vmaxq, which treat NaN and the two zeros unlike the other back ends. */
#define MIN(a, b) vbslq_f32(vcltq_f32(a, b), a, b)
#define MAX(a, b) vbslq_f32(vcgtq_f32(a, b), a, b)
#define ROUND(a) vbslq_s32(vcaltq_f32(a, vdupq_n_f32(2147483648.0f)), vcvtnq_s32_f32(a), vdupq_n_s32(INT32_MIN))
#define FLOAT_GREATER(a, b) SIGNED(vcgtq_f32(a, b))
#define FLOAT_EQUAL(a, b) SIGNED(vceqq_f32(a, b))
#define GREATER(a, b) SIGNED(vcgtq_s32(a, b))
#define WITHIN(a, b) SIGNED(vcleq_u32(UNSIGNED(a), UNSIGNED(b)))
#define SHIFT_RIGHT(a, b) SIGNED(vshlq_u32(UNSIGNED(a), vnegq_s32(b)))
#define SHIFT_LEFT(a, b) SIGNED(vshlq_u32(UNSIGNED(a), b))
/* Unsigned, since the signed intrinsics are C operators, for which overflow is undefined. */
#define ADD(a, b) SIGNED(vaddq_u32(UNSIGNED(a), UNSIGNED(b)))
#define SUB(a, b) SIGNED(vsubq_u32(UNSIGNED(a), UNSIGNED(b)))
#define MUL(a, b) SIGNED(vmulq_u32(UNSIGNED(a), UNSIGNED(b)))

UNARY(vi, vf, vf_bits, vreinterpretq_s32_f32)
UNARY(vf, vi, vf_from_bits, vreinterpretq_f32_s32)
UNARY(vf, vf, vf_floor, vrndmq_f32)
UNARY(vf, vi, vf_from_int, vcvtq_f32_s32)
UNARY(vi, vf, vf_round, ROUND)
BINARY(vf, vf, vf_add, vaddq_f32)
BINARY(vf, vf, vf_sub, vsubq_f32)
BINARY(vf, vf, vf_mul, vmulq_f32)
BINARY(vf, vf, vf_div, vdivq_f32)
BINARY(vf, vf, vf_min, MIN)
BINARY(vf, vf, vf_max, MAX)
BINARY(vi, vf, vf_greater, FLOAT_GREATER)
BINARY(vi, vf, vf_equal, FLOAT_EQUAL)
BINARY(vi, vi, vi_add, ADD)
BINARY(vi, vi, vi_sub, SUB)
BINARY(vi, vi, vi_mul, MUL)
BINARY(vi, vi, vi_min, vminq_s32)
BINARY(vi, vi, vi_max, vmaxq_s32)
BINARY(vi, vi, vi_and, vandq_s32)
BINARY(vi, vi, vi_or, vorrq_s32)
BINARY(vi, vi, vi_greater, GREATER)
BINARY(vi, vi, vi_within, WITHIN)
BINARY(vi, vi, vi_shift_right_each, SHIFT_RIGHT)
BINARY(vi, vi, shift_left_each, SHIFT_LEFT)

/* Byte loads and stores carry no assumption about alignment. */
PRIMITIVE float32x4_t load_quad(const void *p) { return vreinterpretq_f32_u8(vld1q_u8((const uint8_t *)p)); }
PRIMITIVE void store_quad(void *p, float32x4_t a) { vst1q_u8((uint8_t *)p, vreinterpretq_u8_f32(a)); }

PRIMITIVE vf vf_load_quads(const void *low, const void *high) HALVES(vf, load_quad(low), load_quad(high))
PRIMITIVE void vf_store_quads(void *low, void *high, vf a) { store_quad(low, a.low); store_quad(high, a.high); }
PRIMITIVE vf vf_load(const void *p) { return vf_load_quads(p, (const char *)p + 16); }
PRIMITIVE void vf_store(void *p, vf a) { vf_store_quads(p, (char *)p + 16, a); }
PRIMITIVE vi vi_load(const void *p) { return vf_bits(vf_load(p)); }
PRIMITIVE void vi_store(void *p, vi a) { vf_store(p, vf_from_bits(a)); }

PRIMITIVE vf vf_splat(float a) HALVES(vf, vdupq_n_f32(a), vdupq_n_f32(a))
PRIMITIVE vi vi_splat(int32_t a) HALVES(vi, vdupq_n_s32(a), vdupq_n_s32(a))
PRIMITIVE vf vf_fma(vf a, vf b, vf c) HALVES(vf, vfmaq_f32(c.low, a.low, b.low), vfmaq_f32(c.high, a.high, b.high))
PRIMITIVE vf vf_select(vi mask, vf a, vf b)
    HALVES(vf, vbslq_f32(UNSIGNED(mask.low), a.low, b.low), vbslq_f32(UNSIGNED(mask.high), a.high, b.high))
PRIMITIVE vi vi_shift_left(vi a, int bits) { return shift_left_each(a, vi_splat(bits)); }
PRIMITIVE vi vi_byte(vi a, int k) { return vi_and(vi_shift_right_each(a, vi_splat(8 * k)), vi_splat(255)); }

PRIMITIVE int16x8_t low_halves(vi a) { return vcombine_s16(vmovn_s32(a.low), vmovn_s32(a.high)); }
PRIMITIVE uint8x8_t low_bytes(vi a) { return vreinterpret_u8_s8(vmovn_s16(low_halves(a))); }
PRIMITIVE int vi_mask_bits(vi mask) { return vaddv_u8(vand_u8(low_bytes(mask), vcreate_u8(0x8040201008040201ull))); }
PRIMITIVE void vi_store_bytes(void *p, vi a) { vst1_u8((uint8_t *)p, low_bytes(a)); }
PRIMITIVE void vi_store_halves(void *p, vi a) { vst1q_u8((uint8_t *)p, vreinterpretq_u8_s16(low_halves(a))); }

PRIMITIVE void vi_store_triples(void *p, vi a) {
    uint8x8x3_t bytes = {{low_bytes(a), low_bytes(vi_byte(a, 1)), low_bytes(vi_byte(a, 2))}};
    vst3_u8((uint8_t *)p, bytes);
}

PRIMITIVE vi vi_load_bytes(const void *p) {
    uint16x8_t wide = vmovl_u8(vld1_u8((const uint8_t *)p));
    HALVES(vi, SIGNED(vmovl_u16(vget_low_u16(wide))), SIGNED(vmovl_high_u16(wide)))
}

PRIMITIVE int32x4_t gather_quad(const char *base, const int32_t *offsets) {
    int32x4_t r = vdupq_n_s32(load_word(base + offsets[0]));
    r = vsetq_lane_s32(load_word(base + offsets[1]), r, 1);
    r = vsetq_lane_s32(load_word(base + offsets[2]), r, 2);
    return vsetq_lane_s32(load_word(base + offsets[3]), r, 3);
}

PRIMITIVE vi vi_gather(const char *base, const int32_t *offsets)
    HALVES(vi, gather_quad(base, offsets), gather_quad(base, offsets + 4))

PRIMITIVE int32x4_t two_pairs(const char *base, const int32_t *offsets) {
    const uint8_t *bytes = (const uint8_t *)base;
    return vreinterpretq_s32_u8(vcombine_u8(vld1_u8(bytes + offsets[0]), vld1_u8(bytes + offsets[1])));
}

PRIMITIVE void vi_gather_pairs(const char *base, const int32_t *offsets, vi *first, vi *second) {
    int32x4_t a = two_pairs(base, offsets), b = two_pairs(base, offsets + 2);
    int32x4_t c = two_pairs(base, offsets + 4), d = two_pairs(base, offsets + 6);
    first->low = vuzp1q_s32(a, b);
    first->high = vuzp1q_s32(c, d);
    second->low = vuzp2q_s32(a, b);
    second->high = vuzp2q_s32(c, d);
}

PRIMITIVE float32x4_t spread_quad(float32x4_t a, int k) {
    return k == 0 ? vdupq_laneq_f32(a, 0) : k == 1 ? vdupq_laneq_f32(a, 1)
         : k == 2 ? vdupq_laneq_f32(a, 2) : vdupq_laneq_f32(a, 3);
}

PRIMITIVE vf vf_low_quads(vf a, vf b) HALVES(vf, a.low, b.low)
PRIMITIVE vf vf_high_quads(vf a, vf b) HALVES(vf, a.high, b.high)
PRIMITIVE vf vf_spread(vf a, int k) HALVES(vf, spread_quad(a.low, k), spread_quad(a.high, k))

BINARY(vf, vf, zip_first, vzip1q_f32)
BINARY(vf, vf, zip_second, vzip2q_f32)

PRIMITIVE void vf_transpose_quads(vf *v) {
    vf a = zip_first(v[0], v[2]), b = zip_second(v[0], v[2]);
    vf c = zip_first(v[1], v[3]), d = zip_second(v[1], v[3]);
    v[0] = zip_first(a, c);
    v[1] = zip_second(a, c);
    v[2] = zip_first(b, d);
    v[3] = zip_second(b, d);
}

PRIMITIVE void vf_store_triples(void *p, vf r, vf g, vf b) {
    float32x4x3_t low = {{r.low, g.low, b.low}}, high = {{r.high, g.high, b.high}};
    vst3q_f32((float *)p, low);
    vst3q_f32((float *)p + 12, high);
}

#undef HALVES
#undef UNARY
#undef BINARY
#undef MIN
#undef MAX
#undef ADD
#undef SUB
#undef MUL

/* AArch64 NEON. A vector is a pair of registers, so loops keep the width they have on AVX2. */
#include <arm_neon.h>

#define LANES 8
#define FUSES 1
#define LIBRARIES_FUSE 1
#define QUICK_QUADS 1
#define MASKS_ARE_INTEGERS

typedef struct { float32x4_t low, high; } vf;
typedef struct { int32x4_t low, high; } vi, vm;
typedef struct { uint16x8_t low, high; } vs;
typedef struct { float64x2_t part[4]; } vd;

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
#define TRUNCATE(a) vbslq_s32(vcaltq_f32(a, vdupq_n_f32(2147483648.0f)), vcvtq_s32_f32(a), vdupq_n_s32(INT32_MIN))
#define FLOAT_GREATER(a, b) SIGNED(vcgtq_f32(a, b))
#define FLOAT_EQUAL(a, b) SIGNED(vceqq_f32(a, b))
#define GREATER(a, b) SIGNED(vcgtq_s32(a, b))
#define EQUAL(a, b) SIGNED(vceqq_s32(a, b))
#define SHUFFLE(a, b) vreinterpretq_s32_u8(vqtbl1q_u8(vreinterpretq_u8_s32(a), vreinterpretq_u8_s32(b)))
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
UNARY(vi, vf, vf_truncate, TRUNCATE)
BINARY(vf, vf, vf_add, vaddq_f32)
BINARY(vf, vf, vf_sub, vsubq_f32)
BINARY(vf, vf, vf_mul, vmulq_f32)
BINARY(vf, vf, vf_div, vdivq_f32)
BINARY(vf, vf, vf_min, MIN)
BINARY(vf, vf, vf_max, MAX)
BINARY(vm, vf, vf_greater, FLOAT_GREATER)
BINARY(vm, vf, vf_equal, FLOAT_EQUAL)
BINARY(vi, vi, vi_add, ADD)
BINARY(vi, vi, vi_sub, SUB)
BINARY(vi, vi, vi_mul, MUL)
BINARY(vi, vi, vi_min, vminq_s32)
BINARY(vi, vi, vi_max, vmaxq_s32)
BINARY(vi, vi, vi_and, vandq_s32)
BINARY(vi, vi, vi_or, vorrq_s32)
BINARY(vi, vi, vi_xor, veorq_s32)
BINARY(vi, vi, vi_shuffle_bytes, SHUFFLE)
BINARY(vi, vi, shift_signed_each, vshlq_s32)
BINARY(vm, vi, vi_greater, GREATER)
BINARY(vm, vi, vi_equal, EQUAL)
BINARY(vm, vi, vi_within, WITHIN)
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
PRIMITIVE vf vf_select(vm mask, vf a, vf b)
    HALVES(vf, vbslq_f32(UNSIGNED(mask.low), a.low, b.low), vbslq_f32(UNSIGNED(mask.high), a.high, b.high))
PRIMITIVE vi vi_shift_left(vi a, int bits) { return shift_left_each(a, vi_splat(bits)); }
PRIMITIVE vi vi_shift_right(vi a, int bits) { return shift_signed_each(a, vi_splat(-bits)); }
PRIMITIVE vi vi_load_block(const void *p) { return vf_bits(vf_load_quads(p, p)); }
PRIMITIVE vi vi_byte(vi a, int k) { return vi_and(vi_shift_right_each(a, vi_splat(8 * k)), vi_splat(255)); }

PRIMITIVE int16x8_t low_halves(vi a) { return vcombine_s16(vmovn_s32(a.low), vmovn_s32(a.high)); }
PRIMITIVE uint8x8_t low_bytes(vi a) { return vreinterpret_u8_s8(vmovn_s16(low_halves(a))); }
PRIMITIVE int vm_bits(vm mask) { return vaddv_u8(vand_u8(low_bytes(mask), vcreate_u8(0x8040201008040201ull))); }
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

PRIMITIVE vi vi_load_triples(const void *p) {
    static const int8_t order[32] = {0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11, -1,
                                     4, 5, 6, -1, 7, 8, 9, -1, 10, 11, 12, -1, 13, 14, 15, -1};
    return vi_shuffle_bytes(vf_bits(vf_load_quads(p, (const char *)p + 8)), vi_load(order));
}

PRIMITIVE void vf_load_triples(const void *p, vf *v) {
    float32x4x3_t low = vld3q_f32((const float *)p), high = vld3q_f32((const float *)p + 12);
    for (int c = 0; c < 3; c++) {
        v[c].low = low.val[c];
        v[c].high = high.val[c];
    }
}

PRIMITIVE void vf_store_triples(void *p, vf r, vf g, vf b) {
    float32x4x3_t low = {{r.low, g.low, b.low}}, high = {{r.high, g.high, b.high}};
    vst3q_f32((float *)p, low);
    vst3q_f32((float *)p + 12, high);
}

#define SHORTS vreinterpretq_s16_u16
#define BYTES vreinterpretq_u8_s32
#define SHORT_MIN(a, b) vreinterpretq_u16_s16(vminq_s16(SHORTS(a), SHORTS(b)))
#define SHORT_MAX(a, b) vreinterpretq_u16_s16(vmaxq_s16(SHORTS(a), SHORTS(b)))
#define SHORT_SHIFT(a, b) vshlq_u16(a, SHORTS(b))
#define MUL_HIGH(a, b) vuzp2q_u16(vreinterpretq_u16_u32(vmull_u16(vget_low_u16(a), vget_low_u16(b))), \
                                  vreinterpretq_u16_u32(vmull_high_u16(a, b)))
#define DOT_PAIRS(a, b) vpaddq_s32(vmull_s16(vget_low_s16(SHORTS(a)), vget_low_s16(SHORTS(b))), \
                                   vmull_high_s16(SHORTS(a), SHORTS(b)))
#define NARROW(a, b) vreinterpretq_u16_s16(vqmovn_high_s32(vqmovn_s32(a), b))
#define TO_BYTES(a, b) vreinterpretq_s32_u8(vqmovun_high_s16(vqmovun_s16(SHORTS(a)), SHORTS(b)))
#define ZIP_LOW_BYTES(a, b) vreinterpretq_u16_u8(vzip1q_u8(BYTES(a), BYTES(b)))
#define ZIP_HIGH_BYTES(a, b) vreinterpretq_u16_u8(vzip2q_u8(BYTES(a), BYTES(b)))
UNARY(vi, vs, vs_bits, vreinterpretq_s32_u16)
UNARY(vs, vi, vs_from_bits, vreinterpretq_u16_s32)
BINARY(vs, vs, vs_add, vaddq_u16)
BINARY(vs, vs, vs_sub, vsubq_u16)
BINARY(vs, vs, vs_mul, vmulq_u16)
BINARY(vs, vs, vs_mul_high, MUL_HIGH)
BINARY(vs, vs, vs_min, SHORT_MIN)
BINARY(vs, vs, vs_max, SHORT_MAX)
BINARY(vs, vs, vs_zip_low, vzip1q_u16)
BINARY(vs, vs, vs_zip_high, vzip2q_u16)
BINARY(vs, vs, shift_shorts_each, SHORT_SHIFT)
BINARY(vi, vs, vs_dot_pairs, DOT_PAIRS)
BINARY(vi, vs, vs_to_bytes, TO_BYTES)
BINARY(vs, vi, vs_narrow, NARROW)
BINARY(vs, vi, vs_zip_low_bytes, ZIP_LOW_BYTES)
BINARY(vs, vi, vs_zip_high_bytes, ZIP_HIGH_BYTES)
PRIMITIVE vs vs_splat(int16_t a) HALVES(vs, vdupq_n_u16((uint16_t)a), vdupq_n_u16((uint16_t)a))
PRIMITIVE vs vs_load_bytes(const void *p) {
    uint8x16_t bytes = vld1q_u8((const uint8_t *)p);
    HALVES(vs, vmovl_u8(vget_low_u8(bytes)), vmovl_high_u8(bytes))
}
PRIMITIVE void vs_store_bytes(void *p, vs a) { vst1q_u8((uint8_t *)p, BYTES(TO_BYTES(a.low, a.high))); }
PRIMITIVE vs vs_shift_left(vs a, int bits) { return shift_shorts_each(a, vs_splat((int16_t)bits)); }
PRIMITIVE vs vs_shift_right(vs a, int bits) { return shift_shorts_each(a, vs_splat((int16_t)-bits)); }

#define PARTS(expression) { vd r; for (int i = 0; i < 4; i++) r.part[i] = (expression); return r; }
#define A a.part[i]
#define B b.part[i]
PRIMITIVE vd vd_splat(double a) PARTS(vdupq_n_f64(a))
PRIMITIVE vd vd_load(const void *p) PARTS(vreinterpretq_f64_f32(load_quad((const char *)p + 16 * i)))
PRIMITIVE void vd_store(void *p, vd a) { for (int i = 0; i < 4; i++) store_quad((char *)p + 16 * i, vreinterpretq_f32_f64(A)); }
PRIMITIVE vd vd_add(vd a, vd b) PARTS(vaddq_f64(A, B))
PRIMITIVE vd vd_sub(vd a, vd b) PARTS(vsubq_f64(A, B))
PRIMITIVE vd vd_mul(vd a, vd b) PARTS(vmulq_f64(A, B))
PRIMITIVE vd vd_div(vd a, vd b) PARTS(vdivq_f64(A, B))
PRIMITIVE vd vd_fma(vd a, vd b, vd c) PARTS(vfmaq_f64(c.part[i], A, B))
PRIMITIVE vd vd_floor(vd a) PARTS(vrndmq_f64(A))
PRIMITIVE vd vd_if_greater(vd a, vd b, vd x, vd y) PARTS(vbslq_f64(vcgtq_f64(A, B), x.part[i], y.part[i]))
PRIMITIVE vd vd_if_nan(vd a, vd x, vd y) PARTS(vbslq_f64(vceqq_f64(A, A), y.part[i], x.part[i]))
PRIMITIVE vd vd_min(vd a, vd b) { return vd_if_greater(b, a, a, b); }
PRIMITIVE vd vd_max(vd a, vd b) { return vd_if_greater(a, b, a, b); }

#define QUAD_OF(a) (i < 2 ? a.low : a.high)
PRIMITIVE vd vd_from_int(vi a) PARTS(vcvtq_f64_s64(i & 1 ? vmovl_high_s32(QUAD_OF(a)) : vmovl_s32(vget_low_s32(QUAD_OF(a)))))
PRIMITIVE vd vd_widen(vf a) PARTS(i & 1 ? vcvt_high_f64_f32(QUAD_OF(a)) : vcvt_f64_f32(vget_low_f32(QUAD_OF(a))))
PRIMITIVE vf vd_narrow(vd a)
    HALVES(vf, vcvt_high_f32_f64(vcvt_f32_f64(a.part[0]), a.part[1]), vcvt_high_f32_f64(vcvt_f32_f64(a.part[2]), a.part[3]))

PRIMITIVE int32x4_t whole_pair(float64x2_t a) {
    uint64x2_t fits = vcaltq_f64(a, vdupq_n_f64(2147483648.0));
    return vreinterpretq_s32_s64(vbslq_s64(fits, vcvtq_s64_f64(a), vdupq_n_s64(INT32_MIN)));
}

PRIMITIVE int32x4_t greater_pair(vd a, vd b, int i) { return vreinterpretq_s32_u64(vcgtq_f64(A, B)); }
PRIMITIVE vi vd_truncate(vd a) HALVES(vi, vuzp1q_s32(whole_pair(a.part[0]), whole_pair(a.part[1])),
                                      vuzp1q_s32(whole_pair(a.part[2]), whole_pair(a.part[3])))
PRIMITIVE vm vd_greater(vd a, vd b) HALVES(vm, vuzp1q_s32(greater_pair(a, b, 0), greater_pair(a, b, 1)),
                                           vuzp1q_s32(greater_pair(a, b, 2), greater_pair(a, b, 3)))

#undef A
#undef B
#undef PARTS
#undef HALVES
#undef UNARY
#undef BINARY
#undef MIN
#undef MAX
#undef ADD
#undef SUB
#undef MUL

/* Plain C, which compilers vectorise for the baseline instruction set. Assumes little-endian. */
#define LANES 8
#define FUSES 0 /* a software fma would be slower than the libraries that we replace */
#define QUICK_QUADS 0
#define MASKS_ARE_INTEGERS

typedef struct { float lane[LANES]; } vf;
typedef struct { int32_t lane[LANES]; } vi, vm;
typedef struct { int16_t lane[2 * LANES]; } vs;
typedef struct { double lane[LANES]; } vd;

#define MAP(type, expression) { type r; EACH_LANE r.lane[i] = (expression); return r; }
#define A a.lane[i]
#define B b.lane[i]

PRIMITIVE vi vf_bits(vf a) { vi r; memcpy(&r, &a, sizeof r); return r; }
PRIMITIVE vf vf_from_bits(vi a) { vf r; memcpy(&r, &a, sizeof r); return r; }
PRIMITIVE vf vf_load(const void *p) { vf r; memcpy(&r, p, sizeof r); return r; }
PRIMITIVE vi vi_load(const void *p) { vi r; memcpy(&r, p, sizeof r); return r; }
PRIMITIVE void vf_store(void *p, vf a) { memcpy(p, &a, sizeof a); }
PRIMITIVE void vi_store(void *p, vi a) { memcpy(p, &a, sizeof a); }

PRIMITIVE vf vf_splat(float a) MAP(vf, a)
PRIMITIVE vf vf_add(vf a, vf b) MAP(vf, A + B)
PRIMITIVE vf vf_sub(vf a, vf b) MAP(vf, A - B)
PRIMITIVE vf vf_mul(vf a, vf b) MAP(vf, A * B)
PRIMITIVE vf vf_div(vf a, vf b) MAP(vf, A / B)
PRIMITIVE vf vf_min(vf a, vf b) MAP(vf, A < B ? A : B)
PRIMITIVE vf vf_max(vf a, vf b) MAP(vf, A > B ? A : B)
PRIMITIVE vf vf_fma(vf a, vf b, vf c) MAP(vf, A * B + c.lane[i])
PRIMITIVE vf vf_from_int(vi a) MAP(vf, (float)A)
PRIMITIVE vm vf_greater(vf a, vf b) MAP(vi, -(A > B))
PRIMITIVE vm vf_equal(vf a, vf b) MAP(vi, -(A == B))

PRIMITIVE vi vi_splat(int32_t a) MAP(vi, a)
PRIMITIVE vi vi_add(vi a, vi b) MAP(vi, (int32_t)((uint32_t)A + (uint32_t)B))
PRIMITIVE vi vi_sub(vi a, vi b) MAP(vi, (int32_t)((uint32_t)A - (uint32_t)B))
PRIMITIVE vi vi_mul(vi a, vi b) MAP(vi, (int32_t)((uint32_t)A * (uint32_t)B))
PRIMITIVE vi vi_min(vi a, vi b) MAP(vi, A < B ? A : B)
PRIMITIVE vi vi_max(vi a, vi b) MAP(vi, A > B ? A : B)
PRIMITIVE vi vi_and(vi a, vi b) MAP(vi, A & B)
PRIMITIVE vi vi_or(vi a, vi b) MAP(vi, A | B)
PRIMITIVE vi vi_xor(vi a, vi b) MAP(vi, A ^ B)
PRIMITIVE vm vi_equal(vi a, vi b) MAP(vm, -(A == B))
PRIMITIVE vm vi_greater(vi a, vi b) MAP(vi, -(A > B))
PRIMITIVE vm vi_within(vi a, vi b) MAP(vi, -((uint32_t)A <= (uint32_t)B))
PRIMITIVE vi vi_shift_left(vi a, int bits) MAP(vi, (int32_t)((uint32_t)A << bits))
PRIMITIVE vi vi_shift_right(vi a, int bits) MAP(vi, A >> bits)
PRIMITIVE vi vi_load_block(const void *p) MAP(vi, load_word((const char *)p + 4 * (i & 3)))
PRIMITIVE vi vi_shift_right_each(vi a, vi b) MAP(vi, (int32_t)((uint32_t)A >> B))
PRIMITIVE vi vi_byte(vi a, int k) MAP(vi, (int32_t)((uint32_t)A >> 8 * k & 255))
PRIMITIVE vi vi_load_bytes(const void *p) MAP(vi, ((const uint8_t *)p)[i])
PRIMITIVE vi vi_gather(const char *base, const int32_t *offsets) MAP(vi, load_word(base + offsets[i]))
PRIMITIVE vf vf_spread(vf a, int k) MAP(vf, a.lane[(i & 4) + k])

PRIMITIVE vi select_bits(vi mask, vi a, vi b) MAP(vi, (A & mask.lane[i]) | (B & ~mask.lane[i]))
PRIMITIVE vf vf_select(vm mask, vf a, vf b) { return vf_from_bits(select_bits(mask, vf_bits(a), vf_bits(b))); }
PRIMITIVE vf magnitude(vf a) MAP(vf, fabsf(A))
PRIMITIVE vi truncated(vf a) MAP(vi, (int32_t)A)

/* Adding and removing 2^23 rounds halves to even with no call into the maths library. */
PRIMITIVE vf nearest_whole(vf a) {
    vf big = vf_splat(8388608.0f);
    vf shift = vf_from_bits(vi_or(vf_bits(big), vi_and(vf_bits(a), vi_splat(INT32_MIN))));
    return vf_select(vf_greater(big, magnitude(a)), vf_sub(vf_add(a, shift), shift), a);
}

PRIMITIVE vf vf_floor(vf a) {
    vf whole = nearest_whole(a);
    return vf_add(whole, vf_from_int(vf_greater(whole, a)));
}

PRIMITIVE vi vf_truncate(vf a) {
    return truncated(vf_select(vf_greater(vf_splat(2147483648.0f), magnitude(a)), a, vf_splat(-2147483648.0f)));
}

PRIMITIVE vi vf_round(vf a) { return vf_truncate(nearest_whole(a)); }

PRIMITIVE int vm_bits(vm a) {
    static const int32_t bit[LANES] = {1, 2, 4, 8, 16, 32, 64, 128};
    int bits = 0;
    EACH_LANE bits |= A & bit[i];
    return bits;
}

PRIMITIVE void vi_store_bytes(void *p, vi a) { EACH_LANE ((uint8_t *)p)[i] = (uint8_t)A; }
PRIMITIVE void vi_store_halves(void *p, vi a) { EACH_LANE memcpy((char *)p + 2 * i, &A, 2); }
PRIMITIVE void vi_store_triples(void *p, vi a) { EACH_LANE memcpy((char *)p + 3 * i, &A, 3); }

PRIMITIVE void vi_gather_pairs(const char *base, const int32_t *offsets, vi *first, vi *second) {
    *first = vi_gather(base, offsets);
    *second = vi_gather(base + 4, offsets);
}

PRIMITIVE vf vf_load_quads(const void *low, const void *high) {
    vf r;
    memcpy(r.lane, low, 16);
    memcpy(r.lane + 4, high, 16);
    return r;
}

PRIMITIVE void vf_store_quads(void *low, void *high, vf a) {
    memcpy(low, a.lane, 16);
    memcpy(high, a.lane + 4, 16);
}

PRIMITIVE vf vf_low_quads(vf a, vf b) { return vf_load_quads(a.lane, b.lane); }
PRIMITIVE vf vf_high_quads(vf a, vf b) { return vf_load_quads(a.lane + 4, b.lane + 4); }
PRIMITIVE vf quad_column(const vf *v, int k) MAP(vf, v[i & 3].lane[(i & 4) + k])

PRIMITIVE void vf_transpose_quads(vf *v) {
    vf a = quad_column(v, 0), b = quad_column(v, 1), c = quad_column(v, 2), d = quad_column(v, 3);
    v[0] = a; v[1] = b; v[2] = c; v[3] = d;
}

PRIMITIVE vi vi_load_triples(const void *p) {
    const uint8_t *bytes = (const uint8_t *)p;
    MAP(vi, bytes[3 * i] | bytes[3 * i + 1] << 8 | bytes[3 * i + 2] << 16)
}

PRIMITIVE void vf_load_triples(const void *p, vf *v) {
    EACH_LANE for (int c = 0; c < 3; c++) memcpy(&v[c].lane[i], (const char *)p + 12 * i + 4 * c, 4);
}

PRIMITIVE void vf_store_triples(void *p, vf r, vf g, vf b) {
    EACH_LANE {
        float pixel[3] = {r.lane[i], g.lane[i], B};
        memcpy((char *)p + 12 * i, pixel, 12);
    }
}

#define SHORTS(expression) { vs r; for (int i = 0; i < 2 * LANES; i++) r.lane[i] = (int16_t)(expression); return r; }
#define BYTES(expression) \
    { uint8_t r[4 * LANES]; for (int i = 0; i < 4 * LANES; i++) r[i] = (uint8_t)(expression); return vi_load(r); }
#define BYTE(vector, index) ((const uint8_t *)&(vector))[index]
PRIMITIVE int32_t clamped(int32_t a, int32_t low, int32_t high) { return a < low ? low : a > high ? high : a; }

PRIMITIVE vi vi_shuffle_bytes(vi a, vi b) BYTES(BYTE(b, i) & 128 ? 0 : BYTE(a, (i & ~15) + (BYTE(b, i) & 15)))
PRIMITIVE vi vs_bits(vs a) { return vi_load(&a); }
PRIMITIVE vs vs_from_bits(vi a) { vs r; memcpy(&r, &a, sizeof r); return r; }
PRIMITIVE vs vs_splat(int16_t a) SHORTS(a)
PRIMITIVE vs vs_load_bytes(const void *p) SHORTS(((const uint8_t *)p)[i])
PRIMITIVE void vs_store_bytes(void *p, vs a) { for (int i = 0; i < 2 * LANES; i++) ((uint8_t *)p)[i] = (uint8_t)clamped(A, 0, 255); }
PRIMITIVE vs vs_add(vs a, vs b) SHORTS(A + B)
PRIMITIVE vs vs_sub(vs a, vs b) SHORTS(A - B)
PRIMITIVE vs vs_mul(vs a, vs b) SHORTS(A * B)
PRIMITIVE vs vs_mul_high(vs a, vs b) SHORTS((uint32_t)(uint16_t)A * (uint16_t)B >> 16)
PRIMITIVE vs vs_min(vs a, vs b) SHORTS(A < B ? A : B)
PRIMITIVE vs vs_max(vs a, vs b) SHORTS(A > B ? A : B)
PRIMITIVE vs vs_shift_left(vs a, int bits) SHORTS((uint32_t)A << bits)
PRIMITIVE vs vs_shift_right(vs a, int bits) SHORTS((uint16_t)A >> bits)
PRIMITIVE vs vs_zip_low(vs a, vs b) SHORTS((i & 1 ? b : a).lane[(i & 8) + (i & 7) / 2])
PRIMITIVE vs vs_zip_high(vs a, vs b) SHORTS((i & 1 ? b : a).lane[(i & 8) + 4 + (i & 7) / 2])
PRIMITIVE vs vs_zip_low_bytes(vi a, vi b) SHORTS(BYTE(a, i + (i & 8)) | BYTE(b, i + (i & 8)) << 8)
PRIMITIVE vs vs_zip_high_bytes(vi a, vi b) SHORTS(BYTE(a, i + (i & 8) + 8) | BYTE(b, i + (i & 8) + 8) << 8)
PRIMITIVE vs vs_narrow(vi a, vi b) SHORTS(clamped((i & 4 ? b : a).lane[(i & 8) / 2 + (i & 3)], INT16_MIN, INT16_MAX))
PRIMITIVE vi vs_to_bytes(vs a, vs b) BYTES(clamped((i & 8 ? b : a).lane[(i & 16) / 2 + (i & 7)], 0, 255))
PRIMITIVE vi vs_dot_pairs(vs a, vs b)
    MAP(vi, (int32_t)((uint32_t)(a.lane[2 * i] * b.lane[2 * i]) + (uint32_t)(a.lane[2 * i + 1] * b.lane[2 * i + 1])))

PRIMITIVE vd vd_load(const void *p) { vd r; memcpy(&r, p, sizeof r); return r; }
PRIMITIVE void vd_store(void *p, vd a) { memcpy(p, &a, sizeof a); }
PRIMITIVE vd vd_splat(double a) MAP(vd, a)
PRIMITIVE vd vd_add(vd a, vd b) MAP(vd, A + B)
PRIMITIVE vd vd_sub(vd a, vd b) MAP(vd, A - B)
PRIMITIVE vd vd_mul(vd a, vd b) MAP(vd, A * B)
PRIMITIVE vd vd_div(vd a, vd b) MAP(vd, A / B)
PRIMITIVE vd vd_min(vd a, vd b) MAP(vd, A < B ? A : B)
PRIMITIVE vd vd_max(vd a, vd b) MAP(vd, A > B ? A : B)
PRIMITIVE vd vd_fma(vd a, vd b, vd c) MAP(vd, A * B + c.lane[i])
PRIMITIVE vd vd_floor(vd a) MAP(vd, floor(A))
PRIMITIVE vd vd_from_int(vi a) MAP(vd, A)
PRIMITIVE vd vd_widen(vf a) MAP(vd, A)
PRIMITIVE vf vd_narrow(vd a) MAP(vf, (float)A)
PRIMITIVE vi vd_truncate(vd a) MAP(vi, (int32_t)(fabs(A) < 2147483648.0 ? A : -2147483648.0))
PRIMITIVE vm vd_greater(vd a, vd b) MAP(vm, -(A > B))
PRIMITIVE vd vd_if_greater(vd a, vd b, vd x, vd y) MAP(vd, A > B ? x.lane[i] : y.lane[i])
PRIMITIVE vd vd_if_nan(vd a, vd x, vd y) MAP(vd, A != A ? x.lane[i] : y.lane[i])

#undef SHORTS
#undef BYTES
#undef BYTE
#undef MAP
#undef A
#undef B

"""Runs one primitive at a time, so that each can be tested on every back end."""

from libc.stdint cimport int16_t, int32_t
from libc.string cimport memcpy

from visionops._core.views cimport View, packed_data
from visionops._kernels.simd.primitives cimport *
from visionops._kernels.simd.quads cimport *


cdef extern from *:
    """
    #if LANES != 8 /* it has no quads */
    #define vf_load_quads(low, high) vf_splat(0)
    #define vf_store_quads(low, high, a) (void)(low)
    #define vf_spread(a, k) a
    #define vf_low_quads(a, b) a
    #define vf_high_quads(a, b) a
    #endif
    """

LANE_COUNT, FUSES_FMA = <int>LANES, <bint>FUSES

cdef union Value:  # what a primitive takes or gives
    vf f
    vi i
    vs s
    vd d
    vf[4] quads
    vi[2] pair
    int32_t word
    int16_t short_word
    float single
    double wide


cdef inline vm as_mask(const Value* a) noexcept:
    return vi_greater(a.i, vi_splat(0))


cdef inline vi as_integers(vm mask) noexcept:
    return vi_keep(mask, vi_splat(1))


VALUE_BYTES = sizeof(Value)


def apply(str name, View values not None):
    """Apply one primitive, for its test.

    values holds VALUE_BYTES for the result and for each of four arguments. A mask is integers, true if positive.
    """
    cdef char* data = packed_data(values, 5 * sizeof(Value), True)
    cdef Value r, a, b, c, d
    cdef vm mask
    cdef int block
    cdef char* rows[LANES]
    memcpy(&r, data, sizeof(Value))
    memcpy(&a, data + sizeof(Value), sizeof(Value))
    memcpy(&b, data + 2 * sizeof(Value), sizeof(Value))
    memcpy(&c, data + 3 * sizeof(Value), sizeof(Value))
    memcpy(&d, data + 4 * sizeof(Value), sizeof(Value))
    if name == "vm_splat":
        r.i = as_integers(vm_splat(a.word))
    elif name == "vm_and":
        r.i = as_integers(vm_and(as_mask(&a), as_mask(&b)))
    elif name == "vm_or":
        r.i = as_integers(vm_or(as_mask(&a), as_mask(&b)))
    elif name == "vm_not":
        r.i = as_integers(vm_not(as_mask(&a)))
    elif name == "vm_bits":
        r.word = vm_bits(as_mask(&a))
    elif name == "vm_lane":
        mask = as_mask(&a)
        r.word = vm_lane(&mask, b.word)
    elif name == "vf_splat":
        r.f = vf_splat(a.single)
    elif name == "vf_load":
        r.f = vf_load(&a)
    elif name == "vf_store":
        vf_store(&r, a.f)
    elif name == "vf_add":
        r.f = vf_add(a.f, b.f)
    elif name == "vf_sub":
        r.f = vf_sub(a.f, b.f)
    elif name == "vf_mul":
        r.f = vf_mul(a.f, b.f)
    elif name == "vf_div":
        r.f = vf_div(a.f, b.f)
    elif name == "vf_fma":
        r.f = vf_fma(a.f, b.f, c.f)
    elif name == "vf_min":
        r.f = vf_min(a.f, b.f)
    elif name == "vf_max":
        r.f = vf_max(a.f, b.f)
    elif name == "vf_floor":
        r.f = vf_floor(a.f)
    elif name == "vf_round":
        r.i = vf_round(a.f)
    elif name == "vf_truncate":
        r.i = vf_truncate(a.f)
    elif name == "vf_from_int":
        r.f = vf_from_int(a.i)
    elif name == "vf_bits":
        r.i = vf_bits(a.f)
    elif name == "vf_from_bits":
        r.f = vf_from_bits(a.i)
    elif name == "vf_greater":
        r.i = as_integers(vf_greater(a.f, b.f))
    elif name == "vf_equal":
        r.i = as_integers(vf_equal(a.f, b.f))
    elif name == "vf_select":
        r.f = vf_select(as_mask(&a), b.f, c.f)
    elif name == "vf_load_quads":
        r.f = vf_load_quads(&a, &b)
    elif name == "vf_store_quads":
        vf_store_quads(<char*>&r + 32, &r, a.f)
    elif name == "vf_spread":
        r.f = vf_spread(a.f, b.word)
    elif name == "vf_low_quads":
        r.f = vf_low_quads(a.f, b.f)
    elif name == "vf_high_quads":
        r.f = vf_high_quads(a.f, b.f)
    elif name == "vf_transpose_quads":
        r = a
        vf_transpose_quads(r.quads)
    elif name == "vf_settled":
        r.f = vf_settled(a.f)
    elif name == "vi_load_triples":
        r.i = vi_load_triples(&a)
    elif name == "vf_load_triples":
        vf_load_triples(&a, r.quads)
    elif name == "vf_store_triples":
        vf_store_triples(&r, a.f, b.f, c.f)
    elif name == "vi_splat":
        r.i = vi_splat(a.word)
    elif name == "vi_load":
        r.i = vi_load(&a)
    elif name == "vi_store":
        vi_store(&r, a.i)
    elif name == "vi_load_some":
        r.i = vi_load_some(&a, b.word)
    elif name == "vi_store_some":
        vi_store_some(&r, a.i, b.word)
    elif name == "vi_add":
        r.i = vi_add(a.i, b.i)
    elif name == "vi_sub":
        r.i = vi_sub(a.i, b.i)
    elif name == "vi_mul":
        r.i = vi_mul(a.i, b.i)
    elif name == "vi_min":
        r.i = vi_min(a.i, b.i)
    elif name == "vi_max":
        r.i = vi_max(a.i, b.i)
    elif name == "vi_and":
        r.i = vi_and(a.i, b.i)
    elif name == "vi_or":
        r.i = vi_or(a.i, b.i)
    elif name == "vi_xor":
        r.i = vi_xor(a.i, b.i)
    elif name == "vi_keep":
        r.i = vi_keep(as_mask(&a), b.i)
    elif name == "vi_greater":
        r.i = as_integers(vi_greater(a.i, b.i))
    elif name == "vi_equal":
        r.i = as_integers(vi_equal(a.i, b.i))
    elif name == "vi_within":
        r.i = as_integers(vi_within(a.i, b.i))
    elif name == "vi_shift_left":
        r.i = vi_shift_left(a.i, b.word)
    elif name == "vi_shift_right":
        r.i = vi_shift_right(a.i, b.word)
    elif name == "vi_shift_right_each":
        r.i = vi_shift_right_each(a.i, b.i)
    elif name == "vi_byte":
        r.i = vi_byte(a.i, b.word)
    elif name == "vi_load_bytes":
        r.i = vi_load_bytes(&a)
    elif name == "vi_store_bytes":
        vi_store_bytes(&r, a.i)
    elif name == "vi_store_halves":
        vi_store_halves(&r, a.i)
    elif name == "vi_store_triples":
        vi_store_triples(&r, a.i)
    elif name == "vi_gather":
        r.i = vi_gather(<char*>&a, <int32_t*>&b)
    elif name == "vi_gather_pairs":
        vi_gather_pairs(<char*>&a, <int32_t*>&b, &r.pair[0], &r.pair[1])
    elif name == "gather_bytes":
        gather_bytes(&r, <char*>&a, <int32_t*>&b)
    elif name == "vs_bits":
        r.i = vs_bits(a.s)
    elif name == "vs_from_bits":
        r.s = vs_from_bits(a.i)
    elif name == "vs_splat":
        r.s = vs_splat(a.short_word)
    elif name == "vs_add":
        r.s = vs_add(a.s, b.s)
    elif name == "vs_sub":
        r.s = vs_sub(a.s, b.s)
    elif name == "vs_mul":
        r.s = vs_mul(a.s, b.s)
    elif name == "vs_mul_high":
        r.s = vs_mul_high(a.s, b.s)
    elif name == "vs_min":
        r.s = vs_min(a.s, b.s)
    elif name == "vs_max":
        r.s = vs_max(a.s, b.s)
    elif name == "vs_shift_left":
        r.s = vs_shift_left(a.s, b.word)
    elif name == "vs_shift_right":
        r.s = vs_shift_right(a.s, b.word)
    elif name == "vs_dot_pairs":
        r.i = vs_dot_pairs(a.s, b.s)
    elif name == "vi_load_block":
        r.i = vi_load_block(&a)
    elif name == "vi_shuffle_bytes":
        r.i = vi_shuffle_bytes(a.i, b.i)
    elif name == "vs_zip_low_bytes":
        r.s = vs_zip_low_bytes(a.i, b.i)
    elif name == "vs_zip_high_bytes":
        r.s = vs_zip_high_bytes(a.i, b.i)
    elif name == "vs_zip_low":
        r.s = vs_zip_low(a.s, b.s)
    elif name == "vs_zip_high":
        r.s = vs_zip_high(a.s, b.s)
    elif name == "vs_narrow":
        r.s = vs_narrow(a.i, b.i)
    elif name == "vs_to_bytes":
        r.i = vs_to_bytes(a.s, b.s)
    elif name == "vd_splat":
        r.d = vd_splat(a.wide)
    elif name == "vd_load":
        r.d = vd_load(&a)
    elif name == "vd_store":
        vd_store(&r, a.d)
    elif name == "vd_add":
        r.d = vd_add(a.d, b.d)
    elif name == "vd_sub":
        r.d = vd_sub(a.d, b.d)
    elif name == "vd_mul":
        r.d = vd_mul(a.d, b.d)
    elif name == "vd_div":
        r.d = vd_div(a.d, b.d)
    elif name == "vd_fma":
        r.d = vd_fma(a.d, b.d, c.d)
    elif name == "vd_min":
        r.d = vd_min(a.d, b.d)
    elif name == "vd_max":
        r.d = vd_max(a.d, b.d)
    elif name == "vd_floor":
        r.d = vd_floor(a.d)
    elif name == "vd_truncate":
        r.i = vd_truncate(a.d)
    elif name == "vd_from_int":
        r.d = vd_from_int(a.i)
    elif name == "vd_widen":
        r.d = vd_widen(a.f)
    elif name == "vd_narrow":
        r.f = vd_narrow(a.d)
    elif name == "vd_greater":
        r.i = as_integers(vd_greater(a.d, b.d))
    elif name == "vd_if_greater":
        r.d = vd_if_greater(a.d, b.d, c.d, d.d)
    elif name == "vd_if_nan":
        r.d = vd_if_nan(a.d, b.d, c.d)
    elif name == "vs_load_bytes":
        r.s = vs_load_bytes(&a)
    elif name == "vs_store_bytes":
        vs_store_bytes(&r, a.s)
    elif name == "vf_load_blocks":
        for block in range(LANES // 4):
            rows[4 * block] = <char*>&a + 32 * block
        r.f = vf_load_blocks(rows, 4)
    elif name == "vf_store_blocks":
        for block in range(LANES // 4):
            rows[4 * block] = <char*>&r + 32 * block
        vf_store_blocks(rows, 4, a.f)
    else:
        raise KeyError(name)
    memcpy(data, &r, sizeof(Value))

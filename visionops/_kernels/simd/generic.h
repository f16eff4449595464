/* Primitives that are built the same way for every back end, unless it says that it has its own. */

#ifdef MASKS_ARE_INTEGERS /* a vm is a vi of 0 or -1 */
PRIMITIVE vm vm_splat(int a) { return vi_splat(a ? -1 : 0); }
PRIMITIVE vm vm_and(vm a, vm b) { return vi_and(a, b); }
PRIMITIVE vm vm_or(vm a, vm b) { return vi_or(a, b); }
PRIMITIVE vm vm_not(vm a) { return vi_xor(a, vi_splat(-1)); }
PRIMITIVE int vm_lane(const vm *mask, int lane) { return load_word((const char *)mask + 4 * lane) != 0; }
PRIMITIVE vi vi_keep(vm mask, vi a) { return vi_and(mask, a); }
#endif

#ifndef LIBRARIES_FUSE
#define LIBRARIES_FUSE 0
#endif

#if LANES == 8
PRIMITIVE vf vf_load_blocks(char **rows, ptrdiff_t offset) { return vf_load_quads(rows[0] + offset, rows[4] + offset); }
PRIMITIVE void vf_store_blocks(char **rows, ptrdiff_t offset, vf a) { vf_store_quads(rows[0] + offset, rows[4] + offset, a); }
#endif

#ifndef OWN_PARTIAL_VECTORS
PRIMITIVE vi vi_load_some(const void *p, ptrdiff_t bytes) {
    char whole[sizeof(vi)] = {0};
    return vi_load(memcpy(whole, p, (size_t)bytes));
}
PRIMITIVE void vi_store_some(void *p, vi a, ptrdiff_t bytes) { memcpy(p, &a, (size_t)bytes); }
#endif

#ifndef OWN_OPAQUE
PRIMITIVE vf vf_opaque(vf a) { return a; }
PRIMITIVE vf vf_settled(vf a) { return a; }
#endif

#ifndef STREAMING_STORES
#define STREAMING_STORES 0
PRIMITIVE void stream_line(void *target, const void *source) { memcpy(target, source, 64); }
PRIMITIVE void finish_streaming(void) {}
#endif

#ifndef OWN_GATHER_BYTES
PRIMITIVE void gather_bytes(void *p, const char *base, const int32_t *offsets) {
    char bytes[LANES];
    EACH_LANE bytes[i] = base[offsets[i]];
    memcpy(p, bytes, LANES);
}
#endif

#if defined(__GNUC__) || defined(__clang__)
PRIMITIVE char *advanced(const char *p, ptrdiff_t bytes) {
    p += bytes;
    __asm__ volatile("" : "+r"(p));
    return (char *)p;
}
PRIMITIVE void prefetch(const void *base, ptrdiff_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)offset));
    __asm__ volatile(""); /* or GCC deletes a call to a function that only prefetches */
}
PRIMITIVE void prefetch_far(const void *base, ptrdiff_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)offset), 0, 2);
    __asm__ volatile("");
}
#else
PRIMITIVE char *advanced(const char *p, ptrdiff_t bytes) { return (char *)p + bytes; }
PRIMITIVE void prefetch(const void *base, ptrdiff_t offset) { (void)base; (void)offset; }
PRIMITIVE void prefetch_far(const void *base, ptrdiff_t offset) { (void)base; (void)offset; }
#endif

/* A slab is 32 floats, as several vf side by side. packs.pxd declares it. */
#define SLAB_PARTS (32 / LANES)
typedef struct { vf part[SLAB_PARTS]; } slab;

#define SLAB(expression) { slab r; for (int i = 0; i < SLAB_PARTS; i++) r.part[i] = (expression); return r; }
#define BINARY(name) PRIMITIVE slab slab_##name(slab a, slab b) SLAB(vf_##name(a.part[i], b.part[i]))
BINARY(add)
BINARY(sub)
BINARY(mul)
BINARY(div)
BINARY(max)

/* Opaque, or GCC multiplies two splats as scalars and then pays to splat the product. */
PRIMITIVE slab slab_splat(float a) { vf v = vf_opaque(vf_splat(a)); SLAB(v) }
PRIMITIVE slab slab_fma(slab a, slab b, slab c) SLAB(vf_fma(a.part[i], b.part[i], c.part[i]))
PRIMITIVE slab slab_settled(slab a) SLAB(vf_settled(a.part[i]))
PRIMITIVE slab slab_if_greater(slab a, slab b, slab x, slab y)
    SLAB(vf_select(vf_greater(a.part[i], b.part[i]), x.part[i], y.part[i]))
PRIMITIVE slab slab_if_nan(slab a, slab x, slab y) SLAB(vf_select(vf_equal(a.part[i], a.part[i]), y.part[i], x.part[i]))

#undef SLAB
#undef BINARY

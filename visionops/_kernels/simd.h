/* Vector primitives. Every back end gives the same results lane by lane, except that the
 * portable one does not fuse vf_fma. simd.pxi declares and documents them.
 *
 * A back end defines vf (8 floats), vi (8 int32; a mask is a vi of 0 or -1) and their operations.
 */
#ifndef VISIONOPS_SIMD_H
#define VISIONOPS_SIMD_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(_MSC_VER) && !defined(__clang__)
#define ALWAYS_INLINE __forceinline
#elif defined(__SANITIZE_ADDRESS__) /* forced inlining would take many minutes to compile */
#define ALWAYS_INLINE inline __attribute__((unused))
#else
#define ALWAYS_INLINE inline __attribute__((always_inline, unused))
#endif
#define PRIMITIVE static ALWAYS_INLINE

/* Loops are specialised by passing constants to `cdef inline` functions, so inlining is a must. */
#undef CYTHON_INLINE
#define CYTHON_INLINE ALWAYS_INLINE

#define LANES 8
#define EACH_LANE for (int i = 0; i < LANES; i++)

PRIMITIVE int32_t load_word(const void *p) { int32_t v; memcpy(&v, p, 4); return v; }

#if defined(VISIONOPS_AVX2)
#include "simd_avx2.h"
#elif defined(VISIONOPS_NEON)
#include "simd_neon.h"
#else
#include "simd_portable.h"
#endif

#if defined(VISIONOPS_AVX2) || defined(VISIONOPS_NEON)
#define QUICK_QUADS 1
#else
#define QUICK_QUADS 0
#endif

/* The same value, hidden from the optimiser. A settled one is also computed where the source has it. */
#if defined(VISIONOPS_AVX2) && (defined(__GNUC__) || defined(__clang__))
PRIMITIVE vf vf_opaque(vf a) { __asm__("" : "+x"(a)); return a; }
PRIMITIVE vf vf_settled(vf a) { __asm__ volatile("" : "+x"(a)); return a; }
#else
PRIMITIVE vf vf_opaque(vf a) { return a; }
PRIMITIVE vf vf_settled(vf a) { return a; }
#endif
#include "simd_packs.h"

#ifndef VISIONOPS_AVX2
#define STREAMING_STORES 0
PRIMITIVE void stream_line(void *target, const void *source) { memcpy(target, source, 64); }
PRIMITIVE void finish_streaming(void) {}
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

#endif

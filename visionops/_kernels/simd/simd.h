/* Vector primitives. primitives.pxd declares and documents them.
 *
 * The build names a back end, whose header defines the vector types and their operations. generic.h builds more on
 * those. Every back end gives the same results lane by lane, except that one without FUSES rounds an fma twice.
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

#define EACH_LANE for (int i = 0; i < LANES; i++)

PRIMITIVE int32_t load_word(const void *p) { int32_t v; memcpy(&v, p, 4); return v; }

#ifndef VISIONOPS_ISA
#error "define VISIONOPS_ISA as the name of an instruction set that has a header in this folder"
#endif
#define QUOTED(text) #text
#define HEADER_OF(name) QUOTED(name.h)
#include HEADER_OF(VISIONOPS_ISA)
#include "generic.h"

#endif

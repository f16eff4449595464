/* The codec family's own primitives. decoding.pxd declares and documents them. Assumes little-endian. */
#include "simd.h"

#define VECTOR_BYTES 32

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#include <stdlib.h>
PRIMITIVE uint64_t reversed_bytes(uint64_t a) { return _byteswap_uint64(a); }
PRIMITIVE uint64_t trailing_zeros(uint64_t a) { unsigned long index; _BitScanForward64(&index, a); return index; }
#else
PRIMITIVE uint64_t reversed_bytes(uint64_t a) { return __builtin_bswap64(a); }
PRIMITIVE uint64_t trailing_zeros(uint64_t a) { return (unsigned)__builtin_ctzll(a); }
#endif

#ifdef __has_builtin
#if __has_builtin(__builtin_expect_with_probability)
#define rarely(condition) __builtin_expect_with_probability(!!(condition), 0, 0.999)
#endif
#endif
#ifndef rarely
#define rarely(condition) (condition)
#endif

PRIMITIVE uint64_t load_big_endian(const void *p) { uint64_t a; memcpy(&a, p, 8); return reversed_bytes(a); }
PRIMITIVE vi vb_load_halves(const void *low, const void *high) { return vf_bits(vf_load_quads(low, high)); }
PRIMITIVE void vb_store_halves(void *low, void *high, vi a) { vf_store_quads(low, high, vf_from_bits(a)); }

#define CODEC_HEADER_OF(name) QUOTED(codec/name.h)
#include CODEC_HEADER_OF(VISIONOPS_ISA)

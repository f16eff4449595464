# Small helpers for addresses and copies.

from libc.stdint cimport int32_t, uintptr_t
from libc.string cimport memcpy

from visionops._core.jobs cimport CACHE_LINE, STREAMING, may_take
from visionops._core.views cimport Array
from visionops._kernels.simd.primitives cimport *


cdef enum:
    STREAMED_BYTES = 16 << 20  # a larger output would not be found in the cache by its next reader

cdef struct Range:
    int32_t start, stop


cdef inline Py_ssize_t divide_up(Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    return (count + step - 1) // step


cdef inline void copy_element(char* target, const char* source, int itemsize) noexcept nogil:
    if itemsize == 4:
        memcpy(target, source, 4)
    elif itemsize == 1:
        target[0] = source[0]
    elif itemsize == 8:
        memcpy(target, source, 8)
    else:
        memcpy(target, source, itemsize)


cdef inline const char* displaced(const void* address, Py_ssize_t offset) noexcept nogil:
    """Return an address to prefetch, which need not lie in any object."""
    return <const char*>(<uintptr_t>address + <uintptr_t>offset)


cdef inline bint repays_streaming(const Array* output) noexcept nogil:
    return STREAMING_STORES and output.size * output.itemsize > STREAMED_BYTES and may_take(STREAMING)


cdef inline void stream_bytes(char* target, const char* source, Py_ssize_t size) noexcept nogil:
    """Copy without first reading what is replaced, as far as whole cache lines allow."""
    cdef Py_ssize_t done = min(<Py_ssize_t>(-<uintptr_t>target & (CACHE_LINE - 1)), size)
    if done:
        memcpy(target, source, done)
    while done + CACHE_LINE <= size:
        stream_line(target + done, source + done)
        done += CACHE_LINE
    if done < size:
        memcpy(target + done, source + done, size - done)


cdef inline void store_words(char* target, vi words, int size) noexcept nogil:
    """Store the low `size` bytes of each lane."""
    if size == 1:
        vi_store_bytes(target, words)
    elif size == 2:
        vi_store_halves(target, words)
    elif size == 3:
        vi_store_triples(target, words)
    else:
        vi_store(target, words)


cdef inline void store_some_words(char* target, vi words, int size, int lanes) noexcept nogil:
    cdef char[64] tail
    if lanes == LANES:
        store_words(target, words, size)
    else:
        store_words(tail, words, size)
        memcpy(target, tail, lanes * size)


cdef inline vf floats_at(const char* source, int itemsize) noexcept nogil:
    """Load LANES elements of uint8 or float32."""
    return vf_from_int(vi_load_bytes(source)) if itemsize == 1 else vf_load(source)


cdef inline void store_floats(char* target, vf values, int itemsize, Py_ssize_t lanes) noexcept nogil:
    """Store samples as float32, or rounded to uint8, which they must fit."""
    store_some_words(target, vf_round(values) if itemsize == 1 else vf_bits(values), itemsize, <int>lanes)

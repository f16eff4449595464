# Pillow's blend, which every ImageEnhance ends in: a + amount*(b - a) in float32, truncated and clipped.

cdef inline void blend_bytes(const char* first, const char* second, char* target, vf amount, bint fuses) noexcept nogil:
    """Blend a vector of bytes, whatever channels they belong to. The amount must keep every result within 32 bits."""
    cdef vi a = vi_load(first), b = vi_load(second)
    cdef vi[4] results
    cdef vf start, rise
    cdef int k
    if vm_all(vi_equal(a, vi_splat(0))):  # as for brightness
        scale_bytes(second, target, amount)
        return
    for k in range(4):
        start = vf_from_int(vi_byte(a, k))
        rise = vf_sub(vf_from_int(vi_byte(b, k)), start)
        results[k] = vf_truncate(vf_fma(amount, rise, start) if fuses else vf_add(start, vf_mul(amount, rise)))
    vi_store(target, joined_bytes(results[0], results[1], results[2], results[3]))


cdef inline void scale_bytes(const char* source, char* target, vf amount) noexcept nogil:
    """Blend a vector of bytes with black."""
    cdef vi words = vi_load(source)
    cdef vi[4] results
    cdef int k
    for k in range(4):
        results[k] = vf_truncate(vf_mul(amount, vf_from_int(vi_byte(words, k))))
    vi_store(target, joined_bytes(results[0], results[1], results[2], results[3]))

# What the JPEG and PNG kernels share.

ctypedef const char* Obstacle  # why a file is left to the library, or NULL

cdef enum:
    MAX_DECODED_SIDE = 65500  # libjpeg's limit. It also bounds the scratch for rows, of either format, to 9 MB.
    OPAQUE = 255


cdef object text_of(Obstacle obstacle):
    return None if obstacle == NULL else obstacle.decode("ascii")


cdef Image image_to_fill(View target) except *:
    """Check that a view is [H, W, C] of bytes which may be written, a whole row at a time."""
    require(target.array.ndim == 3 and target.array.itemsize == 1 and target.array.size, "the target is no image")
    cdef Image image = image_of(&target.array, True)
    require(target.is_writable and has_whole_pixels(&image), "the target cannot be written")
    return image


cdef inline vs vs_load(const void* p) noexcept nogil:
    return vs_from_bits(vi_load(p))


cdef inline void riffle_bytes(vi* vectors, int count) noexcept nogil:
    """Interleave the bytes of the first half of up to 16 vectors with those of the second half, as a deck is riffled.

        a0 a1 ... a15          a0 c0 a1 c1 ... a7 c7
        b0 b1 ... b15    ->    a8 c8 a9 c9 ... a15 c15
        c0 c1 ... c15          b0 d0 b1 d1 ... b7 d7
        d0 d1 ... d15          b8 d8 b9 d9 ... b15 d15

    The vectors' upper 16 bytes are a second deck. Riffling a matrix of 2**n rows n times transposes it.
    """
    cdef vi[16] before
    cdef int i
    for i in range(count):
        before[i] = vectors[i]
    for i in range(count // 2):
        vectors[2 * i] = vs_bits(vs_zip_low_bytes(before[i], before[i + count // 2]))
        vectors[2 * i + 1] = vs_bits(vs_zip_high_bytes(before[i], before[i + count // 2]))

# Pillow's SMOOTH, which ImageEnhance.Sharpness blends with: (the 3x3 sum + 4*centre + 6) // 13. The rim is copied.
# torchvision's float32 sum rounds to the same, since a thirteenth is never near a half.

cdef enum:
    THIRTEENTH = 5042  # of 2^16. It is 0.77 too large, so sums up to 13*255 + 6 gain under 0.04, which is under 1/13.


cdef inline void smooth_row(
    const uint8_t** rows, uint8_t* output, Py_ssize_t size, int pixel, bint is_padded
) noexcept nogil:
    cdef const uint8_t* above = rows[0]
    cdef const uint8_t* middle = rows[1]
    cdef const uint8_t* below = rows[2]
    cdef int16_t[2 * LANES] factors
    cdef Py_ssize_t i = pixel, last = size - pixel - 2 * LANES, at
    cdef int k, total
    cdef vs sums
    for k in range(2 * LANES):
        factors[k] = 0 if is_padded and k % 4 == 3 else THIRTEENTH  # padding becomes 0
    if last < pixel:
        for i in range(pixel, size - pixel):
            total = 4 * middle[i] + 6
            for k in range(-1, 2):
                total += above[i + k * pixel] + middle[i + k * pixel] + below[i + k * pixel]
            output[i] = <uint8_t>(total * factors[i % 4] >> 16)
        return
    while i < size - pixel:
        i = min(i, last)  # the last vector overlaps the one before
        sums = vs_add(vs_shift_left(vs_load_bytes(middle + i), 2), vs_splat(6))
        for k in range(-1, 2):
            at = i + k * pixel
            sums = vs_add(sums, vs_add(vs_add(vs_load_bytes(above + at), vs_load_bytes(middle + at)),
                                       vs_load_bytes(below + at)))
        vs_store_bytes(output + i, vs_mul_high(sums, vs_from_bits(vi_load(factors))))
        i += 2 * LANES


@cython.final
cdef class Smooth(RowJob):
    def __cinit__(self, source, target, bint channels_last):
        self.describe(source, target, channels_last, 8)
        self.require_same_layout()
        require(source.shape == target.shape and self.source.itemsize == 1 and self.together <= 4, "wrong images")
        self.owners, self.nanoseconds = (source, target), 0.2 * self.targets.size

    cdef void work_on_rows(
        self, const Image* source, const Image* target, Py_ssize_t plane, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t pixel = self.together, size = source.width * pixel, y, k
        cdef const uint8_t* rows[3]
        cdef uint8_t* output
        for y in range(top, bottom):
            output = <uint8_t*>row_address(target, y)
            if y == 0 or y == source.height - 1:
                memcpy(output, row_address(source, y), size)
                continue
            for k in range(3):
                rows[k] = <const uint8_t*>row_address(source, y + k - 1)
            for k in range(pixel):
                output[k], output[size - 1 - k] = rows[1][k], rows[1][size - 1 - k]
            smooth_row(rows, output, size, <int>pixel, self.sources.is_padded)

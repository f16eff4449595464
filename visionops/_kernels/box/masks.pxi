# Overlap of masks. Each is packed to a bit for each pixel, and a pair's intersection is a count of bits.
#
# A block is the 256 pixels whose bits fill a vector. Bit k of its byte i is pixel 32*k + i: any order would do, so long
# as every mask has the same.

cdef enum:
    BLOCK_PIXELS = 256
    BLOCKS_PER_SUM = 31  # a byte can count the bits of this many

cdef struct MaskSummary:
    int64_t start, stop  # every block outside these is empty, and is neither written nor read
    int64_t area


cdef inline vi packed_block(const char* pixels) noexcept nogil:
    """From 256 bytes. For each byte: bits = bits >> 1 | (pixel != 0) << 7."""
    cdef vi low_bits = vi_splat(0x7f7f7f7f), top_bits = vi_splat(~0x7f7f7f7f), bits = vi_splat(0), values, marks
    cdef int k
    for k in range(8):
        values = vi_load(pixels + k * sizeof(vi))
        marks = vi_or(vi_add(vi_and(values, low_bits), low_bits), values)  # any low bit carries into the top one
        bits = vi_or(shifted_down(bits, 1), vi_and(marks, top_bits))
    return bits


cdef inline vi shifted_down(vi bits, int places) noexcept nogil:
    return vs_bits(vs_shift_right(vs_from_bits(bits), places))


cdef inline vi bits_in_each_byte(vi bits) noexcept nogil:
    """Add neighbouring bits, then neighbouring pairs, then the two halves."""
    cdef vi pairs = vi_sub(bits, vi_and(shifted_down(bits, 1), vi_splat(0x55555555)))
    cdef vi halves = vi_add(vi_and(pairs, vi_splat(0x33333333)), vi_and(shifted_down(pairs, 2), vi_splat(0x33333333)))
    return vi_and(vi_add(halves, shifted_down(halves, 4)), vi_splat(0x0f0f0f0f))


cdef int64_t count_shared_bits(const char* first, const char* second, int64_t start, int64_t stop) noexcept nogil:
    """Return the sum of popcount(first[block] & second[block]) over a range of blocks."""
    cdef vi by_lane = vi_splat(0), by_byte, shared
    cdef int64_t block, total = 0
    cdef int k
    while start < stop:
        by_byte = vi_splat(0)
        for block in range(start, min(start + BLOCKS_PER_SUM, stop)):
            shared = vi_and(vi_load(first + block * sizeof(vi)), vi_load(second + block * sizeof(vi)))
            by_byte = vi_add(by_byte, bits_in_each_byte(shared))
        for k in range(4):
            by_lane = vi_add(by_lane, vi_byte(by_byte, k))
        start += BLOCKS_PER_SUM
    for k in range(LANES):
        total += int_lane(&by_lane, k)
    return total


cdef inline void mark_run(
    const char* pixels, Py_ssize_t stride, Py_ssize_t count, char* marks, int itemsize
) noexcept nogil:
    cdef uint64_t value
    cdef Py_ssize_t i
    for i in range(count):
        value = 0
        memcpy(&value, pixels + i * stride, itemsize)
        marks[i] = value != 0


cdef void mark_block(const Array* masks, const char* mask, Py_ssize_t block, char* marks) noexcept nogil:
    """Write a byte for each pixel of a block, whatever the strides and the dtype. Past the mask's end they are 0."""
    cdef Py_ssize_t width = masks.shape[2], stride = masks.strides[2], done = 0, count
    cdef Py_ssize_t row = block * BLOCK_PIXELS // width, col = block * BLOCK_PIXELS % width
    cdef const char* pixels
    while done < BLOCK_PIXELS and row < masks.shape[1]:
        pixels, count = mask + row * masks.strides[1] + col * stride, min(width - col, BLOCK_PIXELS - done)
        if masks.itemsize == 1 and stride == 1:
            memcpy(marks + done, pixels, count)
        elif masks.itemsize == 1:
            mark_run(pixels, stride, count, marks + done, 1)
        elif masks.itemsize == 2:
            mark_run(pixels, stride, count, marks + done, 2)
        elif masks.itemsize == 4:
            mark_run(pixels, stride, count, marks + done, 4)
        else:
            mark_run(pixels, stride, count, marks + done, 8)
        row, col, done = row + 1, 0, done + count
    memset(marks + done, 0, BLOCK_PIXELS - done)


@cython.final
cdef class PackedMasks(Job):
    """Packs integer masks [N, H, W], in which any value but 0 is set, and holds the result. A unit is a mask."""
    cdef Array masks
    cdef Scratch bits, summaries
    cdef Py_ssize_t pixels, blocks, direct_blocks

    def __cinit__(self, View masks not None):
        self.owners, self.masks = (masks,), masks.array
        require(self.masks.ndim == 3 and self.masks.itemsize in (1, 2, 4, 8), "wrong masks")
        self.units, self.pixels = self.masks.shape[0], self.masks.shape[1] * self.masks.shape[2]
        require(self.pixels <= INT32_MAX, "the masks are too large")
        self.blocks = divide_up(self.pixels, BLOCK_PIXELS)
        if self.masks.itemsize == self.masks.strides[2] == 1 and self.masks.strides[1] == self.masks.shape[2]:
            self.direct_blocks = self.pixels // BLOCK_PIXELS  # that can be read where they lie
        self.bits = Scratch(self.units * self.blocks * sizeof(vi))
        self.summaries = Scratch(self.units * sizeof(MaskSummary))
        memset(self.summaries.data, 0, self.units * sizeof(MaskSummary))
        self.nanoseconds = self.masks.size * (0.05 if self.direct_blocks else 0.7)

    cdef inline char* bits_of(self, Py_ssize_t mask) noexcept nogil:
        return self.bits.data + mask * self.blocks * sizeof(vi)

    cdef inline MaskSummary* summary_of(self, Py_ssize_t mask) noexcept nogil:
        return <MaskSummary*>self.summaries.data + mask

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t mask
        with nogil:
            for mask in range(start, stop):
                self.pack(mask)
        return 0

    cdef void pack(self, Py_ssize_t mask) noexcept nogil:
        cdef const char* pixels = self.masks.data + mask * self.masks.strides[0]
        cdef char* bits = self.bits_of(mask)
        cdef char[BLOCK_PIXELS] marks
        cdef int64_t block, start = 0, stop = 0, gap
        cdef vi packed
        for block in range(self.blocks):
            if block < self.direct_blocks:
                packed = packed_block(pixels + block * BLOCK_PIXELS)
            else:
                mark_block(&self.masks, pixels, block, marks)
                packed = packed_block(marks)
            if vm_all(vi_equal(packed, vi_splat(0))):
                continue
            if stop == 0:
                start = stop = block
            for gap in range(stop, block):
                vi_store(bits + gap * sizeof(vi), vi_splat(0))
            vi_store(bits + block * sizeof(vi), packed)
            stop = block + 1
        self.summary_of(mask)[0] = MaskSummary(start, stop, count_shared_bits(bits, bits, start, stop))


@cython.final
cdef class MaskOverlap(Job):
    """Writes the IOU, IOF or IOS of two completed PackedMasks to packed float32 [N, M]. A unit is a pair."""
    cdef PackedMasks first, second
    cdef Measure measure
    cdef float* output

    def __cinit__(self, PackedMasks first not None, PackedMasks second not None, View output not None, Measure measure):
        require(first.pixels == second.pixels, "the masks differ in size")
        self.first, self.second, self.measure, self.owners = first, second, measure, (output,)
        self.units = first.units * second.units
        self.output = <float*>packed_data(output, self.units * 4, True)
        self.nanoseconds = self.units * (5.0 + first.blocks)

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t pair
        with nogil:
            for pair in range(start, stop):
                self.output[pair] = <float>self.overlap(pair // self.second.units, pair % self.second.units)
        return 0

    cdef double overlap(self, Py_ssize_t row, Py_ssize_t col) noexcept nogil:
        cdef const MaskSummary* a = self.first.summary_of(row)
        cdef const MaskSummary* b = self.second.summary_of(col)
        cdef double shared = <double>count_shared_bits(self.first.bits_of(row), self.second.bits_of(col),
                                                       max(a.start, b.start), min(a.stop, b.stop))
        if shared == 0:
            return 0
        if self.measure == IOF:
            return shared / a.area
        if self.measure == IOS:
            return shared / min(a.area, b.area)
        return shared / (a.area + b.area - shared)

# Pixels whose channels run backwards in memory, as in `image[..., ::-1]`.
#
# The fast loops need channels that run forwards. So such an image is warped in memory's order, with its fills
# reversed too. A planar output then takes its planes last to first, and an interleaved one is mended a panel at a time.
#
# Needs: types.pxi.

cdef inline bint runs_backwards(const Image* image) noexcept nogil:
    return image.channels > 1 and image.channel_stride == -image.itemsize


cdef inline void flip_channels(Image* image) noexcept nogil:
    """Describe the same memory with the last channel first."""
    image.data += (image.channels - 1) * image.channel_stride
    image.channel_stride = -image.channel_stride


cdef inline void reverse_groups(char* data, Py_ssize_t groups, Py_ssize_t items, int item_bytes) noexcept nogil:
    """Reverse the items within each of some adjacent groups, in place. An item has at most 16 bytes."""
    cdef char[16] held
    cdef char* first
    cdef char* last
    cdef Py_ssize_t group
    for group in range(groups):
        first = data + group * items * item_bytes
        last = first + (items - 1) * item_bytes
        while first < last:
            copy_element(held, first, item_bytes)
            copy_element(first, last, item_bytes)
            copy_element(last, held, item_bytes)
            first += item_bytes
            last -= item_bytes


cdef Scratch reversed_copy(const void* data, Py_ssize_t groups, Py_ssize_t items, int item_bytes):
    cdef Scratch copy = Scratch(groups * items * item_bytes)
    memcpy(copy.data, data, groups * items * item_bytes)
    reverse_groups(copy.data, groups, items, item_bytes)
    return copy


cdef Py_ssize_t reverse_by_vectors(char* row, Py_ssize_t cols, Py_ssize_t channels, int itemsize) noexcept nogil:
    """Reverse the channels of whole vectors of the common pixels. Returns how many pixels that was."""
    cdef Py_ssize_t v, vectors = cols // LANES
    cdef vf[3] planes
    if itemsize == 1 and channels == 3:
        for v in range(vectors):  # r g b 0 -> b g r 0
            vi_store_triples(row, rearranged(vi_load_triples(row), 2, 1, 0, -1))
            row += 3 * LANES
    elif itemsize == 1 and channels == 4:
        for v in range(vectors):  # r g b a -> a b g r
            vi_store(row, rearranged(vi_load(row), 3, 2, 1, 0))
            row += 4 * LANES
    elif itemsize == 4 and channels == 3:
        for v in range(vectors):
            vf_load_triples(row, planes)
            vf_store_triples(row, planes[2], planes[1], planes[0])
            row += 12 * LANES
    else:
        return 0
    return vectors * LANES


cdef void reverse_channels(const Image* image, const Area* area) noexcept nogil:
    """Reverse the channels of each pixel in an area of an interleaved image."""
    cdef Py_ssize_t row, done
    cdef char* pixels
    for row in range(area.row, area.row + area.rows):
        pixels = pixel_address(image, 0, row, area.col)
        done = reverse_by_vectors(pixels, area.cols, image.channels, image.itemsize)
        reverse_groups(pixels + done * image.col_stride, area.cols - done, image.channels, image.itemsize)

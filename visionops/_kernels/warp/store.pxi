# The last pass: float samples to uint8 or float32, planar or interleaved.
#
# Bytes are rounded and not clamped. Our own samples are in range already, and torchvision's wrap.
#
# Needs: types.pxi.

cdef inline void store_vector(char* target, const vf* samples, int channels, int itemsize) noexcept nogil:
    """Store eight pixels of 1, 3 or 4 adjacent channels."""
    cdef vf[4] pixels
    cdef vi words
    cdef int c
    if itemsize == 1:
        words = vf_round(samples[0])
        for c in range(1, channels):
            words = vi_or(vi_and(words, vi_splat((1 << 8 * c) - 1)), vi_shift_left(vf_round(samples[c]), 8 * c))
        store_words(target, words, channels)
    elif channels == 1:
        vf_store(target, samples[0])
    elif channels == 3:
        vf_store_triples(target, samples[0], samples[1], samples[2])
    else:
        for c in range(4):
            pixels[c] = samples[c]
        store_columns(target, 16, pixels)


cdef inline void store_vectors(
    const Image* image, const Block* block, Py_ssize_t channel, int slot, int channels, int itemsize, bint full
) noexcept nogil:
    cdef char* target = pixel_address(image, channel, 0, 0)
    cdef vf[4] tail
    cdef int v
    for v in range(block.vectors):
        if full or block.lanes[v] == LANES:
            store_vector(target + block.target[v], &block.samples[v][slot], channels, itemsize)
        else:
            store_vector(<char*>tail, &block.samples[v][slot], channels, itemsize)
            memcpy(target + block.target[v], tail, block.lanes[v] * channels * itemsize)


cdef inline void store_scattered(
    const Image* image, const Block* block, Py_ssize_t channel, int slot, int itemsize, bint full
) noexcept nogil:
    cdef char* target = pixel_address(image, channel, 0, 0)
    cdef char[32] elements
    cdef int v, lane
    for v in range(block.vectors):
        store_vector(elements, &block.samples[v][slot], 1, itemsize)
        for lane in range(<int>LANES if full else block.lanes[v]):
            memcpy(target + block.target[v] + lane * image.col_stride, elements + lane * itemsize, itemsize)


cdef inline void store_group_as(
    const Image* image, const Block* block, Py_ssize_t channel, int itemsize, bint full
) noexcept nogil:
    cdef int c
    if is_interleaved(image) and image.channels == 3:
        store_vectors(image, block, 0, 0, 3, itemsize, full)
    elif is_interleaved(image) and image.channels == 4:
        store_vectors(image, block, 0, 0, 4, itemsize, full)
    else:
        for c in range(group_size(image, channel)):
            if image.col_stride == itemsize:
                store_vectors(image, block, channel + c, c, 1, itemsize, full)
            else:
                store_scattered(image, block, channel + c, c, itemsize, full)


cdef void rescale_group(const Sampler* sampler, Block* block, Py_ssize_t channel) noexcept nogil:
    cdef vf gain, bias
    cdef int c, v
    if sampler.rescale == NULL:
        return
    for c in range(group_size(&sampler.target, channel)):
        gain = vf_splat(<float>sampler.rescale[2 * (channel + c)])
        bias = vf_splat(<float>sampler.rescale[2 * (channel + c) + 1])
        for v in range(block.vectors):
            block.samples[v][c] = vf_fma(block.samples[v][c], gain, bias)


cdef void store_group(const Sampler* sampler, Block* block, Py_ssize_t channel, bint full) noexcept nogil:
    """Rescale and store a group of channels. With `full`, no vector is partial."""
    rescale_group(sampler, block, channel)
    if sampler.target.itemsize == 1:
        store_group_as(&sampler.target, block, channel, 1, full)
    else:
        store_group_as(&sampler.target, block, channel, 4, full)


cdef void store_pixels(
    const Sampler* sampler, Block* block, Py_ssize_t channel, const Py_ssize_t* targets, int count
) noexcept nogil:
    """Store a group of samples whose pixels each have a place of their own."""
    cdef char[32] elements
    cdef char* plane
    cdef int c, i, itemsize = sampler.target.itemsize
    rescale_group(sampler, block, channel)
    for c in range(group_size(&sampler.target, channel)):
        plane = pixel_address(&sampler.target, channel + c, 0, 0)
        for i in range(count):
            if i & 7 == 0:
                store_vector(elements, &block.samples[i >> 3][c], 1, itemsize)
            if itemsize == 1:
                plane[targets[i]] = elements[i & 7]
            else:
                memcpy(plane + targets[i], elements + 4 * (i & 7), 4)


cdef void copy_pixels(const Sampler* sampler, const Block* block, const Py_ssize_t* targets, int count) noexcept nogil:
    """Copy located pixels that each have a place of their own."""
    cdef const char* source
    cdef const char* fill
    cdef char* plane
    cdef Py_ssize_t channel
    cdef int i, itemsize = sampler.source.itemsize
    for channel in range(sampler.source.channels):
        source, fill = pixel_address(&sampler.source, channel, 0, 0), sampler.fill + channel * itemsize
        plane = pixel_address(&sampler.target, channel, 0, 0)
        for i in range(count):
            copy_element(plane + targets[i],
                         source + int_lane(block.offset, i) if vm_lane(&block.valid[i >> 3], i & 7) else fill, itemsize)


cdef void cut_group(Block* block, const vf* coverage, const char* fill, Py_ssize_t channel, int count) noexcept nogil:
    """Fade samples into the fill as far as they fall off a canvas."""
    cdef vf background, sample
    cdef int c, v
    for c in range(count):
        background = vf_splat(<float>fill_value(fill, channel + c))
        for v in range(block.vectors):
            sample = vf_select(vf_greater(coverage[v], vf_splat(0)),
                               vf_lerp(background, block.samples[v][c], coverage[v]), background)
            block.samples[v][c] = vf_select(vf_greater(vf_splat(1), coverage[v]), sample, block.samples[v][c])


cdef void cut_copies(const Image* image, const Block* block, const vf* coverage, const char* fill) noexcept nogil:
    """Overwrite the copied elements that fall off a canvas."""
    cdef Py_ssize_t channel
    cdef int v, lane
    for v in range(block.vectors):
        for lane in range(block.lanes[v]):
            if (<const float*>&coverage[v])[lane] == 0:
                for channel in range(image.channels):
                    copy_element(pixel_address(image, channel, 0, lane) + block.target[v],
                                 fill + channel * image.itemsize, image.itemsize)

# Runs a PixelOp along each row. An op does whole groups of pixels, so the end of a row goes through a buffer.

cdef enum:
    GROUP = 4 * LANES  # pixels
    JOINED_PIXELS = 1 << 17


cdef inline bint makes_tensor(PixelOp op) noexcept:
    return op == TO_UNIT_PLANES or op == DROP_PADDING


cdef bint takes_pixels(PixelOp op, Py_ssize_t pixel_bytes, Py_ssize_t bands) noexcept:
    """Tell whether an op has a loop for pixels of this size, which hold this many bands."""
    cdef bint is_grey = pixel_bytes == 1 and bands == 1, is_padded = pixel_bytes == 4 and bands == 3
    if op in (BLEND, FUSED_BLEND, SCALE, LOOK_UP):
        return is_grey or is_padded
    if op in (SHIFT_HUE, TO_GREY, DESATURATE, REORDER):
        return is_padded
    if op in (PREMULTIPLY, PREMULTIPLY_GREY, UNDO_PREMULTIPLYING):
        return pixel_bytes == 4 and bands == 4
    if op == TO_UNIT_PLANES and pixel_bytes == 3:
        return bands == 3
    return makes_tensor(op) and (is_grey or (pixel_bytes == 4 and 2 <= bands <= 4))


cdef inline void reorder_channels(
    const char* source, char* target, Py_ssize_t vectors, const uint8_t* order
) noexcept nogil:
    """Give channel c of each padded pixel the value of its channel order[c]. The padding becomes 255."""
    cdef int32_t first = order[0] | order[1] << 8 | order[2] << 16, step = 0x040404
    cdef vi pattern = byte_pattern(first, first + step, first + 2 * step, first + 3 * step)
    cdef vi padding = vi_shift_left(vi_splat(255), 24)
    cdef Py_ssize_t size = sizeof(vi), i
    for i in range(vectors):
        vi_store(target + i * size, vi_or(vi_shuffle_bytes(vi_load(source + i * size), pattern), padding))


@cython.final
cdef class Pixels(Job):
    """Applies an op to an [H, W, bytes of a pixel], such as a view of a Pillow image. A unit is a row.

    The target is another, except that TO_UNIT_PLANES and DROP_PADDING write [C, H, W]. It may be the source itself.
    `second` is the other image of a blend, or the bytes of LOOK_UP's table or of REORDER's order.
    """
    cdef PixelOp op
    cdef Image source, second, target
    cdef float amount
    cdef int bands, target_pixel, planes
    cdef const uint8_t* levels
    cdef uint32_t[3 * 256] table

    def __cinit__(self, PixelOp op, View source not None, View target not None, second=None, double amount=0):
        cdef int i
        require(source.array.ndim == target.array.ndim == 3 and target.is_writable and target.array.size, "no images")
        require(-1e6 < amount < 1e6, "the amount is too large")
        self.owners, self.op, self.amount = (source, target, second), op, <float>amount
        self.source = self.second = image_of(&source.array, True)
        self.target = image_of(&target.array, not makes_tensor(op))
        require(self.source.itemsize == 1 and has_whole_pixels(&self.source), "not a picture")

        cdef Py_ssize_t bands = 3 if source.array.is_padded else self.source.channels
        if makes_tensor(op):
            bands = self.target.channels
        require(takes_pixels(op, self.source.channels, bands), "an unknown op, or the wrong mode")
        self.bands, self.planes, self.target_pixel = <int>bands, 1, <int>self.source.channels
        if op == TO_UNIT_PLANES:
            self.planes, self.target_pixel = self.bands, sizeof(float)
        elif op == DROP_PADDING:
            self.target_pixel = self.bands
        elif op == TO_GREY:
            self.target_pixel = 1
        require(self.target.height == self.source.height and self.target.width == self.source.width
                and self.target.channels * self.target.itemsize == self.target_pixel * self.planes
                and (self.target.width == 1 or self.target.col_stride == self.target_pixel), "the target is wrong")
        if op == BLEND or op == FUSED_BLEND:
            require(isinstance(second, View) and second.shape == source.shape, "the images differ")
            self.second = image_of(&(<View>second).array, True)
        elif op == LOOK_UP:
            require(second is not None, "the table is missing")
            self.levels = <const uint8_t*>packed_data(second, 256 * bands)
            for i in range(256 * bands):
                self.table[i] = <uint32_t>self.levels[i] << 8 * (i >> 8)
        elif op == REORDER:
            require(type(second) is bytes and len(second) == 3 and max(second) < 3, "the order is wrong")
            self.levels = <const uint8_t*>packed_data(second, 3)
        self.join_rows()
        self.units = self.source.height
        self.nanoseconds = source.array.size * (0.5 if op == SHIFT_HUE else 0.15)

    cdef void join_rows(self) noexcept:
        """Join rows that follow one another.

        Where rows follow one another, a small image is one row, and a large one has fewer and longer rows.
        """
        cdef Image* images[3]
        cdef Py_ssize_t count = self.source.height, i
        if self.source.width == 1:
            return
        images[:] = [&self.source, &self.second, &self.target]
        for i in range(3):
            if images[i].rows != NULL or images[i].row_stride != images[i].width * images[i].col_stride:
                return
        if count * self.source.width > JOINED_PIXELS:
            count = min(count & -count, 16)
        for i in range(3):
            images[i].height //= count
            images[i].width *= count
            images[i].row_stride *= count

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t rest = self.source.width % GROUP, whole = self.source.width - rest, y, plane
        cdef Py_ssize_t pixel = self.source.channels, plane_stride = self.target.channel_stride
        cdef char[4 * GROUP] first_rest, second_rest
        cdef char[4][4 * GROUP] target_rest
        cdef char* first
        cdef char* second
        cdef char* target
        with nogil:
            memset(first_rest, 0, sizeof(first_rest))
            memset(second_rest, 0, sizeof(second_rest))
            for y in range(start, stop):
                first, second = row_address(&self.source, y), row_address(&self.second, y)
                target = row_address(&self.target, y)
                self.convert(first, second, target, plane_stride, whole)
                if rest:
                    memcpy(first_rest, first + whole * pixel, rest * pixel)
                    memcpy(second_rest, second + whole * pixel, rest * pixel)
                    self.convert(first_rest, second_rest, target_rest[0], 4 * GROUP, GROUP)
                    for plane in range(self.planes):
                        memcpy(target + plane * plane_stride + whole * self.target_pixel, target_rest[plane],
                               rest * self.target_pixel)
        return 0

    cdef void convert(
        self, const char* source, const char* second, char* target, Py_ssize_t plane_stride, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t vectors = count // LANES, size = sizeof(vi), i
        cdef bint is_grey = self.source.channels == 1
        cdef vf amount = vf_splat(self.amount)
        if self.op == BLEND or self.op == FUSED_BLEND:
            for i in range(vectors // 4 if is_grey else vectors):
                blend_bytes(source + i * size, second + i * size, target + i * size, amount,
                            LIBRARIES_FUSE and self.op == FUSED_BLEND)
        elif self.op == SCALE:
            for i in range(vectors // 4 if is_grey else vectors):
                scale_bytes(source + i * size, target + i * size, amount)
        elif self.op == SHIFT_HUE:
            shift_hue(source, target, count, <int32_t>self.amount)
        elif self.op == TO_GREY:
            for i in range(vectors):
                vi_store_bytes(target + i * LANES, grey_of(source + i * size))
        elif self.op == DESATURATE:
            for i in range(vectors):
                vi_store(target + i * size, from_grey(grey_of(source + i * size)))
        elif self.op == REORDER:
            reorder_channels(source, target, vectors, self.levels)
        elif self.op == LOOK_UP and is_grey:
            look_up_plane(<const uint8_t*>source, 1, target, count, self.levels)
        elif self.op == LOOK_UP:
            look_up_words(<const uint8_t*>source, target, count, self.table)
        elif self.op == PREMULTIPLY:
            for i in range(vectors):
                vi_store(target + i * size, premultiplied(vi_load(source + i * size)))
        elif self.op == PREMULTIPLY_GREY:
            for i in range(vectors):
                vi_store(target + i * size, premultiplied(grey_as_colours(vi_load(source + i * size))))
        elif self.op == UNDO_PREMULTIPLYING:
            for i in range(vectors):
                vi_store(target + i * size, divided_by_alpha(vi_load(source + i * size)))
        elif self.op == DROP_PADDING:
            self.drop_padding(source, target, vectors)
        else:
            self.split_into_unit_planes(source, target, plane_stride, vectors)

    cdef inline void drop_padding(self, const char* source, char* target, Py_ssize_t vectors) noexcept nogil:
        cdef Py_ssize_t size = sizeof(vi), i
        if self.bands == 3:
            for i in range(vectors):
                vi_store_triples(target + 3 * i * LANES, vi_load(source + i * size))
        elif self.bands == 2:
            for i in range(vectors):
                vi_store_halves(target + 2 * i * LANES, grey_and_alpha(source + i * size))
        else:
            memcpy(target, source, vectors * LANES * self.bands)

    cdef inline void split_into_unit_planes(
        self, const char* source, char* target, Py_ssize_t plane_stride, Py_ssize_t vectors
    ) noexcept nogil:
        cdef Py_ssize_t size = sizeof(vi), i
        if self.bands == 1:
            for i in range(vectors):
                to_unit_planes(vi_load_bytes(source + i * LANES), target + i * size, 0, 1)
        elif self.bands == 2:
            for i in range(vectors):
                to_unit_planes(grey_and_alpha(source + i * size), target + i * size, plane_stride, 2)
        elif self.bands == 4:
            for i in range(vectors):
                to_unit_planes(vi_load(source + i * size), target + i * size, plane_stride, 4)
        elif self.source.channels == 3:
            for i in range(vectors):
                to_unit_planes(vi_load_triples(source + 3 * i * LANES), target + i * size, plane_stride, 3)
        else:
            for i in range(vectors):
                to_unit_planes(vi_load(source + i * size), target + i * size, plane_stride, 3)

# Runs a PixelOp along each row. An op does whole groups of pixels, so the end of a row goes through a buffer.

cdef enum:
    GROUP = 4 * LANES  # pixels
    JOINED_PIXELS = 1 << 17


@cython.final
cdef class Pixels(Job):
    """A unit is a row. source is a view of a Pillow image, and so is `second`, for BLEND; for LOOK_UP it is bytes.

    So is the target, except for TO_UNIT_PLANES and DROP_PADDING, where it is [C, H, W].
    """
    cdef PixelOp op
    cdef Image source, second, target
    cdef float amount
    cdef int target_pixel, planes
    cdef const uint8_t* levels
    cdef uint32_t[3 * 256] table

    def __cinit__(self, PixelOp op, View source not None, View target not None, second=None, double amount=0):
        cdef int i, bands = 3 if source.array.is_padded else 1
        require(op in (BLEND, FUSED_BLEND, SCALE, SHIFT_HUE, TO_GREY, DESATURATE, LOOK_UP, DROP_PADDING,
                       TO_UNIT_PLANES), "an unknown op")  # `convert` takes any other for its last
        require(source.array.ndim == target.array.ndim == 3 and target.is_writable and target.array.size, "no images")
        require(-1e6 < amount < 1e6, "the amount is too large")
        self.owners, self.op, self.amount = (source, target, second), op, <float>amount
        self.source = self.second = image_of(&source.array, True)
        self.target = image_of(&target.array, op != TO_UNIT_PLANES and op != DROP_PADDING)
        cdef int pixel = <int>self.source.channels
        self.planes = bands if op == TO_UNIT_PLANES else 1
        self.target_pixel = (4 if op == TO_UNIT_PLANES else 1 if op == TO_GREY
                             else bands if op == DROP_PADDING else pixel)
        require(pixel == (1 if bands == 1 else 4) and self.source.itemsize == 1, "not a picture")
        require(bands == 3 or op not in (TO_GREY, DESATURATE, SHIFT_HUE), "the wrong mode")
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
        self.join_rows()
        self.units = self.source.height
        self.nanoseconds = source.array.size * (0.5 if op == SHIFT_HUE else 0.15)

    cdef void join_rows(self) noexcept:
        """Where rows follow one another, a small image is one row, and a large one has fewer and longer rows."""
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
        cdef char[3][4 * GROUP] target_rest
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
        elif self.op == LOOK_UP and is_grey:
            look_up_plane(<const uint8_t*>source, 1, target, count, self.levels)
        elif self.op == LOOK_UP:
            look_up_words(<const uint8_t*>source, target, count, self.table)
        elif self.op == DROP_PADDING and is_grey:
            memcpy(target, source, count)
        elif self.op == DROP_PADDING:
            for i in range(vectors):
                vi_store_triples(target + 3 * i * LANES, vi_load(source + i * size))
        elif is_grey:
            for i in range(vectors):
                to_unit_planes(source + i * LANES, target + i * size, 0, 1)
        else:
            for i in range(vectors):
                to_unit_planes(source + i * size, target + i * size, plane_stride, 3)

# Overlap of rotated boxes. Their hulls are compared in vectors, and only the pairs that are left are measured.

cdef enum:
    ROTATED_ROWS = 64  # of a unit


@cython.final
cdef class RotatedOverlap(Job):
    """As Overlap, for IOU, IOF and IOS, and for boxes from prepare_rotated. output is float32 or float64."""
    cdef Measure measure
    cdef const Rotated* first
    cdef const Rotated* second
    cdef char* output
    cdef int64_t* indices
    cdef bint paired, are_quadrilaterals
    cdef int itemsize
    cdef Py_ssize_t rows, cols, row_blocks

    def __cinit__(self, View first not None, View second not None, View output not None, View indices, metric, paired):
        require(min(first.array.ndim, second.array.ndim) >= 2 and first.array.size > 0, "wrong dimensions")
        self.rows, self.cols = first.array.shape[first.array.ndim - 2], second.array.shape[second.array.ndim - 2]
        self.owners, self.measure, self.paired = (first, second, output, indices), metric.measure, paired
        self.itemsize, self.are_quadrilaterals = output.array.itemsize, metric.format == XYXYXYXY
        require(self.itemsize in (4, 8) and (self.rows == self.cols or not paired) and self.cols > 0, "wrong sizes")
        cdef Py_ssize_t batch = first.array.size // (<int>ROTATED_FIELDS * self.rows), boxes = batch * self.rows
        self.first = <const Rotated*>packed_data(first, boxes * sizeof(Rotated))
        self.second = <const Rotated*>packed_data(second, batch * self.cols * sizeof(Rotated))
        self.output = packed_data(output, boxes * (1 if paired or indices else self.cols) * self.itemsize, True)
        self.indices = <int64_t*>packed_data(indices, boxes * 8, True)
        self.row_blocks = divide_up(self.rows, ROTATED_ROWS)
        self.units = batch * self.row_blocks
        self.nanoseconds = boxes * (30.0 if paired else 4.0 * self.cols)

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t unit, top
        with nogil:
            for unit in range(start, stop):
                top = unit % self.row_blocks * ROTATED_ROWS
                self.run_rows(unit // self.row_blocks, top, min(self.rows - top, <Py_ssize_t>ROTATED_ROWS))
        return 0

    cdef void run_rows(self, Py_ssize_t item, Py_ssize_t top, Py_ssize_t rows) noexcept nogil:
        cdef Py_ssize_t first = item * self.rows + top, row, left, v, count, col
        cdef Py_ssize_t width = 1 if self.paired or self.indices != NULL else self.cols
        cdef const Rotated* others = self.second + item * self.cols
        cdef vd[COLUMN_VECTORS * 4] hulls
        cdef vd[4] hull
        cdef Pairs pairs
        cdef int near
        pairs.count, pairs.are_quadrilaterals = 0, self.are_quadrilaterals
        memset(self.output + first * width * self.itemsize, 0, rows * width * self.itemsize)
        if self.indices != NULL:
            memset(self.indices + first, 0, rows * 8)
        for row in range(first, first + rows if self.paired else first):
            if add_pair(&pairs, self.first + row, self.second + row, row):
                self.record(&pairs, others)
        if not self.paired:
            for left in range(0, self.cols, 512):
                count = min(self.cols - left, <Py_ssize_t>COLUMN_BOXES)
                rotated_columns(others + left, count, 4, hulls)
                for row in range(first, first + rows):
                    splat_rotated(self.first + row, 4, hull)
                    for v in range(divide_up(count, LANES)):
                        near = vm_bits(hulls_meet(<vd*>hull, <vd*>hulls + 4 * v)) & first_lanes(count - v * LANES)
                        while near:
                            col = left + v * LANES + take_lane(&near)
                            if add_pair(&pairs, self.first + row, others + col, row * width + col * (width > 1)):
                                self.record(&pairs, others)
        self.record(&pairs, others)

    cdef void record(self, Pairs* pairs, const Rotated* others) noexcept nogil:
        """Measures the pairs that wait, and writes their overlaps, or those that are better matches than any before."""
        cdef double[8] overlaps
        cdef float* singles = <float*>self.output
        cdef double* doubles = <double*>self.output
        cdef Py_ssize_t at
        cdef int lane
        for lane in range(measure_pairs(pairs, self.measure, overlaps)):
            at = pairs.tag[lane]
            if self.indices != NULL:
                if (<float>overlaps[lane] <= singles[at] if self.itemsize == 4 else overlaps[lane] <= doubles[at]):
                    continue
                self.indices[at] = pairs.second[lane] - others
            if self.itemsize == 4:
                singles[at] = <float>overlaps[lane]
            else:
                doubles[at] = overlaps[lane]


cdef inline vm is_clearly_apart(const vd* a, const vd* b) noexcept nogil:
    """Tell whether torchvision's kernel, even in float32, finds too few points to make a polygon, and so gives 0.

    Let the boxes be G apart, with sides from h to L, and let S be their distance plus their size. Two edges can seem to
    cross only if they lie within about 2^-20 S L / G of one line. While that is far below both h and G, an edge pairs
    with one other at most, and only edges of one direction do, or the boxes would share a corner. That makes two
    points. The constant covers the kernel's own tolerance of 1e-5.
    """
    cdef vd gap = vd_max(gap_from(a, b), gap_from(b, a)), two = vd_splat(2)
    cdef vd longest = vd_mul(vd_max(vd_max(a[HALF_WIDTH], a[HALF_HEIGHT]), vd_max(b[HALF_WIDTH], b[HALF_HEIGHT])), two)
    cdef vd shortest = vd_mul(vd_min(vd_min(a[HALF_WIDTH], a[HALF_HEIGHT]), vd_min(b[HALF_WIDTH], b[HALF_HEIGHT])), two)
    cdef vd span = vd_add(magnitude(vd_sub(a[CENTRE_X], b[CENTRE_X])), magnitude(vd_sub(a[CENTRE_Y], b[CENTRE_Y])))
    span = vd_mul(vd_add(span, vd_mul(longest, two)), vd_splat(1.0 / 131072))
    cdef vd least = vd_min(gap, shortest)
    return vm_and(vd_greater(least, vd_mul(span, two)),
                  vd_greater(vd_mul(gap, least), vd_add(vd_mul(span, longest), vd_splat(1e-4))))


def doubtful_pairs(View first not None, View second not None):
    """Return a View of the rows, and one of the columns, of the pairs of prepared rectangles that may overlap."""
    cdef Py_ssize_t rows = first.array.shape[0], cols = second.array.shape[0], vectors = divide_up(cols, LANES)
    cdef const Rotated* boxes = <const Rotated*>packed_data(first, rows * sizeof(Rotated))
    cdef const Rotated* others = <const Rotated*>packed_data(second, cols * sizeof(Rotated))
    cdef Scratch memory = Scratch(vectors * (<int>RECTANGLE_FIELDS * sizeof(vd) + rows))
    cdef vd* columns = <vd*>memory.data
    cdef uint8_t* doubts = <uint8_t*>(columns + vectors * <int>RECTANGLE_FIELDS)
    cdef vd[RECTANGLE_FIELDS] box
    cdef Py_ssize_t row, v, count = 0
    cdef int near
    with nogil:
        rotated_columns(others, cols, RECTANGLE_FIELDS, columns)
        for row in range(rows):
            splat_rotated(boxes + row, RECTANGLE_FIELDS, box)
            for v in range(vectors):
                near = ~vm_bits(is_clearly_apart(box, columns + v * <int>RECTANGLE_FIELDS))
                near &= first_lanes(cols - v * LANES)
                doubts[row * vectors + v] = <uint8_t>near
                while near:
                    near, count = near & near - 1, count + 1
    cdef View down = allocate((count,), INT64, False), across = allocate((count,), INT64, False)
    count = 0
    for row in range(rows):
        for v in range(vectors):
            near = doubts[row * vectors + v]
            while near:
                (<int64_t*>down.array.data)[count] = row
                (<int64_t*>across.array.data)[count] = v * LANES + take_lane(&near)
                count += 1
    return down, across

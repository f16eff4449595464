# Overlap of boxes. One set of boxes is turned into columns, a block at a time, and stays in L1 while
# the other's boxes go past it. Nothing is fused, and IoU keeps torchvision's order of operations.

cdef enum:
    COLUMN_VECTORS = 64
    COLUMN_BOXES = COLUMN_VECTORS * 8
    ROWS_PER_UNIT = 128
    FEWEST_COLUMNS = 4  # that repay a pass for each row


cdef inline vector side(vector low, vector high, vector offset, bint has_offset) noexcept nogil:
    cdef vector length = minus(high, low)
    return larger(splat(0, &low), plus(length, offset) if has_offset else length)


cdef inline vector ratio(vector part, vector whole, bint keeps_nan) noexcept nogil:
    """Divide an area by another.

    Where whole is 0, part is too, so the smallest normal number turns 0/0 into 0 and leaves NaN alone.
    """
    return over(part, whole if keeps_nan else larger(splat(FLT_MIN if vector is vf else DBL_MIN, &part), whole))


cdef inline vector overlap(
    vector* a, vector* b, Measure measure, vector offset, vector epsilon, bint has_offset, bint keeps_nan
) noexcept nogil:
    cdef vector shared = times(side(larger(a[LEFT], b[LEFT]), smaller(a[RIGHT], b[RIGHT]), offset, has_offset),
                               side(larger(a[TOP], b[TOP]), smaller(a[BOTTOM], b[BOTTOM]), offset, has_offset))
    if measure == IOF:
        return ratio(shared, if_nan(b[AREA], b[AREA], a[AREA]), keeps_nan)
    if measure == IOS:
        return ratio(shared, if_nan(a[AREA], a[AREA], smaller(a[AREA], b[AREA])), keeps_nan)
    cdef vector union = minus(plus(a[AREA], b[AREA]), shared), iou = ratio(shared, union, keeps_nan)
    if measure == IOU:
        return iou

    cdef vector width = side(smaller(a[LEFT], b[LEFT]), larger(a[RIGHT], b[RIGHT]), offset, has_offset)
    cdef vector height = side(smaller(a[TOP], b[TOP]), larger(a[BOTTOM], b[BOTTOM]), offset, has_offset)
    if measure == GIOU:
        return minus(iou, ratio(minus(times(width, height), union), times(width, height), keeps_nan))

    cdef vector half = splat(0.5, a)
    cdef vector dx = times(minus(plus(a[LEFT], a[RIGHT]), plus(b[LEFT], b[RIGHT])), half)
    cdef vector dy = times(minus(plus(a[TOP], a[BOTTOM]), plus(b[TOP], b[BOTTOM])), half)
    cdef vector diagonal = plus(plus(times(width, width), times(height, height)), epsilon)
    cdef vector diou = minus(iou, over(plus(times(dx, dx), times(dy, dy)), diagonal))
    if measure == DIOU:
        return diou
    cdef vector skew = minus(a[SLANT], b[SLANT])
    skew = times(splat(4 / (M_PI * M_PI), a), times(skew, skew))
    return minus(diou, times(over(skew, plus(plus(minus(splat(1, a), iou), skew), epsilon)), skew))


cdef inline void overlap_run(
    const Metric* metric, vector* one, vector* columns, Py_ssize_t count, char* output,
    Measure measure, bint has_offset, bint keeps_nan, bint paired, bint swapped,
) noexcept nogil:
    cdef vector offset = splat(metric.offset, one), epsilon = splat(metric.epsilon, one), value
    cdef vector[BOX_FIELDS] fixed
    cdef vector* box
    cdef Py_ssize_t v
    for v in range(<int>BOX_FIELDS):
        fixed[v] = one[v]
    for v in range(divide_up(count, LANES)):
        box = one + v * BOX_FIELDS if paired else <vector*>fixed
        if swapped:
            value = overlap(columns + v * BOX_FIELDS, box, measure, offset, epsilon, has_offset, keeps_nan)
        else:
            value = overlap(box, columns + v * BOX_FIELDS, measure, offset, epsilon, has_offset, keeps_nan)
        if (v + 1) * LANES > count:
            fixed[0] = value
            memcpy(output + v * sizeof(vector), fixed, (count - v * LANES) * lane_bytes(one))
        elif vector is vf:
            vf_store(output + v * sizeof(vector), value)
        else:
            memcpy(output + v * sizeof(vector), &value, sizeof(vector))


cdef void overlap_with_columns(
    const Metric* metric, vector* one, vector* columns, Py_ssize_t count, char* output, bint paired, bint swapped
) noexcept nogil:
    """Measure one splatted box, or with `paired` a second set of columns, against `count` boxes in columns."""
    cdef bint plain = metric.offset == 0 and not paired and (not swapped or metric.measure == IOU)
    if plain and metric.measure == IOU and metric.keeps_nan:
        overlap_run(metric, one, columns, count, output, IOU, False, True, False, False)
    elif plain and metric.measure == IOU:
        overlap_run(metric, one, columns, count, output, IOU, False, False, False, False)
    elif plain and metric.measure == GIOU:
        overlap_run(metric, one, columns, count, output, GIOU, False, metric.keeps_nan, False, False)
    elif plain and metric.measure == DIOU:
        overlap_run(metric, one, columns, count, output, DIOU, False, metric.keeps_nan, False, False)
    else:
        overlap_run(metric, one, columns, count, output, metric.measure, True, metric.keeps_nan, paired, swapped)


cdef void overlap_block(
    const Metric* metric, const char* first, Py_ssize_t rows, const char* second, Py_ssize_t cols,
    char* output, Py_ssize_t row_stride, bint paired, vector* _like,
) noexcept nogil:
    cdef vector[COLUMN_VECTORS * BOX_FIELDS] columns, others
    cdef Py_ssize_t row
    read_columns(second, cols, metric, <vector*>columns)
    if paired:
        read_columns(first, cols, metric, <vector*>others)
        overlap_with_columns(metric, <vector*>others, <vector*>columns, cols, output, True, False)
        return
    for row in range(rows):
        splat_box(first + row * 4 * metric.itemsize, metric, <vector*>others)
        overlap_with_columns(metric, <vector*>others, <vector*>columns, cols, output + row * row_stride, False, False)


cdef void match_block(
    const Metric* metric, const char* first, Py_ssize_t rows, const char* second, Py_ssize_t cols,
    char* overlaps, int64_t* indices, vector* like,
) noexcept nogil:
    """Find the best match of each box in a block.

    Here the first set is the one in columns, so each lane keeps the best of its own box.
    """
    cdef vector[COLUMN_VECTORS * BOX_FIELDS] columns
    cdef vector[COLUMN_VECTORS] values, best, where
    cdef vector[BOX_FIELDS] other
    cdef Py_ssize_t v, col, vectors = divide_up(rows, LANES)
    read_columns(first, rows, metric, <vector*>columns)
    for v in range(vectors):
        best[v], where[v] = splat(-INFINITY, like), splat_index(0, like)
    for col in range(cols):
        splat_box(second + col * 4 * metric.itemsize, metric, <vector*>other)
        overlap_with_columns(metric, <vector*>other, <vector*>columns, vectors * LANES, <char*>values, False, True)
        for v in range(vectors):
            keep_largest(<vector>values[v], col, <vector*>best + v, <vector*>where + v, True)
    memcpy(overlaps, best, rows * metric.itemsize)
    for v in range(rows):
        indices[v] = load_word(<char*>where + v * metric.itemsize)


@cython.final
cdef class Overlap(Job):
    """Overlaps of sets of boxes [..., rows, 4] and [..., cols, 4], all packed and of one float dtype.

    output is [..., rows, cols]. It is [..., rows] if paired, or if indices is given to receive the best matches.
    """
    cdef Metric metric
    cdef const char* first
    cdef const char* second
    cdef char* output
    cdef int64_t* indices
    cdef bint paired, lists_pairs
    cdef Py_ssize_t rows, cols, row_blocks, col_blocks, outputs

    def __cinit__(self, View first not None, View second not None, View output not None, View indices, metric, paired):
        require(min(first.array.ndim, second.array.ndim) >= 2 and first.array.size > 0, "wrong dimensions")
        cdef Py_ssize_t rows = first.array.shape[first.array.ndim - 2], cols = second.array.shape[second.array.ndim - 2]
        cdef Py_ssize_t batch = first.array.size // (4 * rows)
        cdef int itemsize = output.array.itemsize
        require(itemsize in (4, 8) and (rows == cols or not paired) and 0 < cols <= INT32_MAX, "wrong sizes")
        self.owners = (first, second, output, indices)
        self.metric = Metric(metric[0], metric[1], metric[2], metric[3], metric[4], metric[5], itemsize)
        require(self.metric.format < CXCYWHR, "these boxes are rotated")
        self.paired = paired or rows == cols == 1 and indices is None
        if self.paired:
            batch, rows, cols = 1, batch * rows, batch * rows
        cdef bint per_row = self.paired or indices is not None
        self.rows, self.cols, self.outputs = rows, cols, batch * rows * (1 if per_row else cols)
        self.first = packed_data(first, batch * rows * 4 * itemsize)
        self.second = packed_data(second, batch * cols * 4 * itemsize)
        self.output = packed_data(output, self.outputs * itemsize, True)
        self.indices = <int64_t*>packed_data(indices, batch * rows * 8, True)
        self.row_blocks = divide_up(rows, COLUMN_BOXES if per_row else ROWS_PER_UNIT)
        self.col_blocks = 1 if per_row else divide_up(cols, COLUMN_BOXES)
        self.lists_pairs = not per_row and cols < FEWEST_COLUMNS
        self.units = batch * self.row_blocks * self.col_blocks
        if self.lists_pairs:
            self.units = divide_up(self.outputs, COLUMN_BOXES)
        self.nanoseconds = self.outputs * (3 if self.paired or self.lists_pairs else 0.3 * cols if per_row else 0.3)

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t unit
        with nogil:
            for unit in range(start, stop):
                if self.metric.itemsize == 4:
                    overlap_unit(self, unit, <vf*>NULL)
                else:
                    overlap_unit(self, unit, <vd*>NULL)
        return 0


cdef void overlap_listed_pairs(Overlap job, Py_ssize_t unit, vector* like) noexcept nogil:
    """Measure pairs from a list. Rows of the output that are too short to fill a vector are taken as one long list."""
    cdef double[4 * COLUMN_BOXES] first, second
    cdef Py_ssize_t box_bytes = 4 * lane_bytes(like), start = unit * COLUMN_BOXES, i
    cdef Py_ssize_t count = min(job.outputs - start, <Py_ssize_t>COLUMN_BOXES)
    cdef Py_ssize_t row = start // job.cols, col = start % job.cols, item = row // job.rows
    for i in range(count):
        memcpy(<char*>first + i * box_bytes, job.first + row * box_bytes, box_bytes)
        memcpy(<char*>second + i * box_bytes, job.second + (item * job.cols + col) * box_bytes, box_bytes)
        col += 1
        if col == job.cols:
            row, col = row + 1, 0
            item += row == (item + 1) * job.rows
    overlap_block(&job.metric, <char*>first, count, <char*>second, count, job.output + start * lane_bytes(like), 0,
                  True, like)


cdef void overlap_unit(Overlap job, Py_ssize_t unit, vector* like) noexcept nogil:
    if job.lists_pairs:
        overlap_listed_pairs(job, unit, like)
        return
    cdef Py_ssize_t size = job.metric.itemsize, item = unit // (job.row_blocks * job.col_blocks)
    cdef Py_ssize_t height = COLUMN_BOXES if job.paired or job.indices != NULL else ROWS_PER_UNIT
    cdef Py_ssize_t top = unit // job.col_blocks % job.row_blocks * height, left = unit % job.col_blocks * COLUMN_BOXES
    cdef Py_ssize_t rows = min(height, job.rows - top), row = item * job.rows + top
    cdef const char* first = job.first + row * 4 * size
    cdef const char* second = job.second + (item * job.cols + (top if job.paired else left)) * 4 * size
    if job.indices != NULL:
        match_block(&job.metric, first, rows, second, job.cols, job.output + row * size, job.indices + row, like)
    elif job.paired:
        overlap_block(&job.metric, first, rows, second, rows, job.output + row * size, 0, True, like)
    else:
        overlap_block(&job.metric, first, rows, second, min(<Py_ssize_t>COLUMN_BOXES, job.cols - left),
                      job.output + (row * job.cols + left) * size, job.cols * size, False, like)

# Delta coding of boxes, eight at a time.

cdef enum:
    CODED_PER_UNIT = 4096

cdef struct Coding:
    double[4] means, stds
    double offset
    double padding  # added to an anchor's sides when encoding
    bint absolute  # whether encoding takes the logarithm of the ratio's magnitude
    double largest_log_ratio
    double[2] low, high  # the bounds of decoded x and y


cdef inline vf vf_exp(vf x) noexcept nogil:
    """2^n times a Taylor series in what is left, which is under ln(2)/2. Within about 2 units in the last place."""
    x = vf_clamp(x, -104, 89)
    cdef vi n = vf_round(vf_mul(x, vf_splat(1.4426950408889634)))
    cdef vf whole = vf_from_int(n)
    cdef vf rest = vf_fma(whole, vf_splat(2.1219444005469057e-4), vf_fma(whole, vf_splat(-0.693359375), x))
    cdef float[8] inverse_factorials = [1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1, 1]
    cdef vf series = vf_splat(inverse_factorials[0])
    cdef int k
    for k in range(1, 8):
        series = vf_fma(series, rest, vf_splat(inverse_factorials[k]))
    # In two factors, since 2^n alone may not be a normal number.
    cdef vi half = vf_round(vf_mul(whole, vf_splat(0.5))), bias = vi_splat(127)
    series = vf_mul(series, vf_from_bits(vi_shift_left(vi_add(half, bias), 23)))
    return vf_mul(series, vf_from_bits(vi_shift_left(vi_add(vi_sub(n, half), bias), 23)))


cdef inline vf vf_log(vf x) noexcept nogil:
    """For normal x > 0. With x = 2^n * m and m within a factor sqrt(2) of 1, ln(m) = 2*atanh((m - 1)/(m + 1))."""
    cdef vi scaled = vi_and(vi_sub(vf_bits(x), vi_splat(0x3f3504f3)), vi_splat(-0x800000))  # n << 23
    cdef vf m = vf_from_bits(vi_sub(vf_bits(x), scaled)), one = vf_splat(1)
    cdef vf s = vf_div(vf_sub(m, one), vf_add(m, one)), square = vf_mul(s, s), series = vf_splat(2.0 / 9)
    cdef int k
    for k in range(7, 0, -2):
        series = vf_fma(series, square, vf_splat(<float>(2.0 / k)))
    return vf_fma(vf_from_int(scaled), vf_splat(0.6931471805599453 / 0x800000), vf_mul(s, series))


cdef inline vector exponential(vector x) noexcept nogil:
    cdef int lane
    if vector is vf:
        return vf_exp(x)
    else:
        for lane in range(LANES):
            (<double*>&x)[lane] = exp((<double*>&x)[lane])
        return x


cdef inline vector logarithm(vector x) noexcept nogil:
    cdef vector result = x
    cdef int lane, normal
    cdef float value
    if vector is vf:
        result = vf_log(x)
        normal = vi_mask_bits(vi_within(vi_sub(vf_bits(x), vi_splat(0x00800000)), vi_splat(0x7effffff)))
        if normal != ALL_LANES:
            for lane in range(LANES):
                if not normal >> lane & 1:
                    value = (<float*>&x)[lane]
                    (<float*>&result)[lane] = <float>log(value)
    else:
        for lane in range(LANES):
            (<double*>&result)[lane] = log((<double*>&x)[lane])
    return result


cdef inline vector bounded(vector x, double low, double high) noexcept nogil:
    """NaN stays NaN."""
    return smaller(splat(high, &x), larger(splat(low, &x), x))


cdef inline void load_boxes(const char* rows, vector* columns) noexcept nogil:
    cdef int i
    if vector is vf:
        load_columns(rows, 16, columns)
    else:
        for i in range(32):
            (<double*>columns)[i % 4 * LANES + i // 4] = (<const double*>rows)[i]


cdef inline void store_boxes(char* rows, vector* columns) noexcept nogil:
    cdef int i
    if vector is vf:
        store_columns(rows, 16, columns)
    else:
        for i in range(32):
            (<double*>rows)[i] = (<double*>columns)[i % 4 * LANES + i // 4]


cdef inline void code_eight(
    const Coding* coding, const char* anchor_rows, const char* value_rows, char* output, bint decodes, vector* like
) noexcept nogil:
    cdef vector[4] anchors, values
    cdef vector half = splat(0.5, like), offset = splat(coding.offset, like), size, centre, shift, growth, reach
    cdef int k
    load_boxes(anchor_rows, <vector*>anchors)
    load_boxes(value_rows, <vector*>values)
    for k in range(2):
        size = plus(minus(<vector>anchors[k + 2], <vector>anchors[k]), offset)
        centre = times(plus(<vector>anchors[k], <vector>anchors[k + 2]), half)
        if decodes:
            shift = plus(times(<vector>values[k], splat(coding.stds[k], like)), splat(coding.means[k], like))
            growth = plus(times(<vector>values[k + 2], splat(coding.stds[k + 2], like)), splat(coding.means[k + 2], like))
            growth = exponential(bounded(growth, -coding.largest_log_ratio, coding.largest_log_ratio))
            centre = plus(centre, times(size, shift))
            reach = times(minus(times(size, growth), offset), half)
            values[k] = bounded(minus(centre, reach), coding.low[k], coding.high[k])
            values[k + 2] = bounded(plus(centre, reach), coding.low[k], coding.high[k])
        else:
            size = plus(size, splat(coding.padding, like))
            shift = over(minus(times(plus(<vector>values[k], <vector>values[k + 2]), half), centre), size)
            growth = over(plus(minus(<vector>values[k + 2], <vector>values[k]), offset), size)
            growth = logarithm(larger(minus(splat(0, like), growth), growth) if coding.absolute else growth)
            values[k] = over(minus(shift, splat(coding.means[k], like)), splat(coding.stds[k], like))
            values[k + 2] = over(minus(growth, splat(coding.means[k + 2], like)), splat(coding.stds[k + 2], like))
    store_boxes(output, <vector*>values)


cdef void code_range(Coder job, Py_ssize_t start, Py_ssize_t stop, vector* like) noexcept nogil:
    cdef Coding coding = job.coding
    cdef Py_ssize_t box_bytes = 4 * lane_bytes(like), first, box, lane, count, classes = job.classes
    cdef vector[4] anchors, values
    cdef bint decodes = job.decodes
    for first in range(start, stop, 8):
        count = min(stop - first, <Py_ssize_t>LANES)
        if count == LANES and classes == 1:
            code_eight(&coding, job.anchors + first * box_bytes, job.values + first * box_bytes,
                       job.output + first * box_bytes, decodes, like)
            continue
        for lane in range(LANES):
            box = first + min(lane, count - 1)
            memcpy(<char*>anchors + lane * box_bytes, job.anchors + box // classes * box_bytes, box_bytes)
            memcpy(<char*>values + lane * box_bytes, job.values + box * box_bytes, box_bytes)
        code_eight(&coding, <char*>anchors, <char*>values, <char*>values, decodes, like)
        memcpy(job.output + first * box_bytes, values, count * box_bytes)


@cython.final
cdef class Coder:
    """Encodes targets or decodes deltas. All are contiguous: `count` anchors, and `classes` values for each."""
    cdef readonly Py_ssize_t units
    cdef tuple owners
    cdef Coding coding
    cdef const char* anchors
    cdef const char* values
    cdef char* output
    cdef Py_ssize_t count, classes
    cdef int itemsize
    cdef bint decodes

    def __cinit__(
        self, anchors, values, output, int itemsize, Py_ssize_t count, Py_ssize_t classes, bint decodes,
        means, stds, double offset, double padding, bint absolute, double largest_log_ratio, bounds,
    ):
        cdef int k
        require(itemsize in (4, 8) and classes > 0, "wrong sizes")
        self.owners = (anchors, values, output)
        self.itemsize, self.count, self.classes, self.decodes = itemsize, count * classes, classes, decodes
        self.anchors = packed_data(anchors, count * 4 * itemsize)
        self.values = packed_data(values, self.count * 4 * itemsize)
        self.output = packed_data(output, self.count * 4 * itemsize, True)
        self.units = divide_up(self.count, CODED_PER_UNIT)
        for k in range(4):
            self.coding.means[k], self.coding.stds[k] = means[k], stds[k]
        for k in range(2):
            self.coding.low[k], self.coding.high[k] = (-INFINITY, INFINITY) if bounds is None else (0.0, bounds[k])
        self.coding.offset, self.coding.padding, self.coding.absolute = offset, padding, absolute
        self.coding.largest_log_ratio = largest_log_ratio

    def run(self, Py_ssize_t start, Py_ssize_t stop):
        require(0 <= start <= stop <= self.units, "the range is out of bounds")
        with nogil:
            if self.itemsize == 4:
                code_range(self, start * CODED_PER_UNIT, min(stop * CODED_PER_UNIT, self.count), <vf*>NULL)
            else:
                code_range(self, start * CODED_PER_UNIT, min(stop * CODED_PER_UNIT, self.count), <vd*>NULL)

# Delta coding of boxes.

cdef enum:
    CODED_PER_UNIT = 4096
    CODED_TOGETHER = 128
    CODED_COLUMNS = CODED_TOGETHER // 2

cdef struct Coding:
    double[4] means, stds
    double offset
    double padding  # added to an anchor's sides when encoding
    bint absolute  # whether encoding takes the logarithm of the ratio's magnitude
    double largest_log_ratio
    double[2] low, high  # the bounds of decoded x and y


cdef inline vf vf_exp(vf x) noexcept nogil:
    """Compute 2^n times a Taylor series in what is left, which is under ln(2)/2. Within about 2 units in the last
    place.
    """
    x = vf_clamp(x, -104, 89)
    cdef vi n = vf_round(vf_mul(x, vf_splat(1.4426950408889634)))
    cdef vf whole = vf_from_int(n)
    cdef vf rest = vf_fma(whole, vf_splat(2.1219444005469057e-4), vf_fma(whole, vf_splat(-0.693359375), x))
    # Pairs of terms, then pairs of pairs: a shorter chain than Horner's.
    cdef vf square = vf_mul(rest, rest)
    cdef vf high = vf_fma(vf_fma(rest, vf_splat(1.0 / 5040), vf_splat(1.0 / 720)), square,
                          vf_fma(rest, vf_splat(1.0 / 120), vf_splat(1.0 / 24)))
    cdef vf series = vf_fma(high, square, vf_fma(rest, vf_splat(1.0 / 6), vf_splat(0.5)))
    series = vf_add(vf_fma(series, square, rest), vf_splat(1))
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
        normal = vm_bits(vi_within(vi_sub(vf_bits(x), vi_splat(0x00800000)), vi_splat(0x7effffff)))
        if normal != (1 << LANES) - 1:
            for lane in range(LANES):
                if not normal >> lane & 1:
                    value = (<float*>&x)[lane]
                    (<float*>&result)[lane] = <float>log(value)
    else:
        for lane in range(LANES):
            (<double*>&result)[lane] = log((<double*>&x)[lane])
    return result


cdef inline vector bounded(vector x, vector low, vector high) noexcept nogil:
    """Clamp values. NaN stays NaN."""
    return smaller(high, larger(low, x))


cdef void decode_axis(const Coding* coding, int k, vector* anchors, vector* values, int vectors) noexcept nogil:
    """x for k = 0, y for k = 1. Each vector of boxes is four columns. Short loops overlap better than one long one."""
    cdef vector std = splat(coding.stds[k + 2], values), mean = splat(coding.means[k + 2], values)
    cdef vector low = splat(-coding.largest_log_ratio, values), high = splat(coding.largest_log_ratio, values)
    cdef vector half = splat(0.5, values), offset = splat(coding.offset, values), size, centre, reach
    cdef int i
    for i in range(k + 2, 4 * vectors, 4):
        values[i] = exponential(bounded(plus(times(values[i], std), mean), low, high))
    std, mean = splat(coding.stds[k], values), splat(coding.means[k], values)
    low, high = splat(coding.low[k], values), splat(coding.high[k], values)
    for i in range(k, 4 * vectors, 4):
        size = plus(minus(anchors[i + 2], anchors[i]), offset)
        centre = plus(times(plus(anchors[i], anchors[i + 2]), half), times(size, plus(times(values[i], std), mean)))
        reach = times(minus(times(size, values[i + 2]), offset), half)
        values[i], values[i + 2] = bounded(minus(centre, reach), low, high), bounded(plus(centre, reach), low, high)


cdef void encode_axis(const Coding* coding, int k, vector* anchors, vector* values, int vectors) noexcept nogil:
    cdef vector gain = splat(1 / coding.stds[k], values), mean = splat(coding.means[k], values)
    cdef vector half = splat(0.5, values), offset = splat(coding.offset, values)
    cdef vector padding = splat(coding.padding, values), size, shift, growth
    cdef bint absolute = coding.absolute
    cdef int i
    for i in range(k, 4 * vectors, 4):
        size = plus(plus(minus(anchors[i + 2], anchors[i]), offset), padding)
        shift = times(minus(plus(values[i], values[i + 2]), plus(anchors[i], anchors[i + 2])), half)
        growth = over(plus(minus(values[i + 2], values[i]), offset), size)
        values[i] = times(minus(over(shift, size), mean), gain)
        values[i + 2] = larger(minus(splat(0, values), growth), growth) if absolute else growth
    gain, mean = splat(1 / coding.stds[k + 2], values), splat(coding.means[k + 2], values)
    for i in range(k + 2, 4 * vectors, 4):
        values[i] = times(minus(logarithm(values[i]), mean), gain)


cdef void code_range(Coder job, Py_ssize_t start, Py_ssize_t stop, vector* like) noexcept nogil:
    cdef Py_ssize_t box_bytes = 4 * lane_bytes(like), first, box, i, count
    cdef vector[CODED_COLUMNS] anchors, values, spare_anchors, spare_values
    cdef const char* anchor_rows
    cdef const char* value_rows
    cdef char* output
    cdef int k
    for first in range(start, stop, 128):
        count = min(stop - first, <Py_ssize_t>CODED_TOGETHER)
        anchor_rows, value_rows = job.anchors + first // job.classes * box_bytes, job.values + first * box_bytes
        output = job.output + first * box_bytes
        if count & 7 or job.classes > 1:  # whole vectors with an anchor for each value; spare lanes repeat the last
            for i in range(divide_up(count, LANES) * LANES):
                box = first + min(i, count - 1)
                memcpy(<char*>spare_anchors + i * box_bytes, job.anchors + box // job.classes * box_bytes, box_bytes)
                memcpy(<char*>spare_values + i * box_bytes, job.values + box * box_bytes, box_bytes)
            anchor_rows, value_rows, output = <char*>spare_anchors, <char*>spare_values, <char*>spare_values
        for i in range(0, count, 8):
            load_boxes(anchor_rows + i * box_bytes, <vector*>anchors + (i >> 1))
            load_boxes(value_rows + i * box_bytes, <vector*>values + (i >> 1))
        for k in range(2):
            if job.decodes:
                decode_axis(&job.coding, k, <vector*>anchors, <vector*>values, <int>divide_up(count, LANES))
            else:
                encode_axis(&job.coding, k, <vector*>anchors, <vector*>values, <int>divide_up(count, LANES))
        for i in range(0, count, 8):
            store_boxes(output + i * box_bytes, <vector*>values + (i >> 1))
        if output == <char*>spare_values:
            memcpy(job.output + first * box_bytes, output, count * box_bytes)


@cython.final
cdef class Coder(Job):
    """Encodes targets or decodes deltas [..., 4 * classes] with anchors [..., 4]. All are packed, of one dtype."""
    cdef Coding coding
    cdef const char* anchors
    cdef const char* values
    cdef char* output
    cdef Py_ssize_t count, classes
    cdef int itemsize
    cdef bint decodes

    def __cinit__(self, View anchors not None, View values not None, View output not None, coding, bint decodes):
        cdef int k, itemsize = output.array.itemsize
        cdef Py_ssize_t count = anchors.array.size // 4, classes = values.array.size // max(4 * count, 1)
        require(itemsize in (4, 8) and classes > 0, "wrong sizes")
        means, stds, offset, padding, absolute, largest_log_ratio, bounds = coding
        self.owners = (anchors, values, output)
        self.itemsize, self.count, self.classes, self.decodes = itemsize, count * classes, classes, decodes
        self.anchors = packed_data(anchors, count * 4 * itemsize)
        self.values = packed_data(values, self.count * 4 * itemsize)
        self.output = packed_data(output, self.count * 4 * itemsize, True)
        self.units = divide_up(self.count, CODED_PER_UNIT)
        self.nanoseconds = 4 * self.count
        for k in range(4):
            self.coding.means[k], self.coding.stds[k] = means[k], stds[k]
        for k in range(2):
            self.coding.low[k], self.coding.high[k] = (-INFINITY, INFINITY) if bounds is None else (0.0, bounds[k])
        self.coding.offset, self.coding.padding, self.coding.absolute = offset, padding, absolute
        self.coding.largest_log_ratio = largest_log_ratio

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        with nogil:
            if self.itemsize == 4:
                code_range(self, start * CODED_PER_UNIT, min(stop * CODED_PER_UNIT, self.count), <vf*>NULL)
            else:
                code_range(self, start * CODED_PER_UNIT, min(stop * CODED_PER_UNIT, self.count), <vd*>NULL)
        return 0

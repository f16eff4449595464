# The weights of a filter along one axis, in doubles. For a resize, every step is in Pillow's order.

cdef inline double sinc(double x) noexcept nogil:
    return 1 if x == 0 else sin(x * M_PI) / (x * M_PI)


cdef inline double support_of(Kernel kernel) noexcept nogil:
    """Return how far a kernel reaches from its centre, or 0 for one that weight_at does not know."""
    if kernel == BOX_KERNEL:
        return 0.5
    if kernel == TRIANGLE_KERNEL or kernel == HAMMING_KERNEL:
        return 1
    if kernel == CUBIC_KERNEL:
        return 2
    if kernel == LANCZOS_KERNEL:
        return 3
    if kernel == MKS2013_KERNEL:
        return 2.5
    if kernel == MKS2021_KERNEL:
        return 4.5
    return 0


cdef inline double weight_at(Kernel kernel, double offset) noexcept nogil:
    cdef double x = fabs(offset)
    if kernel == BOX_KERNEL:
        return -0.5 < offset <= 0.5
    if x >= support_of(kernel):
        return 0
    if kernel == TRIANGLE_KERNEL:
        return 1 - x
    if kernel == CUBIC_KERNEL:
        return (1.5 * x - 2.5) * x * x + 1 if x < 1 else (((x - 5) * x + 8) * x - 4) * -0.5
    if kernel == HAMMING_KERNEL:
        return 1 if x == 0 else sinc(x) * (<float>0.54 + <float>0.46 * cos(x * M_PI))
    if kernel == LANCZOS_KERNEL:
        return sinc(x) * sinc(x / 3)
    # Costella's Magic Kernel Sharp, as piecewise quadratics.
    if kernel == MKS2013_KERNEL:
        return (17.0 / 16 - 7.0 / 4 * x * x if x < 0.5 else (1 - x) * (7.0 / 4 - x) if x < 1.5
                else -1.0 / 8 * (x - 2.5) * (x - 2.5))
    return (577.0 / 576 - 239.0 / 144 * x * x if x < 0.5
            else 35.0 / 36 * (x - 1) * (x - 239.0 / 140) if x < 1.5
            else 1.0 / 6 * (x - 2) * (65.0 / 24 - x) if x < 2.5
            else 1.0 / 36 * (x - 3) * (x - 15.0 / 4) if x < 3.5
            else -1.0 / 288 * (x - 4.5) * (x - 4.5))


@cython.final
cdef class Taps:
    """Output i is the sum over t of weights[i*count + t] * input[low + starts[i] + t]. Nothing past `high` is read."""
    cdef Scratch memory
    cdef int32_t* starts
    cdef int32_t* spans  # torch's antialiased ones only: each output's first tap that counts, and how many do
    cdef double* weights
    cdef Py_ssize_t outputs, count, low, high
    cdef bint is_pillow  # or else bytes are weighed with torch's precision
    cdef double largest_before  # of the weights before `keep` cut some off, since that still sets torch's precision

    cdef int reserve(self, Py_ssize_t outputs, Py_ssize_t count) except -1:
        self.outputs, self.count, self.is_pillow = outputs, count, True
        self.memory = Scratch(outputs * (count * sizeof(double) + 3 * sizeof(int32_t)))
        self.weights = <double*>self.memory.data
        self.starts = <int32_t*>(self.weights + outputs * count)
        self.spans = self.starts + outputs
        return 0

    cdef int require_sizes(self, Py_ssize_t inputs, Py_ssize_t outputs) except -1:
        return require(self.memory is not None and self.high <= inputs and self.outputs == outputs, "wrong taps")

    def keep(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t offset):
        """Keep only the outputs from first to before stop, of inputs that start `offset` later. Returns these taps."""
        require(0 <= first < stop <= self.outputs and 0 <= offset <= INT32_MAX - self.high, "no such outputs")
        cdef int32_t lowest = self.starts[first], highest = self.starts[stop - 1]
        cdef Py_ssize_t i
        if not self.is_pillow:
            for i in range(self.outputs * self.count):
                self.largest_before = max(self.largest_before, self.weights[i])
        self.outputs, self.weights, self.starts = stop - first, self.weights + first * self.count, self.starts + first
        if self.spans != NULL:
            self.spans += 2 * first
        for i in range(self.outputs):
            require(lowest <= self.starts[i] <= highest, "the taps run backwards")
            self.starts[i] -= lowest
        self.low, self.high = self.low + offset + lowest, self.low + offset + highest + self.count
        return self


cdef inline Py_ssize_t nearest_edge(double position, Py_ssize_t inputs) noexcept nogil:
    return <Py_ssize_t>min(max(position + 0.5, 0.0), <double>inputs)


cdef inline void weigh_taps(
    Kernel kernel, double* weights, Py_ssize_t first, Py_ssize_t count, double centre, double shrink
) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t t
    for t in range(count):
        weights[t] = weight_at(kernel, (first + t - centre + 0.5) * shrink)
        total += weights[t]
    if total != 0:
        for t in range(count):
            weights[t] /= total


cpdef Taps resampling_taps(
    Kernel kernel, Py_ssize_t inputs, Py_ssize_t outputs, double start, double step, double stretch
):
    """Make the taps of one axis.

    Output i is centred on start + (i + 0.5)*step, and the kernel is `stretch` times as wide as it is at rest.
    """
    require(support_of(kernel) > 0, "an unknown op")
    require(0 < inputs <= INT32_MAX and 0 < outputs <= INT32_MAX, "no taps")
    require(stretch >= 1 and isfinite(start + outputs * step + stretch), "a bad filter")
    cdef double reach = support_of(kernel) * stretch, shrink = 1 / stretch, centre
    cdef Py_ssize_t i, first, stop, count = 1, low = inputs - 1, high = 1
    for i in range(outputs):
        centre = start + (i + 0.5) * step
        first, stop = nearest_edge(centre - reach, inputs), nearest_edge(centre + reach, inputs)
        count, low, high = max(count, stop - first), min(low, first), max(high, stop)
    cdef Taps taps = Taps()
    cdef double* weights
    taps.reserve(outputs, count)
    taps.low, taps.high = low, max(high, low + count)
    memset(taps.weights, 0, outputs * count * sizeof(double))
    for i in range(outputs):  # an output with fewer taps than others gets more, of weight 0
        centre = start + (i + 0.5) * step
        first, stop = nearest_edge(centre - reach, inputs), nearest_edge(centre + reach, inputs)
        taps.starts[i] = <int32_t>(min(first, taps.high - count) - low)
        weights = taps.weights + i * count + (first - low - taps.starts[i])
        if kernel == TRIANGLE_KERNEL:
            weigh_taps(TRIANGLE_KERNEL, weights, first, stop - first, centre, shrink)
        elif kernel == CUBIC_KERNEL:
            weigh_taps(CUBIC_KERNEL, weights, first, stop - first, centre, shrink)
        else:
            weigh_taps(kernel, weights, first, stop - first, centre, shrink)
    return taps


def box_taps(Kernel kernel, Py_ssize_t inputs, Py_ssize_t outputs, float low, float high):
    """Make the taps that resize the span from low to high, or return None if that leaves the axis as it is."""
    cdef double step = <double>(high - low) / outputs
    if inputs == outputs and low == 0 and high == outputs:
        return None
    return resampling_taps(kernel, inputs, outputs, low, step, max(step, 1.0))


cdef inline double single(double value, bint is_single) noexcept nogil:
    """Round to float32. After one sum, product or quotient of floats in doubles, that is as it would be in floats."""
    return <float>value if is_single else value


cdef inline double multiply_add(double a, double b, double c, bint is_single, bint fuses) noexcept nogil:
    if fuses:
        return fmaf(<float>a, <float>b, <float>c) if is_single else fma(a, b, c)
    return single(single(a * b, is_single) + c, is_single)


cdef inline double torch_weight(bint is_cubic, double x, bint is_single, bint fuses) noexcept nogil:
    if not is_cubic:
        return single(max(1 - x, 0.0), is_single)
    if x < 1:
        return multiply_add(single(multiply_add(1.5, x, -2.5, is_single, fuses) * x, is_single), x, 1, is_single, fuses)
    cdef double inner = multiply_add(multiply_add(-0.5, x, 2.5, is_single, fuses), x, -4, is_single, fuses)
    return multiply_add(inner, x, 2, is_single, fuses) if x < 2 else 0


cdef inline void weigh_as_torch(
    Taps taps, bint is_cubic, double step, double shrink, bint is_single, bint fuses
) noexcept:
    cdef Py_ssize_t i, t, first, count, size = taps.count
    cdef double centre, total, offset
    cdef double* weights
    for i in range(taps.outputs):
        first, count = taps.starts[i], taps.spans[2 * i + 1]
        taps.starts[i] = <int32_t>(min(first, taps.high - size) - taps.low)
        taps.spans[2 * i] = <int32_t>(first - taps.low - taps.starts[i])
        weights, centre, total = taps.weights + i * size + taps.spans[2 * i], single(step * (i + 0.5), is_single), 0
        for t in range(count):
            offset = single((single(first + t - centre, is_single) + 0.5) * shrink, is_single)
            weights[t] = torch_weight(is_cubic, fabs(offset), is_single, fuses)
            total = single(total + weights[t], is_single)
        if total != 0:
            for t in range(count):
                weights[t] = single(weights[t] / total, is_single)


cdef struct Between:  # a position from one pixel up to the next
    Py_ssize_t pixel
    double fraction


cdef inline Between linear_place(
    Py_ssize_t output, Py_ssize_t inputs, Py_ssize_t outputs, bint is_single, bint fuses
) noexcept nogil:
    """Say where torch puts an output of a bilinear resize without antialiasing.

    It finds the pixel in float32 even when the position is a double, so a position just short of a pixel goes to it.
    """
    cdef double step = single(<double>inputs / outputs, is_single)
    cdef double position = max(multiply_add(step, output + 0.5, -0.5, is_single, fuses), 0.0)
    cdef Py_ssize_t pixel = min(<Py_ssize_t><float>position, inputs - 1)
    return Between(pixel, min(max(position - pixel, 0.0), 1.0))


cdef Taps linear_byte_taps(Py_ssize_t inputs, Py_ssize_t outputs, bint fuses):
    """Make torch's taps for a bilinear resize of bytes without antialiasing."""
    cdef Taps taps = Taps()
    cdef Py_ssize_t count = min(inputs, 2), i, first
    cdef Between place
    cdef double near, far
    cdef double* weights
    taps.reserve(outputs, count)
    taps.is_pillow, taps.spans = False, NULL
    taps.low = min(linear_place(0, inputs, outputs, False, fuses).pixel, inputs - count)
    for i in range(outputs):
        place = linear_place(i, inputs, outputs, False, fuses)
        first = min(place.pixel, inputs - count)
        taps.starts[i], taps.high = <int32_t>(first - taps.low), first + count
        weights = taps.weights + i * count
        near = 1 - place.fraction
        far = 1 - near
        if place.pixel < inputs - 1:
            weights[0], weights[1] = near, far
        else:  # the last pixel stands for the one past it too
            weights[0] = 0
            weights[count - 1] = near + far
    return taps


def torch_taps(Kernel kernel, Py_ssize_t inputs, Py_ssize_t outputs, bint antialias, bint is_single, bint fuses):
    """Make taps as torch's interpolate does: in float32 for floats, and in doubles for bytes.

    None for the same size.
    """
    require(0 < inputs <= MAX_SIDE and 0 < outputs <= MAX_SIDE and kernel in (TRIANGLE_KERNEL, CUBIC_KERNEL), "no taps")
    require(antialias or (kernel == TRIANGLE_KERNEL and not is_single), "these taps are only for bilinear bytes")
    if inputs == outputs:
        return None
    if not antialias:
        return linear_byte_taps(inputs, outputs, fuses)
    cdef double step = single(<double>inputs / outputs, is_single), stretch = max(step, 1.0)
    cdef double reach = support_of(kernel) * stretch, shrink = single(1 / stretch, is_single), centre
    cdef Py_ssize_t i, first, stop, most = 2 * <Py_ssize_t>-floor(-reach) + 1
    cdef Taps taps = Taps()
    taps.reserve(outputs, most)
    taps.is_pillow, taps.count, taps.high = False, 1, 1
    for i in range(outputs):
        centre = single(step * (i + 0.5), is_single)
        first = min(nearest_edge(single(centre - reach, is_single), inputs), inputs - 1)
        stop = min(max(nearest_edge(single(centre + reach, is_single), inputs), first + 1), first + most)
        taps.starts[i], taps.spans[2 * i + 1] = <int32_t>first, <int32_t>(stop - first)
        taps.count, taps.high = max(taps.count, stop - first), max(taps.high, stop)
    taps.low = taps.starts[0]
    memset(taps.weights, 0, outputs * taps.count * sizeof(double))
    if kernel == CUBIC_KERNEL:
        weigh_as_torch(taps, True, step, shrink, is_single, fuses)
    elif is_single:
        weigh_as_torch(taps, False, step, shrink, True, False)
    else:
        weigh_as_torch(taps, False, step, shrink, False, False)
    return taps

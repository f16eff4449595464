# One pass of a resize, an element at a time, for an image that is a few pixels by very many.
#
# The vector kernels keep a few dozen rows or columns as words, which for such an image is many times its own memory.
# This needs none. It also adds floats as doubles, since float32 would lose a sum of a million taps.

cdef inline double element_value(const char* element, int itemsize) noexcept nogil:
    if itemsize == 2:
        return (<const uint16_t*>element)[0]
    return (<const float*>element)[0]


@cython.final
cdef class SliverPass(Job):
    """Resizes the last axis, with any strides. A unit is one output.

    uint8 goes to uint8, with Pillow's rounding. uint16 and float32 go to either of those two.
    """
    cdef Array source, target
    cdef Taps taps

    def __cinit__(self, View source not None, View target not None, Taps taps not None):
        self.owners, self.source, self.target, self.taps = (source, target), source.array, target.array, taps
        cdef int last = self.source.ndim - 1
        require(last >= 0 and self.target.ndim == self.source.ndim and target.is_writable, "no lines")
        require(source.shape[:last] == target.shape[:last] and self.source.rows == NULL, "the lines do not match")
        require(self.source.itemsize == self.target.itemsize == 1
                or (self.source.itemsize in (2, 4) and self.target.itemsize in (2, 4)), "wrong dtypes")
        taps.require_sizes(self.source.shape[last], self.target.shape[last])
        self.units, self.nanoseconds = self.target.size, self.target.size * (10.0 + 2 * taps.count)

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t stride = self.source.strides[self.source.ndim - 1], unit, line, i
        cdef const char* inputs
        cdef char* output
        cdef double total
        with nogil:
            for unit in range(start, stop):
                line, i = unit // self.taps.outputs, unit % self.taps.outputs
                inputs = self.source.data + leading_offset(&self.source, 1, line)
                inputs += (self.taps.low + self.taps.starts[i]) * stride
                output = self.target.data + leading_offset(&self.target, 0, unit)
                if self.source.itemsize == 1:
                    (<uint8_t*>output)[0] = self.sum_bytes(inputs, stride, i)
                    continue
                total = self.sum_doubles(inputs, stride, i)
                if self.target.itemsize == 2:
                    (<uint16_t*>output)[0] = <uint16_t>rint(min(max(total, 0.0), 65535.0))
                else:
                    (<float*>output)[0] = <float>total
        return 0

    cdef inline uint8_t sum_bytes(self, const char* inputs, Py_ssize_t stride, Py_ssize_t i) noexcept nogil:
        cdef const double* weights = self.taps.weights + i * self.taps.count
        cdef int64_t total = 1 << WEIGHT_BITS - 1
        cdef Py_ssize_t t
        for t in range(self.taps.count):
            total += <int64_t>whole_weight(weights[t], WEIGHT_BITS) * <uint8_t>inputs[t * stride]
        return <uint8_t>min(max(total, 0) >> WEIGHT_BITS, 255)

    cdef inline double sum_doubles(self, const char* inputs, Py_ssize_t stride, Py_ssize_t i) noexcept nogil:
        cdef const double* weights = self.taps.weights + i * self.taps.count
        cdef double total = 0
        cdef Py_ssize_t t
        for t in range(self.taps.count):
            if weights[t] != 0:  # a tap of weight 0 must not pass on a NaN
                total += weights[t] * element_value(inputs + t * stride, self.source.itemsize)
        return total

# Resizing that picks elements of any dtype.

cdef inline void pick_units(
    const char* row, const int64_t* cols, Py_ssize_t count, char* output, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        memcpy(output + i * size, row + cols[i] * size, size)


@cython.final
cdef class Pick(RowJob):
    """rows and cols are the int64 source indices of the target's. Source and target have the same layout."""
    cdef const int64_t* rows
    cdef const int64_t* cols

    def __cinit__(self, source, target, bint channels_last, View rows not None, View cols not None):
        cdef Py_ssize_t i
        self.describe(source, target, channels_last, 8)
        self.require_same_layout()
        self.owners = (source, target, rows, cols)
        self.rows = <const int64_t*>packed_data(rows, self.target.height * 8)
        self.cols = <const int64_t*>packed_data(cols, self.target.width * 8)
        for i in range(self.target.height):
            require(0 <= self.rows[i] < self.source.height, "a row is out of bounds")
        for i in range(self.target.width):
            require(0 <= self.cols[i] < self.source.width, "a column is out of bounds")
        self.nanoseconds = 0.6 * self.targets.size / self.together

    cdef void filter_rows(
        self, const Image* source, const Image* target, Py_ssize_t channel, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t size = self.together * source.itemsize, width = target.width, y
        cdef const char* row
        cdef char* output
        for y in range(top, bottom):
            row, output = row_address(source, self.rows[y]), row_address(target, y)
            if y > top and self.rows[y] == self.rows[y - 1]:
                memcpy(output, row_address(target, y - 1), width * size)
            elif size == 1:
                pick_units(row, self.cols, width, output, 1)
            elif size == 3:
                pick_units(row, self.cols, width, output, 3)
            elif size == 4:
                pick_units(row, self.cols, width, output, 4)
            elif size == 8:
                pick_units(row, self.cols, width, output, 8)
            elif size == 12:
                pick_units(row, self.cols, width, output, 12)
            else:
                pick_units(row, self.cols, width, output, size)

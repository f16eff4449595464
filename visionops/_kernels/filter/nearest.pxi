# Copies chosen rows and columns of any dtype: a nearest resize, a flip, or padding that repeats the image.
#
# Every row makes the same moves. One move shuffles 16 bytes of the source into as many of the target as they can give.

cdef struct Move:
    Py_ssize_t source, target
    char[16] order


cdef Py_ssize_t plan_moves(
    const Py_ssize_t* origins, Py_ssize_t size, Py_ssize_t source_size, Move* moves, Py_ssize_t* covered
) noexcept nogil:
    """Plan a row's shuffles, and return their count.

    origins has each target byte's source. Bytes from `covered` are left.
    """
    cdef Py_ssize_t count = 0, done = 0, low, high, n, k
    while done + 16 <= size and source_size >= 16:
        low = high = origins[done]
        n = 1
        while n < 16 and max(high, origins[done + n]) - min(low, origins[done + n]) < 16:
            low, high, n = min(low, origins[done + n]), max(high, origins[done + n]), n + 1
        moves[count].source, moves[count].target = min(low, source_size - 16), done
        for k in range(16):
            moves[count].order[k] = <char>(origins[done + k] - moves[count].source if k < n else 0)
        count, done = count + 1, done + n
    covered[0] = done
    return count


@cython.final
cdef class Pick(RowJob):
    """rows and cols are the int64 source indices of the target's."""
    cdef const int64_t* rows
    cdef Py_ssize_t* origins
    cdef Move* moves
    cdef Py_ssize_t move_count, covered, size

    def __cinit__(self, source, target, bint channels_last, View rows not None, View cols not None):
        self.describe(source, target, channels_last, 8)
        require(self.source.itemsize == self.target.itemsize, "the dtypes differ")
        cdef Py_ssize_t itemsize = self.source.itemsize, pixel = self.together * itemsize, i, k
        cdef Py_ssize_t unit = itemsize if self.splits else pixel, source_size = (self.source.width - 1) * pixel + unit
        cdef const int64_t* indices = <const int64_t*>packed_data(cols, self.target.width * 8)
        self.rows, self.size = <const int64_t*>packed_data(rows, self.target.height * 8), self.target.width * unit
        cdef Scratch origins = Scratch(self.size * sizeof(Py_ssize_t))
        self.origins = <Py_ssize_t*>origins.data
        for i in range(self.target.height):
            require(0 <= self.rows[i] < self.source.height, "a row is out of bounds")
        for i in range(self.target.width):
            require(0 <= indices[i] < self.source.width, "a column is out of bounds")
            for k in range(unit):
                self.origins[i * unit + k] = indices[i] * pixel + k
        # Each move finishes a pixel, or starts one and takes 16 of its bytes.
        cdef Scratch moves = Scratch((2 * self.target.width + self.size // 16) * sizeof(Move))
        self.moves = <Move*>moves.data
        self.move_count = plan_moves(self.origins, self.size, source_size, self.moves, &self.covered)
        self.owners, self.nanoseconds = (source, target, rows, origins, moves), 0.1 * self.targets.size * itemsize

    cdef void work_on_rows(
        self, const Image* source, const Image* target, Py_ssize_t plane, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil:
        cdef char* inputs[LANES]
        cdef char* outputs[LANES]
        cdef Py_ssize_t y, c, row, lane
        for c in range(self.together if self.splits else 1):
            y = top
            while y < bottom:
                row = y
                for lane in range(LANES // 4):  # a block of the vector for each row that differs from the last
                    inputs[4 * lane] = pixel_address(source, c, self.rows[min(y, bottom - 1)], 0)
                    outputs[4 * lane] = pixel_address(target, c, min(y, bottom - 1), 0)
                    y += 1
                    while y < bottom and self.rows[y] == self.rows[y - 1]:
                        y += 1
                self.pick_rows(inputs, outputs)
                for row in range(row + 1, min(y, bottom)):
                    if self.rows[row] == self.rows[row - 1]:
                        memcpy(pixel_address(target, c, row, 0), pixel_address(target, c, row - 1, 0), self.size)

    cdef inline void pick_rows(self, char** inputs, char** outputs) noexcept nogil:
        cdef const Move* moves = self.moves
        cdef const Py_ssize_t* origins = self.origins
        cdef Py_ssize_t i, lane
        cdef vi picked
        for i in range(self.move_count):
            picked = vi_shuffle_bytes(vf_bits(vf_load_blocks(inputs, moves[i].source)), vi_load_block(moves[i].order))
            vf_store_blocks(outputs, moves[i].target, vf_from_bits(picked))
        for i in range(self.covered, self.size):
            for lane in range(LANES // 4):
                outputs[4 * lane][i] = inputs[4 * lane][origins[i]]

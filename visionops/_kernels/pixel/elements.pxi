# torchvision's ops on each element alone. Bytes become float32 and are truncated back, as in torch.

cdef enum:
    STEP = 12 * LANES  # elements, after which up to 4 interleaved channels and the bytes of a vector all start again

cdef struct Terms:
    vf[3] a, b  # lane i of vector s is for element i + s
    vf k, low, high


cdef inline vf evaluate(ElementOp op, vf x, vf t, vf a, vf b, vf k) noexcept nogil:
    if op == PRODUCT:
        return vf_mul(vf_sub(x, a), b)
    if op == QUOTIENT:
        return vf_div(vf_sub(x, a), b)
    if op == MIXTURE:
        return vf_fma(a, k, vf_mul(x, b))
    if op == FOLD:
        return vf_select(vm_or(vf_greater(x, a), vf_equal(x, a)), vf_sub(b, x), x)
    if op == MIXTURE_WITH_TARGET:
        return vf_add(vf_mul(x, b), vf_mul(t, k))
    return vf_fma(vf_sub(t, x), k, x) if op == FUSED_STEP_TO_TARGET else vf_add(x, vf_mul(vf_sub(t, x), k))


cdef inline void map_steps(
    ElementOp op, const Terms* given, const char* source, char* target, Py_ssize_t steps, int source_size,
    int target_size,
) noexcept nogil:
    cdef Terms terms = given[0]
    cdef Py_ssize_t _
    cdef int j, k, s
    cdef vi[4] results
    cdef vi words, held
    cdef vf x, y
    for _ in range(steps):
        if source_size == target_size == 1:
            for j in range(3):
                # Byte k of lane i is element 4*i + k, and 4 is 1 modulo 3.
                words = vi_load(source + j * sizeof(vi))
                held = vi_load(target + j * sizeof(vi)) if op >= MIXTURE_WITH_TARGET else words
                for k in range(4):
                    s, x, y = (j * LANES + k) % 3, vf_from_int(vi_byte(words, k)), vf_from_int(vi_byte(held, k))
                    results[k] = vf_truncate(evaluate(op, x, y, terms.a[s], terms.b[s], terms.k))
                vi_store(target + j * sizeof(vi), joined_bytes(results[0], results[1], results[2], results[3]))
        else:
            for j in range(12):
                s, x = j * LANES % 3, floats_at(source + j * LANES * source_size, source_size)
                y = vf_load(target + j * sizeof(vf)) if op >= MIXTURE_WITH_TARGET else x
                y = evaluate(op, x, y, terms.a[s], terms.b[s], terms.k)
                if source_size == target_size:
                    y = vf_min(terms.high, vf_max(terms.low, y))
                store_words(target + j * LANES * target_size, vf_truncate(y) if target_size == 1 else vf_bits(y),
                            target_size)
        source, target = source + STEP * source_size, target + STEP * target_size


cdef inline void map_by_op(
    ElementOp op, const Terms* terms, const char* source, char* target, Py_ssize_t steps, int size
) noexcept nogil:
    if op == PRODUCT:
        map_steps(PRODUCT, terms, source, target, steps, size, size)
    elif op == QUOTIENT:
        map_steps(QUOTIENT, terms, source, target, steps, size, size)
    elif op == MIXTURE:
        map_steps(MIXTURE, terms, source, target, steps, size, size)
    elif op == FOLD:
        map_steps(FOLD, terms, source, target, steps, size, size)
    elif op == MIXTURE_WITH_TARGET:
        map_steps(MIXTURE_WITH_TARGET, terms, source, target, steps, size, size)
    elif op == STEP_TO_TARGET:
        map_steps(STEP_TO_TARGET, terms, source, target, steps, size, size)
    else:
        map_steps(FUSED_STEP_TO_TARGET, terms, source, target, steps, size, size)


@cython.final
cdef class Elements(RowJob):
    """An ElementOp over uint8 or float32 [..., C, H, W], into the same layout. The target may be the source.

    numbers is float32 pairs (a, b): one, or one for each channel, or one for each channel of each image.
    Bytes from bytes saturate, and must fit 32 bits before that. Floats from floats are kept from 0 to 1 if `clamps`.
    """
    cdef ElementOp op
    cdef const float* numbers
    cdef Py_ssize_t pairs
    cdef float amount, low, high

    def __cinit__(self, ElementOp op, source, target, bytes numbers not None, double amount, bint clamps):
        require(op in (PRODUCT, QUOTIENT, MIXTURE, FOLD, MIXTURE_WITH_TARGET, STEP_TO_TARGET, FUSED_STEP_TO_TARGET),
                "an unknown op")  # evaluate and map_by_op take any other for their last
        self.describe(source, target, False, 8)
        require(source.shape == target.shape and not self.splits, "the layouts differ")
        require(self.source.itemsize in (1, 4) and self.target.itemsize in (1, 4), "unsupported dtype")
        require(self.source.itemsize == self.target.itemsize or op == PRODUCT
                or (op == QUOTIENT and self.source.itemsize == 1), "the dtypes differ")
        self.op, self.amount, self.pairs = op, <float>amount, len(numbers) // 8
        require(self.pairs == 1 or (self.pairs and self.together <= 4), "too many channels")
        require(self.pairs == 1 or self.together % 2 or self.source.itemsize == 4, "bytes have 1 or 3 channels")
        self.numbers = <const float*>packed_data(numbers, 8 * self.pairs)
        self.low, self.high = 0 if clamps else -INFINITY, 1 if clamps else INFINITY
        self.owners, self.nanoseconds = (source, target, numbers), 0.15 * self.targets.size

    cdef void work_on_rows(
        self, const Image* source, const Image* target, Py_ssize_t plane, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t length = source.width * self.together, period = 1 if self.pairs == 1 else self.together
        cdef Py_ssize_t source_size = source.itemsize, target_size = target.itemsize, y, i, c = 0, whole, rest
        cdef char[4 * STEP] source_rest, target_rest
        cdef float[8] pairs = [0, 0, 0, 0, 0, 0, 0, 0]
        cdef float[LANES + 2] a, b
        cdef const char* row
        cdef char* output
        cdef Terms terms
        terms.k, terms.low, terms.high = vf_splat(self.amount), vf_splat(self.low), vf_splat(self.high)
        for i in range(period):
            memcpy(pairs + 2 * i, self.numbers + (plane + i) % self.pairs * 2, 8)
        for i in range(LANES + 2):
            a[i], b[i], c = pairs[2 * c], pairs[2 * c + 1], 0 if c + 1 == period else c + 1
        for i in range(3):  # 2 or 4 channels are the same in every vector
            terms.a[i], terms.b[i] = vf_load(a + i * (period == 3)), vf_load(b + i * (period == 3))
        if source.row_stride == length * source_size and target.row_stride == length * target_size:
            length, bottom = length * (bottom - top), top + 1
        whole, rest = length // STEP * STEP, length % STEP
        # A last step that overlaps the one before is quicker than a buffer, but does some elements twice.
        cdef bint overlaps = whole and period == 1 and self.op < MIXTURE_WITH_TARGET and source.data != target.data
        if rest and not overlaps:
            memset(source_rest, 0, sizeof(source_rest))
            memset(target_rest, 0, sizeof(target_rest))
        for y in range(top, bottom):
            row, output = row_address(source, y), row_address(target, y)
            self.map_run(&terms, row, output, whole // STEP)
            if rest and overlaps:
                self.map_run(&terms, row + (length - STEP) * source_size, output + (length - STEP) * target_size, 1)
            elif rest:
                memcpy(source_rest, row + whole * source_size, rest * source_size)
                if self.op >= MIXTURE_WITH_TARGET:
                    memcpy(target_rest, output + whole * target_size, rest * target_size)
                self.map_run(&terms, source_rest, target_rest, 1)
                memcpy(output + whole * target_size, target_rest, rest * target_size)

    cdef void map_run(self, const Terms* terms, const char* source, char* target, Py_ssize_t steps) noexcept nogil:
        if self.source.itemsize == self.target.itemsize == 1:
            map_by_op(self.op, terms, source, target, steps, 1)
        elif self.source.itemsize == self.target.itemsize:
            map_by_op(self.op, terms, source, target, steps, 4)
        elif self.source.itemsize == 4:
            map_steps(PRODUCT, terms, source, target, steps, 4, 1)
        elif self.op == PRODUCT:
            map_steps(PRODUCT, terms, source, target, steps, 1, 4)
        else:
            map_steps(QUOTIENT, terms, source, target, steps, 1, 4)

# torchvision's ops on each element alone. Bytes become float32 and are truncated back, as in torch.

cdef enum:
    LONGEST_PERIOD = 4  # interleaved channels whose numbers differ

cdef struct Terms:
    vf[LONGEST_PERIOD] a, b  # the vectors of a run take turns at these
    vf k, low, high
    Py_ssize_t period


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


cdef inline void map_vectors(
    ElementOp op, const Terms* terms, Py_ssize_t phase, const char* source, char* target, Py_ssize_t vectors,
    int source_size, int target_size,
) noexcept nogil:
    cdef vf k = terms.k, low = terms.low, high = terms.high, x, y
    cdef Py_ssize_t period = terms.period, i
    for i in range(vectors):
        x = floats_at(source + i * LANES * source_size, source_size)
        y = floats_at(target + i * LANES * target_size, target_size) if op >= MIXTURE_WITH_TARGET else x
        y = vf_min(high, vf_max(low, evaluate(op, x, y, terms.a[phase], terms.b[phase], k)))
        store_words(target + i * LANES * target_size, vf_truncate(y) if target_size == 1 else vf_bits(y), target_size)
        phase = 0 if phase + 1 == period else phase + 1


cdef inline void map_by_op(
    ElementOp op, const Terms* terms, Py_ssize_t phase, const char* source, char* target, Py_ssize_t vectors, int size
) noexcept nogil:
    if op == PRODUCT:
        map_vectors(PRODUCT, terms, phase, source, target, vectors, size, size)
    elif op == QUOTIENT:
        map_vectors(QUOTIENT, terms, phase, source, target, vectors, size, size)
    elif op == MIXTURE:
        map_vectors(MIXTURE, terms, phase, source, target, vectors, size, size)
    elif op == FOLD:
        map_vectors(FOLD, terms, phase, source, target, vectors, size, size)
    elif op == MIXTURE_WITH_TARGET:
        map_vectors(MIXTURE_WITH_TARGET, terms, phase, source, target, vectors, size, size)
    elif op == STEP_TO_TARGET:
        map_vectors(STEP_TO_TARGET, terms, phase, source, target, vectors, size, size)
    else:
        map_vectors(FUSED_STEP_TO_TARGET, terms, phase, source, target, vectors, size, size)


@cython.final
cdef class Elements(RowJob):
    """An ElementOp over uint8 or float32 [..., C, H, W], into the same layout. The target may be the source.

    numbers is float32 pairs (a, b): one, or one for each channel, or one for each channel of each image.
    If `clamps`, results are kept from 0 to 1, or to 255 for bytes.
    """
    cdef ElementOp op
    cdef const float* numbers
    cdef Py_ssize_t pairs
    cdef float amount, low, high

    def __cinit__(self, ElementOp op, source, target, bytes numbers not None, double amount, bint clamps):
        self.describe(source, target, False, 8)
        require(source.shape == target.shape and not self.splits, "the layouts differ")
        require(self.source.itemsize in (1, 4) and self.target.itemsize in (1, 4), "unsupported dtype")
        require(self.source.itemsize == self.target.itemsize or op <= QUOTIENT, "the dtypes differ")
        self.op, self.amount, self.pairs = op, <float>amount, len(numbers) // 8
        require(self.pairs == 1 or (self.pairs and self.together <= LONGEST_PERIOD), "too many channels")
        self.numbers = <const float*>packed_data(numbers, 8 * self.pairs)
        self.low = 0 if clamps else -INFINITY
        self.high = INFINITY if not clamps else 255 if self.target.itemsize == 1 else 1
        self.owners, self.nanoseconds = (source, target, numbers), 0.15 * self.targets.size

    cdef void work_on_rows(
        self, const Image* source, const Image* target, Py_ssize_t plane, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t length = source.width * self.together, y, i, c = 0, whole, rest
        cdef int source_size = source.itemsize, target_size = target.itemsize
        cdef vf source_rest = vf_splat(0), target_rest = vf_splat(0)
        cdef float[2 * LONGEST_PERIOD] pairs
        cdef const char* row
        cdef char* output
        cdef Terms terms
        terms.k, terms.low, terms.high = vf_splat(self.amount), vf_splat(self.low), vf_splat(self.high)
        terms.period = 1 if self.pairs == 1 else self.together
        for i in range(terms.period):
            memcpy(pairs + 2 * i, self.numbers + (plane + i) % self.pairs * 2, 8)
        for i in range(terms.period * LANES):
            (<float*>terms.a)[i], (<float*>terms.b)[i] = pairs[2 * c], pairs[2 * c + 1]
            c = 0 if c + 1 == terms.period else c + 1
        if source.row_stride == length * source_size and target.row_stride == length * target_size:
            length, bottom = length * (bottom - top), top + 1
        whole, rest = length // LANES * LANES, length % LANES
        for y in range(top, bottom):
            row, output = row_address(source, y), row_address(target, y)
            self.map_run(&terms, 0, row, output, whole // LANES)
            if rest:
                memcpy(&source_rest, row + whole * source_size, rest * source_size)
                if self.op >= MIXTURE_WITH_TARGET:
                    memcpy(&target_rest, output + whole * target_size, rest * target_size)
                self.map_run(&terms, whole // LANES % terms.period, <char*>&source_rest, <char*>&target_rest, 1)
                memcpy(output + whole * target_size, &target_rest, rest * target_size)

    cdef void map_run(
        self, const Terms* terms, Py_ssize_t phase, const char* source, char* target, Py_ssize_t vectors
    ) noexcept nogil:
        if self.source.itemsize == self.target.itemsize == 1:
            map_by_op(self.op, terms, phase, source, target, vectors, 1)
        elif self.source.itemsize == self.target.itemsize:
            map_by_op(self.op, terms, phase, source, target, vectors, 4)
        elif self.source.itemsize == 4:
            map_vectors(self.op, terms, phase, source, target, vectors, 4, 1)
        elif self.op == PRODUCT:
            map_vectors(PRODUCT, terms, phase, source, target, vectors, 1, 4)
        else:
            map_vectors(QUOTIENT, terms, phase, source, target, vectors, 1, 4)

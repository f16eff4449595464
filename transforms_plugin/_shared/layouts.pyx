"""Works out the shape, dtype and strides that a chain of torch's ops would give, without running them.

An adapter retraces stock's steps on a Layout, and allocates its result from the last one. Every stride counts, even
that of a side of 1: it decides whether torch takes a batch of one for channels-last, and so how a model convolves it.
Each method is named for the method of a tensor that it follows. No side may be 0.
"""

cimport cython

from visionops._core.views cimport View, require

from visionops._core.views import allocate

cdef enum:
    MOST_DIMENSIONS = 13  # an image's 12, and one for a batch

cdef int[4] CHANNELS_LAST_ORDER = [1, 3, 2, 0]  # the axes of [N, C, H, W], from the innermost


@cython.final
@cython.freelist(16)
cdef class Layout:
    """The shape, strides and dtype of a tensor. Strides are in elements."""
    cdef int count  # of dimensions
    cdef Py_ssize_t[MOST_DIMENSIONS] sides, steps
    cdef readonly object dtype

    @property
    def shape(self):
        return tuple([self.sides[axis] for axis in range(self.count)])

    @property
    def strides(self):
        return tuple([self.steps[axis] for axis in range(self.count)])

    @property
    def ndim(self):
        return self.count

    cdef Layout copy(self):
        cdef Layout result = Layout.__new__(Layout)
        result.count, result.sides, result.steps, result.dtype = self.count, self.sides, self.steps, self.dtype
        return result

    cdef void pack(self, const int* order) noexcept:
        """Set strides that leave no gaps. `order` lists the axes from the innermost; NULL means from the last."""
        cdef Py_ssize_t step = 1
        cdef int place, axis
        for place in range(self.count):
            axis = self.count - 1 - place if order == NULL else order[place]
            self.steps[axis] = step
            step *= self.sides[axis]

    cdef bint is_packed(self, const int* order) noexcept:
        """Tell whether `pack` would change no stride, apart from those of sides of 1."""
        cdef Py_ssize_t step = 1
        cdef int place, axis
        for place in range(self.count):
            axis = self.count - 1 - place if order == NULL else order[place]
            if self.sides[axis] != 1 and self.steps[axis] != step:
                return False
            step *= self.sides[axis]
        return True

    cpdef bint is_contiguous(self) noexcept:
        return self.is_packed(NULL)

    cpdef bint is_channels_last_contiguous(self) noexcept:
        return self.count == 4 and self.is_packed(CHANNELS_LAST_ORDER)

    cdef bint is_dense(self) noexcept:
        """Tell whether the elements fill a block of memory, in any order."""
        cdef Py_ssize_t step = 1
        cdef int axis, found, _
        for _ in range(self.count):
            found = -1
            for axis in range(self.count):
                if self.sides[axis] > 1 and self.steps[axis] == step:
                    found = axis
            if found >= 0:
                step *= self.sides[found]
        return step == self.numel()

    cdef Py_ssize_t numel(self) noexcept:
        cdef Py_ssize_t elements = 1
        cdef int axis
        for axis in range(self.count):
            elements *= self.sides[axis]
        return elements

    cpdef bint suggests_channels_last(self) noexcept:
        """Tell whether torch's ops on batches of images take this for channels-last. It may have gaps."""
        cdef Py_ssize_t least = 0
        cdef int place, axis
        if self.count != 4 or self.steps[1] == 0:
            return False
        for place in range(4):
            axis = CHANNELS_LAST_ORDER[place]
            if self.steps[axis] < least or (axis == 0 and least == self.steps[1]):
                return False
            least = self.steps[axis] * self.sides[axis]
        return True

    cpdef Layout clone(self):
        """Keep the strides if there are no gaps, and otherwise their order."""
        cdef int[MOST_DIMENSIONS] order
        cdef Layout result = self.copy()
        if not self.is_dense():
            sort_axes(self, (self,), order)
            result.pack(order)
        return result

    cpdef Layout to(self, dtype):
        if dtype is self.dtype:
            return self
        cdef Layout result = self.clone()
        result.dtype = dtype
        return result

    def contiguous(self):
        return self if self.is_contiguous() else contiguous(self.shape, self.dtype)

    def unsqueeze(self, int axis):
        require(self.count < MOST_DIMENSIONS and -self.count - 1 <= axis <= self.count, "no such axis")
        cdef Layout result = self.copy()
        cdef int later
        if axis < 0:
            axis += self.count + 1
        result.count += 1
        for later in range(axis, self.count):
            result.sides[later + 1], result.steps[later + 1] = self.sides[later], self.steps[later]
        result.sides[axis] = 1
        result.steps[axis] = self.sides[axis] * self.steps[axis] if axis < self.count else 1
        return result

    def select(self, int axis):
        """Drop an axis, as taking one index along it does."""
        cdef Layout result = self.copy()
        cdef int later
        result.count -= 1
        for later in range(self.checked(axis), result.count):
            result.sides[later], result.steps[later] = self.sides[later + 1], self.steps[later + 1]
        return result

    def narrow(self, int axis, Py_ssize_t side):
        cdef Layout result = self.copy()
        result.sides[self.checked(axis)] = side
        return result

    def with_stride(self, int axis, Py_ssize_t stride):
        cdef Layout result = self.copy()
        result.steps[self.checked(axis)] = stride
        return result

    cdef int checked(self, int axis) except -1:
        require(-self.count <= axis < self.count, "no such axis")
        return axis + self.count if axis < 0 else axis

    cpdef Layout reshape(self, tuple shape):
        """Give a view where the strides allow one, and otherwise a contiguous copy."""
        cdef Layout result = contiguous(shape, self.dtype)
        require(result.numel() == self.numel(), "the shapes differ in size")
        # The old axes fall into runs that have no gaps. Each run must be made of whole new axes.
        cdef int new = result.count - 1, old
        cdef Py_ssize_t run_step = self.steps[self.count - 1], old_elements = 1, new_elements = 1
        for old in range(self.count - 1, -1, -1):
            old_elements *= self.sides[old]
            if old > 0 and (self.sides[old - 1] == 1 or self.steps[old - 1] == old_elements * run_step):
                continue
            while new >= 0 and (new_elements < old_elements or result.sides[new] == 1):
                result.steps[new] = new_elements * run_step
                new_elements *= result.sides[new]
                new -= 1
            if new_elements != old_elements:
                return contiguous(shape, self.dtype)
            if old > 0:
                run_step, old_elements, new_elements = self.steps[old - 1], 1, 1
        return result

    def as_batch(self):
        """Reshape [..., C, H, W] to [N, C, H, W]."""
        cdef const Py_ssize_t* image = self.sides + self.checked(-3)
        return self.reshape((self.numel() // (image[0] * image[1] * image[2]), image[0], image[1], image[2]))

    def resampled(self, Py_ssize_t height, Py_ssize_t width):
        """Give the result of resizing, padding or convolving [N, C, H, W]: channels-last if this suggests it."""
        require(self.count == 4, "a batch has 4 dimensions")
        cdef Layout result = self.copy()
        result.sides[2], result.sides[3] = height, width
        if self.suggests_channels_last():
            result.pack(CHANNELS_LAST_ORDER)
        else:
            result.pack(NULL)
        return result

    cpdef bint is_interleaved(self) noexcept:
        """Tell whether this is [..., C, H, W] with no gaps, whose memory is in the order [..., H, W, C]."""
        cdef int[MOST_DIMENSIONS] order
        cdef int place
        if self.count < 3:
            return False
        for place in range(self.count):
            order[place] = self.count - 1 - place
        order[0], order[1], order[2] = self.count - 3, self.count - 1, self.count - 2
        return self.is_packed(order)

    def allocate(self):
        """Return a View of a new tensor with this layout, which must be contiguous or interleaved."""
        cdef bint is_planar = self.is_contiguous()
        require(is_planar or self.is_interleaved(), "a result is neither planar nor interleaved")
        return allocate(self.shape, self.dtype, True, interleaved=not is_planar, strides=self.strides)


cdef Py_ssize_t broadcast_step(Layout operand, Layout result, int axis) noexcept:
    """Give an operand's stride along an axis of the result, which is 0 where the operand is repeated."""
    cdef int own_axis = axis - (result.count - operand.count)
    if own_axis < 0 or operand.sides[own_axis] != result.sides[axis]:
        return 0
    return operand.steps[own_axis]


cdef int compare_axes(Layout result, tuple operands, int inner, int outer) noexcept:
    """Give 1 if `inner` belongs outside `outer`, -1 if it belongs inside, and 0 if no operand says."""
    cdef Py_ssize_t inner_step, outer_step
    for operand in operands:
        inner_step = broadcast_step(<Layout>operand, result, inner)
        outer_step = broadcast_step(<Layout>operand, result, outer)
        if inner_step == 0 or outer_step == 0:
            continue
        if inner_step != outer_step:
            return 1 if inner_step > outer_step else -1
        if result.sides[inner] > result.sides[outer]:
            return 1
    return 0


cdef void sort_axes(Layout result, tuple operands, int* order) noexcept:
    """List the result's axes from the innermost, as the operands' strides order them. The first that says decides.

    Some pairs have no order, so the outcome depends on the way of sorting: by insertion, as torch does.
    """
    cdef int place, moving, earlier, comparison
    for place in range(result.count):
        order[place] = result.count - 1 - place
    for place in range(1, result.count):
        moving = place
        for earlier in range(place - 1, -1, -1):
            comparison = compare_axes(result, operands, order[earlier], order[moving])
            if comparison < 0:
                break
            if comparison > 0:
                order[earlier], order[moving] = order[moving], order[earlier]
                moving = earlier


def elementwise(*operands):
    """Give the result of an op on each element, whose operands broadcast. It has the first one's dtype.

    Pass SCALAR for a number, since torch then takes another way than it does for one operand alone.
    """
    cdef Layout first = operands[0], operand
    cdef Layout result = first.copy()
    cdef int[MOST_DIMENSIONS] order
    cdef int axis, skipped
    cdef bint same_shapes = True, same_strides = True, all_contiguous = True, all_channels_last = True
    for operand in operands:
        skipped = result.count - operand.count
        require(skipped >= 0, "the first operand must have every dimension")
        same_shapes &= skipped == 0
        all_contiguous &= operand.is_contiguous()
        all_channels_last &= operand.is_channels_last_contiguous()
        for axis in range(operand.count):
            result.sides[skipped + axis] = max(result.sides[skipped + axis], operand.sides[axis])
            same_shapes &= operand.sides[axis] == first.sides[skipped + axis]
            same_strides &= operand.steps[axis] == first.steps[skipped + axis]
    if same_shapes and all_contiguous:
        result.pack(NULL)
    elif same_shapes and all_channels_last:
        result.pack(CHANNELS_LAST_ORDER)
    elif not (same_shapes and same_strides and first.is_dense()):
        sort_axes(result, operands, order)
        result.pack(order)
    return result


cpdef Layout contiguous(tuple shape, dtype):
    """Give the layout of a new tensor."""
    require(len(shape) <= MOST_DIMENSIONS, "too many dimensions")
    cdef Layout result = Layout.__new__(Layout)
    cdef int axis
    result.count, result.dtype = <int>len(shape), dtype
    for axis in range(result.count):
        result.sides[axis] = shape[axis]
    result.pack(NULL)
    return result


def ordered(tuple shape, dtype, outermost_first):
    """Give a layout with no gaps, whose axes lie in memory in this order."""
    cdef Layout result = contiguous(shape, dtype)
    cdef int[MOST_DIMENSIONS] order
    cdef int place
    require(len(outermost_first) == result.count, "the order lacks an axis")
    for place in range(result.count):
        order[result.count - 1 - place] = result.checked(outermost_first[place])
    result.pack(order)
    return result


def layout_of(View view not None):
    """Give the layout of a view of a tensor. Its dtype is NumPy's where NumPy has one."""
    require(view.array.ndim <= MOST_DIMENSIONS, "too many dimensions")
    cdef Layout result = Layout.__new__(Layout)
    cdef int axis
    result.count = view.array.ndim
    result.dtype = view.data.dtype if view.dtype is None else view.dtype
    for axis in range(result.count):
        result.sides[axis] = view.array.shape[axis]
        result.steps[axis] = view.array.strides[axis] // view.array.itemsize
    return result


SCALAR = contiguous((), None)

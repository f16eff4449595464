# torch's trilinear resize. It blends along x, then y, then z, and each step is  a * w0 + b * w1.
# Where torch fuses, the second product is rounded and the first is not.
#
# torch repeats all seven steps for each voxel. Here a brick of the output keeps the last two source rows that it has
# blended along x, and the last two source planes that it has blended along x and y.
#
# In a channels-last output a row holds all the channels of its voxels, and counts as one long row of elements.

cdef enum:
    ROW_SPANS = 32  # the most spans in a brick's row
    PLANE_ROWS = 16
    BRICK_PLANES = 32

cdef Py_ssize_t[3] RESIZED_BRICK = [ROW_SPANS * LANES, PLANE_ROWS, BRICK_PLANES]

cdef struct Step:  # for one output along one axis
    Py_ssize_t[2] taps
    double[2] weights

cdef struct Resizing:
    Volume source
    Volume target  # its x counts elements
    Py_ssize_t[3] outputs  # voxels, by axis
    Py_ssize_t channels, channel_stride  # of those that share a row; the stride is the source's
    double[3] scales  # source voxels for each output voxel
    bint is_single, aligns_corners, fuses_sums, fuses_positions

cdef struct Layers:  # a thread's memory. Each array of Reals holds vectors with no gaps.
    int64_t[2][ROW_SPANS * LANES] offsets  # of each element's two taps, in a source row
    Reals[2][ROW_SPANS] weights
    Step[PLANE_ROWS] row_steps
    Reals[2][ROW_SPANS] rows  # an even source row, and an odd one
    Reals[2][PLANE_ROWS * ROW_SPANS] planes  # an even source plane, and an odd one


cdef Step step_in_precision(const Resizing* resizing, int axis, Py_ssize_t output, real scale) noexcept nogil:
    cdef Py_ssize_t last = resizing.source.sides[axis] - 1
    cdef real half = 0.5, one = 1, centre = <real>output + half, position, fraction
    cdef Step step
    if resizing.outputs[axis] == last + 1:  # the second tap is the first again, and still gets multiplied by 0
        step.taps[0], step.taps[1], step.weights[0], step.weights[1] = output, output, 1, 0
        return step
    if resizing.aligns_corners:
        position = scale * <real>output
    elif resizing.fuses_positions:
        position = fused_sum(scale, centre, -half)
    else:
        position = scale * centre - half
    position = larger(position, <real>0)
    step.taps[0] = <Py_ssize_t>min(floorf(<float>position), <float>last)  # in float32, even for doubles
    step.taps[1] = min(step.taps[0] + 1, last)
    fraction = smaller(larger(position - <real>step.taps[0], <real>0), one)
    step.weights[0], step.weights[1] = one - fraction, fraction
    return step


cdef Step step_for(const Resizing* resizing, int axis, Py_ssize_t output) noexcept nogil:
    if resizing.is_single:
        return step_in_precision(resizing, axis, output, <float>resizing.scales[axis])
    return step_in_precision(resizing, axis, output, resizing.scales[axis])


cdef void place_elements(const Resizing* resizing, const Brick* brick, Layers* layers) noexcept nogil:
    """Find the taps and weights along x of a brick's row. Spare lanes repeat the last element."""
    cdef Py_ssize_t length = brick.stop[X] - brick.start[X], place, element
    cdef Step step
    cdef int tap
    for place in range(divide_up(length, LANES) * LANES):
        element = brick.start[X] + min(place, length - 1)
        step = step_for(resizing, X, element // resizing.channels)
        for tap in range(2):
            layers.offsets[tap][place] = (step.taps[tap] * resizing.source.strides[X]
                                          + element % resizing.channels * resizing.channel_stride)
            if resizing.is_single:
                (<float*>layers.weights[tap])[place] = <float>step.weights[tap]
            else:
                (<double*>layers.weights[tap])[place] = step.weights[tap]


cdef void blend_along_x(
    const char* row, const Layers* layers, Py_ssize_t spans, bint fuses, vector* out
) noexcept nogil:
    cdef const vector* first_weights = <const vector*>layers.weights[0]
    cdef const vector* second_weights = <const vector*>layers.weights[1]
    cdef vector first, second
    cdef Py_ssize_t span
    for span in range(spans):
        first = gather_vector(row, &layers.offsets[0][span * LANES], out)
        second = gather_vector(row, &layers.offsets[1][span * LANES], out)
        out[span] = add_product(first, first_weights[span], times(second, second_weights[span]), fuses)


cdef void blend_two_rows(
    const vector* first, const vector* second, const Step* step, bint fuses, char* out, Py_ssize_t length
) noexcept nogil:
    """Blend along y or z, and write `length` elements."""
    cdef vector first_weight = splat(step.weights[0], first), second_weight = splat(step.weights[1], first), samples
    cdef Py_ssize_t whole_spans = length // LANES, span
    for span in range(whole_spans):
        samples = add_product(first[span], first_weight, times(second[span], second_weight), fuses)
        store_vector(out + span * sizeof(vector), samples)
    if length % LANES:
        samples = add_product(first[whole_spans], first_weight, times(second[whole_spans], second_weight), fuses)
        memcpy(out + whole_spans * sizeof(vector), &samples, length % LANES * lane_bytes(first))


cdef void blend_plane(
    const Resizing* resizing, const char* plane, Layers* layers, Py_ssize_t rows, Py_ssize_t spans, vector* out
) noexcept nogil:
    """Blend the brick's part of one source plane along x and y."""
    cdef Py_ssize_t[2] held = [-1, -1]
    cdef Py_ssize_t row, y
    cdef const Step* step
    for row in range(rows):
        step = &layers.row_steps[row]
        for y in range(step.taps[0], step.taps[1] + 1):
            if held[y & 1] != y:
                blend_along_x(plane + y * resizing.source.strides[Y], layers, spans, resizing.fuses_sums,
                              <vector*>layers.rows[y & 1])
                held[y & 1] = y
        blend_two_rows(<const vector*>layers.rows[step.taps[0] & 1], <const vector*>layers.rows[step.taps[1] & 1], step,
                       resizing.fuses_sums, <char*>(out + row * spans), spans * LANES)


cdef void resize_brick(
    const Resizing* resizing, const char* voxels, char* output, const Brick* brick, Layers* layers, const vector* _like
) noexcept nogil:
    cdef Py_ssize_t length = brick.stop[X] - brick.start[X], spans = divide_up(length, LANES)
    cdef Py_ssize_t rows = brick.stop[Y] - brick.start[Y], row, z, plane
    cdef Py_ssize_t[2] held = [-1, -1]
    cdef Step step
    for z in range(brick.start[Z], brick.stop[Z]):
        step = step_for(resizing, Z, z)
        for plane in range(step.taps[0], step.taps[1] + 1):
            if held[plane & 1] != plane:
                blend_plane(resizing, voxels + plane * resizing.source.strides[Z], layers, rows, spans,
                            <vector*>layers.planes[plane & 1])
                held[plane & 1] = plane
        for row in range(rows):
            blend_two_rows(<const vector*>layers.planes[step.taps[0] & 1] + row * spans,
                           <const vector*>layers.planes[step.taps[1] & 1] + row * spans, &step, resizing.fuses_sums,
                           output + voxel_offset(&resizing.target, brick.start[X], brick.start[Y] + row, z), length)


@cython.final
cdef class TrilinearResize(Job):
    """Resizes float32 or float64 [N, C, D, H, W] into a contiguous or channels-last target.

    `scales` are the source voxels for each output voxel: along the depth, the height and the width.
    """
    cdef Array sources, targets
    cdef Resizing resizing

    def __init__(
        self, View source not None, View target not None, tuple scales not None, *, bint aligns_corners,
        bint fuses_sums, bint fuses_positions,
    ):
        cdef Resizing* resizing = &self.resizing
        cdef int itemsize = source.array.itemsize, axis
        require(source.array.ndim == 5 and target.array.ndim == 5 and source.shape[:2] == target.shape[:2],
                "the shapes do not fit")
        require(source.array.number == IEEE_FLOAT and itemsize in (4, 8) and target.array.itemsize == itemsize,
                "unsupported dtype")
        self.sources, self.targets = source.array, target.array
        describe_volume(&self.sources, 4, &resizing.source)
        describe_volume(&self.targets, 4, &resizing.target)
        require(max(longest_side(&resizing.source), longest_side(&resizing.target)) <= MAX_SIDE, "a side is too long")
        resizing.scales[Z], resizing.scales[Y], resizing.scales[X] = scales
        for axis in range(3):
            resizing.outputs[axis] = resizing.target.sides[axis]
        resizing.is_single, resizing.aligns_corners = itemsize == 4, aligns_corners
        resizing.fuses_sums, resizing.fuses_positions = fuses_sums, fuses_positions

        resizing.channels = self.targets.shape[1] if self.targets.strides[1] == itemsize else 1
        resizing.channel_stride = self.sources.strides[1]
        require(target.is_writable and resizing.target.strides[X] in (0, resizing.channels * itemsize)
                and (resizing.target.strides[X] or resizing.outputs[X] == 1), "the output's rows have gaps")
        resizing.target.sides[X] *= resizing.channels
        resizing.target.strides[X] = itemsize
        self.units = self.targets.size // voxel_count(&resizing.target) * brick_count(&resizing.target, RESIZED_BRICK)
        self.owners, self.nanoseconds = (source, target), 0.7 * self.targets.size

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Scratch memory = Scratch(sizeof(Layers))
        cdef Layers* layers = <Layers*>memory.data
        cdef const Resizing* resizing = &self.resizing
        cdef Py_ssize_t unit, first_channel, y, placed = -1
        cdef const char* voxels
        cdef char* output
        cdef Brick brick
        with nogil:
            for unit in range(start, stop):
                first_channel = find_brick(&resizing.target, RESIZED_BRICK, unit, &brick) * resizing.channels
                voxels = self.sources.data + leading_offset(&self.sources, 3, first_channel)
                output = self.targets.data + leading_offset(&self.targets, 3, first_channel)
                if placed != brick.start[X]:
                    place_elements(resizing, &brick, layers)
                    placed = brick.start[X]
                for y in range(brick.start[Y], brick.stop[Y]):
                    layers.row_steps[y - brick.start[Y]] = step_for(resizing, Y, y)
                if resizing.is_single:
                    resize_brick(resizing, voxels, output, &brick, layers, <const vf*>NULL)
                else:
                    resize_brick(resizing, voxels, output, &brick, layers, <const vd*>NULL)
        return 0

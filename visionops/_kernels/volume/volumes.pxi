# A volume in memory, and the bricks into which a job cuts its output. Axes are numbered x, y, z, as points are.

cdef enum:
    X, Y, Z

cdef struct Volume:
    Py_ssize_t[3] sides
    Py_ssize_t[3] strides  # in bytes

cdef struct Brick:
    Py_ssize_t[3] start, stop


cdef int describe_volume(const Array* array, int x_axis, Volume* volume) except -1:
    """Describe the three axes of an array that end with `x_axis`."""
    cdef int axis
    require(2 <= x_axis < array.ndim and array.size > 0, "a volume has too few dimensions, or is empty")
    for axis in range(3):
        volume.sides[axis] = array.shape[x_axis - axis]
        # The stride of an axis of length 1 is arbitrary.
        volume.strides[axis] = array.strides[x_axis - axis] if volume.sides[axis] > 1 else 0
    return 0


cdef inline Py_ssize_t voxel_count(const Volume* volume) noexcept nogil:
    return volume.sides[X] * volume.sides[Y] * volume.sides[Z]


cdef inline Py_ssize_t longest_side(const Volume* volume) noexcept nogil:
    return max(volume.sides[X], volume.sides[Y], volume.sides[Z])


cdef inline Py_ssize_t shortest_side(const Volume* volume) noexcept nogil:
    return min(volume.sides[X], volume.sides[Y], volume.sides[Z])


cdef inline Py_ssize_t voxel_offset(const Volume* volume, Py_ssize_t x, Py_ssize_t y, Py_ssize_t z) noexcept nogil:
    return x * volume.strides[X] + y * volume.strides[Y] + z * volume.strides[Z]


cdef Py_ssize_t brick_count(const Volume* volume, const Py_ssize_t* brick_sides) noexcept nogil:
    cdef Py_ssize_t count = 1
    cdef int axis
    for axis in range(3):
        count *= divide_up(volume.sides[axis], brick_sides[axis])
    return count


cdef Py_ssize_t find_brick(
    const Volume* volume, const Py_ssize_t* brick_sides, Py_ssize_t unit, Brick* brick
) noexcept nogil:
    """Find a unit's brick, and return the number of the volume that it is in."""
    cdef Py_ssize_t bricks
    cdef int axis
    for axis in range(3):
        bricks = divide_up(volume.sides[axis], brick_sides[axis])
        brick.start[axis] = unit % bricks * brick_sides[axis]
        brick.stop[axis] = min(brick.start[axis] + brick_sides[axis], volume.sides[axis])
        unit //= bricks
    return unit

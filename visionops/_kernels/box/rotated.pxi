# Rotated boxes, and the area that two of them share. All of it is in doubles, which slivers need.
#
# In the axes of one box, that box is |x| <= a, |y| <= b. Clamping the other's outline to it gives an outline of the
# intersection, with spurs along the sides that enclose nothing. So the area is the sum, over four edges, of the
# integral of clamp(x) d clamp(y). That needs no list of vertices and no branch, and it changes smoothly with the
# boxes, so shared edges are no special case.

cdef enum:  # the fields of a Rotated, after the five that it shares with an upright box
    CENTRE_X = 5
    CENTRE_Y
    COSINE
    SINE
    HALF_WIDTH
    HALF_HEIGHT
    ROTATED_FIELDS

cdef struct Rotated:
    double[ROTATED_FIELDS] field  # the first four are a hull, which is a little too large

cdef struct Pairs:  # that wait until they fill a vector
    int count
    const Rotated* first[8]
    const Rotated* second[8]
    Py_ssize_t[8] tag

cdef double LARGEST_ROTATED_VALUE = 1e100


cdef inline void find_direction(double degrees, double* cosine, double* sine) noexcept nogil:
    """Exact at every quarter turn."""
    degrees = fmod(degrees, 360)
    cdef int quarters = <int>floor(degrees / 90 + 0.5), _
    cdef double rest = (degrees - 90 * quarters) * (M_PI / 180)
    cosine[0], sine[0] = cos(rest), sin(rest)
    for _ in range(quarters & 3):
        cosine[0], sine[0] = -sine[0], cosine[0]


cdef void read_rotated(const double* row, BoxFormat format, double* box) noexcept nogil:
    """Four corners that are no rectangle give the one with their centre, their area and their first direction."""
    cdef double x = row[0], y = row[1], width = row[2], height = row[3], cosine = 1, sine = 0, run, rise
    if format == XYXYXYXY:
        x, y = (row[0] + row[2] + row[4] + row[6]) / 4, (row[1] + row[3] + row[5] + row[7]) / 4
        run, rise = (row[2] - row[0] + (row[4] - row[6])) / 2, (row[1] - row[3] + (row[7] - row[5])) / 2
        width = hypot(run, rise)
        if width > 0:
            cosine, sine = run / width, rise / width
        height = fabs((row[6] - row[0] + (row[4] - row[2])) * sine + (row[7] - row[1] + (row[5] - row[3])) * cosine) / 2
    else:
        find_direction(row[4], &cosine, &sine)
    if format == XYWHR:
        x, y = x + (width * cosine + height * sine) / 2, y + (height * cosine - width * sine) / 2
    width, height = max(width, 0.0), max(height, 0.0)
    box[CENTRE_X], box[CENTRE_Y], box[COSINE], box[SINE] = x, y, cosine, sine
    box[HALF_WIDTH], box[HALF_HEIGHT], box[<int>AREA] = width / 2, height / 2, width * height
    cdef double slack = (fabs(x) + fabs(y) + width + height) * 1e-15
    run = (width * fabs(cosine) + height * fabs(sine)) / 2 + slack
    rise = (width * fabs(sine) + height * fabs(cosine)) / 2 + slack
    box[<int>LEFT], box[<int>TOP], box[<int>RIGHT], box[<int>BOTTOM] = x - run, y - rise, x + run, y + rise


def prepare_rotated(View boxes not None, BoxFormat format, name):
    """From packed float64 [..., 5] or [..., 8], the View that the other functions for rotated boxes take."""
    cdef Py_ssize_t columns = 8 if format == XYXYXYXY else 5, count = boxes.array.size // columns, i
    cdef const double* rows = <const double*>packed_data(boxes, count * columns * 8)
    cdef View result = allocate((*boxes.shape[:boxes.array.ndim - 1], <int>ROTATED_FIELDS), FLOAT64, False)
    require(format >= CXCYWHR and result.array.size == count * <int>ROTATED_FIELDS, "these boxes are not rotated")
    for i in range(count * columns):
        if not fabs(rows[i]) <= LARGEST_ROTATED_VALUE:
            raise ValueError(f"{name} must be finite and within 1e100, but box {i // columns} holds {rows[i]}")
    with nogil:
        for i in range(count):
            read_rotated(rows + i * columns, format, (<Rotated*>result.array.data)[i].field)
    return result


cdef inline void splat_rotated(const Rotated* box, int count, vd* fields) noexcept nogil:
    cdef int k
    for k in range(count):
        fields[k] = vd_splat(box.field[k])


cdef inline void rotated_columns(const Rotated* boxes, Py_ssize_t count, int fields, vd* columns) noexcept nogil:
    """That many fields for each 8 boxes. Spare lanes repeat the last box."""
    cdef Py_ssize_t i, k
    for i in range(divide_up(count, LANES) * LANES):
        for k in range(fields):
            (<double*>&columns[(i >> 3) * fields + k])[i & 7] = boxes[min(i, count - 1)].field[k]


cdef inline vd negated(vd a) noexcept nogil:
    return vd_sub(vd_splat(0), a)


cdef inline vd magnitude(vd a) noexcept nogil:
    return vd_max(a, negated(a))


cdef inline vd clamped(vd a, vd limit) noexcept nogil:
    return vd_min(vd_max(a, negated(limit)), limit)


cdef inline vd along(const vd* box, vd x, vd y) noexcept nogil:
    return vd_sub(vd_mul(x, box[COSINE]), vd_mul(y, box[SINE]))


cdef inline vd athwart(const vd* box, vd x, vd y) noexcept nogil:
    return vd_add(vd_mul(x, box[SINE]), vd_mul(y, box[COSINE]))


cdef inline vd gap_from(const vd* box, const vd* other) noexcept nogil:
    """How far the other lies beyond a side of the box. Two boxes are disjoint if either's is positive."""
    cdef vd x = vd_sub(other[CENTRE_X], box[CENTRE_X]), y = vd_sub(other[CENTRE_Y], box[CENTRE_Y])
    cdef vd c = magnitude(along(box, other[COSINE], negated(other[SINE])))
    cdef vd s = magnitude(athwart(box, other[COSINE], negated(other[SINE])))
    cdef vd width = vd_add(box[HALF_WIDTH], vd_add(vd_mul(other[HALF_WIDTH], c), vd_mul(other[HALF_HEIGHT], s)))
    cdef vd height = vd_add(box[HALF_HEIGHT], vd_add(vd_mul(other[HALF_WIDTH], s), vd_mul(other[HALF_HEIGHT], c)))
    return vd_max(vd_sub(magnitude(along(box, x, y)), width), vd_sub(magnitude(athwart(box, x, y)), height))


cdef inline vd edge_integral(vd x0, vd y0, vd x1, vd y1, vd a, vd b) noexcept nogil:
    cdef vd zero = vd_splat(0), one = vd_splat(1), start = clamped(y0, b), end = clamped(y1, b), run = vd_sub(x1, x0)
    cdef vd rise = vd_sub(y1, y0)
    rise = vd_if_greater(magnitude(rise), zero, rise, one)
    x1 = vd_add(x0, vd_mul(run, vd_min(vd_max(vd_div(vd_sub(end, y0), rise), zero), one)))
    x0 = vd_add(x0, vd_mul(run, vd_min(vd_max(vd_div(vd_sub(start, y0), rise), zero), one)))
    # The mean of clamp(x) is a weighted one of three stretches, so rounding cannot take it out of range.
    cdef vd low = vd_min(x0, x1), high = vd_max(x0, x1), left = clamped(low, a), right = clamped(high, a)
    cdef vd before = vd_sub(vd_min(high, negated(a)), vd_min(low, negated(a)))
    cdef vd within = vd_sub(right, left), after = vd_sub(vd_max(high, a), vd_max(low, a))
    cdef vd length = vd_add(vd_add(before, within), after)
    cdef vd moment = vd_add(vd_mul(within, vd_mul(vd_add(left, right), vd_splat(0.5))),
                            vd_mul(a, vd_sub(after, before)))
    return vd_mul(vd_if_greater(length, zero, vd_div(moment, length), left), vd_sub(end, start))


cdef vd shared_area(const vd* box, const vd* other) noexcept nogil:
    cdef vd dx = vd_sub(other[CENTRE_X], box[CENTRE_X]), dy = vd_sub(other[CENTRE_Y], box[CENTRE_Y])
    cdef vd c = along(box, other[COSINE], negated(other[SINE])), s = athwart(box, other[COSINE], negated(other[SINE]))
    cdef vd centre_x = along(box, dx, dy), centre_y = athwart(box, dx, dy), zero = vd_splat(0), total = zero, u, v
    cdef vd[4] x, y
    cdef int k
    for k in range(4):
        u = other[HALF_WIDTH] if k == 1 or k == 2 else negated(other[HALF_WIDTH])
        v = other[HALF_HEIGHT] if k >= 2 else negated(other[HALF_HEIGHT])
        x[k] = vd_add(centre_x, vd_sub(vd_mul(u, c), vd_mul(v, s)))
        y[k] = vd_add(centre_y, vd_add(vd_mul(u, s), vd_mul(v, c)))
    for k in range(4):
        total = vd_add(total, edge_integral(x[k], y[k], x[k + 1 & 3], y[k + 1 & 3], box[HALF_WIDTH], box[HALF_HEIGHT]))
    total = vd_min(vd_max(total, zero), box[<int>AREA])
    return vd_if_greater(zero, vd_max(gap_from(box, other), gap_from(other, box)), total, zero)


cdef inline bint comes_first(const Rotated* a, const Rotated* b) noexcept nogil:
    """The smaller box lends its axes. Any rule would do for a tie, and makes the result exactly symmetric."""
    if a.field[<int>AREA] == b.field[<int>AREA]:
        return memcmp(a, b, sizeof(Rotated)) < 0
    return a.field[<int>AREA] < b.field[<int>AREA]


cdef inline bint add_pair(Pairs* pairs, const Rotated* first, const Rotated* second, Py_ssize_t tag) noexcept nogil:
    """Returns whether they are full."""
    pairs.first[pairs.count], pairs.second[pairs.count], pairs.tag[pairs.count] = first, second, tag
    pairs.count += 1
    return pairs.count == LANES


cdef int measure_pairs(Pairs* pairs, Measure measure, double* overlaps) noexcept nogil:
    """Empties them, and returns how many there were. overlaps has room for 8."""
    cdef vd[ROTATED_FIELDS] small, large
    cdef double[8] first_areas
    cdef const Rotated* both[2]
    cdef int count = pairs.count, lane, k, order
    if count == 0:
        return 0
    for lane in range(LANES):
        both[0], both[1] = pairs.first[min(lane, count - 1)], pairs.second[min(lane, count - 1)]
        first_areas[lane], order = both[0].field[<int>AREA], comes_first(both[1], both[0])
        for k in range(<int>AREA, <int>ROTATED_FIELDS):
            (<double*>&small[k])[lane], (<double*>&large[k])[lane] = both[order].field[k], both[1 - order].field[k]
    cdef vd shared = shared_area(small, large), union = vd_add(large[<int>AREA], vd_sub(small[<int>AREA], shared))
    vd_store(overlaps, ratio(shared, vd_load(first_areas) if measure == IOF else union, False))
    pairs.count = 0
    return count

# Rotated rectangles, and the area that two of them share. All of it is in doubles, which slivers need.
#
# In the axes of one box, that box is |x| <= a, |y| <= b. Clamping the other's outline to it gives an outline of the
# intersection, with spurs along the sides that enclose nothing. So the area is the sum, over four edges, of the
# integral of clamp(x) d clamp(y). That needs no list of vertices and no branch, and it changes smoothly with the
# boxes, so shared edges are no special case.

cdef enum:  # the fields of a rectangle, after the five that it shares with an upright box
    CENTRE_X = 5
    CENTRE_Y
    COSINE
    SINE
    HALF_WIDTH
    HALF_HEIGHT
    RECTANGLE_FIELDS

cdef enum:  # those that a quadrilateral has in their place
    CORNERS_X = 5
    CORNERS_Y = 9
    ROTATED_FIELDS = 13

cdef struct Rotated:  # a rectangle or a quadrilateral
    double[ROTATED_FIELDS] field  # the first four are an upright hull, which may be a little too large


cdef inline void find_direction(double degrees, double* cosine, double* sine) noexcept nogil:
    """Find the cosine and sine of an angle in degrees. They are exact at every quarter turn."""
    degrees = fmod(degrees, 360)
    cdef int quarters = <int>floor(degrees / 90 + 0.5), _
    cdef double rest = (degrees - 90 * quarters) * (M_PI / 180)
    cosine[0], sine[0] = cos(rest), sin(rest)
    for _ in range(quarters & 3):
        cosine[0], sine[0] = -sine[0], cosine[0]


cdef void read_rectangle(const double* row, BoxFormat format, double* box) noexcept nogil:
    """Write the fields of a Rotated, from CXCYWHR or XYWHR."""
    cdef double x = row[0], y = row[1], width = row[2], height = row[3], cosine, sine, run, rise
    find_direction(row[4], &cosine, &sine)
    if format == XYWHR:
        x, y = x + (width * cosine + height * sine) / 2, y + (height * cosine - width * sine) / 2
    width, height = max(width, 0.0), max(height, 0.0)
    box[CENTRE_X], box[CENTRE_Y], box[COSINE], box[SINE] = x, y, cosine, sine
    box[HALF_WIDTH], box[HALF_HEIGHT], box[<int>AREA] = width / 2, height / 2, width * height
    box[<int>RECTANGLE_FIELDS] = box[<int>RECTANGLE_FIELDS + 1] = 0  # unused, but comes_first reads them
    cdef double slack = (fabs(x) + fabs(y) + width + height) * 1e-15
    run = (width * fabs(cosine) + height * fabs(sine)) / 2 + slack
    rise = (width * fabs(sine) + height * fabs(cosine)) / 2 + slack
    box[<int>LEFT], box[<int>TOP], box[<int>RIGHT], box[<int>BOTTOM] = x - run, y - rise, x + run, y + rise


cdef inline void splat_rotated(const Rotated* box, int count, vd* fields) noexcept nogil:
    cdef int k
    for k in range(count):
        fields[k] = vd_splat(box.field[k])


cdef inline void rotated_columns(const Rotated* boxes, Py_ssize_t count, int fields, vd* columns) noexcept nogil:
    """Put rotated boxes in columns: that many fields for each 8 boxes. Spare lanes repeat the last box."""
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
    """Return how far the other lies beyond a side of the box. Two boxes are disjoint if either's is positive."""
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


cdef vd area_shared_by_rectangles(const vd* box, const vd* other) noexcept nogil:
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

# Quadrilaterals, convex or concave, and the area that two of them share. All of it is in doubles.
#
# A polygon is a signed sum of the regions under its edges. So what two of them share is a signed sum, over 16 pairs of
# edges, of the region under both. As for rectangles, that needs no list of vertices and no branch, and shared edges are
# no special case.

cdef double STEEPEST_SLOPE = 1e30  # a steeper edge has no width to speak of, and counts as level
cdef double AREA_ROUNDING = 2.0**-48  # of a shared area, as a part of the width and height that its terms span


cdef inline double cross(const double* row, int a, int b, int c, int d) noexcept nogil:
    """Return the cross product of the step from corner a to corner b with that from corner c to corner d."""
    return ((row[2 * b] - row[2 * a]) * (row[2 * d + 1] - row[2 * c + 1])
            - (row[2 * b + 1] - row[2 * a + 1]) * (row[2 * d] - row[2 * c]))


cdef inline bint is_concave(const double* row) noexcept nogil:
    """Tell whether three corners turn one way and one turns the other."""
    cdef int k, lefts = 0, rights = 0
    cdef double turn
    for k in range(4):
        turn = cross(row, k, (k + 1) % 4, (k + 1) % 4, (k + 2) % 4)
        lefts += turn > 0
        rights += turn < 0
    return lefts + rights == 4 and lefts % 2 == 1


cdef void read_quadrilateral(const double* row, double* box) noexcept nogil:
    """Write the fields of a Rotated, with its corners in the direction that gives a positive area.

    Corners that cross or touch their own outline are put in the order of their hull, which is the one of most area.
    """
    cdef int[4] order = [0, 1, 2, 3]
    cdef double twice_area = cross(row, 0, 2, 1, 3)  # of the diagonals
    cdef int k
    if fabs(cross(row, 0, 1, 2, 3)) > fabs(twice_area) or fabs(cross(row, 0, 3, 1, 2)) > fabs(twice_area):
        if not is_concave(row):
            if fabs(cross(row, 0, 1, 2, 3)) > fabs(cross(row, 0, 3, 1, 2)):
                order[1], order[2] = 2, 1
            else:
                order[2], order[3] = 3, 2
            twice_area = cross(row, 0, order[2], order[1], order[3])
    if twice_area < 0:
        order[1], order[3] = order[3], order[1]
    for k in range(4):
        box[<int>CORNERS_X + k], box[<int>CORNERS_Y + k] = row[2 * order[k]], row[2 * order[k] + 1]
    box[<int>LEFT], box[<int>RIGHT] = min(row[0], row[2], row[4], row[6]), max(row[0], row[2], row[4], row[6])
    box[<int>TOP], box[<int>BOTTOM] = min(row[1], row[3], row[5], row[7]), max(row[1], row[3], row[5], row[7])
    box[<int>AREA] = fabs(twice_area) / 2


cdef struct Outline:
    vd[5] x, y  # the last corner repeats the first
    vd[4] slope


cdef inline void trace_outline(const vd* box, vd origin_x, vd origin_y, Outline* outline) noexcept nogil:
    cdef vd run, rise
    cdef int k
    for k in range(5):
        outline.x[k] = vd_sub(box[<int>CORNERS_X + k % 4], origin_x)
        outline.y[k] = vd_sub(box[<int>CORNERS_Y + k % 4], origin_y)
    for k in range(4):
        run, rise = vd_sub(outline.x[k + 1], outline.x[k]), vd_sub(outline.y[k + 1], outline.y[k])
        outline.slope[k] = vd_if_greater(vd_mul(magnitude(run), vd_splat(STEEPEST_SLOPE)), magnitude(rise),
                                         vd_div(rise, run), vd_splat(0))


cdef inline vd twice_mean_excess(vd start, vd end) noexcept nogil:
    """Return twice the mean of max(d, 0), as d goes from start to end in a straight line.

    With p = max(start, 0) + max(end, 0), that is p where neither is negative, and otherwise p*p / |start - end|.
    """
    cdef vd excess = vd_add(vd_max(start, vd_splat(0)), vd_max(end, vd_splat(0)))
    cdef vd swing = vd_max(vd_max(magnitude(vd_sub(start, end)), excess), vd_splat(DBL_MIN))
    return vd_div(vd_mul(excess, excess), swing)


cdef inline vd twice_area_over_edge(const Outline* first, const Outline* second, int edge) noexcept nogil:
    """Return twice the signed area between one edge of the second outline and the parts of the first whose y is
    greater.
    """
    cdef vd low = vd_min(second.x[edge], second.x[edge + 1]), high = vd_max(second.x[edge], second.x[edge + 1])
    cdef vd total = vd_splat(0), start, end
    cdef vd[4] x, shift, gap
    cdef int k, after
    for k in range(4):  # each corner is shifted along x into the edge's range, where its y is `gap` past the edge's
        x[k] = vd_min(vd_max(first.x[k], low), high)
        shift[k] = vd_sub(x[k], first.x[k])
        gap[k] = vd_sub(first.y[k], vd_add(second.y[edge], vd_mul(vd_sub(x[k], second.x[edge]), second.slope[edge])))
    for k in range(4):  # total += (x[k] - x[k + 1]) * twice_mean_excess(gap + shift * slope, at each end)
        after = (k + 1) % 4
        start = vd_add(gap[k], vd_mul(shift[k], first.slope[k]))
        end = vd_add(gap[after], vd_mul(shift[after], first.slope[k]))
        total = vd_add(total, vd_mul(vd_sub(x[k], x[after]), twice_mean_excess(start, end)))
    return vd_if_greater(second.x[edge + 1], second.x[edge], total, negated(total))


cdef vd area_shared_by_quadrilaterals(const vd* small, const vd* large) noexcept nogil:
    """Compute the area that two quadrilaterals share.

    Within rounding of none of the smaller or of all of it, the result is exactly that.
    """
    cdef vd zero = vd_splat(0), total = zero, width = zero, height = zero, area = small[<int>AREA]
    cdef Outline first, second
    cdef int k
    trace_outline(small, small[<int>CORNERS_X], small[<int>CORNERS_Y], &first)
    trace_outline(large, small[<int>CORNERS_X], small[<int>CORNERS_Y], &second)
    for k in range(4):
        total = vd_add(total, twice_area_over_edge(&first, &second, k))
        width = vd_max(width, magnitude(first.x[k]))
        height = vd_max(height, vd_max(magnitude(first.y[k]), magnitude(second.y[k])))
    cdef vd shared = vd_mul(total, vd_splat(0.5)), rounding = vd_mul(vd_mul(width, height), vd_splat(AREA_ROUNDING))
    return vd_if_greater(shared, rounding, vd_if_greater(vd_sub(area, shared), rounding, shared, area), zero)

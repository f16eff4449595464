# Prepares rotated rectangles and quadrilaterals, and measures them 8 pairs at a time.

cdef struct Pairs:  # that wait until they fill a vector
    bint are_quadrilaterals
    int count
    const Rotated* first[8]
    const Rotated* second[8]
    Py_ssize_t[8] tag

cdef double LARGEST_ROTATED_VALUE = 1e100


def prepare_rotated(View boxes not None, BoxFormat format, name):
    """Turn packed float64 [..., 5] or [..., 8] into the View that the other functions for rotated boxes take."""
    cdef Py_ssize_t columns = 8 if format == XYXYXYXY else 5, count = boxes.array.size // columns, i
    cdef const double* rows = <const double*>packed_data(boxes, count * columns * 8)
    cdef View result = allocate((*boxes.shape[:boxes.array.ndim - 1], <int>ROTATED_FIELDS), FLOAT64, False)
    cdef Rotated* prepared = <Rotated*>result.array.data
    require(format >= CXCYWHR and result.array.size == count * <int>ROTATED_FIELDS, "these boxes are not rotated")
    for i in range(count * columns):
        if not fabs(rows[i]) <= LARGEST_ROTATED_VALUE:
            raise ValueError(f"{name} must be finite and within 1e100, but box {i // columns} holds {rows[i]}")
    with nogil:
        for i in range(count):
            if format == XYXYXYXY:
                read_quadrilateral(rows + i * columns, prepared[i].field)
            else:
                read_rectangle(rows + i * columns, format, prepared[i].field)
    return result


cdef inline bint comes_first(const Rotated* a, const Rotated* b) noexcept nogil:
    """Tell whether one box is the smaller.

    The smaller box lends its axes. Any rule would do for a tie, and makes the result exactly symmetric.
    """
    if a.field[<int>AREA] == b.field[<int>AREA]:
        return memcmp(a, b, sizeof(Rotated)) < 0
    return a.field[<int>AREA] < b.field[<int>AREA]


cdef inline bint add_pair(Pairs* pairs, const Rotated* first, const Rotated* second, Py_ssize_t tag) noexcept nogil:
    """Add a pair to those that wait, and return whether they now fill a vector."""
    pairs.first[pairs.count], pairs.second[pairs.count], pairs.tag[pairs.count] = first, second, tag
    pairs.count += 1
    return pairs.count == LANES


cdef inline void gather_fields(const Rotated** boxes, int stop, vd* fields) noexcept nogil:
    """Put each of 8 boxes in a lane, for the fields from AREA up to `stop`."""
    cdef int lane, k
    cdef const double* box
    for lane in range(LANES):
        box = <const double*>advanced(<const char*>boxes[lane], 0)  # hidden, or GCC transposes with slow shuffles
        for k in range(<int>AREA, stop):
            (<double*>&fields[k])[lane] = box[k]


cdef int measure_pairs(Pairs* pairs, Measure measure, double* overlaps) noexcept nogil:
    """Writes their IOU, IOF or IOS, empties them, and returns how many there were. overlaps has room for 8."""
    cdef vd[ROTATED_FIELDS] small, large
    cdef double[8] first_areas
    cdef const Rotated* both[2]
    cdef const Rotated* smaller_boxes[8]
    cdef const Rotated* larger_boxes[8]
    cdef int count = pairs.count, lane, order
    cdef vd shared, whole
    if count == 0:
        return 0
    for lane in range(LANES):
        both[0], both[1] = pairs.first[min(lane, count - 1)], pairs.second[min(lane, count - 1)]
        first_areas[lane], order = both[0].field[<int>AREA], comes_first(both[1], both[0])
        smaller_boxes[lane], larger_boxes[lane] = both[order], both[1 - order]
    if pairs.are_quadrilaterals:
        gather_fields(smaller_boxes, ROTATED_FIELDS, small)
        gather_fields(larger_boxes, ROTATED_FIELDS, large)
        shared = area_shared_by_quadrilaterals(small, large)
    else:
        gather_fields(smaller_boxes, RECTANGLE_FIELDS, small)
        gather_fields(larger_boxes, RECTANGLE_FIELDS, large)
        shared = area_shared_by_rectangles(small, large)
    if measure == IOF:
        whole = vd_load(first_areas)
    elif measure == IOS:
        whole = small[<int>AREA]
    else:
        whole = vd_add(large[<int>AREA], vd_sub(small[<int>AREA], shared))
    vd_store(overlaps, ratio(shared, whole, False))
    pairs.count = 0
    return count

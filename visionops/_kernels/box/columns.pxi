# Boxes as columns: a vector for each field, with a box in each lane.

cdef enum:  # the columns of a box
    LEFT
    TOP
    RIGHT
    BOTTOM
    AREA
    SLANT  # atan(width / height), for CIOU
    BOX_FIELDS

ctypedef fused vector:
    vf
    vd

cdef struct Metric:
    BoxFormat format
    Measure measure
    double offset
    double area_padding  # added to each side of an area, and not of an intersection
    bint keeps_nan  # 0/0 stays NaN, as in torchvision
    double epsilon  # added to the divisors of DIOU and CIOU
    int itemsize


cdef inline vm exceeds(vector a, vector b) noexcept nogil:
    if vector is vf:
        return vf_greater(a, b)
    else:
        return vd_greater(a, b)


cdef inline vm hulls_meet(const vector* a, const vector* b) noexcept nogil:
    return vm_and(vm_and(exceeds(<vector>a[RIGHT], <vector>b[LEFT]), exceeds(<vector>b[RIGHT], <vector>a[LEFT])),
                  vm_and(exceeds(<vector>a[BOTTOM], <vector>b[TOP]), exceeds(<vector>b[BOTTOM], <vector>a[TOP])))


cdef inline double lane_value(const vector* values, Py_ssize_t lane) noexcept nogil:
    return (<const float*>values)[lane] if vector is vf else (<const double*>values)[lane]


cdef inline int first_lanes(Py_ssize_t count) noexcept nogil:
    return 255 if count >= 8 else (1 << count) - 1


cdef inline int take_lane(int* bits) noexcept nogil:
    """Clear the lowest of 8 bits that is set, and return its number."""
    cdef int lowest = bits[0] & -bits[0]
    bits[0] ^= lowest
    return (lowest & 0xaa != 0) + 2 * (lowest & 0xcc != 0) + 4 * (lowest & 0xf0 != 0)


cdef inline void load_boxes(const char* rows, vector* columns) noexcept nogil:
    cdef int i
    if vector is vf:
        load_columns(rows, 16, columns)
    else:
        for i in range(32):
            (<double*>columns)[i % 4 * LANES + i // 4] = (<const double*>rows)[i]


cdef inline void store_boxes(char* rows, vector* columns) noexcept nogil:
    cdef int i
    if vector is vf:
        store_columns(rows, 16, columns)
    else:
        for i in range(32):
            (<double*>rows)[i] = (<double*>columns)[i % 4 * LANES + i // 4]


cdef inline void read_box(const Metric* metric, pack* fields) noexcept nogil:
    """Turn the first four fields, a box in the metric's format, into corners, and fill in the others."""
    cdef pack left = fields[0], top = fields[1], right = fields[2], bottom = fields[3], width = right, height = bottom
    cdef pack offset = splat(metric.offset, fields), padding = splat(metric.area_padding, fields)
    cdef pack zero = splat(0, fields), half = splat(0.5, fields)
    cdef int lane
    if metric.format == XYXY:
        width, height = plus(minus(right, left), offset), plus(minus(bottom, top), offset)
    elif metric.format == XYWH:
        right, bottom = minus(plus(left, width), offset), minus(plus(top, height), offset)
    else:
        right, bottom = plus(left, times(minus(width, offset), half)), plus(top, times(minus(height, offset), half))
        left, top = minus(left, times(minus(width, offset), half)), minus(top, times(minus(height, offset), half))
    if not metric.keeps_nan:  # an inverted box is empty
        width, height = larger(zero, width), larger(zero, height)
    width, height = plus(width, padding), plus(height, padding)
    width = if_nan(left, left, if_nan(top, top, if_nan(right, right, if_nan(bottom, bottom, width))))  # or max drops it
    fields[LEFT], fields[TOP], fields[RIGHT], fields[BOTTOM] = left, top, right, bottom
    fields[AREA], fields[SLANT] = times(width, height), zero
    if metric.measure == CIOU:
        for lane in range(<int>sizeof(pack) // lane_bytes(fields)):
            if lane_bytes(fields) == 4:
                (<float*>&fields[SLANT])[lane] = <float>atan2((<float*>&width)[lane], (<float*>&height)[lane])
            else:
                (<double*>&fields[SLANT])[lane] = atan2((<double*>&width)[lane], (<double*>&height)[lane])


cdef void read_columns(const char* boxes, Py_ssize_t count, const Metric* metric, vector* columns) noexcept nogil:
    """Read boxes into columns: BOX_FIELDS vectors for each 8 boxes. Spare lanes repeat the last box."""
    cdef Py_ssize_t first, lane, box_bytes = 4 * lane_bytes(columns)
    cdef double[32] spare
    cdef const char* rows
    for first in range(0, count, 8):
        rows = boxes + first * box_bytes
        if first + LANES > count:
            rows = <char*>spare
            for lane in range(LANES):
                memcpy(<char*>spare + lane * box_bytes, boxes + min(first + lane, count - 1) * box_bytes, box_bytes)
        load_boxes(rows, columns)
        read_box(metric, columns)
        columns += <int>BOX_FIELDS


cdef inline void splat_box(const char* box, const Metric* metric, vector* fields) noexcept nogil:
    cdef float[BOX_FIELDS] single
    cdef double[BOX_FIELDS] wide
    cdef int k
    if vector is vf:
        memcpy(single, box, 16)
        read_box(metric, <float*>single)
    else:
        memcpy(wide, box, 32)
        read_box(metric, <double*>wide)
    for k in range(<int>BOX_FIELDS):
        fields[k] = splat(single[k] if vector is vf else wide[k], fields)

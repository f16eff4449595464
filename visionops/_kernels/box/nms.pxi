# Greedy NMS. Survivors are packed in columns, so each candidate is one straight vector scan that stops early.

cdef enum:
    PAIRS_BETWEEN_SIGNAL_CHECKS = 1 << 25


cdef inline bint is_suppressed(vector* box, vector* kept, Py_ssize_t vectors, vector threshold) noexcept nogil:
    cdef vector zero = splat(0, box), shared, iou
    cdef vector* other
    cdef Py_ssize_t v
    for v in range(vectors):
        other = kept + v * BOX_FIELDS
        # As in torchvision, and unlike in overlap(), a side that is NaN counts as 0.
        shared = times(larger(minus(smaller(box[RIGHT], other[RIGHT]), larger(box[LEFT], other[LEFT])), zero),
                       larger(minus(smaller(box[BOTTOM], other[BOTTOM]), larger(box[TOP], other[TOP])), zero))
        iou = over(shared, minus(plus(other[AREA], box[AREA]), shared))
        if vector is vf:
            if vm_bits(vf_greater(iou, threshold)):
                return True
        elif vm_bits(vd_greater(iou, threshold)):
            return True
    return False


cdef inline double class_number(const Array* classes, Py_ssize_t index) noexcept nogil:
    cdef Real value
    if classes.number != IEEE_FLOAT:
        if classes.number == SIGNED_INTEGER:
            return <int64_t>(key_of(classes, index) - (<uint64_t>1 << 8 * classes.itemsize - 1))
        return key_of(classes, index)
    copy_element(<char*>&value, classes.data + index * classes.strides[0], classes.itemsize)
    return value.single if classes.itemsize == 4 else value.wide


cdef bint shift_by_class(const real* boxes, const Array* classes, real* shifted) noexcept nogil:
    """As torchvision does to part the classes, with its rounding. Returns False if that would lose whole pixels."""
    cdef double limit = 2.0**24 if real is float else 2.0**53
    cdef real largest = -INFINITY, shift
    cdef Py_ssize_t i, k
    for i in range(4 * classes.size):
        if not fabs(boxes[i]) < limit:
            return False
        largest = max(largest, boxes[i])
    for i in range(classes.size):
        if not fabs(class_number(classes, i) * (largest + 1.0)) < limit:
            return False
        shift = <real>class_number(classes, i) * (largest + <real>1)
        for k in range(4):
            shifted[4 * i + k] = boxes[4 * i + k] + shift
    return True


cdef int suppress(
    const char* boxes, const Ranked* by_score, const Ranked* visits, Py_ssize_t count, double threshold,
    Py_ssize_t limit, char* survives, vector* kept,
) except -1 nogil:
    """visits are places in by_score, with their classes as keys. Up to `limit` of each class survive."""
    cdef Metric metric = Metric(XYXY, IOU, 0, 0, True, lane_bytes(kept))
    cdef vector[BOX_FIELDS] box
    cdef Py_ssize_t i, k, in_class = 0, pairs = 0
    cdef vector* slot
    for i in range(count):
        if i and visits[i].key != visits[i - 1].key:
            in_class = 0
        if in_class == limit:
            continue
        pairs += in_class
        if pairs > PAIRS_BETWEEN_SIGNAL_CHECKS:
            pairs = 0
            with gil:
                PyErr_CheckSignals()
        splat_box(boxes + by_score[visits[i].index].index * 4 * metric.itemsize, &metric, <vector*>box)
        if is_suppressed(<vector*>box, kept, divide_up(in_class, LANES), splat(threshold, kept)):
            continue
        slot = kept + (in_class >> 3) * BOX_FIELDS
        for k in range(<int>BOX_FIELDS):
            if in_class & 7 == 0:  # spare lanes repeat this box, so they change nothing
                slot[k] = box[k]
            else:
                memcpy(<char*>&slot[k] + (in_class & 7) * lane_bytes(kept), &box[k], lane_bytes(kept))
        survives[visits[i].index] = True
        in_class += 1
    return 0


def nms(
    View boxes not None, View scores not None, View classes, double threshold, Py_ssize_t limit,
    bint shifts, bint tensor,
):
    """A View of the int64 indices of the best `limit` survivors. A box goes if an IoU is above the threshold.

    boxes is packed [N, 4]. scores and classes (or None) are [N], of integers, float32 or float64.
    """
    cdef Py_ssize_t i, count = scores.array.size, total = 0
    cdef int itemsize = boxes.array.itemsize
    cdef const char* corners = packed_data(boxes, count * 4 * itemsize)
    cdef const Array* labels = NULL if classes is None else &classes.array
    require(itemsize in (4, 8) and limit >= 0 and scores.array.ndim == 1 and scores.array.itemsize <= 8, "wrong sizes")
    require(labels == NULL or (labels.ndim == 1 and labels.size == count and labels.itemsize <= 8), "wrong classes")
    cdef Scratch kept = Scratch(divide_up(min(count, limit), LANES) * LANES * BOX_FIELDS * itemsize)
    cdef Scratch memory = Scratch(count * (2 * sizeof(Ranked) + 4 * itemsize + 1))
    cdef Ranked* by_score = <Ranked*>memory.data
    cdef Ranked* visits = by_score + count
    cdef Ranked* spare = visits + count  # later, the shifted boxes
    cdef char* survives = <char*>spare + count * 4 * itemsize

    # The threshold is a double. A float32 is above it just when it is above the largest float32 not above it.
    cdef float single = <float>threshold
    if single > threshold:
        single = nextafterf(single, -INFINITY)
    with nogil:
        for i in range(count):
            by_score[i] = Ranked(UINT64_MAX - key_of(&scores.array, i), i)
        sort_by_key(by_score, spare, count)
        for i in range(count):
            visits[i] = Ranked(0 if labels == NULL else key_of(labels, by_score[i].index), i)
        sort_by_key(visits, spare, count)
        if shifts and labels != NULL and (
            shift_by_class(<const float*>corners, labels, <float*>spare) if itemsize == 4
            else shift_by_class(<const double*>corners, labels, <double*>spare)
        ):
            corners = <char*>spare
        memset(survives, False, count)
        if itemsize == 4:
            suppress(corners, by_score, visits, count, single, limit, survives, <vf*>kept.data)
        else:
            suppress(corners, by_score, visits, count, threshold, limit, survives, <vd*>kept.data)
        for i in range(count):
            by_score[total] = by_score[i]
            total += survives[i]
    cdef View keep = allocate((min(total, limit),), INT64, tensor)
    for i in range(keep.array.size):
        (<int64_t*>keep.array.data)[i] = by_score[i].index
    return keep

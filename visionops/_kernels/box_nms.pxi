# Greedy NMS. Survivors are packed in columns, so each candidate is one straight vector scan that stops early.

cdef enum:
    PAIRS_BETWEEN_SIGNAL_CHECKS = 1 << 25


cdef inline bint is_suppressed(vector* box, vector* kept, Py_ssize_t vectors, vector threshold) noexcept nogil:
    cdef vector zero = splat(0, box), shared, iou
    cdef vector* other
    cdef Py_ssize_t v
    cdef int lane
    for v in range(vectors):
        other = kept + v * BOX_FIELDS
        # As in torchvision, and unlike in overlap(), a side that is NaN counts as 0.
        shared = times(larger(minus(smaller(box[RIGHT], other[RIGHT]), larger(box[LEFT], other[LEFT])), zero),
                       larger(minus(smaller(box[BOTTOM], other[BOTTOM]), larger(box[TOP], other[TOP])), zero))
        iou = over(shared, minus(plus(other[AREA], box[AREA]), shared))
        if vector is vf:
            if vi_mask_bits(vf_greater(iou, threshold)):
                return True
        else:
            for lane in range(LANES):
                if (<double*>&iou)[lane] > (<double*>&threshold)[lane]:
                    return True
    return False


cdef Py_ssize_t suppress(
    const char* boxes, const int64_t* order, const int64_t* classes, Py_ssize_t count, double threshold,
    Py_ssize_t limit, int64_t* keep, vector* kept,
) except -1 nogil:
    cdef Metric metric = Metric(XYXY, IOU, 0, 0, True, lane_bytes(kept))
    cdef vector[BOX_FIELDS] box
    cdef Py_ssize_t i, k, total = 0, in_class = 0, pairs = 0
    cdef vector* slot
    for i in range(count):
        if classes != NULL and i and classes[order[i]] != classes[order[i - 1]]:
            in_class = 0
        if in_class == limit:
            if classes == NULL:
                break
            continue
        pairs += in_class
        if pairs > PAIRS_BETWEEN_SIGNAL_CHECKS:
            pairs = 0
            with gil:
                PyErr_CheckSignals()
        splat_box(boxes + order[i] * 4 * metric.itemsize, &metric, <vector*>box)
        if is_suppressed(<vector*>box, kept, divide_up(in_class, LANES), splat(threshold, kept)):
            continue
        slot = kept + (in_class >> 3) * BOX_FIELDS
        for k in range(<int>BOX_FIELDS):
            if in_class & 7 == 0:  # spare lanes repeat this box, so they change nothing
                slot[k] = box[k]
            else:
                memcpy(<char*>&slot[k] + (in_class & 7) * lane_bytes(kept), &box[k], lane_bytes(kept))
        keep[total] = order[i]
        total += 1
        in_class += 1
    return total


def nms(boxes, int itemsize, order, classes, double threshold, Py_ssize_t limit, keep):
    """Write the survivors' indices to keep, up to `limit` of each class, and return how many there are.

    boxes is contiguous [N, 4]. order, keep and classes (or None) are int64 [N]; order visits each class in one run.
    """
    cdef Py_ssize_t i, count = len(order)
    cdef const char* corners = packed_data(boxes, count * 4 * itemsize)
    cdef const int64_t* ranking = <const int64_t*>packed_data(order, count * 8)
    cdef const int64_t* labels = <const int64_t*>packed_data(classes, count * 8)
    cdef int64_t* survivors = <int64_t*>packed_data(keep, count * 8, True)
    require(itemsize in (4, 8) and limit >= 0, "wrong sizes")
    for i in range(count):
        require(0 <= ranking[i] < count, "the order is out of bounds")
    cdef Scratch kept = Scratch(divide_up(min(count, limit), LANES) * LANES * BOX_FIELDS * itemsize)

    # The threshold is a double. A float32 is above it just when it is above the largest float32 not above it.
    cdef float single = <float>threshold
    if single > threshold:
        single = nextafterf(single, -INFINITY)
    with nogil:
        if itemsize == 4:
            count = suppress(corners, ranking, labels, count, single, limit, survivors, <vf*>kept.data)
        else:
            count = suppress(corners, ranking, labels, count, threshold, limit, survivors, <vd*>kept.data)
    return count

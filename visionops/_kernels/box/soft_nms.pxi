# Soft-NMS. Scores only fall, so the boxes wait in a heap under the score that they last had. The one on top catches up
# with the boxes kept since, and is kept if it is still on top.

cdef enum:
    COST_OF_DECAY = 8  # of one score, in vectors scanned

cdef struct Waiting:
    double score
    Py_ssize_t index, met  # how many kept boxes its score accounts for


cdef inline bint ranks_above(const Waiting* a, const Waiting* b) noexcept nogil:
    return a.score > b.score or (a.score == b.score and a.index < b.index)


cdef void sink(Waiting* heap, Py_ssize_t size, Py_ssize_t place) noexcept nogil:
    cdef Py_ssize_t child
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and ranks_above(heap + child + 1, heap + child)
        if not ranks_above(heap + child, heap + place):
            break
        heap[place], heap[child] = heap[child], heap[place]
        place = child


cdef inline double decayed(double score, double iou, double threshold, double sigma) noexcept nogil:
    """Lower a score by an overlap. A sigma of 0 asks for the linear decay."""
    if not iou > threshold:
        return score
    return score * (exp(-iou * iou / sigma) if sigma > 0 else max(1 - iou, 0.0))


cdef double decayed_by_pairs(Search* search, double score, double sigma) noexcept nogil:
    cdef double[8] overlaps
    cdef int lane
    if search.pairs.count:
        search.scanned += COST_OF_PAIRS
    for lane in range(measure_pairs(&search.pairs, IOU, overlaps)):
        score = decayed(score, overlaps[lane], search.threshold, sigma)
    return score


cdef void catch_up(
    Search* search, Waiting* top, vd* box, vd* kept, Py_ssize_t count, double sigma, double least
) noexcept nogil:
    cdef Py_ssize_t v
    cdef vd iou
    cdef int near
    search.scanned += 8 + (count - top.met) // LANES
    for v in range(top.met // LANES, divide_up(count, LANES)):
        near = first_lanes(count - v * LANES) & ~first_lanes(max(top.met - v * LANES, 0))
        if search.is_rotated:
            near &= may_exceed(box, kept + v * BOX_FIELDS, IOU, search.threshold)
            while near:
                if queue_pair(search, box, kept + v * BOX_FIELDS, take_lane(&near)):
                    top.score = decayed_by_pairs(search, top.score, sigma)
        elif vm_bits(hulls_meet(box, kept + v * BOX_FIELDS)):
            iou = upright_iou(box, kept + v * BOX_FIELDS)
            near &= vm_bits(vd_greater(iou, vd_splat(search.threshold)))
            while near:
                search.scanned += COST_OF_DECAY
                top.score = decayed(top.score, lane_value(&iou, take_lane(&near)), search.threshold, sigma)
        if top.score < least:
            break
    top.score, top.met = decayed_by_pairs(search, top.score, sigma), count


def soft_nms(
    View boxes not None, View scores not None, BoxFormat format, double threshold, double sigma, double least,
    bint tensor,
):
    """Return views of the indices that are kept, in order, and of their scores. Everything is packed float64."""
    cdef Py_ssize_t count = scores.array.size, size = 0, total = 0, i, index
    cdef Search search = start_search(boxes, format, IOU, count, threshold)
    cdef const double* given = <const double*>packed_data(scores, count * 8)
    require(boxes.array.itemsize == 8, "wrong boxes")
    cdef Scratch kept = Scratch(divide_up(count, LANES) * BOX_FIELDS * sizeof(vd))
    cdef Scratch memory = Scratch(count * sizeof(Waiting))
    cdef Waiting* heap = <Waiting*>memory.data  # those that are kept gather at its far end, backwards
    cdef vd[BOX_FIELDS] box
    cdef Waiting best
    with nogil:
        for i in range(count):
            heap[size] = Waiting(given[i], i, 0)
            size += heap[size].score >= least
        for i in range(size // 2, -1, -1):
            sink(heap, size, i)
        while size:
            heed_signals(&search)
            index = heap[0].index
            load_candidate(&search, index, <vd*>box)
            catch_up(&search, heap, box, <vd*>kept.data, total, sigma, least)
            if heap[0].score >= least:
                sink(heap, size, 0)
                if heap[0].index != index:
                    continue
                append_box(<vd*>kept.data, total, <vd*>box)
                size, total = size - 1, total + 1
                best = heap[0]
                heap[0] = heap[size]
                heap[count - total] = best
            else:
                size -= 1
                heap[0] = heap[size]
            sink(heap, size, 0)
    cdef View indices = allocate((total,), INT64, tensor), final = allocate((total,), FLOAT64, tensor)
    for i in range(total):
        (<int64_t*>indices.array.data)[i] = heap[count - 1 - i].index
        (<double*>final.array.data)[i] = heap[count - 1 - i].score
    return indices, final

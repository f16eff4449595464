# Greedy NMS. Survivors are packed in columns, so a candidate meets them in straight vector scans that stop early.
#
# The first ones go into a list, which every candidate scans. Once the latest are spread out, and many more are to come,
# the rest go into a tree. In place of its slant, an upright box has its rank by score. A rotated box is there as its
# hull, and has its index in that place.

cdef enum:
    VECTORS_BETWEEN_SIGNAL_CHECKS = 1 << 22
    COST_OF_PAIRS = 100  # measuring 8 rotated pairs, in vectors scanned
    SAMPLED_SURVIVORS = 128  # after each run of this many, the list may give way to a tree
    FEWEST_FOR_A_TREE = 1500

cdef struct Search:
    const char* boxes
    bint is_rotated
    Measure measure  # IOU or IOS
    double threshold
    int64_t* owners  # for each box, the index of the first survivor that suppresses it, or its own; or NULL
    Py_ssize_t suppressor  # with owners, the best rank yet found of one that suppresses the candidate
    Py_ssize_t scanned  # vectors, or work that takes as long, since signals were last checked
    Pairs pairs
    Tree tree


cdef inline void load_candidate(const Search* search, Py_ssize_t index, vector* box) noexcept nogil:
    cdef Metric metric = Metric(XYXY, IOU, 0, 0, True, 0, lane_bytes(box))
    if vector is vd:
        if search.is_rotated:
            splat_rotated(<const Rotated*>search.boxes + index, SLANT, box)
            box[SLANT] = vd_splat(<double>index)
            return
    splat_box(search.boxes + index * 4 * metric.itemsize, &metric, box)


cdef inline vector hull_intersection(vector* box, vector* other) noexcept nogil:
    """Compute the area that two hulls share.

    As in torchvision, and unlike in overlap(), a side that is NaN counts as 0.
    """
    cdef vector zero = splat(0, box)
    return times(larger(minus(smaller(box[RIGHT], other[RIGHT]), larger(box[LEFT], other[LEFT])), zero),
                 larger(minus(smaller(box[BOTTOM], other[BOTTOM]), larger(box[TOP], other[TOP])), zero))


cdef inline vector upright_iou(vector* box, vector* other) noexcept nogil:
    cdef vector shared = hull_intersection(box, other)
    return over(shared, minus(plus(other[AREA], box[AREA]), shared))


cdef inline vector upright_ios(vector* box, vector* other) noexcept nogil:
    """Compute the intersection over the smaller area. A NaN in either area gives NaN, which suppresses nothing."""
    return over(hull_intersection(box, other), if_nan(box[AREA], box[AREA], smaller(box[AREA], other[AREA])))


cdef inline int may_exceed(vd* box, vd* other, Measure measure, double threshold) noexcept nogil:
    """Return the lanes of rotated boxes whose overlap could be above the threshold."""
    cdef vd whole = vd_min(box[AREA], other[AREA]), most = vd_min(hull_intersection(box, other), whole)
    if measure == IOU:
        whole = vd_sub(vd_add(box[AREA], other[AREA]), most)
    return vm_bits(vd_greater(most, vd_mul(whole, vd_splat(threshold * (1 - 1e-9)))))


cdef inline bint queue_pair(Search* search, vd* box, vd* other, int lane) noexcept nogil:
    cdef const Rotated* boxes = <const Rotated*>search.boxes
    return add_pair(&search.pairs, boxes + <Py_ssize_t>lane_value(box + <int>SLANT, 0),
                    boxes + <Py_ssize_t>lane_value(other + <int>SLANT, lane), 0)


cdef bint any_pair_exceeds(Search* search) noexcept nogil:
    cdef double[8] overlaps
    cdef int lane
    search.scanned += COST_OF_PAIRS
    for lane in range(measure_pairs(&search.pairs, search.measure, overlaps)):
        if overlaps[lane] > search.threshold:
            return True
    return False


cdef inline bint scan_survivors(
    Search* search, vector* box, vector* kept, Py_ssize_t count, Measure measure
) noexcept nogil:
    """Tell whether any of them suppresses the box. Up to 7 rotated pairs may be left waiting."""
    cdef vector threshold = splat(search.threshold, box)
    cdef Py_ssize_t v, rank, vectors = divide_up(count, LANES)
    cdef vector* others
    cdef int near
    search.scanned += vectors + 1
    if vector is vd:
        if search.is_rotated:
            for v in range(vectors):
                others = kept + v * BOX_FIELDS
                near = may_exceed(box, others, measure, search.threshold) & first_lanes(count - v * LANES)
                while near:
                    if queue_pair(search, box, others, take_lane(&near)) and any_pair_exceeds(search):
                        return True
            return False
    for v in range(vectors):
        others = kept + v * BOX_FIELDS
        near = vm_bits(exceeds(upright_iou(box, others) if measure == IOU else upright_ios(box, others), threshold))
        if near:
            if search.owners != NULL:
                rank = load_word(<char*>&others[SLANT] + take_lane(&near) * lane_bytes(box))
                search.suppressor = min(search.suppressor, rank)
            return True
    return False


cdef inline bint is_suppressed_by(Search* search, vector* box, vector* kept, Py_ssize_t count) noexcept nogil:
    """Tell whether any of some survivors suppresses a box. Each measure gets a loop of its own."""
    if search.measure == IOU:
        return scan_survivors(search, box, kept, count, IOU)
    return scan_survivors(search, box, kept, count, IOS)


cdef bint is_suppressed_under(Search* search, vector* box, int level, Py_ssize_t node) noexcept nogil:
    """Tell whether any survivor under a node of the tree suppresses a box.

    Leaves are in no order of score, so the first suppressor is known only once all of them have been seen.
    """
    cdef int near = vm_bits(hulls_meet(box, tree_node(&search.tree, level, node, box)))
    cdef Py_ssize_t child
    cdef bint found = False
    while near:
        child = node * LANES + take_lane(&near)
        if level:
            found |= is_suppressed_under(search, box, level - 1, child)
        else:
            found |= is_suppressed_by(search, box, leaf_columns(&search.tree, child, box),
                                      search.tree.leaf_sizes[child])
        if found and search.owners == NULL:
            break
    return found


cdef inline int heed_signals(Search* search) except -1 nogil:
    if search.scanned > VECTORS_BETWEEN_SIGNAL_CHECKS:
        search.scanned = 0
        with gil:
            PyErr_CheckSignals()
    return 0


cdef bint are_spread_out(vector* sample) noexcept nogil:
    """Tell whether under a sixth of the pairs of SAMPLED_SURVIVORS boxes meet, judged by every fourth box.

    Otherwise a box would reach most of a tree's leaves.
    """
    cdef vector[4] box
    cdef int i, k, v, near, meetings = 0, pairs = SAMPLED_SURVIVORS // 4 * SAMPLED_SURVIVORS
    for i in range(0, <int>SAMPLED_SURVIVORS, 4):
        for k in range(4):
            box[k] = splat(lane_value(sample + i // 8 * BOX_FIELDS + k, i % 8), sample)
        for v in range(SAMPLED_SURVIVORS // 8):
            near = vm_bits(hulls_meet(<vector*>box, sample + v * BOX_FIELDS))
            while near:
                take_lane(&near)
                meetings += 1
        if 6 * meetings >= pairs:
            return False
    return True


cdef void plant_tree(
    Search* search, const Ranked* by_score, const Ranked* visits, Py_ssize_t count, char* memory, vector* like
) noexcept nogil:
    cdef vector[BOX_FIELDS] fields
    cdef vector* box = <vector*>fields
    cdef Py_ssize_t i
    lay_out_tree(&search.tree, memory, count, like)
    for i in range(count):
        load_candidate(search, by_score[visits[i].index].index, box)
        search.tree.places[i].key = (place_key(lane_value(box, 0) + lane_value(box + <int>RIGHT, 0))
                                     | place_key(lane_value(box + 1, 0) + lane_value(box + <int>BOTTOM, 0)) << 32)
    assign_leaves(&search.tree, count)


cdef int suppress_class(
    Search* search, const Ranked* by_score, const Ranked* visits, Py_ssize_t count, Py_ssize_t limit, char* survives,
    char* tree_memory, vector* kept,
) except -1 nogil:
    cdef vector[BOX_FIELDS] fields
    cdef vector* box = <vector*>fields
    cdef Tree* tree = &search.tree
    cdef Py_ssize_t i, rank, listed = 0, total = 0, first_in_tree = 0
    cdef bint is_suppressed
    tree.levels = 0
    for i in range(count):
        if total == limit:
            break
        heed_signals(search)
        rank = search.suppressor = visits[i].index
        load_candidate(search, by_score[rank].index, box)
        is_suppressed = (is_suppressed_by(search, box, kept, listed)
                         or (tree.levels and is_suppressed_under(search, box, tree.levels - 1, 0))
                         or (search.pairs.count and any_pair_exceeds(search)))
        if search.owners != NULL:
            search.owners[by_score[rank].index] = by_score[search.suppressor].index
            box[SLANT] = splat_index(rank, box)
        if is_suppressed:
            continue
        survives[rank], total = True, total + 1
        if tree.levels:
            add_to_tree(tree, i - first_in_tree, box)
            continue
        append_box(kept, listed, box)
        listed += 1
        # Each later box may survive as often as those so far did, and a tree must repay its sorting.
        if (listed % SAMPLED_SURVIVORS == 0 and tree_memory != NULL
                and min(<double>limit, <double>count * listed / (i + 1)) >= <int>FEWEST_FOR_A_TREE
                and are_spread_out(kept + (listed - SAMPLED_SURVIVORS) // LANES * BOX_FIELDS)):
            first_in_tree = i + 1
            plant_tree(search, by_score, visits + first_in_tree, count - first_in_tree, tree_memory, kept)
    return 0


cdef int suppress(
    Search* search, const Ranked* by_score, const Ranked* visits, Py_ssize_t count, Py_ssize_t limit, char* survives,
    char* tree_memory, vector* kept,
) except -1 nogil:
    """Run NMS on each class.

    visits are places in by_score, with their classes as keys. Up to `limit` of each class survive.
    """
    cdef Py_ssize_t start = 0, stop
    for stop in range(1, count + 1):
        if stop == count or visits[stop].key != visits[start].key:
            suppress_class(search, by_score, visits + start, stop - start, limit, survives, tree_memory, kept)
            start = stop
    return 0


cdef Search start_search(View boxes, BoxFormat format, Measure measure, Py_ssize_t count, double threshold) except *:
    cdef Search search
    cdef int itemsize = boxes.array.itemsize
    require(boxes.array.ndim == 2 and itemsize in (4, 8), "wrong boxes")
    search.is_rotated, search.pairs.are_quadrilaterals = format >= CXCYWHR, format == XYXYXYXY
    search.measure, search.threshold, search.owners = measure, threshold, NULL
    require(itemsize == 8 or not search.is_rotated, "wrong boxes")
    search.boxes = packed_data(boxes, count * (sizeof(Rotated) if search.is_rotated else 4 * itemsize))
    search.scanned = search.pairs.count = search.tree.levels = 0
    return search


cdef inline double class_number(const Array* classes, Py_ssize_t index) noexcept nogil:
    cdef Real value
    if classes.number != IEEE_FLOAT:
        if classes.number == SIGNED_INTEGER:
            return <int64_t>(key_of(classes, index) - (<uint64_t>1 << 8 * classes.itemsize - 1))
        return key_of(classes, index)
    copy_element(<char*>&value, classes.data + index * classes.strides[0], classes.itemsize)
    return value.single if classes.itemsize == 4 else value.wide


cdef bint shift_by_class(const real* boxes, const Array* classes, real* shifted) noexcept nogil:
    """Shift boxes apart by class, with torchvision's rounding. Return False if that would lose whole pixels."""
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


def nms(
    View boxes not None, View scores not None, View classes, BoxFormat format, Measure measure, double threshold,
    Py_ssize_t limit, bint shifts, bint tensor, View owners,
):
    """Return a View of the int64 indices of the best `limit` survivors.

    A box goes if an overlap is above the threshold.

    boxes is packed corners [N, 4], or for a rotated format is from prepare_rotated. scores and classes (or None) are
    [N], of integers, float32 or float64. owners is None, or for upright boxes int64 [N], and is written: the index of
    the first survivor that suppresses each box, or its own.
    """
    cdef Py_ssize_t i, count = scores.array.size, total = 0
    cdef int itemsize = boxes.array.itemsize
    cdef Search search = start_search(boxes, format, measure, count, threshold)
    search.owners = <int64_t*>packed_data(owners, count * 8, True)
    require(owners is None or (count <= min(limit, INT32_MAX) and not search.is_rotated), "these boxes have no owners")
    cdef const Array* labels = NULL if classes is None else &classes.array
    require(limit >= 0 and scores.array.ndim == 1 and scores.array.itemsize <= 8, "wrong sizes")
    require(labels == NULL or (labels.ndim == 1 and labels.size == count and labels.itemsize <= 8), "wrong classes")
    cdef Scratch kept = Scratch(divide_up(min(count, limit), LANES) * LANES * BOX_FIELDS * itemsize)
    # Under a negative threshold, boxes that are far apart suppress each other too.
    cdef bint may_plant = count >= FEWEST_FOR_A_TREE and threshold >= 0 and may_take(NEIGHBOURHOODS)
    cdef Scratch tree = Scratch(tree_bytes(count, itemsize)) if may_plant else None
    cdef char* tree_memory = tree.data if may_plant else NULL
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
            shift_by_class(<const float*>search.boxes, labels, <float*>spare) if itemsize == 4
            else shift_by_class(<const double*>search.boxes, labels, <double*>spare)
        ):
            search.boxes = <char*>spare
        memset(survives, False, count)
        if itemsize == 4:
            search.threshold = single
            suppress(&search, by_score, visits, count, limit, survives, tree_memory, <vf*>kept.data)
        else:
            suppress(&search, by_score, visits, count, limit, survives, tree_memory, <vd*>kept.data)
        for i in range(count):
            by_score[total] = by_score[i]
            total += survives[i]
    cdef View keep = allocate((min(total, limit),), INT64, tensor)
    for i in range(keep.array.size):
        (<int64_t*>keep.array.data)[i] = by_score[i].index
    return keep

# Chooses the way through a unit's boxes. The plain one, here, pools each box whole.

cdef enum:
    TILE_BINS = 64


cdef inline int heed_signals(Job job, Py_ssize_t* unchecked, Py_ssize_t period) except -1 nogil:
    """Check for signals. A map of few channels is few units, so Ctrl-C cannot wait for the end of one."""
    unchecked[0] += 1
    if unchecked[0] == period:
        unchecked[0] = 0
        with gil:
            PyErr_CheckSignals()
            if job.abandoned:
                raise InterruptedError("the pooling job was abandoned")
    return 0


cdef inline Matrix by_lane(pack* packs) noexcept nogil:
    return Matrix(<char*>packs, lane_bytes(packs), sizeof(pack))


cdef inline void store_winners(
    Pool job, const Group* group, pack* winners, int32_t* target, Py_ssize_t count
) noexcept nogil:
    if target != NULL:
        copy_matrix(by_lane(winners), Matrix(<char*>target, 4 * job.pooled.shape[2], 4), group.lanes, count, 4)


cdef int pool_boxes(Pool job, const Group* group, pack* pixels, char* spare) except -1 nogil:
    cdef pack[TILE_BINS] values, winners
    cdef int itemsize = lane_bytes(pixels), count
    cdef Py_ssize_t position, k, first, i, j, tile_bins = min(group.stop_bin - group.first_bin, <Py_ssize_t>TILE_BINS)
    cdef int32_t* kept_winners
    cdef Bins bins
    if job.backward:
        memset(values, 0, tile_bins * sizeof(pack))
    # Forward, each unit starts at another box, or threads would all wait on the same fresh page of the output.
    cdef Py_ssize_t start = job.image_start[group.image], boxes = job.image_start[group.image + 1] - start
    # 158/256 is near the golden ratio's 0.618, whose multiples spread the starts evenly.
    cdef Py_ssize_t skip = 0 if job.backward else (group.pooled_channel // job.lanes * 158 & 255) * boxes >> 8
    cdef Py_ssize_t period = job.between_signal_checks(job.box_count), unchecked = 0
    cdef Py_ssize_t upcoming = job.order[start + skip]
    for position in range(skip + 1, skip + boxes + 1):
        heed_signals(job, &unchecked, period)
        k, upcoming = upcoming, job.order[start + (position if position < boxes else position - boxes)]
        bins = job.bins_of(k, spare)
        first = group.first_bin
        while first < group.stop_bin:
            count = <int>min(group.stop_bin - first, <Py_ssize_t>TILE_BINS)
            if count < group.stop_bin - first < TILE_BINS + 8:  # leave the last tile a whole square
                count -= 8
            i, j = first // job.pooling.bins_across, first % job.pooling.bins_across
            bins.upcoming = displaced(job.pooled_bins(group, upcoming, 0).data, first * sizeof(slab))
            bins.upcoming_winners = displaced(job.winners_at(group, upcoming, 0), first * sizeof(slab))
            kept_winners = job.winners_at(group, k, first)
            if job.backward:
                copy_matrix(job.pooled_bins(group, k, first), by_lane(<pack*>values), group.lanes, count, itemsize)
                pool_backward(&job.pooling, &bins, pixels, i, j, count, <pack*>values, kept_winners)
            else:
                pool_forward(&job.pooling, &bins, pixels, i, j, count, <pack*>values, <pack*>winners,
                             kept_winners != NULL)
                copy_matrix(by_lane(<pack*>values), job.pooled_bins(group, k, first), group.lanes, count, itemsize)
                store_winners(job, group, <pack*>winners, kept_winners, count)
            first += count
    return 0


cdef inline int pool_planes(Pool job, const Group* group, pack* pixels, char* spare, char* staged) except -1 nogil:
    """Pool every box over one plane for each lane."""
    if job.backward:
        job.clear_planes(group)
    if job.image_start[group.image] == job.image_start[group.image + 1]:
        return 0
    if pack is slab or pack is vd:
        if job.sweep is not None:
            return sweep_boxes(job, group, pixels, spare)
    if job.works_in_place():
        pixels = <pack*>group.plane
    elif not job.bin_by_bin:
        job.exchange(group, <char*>pixels, False)
    if job.scatters:
        if pack is float or pack is double:
            scatter_boxes(job, group, pixels)
    elif staged == NULL:
        pool_boxes(job, group, pixels, spare)
    else:
        average_bin(job, group, pixels, spare, staged)
    if job.backward and not job.works_in_place():
        job.exchange(group, <char*>pixels, True)
    return 0


cdef int pool_unit(Pool job, const Group* unit, pack* pixels, char* spare) except -1 nogil:
    """Do one unit of work.

    Each position-sensitive bin has planes of its own. Its means are staged, or each would touch a cache line.
    """
    if not job.position_sensitive:
        return pool_planes(job, unit, pixels, spare, NULL)
    cdef Py_ssize_t boxes = job.image_start[unit.image + 1] - job.image_start[unit.image], n
    cdef char* staging = <char*>pixels + job.slab_bytes
    cdef bint stages = job.pooling.reduction == MEAN
    cdef Group group = unit[0]
    if stages and job.backward:
        exchange_staged(job, unit, staging)
    for n in range(unit.stop_bin - unit.first_bin):
        group.first_bin, group.stop_bin = unit.first_bin + n, unit.first_bin + n + 1
        group.plane = unit.plane + n * job.maps.strides[1]
        pool_planes(job, &group, pixels, spare,
                    staging + n * boxes * unit.lanes * lane_bytes(pixels) if stages else NULL)
        group.clears = job.backward or job.bin_by_bin and unit.clears
    if stages and not job.backward:
        exchange_staged(job, unit, staging)
    return 0

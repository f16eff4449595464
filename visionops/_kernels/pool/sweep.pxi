# A forward pass by the steps of a Sweep.

cdef inline void prefetch_bytes(const void* start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(0, size + CACHE_LINE - 1, 64):
        prefetch(start, at)


cdef inline void empty_slot(Pool job, const Group* group, Py_ssize_t box, pack* values, pack* staging) noexcept nogil:
    cdef Matrix target = job.pooled_bins(group, box, 0)
    cdef Py_ssize_t count = job.pooled.shape[2]
    cdef int itemsize = lane_bytes(values)
    if repays_streaming(&job.pooled):
        copy_matrix(by_lane(values), Matrix(<char*>staging, count * itemsize, itemsize), group.lanes, count, itemsize)
        stream_bytes(target.data, <char*>staging, group.lanes * count * itemsize)
    else:
        copy_matrix(by_lane(values), target, group.lanes, count, itemsize)
    store_winners(job, group, values + job.sweep.slots * count * (job.winners != NULL), job.winners_at(group, box, 0),
                  count)


cdef int sweep_boxes(Pool job, const Group* group, pack* pixels, char* spare) except -1 nogil:
    """Pool boxes while sweeping down the map.

    After the ring come a slot for staging, the slots of values, and those of any winners.
    """
    cdef Py_ssize_t bin_count = job.pooled.shape[2], across = job.pooling.bins_across
    cdef Py_ssize_t band, i, first, count, done
    cdef Py_ssize_t period = job.between_signal_checks(job.sweep.step_count), unchecked = 0
    cdef Py_ssize_t band_bytes = SWEEP_BAND * job.maps.strides[2], lane, fetched
    cdef const Py_ssize_t* band_start = job.sweep.band_start + group.image * job.sweep.bands
    cdef const Run* run = job.coverage.runs + job.coverage.runs_start[group.image]
    cdef const Run* runs_end = job.coverage.runs + job.coverage.runs_start[group.image + 1]
    cdef bint planar = job.maps.strides[3] == job.maps.itemsize, streams = repays_streaming(&job.pooled)
    cdef pack* staging = pixels + job.sweep.ring_rows * job.pooling.width
    cdef pack* values
    cdef pack* winners
    cdef const Step* step
    cdef Bins bins
    for band in range(job.sweep.bands):
        while run < runs_end and run.y < (band + 1) * SWEEP_BAND:
            job.exchange_run(group, <char*>pixels, run.y, run.x, run.count, False)
            run += 1
        lane = fetched = 0
        for i in range(band_start[band], band_start[band + 1]):
            heed_signals(job, &unchecked, period)
            step = &job.sweep.steps[i]
            if job.pooling.prefetches and i + 2 < job.sweep.step_count:
                prefetch_bytes(&job.kept[step[2].box], sizeof(Bins))
                prefetch_bytes(job.kept[step[1].box].down.bins, min(job.kept_bytes, 1024))
            first, count = step.first_row * across, (step.stop_row - step.first_row) * across
            bins, done = job.bins_of(step.box, spare), first * sizeof(slab)
            values = staging + (1 + step.slot) * bin_count
            winners = staging if job.winners == NULL else values + job.sweep.slots * bin_count
            if streams and planar and lane < group.lanes:  # the next band, a channel at a time
                bins.upcoming = displaced(group.plane, lane * job.maps.strides[1] + (band + 1) * band_bytes + fetched)
                fetched += count * sizeof(slab)
                if fetched >= band_bytes:
                    lane, fetched = lane + 1, 0
            else:
                bins.upcoming = displaced(<char*>values if streams else job.pooled_bins(group, step.box, 0).data, done)
            bins.upcoming_winners = displaced(job.winners_at(group, step.box, 0), done)
            pool_forward(&job.pooling, &bins, pixels, step.first_row, 0, <int>count, values + first, winners + first,
                         job.winners != NULL)
            if first + count == bin_count:
                empty_slot(job, group, step.box, values, staging)
    finish_streaming()
    return 0

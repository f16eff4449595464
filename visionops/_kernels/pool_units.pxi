# The ways through a unit's boxes: each box whole, straight to the pixels that won, a position-sensitive bin
# at a time, or by the steps of a Sweep.

cdef enum:
    TILE_BINS = 64


cdef inline int heed_signals(Py_ssize_t* unchecked, Py_ssize_t period) except -1 nogil:
    """A map of few channels is few units, so Ctrl-C cannot wait for the end of one."""
    unchecked[0] += 1
    if unchecked[0] == period:
        unchecked[0] = 0
        with gil:
            PyErr_CheckSignals()
    return 0


cdef inline Matrix by_lane(pack* packs) noexcept nogil:
    return Matrix(<char*>packs, lane_bytes(packs), sizeof(pack))


cdef inline void store_winners(
    Pool job, const Group* group, pack* winners, int32_t* target, Py_ssize_t count
) noexcept nogil:
    if target != NULL:
        copy_matrix(by_lane(winners), Matrix(<char*>target, 4 * job.pooled.shape[2], 4), group.lanes, count, 4)


cdef inline void prefetch_bytes(const void* start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(0, size + CACHE_LINE - 1, 64):
        prefetch(start, at)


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
    cdef Py_ssize_t skip = 0 if job.backward else (group.pooled_channel // job.lanes * 158 & 255) * boxes >> 8
    cdef Py_ssize_t period = job.between_signal_checks(job.box_count), unchecked = 0
    cdef Py_ssize_t upcoming = job.order[start + skip].box
    for position in range(skip + 1, skip + boxes + 1):
        heed_signals(&unchecked, period)
        k, upcoming = upcoming, job.order[start + (position if position < boxes else position - boxes)].box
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


cdef inline void scatter_box(
    Pool job, const Group* group, real* pixels, int channels, Py_ssize_t lane, Py_ssize_t k, Py_ssize_t upcoming
) noexcept nogil:
    """Neighbouring bins often share a winner, so channels take turns, or each sum would wait for the last."""
    cdef Matrix gradients = job.pooled_bins(group, k, group.first_bin)
    cdef const char* gradient = gradients.data + lane * gradients.row_stride
    cdef Py_ssize_t bin_count = job.pooled.shape[2], area = job.pooling.height * job.pooling.width
    cdef Py_ssize_t plane_step = group.map_step * area, n, c, winner
    cdef const int32_t* winners = job.winners_at(group, k, group.first_bin) + lane * bin_count
    cdef const char* its_winner
    cdef const char* its_gradient
    cdef char* plane
    cdef const char* next_gradients = job.pooled_bins(group, upcoming, 0).data
    cdef const int32_t* next_winners = job.winners_at(group, upcoming, 0)
    for n in range(group.stop_bin - group.first_bin):
        prefetch(next_gradients, n * channels * sizeof(real))
        prefetch(next_winners, n * channels * 4)
        its_winner, its_gradient, plane = <const char*>(winners + n), gradient, <char*>(pixels + lane * plane_step)
        for c in range(channels):
            if c:
                its_winner = advanced(its_winner, 4 * bin_count)
                its_gradient = advanced(its_gradient, gradients.row_stride)
                plane = advanced(plane, plane_step * sizeof(real))
            winner = load_word(its_winner)
            if <size_t>winner < <size_t>area:
                (<real*>plane)[winner] += (<const real*>its_gradient)[0]
        gradient += gradients.col_stride


cdef int scatter_boxes(Pool job, const Group* group, real* pixels) except -1 nogil:
    cdef Py_ssize_t stop = job.image_start[group.image + 1], position, k, upcoming, lane
    cdef Py_ssize_t period = job.between_signal_checks(job.box_count), unchecked = 0
    for position in range(job.image_start[group.image], stop):
        heed_signals(&unchecked, period)
        k, upcoming = job.order[position].box, job.order[min(position + 2, stop - 1)].box
        if group.lanes == SCATTERED_CHANNELS:
            scatter_box(job, group, pixels, SCATTERED_CHANNELS, 0, k, upcoming)
        else:
            for lane in range(group.lanes):
                scatter_box(job, group, pixels, 1, lane, k, upcoming)
    return 0


cdef int average_bin(Pool job, const Group* group, pack* pixels, char* spare, char* staged) except -1 nogil:
    """One bin of every box, to or from values that lie box after box with no idle lanes between them."""
    cdef Py_ssize_t i = group.first_bin // job.pooling.bins_across, j = group.first_bin % job.pooling.bins_across
    cdef Py_ssize_t position, period = job.between_signal_checks(job.box_count), unchecked = 0
    cdef Pooling pooling = job.pooling
    cdef pack value
    cdef Bins bins
    for position in range(job.image_start[group.image], job.image_start[group.image + 1]):
        heed_signals(&unchecked, period)
        bins = job.bins_of(job.order[position].box, spare)
        bins.upcoming = staged
        if job.bin_by_bin:
            job.fetch_bin(group, &bins, i, j, <char*>pixels)
        if job.backward:
            memcpy(&value, staged, sizeof(pack))
            spread_means(&pooling, &bins, pixels, i, j, 1, &value)
        else:
            take_means(&pooling, &bins, pixels, i, j, 1, &value)
            memcpy(staged, &value, sizeof(pack))
        staged += group.lanes * lane_bytes(pixels)
    return 0


cdef void exchange_staged(Pool job, const Group* group, char* staging) noexcept nogil:
    """Between a stretch of bins as average_bin has them, and their places in pooled."""
    cdef Py_ssize_t start = job.image_start[group.image], boxes = job.image_start[group.image + 1] - start, position
    cdef Py_ssize_t count = group.stop_bin - group.first_bin, box_bytes = group.lanes * job.maps.itemsize
    cdef Matrix staged, pooled
    for position in range(boxes):
        staged = Matrix(staging + position * box_bytes, job.maps.itemsize, boxes * box_bytes)
        pooled = job.pooled_bins(group, job.order[start + position].box, group.first_bin)
        if job.backward:
            copy_matrix(pooled, staged, group.lanes, count, job.maps.itemsize)
        else:
            copy_matrix(staged, pooled, group.lanes, count, job.maps.itemsize)
    memset(staging + count * boxes * box_bytes, 0, job.lanes * job.maps.itemsize)


cdef inline void store_box(Pool job, const Group* group, Py_ssize_t k, pack* values, pack* staging) noexcept nogil:
    cdef Matrix target = job.pooled_bins(group, k, 0)
    cdef Py_ssize_t bin_count = job.pooled.shape[2]
    cdef int itemsize = lane_bytes(values)
    if repays_streaming(&job.pooled):
        copy_matrix(by_lane(values), Matrix(<char*>staging, bin_count * itemsize, itemsize), group.lanes, bin_count,
                    itemsize)
        stream_bytes(target.data, <char*>staging, group.lanes * bin_count * itemsize)
    else:
        copy_matrix(by_lane(values), target, group.lanes, bin_count, itemsize)


cdef int sweep_boxes(Pool job, const Group* group, pack* pixels, char* spare) except -1 nogil:
    """After the ring comes a slot for staging, the slots of values, and those of winners if they are kept."""
    cdef Py_ssize_t bin_count = job.pooled.shape[2], run = job.runs_start[group.image], across = job.pooling.bins_across
    cdef Py_ssize_t band, i, first, count, done
    cdef Py_ssize_t period = job.between_signal_checks(job.sweep.step_count), unchecked = 0
    cdef Py_ssize_t band_bytes = SWEEP_BAND * job.maps.strides[2], lane, fetched
    cdef const Py_ssize_t* band_start = job.sweep.band_start + group.image * job.sweep.bands
    cdef bint planar = job.maps.strides[3] == job.maps.itemsize, streams = repays_streaming(&job.pooled)
    cdef pack* staging = pixels + job.sweep.ring_rows * job.pooling.width
    cdef pack* values
    cdef pack* winners
    cdef const Step* step
    cdef Bins bins
    for band in range(job.sweep.bands):
        while run < job.runs_start[group.image + 1] and job.runs[run].y < (band + 1) * SWEEP_BAND:
            job.exchange_run(group, <char*>pixels, job.runs[run].y, job.runs[run].x, job.runs[run].count, False)
            run += 1
        lane = fetched = 0
        for i in range(band_start[band], band_start[band + 1]):
            heed_signals(&unchecked, period)
            step = &job.sweep.steps[i]
            if i + 2 < job.sweep.step_count:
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
                store_box(job, group, step.box, values, staging)
                store_winners(job, group, winners, job.winners_at(group, step.box, 0), bin_count)
    finish_streaming()
    return 0


cdef inline int pool_planes(Pool job, const Group* group, pack* pixels, char* spare, char* staged) except -1 nogil:
    """Every box over one plane for each lane."""
    if job.backward:
        job.clear_planes(group)
    if job.image_start[group.image] == job.image_start[group.image + 1]:
        return 0
    if pack is slab or pack is vd:
        if job.sweep is not None:
            return sweep_boxes(job, group, pixels, spare)
    elif pack is float or pack is double:
        if job.scatters:
            return scatter_boxes(job, group, <pack*>group.plane)
    if job.works_in_place():
        pixels = <pack*>group.plane
    elif not job.bin_by_bin:
        job.exchange(group, <char*>pixels, False)
    if staged == NULL:
        pool_boxes(job, group, pixels, spare)
    else:
        average_bin(job, group, pixels, spare, staged)
    if job.backward and not job.works_in_place():
        job.exchange(group, <char*>pixels, True)
    return 0


cdef int pool_unit(Pool job, const Group* unit, pack* pixels, char* spare) except -1 nogil:
    """Each position-sensitive bin has planes of its own. Its means are staged, or each would touch a cache line."""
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

# Position-sensitive means, which go through all the boxes one bin at a time.

cdef int average_bin(Pool job, const Group* group, pack* pixels, char* spare, char* staged) except -1 nogil:
    """Average one bin of every box, to or from values that lie box after box with no idle lanes between them."""
    cdef Py_ssize_t i = group.first_bin // job.pooling.bins_across, j = group.first_bin % job.pooling.bins_across
    cdef Py_ssize_t position, period = job.between_signal_checks(job.box_count), unchecked = 0
    cdef Pooling pooling = job.pooling
    cdef pack value
    cdef Bins bins
    cdef const Bins* kept
    if job.backward and not is_sampled(&pooling):  # such tables are always kept, and a copy costs as much as a bin
        for position in range(job.image_start[group.image], job.image_start[group.image + 1]):
            heed_signals(job, &unchecked, period)
            kept = &job.kept[job.order[position]]
            memcpy(&value, staged, sizeof(pack))
            rectangle_mean(&pooling, kept.down.bins[i], kept.across.bins[j], pixels, &value, True)
            staged += group.lanes * lane_bytes(pixels)
        return 0
    for position in range(job.image_start[group.image], job.image_start[group.image + 1]):
        heed_signals(job, &unchecked, period)
        bins = job.bins_of(job.order[position], spare)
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
    """Copy between a stretch of bins as average_bin has them, and their places in pooled."""
    cdef Py_ssize_t start = job.image_start[group.image], boxes = job.image_start[group.image + 1] - start, position
    cdef Py_ssize_t count = group.stop_bin - group.first_bin, box_bytes = group.lanes * job.itemsize
    cdef Matrix staged, pooled
    for position in range(boxes):
        staged = Matrix(staging + position * box_bytes, job.itemsize, boxes * box_bytes)
        pooled = job.pooled_bins(group, job.order[start + position], group.first_bin)
        if job.backward:
            copy_matrix(pooled, staged, group.lanes, count, job.itemsize)
        else:
            copy_matrix(staged, pooled, group.lanes, count, job.itemsize)
    memset(staging + count * boxes * box_bytes, 0, job.lanes * job.itemsize)

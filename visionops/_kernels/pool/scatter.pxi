# roi_pool's backward, which adds each gradient straight to the pixel that won.

cdef inline void scatter_box(
    Pool job, const Group* group, real* pixels, int channels, Py_ssize_t lane, Py_ssize_t k, Py_ssize_t upcoming
) noexcept nogil:
    """Add one box's gradients to their winners.

    Neighbouring bins often share a winner, so channels take turns, or each sum would wait for the last.
    """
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
        if job.pooling.prefetches:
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
        heed_signals(job, &unchecked, period)
        k, upcoming = job.order[position], job.order[min(position + 2, stop - 1)]
        if group.lanes == SCATTERED_CHANNELS:
            scatter_box(job, group, pixels, SCATTERED_CHANNELS, 0, k, upcoming)
        else:
            for lane in range(group.lanes):
                scatter_box(job, group, pixels, 1, lane, k, upcoming)
    return 0

# What happens in each bin. A `pack` is one pixel: a slab of channels in vector lanes, or a single channel.
#
# Sums keep torchvision's order and are unfused, unless they follow its Arm builds.
# Each function does `count` consecutive bins from row i, column j.

cdef inline void corner_weights(const Tap* row, const Tap* col, pack* weights) noexcept nogil:
    cdef pack top = splat_real(row.low_weight, weights), bottom = splat_real(row.high_weight, weights)
    cdef pack left = splat_real(col.low_weight, weights), right = splat_real(col.high_weight, weights)
    weights[0], weights[1] = times(top, left), times(top, right)
    weights[2], weights[3] = times(bottom, left), times(bottom, right)


cdef inline pack* pixel_row(const Pooling* pooling, pack* pixels, Py_ssize_t y) noexcept nogil:
    return pixels + (y & pooling.row_mask) * pooling.width


cdef inline void find_rows(const Pooling* pooling, pack* pixels, const Tap* row, pack** lines) noexcept nogil:
    lines[0], lines[1] = pixel_row(pooling, pixels, row.low), pixel_row(pooling, pixels, row.high)


cdef inline void corner_terms(pack** lines, const Tap* row, const Tap* col, pack* terms) noexcept nogil:
    corner_weights(row, col, terms)
    terms[0], terms[1] = times(terms[0], <pack>lines[0][col.low]), times(terms[1], <pack>lines[0][col.high])
    terms[2], terms[3] = times(terms[2], <pack>lines[1][col.low]), times(terms[3], <pack>lines[1][col.high])


cdef inline pack sum_of_four(pack* terms) noexcept nogil:
    return plus(plus(plus(terms[0], terms[1]), terms[2]), terms[3])


cdef inline void next_bin(const Pooling* pooling, Py_ssize_t* i, Py_ssize_t* j) noexcept nogil:
    j[0] += 1
    if j[0] == pooling.bins_across:
        i[0] += 1
        j[0] = 0


cdef inline void prefetch_upcoming(const void* upcoming, Py_ssize_t bin_number, const pack* _like) noexcept nogil:
    """Prefetch a bin's share of the next box's values, so that they arrive while this box is computed."""
    if pack is slab:
        prefetch(upcoming, bin_number * sizeof(slab))
        prefetch(upcoming, bin_number * sizeof(slab) + CACHE_LINE)


cdef inline double sample_count(const Bins* bins) noexcept nogil:
    return max(bins.down.grid * bins.across.grid, 1.0)


cdef inline bint has_exact_inverse(double count) noexcept nogil:
    """Tell whether a count is a power of two. Dividing by a power of two is the same as the faster multiplication."""
    return count <= 1024 and <int>count & (<int>count - 1) == 0


cdef inline pack fused_sample(pack** lines, const Tap* row, const Tap* col, pack* weights) noexcept nogil:
    """Weigh four taps as torchvision's Arm build does. GCC and Clang both leave the second product unfused."""
    corner_weights(row, col, weights)
    cdef pack total = fused_sum(weights[0], <pack>lines[0][col.low], times(weights[1], <pack>lines[0][col.high]))
    total = fused_sum(weights[2], <pack>lines[1][col.low], total)
    return fused_sum(weights[3], <pack>lines[1][col.high], total)


cdef inline pack add_samples(
    pack total, pack** lines, const Tap* row, const Tap* cols, int count, bint fuses
) noexcept nogil:
    cdef pack[4] terms
    cdef int x
    for x in range(count):
        if LIBRARIES_FUSE and fuses:
            total = plus(total, fused_sample(lines, row, cols + x, <pack*>terms))
            continue
        corner_terms(lines, row, cols + x, terms)
        total = settled(plus(total, sum_of_four(terms)))
    return total


cdef inline void square_means(
    const Pooling* pooling, const Tap* rows, const Tap* cols, int grid, pack* pixels, Py_ssize_t count, pack* results,
    const char* upcoming,
) noexcept nogil:
    """Average the bins of one row that each have all of their 1x1 or 2x2 samples, which are the usual grids."""
    cdef Tap upper = rows[0], lower = rows[grid - 1]
    cdef pack* lines[4]
    cdef pack total, quarter = splat(0.25, pixels)
    cdef Py_ssize_t n
    find_rows(pooling, pixels, &upper, lines)
    find_rows(pooling, pixels, &lower, lines + 2)
    for n in range(count):
        if pooling.prefetches:
            prefetch_upcoming(upcoming, n, pixels)
        total = add_samples(splat(0, pixels), lines, &upper, cols + n * grid, grid, pooling.fuses)
        if grid == 2:
            total = times(add_samples(total, lines + 2, &lower, cols + n * grid, grid, pooling.fuses), quarter)
        results[n] = total


cdef inline void any_means(
    const Pooling* pooling, const Bins* bins, Range rows, const Range* cols, pack* pixels, Py_ssize_t count,
    pack* results, const char* upcoming,
) noexcept nogil:
    cdef bint multiplies = has_exact_inverse(sample_count(bins))
    cdef pack total, factor = splat(1 / sample_count(bins) if multiplies else sample_count(bins), pixels)
    cdef pack* lines[2]
    cdef Py_ssize_t n, y
    for n in range(count):
        if pooling.prefetches:
            prefetch_upcoming(upcoming, n, pixels)
        total = splat(0, pixels)
        for y in range(rows.start, rows.stop):
            find_rows(pooling, pixels, bins.down.taps + y, lines)
            total = add_samples(total, lines, bins.down.taps + y, bins.across.taps + cols[n].start,
                                cols[n].stop - cols[n].start, pooling.fuses)
        results[n] = times(total, factor) if multiplies else over(total, factor)


cdef inline void sampled_mean(
    const Pooling* pooling, Bins bins, pack* pixels, Py_ssize_t i, Py_ssize_t j, int count, pack* results
) noexcept nogil:
    cdef Py_ssize_t done = 0, stretch
    cdef const char* upcoming
    cdef Range rows
    cdef int grid
    while done < count:
        rows, stretch = bins.down.bins[i], min(pooling.bins_across - j, count - done)
        grid = bins.square_grid if rows.stop - rows.start == bins.square_grid else 0
        upcoming = displaced(bins.upcoming, done * sizeof(slab))
        if grid == 2:
            square_means(pooling, bins.down.taps + rows.start, bins.across.taps + 2 * j, 2, pixels, stretch,
                         results + done, upcoming)
        elif grid == 1:
            square_means(pooling, bins.down.taps + rows.start, bins.across.taps + j, 1, pixels, stretch,
                         results + done, upcoming)
        else:
            any_means(pooling, &bins, rows, bins.across.bins + j, pixels, stretch, results + done, upcoming)
        i, j, done = i + 1, 0, done + stretch


cdef inline void spread_samples(
    const Pooling* pooling, Bins bins, pack* pixels, Py_ssize_t i, Py_ssize_t j, int count, pack* gradients,
    bint multiplies,
) noexcept nogil:
    cdef Py_ssize_t width = pooling.width
    cdef pack gradient, factor = splat(1 / sample_count(&bins) if multiplies else sample_count(&bins), pixels)
    cdef pack[4] shares
    cdef pack* top
    cdef pack* bottom
    cdef Range rows, cols
    cdef Tap row, col
    cdef int n, y, x, k
    for n in range(count):
        gradient, rows, cols = gradients[n], bins.down.bins[i], bins.across.bins[j]
        if pooling.prefetches:
            prefetch_upcoming(bins.upcoming, n, pixels)
        for y in range(rows.start, rows.stop):
            row = bins.down.taps[y]
            top, bottom = pixels + row.low * width, pixels + row.high * width
            for x in range(cols.start, cols.stop):
                col = bins.across.taps[x]
                corner_weights(&row, &col, shares)
                for k in range(4):
                    shares[k] = times(gradient, shares[k])
                    shares[k] = times(shares[k], factor) if multiplies else over(shares[k], factor)
                top[col.low] = plus(top[col.low], shares[0])
                top[col.high] = plus(top[col.high], shares[1])
                bottom[col.low] = plus(bottom[col.low], shares[2])
                bottom[col.high] = plus(bottom[col.high], shares[3])
        next_bin(pooling, &i, &j)


cdef void sampled_maximum(
    const Pooling* pooling, Bins bins, pack* pixels, Py_ssize_t i, Py_ssize_t j, int count, pack* results, pack* winners
) noexcept nogil:
    """Find the largest sample of a bin.

    A winner is 4 times its sample's number within the bin, plus its corner, or -1.
    """
    cdef Py_ssize_t number
    cdef pack best, where
    cdef pack* lines[2]
    cdef pack[4] terms
    cdef Range rows, cols
    cdef bint whole
    cdef int n, y, x, k
    for n in range(count):
        rows, cols = bins.down.bins[i], bins.across.bins[j]
        # A sample off the map counts as 0.
        whole = <double>(rows.stop - rows.start) * (cols.stop - cols.start) == sample_count(&bins)
        best, where, number = splat(-INFINITY if whole else 0, pixels), splat_index(-1, pixels), 0
        for y in range(rows.start, rows.stop):
            find_rows(pooling, pixels, bins.down.taps + y, lines)
            for x in range(cols.start, cols.stop):
                corner_terms(lines, bins.down.taps + y, bins.across.taps + x, terms)
                if pooling.reduction == MAXIMUM_CORNER:
                    for k in range(4):
                        keep_largest(terms[k], number + k, &best, &where, True)
                else:
                    keep_largest(sum_of_four(terms), number, &best, &where, True)
                number += 4
        results[n], winners[n] = best, where
        next_bin(pooling, &i, &j)


cdef void spread_to_winning_samples(
    const Pooling* pooling, Bins bins, real* pixels, Py_ssize_t i, Py_ssize_t j, int count, real* gradients,
    const int32_t* winners,
) noexcept nogil:
    cdef Py_ssize_t across, at
    cdef real[4] weights
    cdef const Tap* row
    cdef const Tap* col
    cdef Range rows, cols
    cdef int n, k
    for n in range(count):
        rows, cols = bins.down.bins[i], bins.across.bins[j]
        across = cols.stop - cols.start
        if 0 <= winners[n] < 4 * across * (rows.stop - rows.start):
            row = bins.down.taps + rows.start + winners[n] // 4 // across
            col = bins.across.taps + cols.start + winners[n] // 4 % across
            corner_weights(row, col, weights)
            for k in range(4):
                if pooling.reduction == MAXIMUM or k == winners[n] % 4:
                    at = (row.high if k & 2 else row.low) * pooling.width + (col.high if k & 1 else col.low)
                    pixels[at] += gradients[n] * weights[k]
        next_bin(pooling, &i, &j)


cdef inline void pixel_maximum(
    const Pooling* pooling, Bins bins, pack* pixels, Py_ssize_t i, Py_ssize_t j, int count, pack* results,
    pack* winners, bint keeps_nan, bint keeps_winners,
) noexcept nogil:
    """Find the largest pixel of a bin. A winner is its pixel's index in the plane, or -1."""
    cdef Py_ssize_t width = pooling.width, y, x
    cdef pack* line
    cdef double lowest = -INFINITY if keeps_nan else -DBL_MAX if lane_bytes(pixels) == 8 else -FLT_MAX
    cdef pack best, where, nan
    cdef Range rows, cols
    cdef bint empty
    cdef int n
    for n in range(count):
        rows, cols = bins.down.bins[i], bins.across.bins[j]
        empty = rows.start == rows.stop or cols.start == cols.stop
        if pooling.prefetches:
            prefetch_upcoming(bins.upcoming, n, pixels)
        if pooling.prefetches and keeps_winners:
            prefetch_upcoming(bins.upcoming_winners, n, pixels)
        best = nan = splat(0 if empty else lowest, pixels)
        where = splat_index(rows.start * width + cols.start if keeps_nan and not empty else -1, pixels)
        for y in range(rows.start, rows.stop):
            line = pixel_row(pooling, pixels, y)
            for x in range(cols.start, cols.stop):
                if keeps_winners:
                    keep_largest(line[x], y * width + x, &best, &where, keeps_nan)
                else:
                    best = larger(line[x], best)
                    if keeps_nan:
                        nan = if_nan(line[x], line[x], nan)
        results[n] = if_nan(nan, nan, best) if keeps_nan and not keeps_winners else best
        if keeps_winners:
            winners[n] = where
        next_bin(pooling, &i, &j)


cdef inline void rectangle_mean(
    const Pooling* pooling, Range rows, Range cols, pack* pixels, pack* mean, bint backward
) noexcept nogil:
    cdef Py_ssize_t y, x
    cdef pack* line
    cdef pack area = splat(max((rows.stop - rows.start) * (cols.stop - cols.start), 1), pixels)
    cdef pack value = over(mean[0], area) if backward else splat(0, pixels)
    for y in range(rows.start, rows.stop):
        line = pixel_row(pooling, pixels, y)
        for x in range(cols.start, cols.stop):
            if backward:
                line[x] = plus(line[x], value)
            else:
                value = plus(value, line[x])
    if not backward:
        mean[0] = over(value, area)


cdef inline void pixel_mean(
    const Pooling* pooling, Bins bins, pack* pixels, Py_ssize_t i, Py_ssize_t j, int count, pack* values, bint backward
) noexcept nogil:
    cdef int n
    for n in range(count):
        rectangle_mean(pooling, bins.down.bins[i], bins.across.bins[j], pixels, values + n, backward)
        next_bin(pooling, &i, &j)


cdef inline void take_means(
    const Pooling* pooling, const Bins* bins, pack* pixels, Py_ssize_t i, Py_ssize_t j, int count, pack* results
) noexcept nogil:
    if is_sampled(pooling):
        sampled_mean(pooling, bins[0], pixels, i, j, count, results)
    else:
        pixel_mean(pooling, bins[0], pixels, i, j, count, results, False)


cdef inline void spread_means(
    const Pooling* pooling, const Bins* bins, pack* pixels, Py_ssize_t i, Py_ssize_t j, int count, pack* gradients
) noexcept nogil:
    if not is_sampled(pooling):
        pixel_mean(pooling, bins[0], pixels, i, j, count, gradients, True)
    elif has_exact_inverse(sample_count(bins)):
        spread_samples(pooling, bins[0], pixels, i, j, count, gradients, True)
    else:
        spread_samples(pooling, bins[0], pixels, i, j, count, gradients, False)


cdef inline void pool_forward(
    const Pooling* pooling, const Bins* bins, pack* pixels, Py_ssize_t i, Py_ssize_t j, int count, pack* results,
    pack* winners, bint keeps_winners,
) noexcept nogil:
    if pooling.reduction == MEAN:
        take_means(pooling, bins, pixels, i, j, count, results)
    elif is_sampled(pooling):
        sampled_maximum(pooling, bins[0], pixels, i, j, count, results, winners)
    elif pooling.reduction == MAXIMUM_HIDING_NAN and keeps_winners:
        pixel_maximum(pooling, bins[0], pixels, i, j, count, results, winners, False, True)
    elif pooling.reduction == MAXIMUM_HIDING_NAN:
        pixel_maximum(pooling, bins[0], pixels, i, j, count, results, winners, False, False)
    elif keeps_winners:
        pixel_maximum(pooling, bins[0], pixels, i, j, count, results, winners, True, True)
    else:
        pixel_maximum(pooling, bins[0], pixels, i, j, count, results, winners, True, False)


cdef inline void pool_backward(
    const Pooling* pooling, const Bins* bins, pack* pixels, Py_ssize_t i, Py_ssize_t j, int count, pack* gradients,
    const int32_t* winners,
) noexcept nogil:
    """Send one box's gradient back to the map.

    A maximum sends each channel's gradient to a different pixel, so it takes single channels only.
    """
    if pooling.reduction == MEAN:
        spread_means(pooling, bins, pixels, i, j, count, gradients)
    elif pack is float or pack is double:
        spread_to_winning_samples(pooling, bins[0], pixels, i, j, count, gradients, winners)

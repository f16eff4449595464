# Which pixels each bin of a box reads, as one table per axis. The order of operations is torchvision's.

cdef enum:
    GIANT_GRID = 1 << 20  # past this, float32 cannot tell neighbouring samples apart

cdef struct Tap:  # one sample's two neighbours along an axis
    int32_t low, high
    Real low_weight, high_weight

cdef struct Axis:
    Range* bins  # of taps when sampling, else of pixels
    Tap* taps
    double grid  # samples per bin, those off the map included

cdef struct Bins:
    Axis down, across
    int square_grid  # 1 or 2 if that is the grid both ways and no column of samples is off the map, else 0
    const char* upcoming  # what to prefetch: a slab's width for each bin
    const char* upcoming_winners

cdef struct Pooling:
    Binning binning
    Reduction reduction
    bint fuses  # as torchvision's sampling does on Arm
    bint prefetches
    Py_ssize_t height, width, bins_down, bins_across
    double scale
    int sampling_ratio
    Py_ssize_t row_mask  # row y of the map is row `y & row_mask` of the slab


cdef inline bint is_sampled(const Pooling* pooling) noexcept nogil:
    return pooling.binning <= SAMPLED_ALIGNED


cdef inline Py_ssize_t most_taps(const Pooling* pooling, Py_ssize_t bins, Py_ssize_t size) noexcept nogil:
    """Bound the taps along one axis of a box.

    Adaptive samples are over half a pixel apart unless a bin has just one, and only those on the map are kept.
    """
    return bins * pooling.sampling_ratio if pooling.sampling_ratio > 0 else 4 * (size + bins) + 64


cdef inline void set_tap(Tap* tap, real position, Py_ssize_t size) noexcept nogil:
    cdef real fraction = 0, rest
    tap.low = tap.high = <int32_t>min(<Py_ssize_t>position, size - 1) if position > 0 else 0
    if tap.low < size - 1:
        tap.high += 1
        fraction = position - tap.low if position > 0 else 0
    rest = 1 - fraction
    if real is float:
        tap.low_weight.single, tap.high_weight.single = rest, fraction
    else:
        tap.low_weight.wide, tap.high_weight.wide = rest, fraction


cdef inline real multiply_add(const Pooling* pooling, real a, real b, real c) noexcept nogil:
    return fused_sum(a, b, c) if LIBRARIES_FUSE and pooling.fuses else a * b + c


cdef inline real sample_position(real start, real step, Py_ssize_t sample, real grid) noexcept nogil:
    return start + (<real>sample + <real>0.5) * step / grid


cdef bint sample_axis(
    const Pooling* pooling, real first, real last, Py_ssize_t bins, Py_ssize_t size, Py_ssize_t room, Axis* axis
) noexcept nogil:
    """List the taps along one axis of a box. Return False if they do not fit in `room`."""
    cdef real shift = 0.5 if pooling.binning == SAMPLED_ALIGNED else 0, scale = <real>pooling.scale
    cdef real origin = multiply_add(pooling, first, scale, <real>-shift)
    cdef real extent = multiply_add(pooling, last, scale, <real>-shift) - origin
    if pooling.binning == SAMPLED:
        extent = max(extent, <real>1)
    cdef real step = extent / <real>bins, start, position
    cdef bint adaptive = pooling.sampling_ratio <= 0, fits = True
    axis.grid = max(ceil(step), 0.0) if adaptive else pooling.sampling_ratio
    cdef real grid = <real>axis.grid
    cdef Py_ssize_t j, sample, stop, middle, count = 0
    for j in range(bins):
        start = multiply_add(pooling, <real>j, step, origin)
        sample, stop = 0, <Py_ssize_t>min(axis.grid, <double>GIANT_GRID)
        if axis.grid > GIANT_GRID:  # samples are a pixel apart, so take the centres of the pixels in the bin
            sample = <Py_ssize_t>min(max(<double>start, 0.0), <double>size)
            stop = <Py_ssize_t>min(max(<double>start + step, 0.0), <double>size)
        elif adaptive and start < -1:  # skip to the first sample on the map
            middle = stop
            while sample < middle:
                if sample_position(start, step, (sample + middle) // 2, grid) < -1:
                    sample = (sample + middle) // 2 + 1
                else:
                    middle = (sample + middle) // 2

        axis.bins[j].start = <int32_t>count
        while sample < stop:
            position = <real>sample if axis.grid > GIANT_GRID else sample_position(start, step, sample, grid)
            sample += 1
            if -1 <= position <= size:
                if count == room:
                    fits = False
                    break
                set_tap(&axis.taps[count], position, size)
                count += 1
            elif adaptive:
                break
        axis.bins[j].stop = <int32_t>count
    return fits


cdef inline int32_t clipped(double position, Py_ssize_t limit) noexcept nogil:
    return <int32_t>min(position, <double>limit) if position > 0 else 0


cdef void split_axis(
    const Pooling* pooling, real first, real last, Py_ssize_t bins, Py_ssize_t size, Axis* axis
) noexcept nogil:
    cdef real scale = <real>pooling.scale, inner = 0, step
    cdef double outer = 0
    cdef Py_ssize_t j, limit = size - 1 if pooling.binning == WHOLE_PIXELS_PS else size
    if pooling.binning == WHOLE_PIXELS_RFCN:
        inner = <real>floor(first + <real>0.5) * scale
        step = max((<real>floor(last + <real>0.5) + 1) * scale - inner, <real>0.1)
    else:
        outer = round(first * scale)
        step = <real>max(round(last * scale) - outer + (pooling.binning == WHOLE_PIXELS), 1.0)
    step /= <real>bins
    for j in range(bins):
        axis.bins[j].start = clipped(floor(<real>j * step + inner) + outer, limit)
        axis.bins[j].stop = max(clipped(ceil(<real>(j + 1) * step + inner) + outer, limit), axis.bins[j].start)


cdef inline Py_ssize_t table_bytes(const Pooling* pooling, Py_ssize_t taps) noexcept nogil:
    return (pooling.bins_down + pooling.bins_across) * sizeof(Range) + taps * is_sampled(pooling) * sizeof(Tap)


cdef bint find_bins(
    const Pooling* pooling, const real* roi, char* memory, Py_ssize_t room_down, Py_ssize_t room_across, Bins* bins
) noexcept nogil:
    """Build a box's tables in table_bytes of memory. Returns False if they had to be cut short."""
    bins.square_grid, bins.upcoming, bins.upcoming_winners = 0, NULL, NULL
    bins.down.bins = <Range*>memory
    bins.across.bins = bins.down.bins + pooling.bins_down
    if not is_sampled(pooling):
        split_axis(pooling, roi[2], roi[4], pooling.bins_down, pooling.height, &bins.down)
        split_axis(pooling, roi[1], roi[3], pooling.bins_across, pooling.width, &bins.across)
        return True
    bins.down.taps = <Tap*>(bins.across.bins + pooling.bins_across)
    bins.across.taps = bins.down.taps + room_down
    cdef bint fits = sample_axis(pooling, roi[2], roi[4], pooling.bins_down, pooling.height, room_down, &bins.down)
    fits &= sample_axis(pooling, roi[1], roi[3], pooling.bins_across, pooling.width, room_across, &bins.across)
    cdef double grid = bins.across.grid
    cdef bint whole = bins.across.bins[pooling.bins_across - 1].stop == pooling.bins_across * grid
    bins.square_grid = <int>grid if whole and grid == bins.down.grid and grid <= 2 else 0
    return fits


cdef inline bint is_off_axis(const Pooling* pooling, real first, real last, Py_ssize_t size) noexcept nogil:
    cdef Range pixels
    cdef Axis axis
    axis.bins = &pixels
    split_axis(pooling, first, last, 1, size, &axis)
    return pixels.start == pixels.stop


cdef inline bint is_usable(const Pooling* pooling, const real* roi, Py_ssize_t images) noexcept nogil:
    """Tell whether a box may be pooled.

    As on Ascend, an R-FCN box that is wholly off the map reads no image, so it may name any.
    """
    cdef real factor = <real>pooling.scale
    cdef real width = roi[3] * factor - roi[1] * factor, height = roi[4] * factor - roi[2] * factor
    if not (isfinite(width) and isfinite(height)):
        return False
    return 0 <= roi[0] < images or (
        pooling.binning == WHOLE_PIXELS_RFCN and images > 0 and isfinite(roi[0])
        and (is_off_axis(pooling, roi[1], roi[3], pooling.width)
             or is_off_axis(pooling, roi[2], roi[4], pooling.height)))


cdef inline Range bin_extent(const Pooling* pooling, const Axis* axis, Py_ssize_t i) noexcept nogil:
    """Return the pixels from the first to the last that a bin reads. An inverted box's taps run backwards."""
    if not is_sampled(pooling):
        return axis.bins[i]
    if axis.bins[i].start == axis.bins[i].stop:
        return Range(INT32_MAX, 0)
    cdef const Tap* first = axis.taps + axis.bins[i].start
    cdef const Tap* last = axis.taps + axis.bins[i].stop - 1
    return Range(min(first.low, last.low), max(first.high, last.high) + 1)


cdef inline Range axis_extent(const Pooling* pooling, const Axis* axis, Py_ssize_t bins) noexcept nogil:
    cdef Range whole = Range(INT32_MAX, 0), part
    cdef Py_ssize_t i
    for i in range(bins):
        part = bin_extent(pooling, axis, i)
        whole = Range(min(whole.start, part.start), max(whole.stop, part.stop))
    return whole


cdef double axis_reads(const Pooling* pooling, const Axis* axis, Py_ssize_t bins) noexcept nogil:
    cdef Py_ssize_t j, reads = 0
    for j in range(bins):
        reads += axis.bins[j].stop - axis.bins[j].start
    return reads * (2 if is_sampled(pooling) else 1)

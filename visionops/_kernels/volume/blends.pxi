# Trilinear sampling. Integers are blended as float32.

ctypedef fused element:
    uint8_t
    int16_t
    uint16_t
    float
    double


cdef inline vf widened(vi words, const element* _like) noexcept nogil:
    """Convert the integer in the low bytes of each lane, whose other bytes are 0."""
    if element is int16_t:
        words = vi_shift_right(vi_shift_left(words, 16), 16)
    return vf_from_int(words)


cdef inline void fetch_tap(const element* voxels, const int64_t* offsets, vector* tap) noexcept nogil:
    if vector is vd or element is float:
        tap[0] = gather_vector(<const char*>voxels, offsets, tap)
    else:
        tap[0] = widened(gather_words(<const char*>voxels, offsets, sizeof(element)), voxels)


cdef inline void fetch_pair(const element* voxels, const int64_t* offsets, vector* taps) noexcept nogil:
    """Fetch two taps that lie side by side, with one load for each lane."""
    cdef vi words
    cdef int bits = 8 * sizeof(element)
    if vector is vd:
        gather_double_pairs(<const char*>voxels, offsets, &taps[0], &taps[1])
    elif element is uint8_t or element is int16_t or element is uint16_t:
        words = gather_words(<const char*>voxels, offsets, 2 * sizeof(element))
        taps[0] = widened(vi_and(words, vi_splat((1 << bits) - 1)), voxels)
        taps[1] = widened(vi_shift_right_each(words, vi_splat(bits)), voxels)
    else:
        gather_float_pairs(<const char*>voxels, offsets, &taps[0], &taps[1])


cdef inline const element* tap_address(const element* voxels, const Volume* volume, int tap) noexcept nogil:
    return <const element*>advanced(<const char*>voxels, voxel_offset(volume, tap & 1, tap >> 1 & 1, tap >> 2))


cdef inline vector weighted_sum(const vector* taps, const vector* shares, const Rim* rim, bint fuses) noexcept nogil:
    """Blend as torch does: start from +0, and add each tap in turn. On a rim, skip those that are outside."""
    cdef vector total = splat(0, taps), weight, more
    cdef int tap
    for tap in range(8):
        weight = times(times(shares[2 * X + (tap & 1)], shares[2 * Y + (tap >> 1 & 1)]), shares[2 * Z + (tap >> 2)])
        more = add_product(taps[tap], weight, total, fuses)
        total = more if rim == NULL else chosen(rim.is_inside[tap], more, total)
    return total


cdef inline vector between(vector a, vector b, vector fraction, bint is_careful) noexcept nogil:
    """Go part of the way from a to b. The careful form cannot overflow, and ignores a tap that has no weight."""
    if not is_careful:
        return fused_sum(minus(b, a), fraction, a)
    cdef vector zero = splat(0, &a), rest = minus(splat(1, &a), fraction)
    return plus(if_greater(rest, zero, times(a, rest), zero), if_greater(fraction, zero, times(b, fraction), zero))


cdef inline vector by_differences(const vector* taps, const vector* shares, bint is_careful) noexcept nogil:
    """Blend along x, then y, then z, by the second taps' shares alone. A flat volume stays exactly flat."""
    cdef vector x = shares[2 * X + 1], y = shares[2 * Y + 1], z = shares[2 * Z + 1]
    cdef vector near = between(between(taps[0], taps[1], x, is_careful), between(taps[2], taps[3], x, is_careful), y,
                               is_careful)
    cdef vector far = between(between(taps[4], taps[5], x, is_careful), between(taps[6], taps[7], x, is_careful), y,
                              is_careful)
    return between(near, far, z, is_careful)


cdef inline vector blend_taps(
    const vector* taps, const vector* shares, const Rim* rim, Blending blending, const element* _like
) noexcept nogil:
    cdef bint are_floats = element is float or element is double
    if are_floats and blending == WEIGHTS:
        return weighted_sum(taps, shares, rim, False)
    if are_floats and LIBRARIES_FUSE and blending == FUSED_WEIGHTS:
        return weighted_sum(taps, shares, rim, True)
    cdef vector samples = by_differences(taps, shares, False)
    cdef vector zero_if_finite = minus(samples, samples)
    if are_floats and unlikely(not vm_all(is_greater(splat(1, taps), zero_if_finite))):
        return if_nan(zero_if_finite, by_differences(taps, shares, True), samples)
    return samples


cdef inline void store_all(element* target, vector samples) noexcept nogil:
    """Store LANES samples. A blend lies between its taps, so an integer needs no clamping."""
    if vector is vd or element is float:
        store_vector(target, samples)
    else:
        store_words(<char*>target, vf_round(samples), sizeof(element))


cdef inline void store_samples(element* target, int lanes, vector samples) noexcept nogil:
    cdef Reals spare
    if unlikely(lanes < LANES):
        store_all(<element*>&spare, samples)
        memcpy(target, &spare, lanes * sizeof(element))
    else:
        store_all(target, samples)


cdef void blend_any_span(
    const Sheet* sheet, int number, const Volume* volume, const element* voxels, const vector* fill, char* output,
    Blending blending,
) noexcept nogil:
    """Blend a span that is not OUTSIDE, with a gather for each tap."""
    cdef const Span* span = sheet.spans + number
    cdef const Cells* cells = sheet.cells + number
    cdef const Rim* rim = NULL
    cdef vector[8] taps
    cdef int tap
    if span.reach == RIM:
        rim = sheet.rims + number
        for tap in range(8):
            fetch_tap(voxels, rim.offsets[tap], &taps[tap])
            taps[tap] = chosen(rim.is_inside[tap], taps[tap], fill[0])
    else:
        prefetch_cells(cells, displaced(voxels, sheet.source_lead))
        for tap in range(8):
            fetch_tap(tap_address(voxels, volume, tap), cells.offsets, &taps[tap])
    store_samples(<element*>(output + span.target), span.lanes,
                  blend_taps(taps, shares_of(sheet, number, X, fill), rim, blending, voxels))


cdef inline void blend_spans(
    const Sheet* sheet, const Volume* volume, const element* voxels, vector fill, char* output, Blending blending
) noexcept nogil:
    """Blend each span. The usual one, whose taps lie in pairs, has half as many gathers."""
    cdef bint has_pairs = volume.strides[X] == sizeof(element)
    cdef const char* later_voxels = displaced(voxels, sheet.source_lead)
    cdef const element* rows[4]
    cdef vector[8] taps
    cdef const Span* span
    cdef const char* later_output = displaced(output, sheet.target_lead)
    cdef int count = sheet.count, number, row
    for row in range(4):
        rows[row] = tap_address(voxels, volume, 2 * row)
    for number in range(count):
        span = sheet.spans + number
        prefetch(later_output, span.target)
        if span.reach == INSIDE and has_pairs:
            prefetch_cells(sheet.cells + number, later_voxels)
            for row in range(4):
                fetch_pair(rows[row], sheet.cells[number].offsets, &taps[2 * row])
            store_samples(<element*>(output + span.target), span.lanes,
                          blend_taps(taps, shares_of(sheet, number, X, taps), NULL, blending, voxels))
        elif span.reach == OUTSIDE:
            store_samples(<element*>(output + span.target), span.lanes, fill)
        else:
            blend_any_span(sheet, number, volume, voxels, &fill, output, blending)


cdef void blend_sheet(
    const Sheet* sheet, const Volume* volume, const element* voxels, const char* fill, char* output, Blending blending
) noexcept nogil:
    """Sample one channel of a sheet."""
    cdef element value
    memcpy(&value, fill, sizeof(element))
    if element is double:
        blend_spans(sheet, volume, voxels, vd_splat(value), output, blending)
    else:
        blend_spans(sheet, volume, voxels, vf_splat(value), output, blending)

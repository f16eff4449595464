# The plan of a staged warp: a region of the output as square patches, in the order in which their sources end.
#
# Needs: types.pxi, maps.pxi.

cdef enum:
    PATCH = 16  # pixels a side: a cache line of floats
    REGION_PANELS = 8  # at most, one above another
    REGION_PATCHES = REGION_PANELS * PANEL_ROWS * BLOCK_PIXELS // (PATCH * PATCH)
    STRIP_ROWS = 4  # source rows that are staged together: a cache line of each column
    REGION_STRIPS = 320
    TALLEST_WINDOW = 64
    LONGEST_STAGED_SIDE = 1 << 16  # with the window, this keeps offsets exact in float32
    STAGED_PIXEL = 16  # bytes
    STAGE_BYTES = 400 << 10

cdef double LONGEST_STEP = 2  # source pixels for each one of the output, along either axis
cdef double LARGEST_SHRINK = 1.5  # of area; past it, most of what is staged would go unread

cdef struct Patch:
    int16_t row, col, rows  # within the region
    int16_t strips  # how many must be staged first, or 0 if it is blank

cdef struct Footprint:  # the first and last source pixels that a patch reads
    int32_t left, right, top, bottom

cdef struct Region:
    bint usable
    Area area
    const char* source  # of its image
    char* target  # its own corner
    Tracer[REGION_PANELS] tracers
    int patch_count, strip_count
    Patch[REGION_PATCHES] patches
    Range[REGION_STRIPS] strips  # the source columns that each must hold
    int32_t left, top  # the source pixel at the start of the stage
    int32_t window  # rows that the stage holds at a time
    int fetched_rows  # how many of its strips' rows have been prefetched
    Region* upcoming  # or NULL


cdef bint can_stage(const Sampler* sampler, MapKind kind) noexcept nogil:
    cdef const Image* source = &sampler.source
    return (QUICK_QUADS and may_take(STAGING)
            and sampler.layout == FLOAT_PLANES and source.channels == 3 and sampler.rescale == NULL
            and sampler.target.itemsize == sampler.target.col_stride == 4
            and (kind == MAP_AFFINE or sampler.positions == OWN_POSITIONS)
            and min(source.width, sampler.target.width, sampler.target.height) >= PATCH
            and max(source.width, source.height) <= LONGEST_STAGED_SIDE)


cdef inline bint suits_staging(const double* m) noexcept nogil:
    return (m[6] == 0 and m[7] == 0 and m[8] == 1 and fabs(m[2]) + fabs(m[5]) < 1e9
            and fabs(m[0]) + fabs(m[1]) <= LONGEST_STEP and fabs(m[3]) + fabs(m[4]) <= LONGEST_STEP
            and fabs(m[0] * m[4] - m[1] * m[3]) <= LARGEST_SHRINK)


cdef inline void bound_axis(vf* corners, int32_t origin, vi* first, vi* last) noexcept nogil:
    cdef vf least = vf_min(vf_min(corners[0], corners[1]), vf_min(corners[2], corners[3]))
    cdef vf most = vf_max(vf_max(corners[0], corners[1]), vf_max(corners[2], corners[3]))
    first[0] = vi_add(vf_round(vf_floor(least)), vi_splat(origin))
    last[0] = vi_add(vf_round(vf_floor(most)), vi_splat(origin + 1))


cdef int list_patches(const Region* region, Patch* patches, Footprint* footprints) noexcept nogil:
    """List a region's patches, and bound what each reads.

    Safety rests on these bounds. They use the sampler's own arithmetic, which is monotonic along both axes.
    """
    cdef const Tracer* tracer
    cdef vf[4] x, y
    cdef vf across
    cdef vi left, right, top, bottom
    cdef int row, rows, col, lane, corner, count = 0, last_col = region.area.cols - PATCH
    for row in range(0, region.area.rows, 16):
        tracer = &region.tracers[row // PANEL_ROWS]
        rows = min(region.area.rows - row, <int>PATCH)
        for col in range(0, region.area.cols, 16):
            lane = col // PATCH % LANES
            if lane == 0:  # the last patch of a row overlaps the one before
                across = vf_min(vf_fma(vf_lane_numbers(), vf_splat(PATCH), vf_splat(col)), vf_splat(last_col))
                for corner in range(4):
                    find_position(tracer, vf_add(across, vf_splat(tracer.left + corner % 2 * (PATCH - 1))),
                                  vf_splat(tracer.top + (row % PANEL_ROWS + corner // 2 * (rows - 1))), tracer.formula,
                                  &x[corner], &y[corner])
                bound_axis(x, tracer.origin_x, &left, &right)
                bound_axis(y, tracer.origin_y, &top, &bottom)
            patches[count] = Patch(<int16_t>row, <int16_t>min(col, last_col), <int16_t>rows, 0)
            footprints[count] = Footprint(
                int_lane(&left, lane), int_lane(&right, lane), int_lane(&top, lane), int_lane(&bottom, lane))
            count += 1
    return count


cdef inline bint touches(const Footprint* read, const Image* source) noexcept nogil:
    return (read.right >= 0) & (read.left < source.width) & (read.bottom >= 0) & (read.top < source.height)


cdef bint plan_region(Region* region, const Image* source) noexcept nogil:
    """Plan a region, given its area and tracers. Return False if the stage is too small."""
    cdef Patch[REGION_PATCHES] patches
    cdef Footprint[REGION_PATCHES] footprints
    cdef Footprint read, whole = Footprint(INT32_MAX, -INT32_MAX, INT32_MAX, -INT32_MAX)
    cdef int i, strip, count = list_patches(region, patches, footprints), window = 0
    for i in range(count):
        read = footprints[i]
        if touches(&read, source):
            whole = Footprint(min(whole.left, read.left), max(whole.right, read.right),
                              min(whole.top, read.top), max(whole.bottom, read.bottom))
    if whole.left > whole.right:
        whole = Footprint(0, 0, 0, 0)
    region.patch_count, region.strip_count = count, (whole.bottom - whole.top) // STRIP_ROWS + 1
    region.left, region.top = whole.left - 4, whole.top  # columns are staged by fours, which may pass either end
    region.fetched_rows = 0
    if region.strip_count > REGION_STRIPS:
        return False

    cdef int16_t[REGION_STRIPS + 2] places
    memset(places, 0, sizeof(places))
    for strip in range(region.strip_count):
        region.strips[strip] = Range(whole.right + 1, whole.left)
    for i in range(count):
        read = footprints[i]
        if touches(&read, source):
            patches[i].strips = <int16_t>((read.bottom - whole.top) // STRIP_ROWS + 1)
            window = max(window, patches[i].strips * STRIP_ROWS - (read.top - whole.top))
            for strip in range((read.top - whole.top) // STRIP_ROWS, patches[i].strips):
                region.strips[strip] = Range(min(region.strips[strip].start, read.left),
                                             max(region.strips[strip].stop, read.right + 1))
        places[patches[i].strips + 1] += 1
    for strip in range(region.strip_count):
        places[strip + 1] += places[strip]
    for i in range(count):
        region.patches[places[patches[i].strips]] = patches[i]
        places[patches[i].strips] += 1

    region.window = <int32_t>(divide_up(window, STRIP_ROWS) | 1) * STRIP_ROWS  # an odd number of cache lines
    cdef int64_t pixels = <int64_t>(whole.right + 4 - region.left) * region.window + region.strip_count * STRIP_ROWS
    return region.window <= TALLEST_WINDOW and pixels * STAGED_PIXEL <= STAGE_BYTES

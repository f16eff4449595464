# Where in the source an output pixel falls. Whole positions are pixel centres, and NaN is "outside".
#
# Needs: types.pxi.

ctypedef int Formula  # a sum of Positions, and of these:

cdef enum:
    PROJECTIVE = 1 << 8
    FROM_FIELD = 1 << 9
    OWN_AFFINE = 0
    OWN_PROJECTIVE = PROJECTIVE
    USUAL_TORCH = TORCH_GRID | FUSED_SCALING * FUSES  # a torch that was built for the same instruction set

cdef struct Tracer:  # a map, prepared for one panel
    Formula formula
    vf[9] terms
    vf half_width, half_height
    float left, top  # what the formula calls the panel's first column and row
    int32_t origin_x, origin_y  # added to every position, so float32 stays precise in images of any size
    const float* field_x
    const float* field_y


cdef inline bint is_projective(Formula formula) noexcept nogil:
    return formula & PROJECTIVE


cdef inline double tie_margin(const double* m) noexcept nogil:
    """Return a margin wider than float32's error within a panel, so that nearest sends all exact ties up."""
    cdef double step = max(fabs(m[0]) + fabs(m[1]), fabs(m[3]) + fabs(m[4]))
    return min((4 + <double>BLOCK_PIXELS * step) / 4194304, 0.0625)


cdef inline int32_t origin_near(double position, double size) noexcept nogil:
    return <int32_t>min(position, size) if position > 0 else 0


cdef void prepare_own(
    Tracer* tracer, const double* m, Py_ssize_t top, Py_ssize_t left, double height, double width, double shift
) noexcept nogil:
    cdef double col = left + 0.5, row = top + 0.5
    cdef double depth = m[6] * col + m[7] * row + m[8]
    cdef double x = m[0] * col + m[1] * row + m[2], y = m[3] * col + m[4] * row + m[5]
    tracer.formula = OWN_AFFINE if m[6] == 0 and m[7] == 0 and m[8] == 1 else OWN_PROJECTIVE
    tracer.left = tracer.top = 0
    tracer.origin_x, tracer.origin_y = origin_near(x / depth, width), origin_near(y / depth, height)

    # n/d - k = (n - k*d)/d, so moving the origin leaves the numerators linear.
    cdef double move_x = tracer.origin_x - shift, move_y = tracer.origin_y - shift
    cdef double[9] terms = [
        m[0] - move_x * m[6], m[1] - move_x * m[7], x - move_x * depth,
        m[3] - move_y * m[6], m[4] - move_y * m[7], y - move_y * depth,
        m[6], m[7], depth,
    ]
    cdef int i
    for i in range(9):
        tracer.terms[i] = vf_splat(<float>terms[i])


cdef void prepare_tracer(Tracer* tracer, const Sampler* sampler, const Map* map, const Area* panel) noexcept nogil:
    cdef float half_width = <float>(0.5 * sampler.source.width), half_height = <float>(0.5 * sampler.source.height)
    cdef const double* m = map.matrix
    cdef double middle = 0.5 if map.kind == MAP_AFFINE else 0  # torchvision's affine maps act about the middle
    cdef int i
    tracer.half_width, tracer.half_height = vf_splat(half_width), vf_splat(half_height)
    tracer.origin_x = tracer.origin_y = 0
    tracer.left = tracer.top = 0
    if map.kind == MAP_FIELD:
        tracer.formula = FROM_FIELD
        tracer.field_x, tracer.field_y = map.field_x, map.field_y
    elif sampler.positions == OWN_POSITIONS:
        prepare_own(tracer, m, panel.row, panel.col, sampler.source.height, sampler.source.width,
                    tie_margin(m) - 0.5 if sampler.taps == NEAREST else -0.5)
    else:
        tracer.formula = sampler.positions | (0 if map.kind == MAP_AFFINE else PROJECTIVE)
        tracer.left = <float>(panel.col + 0.5 - middle * sampler.target.width)
        tracer.top = <float>(panel.row + 0.5 - middle * sampler.target.height)
        for i in range(3):
            tracer.terms[i] = vf_splat(<float>m[i] / half_width)
            tracer.terms[3 + i] = vf_splat(<float>m[3 + i] / half_height)
            tracer.terms[6 + i] = vf_splat(<float>m[6 + i])


cdef inline vf row_part(vf down, const vf* terms, Formula formula) noexcept nogil:
    """Compute as much of `dot` as can be done before the column is known."""
    if not formula & TORCH_GRID:
        return vf_fma(down, terms[1], terms[2])
    return down if formula & FUSED_GRID else vf_mul(down, terms[1])


cdef inline vf dot_from_part(vf across, vf part, const vf* terms, Formula formula) noexcept nogil:
    if not formula & TORCH_GRID:
        return vf_fma(across, terms[0], part)
    if formula & FUSED_GRID:
        return vf_add(vf_fma(part, terms[1], vf_mul(across, terms[0])), terms[2])
    return vf_add(vf_add(vf_mul(across, terms[0]), part), terms[2])


cdef inline vf dot(vf across, vf down, const vf* terms, Formula formula) noexcept nogil:
    """Compute across * terms[0] + down * terms[1] + terms[2], rounded as the formula says."""
    return dot_from_part(across, row_part(down, terms, formula), terms, formula)


cdef inline vf stock_position(vf normalised, vf half_size, Formula formula) noexcept nogil:
    if formula & FUSED_SCALING:
        return vf_fma(vf_add(normalised, vf_splat(1)), half_size, vf_splat(-0.5))
    return vf_sub(vf_mul(vf_add(normalised, vf_splat(1)), half_size), vf_splat(0.5))


cdef inline void find_position(const Tracer* tracer, vf across, vf down, Formula formula, vf* x, vf* y) noexcept nogil:
    """Find the source position of some output pixels.

    torchvision's formulas follow its grid step for step. In an affine one, every step is monotonic.
    """
    cdef vf u = dot(across, down, tracer.terms, formula), v = dot(across, down, tracer.terms + 3, formula), depth
    if formula == OWN_PROJECTIVE:
        depth = dot(across, down, tracer.terms + 6, formula)
        depth = vf_select(vf_greater(depth, vf_splat(0)), depth, vf_splat(NAN))
        u, v = vf_div(u, depth), vf_div(v, depth)
    elif is_projective(formula):
        depth = dot(across, down, tracer.terms + 6, formula)
        u, v = vf_sub(vf_div(u, depth), vf_splat(1)), vf_sub(vf_div(v, depth), vf_splat(1))
    if formula & TORCH_GRID:
        u, v = stock_position(u, tracer.half_width, formula), stock_position(v, tracer.half_height, formula)
    x[0], y[0] = u, v


cdef inline void trace_matrix(Block* block, Tracer tracer, Area area, Formula formula) noexcept nogil:
    """Fill a block with a matrix's positions. The area counts from the tracer's panel."""
    cdef vf across, down
    cdef int r, _, v = 0
    for r in range(area.rows):
        down = vf_splat(tracer.top + (area.row + r))
        across = vf_add(vf_lane_numbers(), vf_splat(tracer.left + area.col))
        for _ in range(0, area.cols, 8):
            find_position(&tracer, across, down, formula, &block.x[v], &block.y[v])
            across = vf_add(across, vf_splat(LANES))
            v += 1


cdef void trace_field(
    const Sampler* sampler, const float* field, vf half_size, const Area* area, vf* positions
) noexcept nogil:
    """Read one axis of a field: source positions, or torchvision's grid of -1 to 1."""
    cdef int r, v, row_vectors = <int>divide_up(area.cols, LANES)
    for r in range(area.rows):
        positions[(r + 1) * row_vectors - 1] = vf_splat(0)
        memcpy(positions + r * row_vectors, field + (area.row + r) * sampler.target.width + area.col, area.cols * 4)
    for v in range(area.rows * row_vectors):
        if sampler.positions & TORCH_GRID:
            positions[v] = stock_position(positions[v], half_size, sampler.positions)
        elif sampler.taps == NEAREST:
            positions[v] = vf_floor(positions[v])
        else:
            positions[v] = vf_sub(positions[v], vf_splat(0.5))


cdef void trace(
    Block* block, const Sampler* sampler, const Tracer* tracer, const Area* panel, const Area* area
) noexcept nogil:
    """Fill a block with the pixels of an area of the output, each row padded to whole vectors."""
    cdef Area part = Area(area.row - panel.row, area.col - panel.col, area.rows, area.cols)
    cdef Py_ssize_t start, step = sampler.target.col_stride
    cdef int r, col, v = 0
    for r in range(part.rows):
        start = (area.row + r) * sampler.target.row_stride + area.col * step
        for col in range(0, part.cols, 8):
            block.target[v] = start + col * step
            block.lanes[v] = min(part.cols - col, <int>LANES)
            v += 1
    block.vectors, block.origin_x, block.origin_y = v, tracer.origin_x, tracer.origin_y

    if tracer.formula == FROM_FIELD:
        trace_field(sampler, tracer.field_x, tracer.half_width, area, block.x)
        trace_field(sampler, tracer.field_y, tracer.half_height, area, block.y)
    elif tracer.formula == OWN_PROJECTIVE:
        trace_matrix(block, tracer[0], part, OWN_PROJECTIVE)
    else:
        trace_matrix(block, tracer[0], part, tracer.formula)


cdef inline vf axis_coverage(vf position, int32_t origin, double size, bint soft) noexcept nogil:
    cdef vf after_start = vf_add(position, vf_splat(<float>origin))
    cdef vf before_end = vf_sub(vf_splat(<float>(size - origin)), position)
    cdef vf depth = vf_min(after_start, before_end)
    if soft:
        return vf_min(vf_max(vf_add(depth, vf_splat(0.5)), vf_splat(0)), vf_splat(1))
    return vf_keep(vf_greater(depth, vf_splat(0)), vf_splat(1))


cdef void trace_coverage(Block* block, const Area* area, const double* canvas, bint soft, vf* coverage) noexcept nogil:
    """Say how much of each pixel falls on a canvas, given as a matrix, a height and a width.

    Overwrites the block's positions.
    """
    cdef Tracer tracer
    cdef int v
    memset(&tracer, 0, sizeof(tracer))
    prepare_own(&tracer, canvas, area.row, area.col, canvas[9], canvas[10], 0 if soft else tie_margin(canvas))
    trace_matrix(block, tracer, Area(0, 0, area.rows, area.cols), OWN_PROJECTIVE)
    for v in range(block.vectors):
        coverage[v] = vf_mul(axis_coverage(block.x[v], tracer.origin_x, canvas[10], soft),
                             axis_coverage(block.y[v], tracer.origin_y, canvas[9], soft))

# What tiles of any size share: which jobs and maps suit them, and where their taps lie.
#
# The `permute` family includes this file too, with vectors of 16 lanes. So its positions are these, bit for bit.
#
# Needs: types.pxi, maps.pxi, integers.pxi, bounds.pxi.

cdef enum TileKind:
    NO_TILES
    COPIED  # nearest
    BLENDED  # our own bilinear


cdef bint fills_are_bytes(const Sampler* sampler) noexcept nogil:
    cdef Py_ssize_t channel
    cdef double fill
    for channel in range(sampler.source.channels):
        fill = fill_value(sampler.fill, channel)
        if not (0 <= fill <= 255 and fill == floor(fill)):
            return False
    return True


cdef TileKind tile_kind(const Sampler* sampler) noexcept nogil:
    """Choose the kind of tile that suits a job's arithmetic, whatever its layout."""
    if not may_take(TILING) or sampler.rescale != NULL or sampler.target.rows != NULL:
        return NO_TILES
    if max(sampler.source.width, sampler.source.height) >= FIXED_REACH:
        return NO_TILES
    if sampler.source.itemsize != sampler.target.itemsize:
        return NO_TILES
    if sampler.taps == NEAREST:
        return COPIED
    return BLENDED if sampler.in_integers and fills_are_bytes(sampler) else NO_TILES


cdef inline int32_t fixed_point(double value) noexcept nogil:
    return <int32_t><int64_t>floor(value * 65536 + 0.5)


cdef void prepare_fixed_point(Tracer* tracer, const double* m, const Area* panel) noexcept nogil:
    """Prepare Pillow's affine nearest for tiles. The terms are the bits of its 16.16 integers."""
    cdef int i
    memset(tracer, 0, sizeof(Tracer))
    tracer.formula, tracer.left, tracer.top = PILLOW_POSITIONS, <float>panel.col, <float>panel.row
    for i in range(0, 6, 3):
        tracer.terms[i] = vf_from_bits(vi_splat(fixed_point(m[i])))
        tracer.terms[i + 1] = vf_from_bits(vi_splat(fixed_point(m[i + 1])))
        tracer.terms[i + 2] = vf_from_bits(vi_splat(fixed_point(m[i + 2] + m[i] * 0.5 + m[i + 1] * 0.5)))


cdef inline bint is_pillows(Formula formula) noexcept nogil:
    return formula == PILLOW_POSITIONS


cdef inline vf tile_row_part(const Tracer* tracer, int axis, vf down) noexcept nogil:
    """Compute row_part of x or y, which are axes 0 and 1. Pillow's terms and parts are the bits of 16.16 integers."""
    cdef const vf* terms = tracer.terms + 3 * axis
    if is_pillows(tracer.formula):
        return vf_from_bits(vi_add(vi_mul(vf_round(down), vf_bits(terms[1])), vf_bits(terms[2])))
    return row_part(down, terms, tracer.formula)


cdef inline vf tile_position(const Tracer* tracer, int axis, vf across, vf part, Formula formula) noexcept nogil:
    """Compute one axis of find_position."""
    cdef vf position = dot_from_part(across, part, tracer.terms + 3 * axis, formula)
    if formula & TORCH_GRID:
        return stock_position(position, tracer.half_height if axis else tracer.half_width, formula)
    return position


cdef inline vi nearest_tap(const Tracer* tracer, int axis, vf across, vf part, Formula formula) noexcept nogil:
    if is_pillows(formula):
        return vi_shift_right(vi_add(vi_mul(vf_round(across), vf_bits(tracer.terms[3 * axis])), vf_bits(part)), 16)
    return vf_round(tile_position(tracer, axis, across, part, formula))


cdef inline vi first_tap(
    const Tracer* tracer, int axis, vf across, vf part, Formula formula, TileKind kind
) noexcept nogil:
    """Find the tap with the least x or y. Bilinear's terms are in 16.16, and what overflows that comes out far off."""
    cdef vi tap = nearest_tap(tracer, axis, across, part, formula)
    return vi_shift_right(tap, 16) if kind == BLENDED else tap


cdef double tile_error(const Sampler* sampler, const Tracer* tracer, const double* m, const Area* panel) noexcept nogil:
    """Bound how far a panel's positions stray from their exact ones. It is infinite for a map that tiles cannot do."""
    cdef Formula formula = tracer.formula
    if is_pillows(formula):
        return 1.0 / 4096  # its steps are rounded by 2^-17, and a tile takes at most 14 of them
    if formula != OWN_AFFINE and formula & ~FUSED_GRID != USUAL_TORCH:
        return INFINITY
    cdef double error = position_error(sampler, tracer, m, panel)
    return error if error < 0.25 else INFINITY


cdef inline double tap_reach(const double* steps, int cols, int rows, TileKind kind, double error) noexcept nogil:
    """Return how far a tap may lie past the least one, among some columns and rows of the output.

    Exact positions differ by at most `extent`, and each computed one is within `error` of its exact one. Rounding two
    numbers that differ by d, in any one way, leaves them at most floor(d) + 1 apart. Bilinear has a second tap.
    """
    cdef double extent = fabs(steps[0]) * (cols - 1) + fabs(steps[1]) * (rows - 1)
    return floor(extent + 2 * error) + (2 if kind == BLENDED else 1)


cdef inline void scale_to_fixed_point(Tracer* tracer) noexcept nogil:
    """Have an affine tracer of ours give positions in 16.16."""
    cdef int i
    for i in range(6):
        tracer.terms[i] = vf_mul(tracer.terms[i], vf_splat(FIXED_ONE))


cdef inline vi each_byte(int value) noexcept nogil:
    return vi_splat(<int32_t>(<uint8_t>value * 0x01010101U))

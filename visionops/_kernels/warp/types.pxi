# A warp cuts its output into panels, and works on a block of vectors at a time, in passes that fit in L1:
#
#   maps       the source position of each pixel
#   copy       nearest: copy elements straight to the output
#   bilinear   bilinear where all four taps are inside, with wide loads
#   integers   the same for uint8, where the arithmetic is our own
#   taps       every other case, a tap at a time: edges, borders, bicubic, odd strides
#   store      float samples to the output's dtype and layout
#
# job.pxi runs them over rectangles of a panel, which is the general path and suits any map. Three special paths are
# quicker where they apply. All do the same arithmetic, so the choice never shows in the result.
#
#   spans      any matrix with a constant border, with bounds and traffic
#   tiles      gentle affine maps of byte planes, with tile_taps, footprints, tile_copies and tile_blends
#   patches    affine bilinear of three float planes, with regions and staging
#
# Where the CPU has VBMI, the permute family has quicker tiles, for wider pixels too. It is asked before all of these.
#
# pillow.pxi does the same panels with Pillow's arithmetic.

cdef enum:
    PANEL_ROWS = 32
    BLOCK_PIXELS = 512
    BLOCK_VECTORS = BLOCK_PIXELS // 8
    RIM_PIXELS = 128
    GROUP = 4  # channels sampled together

cdef enum Layout:  # of the source, for bilinear
    NO_WIDE_LOADS
    BYTE_PLANES
    BYTE_PIXELS_3
    BYTE_PIXELS_4
    FLOAT_PLANES
    FLOAT_PIXELS  # 3 or more adjacent channels

cdef enum Route:  # where the interior's vectors come from, and where their samples go
    LIST_TO_SAMPLES
    ALL_TO_SAMPLES
    ALL_TO_PLANES  # of the source's dtype
    ALL_TO_PIXELS

cdef struct Area:  # of the output
    Py_ssize_t row, col
    int rows, cols

cdef struct Map:
    MapKind kind
    const double* matrix  # 3x3, from output points to source points
    const float* field_x  # [height, width] of the output
    const float* field_y

cdef struct Sampler:
    Image source
    Image target
    Interpolation taps
    Border border
    int positions  # a sum of Positions
    Blending blending
    Filling filling
    Layout layout
    bint copies  # whether elements are copied, not computed
    bint in_integers  # see integers.pxi
    bint outgrows_cache  # whether the source, batch and all, is large enough to repay prefetching
    Py_ssize_t next_image  # the distance to a batch's next image, if that should be prefetched
    bint gathers  # whether offsets fit in 32 bits and there is room for a 4-byte load
    bint packed_bytes  # whether one 4-byte load holds every channel of a pixel
    int32_t last_word  # the highest offset at which a 4-byte load stays inside the image
    const char* fill  # per channel: an element when copying, else a double
    const double* rescale  # a gain and a bias per channel, or NULL

# Another module's way through a panel. It returns False if the panel does not suit it.
ctypedef bint (*PanelWarp)(const Sampler* sampler, const Map* map, const Area* panel) noexcept nogil

cdef struct Lookahead:  # vector v of a block prefetches distance + offsets[v*LANES] of the source
    Py_ssize_t distance  # 0 for nothing
    const int32_t* offsets
    const int32_t* more_offsets  # a second place, for wide pixels

cdef struct Block:
    int vectors
    Py_ssize_t[BLOCK_VECTORS] target  # each vector's byte offset in the output
    int[BLOCK_VECTORS] lanes  # how many of its lanes to store

    int32_t origin_x, origin_y  # a source position is origin + (x, y)
    vf[BLOCK_VECTORS] x
    vf[BLOCK_VECTORS] y

    vi[BLOCK_VECTORS] offset  # in bytes, of the first tap
    Lookahead ahead  # interior only
    vi[BLOCK_VECTORS] upcoming  # offsets for it that are not this block's own
    vm[BLOCK_VECTORS] valid  # nearest only
    vf[BLOCK_VECTORS] fraction_x  # in integers, these two hold the bits of the Weights
    vf[BLOCK_VECTORS] fraction_y

    # Vector numbers, sorted by where their taps fall, so that loops over them do not branch.
    int inside_count, edge_count, outside_count
    uint8_t[BLOCK_VECTORS] inside
    uint8_t[BLOCK_VECTORS] edge
    uint8_t[BLOCK_VECTORS] outside

    vf[BLOCK_VECTORS][GROUP] samples


cdef inline double fill_value(const char* fill, Py_ssize_t channel) noexcept nogil:
    cdef double value
    memcpy(&value, fill + channel * 8, 8)
    return value


cdef inline int group_size(const Image* image, Py_ssize_t channel) noexcept nogil:
    return <int>min(<Py_ssize_t>GROUP, image.channels - channel)


cdef inline vi byte_offsets(const Image* image, vi row, vi col) noexcept nogil:
    return vi_add(vi_mul(row, vi_splat(<int32_t>image.row_stride)), vi_mul(col, vi_splat(<int32_t>image.col_stride)))


cdef inline void prefetch_ahead(
    const Lookahead* ahead, Py_ssize_t v, const char* plane, Py_ssize_t plane_stride, int planes, bint wide
) noexcept nogil:
    """Spread over a loop, prefetches overlap its arithmetic. In a burst before it, they would stall."""
    cdef int c
    for c in range(planes):
        prefetch(plane, ahead.distance + c * plane_stride + ahead.offsets[v * LANES])
    if wide:
        prefetch(plane, ahead.distance + ahead.more_offsets[v * LANES])

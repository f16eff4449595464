# A warp cuts its output into tiles, and works on a block of vectors at a time, in passes that fit in L1:
#
#   warp_maps      the source position of each pixel
#   warp_copy      nearest: copy elements straight to the output
#   warp_bilinear  bilinear where all four taps are inside, with wide loads
#   warp_taps      every other case, a tap at a time: edges, borders, bicubic, odd strides
#   warp_store     float samples to the output's dtype and layout
#
# warp.pxi runs them over rectangles of a tile, which suits any map. warp_spans.pxi runs them faster
# for matrices. Affine bilinear on three float planes has a way of its own, in warp_regions, warp_staging
# and warp_patches. All do the same arithmetic, so the choice never shows in the result.

cdef enum:
    TILE_ROWS = 32
    BLOCK_PIXELS = 512
    BLOCK_VECTORS = BLOCK_PIXELS // 8
    RIM_PIXELS = 128
    GROUP = 4  # channels sampled together

# The values of these four enums are repeated in visionops/_engine.py.
cdef enum MapKind:
    MAP_AFFINE
    MAP_PROJECTIVE
    MAP_FIELD

cdef enum Border:
    BORDER_CONSTANT
    BORDER_REPLICATE
    BORDER_REFLECT
    BORDER_WRAP

cdef enum Arithmetic:
    OWN
    STOCK  # torchvision's, with no fill
    STOCK_FILL_V1
    STOCK_FILL_V2

cdef enum Interpolation:  # the taps along one axis
    NEAREST = 1
    BILINEAR = 2
    BICUBIC = 4

cdef enum Layout:  # of the source, for bilinear
    NO_WIDE_LOADS
    BYTE_PLANES
    BYTE_PIXELS_3
    BYTE_PIXELS_4
    FLOAT_PLANES
    FLOAT_PIXELS  # 3 or more adjacent channels

cdef struct Area:  # of the output
    Py_ssize_t row, col
    int rows, cols

cdef struct Image:
    char* data
    Py_ssize_t channels, height, width
    Py_ssize_t channel_stride, row_stride, col_stride  # in bytes
    int itemsize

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
    Arithmetic arithmetic
    Layout layout
    bint copies  # whether elements are copied, not computed
    bint fused_grid  # whether torch's BLAS fuses the products that make its grid
    Py_ssize_t next_image  # the distance to a batch's next image, if that should be prefetched
    bint gathers  # whether offsets fit in 32 bits and there is room for a 4-byte load
    bint packed_bytes  # whether one 4-byte load holds every channel of a pixel
    int32_t last_word  # the highest offset at which a 4-byte load stays inside the image
    const char* fill  # per channel: an element when copying, else a double; NULL is zero
    const double* rescale  # a gain and a bias per channel, or NULL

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
    vi[BLOCK_VECTORS] valid  # nearest only
    vf[BLOCK_VECTORS] fraction_x
    vf[BLOCK_VECTORS] fraction_y

    # Vector numbers, sorted by where their taps fall, so that loops over them do not branch.
    int inside_count, edge_count, outside_count
    uint8_t[BLOCK_VECTORS] inside
    uint8_t[BLOCK_VECTORS] edge
    uint8_t[BLOCK_VECTORS] outside

    vf[BLOCK_VECTORS][GROUP] samples


cdef inline double fill_value(const char* fill, Py_ssize_t channel) noexcept nogil:
    cdef double value = 0
    if fill != NULL:
        memcpy(&value, fill + channel * 8, 8)
    return value


cdef inline char* pixel_address(const Image* image, Py_ssize_t channel, Py_ssize_t row, Py_ssize_t col) noexcept nogil:
    return image.data + (channel * image.channel_stride + row * image.row_stride + col * image.col_stride)


cdef inline int group_size(const Image* image, Py_ssize_t channel) noexcept nogil:
    return <int>min(<Py_ssize_t>GROUP, image.channels - channel)


cdef inline bint is_interleaved(const Image* image) noexcept nogil:
    return image.channel_stride == image.itemsize and image.col_stride == image.channels * image.itemsize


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


cdef Image image_of(const Array* array, bint channels_last) noexcept nogil:
    """The first image of [..., C, H, W] or [..., H, W, C]."""
    cdef Image image
    cdef int rows = array.ndim - (3 if channels_last else 2)
    cdef int channels = array.ndim - (1 if channels_last else 3)
    image.data = array.data
    image.itemsize = array.itemsize
    image.channels, image.channel_stride = array.shape[channels], array.strides[channels]
    image.height, image.row_stride = array.shape[rows], array.strides[rows]
    image.width, image.col_stride = array.shape[rows + 1], array.strides[rows + 1]
    # The stride of an axis of length 1 is arbitrary.
    if image.channels == 1:
        image.channel_stride = image.itemsize
    if image.height == 1:
        image.row_stride = 0
    if image.width == 1:
        image.col_stride = image.itemsize
    return image

# Every choice that Python passes to a kernel. enums.pyx exports them.

cpdef enum Interpolation:  # the value is the taps along one axis
    NEAREST = 1
    BILINEAR = 2
    BICUBIC = 4

cpdef enum Border:
    BORDER_CONSTANT
    BORDER_REPLICATE
    BORDER_REFLECT
    BORDER_WRAP

cpdef enum MapKind:
    MAP_AFFINE
    MAP_PROJECTIVE
    MAP_FIELD

cpdef enum Positions:  # how a warp finds where a pixel comes from; torch's are a sum of these
    OWN_POSITIONS = 0
    TORCH_GRID = 1  # from -1 to 1, then scaled to pixels
    FUSED_GRID = 2
    FUSED_SCALING = 4
    PILLOW_POSITIONS = 8  # doubles, or fixed point for nearest

cpdef enum Blending:  # of taps
    DIFFERENCES  # our own, which keeps a flat image exactly flat
    WEIGHTS  # torch's
    FUSED_WEIGHTS
    TRUNCATED_DOUBLES  # Pillow's
    FUSED_DOUBLES  # Pillow's on Arm, where its positions are fused too

cpdef enum Filling:  # what taps outside the image do
    FILL_TAPS  # they take the fill
    ZERO_TAPS  # they are 0, as in torchvision with no fill
    COVERAGE_V1  # they are 0, and then torchvision mixes in the fill
    COVERAGE_V2
    HARD_EDGE  # as in Pillow, they repeat the edge, and a pixel whose centre is outside is all fill

# Exported programs hold the values of these two, so they never change.
cpdef enum Binning:
    SAMPLED = 0
    SAMPLED_ALIGNED = 1
    WHOLE_PIXELS = 2  # roi_pool's
    WHOLE_PIXELS_PS = 3  # torchvision's ps_roi_pool, which never reads the last row or column
    WHOLE_PIXELS_PS_UNCLIPPED = 4  # the bins of torchvision's backward, which does
    WHOLE_PIXELS_RFCN = 5

cpdef enum Reduction:
    MEAN = 0
    MAXIMUM = 1
    MAXIMUM_CORNER = 2
    MAXIMUM_HIDING_NAN = 3  # torchvision's
    FUSED_MEAN = 4  # torchvision's on Arm

cpdef enum BoxFormat:
    XYXY
    XYWH
    CXCYWH
    CXCYWHR
    XYWHR
    XYXYXYXY

cpdef enum Measure:
    IOU
    IOF
    GIOU
    DIOU
    CIOU
    IOS  # the intersection over the smaller area

cpdef enum Kernel:  # of a resize
    BOX_KERNEL
    TRIANGLE_KERNEL
    HAMMING_KERNEL
    CUBIC_KERNEL
    LANCZOS_KERNEL
    MKS2013_KERNEL
    MKS2021_KERNEL

cpdef enum Summing:  # of the taps of torch's float32 resize, after the first
    FUSED_REMAINDER  # GCC's doing: unfused in whole groups of four, and then fused
    FUSED_SUMS
    UNFUSED_SUMS

cpdef enum ElementOp:  # of an element x, with two numbers a and b for its plane, and an amount k
    PRODUCT  # (x - a) * b
    QUOTIENT  # (x - a) / b
    MIXTURE  # x*b, with a*k added in one fused step
    FOLD  # b - x where x >= a, and otherwise x
    # In these, t is what the target holds already.
    MIXTURE_WITH_TARGET  # x*b + t*k
    STEP_TO_TARGET  # x + (t - x)*k
    FUSED_STEP_TO_TARGET

cpdef enum ColourOp:  # on the three channels of a tensor
    GREY
    SATURATION
    HUE

cpdef enum PixelOp:  # on a Pillow image
    BLEND  # two images, by an amount
    FUSED_BLEND  # as on Arm
    SCALE  # by an amount
    SHIFT_HUE  # by an amount, in 255ths of a turn
    TO_GREY
    DESATURATE  # to grey and back
    LOOK_UP  # in a table of 256 bytes for each channel
    DROP_PADDING  # to a tensor of interleaved bytes
    TO_UNIT_PLANES  # to a tensor of float32 planes, from 0 to 1
    PREMULTIPLY  # RGBA's colours by its alpha
    PREMULTIPLY_GREY  # LA's grey by its alpha, into all three colours
    UNDO_PREMULTIPLYING

# The choices that Python passes to this family's kernels. enums.pyx exports them.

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
    REORDER  # the channels, by 3 bytes that name the source of each
    LOOK_UP  # in a table of 256 bytes for each channel
    DROP_PADDING  # to a tensor of interleaved bytes
    TO_UNIT_PLANES  # to a tensor of float32 planes, from 0 to 1
    PREMULTIPLY  # RGBA's colours by its alpha
    PREMULTIPLY_GREY  # LA's grey by its alpha, into all three colours
    UNDO_PREMULTIPLYING

cpdef enum Overhang:  # what a window shows past the edge of an image a b c d
    FILL
    EDGE  # a a | a b c d | d d
    REFLECT  # c b | a b c d | c b
    SYMMETRIC  # b a | a b c d | d c

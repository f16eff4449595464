# The choices that Python passes to this family's kernels. enums.pyx exports them.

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

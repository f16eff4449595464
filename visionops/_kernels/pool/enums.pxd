# The choices that Python passes to this family's kernels. enums.pyx exports them.

# Exported programs hold the values of these two, so they never change.
cpdef enum Binning:
    SAMPLED = 0
    SAMPLED_ALIGNED = 1
    WHOLE_PIXELS = 2  # roi_pool's
    WHOLE_PIXELS_PS = 3  # torchvision's ps_roi_pool, which never reads the last row or column
    WHOLE_PIXELS_RFCN = 5

cpdef enum Reduction:
    MEAN = 0
    MAXIMUM = 1
    MAXIMUM_CORNER = 2
    MAXIMUM_HIDING_NAN = 3  # torchvision's
    FUSED_MEAN = 4  # torchvision's on Arm

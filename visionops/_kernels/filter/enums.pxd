# The choices that Python passes to this family's kernels. enums.pyx exports them.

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

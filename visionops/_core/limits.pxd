# The limits that several packages share. limits.pyx exports them.

cpdef enum:
    MAX_SIDE = 1 << 23  # of an image, in pixels. Up to here, a pixel's centre is exact in float32.

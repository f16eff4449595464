# The choices that Python passes to this family's kernels. enums.pyx exports them.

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

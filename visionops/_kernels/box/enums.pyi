"""enums.pxd has the values and their meanings."""

class BoxFormat(int): ...

XYXY: BoxFormat
XYWH: BoxFormat
CXCYWH: BoxFormat
CXCYWHR: BoxFormat
XYWHR: BoxFormat
XYXYXYXY: BoxFormat

class Measure(int): ...

IOU: Measure
IOF: Measure
GIOU: Measure
DIOU: Measure
CIOU: Measure
IOS: Measure

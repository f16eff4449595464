"""enums.pxd has the values and their meanings."""

from enum import IntEnum

class Interpolation(IntEnum): ...

NEAREST: Interpolation
BILINEAR: Interpolation
BICUBIC: Interpolation

class Border(IntEnum): ...

BORDER_CONSTANT: Border
BORDER_REPLICATE: Border
BORDER_REFLECT: Border
BORDER_WRAP: Border

class MapKind(IntEnum): ...

MAP_AFFINE: MapKind
MAP_PROJECTIVE: MapKind
MAP_FIELD: MapKind

class Positions(IntEnum): ...

OWN_POSITIONS: Positions
TORCH_GRID: Positions
FUSED_GRID: Positions
FUSED_SCALING: Positions

class Blending(IntEnum): ...

DIFFERENCES: Blending
WEIGHTS: Blending
FUSED_WEIGHTS: Blending

class Filling(IntEnum): ...

FILL_TAPS: Filling
ZERO_TAPS: Filling
COVERAGE_V1: Filling
COVERAGE_V2: Filling

class Binning(IntEnum): ...

SAMPLED: Binning
SAMPLED_ALIGNED: Binning
WHOLE_PIXELS: Binning
WHOLE_PIXELS_PS: Binning
WHOLE_PIXELS_PS_UNCLIPPED: Binning
WHOLE_PIXELS_RFCN: Binning

class Reduction(IntEnum): ...

MEAN: Reduction
MAXIMUM: Reduction
MAXIMUM_CORNER: Reduction
MAXIMUM_HIDING_NAN: Reduction

class BoxFormat(IntEnum): ...

XYXY: BoxFormat
XYWH: BoxFormat
CXCYWH: BoxFormat

class Measure(IntEnum): ...

IOU: Measure
IOF: Measure
GIOU: Measure
DIOU: Measure
CIOU: Measure

"""enums.pxd has the values and their meanings."""

class Interpolation(int): ...

NEAREST: Interpolation
BILINEAR: Interpolation
BICUBIC: Interpolation

class Border(int): ...

BORDER_CONSTANT: Border
BORDER_REPLICATE: Border
BORDER_REFLECT: Border
BORDER_WRAP: Border

class MapKind(int): ...

MAP_AFFINE: MapKind
MAP_PROJECTIVE: MapKind
MAP_FIELD: MapKind

class Positions(int): ...

OWN_POSITIONS: Positions
TORCH_GRID: Positions
FUSED_GRID: Positions
FUSED_SCALING: Positions
PILLOW_POSITIONS: Positions

class Blending(int): ...

DIFFERENCES: Blending
WEIGHTS: Blending
FUSED_WEIGHTS: Blending
TRUNCATED_DOUBLES: Blending
FUSED_DOUBLES: Blending

class Filling(int): ...

FILL_TAPS: Filling
ZERO_TAPS: Filling
COVERAGE_V1: Filling
COVERAGE_V2: Filling
HARD_EDGE: Filling

class Binning(int): ...

SAMPLED: Binning
SAMPLED_ALIGNED: Binning
WHOLE_PIXELS: Binning
WHOLE_PIXELS_PS: Binning
WHOLE_PIXELS_PS_UNCLIPPED: Binning
WHOLE_PIXELS_RFCN: Binning

class Reduction(int): ...

MEAN: Reduction
MAXIMUM: Reduction
MAXIMUM_CORNER: Reduction
MAXIMUM_HIDING_NAN: Reduction
FUSED_MEAN: Reduction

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

class Kernel(int): ...

BOX_KERNEL: Kernel
TRIANGLE_KERNEL: Kernel
HAMMING_KERNEL: Kernel
CUBIC_KERNEL: Kernel
LANCZOS_KERNEL: Kernel
MKS2013_KERNEL: Kernel
MKS2021_KERNEL: Kernel

class Summing(int): ...

FUSED_REMAINDER: Summing
FUSED_SUMS: Summing
UNFUSED_SUMS: Summing

class ElementOp(int): ...

PRODUCT: ElementOp
QUOTIENT: ElementOp
MIXTURE: ElementOp
FOLD: ElementOp
MIXTURE_WITH_TARGET: ElementOp
STEP_TO_TARGET: ElementOp
FUSED_STEP_TO_TARGET: ElementOp

class ColourOp(int): ...

GREY: ColourOp
SATURATION: ColourOp
HUE: ColourOp

class PixelOp(int): ...

BLEND: PixelOp
FUSED_BLEND: PixelOp
SCALE: PixelOp
SHIFT_HUE: PixelOp
TO_GREY: PixelOp
DESATURATE: PixelOp
LOOK_UP: PixelOp
DROP_PADDING: PixelOp
TO_UNIT_PLANES: PixelOp
PREMULTIPLY: PixelOp
PREMULTIPLY_GREY: PixelOp
UNDO_PREMULTIPLYING: PixelOp
IOS: Measure

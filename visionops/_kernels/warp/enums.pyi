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

"""enums.pxd has the values and their meanings."""

class Binning(int): ...

SAMPLED: Binning
SAMPLED_ALIGNED: Binning
WHOLE_PIXELS: Binning
WHOLE_PIXELS_PS: Binning
WHOLE_PIXELS_RFCN: Binning

class Reduction(int): ...

MEAN: Reduction
MAXIMUM: Reduction
MAXIMUM_CORNER: Reduction
MAXIMUM_HIDING_NAN: Reduction
FUSED_MEAN: Reduction

"""enums.pxd has the values and their meanings."""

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
REORDER: PixelOp
LOOK_UP: PixelOp
DROP_PADDING: PixelOp
TO_UNIT_PLANES: PixelOp
PREMULTIPLY: PixelOp
PREMULTIPLY_GREY: PixelOp
UNDO_PREMULTIPLYING: PixelOp

class Overhang(int): ...

FILL: Overhang
EDGE: Overhang
REFLECT: Overhang
SYMMETRIC: Overhang

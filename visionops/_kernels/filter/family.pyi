"""The interface of this family's module for every instruction set."""

from ..._core.jobs import Job
from ..._core.views import View
from .enums import Kernel, Summing

class Taps:
    def keep(self, first: int, stop: int, offset: int) -> Taps: ...

def resampling_taps(kernel: Kernel, inputs: int, outputs: int, start: float, step: float, stretch: float) -> Taps: ...
def box_taps(kernel: Kernel, inputs: int, outputs: int, low: float, high: float) -> Taps | None: ...
def torch_taps(
    kernel: Kernel, inputs: int, outputs: int, antialias: bool, is_single: bool, fuses: bool
) -> Taps | None: ...
def can_blur(sigma: float) -> bool: ...

class Separable(Job):
    def __init__(
        self, source: View, target: View, channels_last: bool, down: Taps, across: Taps, rescale: bytes | None
    ) -> None: ...

class ByteResize(Job):
    def __init__(
        self, source: View, target: View, channels_last: bool, down: Taps | None, across: Taps | None, down_first: bool
    ) -> None: ...

class Pick(Job):
    def __init__(self, source: View, target: View, channels_last: bool, rows: View, cols: View) -> None: ...

class BoxBlur(Job):
    def __init__(self, source: View, target: View, sigma_x: float, sigma_y: float) -> None: ...

class Smooth(Job):
    def __init__(self, source: View, target: View, channels_last: bool) -> None: ...

class FloatResize(Job):
    def __init__(
        self, source: View, target: View, down: Taps | None, across: Taps | None, summing: Summing
    ) -> None: ...

class Bilinear(Job):
    def __init__(self, source: View, target: View, *, by_corners: bool, fuses: bool, fuses_positions: bool) -> None: ...

class SliverPass(Job):
    def __init__(self, source: View, target: View, taps: Taps) -> None: ...

class Convolve(Job):
    def __init__(self, source: View, target: View, weights: View, down: View | None, across: View | None) -> None: ...

"""The interface of this family's module for every instruction set."""

from ..._core.jobs import Job
from ..._core.views import View
from ..warp.enums import Border, Interpolation

class GridSample(Job):
    def __init__(
        self,
        source: View,
        target: View,
        interpolation: Interpolation,
        grid: View,
        padding: Border,
        *,
        aligns_corners: bool,
        is_like_arm: bool,
    ) -> None: ...

class AffineWarp(Job):
    def __init__(
        self, source: View, target: View, interpolation: Interpolation, inverses: View, border: Border, fills: View
    ) -> None: ...

class TrilinearResize(Job):
    def __init__(
        self,
        source: View,
        target: View,
        scales: tuple[float, ...],
        *,
        aligns_corners: bool,
        fuses_sums: bool,
        fuses_positions: bool,
    ) -> None: ...

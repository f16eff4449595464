"""The interface of every instruction set's module. The docstrings are in the .pxi files."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

_Buffer = np.ndarray | bytes

class _Job:
    units: int
    def run(self, start: int, stop: int) -> None: ...

class Warp(_Job):
    nanoseconds: float
    def __init__(
        self,
        source: np.ndarray | Tensor,
        target: np.ndarray | Tensor,
        channels_last: bool,
        kind: int,
        geometry: _Buffer | tuple[np.ndarray, np.ndarray],
        map_count: int,
        taps: int,
        border: int,
        fill: _Buffer | None,
        arithmetic: int = 0,
        fused_grid: bool = False,
        rescale: np.ndarray | None = None,
        canvases: np.ndarray | None = None,
        canvas_fills: _Buffer | None = None,
    ) -> None: ...

class Separable(_Job):
    def __init__(
        self,
        source: np.ndarray,
        target: Tensor,
        row_starts: np.ndarray,
        row_weights: np.ndarray,
        col_starts: np.ndarray,
        col_weights: np.ndarray,
        rescale: np.ndarray | None,
    ) -> None: ...

class Pool(_Job):
    nanoseconds: float
    shares_units: bool
    abandoned: bool
    def __init__(
        self,
        maps: np.ndarray | Tensor,
        rois: bytes,
        pooled: np.ndarray | Tensor,
        winners: np.ndarray | Tensor | None,
        binning: int,
        reduction: int,
        position_sensitive: bool,
        bins_down: int,
        bins_across: int,
        scale: float,
        sampling_ratio: int,
        backward: bool,
    ) -> None: ...
    def assist(self) -> None: ...

class Overlap(_Job):
    def __init__(
        self,
        first: np.ndarray | Tensor,
        second: np.ndarray | Tensor,
        output: np.ndarray | Tensor,
        indices: np.ndarray | Tensor | None,
        itemsize: int,
        batch: int,
        rows: int,
        cols: int,
        box_format: int,
        measure: int,
        offset: float,
        area_padding: float,
        paired: bool,
        keeps_nan: bool,
    ) -> None: ...

class Coder(_Job):
    def __init__(
        self,
        anchors: np.ndarray,
        values: np.ndarray,
        output: np.ndarray,
        itemsize: int,
        count: int,
        classes: int,
        decodes: bool,
        means: Sequence[float],
        stds: Sequence[float],
        offset: float,
        padding: float,
        absolute: bool,
        largest_log_ratio: float,
        bounds: tuple[float, float] | None,
    ) -> None: ...

def advise_huge_pages(address: int, size_bytes: int) -> None: ...
def checked_rois(rois: np.ndarray | Tensor, itemsize: int, images: int, scale: float) -> bytes: ...
def nms(
    boxes: np.ndarray,
    itemsize: int,
    order: np.ndarray,
    classes: np.ndarray | None,
    threshold: float,
    limit: int,
    keep: np.ndarray,
) -> int: ...
def triangle_filter(
    start: float, step: float, low: int, high: int, radius: float, starts: np.ndarray, weights: np.ndarray
) -> None: ...

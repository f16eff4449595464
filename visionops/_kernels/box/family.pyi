"""The interface of this family's module for every instruction set."""

from ..._boxes.engine import Coding, Metric
from ..._core.jobs import Job
from ..._core.views import View
from .enums import BoxFormat, Measure

class Overlap(Job):
    def __init__(
        self, first: View, second: View, output: View, indices: View | None, metric: Metric, paired: bool
    ) -> None: ...

class Coder(Job):
    def __init__(self, anchors: View, values: View, output: View, coding: Coding, decodes: bool) -> None: ...

def nms(
    boxes: View,
    scores: View,
    classes: View | None,
    format: BoxFormat,
    measure: Measure,
    threshold: float,
    limit: int,
    shifts: bool,
    tensor: bool,
    owners: View | None,
) -> View: ...
def soft_nms(
    boxes: View, scores: View, format: BoxFormat, threshold: float, sigma: float, least: float, tensor: bool
) -> tuple[View, View]: ...
def prepare_rotated(boxes: View, format: BoxFormat, name: str) -> View: ...
def doubtful_pairs(first: View, second: View) -> tuple[View, View]: ...

class RotatedOverlap(Overlap): ...

class PackedMasks(Job):
    def __init__(self, masks: View) -> None: ...

class MaskOverlap(Job):
    def __init__(self, first: PackedMasks, second: PackedMasks, output: View, measure: Measure) -> None: ...

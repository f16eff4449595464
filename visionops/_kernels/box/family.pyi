"""The interface of this family's module for every instruction set."""

from ..._boxes.engine import Coding, Metric
from ..._core.jobs import Job
from ..._core.views import View

class Overlap(Job):
    def __init__(
        self, first: View, second: View, output: View, indices: View | None, metric: Metric, paired: bool
    ) -> None: ...

class Coder(Job):
    def __init__(self, anchors: View, values: View, output: View, coding: Coding, decodes: bool) -> None: ...

def nms(
    boxes: View, scores: View, classes: View | None, threshold: float, limit: int, shifts: bool, tensor: bool
) -> View: ...

"""The interface of this family's module for every instruction set."""

from ..._core.jobs import Job
from ..._core.views import View

class Separable(Job):
    def __init__(
        self,
        source: View,
        target: View,
        row_starts: View,
        row_weights: View,
        col_starts: View,
        col_weights: View,
        rescale: bytes | None,
    ) -> None: ...

def triangle_filter(
    start: float, step: float, low: int, high: int, radius: float, starts: View, weights: View
) -> None: ...

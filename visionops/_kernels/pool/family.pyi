"""The interface of this family's module for every instruction set."""

from ..._core.jobs import Job
from ..._core.views import View
from ..._pooling.engine import Spec

class Pool(Job):
    def __init__(
        self, spec: Spec, maps: View, rois: bytes, pooled: View, winners: View | None, backward: bool
    ) -> None: ...

def checked_rois(rois: View, itemsize: int, spec: Spec, map_shape: tuple[int, ...]) -> bytes: ...
def suits_direct_pooling(spec: Spec, maps: View) -> bool: ...

class DirectPool(Pool): ...

class RotatedPool(Job):
    def __init__(
        self, maps: View, frames: View, pooled: View, settings: tuple[int, int, int], backward: bool
    ) -> None: ...

class Deform(Job):
    def __init__(
        self,
        geometry: tuple[int, ...],
        maps: View,
        offsets: View,
        mask: View | None,
        columns: View,
        gradients: tuple[View | None, ...] | None = ...,
        cuts_slopes: bool = ...,
    ) -> None: ...

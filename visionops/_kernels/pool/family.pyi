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

"""The interface of this family's module for every instruction set."""

from ..._core.jobs import Job
from ..._core.views import View
from ..common.enums import PixelOp

class Pixels(Job):
    def __init__(
        self, op: PixelOp, source: View, target: View, second: View | bytes | None = None, amount: float = 0
    ) -> None: ...

def equalizing_table(picture: View) -> bytes: ...
def stretching_table(picture: View) -> bytes: ...
def grey_total(picture: View) -> int: ...

"""The interface of this family's module for every instruction set."""

from ..._core.jobs import Job
from ..._core.views import View
from .enums import ColourOp, ElementOp, Overhang, PixelOp

class Pixels(Job):
    def __init__(
        self, op: PixelOp, source: View, target: View, second: View | bytes | None = None, amount: float = 0
    ) -> None: ...

class Elements(Job):
    def __init__(
        self, op: ElementOp, source: View, target: View, numbers: bytes, amount: float, clamps: bool
    ) -> None: ...

class Colours(Job):
    def __init__(self, op: ColourOp, source: View, target: View, amount: float, is_v1: bool, fuses: bool) -> None: ...

class Equalize(Job):
    def __init__(self, source: View, target: View) -> None: ...

class Extremes(Job):
    def __init__(self, source: View, target: View) -> None: ...

class Window(Job):
    def __init__(
        self,
        source: View,
        target: View,
        down: tuple[int, int, int, int],
        across: tuple[int, int, int, int],
        overhang: Overhang,
        fill: bytes | None,
        table: bytes | None,
        line: bytes | None,
    ) -> None: ...

def equalizing_table(picture: View) -> bytes: ...
def stretching_table(picture: View) -> bytes: ...
def grey_total(picture: View) -> int: ...
def grey_means(images: View, fuses: bool) -> list[float]: ...
def fill_picture(source: View, picture: View) -> None: ...

"""The interface of this family's module for every instruction set."""

from ..._core.views import View

class Jpeg:
    obstacle: str | None
    width: int
    height: int
    channels: int
    has_metadata: bool
    is_4_4_0: bool
    def __init__(self, file: bytes | View) -> None: ...
    def decode(self, target: View, left: int = 0, top: int = 0, *, bgr: bool = False) -> str | None: ...

def unfilter(
    filtered: View,
    shape: tuple[int, int, int],
    target: View,
    left: int,
    top: int,
    picks: bytes,
    *,
    palette: bytes | None = None,
    background: bytes | None = None,
    makes_grey: bool = False,
) -> str | None: ...
def copy_pixels(source: View, target: View) -> None: ...

from .types import Choice, Size
from .views import View

def dimensions(shape: tuple[int, ...], channels_last: bool) -> tuple[int, int, int]: ...
def resized(shape: tuple[int, ...], size: Size, channels_last: bool) -> tuple[int, ...]: ...

class Image:
    view: View
    channels_last: bool
    channels: int
    height: int
    width: int
    leading: tuple[int, ...]

    def __init__(self, image: object, layout: Choice | None) -> None: ...

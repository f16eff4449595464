from collections.abc import Iterable, Sequence

from PIL.Image import Image

from .views import View

def find_layout(
    probes: Sequence[tuple[object, bytes, int, int, int]], guesses: Iterable[tuple[int, int, int]]
) -> bool: ...
def read(image: Image, writable: bool = False) -> View: ...
def new(like: Image, mode: str, size: tuple[int, int]) -> tuple[Image, View]: ...

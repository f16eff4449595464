from typing import Any

from .views import View

TABLE_BYTES: int

class Tally:
    def __init__(self, memory: View) -> None: ...
    def add(self, key: tuple[str | None, ...]) -> None: ...
    def counts(self) -> list[tuple[Any, int]]: ...

"""The interface of this family's module for every instruction set."""

from ..._core.views import View

LANE_COUNT: int
FUSES_FMA: bool
VALUE_BYTES: int

def apply(name: str, values: View) -> None: ...

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torchvision.transforms import InterpolationMode

from visionops._kernels.pixel.enums import Overhang
from visionops.transforms._steps import Fills, Move, Reader

class Facts:
    obstacle: str | None  # why the step must run as it is
    is_v2: bool
    is_group: bool
    chance: float | None  # a toss under this applies the step
    tensors: list[tuple[Tensor, Any]]  # those among its settings, with their numbers, which may change in place
    key: str  # the same for any two steps that change or fill levels alike
    op: str | None  # what a step that changes levels is counted as
    numbers: Any  # a Normalize's means and deviations
    reader: Reader | None  # None for such steps. The other fields are for steps that move pixels.
    draws: bool  # whether it is of v2, and has parameters to draw
    flip: Move | None
    interpolation: InterpolationMode | None  # None if torchvision would refuse it
    fills: Fills
    padding_mode: str
    overhang: Overhang | None  # None if its padding must run as it is

def size_for_floor(compose: Any, *inputs: Any) -> int | None: ...
def obstacle(step: Any) -> str | None: ...
def swap_observer(observer: Callable[..., Any] | None) -> Callable[..., Any] | None: ...
def plan(compose: Any, *inputs: Any) -> object: ...
def run(plan: Any, variant: None) -> Any: ...

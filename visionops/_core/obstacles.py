from collections.abc import Callable
from enum import Enum


class Obstacle(Enum):
    """Why a kernel may not read a value. The values are the reasons that the plugin's stats() shows."""

    NOT_A_TENSOR = "not a tensor"
    SUBCLASS = "tensor subclass"
    DEVICE = "not on the CPU"
    LAYOUT = "not a plain strided tensor"
    NEGATIVE_VIEW = "a negated view"
    DTYPE = "unsupported dtype"
    GRADIENT = "needs a gradient"
    TRACING = "tracing"
    DISPATCH_MODE = "dispatch mode"
    FUNCTION_MODE = "function mode"
    TRANSFORM = "torch.func transform"
    FORWARD_MODE = "forward-mode autograd"
    UNKNOWN_TORCH = "this torch hides its modes"


class Fallback(Exception):
    """Hands a call of the plugin's to the original. `instead` calls that in a way that avoids one of its faults."""

    def __init__(self, reason: str, instead: Callable[[], object] | None = None) -> None:
        self.reason, self.instead = reason, instead  # the reason is what stats() shows

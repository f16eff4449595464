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
    TRANSFORM = "torch.func transform"

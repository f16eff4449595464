"""Decides whether a call may leave its library."""

import sys
from collections.abc import Callable

import torch
from torch import Tensor
from torchvision import tv_tensors

from visionops._core.admission import admit, mode_obstacle
from visionops._core.views import View

UNUSUAL = "unusual argument"

_WRAPPERS = (tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask, tv_tensors.BoundingBoxes)
_return_types = sys.modules.get("torchvision.tv_tensors._torch_function_helpers")
_ANY_TENSOR = torch.empty(0, device="cpu")


class Fallback(Exception):
    """Hands a call to the original. `instead` calls that in a way that avoids one of its faults."""

    def __init__(self, reason: str, instead: Callable[[], object] | None = None) -> None:
        self.reason, self.instead = reason, instead  # the reason is what stats() shows


def check_modes() -> None:
    if (obstacle := mode_obstacle(_ANY_TENSOR)) is not None:
        raise Fallback(obstacle.value)


def plain(value: object) -> View:
    """A view of a tensor that a kernel may read, with nobody watching."""
    check_modes()
    if type(value) is not Tensor:
        if type(value) not in _WRAPPERS:
            raise Fallback("tensor subclass" if isinstance(value, Tensor) else "not a tensor")
        if getattr(_return_types, "_TORCHFUNCTION_SUBCLASS", True):
            raise Fallback("TVTensor return type")
    view = admit(value)
    if not isinstance(view, View):
        raise Fallback(view.value)
    if view.dtype is None and view.itemsize == 1:
        raise Fallback("unsupported dtype")
    return view

"""Decides whether a call may leave its library."""

import sys

import numpy as np
import torch
from torch import Tensor
from torchvision import tv_tensors

from visionops._core.admission import admit, mode_obstacle
from visionops._core.obstacles import Fallback
from visionops._core.views import View

UNUSUAL = "unusual argument"

_REALS = (float, int, np.floating, np.integer)
_WRAPPERS = (tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask, tv_tensors.BoundingBoxes)
_return_types = sys.modules.get("torchvision.tv_tensors._torch_function_helpers")
_ANY_TENSOR = torch.empty(0, device="cpu")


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


def real(value: object, limit: float = 1e6) -> float:
    """A number of Python's or NumPy's, which is finite and not absurdly large."""
    if isinstance(value, _REALS) and -limit < value < limit:
        return float(value)
    raise Fallback(UNUSUAL)

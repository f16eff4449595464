"""Decides whether a call may leave its library."""

import sys

import numpy as np
import torch
from torch import Tensor
from torchvision import tv_tensors

from visionops._core.admission import mode_obstacle, unwatched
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
    if type(value) in _WRAPPERS:
        check_modes()
        if getattr(_return_types, "_TORCHFUNCTION_SUBCLASS", True):
            raise Fallback("TVTensor return type")
        value = value.as_subclass(Tensor)  # type: ignore[attr-defined]
    return unwatched(value)


def real(value: object, limit: float = 1e6) -> float:
    """A number of Python's or NumPy's, which is finite and not absurdly large."""
    if isinstance(value, _REALS) and -limit < value < limit:
        return float(value)
    raise Fallback(UNUSUAL)

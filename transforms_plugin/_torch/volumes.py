"""What the ops on volumes share."""

import torch
from torch import Tensor

from visionops._core.limits import MAX_SIDE
from visionops._core.views import View

from .._shared.guard import flushes_denormals
from .._shared.plans import Decline
from .._shared.targets import Library

TORCH = Library("torch", needs_vectors=True)


def float_volumes(input: Tensor) -> View | Decline:
    """Return a view of a batch [N, C, D, H, W] of float32 or float64."""
    if input.dtype not in (torch.float32, torch.float64):
        return Decline("unsupported dtype")
    if input.ndim != 5:
        return Decline("unsupported number of dimensions")
    volumes = View(input)
    if volumes.size == 0 or max(volumes.shape[2:]) > MAX_SIDE:
        return Decline("empty or very large volume")
    if flushes_denormals():  # torch's other threads may not, so its result depends on which of them works
        return Decline("denormals are flushed")
    return volumes

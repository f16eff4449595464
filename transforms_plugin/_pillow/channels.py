"""Reorders a PIL image's channels in one pass. torchvision makes a tensor of it, indexes that, and converts it back."""

from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image

from visionops._core.pictures import new, read
from visionops._kernels.pixel import enums
from visionops._pixels import engine

from .._shared.guard import check_modes, dense_tensor
from .._shared.places import Function, private_module
from .._shared.plans import Decline, unusual
from .._shared.targets import Target
from .common import NO_INFO, PILLOW, UNREADABLE, check_picture, sample


@dataclass(slots=True)
class OrderPlan:
    picture: Image.Image
    order: bytes  # the source of each channel


def plan_order(picture: Any, permutation: Any) -> OrderPlan | Decline:
    if decline := check_picture(picture, ("RGB",)) or check_modes():
        return decline
    tensor = dense_tensor(permutation)
    if tensor is not None and tensor.dtype is torch.int64 and tensor.is_cpu and tensor.shape == (3,):
        permutation = tensor.tolist()  # as torchvision's own transforms pass it
    if type(permutation) not in (list, tuple) or len(permutation) != 3:
        return unusual("permutation")
    if not all(type(channel) is int and 0 <= channel < 3 for channel in permutation):
        return unusual("permutation")
    return OrderPlan(picture, bytes(permutation))


def run_order(plan: OrderPlan, variant: None) -> Image.Image | Decline:
    source = read(plan.picture)
    if source is None:
        return UNREADABLE
    result, pixels = new(NO_INFO, "RGB", plan.picture.size)
    engine.convert(enums.REORDER, source, pixels, plan.order)
    return result


def _checks() -> list[tuple[Any, ...]]:
    return [(sample("RGB", 37, 5), [1, 2, 0])]


_PERMUTE = Function(
    private_module("torchvision.transforms.v2.functional._color"), "_permute_channels_image_pil(image, permutation)"
)
TARGETS = [Target("permute_channels", _PERMUTE, plan_order, run_order, _checks, library=PILLOW)]

"""What the adapters for image tensors share."""

import struct

import torch
from torch import Tensor

from visionops._core.views import View

from .._shared.layouts import Layout
from .._shared.places import private_module
from .._shared.plans import Decline
from .._shared.self_check import tensor_pattern
from .._shared.targets import Library

V1 = private_module("torchvision.transforms._functional_tensor")
V2_COLOUR = private_module("torchvision.transforms.v2.functional._color")
V2_GEOMETRY = private_module("torchvision.transforms.v2.functional._geometry")
V2_MISC = private_module("torchvision.transforms.v2.functional._misc")
IMAGE_OPS = Library("torchvision", needs_vectors=True)

UNUSUAL_STRIDES = Decline("unusual strides")
MANY_CHANNELS = Decline("many interleaved channels")
MOST_INTERLEAVED_CHANNELS = 4
TINY = 1024  # elements, which leaves MNIST to torch, and takes CIFAR

pair = struct.Struct("2f").pack


def keeps_order(image: View, result: Layout) -> bool:
    """Tell whether a result is interleaved if the image is, and otherwise planar."""
    return result.is_interleaved() if image.has_whole_pixels() else result.is_contiguous()


def keeps_order_or_splits(image: View, result: Layout) -> bool:
    """Tell whether a result keeps the image's order or is planar. The filters can write either."""
    return result.is_contiguous() or keeps_order(image, result)


def has_many_interleaved_channels(image: View, most: int = MOST_INTERLEAVED_CHANNELS) -> bool:
    return image.shape[-3] > most and image.has_whole_pixels()


def samples() -> list[Tensor]:
    """Make inputs for checks: floats, whose last bits show the order of the steps, and bytes. Each in both layouts."""
    interleaved, planar = tensor_pattern(2, 11, 13, 3).permute(0, 3, 1, 2), tensor_pattern(3, 9, 21)
    return [interleaved / 240 - 0.03, planar / 256, interleaved[0].to(torch.uint8), planar.to(torch.uint8)]


def batch_of_one(image: Tensor) -> Tensor:
    """Make an interleaved batch as users do, whose first stride does not show that it is channels-last."""
    return image.permute(1, 2, 0).contiguous().permute(2, 0, 1)[None]

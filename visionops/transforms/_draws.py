"""Draws a geometric transform's parameters, as it would itself, and names them as v2 does."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision import transforms as v1
from torchvision.transforms import v2

from .._core.types import Size
from .._warps import stock

Drawn = dict[str, Any]
GROUPS = (v1.RandomApply, v2.RandomApply)


@functools.lru_cache(maxsize=64)
def _stand_in(size: Size) -> Tensor:
    """Make an empty image from which to draw parameters. Parameters depend on nothing but the image's size."""
    return torch.empty(0, *size, device="cpu")


def applied(transforms: Sequence[Any]) -> Iterator[Any]:
    """Yield the steps that apply this time.

    Each is tossed for only when asked for, which keeps the order of the draws.
    """
    for transform in transforms:
        if "p" in vars(transform):
            toss, chance = torch.rand(1).item(), np.float32(transform.p)
            if toss > chance or (toss == chance and type(transform) is not v1.RandomApply):
                continue
        yield from applied(transform.transforms) if type(transform) in GROUPS else [transform]


def padding_of(padding: Any) -> list[int]:
    """Return left, top, right and bottom."""
    amounts = [padding or 0] if not isinstance(padding, (list, tuple)) else list(padding)
    return amounts * (4 // len(amounts))


def _affine(transform: v1.RandomAffine, size: Size) -> Drawn:
    drawn = transform.get_params(transform.degrees, transform.translate, transform.scale, transform.shear, size[::-1])
    return dict(zip(("angle", "translate", "scale", "shear"), drawn))


def _perspective(transform: v1.RandomPerspective, size: Size) -> Drawn:
    return {
        "coefficients": stock.perspective_coefficients(*transform.get_params(*size[::-1], transform.distortion_scale))
    }


def _resized_crop(transform: v1.RandomResizedCrop, size: Size) -> Drawn:
    return dict(
        zip(("top", "left", "height", "width"), transform.get_params(_stand_in(size), transform.scale, transform.ratio))
    )


def _crop(transform: v1.RandomCrop, size: Size) -> Drawn:
    left, top, right, bottom = padding_of(transform.padding)
    padded = [top + size[0] + bottom, left + size[1] + right]
    more = [max(wanted - side, 0) * transform.pad_if_needed for wanted, side in zip(transform.size, padded)]
    window = transform.get_params(_stand_in((padded[0] + 2 * more[0], padded[1] + 2 * more[1])), transform.size)
    return dict(zip(("top", "left", "height", "width"), window), padding=[left + more[1], top + more[0]])


_V1: dict[type, Callable[[Any, Size], Drawn]] = {
    v1.RandomRotation: lambda transform, size: {"angle": transform.get_params(transform.degrees)},
    v1.RandomAffine: _affine,
    v1.RandomPerspective: _perspective,
    v1.RandomResizedCrop: _resized_crop,
    v1.RandomCrop: _crop,
}


def draw(transform: Any, size: Size) -> Drawn:
    if isinstance(transform, v2.Transform):
        return transform.make_params([_stand_in(size)])
    return _V1[type(transform)](transform, size) if type(transform) in _V1 else {}

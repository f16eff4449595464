"""Draws a step's parameters as the step itself would: by its own functions, and in its order."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision import transforms as v1

from .._core.types import Size
from .._warps import stock
from ._steps import GROUPS, READERS, Drawn, Move, padding_of


@functools.lru_cache(maxsize=64)
def stand_in(size: Size) -> Tensor:
    """Make an empty image from which to draw parameters. They depend on nothing of an image but its size."""
    return torch.empty(0, *size, device="cpu")


def chance_of(step: Any) -> float | None:
    """Return the number under which a toss applies a step, or None for a step that always applies."""
    if "p" not in vars(step):
        return None
    chance = float(np.float32(step.p))
    return math.nextafter(chance, math.inf) if type(step) is v1.RandomApply else chance  # it alone wins a tie


def applied(steps: Sequence[Any]) -> Iterator[Any]:
    """Yield the steps that apply this time, opening each group.

    Each is tossed for only when asked for, which keeps the order of the draws.
    """
    for step in steps:
        chance = chance_of(step)
        if chance is not None and not torch.rand(1).item() < chance:
            continue
        if type(step) in GROUPS:
            yield from applied(step.transforms)
        else:
            yield step


def _affine(step: v1.RandomAffine, size: Size) -> Drawn:
    drawn = step.get_params(step.degrees, step.translate, step.scale, step.shear, size[::-1])
    return dict(zip(("angle", "translate", "scale", "shear"), drawn))


def _perspective(step: v1.RandomPerspective, size: Size) -> Drawn:
    return {"coefficients": stock.perspective_coefficients(*step.get_params(*size[::-1], step.distortion_scale))}


def _resized_crop(step: v1.RandomResizedCrop, size: Size) -> Drawn:
    return dict(zip(("top", "left", "height", "width"), step.get_params(stand_in(size), step.scale, step.ratio)))


_V1_DRAWS: dict[type, Callable[[Any, Size], Drawn]] = {
    v1.RandomRotation: lambda step, size: {"angle": step.get_params(step.degrees)},
    v1.RandomAffine: _affine,
    v1.RandomPerspective: _perspective,
    v1.RandomResizedCrop: _resized_crop,
}


def paddings_before_crop(step: v1.RandomCrop, size: Size) -> tuple[list[Move], Size]:
    """Return the paddings that v1's RandomCrop makes one after another, and the size that they leave."""
    (height, width), moves = size, []
    if step.padding is not None:
        left, top, right, bottom = padding = padding_of(step.padding)
        height, width = top + height + bottom, left + width + right
        moves.append(Move(padding))
    if step.pad_if_needed and (lacking := step.size[1] - width) > 0:
        width += 2 * lacking
        moves.append(Move((lacking, 0, lacking, 0)))
    if step.pad_if_needed and (lacking := step.size[0] - height) > 0:
        height += 2 * lacking
        moves.append(Move((0, lacking, 0, lacking)))
    return moves, (height, width)


def v1_moves(step: Any, size: Size, *, for_pillow: bool = False) -> list[Move]:
    """Draw the moves of a geometric step of v1. A step of v2 draws with `make_params`, and makes one move."""
    if type(step) is v1.RandomCrop:
        paddings, size = paddings_before_crop(step, size)
        return [*paddings, Move(crop=step.get_params(stand_in(size), step.size))]
    drawn = _V1_DRAWS[type(step)](step, size) if type(step) in _V1_DRAWS else {}
    return [READERS[type(step)](step, drawn | {"for_pillow": for_pillow}, size)]

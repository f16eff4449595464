"""Reads a torchvision transform and its drawn parameters as geometry."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torchvision.transforms import v2
from torchvision.transforms.v2 import Transform

from .._core.types import Size
from .._kernels.common.enums import BICUBIC, BILINEAR, NEAREST
from .._warps import geometry
from .._warps.api import INTERPOLATIONS
from .._warps.geometry import Matrix

_PILLOW_TAPS = {0: NEAREST, 2: BILINEAR, 3: BICUBIC}


class Step(NamedTuple):
    inverse: Matrix  # from this step's output to its input
    size: Size  # of its output
    taps: int = 0  # 0 if it only moves whole pixels
    antialias: bool = False  # whether it shrinks, and must filter first
    fills: dict[type | str, Any] | None = None  # by the type of the input; None if it never reads outside that


def _taps(transform: Transform) -> int | None:
    mode = getattr(transform.interpolation, "value", transform.interpolation)
    return INTERPOLATIONS.get(mode) if isinstance(mode, str) else _PILLOW_TAPS.get(mode)


def _warp(transform: Transform, inverse: Matrix, size: Size) -> list[Step]:
    return [Step(inverse, size, _taps(transform) or 0, fills=transform._fill)]


def _window(top: int, left: int, window: Size, size: Size, fills: dict[type | str, Any] | None = None) -> Step:
    inside = 0 <= top <= size[0] - window[0] and 0 <= left <= size[1] - window[1]
    return Step((1.0, 0.0, left, 0.0, 1.0, top, 0.0, 0.0, 1.0), window, fills=None if inside else fills or {})


def _scaling(transform: Transform, size: Size, output: Size) -> list[Step]:
    if output == size:
        return []
    down, across, taps = size[0] / output[0], size[1] / output[1], _taps(transform) or 0
    antialias = bool(transform.antialias) and taps == BILINEAR and max(down, across) > 1
    return [Step((across, 0.0, 0.0, 0.0, down, 0.0, 0.0, 0.0, 1.0), output, taps, antialias)]


def _rotation(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    return _warp(transform, *geometry.rotation(drawn["angle"], transform.center, transform.expand, *size))


def _affine(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    centred = geometry.centred_inverse(
        drawn["angle"], transform.center, *size, drawn["translate"], drawn["scale"], drawn["shear"]
    )
    return _warp(transform, geometry.uncentred(centred, size, size), size)


def _perspective(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    return _warp(transform, (*drawn["coefficients"], 1.0), size)


def _resize(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    # An image with no channels gets its size from torchvision's own rules, at no cost.
    height, width = v2.functional.resize(torch.empty(0, *size), transform.size, max_size=transform.max_size).shape[1:]
    if not height or not width:
        raise ValueError(f"{transform} leaves no pixels of a {size[0]}x{size[1]} image")
    return _scaling(transform, size, (height, width))


def _resized_crop(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    window = drawn["height"], drawn["width"]
    return [_window(drawn["top"], drawn["left"], window, size), *_scaling(transform, window, tuple(transform.size))]


def _center_crop(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    top, left = (
        round((side - kept) / 2) if kept <= side else -((kept - side) // 2) for side, kept in zip(size, transform.size)
    )
    return [_window(top, left, tuple(transform.size), size)]


def _crop(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    left, top = drawn["padding"][:2]
    return [_window(drawn["top"] - top, drawn["left"] - left, (drawn["height"], drawn["width"]), size, transform._fill)]


def _horizontal_flip(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    return [Step((-1.0, 0.0, size[1], 0.0, 1.0, 0.0, 0.0, 0.0, 1.0), size)]


def _vertical_flip(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    return [Step((1.0, 0.0, 0.0, 0.0, -1.0, size[0], 0.0, 0.0, 1.0), size)]


# By exact type, since a subclass may do anything.
READERS: dict[type, Callable[[Transform, dict[str, Any], Size], list[Step]]] = {
    v2.RandomRotation: _rotation,
    v2.RandomAffine: _affine,
    v2.RandomPerspective: _perspective,
    v2.Resize: _resize,
    v2.RandomResizedCrop: _resized_crop,
    v2.CenterCrop: _center_crop,
    v2.RandomCrop: _crop,
    v2.RandomHorizontalFlip: _horizontal_flip,
    v2.RandomVerticalFlip: _vertical_flip,
}


def has_hooks(transform: Transform) -> bool:
    """Hooks expect to see their own step's input and output."""
    return bool(transform._forward_hooks or transform._forward_pre_hooks)


def resamples(transform: Transform) -> bool:
    return hasattr(transform, "interpolation")


def _is_size(size: object) -> bool:
    return isinstance(size, (tuple, list)) and len(size) == 2 and all(type(side) is int and side > 0 for side in size)


def is_geometric(transform: Transform) -> bool:
    """Whether a transform, as it is set up, can be fused."""
    if type(transform) not in READERS or has_hooks(transform):
        return False
    if hasattr(transform, "size") and type(transform) is not v2.Resize and not _is_size(transform.size):
        return False
    if not resamples(transform):
        pads = getattr(transform, "padding", None) or getattr(transform, "pad_if_needed", False)
        return not pads or transform.padding_mode == "constant"
    taps = _taps(transform)
    return taps is not None and not (taps == BICUBIC and getattr(transform, "antialias", False))

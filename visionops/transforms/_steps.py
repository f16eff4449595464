"""Reads a torchvision transform and its drawn parameters as geometry."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torchvision.transforms import v2

from .. import _geometry
from .._engine import BICUBIC, BILINEAR, NEAREST
from .._geometry import Matrix

Size = tuple[int, int]

_TAPS = {"nearest": NEAREST, "nearest-exact": NEAREST, "bilinear": BILINEAR, "bicubic": BICUBIC}
_PILLOW_TAPS = {0: NEAREST, 2: BILINEAR, 3: BICUBIC}


class Step(NamedTuple):
    inverse: Matrix  # from this step's output to its input
    size: Size  # of its output
    taps: int = 0  # 0 if it only moves whole pixels
    antialias: bool = False  # whether it shrinks, and must filter first
    fill: Any = None  # a value, or torchvision's dict by type; None if it never reads outside its input


def _taps(transform: Any) -> int | None:
    mode = getattr(transform.interpolation, "value", transform.interpolation)
    return _TAPS.get(mode) if isinstance(mode, str) else _PILLOW_TAPS.get(mode)


def _warp(transform: Any, inverse: Matrix, size: Size) -> list[Step]:
    return [Step(inverse, size, _taps(transform) or 0, fill=0 if transform.fill is None else transform.fill)]


def _window(top: int, left: int, window: Size, size: Size, fill: Any = 0) -> Step:
    inside = 0 <= top <= size[0] - window[0] and 0 <= left <= size[1] - window[1]
    fill = None if inside else 0 if fill is None else fill
    return Step((1.0, 0.0, left, 0.0, 1.0, top, 0.0, 0.0, 1.0), window, fill=fill)


def _scaling(transform: Any, size: Size, output: Size) -> list[Step]:
    if output == size:
        return []
    down, across, taps = size[0] / output[0], size[1] / output[1], _taps(transform) or 0
    antialias = bool(transform.antialias) and taps == BILINEAR and max(down, across) > 1
    return [Step((across, 0.0, 0.0, 0.0, down, 0.0, 0.0, 0.0, 1.0), output, taps, antialias)]


def _rotation(transform: Any, drawn: dict[str, Any], size: Size) -> list[Step]:
    return _warp(transform, *_geometry.rotation(drawn["angle"], transform.center, transform.expand, *size))


def _affine(transform: Any, drawn: dict[str, Any], size: Size) -> list[Step]:
    centred = _geometry.centred_inverse(
        drawn["angle"], transform.center, *size, drawn["translate"], drawn["scale"], drawn["shear"]
    )
    return _warp(transform, _geometry.uncentred(centred, size, size), size)


def _perspective(transform: Any, drawn: dict[str, Any], size: Size) -> list[Step]:
    return _warp(transform, _geometry.from_coefficients(drawn["coefficients"], *size), size)


def _resize(transform: Any, drawn: dict[str, Any], size: Size) -> list[Step]:
    # An image with no channels gets its size from torchvision's own rules, at no cost.
    height, width = v2.functional.resize(torch.empty(0, *size), transform.size, max_size=transform.max_size).shape[1:]
    if not height or not width:
        raise ValueError(f"{transform} leaves no pixels of a {size[0]}x{size[1]} image")
    return _scaling(transform, size, (height, width))


def _resized_crop(transform: Any, drawn: dict[str, Any], size: Size) -> list[Step]:
    window = drawn["height"], drawn["width"]
    return [_window(drawn["top"], drawn["left"], window, size), *_scaling(transform, window, tuple(transform.size))]


def _center_crop(transform: Any, drawn: dict[str, Any], size: Size) -> list[Step]:
    top, left = (
        round((side - kept) / 2) if kept <= side else -((kept - side) // 2) for side, kept in zip(size, transform.size)
    )
    return [_window(top, left, tuple(transform.size), size)]


def _crop(transform: Any, drawn: dict[str, Any], size: Size) -> list[Step]:
    left, top = drawn["padding"][:2]
    return [_window(drawn["top"] - top, drawn["left"] - left, (drawn["height"], drawn["width"]), size, transform.fill)]


def _horizontal_flip(transform: Any, drawn: dict[str, Any], size: Size) -> list[Step]:
    return [Step((-1.0, 0.0, size[1], 0.0, 1.0, 0.0, 0.0, 0.0, 1.0), size)]


def _vertical_flip(transform: Any, drawn: dict[str, Any], size: Size) -> list[Step]:
    return [Step((1.0, 0.0, 0.0, 0.0, -1.0, size[0], 0.0, 0.0, 1.0), size)]


# By exact type, since a subclass may do anything.
READERS: dict[type, Callable[[Any, dict[str, Any], Size], list[Step]]] = {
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


def has_hooks(transform: Any) -> bool:
    """Hooks expect to see their own step's input and output."""
    return bool(transform._forward_hooks or transform._forward_pre_hooks)


def resamples(transform: Any) -> bool:
    return hasattr(transform, "interpolation")


def is_geometric(transform: Any) -> bool:
    """Whether a transform, as it is set up, can be fused."""
    if type(transform) not in READERS or has_hooks(transform):
        return False
    if not resamples(transform):
        pads = getattr(transform, "padding", None) or getattr(transform, "pad_if_needed", False)
        return not pads or transform.padding_mode == "constant"
    taps = _taps(transform)
    return taps is not None and not (taps == BICUBIC and getattr(transform, "antialias", False))

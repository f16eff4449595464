"""Reads a torchvision transform and its drawn parameters as geometry."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torchvision import transforms as v1
from torchvision.transforms import v2
from torchvision.transforms.v2 import Transform

from .._core.types import Matrix, Size
from .._kernels.warp.enums import BICUBIC, BILINEAR, NEAREST
from .._warps import geometry
from .._warps.arguments import INTERPOLATIONS
from ._draws import GROUPS, padding_of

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


def fills_of(transform: Transform) -> dict[type | str, Any]:
    return transform._fill if isinstance(transform, Transform) else {"others": transform.fill}


def _warp(transform: Transform, inverse: Matrix, size: Size) -> list[Step]:
    return [Step(inverse, size, _taps(transform) or 0, fills=fills_of(transform))]


def _window(top: int, left: int, window: Size, size: Size, fills: dict[type | str, Any] | None = None) -> Step:
    inside = 0 <= top <= size[0] - window[0] and 0 <= left <= size[1] - window[1]
    return Step((1.0, 0.0, left, 0.0, 1.0, top, 0.0, 0.0, 1.0), window, fills=None if inside else fills or {})


def _scaling(transform: Transform, drawn: dict[str, Any], size: Size, output: Size) -> list[Step]:
    if output == size:
        return []
    if min(output) <= 0:
        raise ValueError(f"{transform} leaves no pixels of a {size[0]}x{size[1]} image")
    down, across, taps = size[0] / output[0], size[1] / output[1], _taps(transform) or 0
    antialias = bool(transform.antialias or drawn.get("for_pillow")) and taps == BILINEAR and max(down, across) > 1
    return [Step((across, 0.0, 0.0, 0.0, down, 0.0, 0.0, 0.0, 1.0), output, taps, antialias)]


def _rotation(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    if transform.expand and drawn.get("for_pillow"):  # it rounds the corners outward in its own way
        centred = a, b, c, d, e, f = geometry.centred_inverse(-drawn["angle"], transform.center, *size)
        a, b, d, e = (round(value, 15) for value in (a, b, d, e))
        corners = [(x * size[1] / 2, y * size[0] / 2) for x in (-1, 1) for y in (-1, 1)]
        spans = [
            [p * x + q * y + r + side / 2 for x, y in corners]
            for p, q, r, side in ((d, e, f, size[0]), (a, b, c, size[1]))
        ]
        height, width = (math.ceil(max(span)) - math.floor(min(span)) for span in spans)
        if drawn["angle"] % 90 == 0 and transform.center is None:
            height, width = size[::-1] if drawn["angle"] % 180 else size
        return _warp(transform, geometry.uncentred(centred, size, (height, width)), (height, width))
    return _warp(transform, *geometry.rotation(drawn["angle"], transform.center, transform.expand, *size))


def _affine(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    centred = geometry.centred_inverse(
        drawn["angle"], transform.center, *size, drawn["translate"], drawn["scale"], drawn["shear"]
    )
    return _warp(transform, geometry.uncentred(centred, size, size), size)


def _perspective(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    return _warp(transform, (*drawn["coefficients"], 1.0), size)


@functools.lru_cache(maxsize=256, typed=True)
def _resized(size: Size, wanted: Any, max_size: int | None) -> Size:
    """Find the size that a Resize gives. An image with no channels gets its size from torchvision's own rules."""
    return v2.functional.resize(torch.empty(0, *size, device="cpu"), wanted, max_size=max_size).shape[1:]


def _resize(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    wanted = tuple(transform.size) if isinstance(transform.size, list) else transform.size
    height, width = _resized(size, wanted, transform.max_size)
    return _scaling(transform, drawn, size, (height, width))


def _drawn_resize(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    """Read a resize whose size was drawn. The drawn size is a height and a width, or the length of the shorter side."""
    if len(drawn["size"]) == 2:
        return _scaling(transform, drawn, size, tuple(drawn["size"]))
    (short,) = drawn["size"]
    long = int(short * max(size) / min(size))
    return _scaling(transform, drawn, size, (long, short) if size[1] <= size[0] else (short, long))


def _resized_crop(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    window = drawn["height"], drawn["width"]
    return [
        _window(drawn["top"], drawn["left"], window, size),
        *_scaling(transform, drawn, window, tuple(transform.size)),
    ]


def _center_crop(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    top, left = (
        round((side - kept) / 2) if kept <= side else -((kept - side) // 2) for side, kept in zip(size, transform.size)
    )
    return [_window(top, left, tuple(transform.size), size)]


def _crop(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    left, top = drawn["padding"][:2]
    return [
        _window(drawn["top"] - top, drawn["left"] - left, (drawn["height"], drawn["width"]), size, fills_of(transform))
    ]


def _pad(transform: Transform, drawn: dict[str, Any], size: Size) -> list[Step]:
    left, top, right, bottom = padding_of(transform.padding)
    return [_window(-top, -left, (top + size[0] + bottom, left + size[1] + right), size, fills_of(transform))]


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
    v2.Pad: _pad,
}
READERS |= {getattr(v1, kind.__name__): reader for kind, reader in READERS.items()}
_DRAWN_RESIZES = (v2.RandomResize, v2.RandomShortestSize, v2.ScaleJitter)  # v1 has none of these
READERS |= dict.fromkeys(_DRAWN_RESIZES, _drawn_resize)
RESIZES = (v1.Resize, v2.Resize, *_DRAWN_RESIZES)
_GEOMETRIC = tuple(READERS)


def has_hooks(transform: Transform) -> bool:
    """Tell whether a transform has hooks. Hooks expect to see their own step's input and output."""
    return isinstance(transform, torch.nn.Module) and bool(transform._forward_hooks or transform._forward_pre_hooks)


def members(transforms: Sequence[Any]) -> Iterator[Any]:
    """List the steps, with what is inside each RandomApply in its place."""
    for transform in transforms:
        yield from members(transform.transforms) if type(transform) in GROUPS else [transform]


def resamples(transform: Transform) -> bool:
    return "interpolation" in vars(transform)


def is_antialiased_resize(transform: Transform) -> bool:
    return bool(vars(transform).get("antialias")) and _taps(transform) == BILINEAR


def _is_size(size: object) -> bool:
    return isinstance(size, (tuple, list)) and len(size) == 2 and all(type(side) is int and side > 0 for side in size)


def is_bicubic_resize(transform: Transform) -> bool:
    """Tell whether it is one. Pillow's always antialiases, with a cubic that a fused run does not have."""
    return "antialias" in vars(transform) and _taps(transform) == BICUBIC


def is_geometric(transform: Transform) -> bool:
    """Tell whether a transform is of a kind that may be fused, or is a subclass of one, or is a RandomApply of such."""
    if type(transform) in GROUPS:
        return len(transform.transforms) > 0 and all(map(is_geometric, transform.transforms))
    return isinstance(transform, _GEOMETRIC)


def obstacle(transform: Transform) -> str | None:
    """Return why a geometric transform, as it is set up, cannot be fused. None if it can."""
    if has_hooks(transform):
        return "it has hooks"
    if type(transform) in GROUPS:
        if not is_geometric(transform):
            return "it holds a step that is not geometric"
        return next(filter(None, map(obstacle, transform.transforms)), None)
    if type(transform) not in READERS:
        return "a subclass may do anything"
    settings = vars(transform)
    padding = settings.get("padding")
    if padding is not None and not _is_padding(padding):
        return "its padding is not whole numbers from 0 up"
    if "size" in settings and READERS[type(transform)] is not _resize and not _is_size(transform.size):
        return "its size is not two whole numbers from 1 up"
    if resamples(transform):
        return _interpolation_obstacle(transform)
    if (padding or settings.get("pad_if_needed")) and transform.padding_mode != "constant":
        return "its padding is not constant"
    return None


def _interpolation_obstacle(transform: Transform) -> str | None:
    taps = _taps(transform)
    if taps is None:
        return "its interpolation is not nearest, bilinear or bicubic"
    if taps == BICUBIC and vars(transform).get("antialias"):
        return "it is bicubic and antialiases"
    if taps == BICUBIC and not isinstance(transform, Transform) and "antialias" not in vars(transform):
        return "v1's bicubic warps refuse tensors"
    return None


def _is_padding(padding: object) -> bool:
    if isinstance(padding, (list, tuple)) and len(padding) not in (1, 2, 4):
        return False
    return all(type(side) is int and side >= 0 for side in padding_of(padding))

"""Turns torchvision's steps into the links of a chain that our Compose resamples at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torchvision.transforms import v2

from .._core.types import Matrix, Size
from .._kernels.warp.enums import BICUBIC, BILINEAR, NEAREST
from .._warps.arguments import INTERPOLATIONS
from . import _steps
from ._steps import GROUPS, READERS, Fills, Move, fills_of

_PILLOW_TAPS = {0: NEAREST, 2: BILINEAR, 3: BICUBIC}
_GEOMETRIC = tuple(kind for kind in READERS if kind not in (v2.RandomIoUCrop, v2.RandomZoomOut))


class Link(NamedTuple):
    inverse: Matrix  # from this link's output to its input
    size: Size  # of its output
    taps: int = 0  # 0 if it only moves whole pixels
    antialias: bool = False  # whether it shrinks, and must filter first
    fills: Fills | None = None  # None if it never reads outside its input


def _taps(step: Any) -> int | None:
    mode = getattr(step.interpolation, "value", step.interpolation)
    return INTERPOLATIONS.get(mode) if isinstance(mode, str) else _PILLOW_TAPS.get(mode)


def _window(step: Any, moves: Sequence[Move], size: Size) -> Link:
    """Join a step's paddings and its crop."""
    top, left, (height, width) = 0, 0, size
    for padding, crop, *_ in moves:
        if padding is not None:
            top, left = top - padding[1], left - padding[0]
            height, width = padding[1] + height + padding[3], padding[0] + width + padding[2]
        if crop is not None:
            top, left, height, width = top + crop[0], left + crop[1], crop[2], crop[3]
    is_inside = 0 <= top <= size[0] - height and 0 <= left <= size[1] - width
    shift = (1.0, 0.0, left, 0.0, 1.0, top, 0.0, 0.0, 1.0)
    return Link(shift, (height, width), fills=None if is_inside else fills_of(step))


def _scaling(step: Any, size: Size, output: Size, *, for_pillow: bool) -> Link:
    if min(output) <= 0:
        raise ValueError(f"{step} leaves no pixels of a {size[0]}x{size[1]} image")
    down, across, taps = size[0] / output[0], size[1] / output[1], _taps(step) or 0
    antialias = bool(step.antialias or for_pillow) and taps == BILINEAR and max(down, across) > 1
    return Link((across, 0.0, 0.0, 0.0, down, 0.0, 0.0, 0.0, 1.0), output, taps, antialias)


def links_of(step: Any, moves: Sequence[Move], size: Size, *, for_pillow: bool) -> list[Link]:
    """Return the links of one step's moves, on an image of this size."""
    last, links = moves[-1], []
    if last.flip == -1:
        return [Link((-1.0, 0.0, size[1], 0.0, 1.0, 0.0, 0.0, 0.0, 1.0), size)]
    if last.flip == -2:
        return [Link((1.0, 0.0, 0.0, 0.0, -1.0, size[0], 0.0, 0.0, 1.0), size)]
    if last.warp is not None:
        return [Link(last.warp, last.size or size, _taps(step) or 0, fills=fills_of(step))]
    if last.padding is not None or last.crop is not None:
        links.append(_window(step, moves, size))
        size = links[-1].size
    if last.size is not None and last.size != size:
        links.append(_scaling(step, size, last.size, for_pillow=for_pillow))
    return links


def resamples(step: Any) -> bool:
    return "interpolation" in vars(step)


def is_bicubic_resize(step: Any) -> bool:
    """Tell whether it is one. Pillow's always antialiases, with a cubic that a chain does not have."""
    return "antialias" in vars(step) and _taps(step) == BICUBIC


def is_geometric(step: Any) -> bool:
    """Tell whether a step is of a kind that may be joined, or is a subclass of one, or is a group of such."""
    if type(step) in GROUPS:
        return len(step.transforms) > 0 and all(map(is_geometric, step.transforms))
    return isinstance(step, _GEOMETRIC)


def obstacle(step: Any) -> str | None:
    """Return why a geometric step, as it is set up, cannot be joined. None if it can."""
    if type(step) in GROUPS:
        return _steps.obstacle(step) or next(filter(None, map(obstacle, step.transforms)), None)
    if type(step) not in READERS:
        return "a subclass may do anything"
    if reason := _steps.obstacle(step):
        return reason
    if resamples(step):
        return _interpolation_obstacle(step)
    settings = vars(step)
    if (settings.get("padding") or settings.get("pad_if_needed")) and step.padding_mode != "constant":
        return "its padding is not constant"
    return None


def _interpolation_obstacle(step: Any) -> str | None:
    taps = _taps(step)
    if taps is None:
        return "its interpolation is not nearest, bilinear or bicubic"
    if taps == BICUBIC and vars(step).get("antialias"):
        return "it is bicubic and antialiases"
    if taps == BICUBIC and not isinstance(step, v2.Transform) and "antialias" not in vars(step):
        return "v1's bicubic warps refuse tensors"
    return None

"""The table of torchvision's steps, which both our Compose and the plugin's read.

A geometric step and its drawn parameters become a `Move`. Steps are known by their exact type, since a subclass may do
anything.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from torchvision import transforms as v1
from torchvision.transforms import v2

from .._core.types import Matrix, Size
from .._warps import geometry

Drawn = dict[str, Any]  # a step's parameters, named as v2 names them
Fills = dict[type | str, Any]  # by the type of the input


class Move(NamedTuple):
    """What a step does to an image, in this order."""

    padding: Sequence[int] | None = None  # left, top, right and bottom
    crop: Sequence[int] | None = None  # top, left, height and width
    size: Size | None = None  # after a resize or a warp
    warp: Matrix | None = None  # from the output to the input
    flip: int = 0  # the axis, -1 or -2


def fills_of(step: Any) -> Fills:
    settings = vars(step)
    return settings["_fill"] if "_fill" in settings else {"others": settings.get("fill", 0)}


def fill_for(fills: Fills, kind: type) -> Any:
    fill = fills.get(kind, fills.get("others"))
    return 0 if fill is None else fill


def padding_of(padding: Any) -> list[int]:
    """Return left, top, right and bottom."""
    amounts = list(padding) if isinstance(padding, (list, tuple)) else [padding]
    return amounts * (4 // len(amounts))


def _pillows_expansion(angle: float, center: Any, size: Size) -> tuple[Matrix, Size]:
    """Turn an image onto a canvas that holds it. Pillow rounds the corners outward in its own way."""
    centred = a, b, c, d, e, f = geometry.centred_inverse(-angle, center, *size)
    a, b, d, e = (round(value, 15) for value in (a, b, d, e))
    corners = [(x * size[1] / 2, y * size[0] / 2) for x in (-1, 1) for y in (-1, 1)]
    spans = [
        [p * x + q * y + r + side / 2 for x, y in corners] for p, q, r, side in ((d, e, f, size[0]), (a, b, c, size[1]))
    ]
    height, width = (math.ceil(max(span)) - math.floor(min(span)) for span in spans)
    if angle % 90 == 0 and center is None:
        height, width = size[::-1] if angle % 180 else size
    return geometry.uncentred(centred, size, (height, width)), (height, width)


def _rotation(step: Any, drawn: Drawn, size: Size) -> Move:
    if step.expand and drawn.get("for_pillow"):
        inverse, size = _pillows_expansion(drawn["angle"], step.center, size)
    else:
        inverse, size = geometry.rotation(drawn["angle"], step.center, step.expand, *size)
    return Move(size=size, warp=inverse)


def _affine(step: Any, drawn: Drawn, size: Size) -> Move:
    centred = geometry.centred_inverse(
        drawn["angle"], step.center, *size, drawn["translate"], drawn["scale"], drawn["shear"]
    )
    return Move(size=size, warp=geometry.uncentred(centred, size, size))


def _perspective(step: Any, drawn: Drawn, size: Size) -> Move:
    return Move(size=size, warp=(*drawn["coefficients"], 1.0))


def _resized(size: Size, wanted: Any, max_size: Any = None) -> Size:
    """Find the size that a resize gives. `wanted` is both sides, or the shorter one, or None for only a `max_size`."""
    if isinstance(wanted, (list, tuple)):
        if len(wanted) == 2:
            return wanted[0], wanted[1]
        (wanted,) = wanted
    short, long = sorted(size)
    if wanted is not None:
        short, long = wanted, int(wanted * long / short)
    if wanted is None or (max_size is not None and long > max_size):
        short, long = int(max_size * short / long), max_size
    return (long, short) if size[1] <= size[0] else (short, long)


def _resize(step: Any, drawn: Drawn, size: Size) -> Move:
    return Move(size=_resized(size, step.size, step.max_size))


def _drawn_resize(step: Any, drawn: Drawn, size: Size) -> Move:
    return Move(size=_resized(size, drawn["size"]))


def _window(drawn: Drawn) -> tuple[int, int, int, int]:
    return drawn["top"], drawn["left"], drawn["height"], drawn["width"]


def _resized_crop(step: Any, drawn: Drawn, size: Size) -> Move:
    return Move(crop=_window(drawn), size=tuple(step.size))


def _center_crop(step: Any, drawn: Drawn, size: Size) -> Move:
    height, width = step.size
    spare_rows, spare_cols = size[0] - height, size[1] - width
    crop = round(max(spare_rows, 0) / 2), round(max(spare_cols, 0) / 2), height, width
    if spare_rows >= 0 and spare_cols >= 0:
        return Move(crop=crop)
    lacking_rows, lacking_cols = max(-spare_rows, 0), max(-spare_cols, 0)
    return Move((lacking_cols // 2, lacking_rows // 2, (lacking_cols + 1) // 2, (lacking_rows + 1) // 2), crop)


def _crop(step: Any, drawn: Drawn, size: Size) -> Move:
    return Move(drawn["padding"] if drawn["needs_pad"] else None, _window(drawn) if drawn["needs_crop"] else None)


def _crop_around_boxes(step: Any, drawn: Drawn, size: Size) -> Move:
    return Move(crop=_window(drawn) if drawn else None)


def _pad(step: Any, drawn: Drawn, size: Size) -> Move:
    return Move(padding_of(step.padding))


def _zoom_out(step: Any, drawn: Drawn, size: Size) -> Move:
    return Move(drawn["padding"])


def _in_both(*names: str) -> tuple[type, ...]:
    return tuple(getattr(api, name) for name in names for api in (v1, v2))


FLIPS = dict.fromkeys(_in_both("RandomHorizontalFlip"), Move(flip=-1))
FLIPS |= dict.fromkeys(_in_both("RandomVerticalFlip"), Move(flip=-2))

Reader = Callable[[Any, Drawn, Size], Move]
_READERS: list[tuple[tuple[type, ...], Reader]] = [
    (_in_both("RandomRotation"), _rotation),
    (_in_both("RandomAffine"), _affine),
    (_in_both("RandomPerspective"), _perspective),
    (_in_both("Resize"), _resize),
    ((v2.RandomResize, v2.RandomShortestSize, v2.ScaleJitter), _drawn_resize),
    (_in_both("RandomResizedCrop"), _resized_crop),
    (_in_both("CenterCrop"), _center_crop),
    (_in_both("RandomCrop"), _crop),
    ((v2.RandomIoUCrop,), _crop_around_boxes),
    (_in_both("Pad"), _pad),
    ((v2.RandomZoomOut,), _zoom_out),
    (tuple(FLIPS), lambda step, drawn, size: FLIPS[type(step)]),
]
READERS = {kind: reader for kinds, reader in _READERS for kind in kinds}
WARPS = _in_both("RandomRotation", "RandomAffine", "RandomPerspective")

# The steps that change each level alone, or only the type.
TO_UNIT_TENSOR = _in_both("ToTensor")
TO_TENSOR = (*TO_UNIT_TENSOR, *_in_both("PILToTensor"), v2.ToImage)
CASTS = (v2.ToDtype, *_in_both("ConvertImageDtype"))
NORMALIZERS = _in_both("Normalize")

GROUPS = _in_both("RandomApply", "Compose")

_METHODS = frozenset({"forward", "transform", "make_params", "get_params", "check_inputs", "_compiled_call_impl"})


def members(steps: Sequence[Any]) -> Iterator[Any]:
    """List the steps, with what is inside each group in its place."""
    for step in steps:
        yield from members(step.transforms) if type(step) in GROUPS else [step]


def obstacle(step: Any) -> str | None:
    """Return why a step of the table does not do what the table says, as it is set up now. None if it does."""
    settings = vars(step)
    if settings.get("_forward_hooks") or settings.get("_forward_pre_hooks") or settings.get("_backward_hooks"):
        return "it has hooks"
    if not _METHODS.isdisjoint(settings):
        return "it has a method of its own"
    if "p" in settings and not (isinstance(settings["p"], (float, int)) and 0 <= settings["p"] <= 1):
        return "its p is not a plain number from 0 to 1"
    if settings.get("padding") is not None and not _is_padding(settings["padding"]):
        return "its padding is not whole numbers from 0 up"
    if "size" in settings and not (_is_resize_size(step) if "max_size" in settings else _is_size(settings["size"])):
        return "its size is not one that torchvision takes as it is"
    return None


def _is_size(size: Any) -> bool:
    if not isinstance(size, (tuple, list)) or len(size) != 2:
        return False
    height, width = size
    return type(height) is int and type(width) is int and height > 0 and width > 0


def _is_resize_size(step: Any) -> bool:
    size, longest = step.size, step.max_size
    if isinstance(size, (tuple, list)):
        if len(size) != 1:
            return longest is None and _is_size(size)
        (size,) = size
    elif size is None:
        return type(step) is v2.Resize and type(longest) is int and longest > 0
    return type(size) is int and size > 0 and (longest is None or (type(longest) is int and longest > size))


def _is_padding(padding: Any) -> bool:
    if not isinstance(padding, (list, tuple)):
        return type(padding) is int and padding >= 0
    return len(padding) in (1, 2, 4) and set(map(type, padding)) == {int} and min(padding) >= 0

"""Pillow's transform, which its rotate calls."""

import functools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from visionops._core.pictures import read
from visionops._kernels.warp import enums
from visionops._pixels.engine import premultiplied, undo_premultiplying
from visionops._warps import engine, requests

from .._shared.guard import Floor
from .._shared.places import Function
from .._shared.plans import Decline, real, unusual
from .._shared.self_check import likelier_first
from .._shared.targets import Target
from .common import (
    MODES_WITH_ALPHA,
    PILLOW,
    PREMULTIPLIED,
    UNREADABLE,
    PicturePlan,
    area,
    check_picture,
    output_size,
    sample,
)

_AFFINE, _PERSPECTIVE = Image.Transform.AFFINE.value, Image.Transform.PERSPECTIVE.value
_NEAREST = Image.Resampling.NEAREST.value
_INTERPOLATIONS = {_NEAREST: enums.NEAREST, 2: enums.BILINEAR, 3: enums.BICUBIC}
_COPIED_MODES = (*MODES_WITH_ALPHA, "CMYK", "F", "HSV", "I", "LAB", "RGBX", "YCbCr")  # L, and those of 4 bytes
_FIXED_POINT_REACH = 32767  # past this, Pillow's nearest changes to another arithmetic
_MOST_PIXELS = 2**28 - 1  # offsets have 32 bits
_FLOATS, _INTEGERS = {float}, {int}
_ROTATE = Image.Image.rotate.__code__


@dataclass(slots=True)
class TransformPlan(PicturePlan):
    coefficients: Sequence[float]  # 6 for an affine warp, or 8
    interpolation: enums.Interpolation
    fill: Any


def _coefficients(data: Any, count: int) -> Sequence[float] | None:
    if (type(data) is not list and type(data) is not tuple) or len(data) < count:
        return None
    given = data[:count]
    if _FLOATS.issuperset(map(type, given)):
        return given
    numbers: list[Any] = [real(value, 1e9) for value in given]
    return None if None in numbers else numbers


def _check_reach(coefficients: Sequence[float], size: tuple[int, int], *, is_nearest: bool) -> Decline | None:
    """Decline a warp whose positions leave the range in which we follow Pillow. NaN fails each comparison."""
    (width, height), (a, b, c, d, e, f) = size, coefficients[:6]
    is_fixed_point = is_nearest and len(coefficients) == 6
    if is_fixed_point and b == d == 0:
        return Decline("nearest, without a turn or shear")  # Pillow has a quick way of its own
    reach = _FIXED_POINT_REACH if is_fixed_point else 1e9
    furthest_x, furthest_y = abs(a) * width + abs(b) * height + abs(c), abs(d) * width + abs(e) * height + abs(f)
    if not (furthest_x < reach and furthest_y < reach):
        return Decline("very large or not finite")
    if len(coefficients) == 8:
        across, down = coefficients[6] * width, coefficients[7] * height
        if not (abs(across) + abs(down) < 1e9 and 1 + min(across, 0) + min(down, 0) > 1e-6):
            return Decline("past the horizon")
    return None


def _is_plain_colour(colour: object) -> bool:
    if type(colour) is tuple:
        return _INTEGERS.issuperset(map(type, colour))
    return colour is None or type(colour) in (int, float, str)


def plan(
    picture: Image.Image, size: Any, method: Any, data: Any, resample: Any, fill: Any, fillcolor: Any
) -> TransformPlan | Decline:
    if not isinstance(method, int) or (method != _AFFINE and method != _PERSPECTIVE):
        return Decline("neither affine nor perspective")
    if not isinstance(resample, int) or resample not in _INTERPOLATIONS:
        return unusual("resample")
    is_nearest = resample == _NEAREST
    decline = check_picture(picture, _COPIED_MODES if is_nearest else MODES_WITH_ALPHA)
    if decline is not None:
        return decline
    if not _is_plain_colour(fillcolor):
        return unusual("fillcolor")
    size = output_size(size) if isinstance(size, tuple) else unusual("size")
    if isinstance(size, Decline):
        return size
    coefficients = _coefficients(data, 6 if method == _AFFINE else 8)
    if coefficients is None:
        return unusual("data")
    decline = _check_reach(coefficients, size, is_nearest=is_nearest)
    return decline or TransformPlan(picture, picture.mode, size, coefficients, _INTERPOLATIONS[resample], fillcolor)


def _new_pixel(mode: str, colour: Any) -> bytes:
    """Return the bytes that Pillow holds for a colour."""
    return np.asarray(read(Image.new(mode, (1, 1), 0 if colour is None else colour))).tobytes()


_known_pixel = functools.lru_cache(maxsize=64)(_new_pixel)


def run(plan: TransformPlan, arithmetic: requests.Arithmetic) -> Image.Image | Decline:
    picture, mode = plan.picture, plan.mode
    premultiplies = mode in PREMULTIPLIED and plan.interpolation != enums.NEAREST
    pixel_of = _new_pixel if type(plan.fill) is float else _known_pixel  # a cache cannot tell -0.0 from 0
    outside = pixel_of(PREMULTIPLIED[mode] if premultiplies else mode, plan.fill)  # Pillow takes it as premultiplied
    if premultiplies:
        picture.load()  # which may add to the info. Otherwise Pillow copies that first.
    result, pixels = plan.allocate(picture)
    source = read(picture)
    if source is None or source.size > 4 * _MOST_PIXELS:
        return UNREADABLE
    if premultiplies:
        source = premultiplied(source, is_grey=mode == "LA")
    engine.resample_as_pillow(source, pixels, plan.coefficients, plan.interpolation, outside, arithmetic)
    if premultiplies:
        undo_premultiplying(pixels)
    return result


def _affine_checks() -> Iterator[tuple[object, ...]]:
    """Make the checks of affine warps.

    A shear of 0.1 lands near ties, which a build that fuses its steps decides in another way.
    """
    colour, grey = sample("RGB", 31, 23), sample("L", 27, 29)
    for resample in _INTERPOLATIONS:
        yield colour, (29, 25), _AFFINE, [0.75, -0.66, 9.3, 0.66, 0.75, -6.1], resample, 1, (9, 8, 7)
        yield colour, (31, 23), _AFFINE, [1, 0.1, 0, 0, 1, 0], resample, 1, None
        yield grey, (27, 29), _AFFINE, [1, 0, 0, 0.1, 1, 0], resample, 1, 7
        for mode, fill in [("RGBA", (9, 8, 7, 99)), ("LA", (9, 99))]:
            yield sample(mode, 19, 13), (17, 15), _AFFINE, [0.75, -0.66, 9.3, 0.66, 0.75, -6.1], resample, 1, fill


def _perspective_checks() -> Iterator[tuple[object, ...]]:
    """Make the checks of perspective warps. The affine checks come too, since they tell the variants apart."""
    yield from _affine_checks()
    for resample in _INTERPOLATIONS:
        coefficients = [1.1, 0.2, -1.4, -0.2, 1.2, 0.6, 0.003, 0.005]
        yield sample("L", 27, 29), (30, 20), _PERSPECTIVE, coefficients, resample, 1, None


def _effort(
    picture: Image.Image, size: object, method: object, data: object, resample: object, *_: object
) -> int | None:
    """Measure Pillow's time for a warp, in pixels of its quickest kind: affine, with nearest."""
    pixels = area(size)
    if pixels is None or not isinstance(method, int) or not isinstance(resample, int):
        return None
    if resample == _NEAREST and method == _AFFINE:
        return pixels
    return pixels * (12 if picture.mode == "L" else 36)


_FLOOR = Floor(16_000, measure=_effort)
_TRANSFORM = Function(
    Image, "Image.transform(self, size, method, data, resample, fill, fillcolor)", sees_tensors=False, floor=_FLOOR
)
_VARIANTS = likelier_first(requests.PILLOW, requests.FUSED_PILLOW)


def _is_rotation(*_: object) -> bool:
    caller = sys._getframe(2).f_back  # past the choice of a target is transform itself, which has no caller at exit
    return caller is not None and caller.f_code is _ROTATE


def _is_perspective(picture: Image.Image, size: object, method: object, *_: object) -> bool:
    return isinstance(method, int) and method == _PERSPECTIVE


TARGETS = [
    Target("rotate", _TRANSFORM, plan, run, _affine_checks, _VARIANTS, PILLOW, when=_is_rotation),
    Target("affine", _TRANSFORM, plan, run, _affine_checks, _VARIANTS, PILLOW),
    Target("perspective", _TRANSFORM, plan, run, _perspective_checks, _VARIANTS, PILLOW, when=_is_perspective),
]

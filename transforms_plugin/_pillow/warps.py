"""Pillow's transform, which its rotate calls."""

import functools
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from PIL import Image

from visionops._core.pictures import new, read
from visionops._kernels.common import enums
from visionops._warps import engine
from visionops._warps.requests import FUSED_PILLOW, PILLOW

from .._guard import UNUSUAL, Fallback, real
from .._self_check import likelier_first
from .._targets import Target
from .common import check_mode, output_size, pillow_target, sample

_AFFINE, _PERSPECTIVE = Image.Transform.AFFINE.value, Image.Transform.PERSPECTIVE.value
_INTERPOLATIONS = {0: enums.NEAREST, 2: enums.BILINEAR, 3: enums.BICUBIC}
_FIXED_POINT_REACH = 32767  # past this, Pillow's nearest changes to another arithmetic
_MOST_PIXELS = 2**28 - 1  # offsets have 32 bits
_FLOATS, _INTEGERS = {float}, {int}


def _name(self: Image.Image, size: object, method: object, *_: object) -> str:
    if sys._getframe(3).f_code is _ROTATE:  # past this function, Target.attempt and transform
        return "rotate"
    return "perspective" if method == _PERSPECTIVE else "affine"


_ROTATE = Image.Image.rotate.__code__


@functools.lru_cache(maxsize=64)
def _fill_pixel(mode: str, colour: Any) -> bytes:
    return Image.new(mode, (1, 1), 0 if colour is None else colour).tobytes("raw", "RGBX" if mode == "RGB" else mode)


def _coefficients(data: Any, count: int) -> Sequence[float]:
    if (type(data) is not list and type(data) is not tuple) or len(data) < count:
        raise Fallback(UNUSUAL)
    given = data[:count]
    return given if _FLOATS.issuperset(map(type, given)) else [real(value, 1e9) for value in given]


def _check_reach(coefficients: Sequence[float], size: tuple[int, int], is_nearest: bool) -> None:
    """NaN fails each comparison."""
    (width, height), (a, b, c, d, e, f) = size, coefficients[:6]
    is_fixed_point = is_nearest and len(coefficients) == 6
    if is_fixed_point and b == d == 0:
        raise Fallback("nearest, without a turn or shear")  # Pillow has a quick way of its own
    reach = _FIXED_POINT_REACH if is_fixed_point else 1e9
    if not (abs(a) * width + abs(b) * height + abs(c) < reach > abs(d) * width + abs(e) * height + abs(f)):
        raise Fallback("very large or not finite")
    if len(coefficients) == 8:
        across, down = coefficients[6] * width, coefficients[7] * height
        if not (abs(across) + abs(down) < 1e9 and 1 + min(across, 0) + min(down, 0) > 1e-6):
            raise Fallback("past the horizon")


def transform(
    target: Target, self: Image.Image, size: Any, method: Any, data: Any, resample: Any, fill: Any, fillcolor: Any
) -> Image.Image:
    check_mode(self)
    if not isinstance(method, int) or (method != _AFFINE and method != _PERSPECTIVE):
        raise Fallback("neither affine nor perspective")
    interpolation = _INTERPOLATIONS.get(resample) if isinstance(resample, int) else None
    is_plain = _INTEGERS.issuperset(map(type, fillcolor)) if type(fillcolor) is tuple else fillcolor is None
    if interpolation is None or type(size) is not tuple or not (is_plain or type(fillcolor) in (int, str)):
        raise Fallback(UNUSUAL)
    size, coefficients = output_size(size), _coefficients(data, 6 if method == _AFFINE else 8)
    _check_reach(coefficients, size, resample == 0)
    arithmetic = target.variant()
    outside = _fill_pixel(self.mode, fillcolor)
    result, pixels = new(self, self.mode, size)  # first, as in Pillow, since loading may add to the info
    source = read(self)
    if source.size > 4 * _MOST_PIXELS:
        raise Fallback("empty or very large image")
    engine.resample_as_pillow(source, pixels, coefficients, interpolation, outside, arithmetic)
    return result


def _checks() -> Iterator[tuple[object, ...]]:
    """A shear of 0.1 lands near ties, which a build that fuses its steps decides in another way."""
    colour, grey = sample("RGB", 31, 23), sample("L", 27, 29)
    for resample in _INTERPOLATIONS:
        yield colour, (29, 25), _AFFINE, [0.75, -0.66, 9.3, 0.66, 0.75, -6.1], resample, 1, (9, 8, 7)
        yield colour, (31, 23), _AFFINE, [1, 0.1, 0, 0, 1, 0], resample, 1, None
        yield grey, (27, 29), _AFFINE, [1, 0, 0, 0.1, 1, 0], resample, 1, 7
        yield grey, (30, 20), _PERSPECTIVE, [1.1, 0.2, -1.4, -0.2, 1.2, 0.6, 0.003, 0.005], resample, 1, None


TARGETS = [
    pillow_target(
        "rotate",
        "PIL.Image:Image.transform",
        transform,
        _checks,
        variants=likelier_first(PILLOW, FUSED_PILLOW),
        other_ops=["affine", "perspective"],
        name_call=_name,
        too_small="resample == 0 and method == 0 and self.width * self.height < 16_000",  # nearest, affine
    )
]

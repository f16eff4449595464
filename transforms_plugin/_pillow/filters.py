"""Pillow's resize, GaussianBlur and SMOOTH."""

from collections.abc import Callable, Iterator
from typing import Any

from PIL import Image, ImageFilter

from visionops._core.pictures import new, read
from visionops._filters import engine
from visionops._kernels.common import enums

from .._guard import UNUSUAL, Fallback, real
from .._targets import Target
from .common import MAX_SIDE, check_mode, output_size, pillow_target, sample

_NAMED = {
    "BOX": enums.BOX_KERNEL,
    "BILINEAR": enums.TRIANGLE_KERNEL,
    "HAMMING": enums.HAMMING_KERNEL,
    "BICUBIC": enums.CUBIC_KERNEL,
    "LANCZOS": enums.LANCZOS_KERNEL,
    "MKS2013": enums.MKS2013_KERNEL,
    "MKS2021": enums.MKS2021_KERNEL,
}
_KERNELS = {each.value: _NAMED[each.name] for each in Image.Resampling if each.name in _NAMED}
_STEADY_FORMATS = {None, "BMP", "GIF", "JPEG", "MPO", "PNG", "PPM", "WEBP"}
_SMOOTH = ((3, 3), 13, 0, (1, 1, 1, 1, 5, 1, 1, 1, 1))

# Whether the vertical pass comes first, from the old and new widths and heights: Pillow 13, 12.2 and 12.3, and before.
_PASS_ORDERS: list[Callable[[int, int, int, int], bool]] = [
    lambda width, height, new_width, new_height: height - new_height > max(2 * (width - new_width), 0),
    lambda width, height, new_width, new_height: height > new_height and height > 100 * width,
    lambda width, height, new_width, new_height: False,
]


def _box(box: Any, image: Image.Image, size: tuple[int, int]) -> engine.Box:
    if type(box) not in (tuple, list) or len(box) != 4:
        raise Fallback(UNUSUAL)
    left, top, right, bottom = corners = [real(value, MAX_SIDE) for value in box]
    # Pillow rounds these to float32, and treats one that is then empty or a plain crop in its own way.
    blur = max(right, bottom) * 2**-22
    if not (0 <= left < right - blur and right <= image.width and 0 <= top < bottom - blur and bottom <= image.height):
        raise Fallback(UNUSUAL)
    if abs(right - left - size[0]) <= blur and abs(bottom - top - size[1]) <= blur:
        raise Fallback("no change of scale")
    return corners


def resize(target: Target, self: Image.Image, size: Any, resample: Any, box: Any, reducing_gap: Any) -> Image.Image:
    check_mode(self)
    kernel = enums.CUBIC_KERNEL if resample is None else _KERNELS.get(resample) if isinstance(resample, int) else None
    if kernel is None:
        raise Fallback("nearest" if resample == 0 else UNUSUAL)
    if reducing_gap is not None:
        raise Fallback("reducing_gap")
    if self.format not in _STEADY_FORMATS and getattr(self, "tile", None):
        raise Fallback("not loaded yet")  # a TIFF may turn as it loads, and releases differ in which size they take
    size, before = output_size(size), self.size
    if box is None and size == before:
        raise Fallback("no change of scale")
    corners = (0, 0, *before) if box is None else _box(box, self, size)
    down_first = target.variant()(*before, *size)
    source = read(self)
    if self.size != before:
        raise Fallback(UNUSUAL)
    result, pixels = new(self, self.mode, size)
    engine.resize(source, pixels, True, kernel, corners, down_first)
    return result


def _resize_checks() -> Iterator[tuple[object, ...]]:
    colour, grey = sample("RGB", 37, 29), sample("L", 41, 31)
    yield colour, (33, 11), 2, None, None
    yield sample("L", 3, 301), (2, 7), 2, None, None
    yield colour, (37, 40), None, None, None
    for resample in _KERNELS:
        yield colour, (17, 23), resample, None, None
        yield grey, (45, 40), resample, (1.3, 2, 30.1, 27.7), None


def _filter_name(self: Image.Image, filter: object) -> str | None:
    if type(filter) is ImageFilter.GaussianBlur:
        return "gaussian_blur"
    return "filter" if filter is ImageFilter.SMOOTH or type(filter) is ImageFilter.SMOOTH else None


def apply_filter(target: Target, self: Image.Image, filter: Any) -> Image.Image:
    source = read(self)
    if type(filter) is not ImageFilter.GaussianBlur:
        if filter.filterargs != _SMOOTH or min(self.size) < 3:
            raise Fallback(UNUSUAL)
        target.variant()
        result, pixels = new(self, self.mode, self.size)
        engine.smooth(source, pixels)
        return result
    radius = filter.radius
    sigmas: Any = radius if type(radius) in (tuple, list) else (radius, radius)
    if len(sigmas) != 2 or not all(isinstance(sigma, (int, float)) for sigma in sigmas):
        raise Fallback(UNUSUAL)
    if not all(real(sigma) > 1e-3 and engine.can_box_blur(sigma) for sigma in sigmas):
        raise Fallback("very large or small radius")
    target.variant()
    result, pixels = new(self, self.mode, self.size)
    engine.box_blur(source, pixels, *sigmas)
    return result


def _filter_checks() -> Iterator[tuple[object, ...]]:
    for image in (sample("RGB", 23, 17), sample("L", 37, 11)):
        yield image, ImageFilter.SMOOTH
        for radius in (0.3, 1.5, (7, 2.2)):
            yield image, ImageFilter.GaussianBlur(radius)


TARGETS = [
    pillow_target("resize", "PIL.Image:Image.resize", resize, _resize_checks, variants=_PASS_ORDERS),
    pillow_target(
        "gaussian_blur",
        "PIL.Image:Image.filter",
        apply_filter,
        _filter_checks,
        other_ops=["filter"],
        name_call=_filter_name,
    ),
]

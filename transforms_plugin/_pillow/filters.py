"""Pillow's resize, GaussianBlur and SMOOTH."""

from collections.abc import Callable, Iterator
from typing import Any

from PIL import Image, ImageFilter
from torchvision.transforms import InterpolationMode

from visionops._core.pictures import crop, new, read
from visionops._filters import engine
from visionops._kernels.common import enums

from .. import _state
from .._counters import record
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
_MODES = {mode: _NAMED[mode.name] for mode in InterpolationMode if mode.name in _NAMED}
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


def resized_crop(
    target: Target,
    image: Image.Image,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Any,
    mode: Any,
    antialias: Any = True,
) -> Image.Image:
    """torchvision's, without a copy of the crop. Where this declines, its resize is still ours."""
    kernel = _MODES.get(mode) if type(mode) is InterpolationMode else None
    if kernel is None or antialias is False or not type(top) is type(left) is type(height) is type(width) is int:
        raise Fallback(UNUSUAL)
    size = output_size(size)[::-1]
    if size == (width, height) or not 0 < height * width < min(Image.MAX_IMAGE_PIXELS or 2**24, 2**24):
        raise Fallback(UNUSUAL)
    if max(abs(top), abs(left), height, width) > MAX_SIDE:
        raise Fallback(UNUSUAL)
    crop(source := read(image), top, left, height, width)
    down_first = target.variant()(width, height, *size)
    result, pixels = new(image, image.mode, size)
    engine.resize(source, pixels, True, kernel, (0, 0, width, height), down_first)
    if not _state.thread.is_checking:
        record("resize")
    return result


def _crop_target(place: str, parameters: str) -> Target:
    def checks() -> Iterator[tuple[object, ...]]:
        rest = [True] * parameters.endswith("antialias")
        yield sample("L", 4, 303), 1, 1, 301, 3, [7, 2], InterpolationMode.BILINEAR, *rest
        for mode in _MODES:
            yield sample("RGB", 37, 29), 2, 3, 25, 31, [9, 28], mode, *rest

    options = {"variants": _PASS_ORDERS, "parameters": parameters, "is_counted": False}
    name = lambda image, *_: "resize" if type(image) is Image.Image else None  # noqa: E731
    return pillow_target("resize", place, resized_crop, checks, name_call=name, **options)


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
    _crop_target(
        "torchvision.transforms.functional:resized_crop", "img top left height width size interpolation antialias"
    ),
    _crop_target(
        "torchvision.transforms.v2.functional._geometry:_resized_crop_image_pil",
        "image top left height width size interpolation",
    ),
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

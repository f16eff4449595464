"""Pillow's resize, GaussianBlur and SMOOTH."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from PIL import Image, ImageFilter
from torchvision.transforms import InterpolationMode, functional

from visionops._core.limits import MAX_SIDE
from visionops._core.pictures import crop, read
from visionops._filters import engine
from visionops._kernels.filter import enums
from visionops._pixels.engine import premultiplied, undo_premultiplying

from .._shared.guard import Floor
from .._shared.places import Function, private_module
from .._shared.plans import NO_GAIN, Decline, real, unusual
from .._shared.targets import Counts, Target
from .common import (
    MODES_WITH_ALPHA,
    PILLOW,
    PREMULTIPLIED,
    UNREADABLE,
    PicturePlan,
    area,
    check_picture,
    may_turn_as_it_loads,
    output_size,
    sample,
)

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
KERNELS_OF_MODES = {mode: _NAMED[mode.name] for mode in InterpolationMode if mode.name in _NAMED}
_SMOOTH = ((3, 3), 13, 0, (1, 1, 1, 1, 5, 1, 1, 1, 1))

# Whether the vertical pass comes first, from the old and new widths and heights: Pillow 13, 12.2 and 12.3, and before.
PassOrder = Callable[[int, int, int, int], bool]
_PASS_ORDERS: list[PassOrder] = [
    lambda width, height, new_width, new_height: height - new_height > max(2 * (width - new_width), 0),
    lambda width, height, new_width, new_height: height > new_height and height > 100 * width,
    lambda width, height, new_width, new_height: False,
]
_MOST_CROPPED_PIXELS = 2**24
_NO_CHANGE_OF_SCALE = Decline("no change of scale")


@dataclass(slots=True)
class ResizePlan(PicturePlan):
    size: tuple[int, int]
    before: tuple[int, int]  # the width and height of the picture, or of its crop
    kernel: enums.Kernel
    box: engine.Box
    corner: tuple[int, int] | None = None  # the left and top of a crop


def _box(box: Any, picture: Image.Image, size: tuple[int, int]) -> engine.Box | Decline:
    if type(box) not in (tuple, list) or len(box) != 4:
        return unusual("box")
    corners: list[Any] = [real(value, MAX_SIDE) for value in box]
    if None in corners:
        return unusual("box")
    left, top, right, bottom = corners
    # Pillow rounds these to float32, and treats one that is then empty or a plain crop in its own way.
    blur = max(right, bottom) * 2**-22
    if not (0 <= left < right - blur and 0 <= top < bottom - blur) or right > picture.width or bottom > picture.height:
        return unusual("box")
    if abs(right - left - size[0]) <= blur and abs(bottom - top - size[1]) <= blur:
        return _NO_CHANGE_OF_SCALE
    return corners


def plan_resize(picture: Image.Image, size: Any, resample: Any, box: Any, reducing_gap: Any) -> ResizePlan | Decline:
    decline = check_picture(picture, MODES_WITH_ALPHA)
    if decline is not None:
        return decline
    if resample is None:
        resample = Image.Resampling.BICUBIC
    if not isinstance(resample, int):
        return unusual("resample")
    if resample not in _KERNELS:
        return Decline("nearest") if resample == Image.Resampling.NEAREST else unusual("resample")
    if reducing_gap is not None:
        return Decline("reducing_gap")
    if may_turn_as_it_loads(picture):
        return Decline("not loaded yet")
    size, (width, height) = output_size(size), picture.size
    if isinstance(size, Decline):
        return size
    if box is None and size == (width, height):
        return _NO_CHANGE_OF_SCALE
    box = (0, 0, width, height) if box is None else _box(box, picture, size)
    if isinstance(box, Decline):
        return box
    return ResizePlan(picture, picture.mode, size, (width, height), _KERNELS[resample], box)


def plan_resized_crop(
    picture: Any, top: int, left: int, height: int, width: int, size: Any, mode: Any, antialias: Any = True
) -> ResizePlan | Decline:
    """Plan torchvision's resized_crop, without a copy of the crop. Where this declines, its resize is still ours."""
    if type(picture) is not Image.Image:
        return NO_GAIN
    decline = check_picture(picture, MODES_WITH_ALPHA)
    if decline is not None:
        return decline
    if type(mode) is not InterpolationMode or mode not in KERNELS_OF_MODES or antialias is False:
        return unusual("interpolation or antialias")
    if not (type(top) is int and type(left) is int and type(height) is int and type(width) is int):
        return unusual("top, left, height or width")
    if top < 0 or left < 0 or not 0 < height <= picture.height - top or not 0 < width <= picture.width - left:
        return Decline("a crop past the edge")
    if height * width >= min(Image.MAX_IMAGE_PIXELS or _MOST_CROPPED_PIXELS, _MOST_CROPPED_PIXELS):
        return UNREADABLE  # Pillow's crop may warn of a bomb
    size = output_size(size)
    if isinstance(size, Decline):
        return size
    new_height, new_width = size
    if (new_height, new_width) == (height, width):
        return _NO_CHANGE_OF_SCALE
    box = (0, 0, width, height)
    return ResizePlan(
        picture, picture.mode, (new_width, new_height), (width, height), KERNELS_OF_MODES[mode], box, (left, top)
    )


def run_resize(plan: ResizePlan, goes_down_first: PassOrder) -> Image.Image | Decline:
    source, (width, height) = read(plan.picture), plan.before
    if source is None:
        return UNREADABLE
    if plan.corner is not None and not crop(source, plan.corner[1], plan.corner[0], height, width):
        return Decline("a crop of a very large image")
    if source.shape[:2] != (height, width):
        return Decline("its size changed as it loaded")
    mode = plan.mode
    if mode in PREMULTIPLIED:
        source = premultiplied(source, is_grey=mode == "LA")
    result, pixels = plan.allocate(plan.picture)
    down_first = goes_down_first(width, height, *plan.size)
    engine.resize(source, pixels, channels_last=True, kernel=plan.kernel, box=plan.box, down_first=down_first)
    if mode in PREMULTIPLIED:
        undo_premultiplying(pixels)
    return result


def _resize_checks() -> Iterator[tuple[object, ...]]:
    colour, grey = sample("RGB", 37, 29), sample("L", 41, 31)
    yield colour, (33, 11), 2, None, None
    yield sample("L", 3, 301), (2, 7), 2, None, None
    yield colour, (37, 40), None, None, None
    for mode in PREMULTIPLIED:
        yield sample(mode, 37, 29), (23, 31), None, None, None
    for resample in _KERNELS:
        yield colour, (17, 23), resample, None, None
        yield grey, (45, 40), resample, (1.3, 2, 30.1, 27.7), None


def _crop_checks(*rest: object) -> Iterator[tuple[object, ...]]:
    yield sample("L", 4, 303), 1, 1, 301, 3, [7, 2], InterpolationMode.BILINEAR, *rest
    yield sample("RGBA", 37, 29), 2, 3, 25, 31, [9, 28], InterpolationMode.BILINEAR, *rest
    for mode in KERNELS_OF_MODES:
        yield sample("RGB", 37, 29), 2, 3, 25, 31, [9, 28], mode, *rest


@dataclass(slots=True)
class FilterPlan(PicturePlan):
    sigmas: tuple[float, float] | None  # of a blur, for x and y; None to smooth


def plan_smooth(picture: Image.Image, filter: Any) -> FilterPlan | Decline:
    if filter is not ImageFilter.SMOOTH and type(filter) is not ImageFilter.SMOOTH:
        return NO_GAIN
    if filter.filterargs != _SMOOTH:
        return unusual("filter")
    if picture.width < 3 or picture.height < 3:
        return Decline("all rim")
    return check_picture(picture) or FilterPlan(picture, picture.mode, None, None)


def plan_blur(picture: Image.Image, filter: Any) -> FilterPlan | Decline:
    decline = check_picture(picture)
    if decline is not None:
        return decline
    if picture.width == 1 or picture.height == 1:
        return Decline("a side of one pixel")  # Pillow-SIMD blurs these, and only these, in a way of its own
    radius = filter.radius
    sigmas: Any = radius if type(radius) in (tuple, list) else (radius, radius)
    if len(sigmas) != 2 or not all(isinstance(sigma, (int, float)) for sigma in sigmas):
        return unusual("radius")
    if not all(1e-3 < sigma < 1e6 and engine.can_box_blur(sigma) for sigma in sigmas):
        return Decline("very large or small radius")
    return FilterPlan(picture, picture.mode, None, sigmas)


def run_filter(plan: FilterPlan, variant: None) -> Image.Image | Decline:
    source = read(plan.picture)
    if source is None:
        return UNREADABLE
    result, pixels = plan.allocate(plan.picture)
    if plan.sigmas is None:
        engine.smooth(source, pixels)
    else:
        engine.box_blur(source, pixels, *plan.sigmas)
    return result


def _filter_checks(*filters: object) -> Iterator[tuple[object, ...]]:
    return ((image, each) for image in (sample("RGB", 23, 17), sample("L", 37, 11)) for each in filters)


_FILTER = Function(Image, "Image.filter(self, filter)", sees_tensors=False)
_RADII: list[Any] = [0.3, 1.5, (7, 2.2)]
_blur_checks = partial(_filter_checks, *map(ImageFilter.GaussianBlur, _RADII))
_smooth_checks = partial(_filter_checks, ImageFilter.SMOOTH)


def _is_blur(picture: Image.Image, filter: object) -> bool:
    return type(filter) is ImageFilter.GaussianBlur


def _resized_samples(picture: Image.Image, size: object, *_: object) -> int | None:
    """Count the samples that a resize reads and writes."""
    (width, height), written = picture.size, area(size)
    return None if written is None else (width * height + written) * (1 if picture.mode == "L" else 3)


_RESIZE_FLOOR = Floor(6000, measure=_resized_samples)
_RESIZE_PLACE = Function(
    Image, "Image.resize(self, size, resample, box, reducing_gap)", sees_tensors=False, floor=_RESIZE_FLOOR
)
_CROP_V1 = Function(
    functional, "resized_crop(img, top, left, height, width, size, interpolation, antialias)", sees_tensors=False
)
_CROP_V2 = Function(
    private_module("torchvision.transforms.v2.functional._geometry"),
    "_resized_crop_image_pil(image, top, left, height, width, size, interpolation)",
    sees_tensors=False,
)


def _cropping(place: Function, checks: Callable[[], Iterator[tuple[object, ...]]]) -> Target:
    return Target(
        "resize", place, plan_resized_crop, run_resize, checks, _PASS_ORDERS, PILLOW, counts=Counts.FAST_CALLS
    )


RESIZE = Target("resize", _RESIZE_PLACE, plan_resize, run_resize, _resize_checks, _PASS_ORDERS, PILLOW)
TARGETS = [
    _cropping(_CROP_V1, lambda: _crop_checks(True)),
    _cropping(_CROP_V2, _crop_checks),
    RESIZE,
    Target("gaussian_blur", _FILTER, plan_blur, run_filter, _blur_checks, library=PILLOW, when=_is_blur),
    Target("filter", _FILTER, plan_smooth, run_filter, _smooth_checks, library=PILLOW),
]

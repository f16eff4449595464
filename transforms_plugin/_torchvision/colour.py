"""Colour ops on tensors. A variant says whether torch fuses `a.add_(b, alpha=k)`, which only v2 calls."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from visionops._core.types import FLOAT32, UINT8, Array
from visionops._core.views import View, allocate
from visionops._filters import engine as filters
from visionops._kernels.pixel import enums
from visionops._pixels import engine

from .._shared.guard import Floor, numeric_image
from .._shared.layouts import Layout, layout_of
from .._shared.places import Function
from .._shared.plans import Answer, Decline, ImagePlan, unusual
from .._shared.targets import Target
from . import colour_layouts as layouts
from .conversions import TO_BYTES, TO_FLOATS
from .images import (
    IMAGE_OPS,
    MANY_CHANNELS,
    TINY,
    UNUSUAL_STRIDES,
    V1,
    V2_COLOUR,
    batch_of_one,
    has_many_interleaved_channels,
    keeps_order,
    pair,
    samples,
)
from .precision import check_convolution, check_products, elements_for_short_kernel


@dataclasses.dataclass(slots=True)
class ColourPlan(ImagePlan):
    amount: float = 0.0
    means: list[float] | None = None  # each image's grey level, once a contrast has found them and then declined


Retrace = Callable[[Layout], Layout]  # from the image's layout to that of stock's result
Planned = ColourPlan | Answer | Decline

_TORCH_GRAIN = 32768  # it gives fewer elements than this to one thread
_GREY_PIXELS_FLOOR = Floor(4096)  # of an image of one channel, whose contrast is ours
_SMOOTHING = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], FLOAT32) / np.float32(13)


def _colour_image(value: object) -> View | Decline:
    image = numeric_image(value)
    if isinstance(image, View) and image.shape[-3] not in (1, 3):
        return Decline("neither 1 nor 3 channels")
    return image


def _plan_with_factor(retrace: Retrace, value: object, factor: object, name: str) -> ColourPlan | Decline:
    """Plan an op that has a factor which is not negative, and whose result is in the image's order."""
    image = _colour_image(value)
    if isinstance(image, Decline):
        return image
    if not (isinstance(factor, (float, int)) and 0 <= factor < 1e6):
        return unusual(name)
    result = retrace(layout_of(image))
    return ColourPlan(image, result, float(factor)) if keeps_order(image, result) else UNUSUAL_STRIDES


def plan_grey(retrace: Retrace, value: Tensor, num_output_channels: int) -> Planned:
    image = _colour_image(value)
    if isinstance(image, Decline):
        return image
    if image.shape[-3] == 1:
        return Decline("already grey")
    if num_output_channels not in (1, 3):
        return unusual("num_output_channels")
    result = retrace(layout_of(image))
    return ColourPlan(image, result, num_output_channels) if result.is_contiguous() else UNUSUAL_STRIDES


def run_grey(plan: ColourPlan, fuses: bool) -> Array:
    result = plan.result.allocate()
    engine.mix_colours(enums.GREY, plan.image, result, 0, is_v1=False, fuses=fuses)
    plane: Any = result.data
    return plane if plan.amount == 1 else plane.expand(plan.image.shape)


def plan_brightness_v1(value: Tensor, factor: float) -> Planned:
    return _plan_with_factor(layouts.brightness_v1, value, factor, "brightness_factor")


def plan_brightness_v2(value: Tensor, factor: float) -> Planned:
    if not isinstance(factor, float):  # bytes times an integer wrap round
        return unusual("brightness_factor")
    return _plan_with_factor(layouts.blend_v2, value, factor, "brightness_factor")


def run_brightness(op: enums.ElementOp, plan: ColourPlan, fuses: bool) -> Array:
    result = plan.result.allocate()
    engine.map_elements(op, plan.image, result, pair(0, plan.amount), 1 - plan.amount)
    return result.data


def plan_contrast(retrace: Retrace, value: Tensor, factor: float) -> Planned:
    plan = _plan_with_factor(retrace, value, factor, "contrast_factor")
    if isinstance(plan, ColourPlan):
        channels, height, width = plan.image.shape[-3:]
        if channels == 1 and _GREY_PIXELS_FLOOR.excludes(height * width):  # torch finds the mean in any case
            return Decline("small grey images")
    return plan


def run_contrast(plan: ColourPlan, fuses: bool) -> Array | Decline:
    image, amount = plan.image, plan.amount
    means = _grey_means(image, fuses=fuses)
    if fuses and not _is_all_in_vectors(image) and (image.dtype is FLOAT32 or engine.fusing_shows(means, amount)):
        plan.means = means
        return Decline("torch fuses only part of this blend")
    result = plan.result.allocate()
    engine.mix_with_means(image, result, means, amount, fuses=fuses)
    return result.data


def _blend_in_torch(plan: ColourPlan, *arguments: object) -> object:
    """Finish a declined contrast without finding its means again."""
    if plan.means is None:
        return NotImplemented
    means = torch.tensor(plan.means).view(*plan.image.shape[:-3], 1, 1, 1)
    return V2_COLOUR._blend(plan.image.data, means, plan.amount)


def _is_all_in_vectors(image: View) -> bool:
    """Tell whether torch adds each image's mean with no scalar steps left over, of which it fuses only some."""
    channels, height, width = image.shape[-3:]
    return channels * height * width % 64 == 0 and (image.size < _TORCH_GRAIN or torch.get_num_threads() == 1)


def _grey_means(image: View, *, fuses: bool) -> list[float]:
    """Find the mean grey level of each image."""
    channels, height, width = image.shape[-3:]
    if channels == 3 and image.dtype is UINT8 and height * width <= engine.MOST_SUMMED_PIXELS:
        return engine.grey_means(image, fuses=fuses)
    grey = image
    if channels == 3:
        grey = allocate((*image.shape[:-3], 1, height, width), FLOAT32, tensor=True)
        engine.mix_colours(enums.GREY, image, grey, 0, is_v1=False, fuses=fuses)
    # The order of torch's sum depends on its build and its threads, so it does the sum.
    levels: Any = grey.data
    return levels.to(torch.float32).mean((-3, -2, -1)).reshape(-1).tolist()


def plan_saturation(retrace: Retrace, value: Tensor, factor: float) -> Planned:
    plan = _plan_with_factor(retrace, value, factor, "saturation_factor")
    if isinstance(plan, ColourPlan) and plan.image.shape[-3] == 1:
        return Answer(value)
    return plan


def run_saturation(plan: ColourPlan, fuses: bool) -> Array:
    result = plan.result.allocate()
    engine.mix_colours(enums.SATURATION, plan.image, result, plan.amount, is_v1=False, fuses=fuses)
    return result.data


def plan_hue(retrace: Retrace, value: Tensor, factor: float) -> Planned:
    image = _colour_image(value)
    if isinstance(image, Decline):
        return image
    if not (isinstance(factor, (float, int)) and -0.5 <= factor <= 0.5):
        return unusual("hue_factor")
    if image.shape[-3] == 1:
        return Answer(value)
    return ColourPlan(image, retrace(layout_of(image)), factor)


def plan_hue_v1(value: Tensor, factor: float) -> Planned:
    """Plan v1's hue. v1 picks each channel by a matrix product."""
    plan = plan_hue(layouts.hue_v1, value, factor)
    return (check_products() or plan) if isinstance(plan, ColourPlan) else plan


def run_hue(plan: ColourPlan, fuses: bool, *, is_v1: bool) -> Array:
    result = plan.result.allocate()
    engine.mix_colours(enums.HUE, plan.image, result, plan.amount, is_v1=is_v1, fuses=False)
    return result.data


def plan_sharpness(retrace: Retrace, value: Tensor, factor: float) -> Planned:
    plan = _plan_with_factor(retrace, value, factor, "sharpness_factor")
    if isinstance(plan, Decline):
        return plan
    if min(plan.image.shape[-2:]) <= 2:
        return Answer(value)
    if retrace is layouts.sharpness_v1 and len(plan.image.shape) > 4:
        return Decline("unsupported number of dimensions")
    if plan.image.dtype is FLOAT32:  # a sum of bytes, over 13, is never near a tie, so its order does not matter
        return check_convolution(plan.image, 3, 3) or plan
    return plan


def _sharpen(plan: ColourPlan, op: enums.ElementOp, rim_amount: float | None) -> Array:
    """Smooth the image into the result, and then mix the two. The rim is not smoothed."""
    image, result = plan.image, plan.result.allocate()
    if image.dtype is UINT8:
        filters.smooth(image, result, channels_last=False)
    else:
        filters.convolve_floats(image, result, _SMOOTHING)
    engine.map_elements(op, image, result, pair(0, plan.amount), 1 - plan.amount)
    if image.dtype is FLOAT32:
        engine.restore_rim(image, result, rim_amount)
    return result.data


def run_sharpness_v1(plan: ColourPlan, fuses: bool) -> Array:
    return _sharpen(plan, enums.MIXTURE_WITH_TARGET, plan.amount)


def run_sharpness_v2(plan: ColourPlan, fuses: bool) -> Array:
    return _sharpen(plan, enums.FUSED_STEP_TO_TARGET if fuses else enums.STEP_TO_TARGET, None)


def _brightest(image: View) -> int:
    return 255 if image.dtype is UINT8 else 1


def plan_solarize(retrace: Retrace, value: Tensor, threshold: float) -> Planned:
    plan = _plan_with_factor(retrace, value, threshold, "threshold")
    if isinstance(plan, ColourPlan) and threshold > _brightest(plan.image):
        return unusual("threshold")  # torchvision then raises its own error
    return plan


def run_solarize(plan: ColourPlan, fuses: bool) -> Array:
    result = plan.result.allocate()
    engine.map_elements(enums.FOLD, plan.image, result, pair(plan.amount, _brightest(plan.image)), clamps=False)
    return result.data


def plan_autocontrast(retrace: Retrace, value: Tensor) -> Planned:
    image = _colour_image(value)
    if isinstance(image, Decline):
        return image
    result = retrace(layout_of(image))
    return ColourPlan(image, result) if keeps_order(image, result) else UNUSUAL_STRIDES


def run_autocontrast(plan: ColourPlan, fuses: bool, *, is_v1: bool) -> Array:
    ranges = engine.extremes(plan.image)
    if plan.image.dtype is FLOAT32 and np.isnan(ranges).any():  # which zero is the least depends on torch's order
        image: Any = plan.image.data
        ranges = torch.stack([image.amin((-2, -1)), image.amax((-2, -1))], -1).reshape(-1, 2).numpy()
    result = plan.result.allocate()
    engine.stretch(plan.image, result, ranges, is_v1=is_v1)
    return result.data


def plan_equalize_v1(value: Tensor) -> Planned:
    image = _colour_image(value)
    if isinstance(image, Decline):
        return image
    if image.dtype is not UINT8:
        return Decline("unsupported dtype")
    if len(image.shape) > 4:
        return Decline("unsupported number of dimensions")
    return ColourPlan(image, layouts.equalize_v1(layout_of(image)))


def plan_equalize_v2(value: Tensor) -> Planned:
    image = numeric_image(value)
    if isinstance(image, Decline):
        return image
    if has_many_interleaved_channels(image):
        return MANY_CHANNELS
    levels = layout_of(image)
    if image.dtype is FLOAT32:
        levels = layouts.scaled(levels).to(UINT8)
    result = layouts.equalize_v2(levels).to(image.dtype)
    return ColourPlan(image, result) if result.is_contiguous() else UNUSUAL_STRIDES


def run_equalize(plan: ColourPlan, fuses: bool) -> Array:
    image, result = plan.image, plan.result.allocate()
    if image.dtype is UINT8:
        engine.equalize(image, result)
        return result.data
    levels = allocate(image.shape, UINT8, tensor=True, interleaved=image.has_whole_pixels())
    equalized = allocate(image.shape, UINT8, tensor=True)
    engine.map_elements(enums.PRODUCT, image, levels, TO_BYTES, clamps=False)
    engine.equalize(levels, equalized)
    engine.map_elements(enums.PRODUCT, equalized, result, TO_FLOATS, clamps=False)
    return result.data


Checks = Callable[[], Iterator[tuple[object, ...]]]


def _checks(*amounts: float, dtype: torch.dtype | None = None) -> Checks:
    """Return what makes the checks of an op: each sample image, of this dtype if one is given, with each amount."""

    def checks() -> Iterator[tuple[object, ...]]:
        images = samples()
        images.append(batch_of_one(images[1].repeat(1, 2, 1)[:, :16, :20]))
        for image in images:
            if dtype is None or image.dtype is dtype:
                yield from [(image, amount) for amount in amounts] if amounts else [(image,)]

    return checks


def _contrast_checks() -> Iterator[tuple[object, ...]]:
    """Make the checks of v2's contrast. Each image fills whole vectors, so that all of torch's blend is ours."""
    return ((image.repeat(*[1] * (image.ndim - 2), 2, 2)[..., :16, :20], 1.1) for image in samples())


_sharpness_checks = _checks(1.3, dtype=torch.uint8)  # few factors show in bytes whether a step is fused


def _equalize_checks() -> Iterator[tuple[object, ...]]:
    """Make the checks of equalising. A plane of under 255 pixels would stay as it is."""
    return ((image.repeat(1, 5, 1),) for image in samples()[2:])


def _sharpened_elements(image: object, factor: object) -> int | None:
    if type(image) is Tensor and image.dtype is torch.uint8:  # the order in which bytes are summed does not matter
        return image.numel()
    return elements_for_short_kernel(image)


_ONLY_COLOUR = Floor(needs_colour=True)  # torchvision has next to nothing to do for one channel
_LARGE_IF_FLOAT = Floor(12_000, of_bytes=TINY, spares_small_planes=True)  # torch takes a few quick passes over floats
_FLOORS = {
    "rgb_to_grayscale": _ONLY_COLOUR,
    "adjust_saturation": _ONLY_COLOUR,
    "adjust_hue": _ONLY_COLOUR,
    "adjust_brightness": _LARGE_IF_FLOAT,
    "adjust_contrast": Floor(75_000, of_bytes=TINY, spares_small_planes=True),
    "autocontrast": _LARGE_IF_FLOAT,
    "adjust_sharpness": Floor(TINY, measure=_sharpened_elements, spares_small_planes=True),
    "solarize": Floor(TINY),
}
_V2_FLOORS = _FLOORS | {  # v2 takes fewer passes than v1, so we gain only on larger images
    "adjust_brightness": Floor(75_000, of_bytes=TINY, spares_small_planes=True),
    "adjust_contrast": Floor(75_000, of_bytes=TINY, of_planar_floats=300_000, spares_small_planes=True),
    "autocontrast": Floor(12_000, of_bytes=TINY, of_planar_floats=75_000, spares_small_planes=True),
}


def _v1(signature: str, plan: Callable[..., Planned], run: Callable[..., Any], checks: Checks) -> Target:
    op = signature.partition("(")[0]
    return Target(op, Function(V1, signature, floor=_FLOORS.get(op)), plan, run, checks, [False], IMAGE_OPS)


def _v2(signature: str, plan: Callable[..., Planned], run: Callable[..., Any], checks: Checks) -> Target:
    op = signature.partition("_image(")[0]
    helpers, fallback = (["_blend(image1, image2, ratio)"], _blend_in_torch) if op == "adjust_contrast" else ([], None)
    place = Function(V2_COLOUR, signature, helpers=helpers, floor=_V2_FLOORS.get(op))
    return Target(op, place, plan, run, checks, [True, False], IMAGE_OPS, fallback=fallback)


def _by_dtype(of_bytes: Target) -> list[Target]:
    """Give sharpness of floats a self-check of its own. It needs oneDNN, which some builds lack, and bytes do not."""

    def is_float(image: object, factor: object) -> bool:
        return getattr(image, "dtype", None) is torch.float32

    return [of_bytes, dataclasses.replace(of_bytes, checks=_checks(1.7, dtype=torch.float32), when=is_float)]


# fmt: off
TARGETS = [
    _v1("rgb_to_grayscale(img, num_output_channels)",
        partial(plan_grey, layouts.grey_v1), run_grey, _checks(1, 3)),
    _v2("rgb_to_grayscale_image(image, num_output_channels)",
        partial(plan_grey, layouts.grey_v2), run_grey, _checks(1, 3)),
    _v1("adjust_brightness(img, brightness_factor)",
        plan_brightness_v1, partial(run_brightness, enums.MIXTURE), _checks(1.1)),
    _v2("adjust_brightness_image(image, brightness_factor)",
        plan_brightness_v2, partial(run_brightness, enums.PRODUCT), _checks(1.1)),
    _v1("adjust_contrast(img, contrast_factor)",
        partial(plan_contrast, layouts.contrast_v1), run_contrast, _checks(1.1)),
    _v2("adjust_contrast_image(image, contrast_factor)",
        partial(plan_contrast, layouts.blend_v2), run_contrast, _contrast_checks),
    _v1("adjust_saturation(img, saturation_factor)",
        partial(plan_saturation, layouts.saturation_v1), run_saturation, _checks(1.1)),
    _v2("adjust_saturation_image(image, saturation_factor)",
        partial(plan_saturation, layouts.blend_v2), run_saturation, _checks(1.1)),
    _v1("adjust_hue(img, hue_factor)",
        plan_hue_v1, partial(run_hue, is_v1=True), _checks(-0.17)),
    _v2("adjust_hue_image(image, hue_factor)",
        partial(plan_hue, layouts.hue_v2), partial(run_hue, is_v1=False), _checks(-0.17)),
    *_by_dtype(_v1("adjust_sharpness(img, sharpness_factor)",
                   partial(plan_sharpness, layouts.sharpness_v1), run_sharpness_v1, _sharpness_checks)),
    *_by_dtype(_v2("adjust_sharpness_image(image, sharpness_factor)",
                   partial(plan_sharpness, layouts.sharpness_v2), run_sharpness_v2, _sharpness_checks)),
    _v1("solarize(img, threshold)",
        partial(plan_solarize, layouts.solarize_v1), run_solarize, _checks(1, 0.4)),
    _v2("solarize_image(image, threshold)",
        partial(plan_solarize, layouts.solarize_v2), run_solarize, _checks(1, 0.4)),
    _v1("autocontrast(img)",
        partial(plan_autocontrast, layouts.autocontrast_v1), partial(run_autocontrast, is_v1=True), _checks()),
    _v2("autocontrast_image(image)",
        partial(plan_autocontrast, layouts.autocontrast_v2), partial(run_autocontrast, is_v1=False), _checks()),
    _v1("equalize(img)", plan_equalize_v1, run_equalize, _equalize_checks),
    _v2("equalize_image(image)", plan_equalize_v2, run_equalize, _equalize_checks),
]
# fmt: on

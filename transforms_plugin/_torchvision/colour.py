"""Colour ops on tensors. A variant says whether torch fuses `a.add_(b, alpha=k)`, which only v2 calls."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from visionops._core.admission import numeric_image
from visionops._core.types import FLOAT32, UINT8, Array
from visionops._core.views import View, allocate
from visionops._filters import engine as filters
from visionops._kernels.common import enums
from visionops._pixels import engine

from .._guard import UNUSUAL, Fallback
from .._targets import Target
from .blur import check_convolution
from .conversions import TO_BYTES, TO_FLOATS
from .images import V1, V2, as_batch, colour_image, image_target, is_v1, like, pair, samples, shaped, strength

_TORCH_GRAIN = 32768  # it gives fewer elements than this to one thread
_LEVELS = np.arange(256, dtype=FLOAT32)
_SMOOTHING = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], FLOAT32) / np.float32(13)


def _grey(image: View, dtype: np.dtype, fuses: bool) -> View:
    result = allocate((*image.shape[:-3], 1, *image.shape[-2:]), dtype, True)
    engine.mix_colours(enums.GREY, image, result, 0, False, fuses)
    return result


def grey(target: Target, value: Tensor, num_output_channels: int) -> Array:
    image, _ = colour_image(value)
    if image.shape[-3] == 1 or num_output_channels not in (1, 3):
        raise Fallback("already grey" if image.shape[-3] == 1 else UNUSUAL)
    result: Any = _grey(image, image.dtype or FLOAT32, target.variant()).data
    return result if num_output_channels == 1 else result.expand(image.shape)


def brightness(target: Target, value: Tensor, factor: float) -> Array:
    (image, interleaved), amount = colour_image(value), strength(factor)
    if not isinstance(factor, float) and not is_v1(target):  # bytes times an integer wrap round
        raise Fallback(UNUSUAL)
    target.variant()
    op = enums.MIXTURE if is_v1(target) else enums.PRODUCT
    engine.map_elements(op, image, result := like(image, interleaved), pair(0, amount), 1 - amount)
    return result.data


def _is_all_in_vectors(image: View) -> bool:
    """Whether torch adds each image's mean with no scalar steps left over, of which it fuses only some."""
    channels, height, width = image.shape[-3:]
    return channels * height * width % 64 == 0 and (image.size < _TORCH_GRAIN or torch.get_num_threads() == 1)


def _fusing_shows(means: list[float], amount: float) -> bool:
    """In any of the 256 levels of a byte."""
    kept, terms = _LEVELS * np.float32(amount), np.array(means)[:, None] * float(np.float32(1 - amount))
    return bool((np.floor((kept + terms).astype(FLOAT32)) != np.floor(kept + terms.astype(FLOAT32))).any())


def _grey_means(image: View, fuses: bool) -> list[float]:
    channels, height, width = image.shape[-3:]
    if channels == 3 and image.dtype is UINT8 and height * width <= engine.MOST_SUMMED_PIXELS:
        return engine.grey_means(image, fuses)
    # The order of torch's sum depends on its build and its threads, so it does the sum.
    levels: Any = _grey(image, FLOAT32, fuses).data if channels == 3 else image.data
    return levels.to(torch.float32).mean((-3, -2, -1)).reshape(-1).tolist()


def contrast(target: Target, value: Tensor, factor: float) -> Array:
    (image, interleaved), amount, fuses = colour_image(value), strength(factor), target.variant()
    means = _grey_means(image, fuses)
    if fuses and not _is_all_in_vectors(image) and (image.dtype is FLOAT32 or _fusing_shows(means, amount)):
        return target.module._blend(value, torch.tensor(means).view(*image.shape[:-3], 1, 1, 1), amount)
    if not fuses:
        with np.errstate(all="ignore"):
            means = (np.array(means, FLOAT32) * np.float32(1 - amount)).tolist()
    numbers = b"".join([pair(mean, amount) * image.shape[-3] for mean in means])
    engine.map_elements(enums.MIXTURE, image, result := like(image, interleaved), numbers, 1 - amount if fuses else 1)
    return result.data


def saturation(target: Target, value: Tensor, factor: float) -> Array:
    (image, interleaved), amount = colour_image(value), strength(factor)
    if image.shape[-3] == 1:
        return value
    fuses = target.variant()
    engine.mix_colours(enums.SATURATION, image, result := like(image, interleaved), amount, False, fuses)
    return result.data


def hue(target: Target, value: Tensor, factor: float) -> Array:
    image, _ = colour_image(value)
    if not (isinstance(factor, (float, int)) and -0.5 <= factor <= 0.5):
        raise Fallback(UNUSUAL)
    if image.shape[-3] == 1:
        return value
    target.variant()
    engine.mix_colours(enums.HUE, image, result := like(image, is_v1(target)), factor, is_v1(target), False)
    return result.data


def sharpness(target: Target, value: Tensor, factor: float) -> Array:
    (given, interleaved), amount = colour_image(value), strength(factor)
    height, width = given.shape[-2:]
    if height <= 2 or width <= 2:
        return value
    if len(given.shape) > 4 and is_v1(target):
        raise Fallback("unsupported number of dimensions")
    image = as_batch(given, interleaved)[0]
    if image.dtype is FLOAT32:
        check_convolution(image, 3, 3)
    fuses, result = target.variant(), like(image, image.has_whole_pixels())
    if image.dtype is UINT8:
        filters.smooth(image, result, False)
    else:
        filters.convolve_floats(image, result, _SMOOTHING)
    op = enums.MIXTURE_WITH_TARGET if is_v1(target) else enums.FUSED_STEP_TO_TARGET if fuses else enums.STEP_TO_TARGET
    engine.map_elements(op, image, result, pair(0, amount), 1 - amount)
    if image.dtype is FLOAT32:
        _redo_rim(image.numpy(), result.numpy(), amount if is_v1(target) else None)
    return shaped(result, given.shape[:-3])


def _redo_rim(image: np.ndarray, result: np.ndarray, amount: float | None) -> None:
    """It is not smoothed. v1 blends it with itself."""
    for rim in (np.s_[..., :: image.shape[-2] - 1, :], np.s_[..., :: image.shape[-1] - 1]):
        levels = image[rim]
        if amount is not None:
            with np.errstate(all="ignore"):
                levels = np.float32(amount) * levels + np.float32(1 - amount) * levels
        result[rim] = np.where(levels < 0, 0, np.minimum(levels, 1))


def solarize(target: Target, value: Tensor, threshold: float) -> Array:
    image, interleaved = colour_image(value)
    bound = 255 if image.dtype is UINT8 else 1
    if strength(threshold) > bound:
        raise Fallback(UNUSUAL)
    target.variant()
    engine.map_elements(enums.FOLD, image, result := like(image, interleaved), pair(threshold, bound), 0, False)
    return result.data


def autocontrast(target: Target, value: Tensor) -> Array:
    image, interleaved = colour_image(value)
    target.variant()
    numbers, bound = engine.extremes(image), 255 if image.dtype is UINT8 else 1
    least, scale = numbers.T
    if bound == 1 and np.isnan(least).any():
        least[:], scale[:] = (extreme((-2, -1)).numpy().ravel() for extreme in (value.amin, value.amax))
    with np.errstate(all="ignore"):
        if is_v1(target):  # a number over a tensor is a product with its reciprocal
            scale[:] = 1 / (scale - least) * np.float32(bound)
            numbers[~np.isfinite(scale)] = 0, 1
        else:
            is_flat = scale == least
            scale[:] = (scale - least) * np.float32(1 / bound)
            numbers[is_flat] = 0, 1
    op = enums.PRODUCT if is_v1(target) else enums.QUOTIENT
    engine.map_elements(op, image, result := like(image, interleaved), numbers.tobytes())
    return result.data


def equalize(target: Target, value: Tensor) -> Array:
    image, interleaved = (colour_image if is_v1(target) else numeric_image)(value)
    if is_v1(target) and (image.dtype is not UINT8 or len(image.shape) > 4):
        raise Fallback(UNUSUAL)
    if interleaved and image.shape[-3] > 4:
        raise Fallback("many interleaved channels")
    target.variant()
    if image.dtype is UINT8:
        engine.equalize(image, result := like(image, False))
        return result.data
    engine.map_elements(enums.PRODUCT, image, levels := like(image, interleaved, UINT8), TO_BYTES, 0, False)
    engine.equalize(levels, levels := like(levels, False))
    engine.map_elements(enums.PRODUCT, levels, result := like(image, False), TO_FLOATS, 0, False)
    return result.data


def _targets(op: str, adapter: Callable[..., Array], parameter: str = "", *values: float) -> list[Target]:
    def checks() -> list[tuple[object, ...]]:
        images = [*samples(), samples()[1].repeat(1, 2, 1)[:, :16, :20].contiguous()]
        images = [each.repeat(1, 5, 1) for each in images[2:4]] if op == "equalize" else images
        return [(image, value) for value in values for image in images] or [(image,) for image in images]

    return [
        image_target(op, f"{V1}:{op}", adapter, checks, variants=[False], parameters=f"img {parameter}"),
        image_target(
            op, f"{V2}._color:{op}_image", adapter, checks, variants=[True, False], parameters=f"image {parameter}"
        ),
    ]


TARGETS = [
    *_targets("rgb_to_grayscale", grey, "num_output_channels", 1, 3),
    *_targets("adjust_brightness", brightness, "brightness_factor", 1.1),
    *_targets("adjust_contrast", contrast, "contrast_factor", 1.1),
    *_targets("adjust_saturation", saturation, "saturation_factor", 1.1),
    *_targets("adjust_hue", hue, "hue_factor", -0.17),
    *_targets("adjust_sharpness", sharpness, "sharpness_factor", 1.7),
    *_targets("solarize", solarize, "threshold", 1, 0.4),
    *_targets("autocontrast", autocontrast),
    *_targets("equalize", equalize),
]

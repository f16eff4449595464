"""Gaussian blur, which also makes ElasticTransform's noise. With exact=False, that one is separable."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from visionops._core.admission import numeric_image
from visionops._core.types import Array
from visionops._core.views import View
from visionops._filters import engine

from .. import _state
from .._guard import UNUSUAL, Fallback
from .._self_check import IS_ARM, tensor_pattern
from .._targets import Target
from .images import V1, V2, as_batch, image_target, is_v1, like, samples, shaped

ARM_3X3 = "a 3×3 convolution on Arm"

_CPU = torch.device("cpu")
_ONEDNN: Any = torch.backends.mkldnn
_HAS_ONEDNN = _ONEDNN.is_available()
_FULL_PRECISION = ("none", "ieee")
_SMALLEST_FOR_ONEDNN = 20481  # elements; torch gives a smaller single plane and a short kernel to its BLAS
_MOST_TAPS = 4096  # past this, v1 may multiply its two vectors of weights in bfloat16


class _Thread(threading.local):
    is_drawing_noise = False


_thread = _Thread()


def check_convolution(image: View, down: int, across: int) -> None:
    """torch's sum has the order that we know only when oneDNN does it, in float32."""
    if not (_HAS_ONEDNN and _ONEDNN.enabled) or _ONEDNN.conv.fp32_precision not in _FULL_PRECISION:
        raise Fallback("another kind of convolution")
    if IS_ARM and down == across == 3:  # Arm's library has kernels for this size, which sum in other orders
        raise Fallback(ARM_3X3)
    height, width = image.shape[-2:]
    if min(down, across) <= 3 and image.size == height * width < _SMALLEST_FOR_ONEDNN:
        raise Fallback("one small plane")
    if len(image.shape) > 3 and image.shape[-3] == 1 and image.strides[-3] == image.itemsize:
        raise Fallback("one interleaved channel")  # oneDNN may then multiply matrices


def _weights(target: Target, count: int, sigma: float) -> np.ndarray:
    """Their last bits depend on torch's exp."""
    return target.module._get_gaussian_kernel1d(count, sigma, torch.float32, _CPU).numpy()


def _pairs(kernel_size: Any, sigma: Any) -> tuple[list[int], list[float]]:
    counts = [kernel_size] * 2 if type(kernel_size) is int else kernel_size
    if type(counts) not in (list, tuple) or [type(count) is int and count > 0 and count % 2 for count in counts] != [
        1,
        1,
    ]:
        raise Fallback(UNUSUAL)
    if sigma is None:
        return counts, [count * 0.15 + 0.35 for count in counts]
    sigmas = sigma if type(sigma) in (list, tuple) else [sigma]
    if len(sigmas) not in (1, 2) or not all(isinstance(each, (float, int)) and 1e-6 < each < 1e6 for each in sigmas):
        raise Fallback(UNUSUAL)
    return counts, [sigmas[0], sigmas[-1]]


def gaussian_blur(target: Target, image: Tensor, kernel_size: Any, sigma: Any) -> Array:
    given, interleaved = numeric_image(image)
    (count_x, count_y), (sigma_x, sigma_y) = _pairs(kernel_size, sigma)
    if count_x // 2 >= given.shape[-1] or count_y // 2 >= given.shape[-2] or count_x == count_y == 1:
        raise Fallback(UNUSUAL)
    if is_v1(target) and (
        len(given.shape) > 4 or type(sigma) not in (list, tuple) or len(sigma) != 2 or type(kernel_size) is int
    ):
        raise Fallback(UNUSUAL)
    source, stays_whole = as_batch(given, interleaved)
    if is_exact := not _thread.is_drawing_noise:
        check_convolution(source, count_y, count_x)
        if count_x * count_y > _MOST_TAPS and _ONEDNN.matmul.fp32_precision not in _FULL_PRECISION:
            raise Fallback("another kind of convolution")
        target.variant()
    across = _weights(target, count_x, sigma_x)
    down = across if (count_y, sigma_y) == (count_x, sigma_x) else _weights(target, count_y, sigma_y)
    engine.convolve(source, result := like(source, stays_whole), down, across, is_exact)
    return shaped(result, given.shape[:-3])


def _checks() -> Iterator[tuple[object, ...]]:
    """oneDNN has a kernel for each of these."""
    whole, planes, whole_bytes, _ = samples()
    yield whole, [5, 3], [1.1, 0.7]
    yield whole, [3, 3], [1.1, 0.7]
    yield whole, [5, 5], [1.1, 0.7]
    yield planes, [23, 9], [2.0, 3.0]
    yield tensor_pattern(1, 1, 12, 25), [23, 11], [5.0, 3.0]
    yield whole_bytes, [5, 5], [1.0, 1.0]


def draw_noise(target: Target, *arguments: object) -> object:
    _thread.is_drawing_noise = not _state.exact
    try:
        return target.original(*arguments)
    finally:
        _thread.is_drawing_noise = False


def _blur_target(place: str, parameters: str) -> Target:
    return image_target(
        "gaussian_blur",
        place,
        gaussian_blur,
        _checks,
        parameters=parameters,
        helpers={"_get_gaussian_kernel1d": "kernel_size sigma dtype device"},
        name_call=lambda *_: "elastic_blur" if _thread.is_drawing_noise else "gaussian_blur",
    )


_ROOT = "torchvision.transforms"
TARGETS = [
    _blur_target(f"{V1}:gaussian_blur", "img kernel_size sigma"),
    _blur_target(f"{V2}._misc:gaussian_blur_image", "image kernel_size sigma"),
    Target(
        "elastic", f"{_ROOT}:ElasticTransform.get_params", draw_noise, parameters="alpha sigma size", is_counted=False
    ),
    Target(
        "elastic",
        f"{_ROOT}.v2:ElasticTransform.make_params",
        draw_noise,
        parameters="self flat_inputs",
        is_counted=False,
    ),
]

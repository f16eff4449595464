"""With exact=False, makes the blur of ElasticTransform's noise separable. Other blurs are left alone."""

import threading
from typing import Any

import torch
from torch import Tensor

from visionops import _separable
from visionops._tensors import view

from . import _state
from ._guard import Fallback, plain

_thread = threading.local()


def _drawing_noise(original: Any, *arguments: Any) -> Any:
    _thread.drawing_noise = not _state.exact
    try:
        return original(*arguments)
    finally:
        _thread.drawing_noise = False


def parameters_v1(original: Any, alpha: Any, sigma: Any, size: Any) -> Any:
    return _drawing_noise(original, alpha, sigma, size)


def parameters_v2(original: Any, self: Any, flat_inputs: Any) -> Any:
    return _drawing_noise(original, self, flat_inputs)


def blur_v2(original: Any, image: Any, kernel_size: Any, sigma: Any = None) -> Tensor:
    if not getattr(_thread, "drawing_noise", False):
        raise Fallback("not elastic noise")
    noise = plain(image)
    if (
        noise.dtype is not torch.float32
        or len(sigma) != 2
        or min(sigma) <= 0
        or max(kernel_size) // 2 >= min(noise.shape[-2:])
    ):
        raise Fallback("unusual argument")
    _state.record("elastic_blur")
    return _separable.gaussian_blur(view(noise), kernel_size, sigma)


def blur_v1(original: Any, img: Any, kernel_size: Any, sigma: Any) -> Tensor:
    return blur_v2(original, img, kernel_size, sigma)

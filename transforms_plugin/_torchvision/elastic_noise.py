"""With exact=False, makes the blur of ElasticTransform's noise separable. Other blurs are left alone."""

import threading
from collections.abc import Sequence

from torch import Tensor

from visionops._core.types import FLOAT32, Array
from visionops._filters import engine

from .. import _state
from .._guard import UNUSUAL, Fallback, plain
from .._targets import Target

_thread = threading.local()


def _drawing_noise(target: Target, *arguments: object) -> object:
    _thread.drawing_noise = not _state.exact
    try:
        return target.original(*arguments)
    finally:
        _thread.drawing_noise = False


def parameters_v1(target: Target, alpha: list[float], sigma: list[float], size: list[int]) -> object:
    return _drawing_noise(target, alpha, sigma, size)


def parameters_v2(target: Target, self: object, flat_inputs: list[object]) -> object:
    return _drawing_noise(target, self, flat_inputs)


def blur_v2(target: Target, image: Tensor, kernel_size: Sequence[int], sigma: Sequence[float]) -> Array:
    if not getattr(_thread, "drawing_noise", False):
        raise Fallback("not elastic noise")
    noise = plain(image)
    if (
        noise.dtype is not FLOAT32
        or len(sigma) != 2
        or min(sigma) <= 0
        or max(kernel_size) // 2 >= min(noise.shape[-2:])
    ):
        raise Fallback(UNUSUAL)
    _state.record("elastic_blur")
    return engine.separable_blur(noise.numpy(), kernel_size, sigma).data


def blur_v1(target: Target, img: Tensor, kernel_size: Sequence[int], sigma: Sequence[float]) -> Array:
    return blur_v2(target, img, kernel_size, sigma)


_ROOT = "torchvision.transforms"
TARGETS = [
    Target("elastic", f"{_ROOT}:ElasticTransform.get_params", parameters_v1, is_counted=False),
    Target("elastic", f"{_ROOT}.v2:ElasticTransform.make_params", parameters_v2, is_counted=False),
    Target("elastic", f"{_ROOT}._functional_tensor:gaussian_blur", blur_v1, is_counted=False),
    Target("elastic", f"{_ROOT}.v2.functional:gaussian_blur_image", blur_v2, is_counted=False),
]

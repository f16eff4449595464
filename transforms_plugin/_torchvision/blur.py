"""Gaussian blur, which also makes ElasticTransform's noise. With exact=False, that one is separable."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision import transforms
from torchvision.transforms import v2

from visionops._core.types import FLOAT32, UINT8, Array
from visionops._core.views import View
from visionops._filters import engine

from .. import _state
from .._shared.guard import Floor, applies_floors, numeric_image
from .._shared.layouts import Layout, elementwise, layout_of
from .._shared.places import Function
from .._shared.plans import NO_GAIN, Decline, ImagePlan, unusual
from .._shared.self_check import IS_ARM, tensor_pattern
from .._shared.targets import Counts, Target
from .images import (
    IMAGE_OPS,
    MANY_CHANNELS,
    MOST_INTERLEAVED_CHANNELS,
    TINY,
    UNUSUAL_STRIDES,
    V1,
    V2_MISC,
    batch_of_one,
    has_many_interleaved_channels,
    keeps_order_or_splits,
    samples,
)
from .precision import check_convolution, check_products, elements_for_short_kernel

_CPU = torch.device("cpu")
_MANY_PLANES_FLOOR = Floor(2048)  # pixels; oneDNN puts channels side by side in its vectors, and has no rim
_MOST_SMALL_PLANES = 8


class _Thread(threading.local):
    is_drawing_noise = False


_thread = _Thread()


@dataclass(slots=True)
class BlurPlan(ImagePlan):
    across: tuple[int, float]  # the count of taps, and sigma
    down: tuple[int, float]


def _are_odd_counts(counts: Any) -> bool:
    if type(counts) not in (list, tuple) or len(counts) != 2:
        return False
    return all(type(count) is int and count > 0 and count % 2 == 1 for count in counts)


def _are_sigmas(sigmas: Any) -> bool:
    if type(sigmas) not in (list, tuple) or len(sigmas) != 2:
        return False
    return all(isinstance(sigma, (float, int)) and 1e-6 < sigma < 1e6 for sigma in sigmas)


def _plan(retrace: Callable[[Layout], Layout], image: View, counts: Any, sigmas: Any) -> BlurPlan | Decline:
    """Plan a blur whose counts of taps and whose sigmas are each for x and then y."""
    channels, height, width = image.shape[-3:]
    if not _are_odd_counts(counts) or counts[0] // 2 >= width or counts[1] // 2 >= height or max(counts) == 1:
        return unusual("kernel_size")
    if not _are_sigmas(sigmas):
        return unusual("sigma")
    is_light = image.dtype is FLOAT32 and max(counts) <= 3  # oneDNN is then quicker from 4 channels on
    if has_many_interleaved_channels(image, 3 if is_light else MOST_INTERLEAVED_CHANNELS) and applies_floors():
        return MANY_CHANNELS
    if _MANY_PLANES_FLOOR.excludes(height * width) and channels > _MOST_SMALL_PLANES:
        return Decline("many small planes")
    result = retrace(layout_of(image))
    if not keeps_order_or_splits(image, result):
        return UNUSUAL_STRIDES
    return BlurPlan(image, result, (counts[0], sigmas[0]), (counts[1], sigmas[1]))


def _convolved(batch: Layout) -> Layout:
    """Give the floats that come of padding a batch and convolving it."""
    height, width = batch.shape[-2:]
    return batch.to(FLOAT32).resampled(height + 2, width + 2).resampled(height, width)


def _layout_v1(image: Layout) -> Layout:
    result = _convolved(image.unsqueeze(0)).select(0) if image.ndim == 3 else _convolved(image)
    return elementwise(result).to(UINT8) if image.dtype is UINT8 else result  # the rounding


def _layout_v2(image: Layout) -> Layout:
    if image.ndim == 3:
        return _convolved(image.unsqueeze(0)).select(0).to(image.dtype)
    if image.ndim == 4:
        return _convolved(image).to(image.dtype)
    return _convolved(image.as_batch()).reshape(image.shape).to(image.dtype)


def plan_v1(value: Tensor, kernel_size: Any, sigma: Any) -> BlurPlan | Decline:
    image = numeric_image(value)
    if isinstance(image, Decline):
        return image
    if len(image.shape) > 4:
        return Decline("unsupported number of dimensions")
    return check_products() or _plan(_layout_v1, image, kernel_size, sigma)  # its weights are a matrix product


def plan_v2(value: Tensor, kernel_size: Any, sigma: Any) -> BlurPlan | Decline:
    image = numeric_image(value)
    if isinstance(image, Decline):
        return image
    counts = [kernel_size, kernel_size] if type(kernel_size) is int else kernel_size
    if sigma is None and _are_odd_counts(counts):
        sigma = [count * 0.15 + 0.35 for count in counts]
    elif type(sigma) not in (list, tuple):
        sigma = [sigma, sigma]
    elif len(sigma) == 1:
        sigma = [sigma[0], sigma[0]]
    return _plan(_layout_v2, image, counts, sigma)


def plan_exact(plan_any: Callable[..., BlurPlan | Decline], *arguments: object) -> BlurPlan | Decline:
    """Plan a blur that has the bits of torch's convolution."""
    plan = plan_any(*arguments)
    if isinstance(plan, Decline):
        return plan
    return check_convolution(plan.image, plan.down[0], plan.across[0]) or plan


def run(module: ModuleType, plan: BlurPlan, variant: None, *, is_exact: bool) -> Array:
    def weights(count: int, sigma: float) -> np.ndarray:  # their last bits depend on torch's exp
        return module._get_gaussian_kernel1d(count, sigma, torch.float32, _CPU).numpy()

    across = weights(*plan.across)
    down = across if plan.down == plan.across else weights(*plan.down)
    result = plan.result.allocate()
    engine.convolve(plan.image, result, down, across, is_exact=is_exact)
    return result.data


def _checks() -> Iterator[tuple[object, ...]]:
    """Make a check for each case that oneDNN has a kernel for."""
    interleaved, planar, interleaved_bytes, _ = samples()
    yield interleaved, [5, 3], [1.1, 0.7]
    if not IS_ARM:
        yield interleaved, [3, 3], [1.1, 0.7]
    yield interleaved, [5, 5], [1.1, 0.7]
    yield planar, [23, 9], [2.0, 3.0]
    yield tensor_pattern(1, 1, 12, 25), [23, 11], [5.0, 3.0]
    yield interleaved_bytes, [5, 5], [1.0, 1.0]
    yield batch_of_one(interleaved_bytes), [5, 5], [1.0, 1.0]


def _elements(image: Any, kernel_size: Any, sigma: object) -> int | None:
    if type(kernel_size) in (list, tuple) and 3 in kernel_size:
        return elements_for_short_kernel(image)
    return image.numel() if type(image) is Tensor else None


def _blurs(module: ModuleType, signature: str, plan: Callable[..., BlurPlan | Decline]) -> list[Target]:
    helper = "_get_gaussian_kernel1d(kernel_size, sigma, dtype, device)"
    place = Function(module, signature, helpers=[helper], floor=Floor(TINY, measure=_elements))
    run_exact, run_separable = partial(run, module, is_exact=True), partial(run, module, is_exact=False)
    exact = Target("gaussian_blur", place, partial(plan_exact, plan), run_exact, _checks, library=IMAGE_OPS)

    def is_noise(*_: object) -> bool:
        return _thread.is_drawing_noise and not noise.is_skipped

    noise = Target("elastic_blur", place, plan, run_separable, None, library=IMAGE_OPS, when=is_noise)
    return [exact, noise]


def _noise(module: ModuleType, signature: str) -> Target:
    """Patch the function of ElasticTransform that draws its noise, so that its blurs are known for what they are."""
    place = Function(module, signature)

    def plan(*arguments: object) -> tuple[object, ...] | Decline:
        return NO_GAIN if _state.exact else arguments

    def draw_noise(arguments: tuple[object, ...], variant: None) -> object:
        try:
            _thread.is_drawing_noise = True
            return place.original(*arguments)
        finally:
            _thread.is_drawing_noise = False

    return Target("elastic", place, plan, draw_noise, None, counts=Counts.NOTHING)


TARGETS = [
    *_blurs(V1, "gaussian_blur(img, kernel_size, sigma)", plan_v1),
    *_blurs(V2_MISC, "gaussian_blur_image(image, kernel_size, sigma)", plan_v2),
    _noise(transforms, "ElasticTransform.get_params(alpha, sigma, size)"),
    _noise(v2, "ElasticTransform.make_params(self, flat_inputs)"),
]

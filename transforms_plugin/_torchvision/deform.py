"""torchvision's deformable convolution."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import Tensor

from visionops._pooling import deform

from .._shared.guard import Floor
from .._shared.places import Kernel
from .._shared.plans import Decline, unusual
from .._shared.self_check import tensor_pattern
from .._shared.targets import Target

_MAX_STEP = 2**20
_SPARSE_CHANNELS_FLOOR = Floor(8)  # of an offset group whose samples are fewer than its pixels
_SPARSE = Decline("few channels and a long stride")
_ONE_PIXEL = Decline("a channels-last tensor of one pixel")
# The two ways to multiply often give the same bits, so the likelier is tried first. Builds for the stable ABI use mm.
_IS_STABLE = any(Path(torchvision.__file__).parent.glob("_C_stable*"))
_RELEASES = [deform.Release(adds, cuts) for adds in (not _IS_STABLE, _IS_STABLE) for cuts in (False, True)]


@dataclass(slots=True)
class DeformPlan:
    convolution: deform.Convolution  # whose tensors may yet have to be made contiguous
    bias: Tensor
    given_mask: Tensor  # even if it is not used
    gradient: Tensor | None = None


def plan_forward(
    input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *numbers: int
) -> DeformPlan | Decline:
    plan = _plan(input, weight, offset, mask, bias, *numbers)
    if isinstance(plan, DeformPlan) and mask.shape[:1] != input.shape[:1]:
        return unusual("shape of mask")
    return plan


def plan_backward(gradient: Tensor, *arguments: Any) -> DeformPlan | Decline:
    plan = _plan(*arguments)
    if isinstance(plan, Decline):
        return plan
    input, weight, offset, *_ = plan.convolution
    if gradient.dtype != input.dtype or gradient.shape != (len(input), len(weight), *offset.shape[2:]):
        return unusual("grad")
    plan.gradient = gradient
    return plan


def _plan(
    input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *numbers: int
) -> DeformPlan | Decline:
    """Check that the arguments fit each other. What does not goes to torchvision, for its errors."""
    *steps, groups, offset_groups, use_mask = numbers
    strides, pads, dilations = steps[:2], steps[2:4], steps[4:]
    if 0 in strides:  # torchvision would divide by it
        raise RuntimeError(f"stride must be positive, not {tuple(strides)}")
    tensors = [input, weight, offset, mask] if use_mask else [input, weight, offset]
    if input.dtype not in (torch.float32, torch.float64) or any(each.dtype != input.dtype for each in (*tensors, bias)):
        return Decline("unsupported dtype")
    if min(*strides, *dilations, groups, offset_groups) <= 0 or min(pads) < 0 or max(steps) >= _MAX_STEP:
        return unusual("stride, padding, dilation or groups")
    if any(each.ndim != 4 or not each.numel() for each in tensors):
        return Decline("an empty tensor, or one without 4 dimensions")

    (images, channels, *sides), (outputs, group_channels, *kernel) = input.shape, weight.shape
    size = [
        (side + 2 * pad - dilation * (taps - 1) - 1) // stride + 1
        for side, taps, stride, pad, dilation in zip(sides, kernel, strides, pads, dilations)
    ]
    samples = offset_groups * kernel[0] * kernel[1]
    if group_channels * groups != channels or outputs % groups or bias.shape != (outputs,):
        return unusual("shape of weight or bias")
    if channels % offset_groups or offset.shape != (images, 2 * samples, *size):
        return unusual("shape of offset")
    if use_mask and mask.shape != (images, samples, *size):
        return unusual("shape of mask")
    used_mask = mask if use_mask else None
    return DeformPlan(
        deform.Convolution(input, weight, offset, used_mask, tuple(steps), groups, offset_groups), bias, mask
    )


def _is_quicker_in_stock(convolution: deform.Convolution) -> bool:
    """Tell whether torchvision would be quicker.

    Our kernel first spreads each pixel's channels over a vector, which few samples of few channels do not repay.
    """
    input, weight, offset, _, (stride_y, stride_x, *_), _, offset_groups = convolution
    is_sparse = weight.shape[2] * weight.shape[3] < stride_y * stride_x
    channels = input.shape[1] // offset_groups
    return is_sparse and _SPARSE_CHANNELS_FLOOR.excludes(channels) and _is_safe_in_stock(offset)


def _is_safe_in_stock(offset: Tensor) -> bool:
    """Tell whether the offsets surely hold no NaN, on which torchvision would read out of bounds."""
    return not math.isnan(offset.detach().sum())


def _has_one_channels_last_pixel(tensor: Tensor | None) -> bool:
    """Tell whether a tensor has one pixel and channels-last strides.

    It then counts as contiguous, and releases of torchvision give its gradient different strides.
    """
    return tensor is not None and tensor.stride(3) != 1 and tensor.is_contiguous()


def _packed(convolution: deform.Convolution) -> deform.Convolution:
    input, weight, offset, mask, *numbers = convolution
    tensors = [None if each is None else each.detach().contiguous() for each in (input, weight, offset, mask)]
    return deform.Convolution._make([*tensors, *numbers])


def run_forward(plan: DeformPlan, release: deform.Release | None) -> Tensor | Decline:
    if _is_quicker_in_stock(plan.convolution):
        return _SPARSE
    return deform.forward(_packed(plan.convolution), plan.bias.detach(), release or _RELEASES[0])


def run_backward(plan: DeformPlan, release: deform.Release | None) -> tuple[Tensor, ...] | Decline:
    assert plan.gradient is not None
    if _is_quicker_in_stock(plan.convolution):
        return _SPARSE
    input, _, offset, mask, *_ = plan.convolution
    if any(map(_has_one_channels_last_pixel, (input, offset, mask))) and _is_safe_in_stock(offset):
        return _ONE_PIXEL
    gradient = plan.gradient.detach().contiguous()
    by_input, by_weight, by_offset, by_mask = deform.backward(
        _packed(plan.convolution), gradient, release or _RELEASES[0]
    )
    if by_mask is None:
        by_mask = plan.given_mask.new_zeros(plan.given_mask.shape)
    return by_input, by_weight, by_offset, by_mask, gradient.sum((0, 2, 3))


def _checks() -> Iterator[tuple[Any, ...]]:
    """Make the forward checks. The first row of outputs has no offset, so with the padding it samples at exactly -1."""
    for dtype, use_mask in (("float32", True), ("float64", False)):
        shapes = (2, 6, 5, 7), (4, 3, 3, 2), (2, 24, 5, 4), (2, 12, 5, 4), (4,)
        input, weight, offset, mask, bias = (tensor_pattern(*shape, dtype=dtype) / 64 - 2 for shape in shapes)
        offset[:, :, 0] = 0
        yield input, weight, offset, mask, bias, 1, 2, 1, 1, 1, 2, 2, 2, use_mask


def _backward_checks() -> Iterator[tuple[Any, ...]]:
    """Make the backward checks. The last has two chunks, whose products are added."""
    yield from (((tensor_pattern(2, 4, 5, 4) / 9).to(arguments[0].dtype), *arguments) for arguments in _checks())
    shapes = (34, 5, 6, 6), (34, 2, 7, 6), (5, 2, 2, 1), (34, 4, 6, 6), (34, 1), (5,)
    yield *(tensor_pattern(*shape, dtype="float64") / 64 - 2 for shape in shapes), 1, 1, 0, 0, 1, 1, 1, 1, False


def _target(signature: str, plan: Callable[..., Any], run: Callable[..., Any], checks: Any, variants: Any) -> Target:
    def refuse_nan(plan: DeformPlan, *arguments: object) -> object:
        offset = plan.convolution.offset
        if not _is_safe_in_stock(offset) and offset.isnan().any():
            raise ValueError("offset must not hold NaN")
        return place.original(*arguments)

    op, place = signature.partition("(")[0].removeprefix("_"), Kernel(signature)
    return Target(op, place, plan, run, checks, variants, has_own_arithmetic=True, fallback=refuse_nan)


_PARAMETERS = (
    "input, weight, offset, mask, bias, stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w, "
    "groups, offset_groups, use_mask"
)
TARGETS = [
    _target(f"deform_conv2d({_PARAMETERS})", plan_forward, run_forward, _checks, _RELEASES[::2]),
    _target(f"_deform_conv2d_backward(grad, {_PARAMETERS})", plan_backward, run_backward, _backward_checks, _RELEASES),
]

"""torchvision's deformable convolution. Parameters are named as in the ops' schemas."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import Tensor

from visionops._pooling import deform

from .._guard import UNUSUAL, Fallback
from .._self_check import tensor_pattern
from .._targets import Target

_MAX_STEP = 2**20
# The two ways to multiply often give the same bits, so the likelier is tried first. Builds for the stable ABI use mm.
_IS_STABLE = any(Path(torchvision.__file__).parent.glob("_C_stable*"))
_RELEASES = [deform.Release(adds, cuts) for adds in (not _IS_STABLE, _IS_STABLE) for cuts in (False, True)]


def _convolution(
    input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor | None, bias: Tensor, *numbers: int
) -> deform.Convolution:
    """Whatever does not fit goes to torchvision, for its errors."""
    *steps, groups, offset_groups = numbers
    if 0 in steps[:2]:  # torchvision would divide by it
        raise RuntimeError(f"stride must be positive, not {tuple(steps[:2])}")
    tensors = [input, weight, offset] if mask is None else [input, weight, offset, mask]
    if input.dtype not in (torch.float32, torch.float64) or any(each.dtype != input.dtype for each in (*tensors, bias)):
        raise Fallback("unsupported dtype")
    is_bounded = min(*steps[:2], *steps[4:], groups, offset_groups) > 0 and 0 <= min(steps) <= max(steps) < _MAX_STEP
    if not is_bounded or any(each.ndim != 4 or not each.numel() for each in tensors):
        raise Fallback(UNUSUAL)
    (images, channels, *sides), (outputs, group_channels, *kernel) = input.shape, weight.shape
    size = [
        (side + 2 * pad - dilation * (taps - 1) - 1) // stride + 1
        for side, taps, stride, pad, dilation in zip(sides, kernel, steps, steps[2:], steps[4:])
    ]
    samples = offset_groups * kernel[0] * kernel[1]
    if (
        (group_channels * groups, outputs % groups, channels % offset_groups) != (channels, 0, 0)
        or (offset.shape, bias.shape) != ((images, 2 * samples, *size), (outputs,))
        or (mask is not None and mask.shape != (images, samples, *size))
    ):
        raise Fallback(UNUSUAL)
    input, weight, offset, *masks = (each.detach().contiguous() for each in tensors)
    return deform.Convolution(input, weight, offset, masks[0] if masks else None, tuple(steps), groups, offset_groups)


def _variant(target: Target, offset: Tensor) -> deform.Release:
    try:
        return target.variant() or _RELEASES[0]
    except Fallback:
        if offset.isnan().any():  # torchvision would read out of bounds
            raise ValueError("offset must not hold NaN") from None
        raise


# fmt: off
def forward(
    target: Target,
    input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor,
    stride_h: int, stride_w: int, pad_h: int, pad_w: int, dilation_h: int, dilation_w: int,
    groups: int, offset_groups: int, use_mask: bool,
) -> Tensor:
    numbers = stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w, groups, offset_groups
    convolution = _convolution(input, weight, offset, mask if use_mask else None, bias, *numbers)
    if mask.shape[:1] != input.shape[:1]:
        raise Fallback(UNUSUAL)
    return deform.forward(convolution, bias.detach(), _variant(target, offset))


def backward(
    target: Target,
    grad: Tensor, input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor,
    stride_h: int, stride_w: int, pad_h: int, pad_w: int, dilation_h: int, dilation_w: int,
    groups: int, offset_groups: int, use_mask: bool,
) -> tuple[Tensor, ...]:
    numbers = stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w, groups, offset_groups
    convolution = _convolution(input, weight, offset, mask if use_mask else None, bias, *numbers)
    if (grad.dtype, grad.shape) != (input.dtype, (len(input), len(weight), *offset.shape[2:])):
        raise Fallback(UNUSUAL)
    gradient = grad.detach().contiguous()
    *gradients, by_mask = deform.backward(convolution, gradient, _variant(target, offset))
    return *gradients, mask.new_zeros(mask.shape) if by_mask is None else by_mask, gradient.sum((0, 2, 3))  # type: ignore[return-value]
# fmt: on


def _checks() -> Iterator[tuple[Any, ...]]:
    """The first row of outputs has no offset, so with the padding it samples at exactly -1."""
    for dtype, use_mask in (("float32", True), ("float64", False)):
        shapes = (2, 6, 5, 7), (4, 3, 3, 2), (2, 24, 5, 4), (2, 12, 5, 4), (4,)
        input, weight, offset, mask, bias = (tensor_pattern(*shape, dtype=dtype) / 64 - 2 for shape in shapes)
        offset[:, :, 0] = 0
        yield input, weight, offset, mask, bias, 1, 2, 1, 1, 1, 2, 2, 2, use_mask


def _backward_checks() -> Iterator[tuple[Any, ...]]:
    """The last has two chunks, whose products are added."""
    yield from (((tensor_pattern(2, 4, 5, 4) / 9).to(arguments[0].dtype), *arguments) for arguments in _checks())
    shapes = (34, 5, 6, 6), (34, 2, 7, 6), (5, 2, 2, 1), (34, 4, 6, 6), (34, 1), (5,)
    yield *(tensor_pattern(*shape, dtype="float64") / 64 - 2 for shape in shapes), 1, 1, 0, 0, 1, 1, 1, 1, False


TARGETS = [
    Target("deform_conv2d", "torchvision::deform_conv2d", forward, _checks, _RELEASES[::2]),
    Target("deform_conv2d_backward", "torchvision::_deform_conv2d_backward", backward, _backward_checks, _RELEASES),
]

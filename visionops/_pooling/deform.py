"""Deformable convolution with torchvision's bits: our kernel samples, and torch multiplies the matrices that it would.

The batch goes in chunks. `columns` holds one chunk's samples, with a row for each channel and tap.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .._core.views import View, allocate
from . import engine

_LARGEST_CHUNK = 32


class Release(NamedTuple):
    """How a release of torchvision computes."""

    adds_in_blas: bool  # with addmm, and not mm
    cuts_slopes: bool = False  # a sample at exactly -1 has no slope


class Convolution(NamedTuple):
    """The tensors are contiguous, of one dtype, not empty, and fit each other."""

    input: Tensor
    weight: Tensor
    offset: Tensor
    mask: Tensor | None
    steps: tuple[int, ...]  # the stride, the padding and the dilation, each along y and then x
    groups: int
    offset_groups: int


def _chunks(convolution: Convolution) -> tuple[int, list[slice]]:
    images = len(convolution.input)
    size = max(size for size in range(1, min(images, _LARGEST_CHUNK) + 1) if images % size == 0)
    return size, [slice(start, start + size) for start in range(0, images, size)]


def _new_columns(convolution: Convolution, chunk_size: int) -> Tensor:
    shape = convolution.groups, convolution.weight[0].numel(), chunk_size * convolution.offset[0, 0].numel()
    return allocate(shape, convolution.input.dtype, tensor=True, name="the convolution's columns", recycles=False).data  # type: ignore[return-value]


def _sample(
    convolution: Convolution,
    chunk: slice,
    columns: Tensor,
    gradients: tuple[Tensor | None, ...] | None = None,
    *,
    cuts_slopes: bool = False,
) -> None:
    def part(tensor: Tensor | None) -> View | None:
        return None if tensor is None else View(tensor[chunk])

    input, weight, offset, mask, steps, _, offset_groups = convolution
    maps, offsets = View(input[chunk]), View(offset[chunk])
    geometry = *maps.shape, *offset.shape[2:], *weight.shape[2:], offset_groups, *steps
    results = None if gradients is None else tuple(map(part, gradients))
    engine.sample_deformed(geometry, maps, offsets, part(mask), View(columns), results, cuts_slopes=cuts_slopes)


def _by_group(weight: Tensor, groups: int) -> Tensor:
    return weight.view(groups, len(weight) // groups, -1)


def _multiply(left: Tensor, right: Tensor, product: Tensor, release: Release) -> None:
    if release.adds_in_blas:
        product.zero_().addmm_(left, right)
    else:
        torch.mm(left, right, out=product)


def forward(convolution: Convolution, bias: Tensor, release: Release) -> Tensor:
    (size, chunks), weights = _chunks(convolution), _by_group(convolution.weight, convolution.groups)
    columns = _new_columns(convolution, size)
    products = columns.new_empty(len(chunks), *weights.shape[:2], columns.shape[2])
    for chunk, product in zip(chunks, products):
        _sample(convolution, chunk, columns)
        for total, weight, samples in zip(product, weights, columns):
            _multiply(weight, samples, total, release)
    del columns, samples
    result = products.new_empty(len(convolution.input), len(bias), *convolution.offset.shape[2:])
    by_image = products.view(len(chunks), len(bias), size, -1).transpose(1, 2)
    torch.add(by_image, bias.view(-1, 1), out=result.view(by_image.shape))
    return result


def backward(
    convolution: Convolution, gradient: Tensor, release: Release
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """Return the gradients of the input, the weight, the offsets and the mask."""
    input, weight, offset, mask, _, groups, _ = convolution
    (size, chunks), weights = _chunks(convolution), _by_group(weight, groups)
    # Not empty_like or zeros_like: they copy the stride of an axis of length 1, and torchvision's gradients do not.
    by_input = input.new_empty(input.shape)
    by_weight = weight.new_zeros(weight.shape)
    by_offset = offset.new_zeros(offset.shape)
    by_mask = None if mask is None else mask.new_zeros(mask.shape)
    columns = _new_columns(convolution, size)
    # BLAS may round by the layout and alignment of its operands, so each product gets those that torchvision gives it.
    grouped = gradient.view(len(chunks), size, *weights.shape[:2], *gradient.shape[2:]).permute(0, 2, 3, 1, 4, 5)
    for chunk, outputs in zip(chunks, grouped):
        for total, filters, output in zip(columns, weights, outputs):
            _multiply(filters.T, output.flatten(1), total, release)
        _sample(convolution, chunk, columns, (by_input, by_offset, by_mask), cuts_slopes=release.cuts_slopes)
    for chunk, outputs in zip(chunks, grouped.contiguous()):
        _sample(convolution, chunk, columns)
        for total, output, samples in zip(_by_group(by_weight, groups), outputs, columns):
            if release.adds_in_blas:
                total.addmm_(output.flatten(1), samples.T)
            else:
                total += output.flatten(1) @ samples.T
    return by_input, by_weight, by_offset, by_mask

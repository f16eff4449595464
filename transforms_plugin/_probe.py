"""Finds which float32 steps this machine's torch fuses, by comparing one warp with its own."""

import functools
from typing import NamedTuple

import torch
from torchvision.transforms import _functional_tensor as v1

from visionops import _kernels, _stock_warps
from visionops._stock_warps import Order, Request

# torch multiplies smaller matrices than this with its own loop, not BLAS.
_SMALLEST_BLAS_PIXELS = 67
_MATRIX = [0.7512641, -0.6600017, 0.3141593, 0.6600017, 0.7512641, -0.2718282]


class Finding(NamedTuple):
    order: Order
    identical: bool


@functools.cache
def _probe(height: int, width: int) -> Finding:
    orders = [Order(kernels, fused) for kernels in (None, _kernels.load("portable")) for fused in (False, True)]
    with torch.autocast("cpu", enabled=False):
        image = (torch.arange(2 * height * width, device="cpu") * 7919 % 1009).float().reshape(2, height, width) / 7
        expected = getattr(v1.affine, "__wrapped__", v1.affine)(image, _MATRIX, "bilinear")
    for order in orders:
        if torch.equal(_stock_warps.affine(Request(image, 1, True, None, order), _MATRIX, (height, width)), expected):
            return Finding(order, True)
    return Finding(orders[0], False)


def finding(output_pixels: int = _SMALLEST_BLAS_PIXELS) -> Finding:
    return _probe(67, 71) if output_pixels >= _SMALLEST_BLAS_PIXELS else _probe(7, 9)

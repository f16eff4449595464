"""The settings under which torch convolves, or multiplies matrices, in another way than the one that we follow."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from visionops._core.views import View

from .._shared.plans import Decline
from .._shared.self_check import IS_ARM, tensor_pattern

ARM_3X3 = "a 3×3 convolution on Arm"

_ONEDNN: Any = torch.backends.mkldnn
_HAS_ONEDNN = _ONEDNN.is_available()
_FULL_PRECISION = ("none", "ieee")
_SMALLEST_FOR_ONEDNN = 20481  # elements; torch gives a smaller single plane and a short kernel to its BLAS

# The public attribute takes several times as long to read, and every warp asks.
_getter = getattr(torch._C, "_get_fp32_precision_getter", None)
_product_precision: Callable[[], str] = (
    (lambda: _ONEDNN.matmul.fp32_precision) if _getter is None else functools.partial(_getter, "mkldnn", "matmul")
)


def elements_for_short_kernel(image: object) -> int | None:
    """Measure an image for the floor of a 3-pixel kernel. One small plane counts as nothing, as it is never ours."""
    if type(image) is not torch.Tensor or image.ndim < 3:
        return None
    elements, shape = image.numel(), image.shape
    return 0 if elements < _SMALLEST_FOR_ONEDNN and elements == shape[-2] * shape[-1] else elements


def check_convolution(image: View, down: int, across: int) -> Decline | None:
    """Decline unless oneDNN would convolve the image in float32. Only then has its sum the order that we know."""
    if not (_HAS_ONEDNN and _ONEDNN.enabled) or _ONEDNN.conv.fp32_precision not in _FULL_PRECISION:
        return Decline("another kind of convolution")
    if IS_ARM and down == across == 3:  # Arm's library has kernels for this size, which sum in other orders
        return Decline(ARM_3X3)
    height, width = image.shape[-2:]
    is_one_plane = image.size == height * width
    if min(down, across) <= 3 and is_one_plane and image.size < _SMALLEST_FOR_ONEDNN:
        return Decline("one small plane")
    if len(image.shape) > 3 and image.shape[-3] == 1 and image.strides[-3] == image.itemsize:
        return Decline("one interleaved channel")  # oneDNN may then multiply matrices
    return None


def check_products() -> Decline | None:
    """Decline if `set_float32_matmul_precision` changes the bits of this CPU's matrix products.

    Many who train on a GPU set it, and on most CPUs it changes nothing, so the effect is measured.
    """
    setting = _product_precision()
    if setting not in _FULL_PRECISION and _do_products_change(setting, _ONEDNN.enabled):
        return Decline("matrix products in low precision")
    return None


@functools.cache
def _do_products_change(setting: str, has_onednn: bool) -> bool:
    """Say whether products are rounded more, or summed in another order. The arguments key the cache."""
    with torch.autocast("cpu", enabled=False):
        return _are_products_rough() or _are_products_reordered()


def _are_products_rough() -> bool:
    """Multiply by an identity matrix, which keeps every bit in full precision."""
    for rows, columns in ((4096, 3), (128, 128)):  # as a warp's grid is made, and a product that no library skips
        values = tensor_pattern(1, rows, columns)
        identity = torch.eye(columns, dtype=torch.float32, device="cpu")
        if not (torch.equal(values.bmm(identity[None]), values) and torch.equal(values[0] @ identity, values[0])):
            return True
    return False


def _are_products_reordered() -> bool:
    """Make a warp's grid whole, and in pieces that are too small for the setting to apply.

    A CPU with bfloat16 but no AMX hands the whole one to oneDNN, which keeps float32 but fuses other steps.
    """
    points, matrix = tensor_pattern(1, 4096, 3), tensor_pattern(1, 3, 2)
    pieces = [piece.bmm(matrix) for piece in points.split(256, dim=1)]
    return not torch.equal(points.bmm(matrix), torch.cat(pieces, dim=1))

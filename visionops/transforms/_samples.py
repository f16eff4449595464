"""Takes one sample through a fused run: draws its parameters once, then serves each image, mask and box."""

import functools
from typing import Any

import numpy as np
import PIL.Image
import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from .. import _tensors
from . import _chain
from ._steps import READERS, Size, Step

_PICTURES = (tv_tensors.Image, tv_tensors.Video)
_POINTS = (tv_tensors.BoundingBoxes, tv_tensors.KeyPoints)
_IMAGE_DTYPES = (torch.uint8, torch.float32)


def _pixels(leaf: Tensor) -> Tensor | None:
    """The plain tensor of an image or mask, if the kernels can serve it as torchvision would."""
    tensor = leaf if type(leaf) is Tensor else leaf.as_subclass(Tensor)
    is_mask = type(leaf) is tv_tensors.Mask
    fits = tensor.dtype in (_tensors.NUMPY_DTYPES if is_mask else _IMAGE_DTYPES) and tensor.ndim >= (
        2 if is_mask else 3
    )
    plain = tensor.is_cpu and tensor.layout is torch.strided and not tensor.is_nested and not tensor.is_neg()
    return tensor if fits and plain and not _tensors.is_watched(tensor) else None


def _survey(leaves: list[Any]) -> tuple[dict[int, Tensor], list[int], Size] | None:
    """Which leaves are pixels and which are points, and their one size. None if the run must go unfused."""
    pixels, points, sizes = {}, [], set()
    # As in torchvision, a plain tensor is the image only if it is the first and there is no other image.
    wants_plain = not any(isinstance(leaf, _PICTURES) for leaf in leaves)
    for index, leaf in enumerate(leaves):
        kind = type(leaf)
        if kind in _POINTS:
            points.append(index)
            sizes.add(tuple(leaf.canvas_size))
        elif kind in _PICTURES or kind is tv_tensors.Mask or (kind is Tensor and wants_plain):
            wants_plain = wants_plain and kind is not Tensor
            if (tensor := _pixels(leaf)) is None:
                return None
            pixels[index] = tensor
            sizes.add(tuple(tensor.shape[-2:]))
        elif kind is not Tensor and isinstance(leaf, (Tensor, PIL.Image.Image)):
            return None
    if len(sizes) != 1 or not pixels or 0 in (size := sizes.pop()):
        return None
    return pixels, points, size


@functools.lru_cache(maxsize=64)
def _stand_in(size: Size) -> list[Tensor]:
    """Parameters depend on nothing but the image's size."""
    return [torch.empty(0, *size, device="cpu")]


def _rescale(finish: list[Any], kind: type, image: Tensor) -> np.ndarray | None:
    """The float32 result of a ToDtype and Normalize as a gain and bias per channel, if that is what they are."""
    dtype, channels = image.dtype, image.shape[-3]
    lines = [(1.0, 0.0)] * channels
    for transform in finish:
        if type(transform) is v2.ToDtype:
            wanted = transform.dtype
            if (wanted.get(kind, wanted.get("others")) if isinstance(wanted, dict) else wanted) is not torch.float32:
                return None
            if transform.scale and dtype is torch.uint8:
                lines = [(1 / 255, 0.0)] * channels
            dtype = torch.float32
        else:
            means, stds = (
                values * channels if len(values) == 1 else values for values in (transform.mean, transform.std)
            )
            if dtype is not torch.float32 or not len(means) == len(stds) == channels or not all(stds):
                return None
            lines = [(gain / float(std), -float(mean) / float(std)) for (gain, _), mean, std in zip(lines, means, stds)]
    return np.array(lines) if finish and channels else None


def transform_in_place(leaves: list[Any], geometry: list[Any], finish: list[Any]) -> bool:
    """Replace the leaves of a sample. Returns False, having drawn nothing, if the run must go unfused."""
    if (survey := _survey(leaves)) is None:
        return False
    pixels, points, size = survey
    # torchvision's own uint8 resize is as fast as ours. Only a mask, which it would misalign, is a reason to take over.
    lone_resize = not finish and len(geometry) == 1 and type(geometry[0]) is v2.Resize
    if lone_resize and all(
        t.dtype is torch.uint8 and type(leaves[i]) is not tv_tensors.Mask for i, t in pixels.items()
    ):
        return False

    steps: list[Step] = []
    for transform in geometry:
        if hasattr(transform, "p") and torch.rand(1).item() >= np.float32(transform.p):
            continue
        drawn = transform.make_params(_stand_in(size))
        steps += READERS[type(transform)](transform, drawn, size)
        size = steps[-1].size if steps else size
        for index in points:
            moved = transform.transform(leaves[index], drawn)
            leaves[index] = moved if moved.canvas_size == size else tv_tensors.wrap(moved, like=moved, canvas_size=size)

    unfinished = list(points)
    for index, tensor in pixels.items():
        kind = type(leaves[index])
        is_mask = kind is tv_tensors.Mask
        rescale = None if is_mask else _rescale(finish, kind, tensor)
        result = _chain.resample(tensor, steps, kind, is_mask, rescale)
        leaves[index] = result if kind is Tensor else tv_tensors.wrap(result, like=leaves[index])
        if rescale is None:
            unfinished.append(index)
    for transform in finish:
        for index in unfinished:
            leaves[index] = transform.transform(leaves[index], {})
    return True

"""Takes one sample through a fused run: draws its parameters once, then serves each image, mask and box."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.Image
import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from .._core.admission import admit, is_watched
from .._core.types import FLOAT32, UINT8, Size
from .._core.views import View
from .._warps import geometry as matrices
from .._warps.engine import integer_range
from . import _chain
from ._steps import READERS, Step

_PICTURES = (tv_tensors.Image, tv_tensors.Video)
_POINTS = (tv_tensors.BoundingBoxes, tv_tensors.KeyPoints)


def _is_ordinary_fill(fill: object, view: View, is_mask: bool) -> bool:
    """Others are refused, wrapped or truncated, each step in its own way."""
    values: Sequence[Any] = fill if isinstance(fill, (tuple, list)) and not is_mask else [fill]
    if len(values) != 1 and len(values) != view.shape[-3]:
        return False
    if not all(isinstance(value, (int, float)) for value in values):
        return False
    if view.dtype is None or view.is_float:
        return all(abs(value) <= 65504 for value in values)
    low, high = integer_range(view.dtype)
    return all(low <= value <= high and value == int(value) for value in values)


def _pixels(leaf: Tensor, fills: list[dict[type | str, Any]]) -> Tensor | None:
    """The plain tensor of an image or mask, if the kernels can serve it as torchvision would."""
    view, is_mask = admit(leaf), type(leaf) is tv_tensors.Mask
    if not isinstance(view, View) or view.dtype is None or is_watched(view.data):
        return None
    if len(view.shape) < (2 if is_mask else 3) or not (is_mask or view.dtype in (UINT8, FLOAT32)):
        return None
    is_ordinary = all(_is_ordinary_fill(_chain.fill_for(each, type(leaf)), view, is_mask) for each in fills)
    return view.data if is_ordinary else None  # type: ignore[return-value]


def _survey(leaves: list[Any], fills: list[dict[type | str, Any]]) -> tuple[dict[int, Tensor], list[int], Size] | None:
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
            if (tensor := _pixels(leaf, fills)) is None:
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


def _rescale(finish: list[Any], kind: type, image: Tensor) -> bytes | None:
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
    return np.array(lines).tobytes() if finish and channels else None


def _expanded(points: Tensor, angle: float, step: Step) -> Any:
    """Boxes or keypoints, moved as the image is. torchvision's own place them on the expanded canvas in another way."""
    forward = matrices.invert(step.inverse, "the rotation")
    on_canvas = tv_tensors.wrap(points, like=points, canvas_size=step.size)
    return v2.functional.affine(on_canvas, -angle, [forward[2], forward[5]], 1.0, [0.0, 0.0], center=[0.0, 0.0])


def transform_in_place(leaves: list[Any], geometry: list[Any], finish: list[Any]) -> bool:
    """Replace the leaves of a sample. Returns False, having drawn nothing, if the run must go unfused."""
    if (survey := _survey(leaves, [step._fill for step in geometry if hasattr(step, "_fill")])) is None:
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
        expands = getattr(transform, "expand", False)
        size = steps[-1].size if steps else size
        for index in points:
            leaf = leaves[index]
            moved = _expanded(leaf, drawn["angle"], steps[-1]) if expands else transform.transform(leaf, drawn)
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

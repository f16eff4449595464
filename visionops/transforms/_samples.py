"""Takes one sample through a fused run: draws its parameters once, then serves each image, mask and box."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.Image
import torch
from torch import Tensor
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from .._core.admission import admit, is_watched
from .._core.types import FLOAT32, UINT8, Size
from .._core.views import View
from .._warps import geometry as matrices
from .._warps.casts import integer_range
from . import _chain, _draws
from ._links import Link, is_bicubic_resize, links_of, resamples
from ._steps import CASTS, READERS, TO_TENSOR, TO_UNIT_TENSOR, WARPS, Fills, fill_for, fills_of, members

_PICTURES = (tv_tensors.Image, tv_tensors.Video, PIL.Image.Image)
_POINTS = (tv_tensors.BoundingBoxes, tv_tensors.KeyPoints)


def _is_ordinary_fill(fill: object, view: View, *, is_mask: bool) -> bool:
    """Tell whether a fill is one that the dtype holds.

    Others are refused, wrapped or truncated, each step in its own way.
    """
    values: Sequence[Any] = fill if isinstance(fill, (tuple, list)) and not is_mask else [fill]
    if len(values) != 1 and len(values) != view.shape[-3]:
        return False
    if not all(isinstance(value, (int, float)) for value in values):
        return False
    if view.dtype is None or view.is_float:
        return all(abs(value) <= 65504 for value in values)
    low, high = integer_range(view.dtype)
    return all(low <= value <= high and value == int(value) for value in values)


def _pixels(leaf: Any, fills: list[Fills]) -> Tensor | None:
    """Return the plain tensor of an image or mask, if the kernels can serve it as torchvision would."""
    is_picture = isinstance(leaf, PIL.Image.Image)
    if is_picture and leaf.mode not in ("RGB", "L"):
        return None
    view = admit(v1.functional.pil_to_tensor(leaf) if is_picture else leaf)
    is_mask = type(leaf) is tv_tensors.Mask
    if not isinstance(view, View) or view.dtype is None or is_watched(view.data):
        return None
    if len(view.shape) < (2 if is_mask else 3) or not (is_mask or view.dtype in (UINT8, FLOAT32)):
        return None
    is_ordinary = all(_is_ordinary_fill(fill_for(each, type(leaf)), view, is_mask=is_mask) for each in fills)
    return view.data if is_ordinary else None  # type: ignore[return-value]


def _survey(leaves: list[Any], fills: list[Fills]) -> tuple[dict[int, Tensor], list[int], Size] | None:
    """Say which leaves are pixels and which are points, and their one size. None if the run must go unfused."""
    pixels, points, sizes = {}, [], set()
    # As in torchvision, a plain tensor is the image only if it is the first and there is no other image.
    wants_plain = not any(isinstance(leaf, _PICTURES) for leaf in leaves)
    for index, leaf in enumerate(leaves):
        kind = type(leaf)
        if kind in _POINTS:
            points.append(index)
            sizes.add(tuple(leaf.canvas_size))
        elif (
            kind in _PICTURES
            or isinstance(leaf, PIL.Image.Image)
            or kind is tv_tensors.Mask
            or (kind is Tensor and wants_plain)
        ):
            wants_plain = wants_plain and kind is not Tensor
            if (tensor := _pixels(leaf, fills)) is None:
                return None
            pixels[index] = tensor
            sizes.add(tuple(tensor.shape[-2:]))
        elif kind is not Tensor and isinstance(leaf, Tensor):
            return None
    if len(sizes) != 1 or not pixels:
        return None
    size = sizes.pop()
    if 0 in size:
        return None
    return pixels, points, size


def _rescale(finish: list[Any], kind: type, image: Tensor) -> bytes | None:
    """Return the float32 result of the finishing steps as a gain and bias per channel, if that is what they are."""
    dtype, channels = image.dtype, image.shape[-3]
    lines = [(1.0, 0.0)] * channels
    for transform in finish:
        if type(transform) in TO_UNIT_TENSOR:
            dtype, lines, kind = torch.float32, [(1 / 255, 0.0)] * channels, Tensor
        elif type(transform) in TO_TENSOR:
            kind = tv_tensors.Image if type(transform) is v2.ToImage else Tensor
        elif type(transform) in CASTS:
            wanted = transform.dtype
            if (wanted.get(kind, wanted.get("others")) if isinstance(wanted, dict) else wanted) is not torch.float32:
                return None
            if vars(transform).get("scale", True) and dtype is torch.uint8:
                lines = [(1 / 255, 0.0)] * channels
            dtype = torch.float32
        else:
            given = [
                values if type(values) in (list, tuple) else np.ravel(values).tolist()
                for values in (transform.mean, transform.std)
            ]
            means, stds = (values * channels if len(values) == 1 else values for values in given)
            if dtype is not torch.float32 or not len(means) == len(stds) == channels or not all(stds):
                return None
            lines = [(gain / float(std), -float(mean) / float(std)) for (gain, _), mean, std in zip(lines, means, stds)]
    return struct.pack(f"{2 * channels}d", *sum(lines, ())) if finish and channels and dtype is torch.float32 else None


def _expanded(points: Tensor, angle: float, link: Link) -> Any:
    """Return boxes or keypoints, moved as the image is.

    torchvision's own place them on the expanded canvas in another way.
    """
    forward = matrices.invert(link.inverse, "the rotation")
    on_canvas = tv_tensors.wrap(points, like=points, canvas_size=link.size)
    return v2.functional.affine(on_canvas, -angle, [forward[2], forward[5]], 1.0, [0.0, 0.0], center=[0.0, 0.0])


def _suits(leaves: list[Any], *, is_bare: bool, geometry: list[Any], finish: list[Any]) -> bool:
    """Tell whether each step would do to these leaves what a fused run does, and not refuse or skip them."""
    has_pictures = any(isinstance(leaf, PIL.Image.Image) for leaf in leaves)
    if not all(isinstance(step, v2.Transform) for step in geometry + finish) and not (
        is_bare and (has_pictures or type(leaves[0]) is Tensor)
    ):
        return False
    if finish and type(finish[0]) in TO_TENSOR:
        is_labels = [
            not isinstance(leaf, (Tensor, np.ndarray)) or isinstance(leaf, (tv_tensors.Mask, *_POINTS))
            for leaf in leaves
        ]
        return has_pictures and all(is_labels)  # v2 would convert those others too
    return not (has_pictures and finish)


def _finished(result: Tensor, leaf: Any, finish: list[Any], *, is_rescaled: bool) -> Any:
    """Wrap a result in the type that the steps would have given it."""
    if not isinstance(leaf, PIL.Image.Image):
        return result if type(leaf) is Tensor else tv_tensors.wrap(result, like=leaf)
    if not finish:
        picture = v1.functional.to_pil_image(result)
        picture.info = leaf.info.copy()
        return picture
    if type(finish[0]) in TO_UNIT_TENSOR and not is_rescaled:
        return result.contiguous().div(255)
    return tv_tensors.Image(result) if type(finish[0]) is v2.ToImage else result


def is_one_resize(resamplings: list[Any]) -> bool:
    return len(resamplings) == 1 and type(resamplings[0]) not in WARPS


def _gains(leaves: list[Any], resamplings: list[Any], finish: list[Any], *, for_pillow: bool) -> bool:
    """Tell whether a fused run gives this sample more than torchvision's Compose does under the plugin."""
    if for_pillow and (any(map(is_bicubic_resize, resamplings)) or (len(resamplings) == 1 and not finish)):
        return False  # a chain has no such cubic, and the copies would cost more than one pass saves
    if not is_one_resize(resamplings):
        return True
    # torchvision would misalign a mask, and the plugin fuses only bytes.
    images = [leaf for leaf in leaves if isinstance(leaf, Tensor) and type(leaf) not in _POINTS and leaf.ndim > 1]
    return any(type(image) is tv_tensors.Mask or image.dtype is torch.float32 for image in images)


def transform_in_place(leaves: list[Any], geometry: list[Any], finish: list[Any], *, is_bare: bool) -> bool:
    """Replace the leaves of a sample. Returns False, having drawn nothing, if the run must go unfused."""
    singles = list(members(geometry))
    for_pillow = any(isinstance(leaf, PIL.Image.Image) for leaf in leaves)
    if not _gains(leaves, list(filter(resamples, singles)), finish, for_pillow=for_pillow):
        return False
    if not _suits(leaves, is_bare=is_bare, geometry=singles, finish=finish):
        return False
    if (survey := _survey(leaves, [fills_of(step) for step in singles if "fill" in vars(step)])) is None:
        return False
    pixels, points, size = survey

    links: list[Link] = []
    for step in _draws.applied(geometry):
        if isinstance(step, v2.Transform):
            drawn = step.make_params([_draws.stand_in(size)])
            moves = [READERS[type(step)](step, drawn | {"for_pillow": for_pillow}, size)]
        else:  # the sample is a lone image
            moves = _draws.v1_moves(step, size, for_pillow=for_pillow)
        links += links_of(step, moves, size, for_pillow=for_pillow)
        size = links[-1].size if links else size
        for index in points:
            leaf = leaves[index]
            expands = vars(step).get("expand", False)
            moved = _expanded(leaf, drawn["angle"], links[-1]) if expands else step.transform(leaf, drawn)
            leaves[index] = moved if moved.canvas_size == size else tv_tensors.wrap(moved, like=moved, canvas_size=size)

    unfinished = list(points)
    for index, tensor in pixels.items():
        kind = type(leaves[index])
        is_mask = kind is tv_tensors.Mask
        rescale = None if is_mask else _rescale(finish, kind, tensor)
        result = _chain.resample(tensor, links, kind, is_mask=is_mask, rescale=rescale)
        leaves[index] = _finished(result, leaves[index], finish, is_rescaled=rescale is not None)
        if rescale is None:
            unfinished.append(index)
    for transform in finish:
        for index in unfinished if type(transform) not in TO_TENSOR else ():
            is_v2 = isinstance(transform, v2.Transform)
            leaves[index] = transform.transform(leaves[index], {}) if is_v2 else transform(leaves[index])
    return True

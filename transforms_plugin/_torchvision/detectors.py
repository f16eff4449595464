"""Two steps of torchvision's detectors: pasting masks into the image, and the frozen batch norm of their backbones."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import misc

from visionops._core.limits import MAX_SIDE
from visionops._core.types import FLOAT32, Array
from visionops._core.views import View, allocate
from visionops._filters.engine import BILINEAR_FUSINGS, BilinearFusing, resize_bilinear_as_torch
from visionops._kernels.pixel.enums import MIXTURE
from visionops._pixels import engine as pixels

from .._shared.guard import Floor, dense_tensor, numeric_image, plain
from .._shared.layouts import contiguous, elementwise, layout_of
from .._shared.places import Function, private_module
from .._shared.plans import NO_GAIN, Decline, ImagePlan, unusual
from .._shared.self_check import tensor_pattern
from .._shared.targets import Target
from .images import IMAGE_OPS, UNUSUAL_STRIDES
from .resizing import LONGEST_SMALL_RESULT

_HEADS = private_module("torchvision.models.detection.roi_heads")
_NORM_FLOOR = Floor(2**19)  # elements
_NORM_PIXELS_FLOOR = Floor(256)  # of each plane


@dataclass(slots=True)
class PastePlan:
    masks: Any
    boxes: Any
    size: tuple[int, int]
    padding: int


def plan_paste(masks: Any, boxes: Any, img_shape: Any, padding: Any) -> PastePlan | Decline:
    image = numeric_image(masks)
    if isinstance(image, Decline):
        return image
    corners = plain(boxes)
    if isinstance(corners, Decline):
        return corners
    if image.dtype is not FLOAT32 or len(image.shape) != 4 or image.shape[1] != 1:
        return unusual("masks")
    if corners.shape != (image.shape[0], 4):
        return unusual("boxes")
    if type(padding) is not int or not 0 <= padding <= MAX_SIDE:
        return unusual("padding")
    if not isinstance(img_shape, (tuple, list)) or len(img_shape) != 2:
        return unusual("img_shape")
    height, width = img_shape
    if not all(type(side) is int and 0 < side <= MAX_SIDE for side in img_shape):
        return unusual("img_shape")
    return PastePlan(image.data, corners.data, (height, width), padding)


def _paste(mask: np.ndarray, canvas: np.ndarray, box: list[int], fusing: BilinearFusing) -> None:
    """Resize a mask to a box whose corners are inclusive, and write the part that lies on the canvas."""
    x1, y1, x2, y2 = box
    height, width = y2 + 1 - y1, x2 + 1 - x1
    window = canvas[max(y1, 0) : y2 + 1, max(x1, 0) : x2 + 1]
    resized = window if window.shape == (height, width) else np.empty((height, width), FLOAT32)
    by_corners = height + width <= LONGEST_SMALL_RESULT
    resize_bilinear_as_torch(View(mask), View(resized), fusing, by_corners=by_corners)
    if resized is not window:
        top, left = max(-y1, 0), max(-x1, 0)
        window[...] = resized[top : top + window.shape[0], left : left + window.shape[1]]


def run_paste(plan: PastePlan, fusing: BilinearFusing) -> Array | Decline:
    masks, scale = _HEADS.expand_masks(plan.masks, plan.padding)
    boxes = _HEADS.expand_boxes(plan.boxes, scale).to(torch.int64).tolist()
    height, width = plan.size
    for x1, y1, x2, y2 in boxes:
        if max(x1, 0) > min(x2, width - 1) or max(y1, 0) > min(y2, height - 1) or max(x2 - x1, y2 - y1) >= MAX_SIDE:
            return Decline("a box that is inverted, very large or off the image")
    result = allocate((len(boxes), height, width), FLOAT32, tensor=True)
    for mask, canvas, box in zip(masks.contiguous().numpy(), result.numpy(), boxes):
        canvas.fill(0)
        _paste(mask[0], canvas, box, fusing)
    pasted: Any = result.data
    return pasted[:, None]


def _paste_checks() -> Iterator[tuple[object, ...]]:
    """Make a check with a small box, and one that overhangs and is large enough for torch's other kernel."""
    boxes = torch.tensor([[3.2, 1.7, 19.9, 14.1], [-4.5, -3.2, 110.3, 24.6]], dtype=torch.float32, device="cpu")
    yield tensor_pattern(2, 1, 14, 14) / 256, boxes, (21, 101), 1


@dataclass(slots=True)
class NormPlan(ImagePlan):
    statistics: list[np.ndarray]  # the weight, the bias, the mean and the variance
    epsilon: float


def plan_norm(module: Any, value: object) -> NormPlan | Decline:
    tensor = dense_tensor(value)
    if tensor is None or tensor.ndim != 4 or _NORM_FLOOR.excludes(tensor.numel()):
        return NO_GAIN
    if _NORM_PIXELS_FLOOR.excludes(tensor.shape[2] * tensor.shape[3]):
        return NO_GAIN
    image = numeric_image(value)
    if isinstance(image, Decline):
        return image
    channels = image.shape[1]
    if image.dtype is not FLOAT32 or type(value) is not Tensor:
        return Decline("unsupported dtype")
    statistics = []
    for buffer in (module.weight, module.bias, module.running_mean, module.running_var):
        view = plain(buffer)
        if isinstance(view, Decline):
            return view
        if view.dtype is not FLOAT32 or view.shape != (channels,) or not view.is_packed:
            return unusual("weights or statistics")
        statistics.append(view.numpy())
    if type(module.eps) is not float:
        return unusual("eps")
    per_channel = contiguous((1, channels, 1, 1), FLOAT32)
    result = elementwise(elementwise(layout_of(image), per_channel), per_channel)
    if image.has_whole_pixels() or not result.is_contiguous():
        return UNUSUAL_STRIDES
    return NormPlan(image, result, statistics, module.eps)


def run_norm(plan: NormPlan, variant: None) -> Array:
    weight, bias, mean, variance = plan.statistics
    numbers = np.empty((len(weight), 2), FLOAT32)
    with np.errstate(all="ignore"):
        numbers[:, 1] = scale = weight * (1 / np.sqrt(variance + np.float32(plan.epsilon)))
        numbers[:, 0] = bias - mean * scale
    result = plan.result.allocate()
    pixels.map_elements(MIXTURE, plan.image, result, numbers.tobytes(), 1, clamps=False)
    return result.data


def _norm_checks() -> Iterator[tuple[object, ...]]:
    with torch.device("cpu"):
        module = misc.FrozenBatchNorm2d(37)
    module.weight, module.bias, module.running_mean, module.running_var = tensor_pattern(4, 37) / 99
    yield module, tensor_pattern(2, 37, 5, 23) / 50 - 2


_PASTE = Function(
    _HEADS,
    "paste_masks_in_image(masks, boxes, img_shape, padding)",
    helpers=["expand_masks(mask, padding)", "expand_boxes(boxes, scale)"],
)
_NORM = Function(misc, "FrozenBatchNorm2d.forward(self, x)")
TARGETS = [
    Target("paste_masks_in_image", _PASTE, plan_paste, run_paste, _paste_checks, BILINEAR_FUSINGS, IMAGE_OPS),
    Target("frozen_batch_norm", _NORM, plan_norm, run_norm, _norm_checks, library=IMAGE_OPS),
]

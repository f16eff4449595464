"""Two steps of detection recipes that choose among a sample's boxes: RandomIoUCrop and SanitizeBoundingBoxes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from visionops._core.types import FLOAT32, FLOAT64, INT64
from visionops._core.views import View

from .._shared.guard import Floor, plain
from .._shared.places import Function, private_module
from .._shared.plans import NO_GAIN, Decline, unusual
from .._shared.self_check import tensor_pattern
from .._shared.targets import Target

_GEOMETRY = private_module("torchvision.transforms.v2._geometry")
_FORMATS = tv_tensors.BoundingBoxFormat
_UPRIGHT = (_FORMATS.XYXY, _FORMATS.XYWH, _FORMATS.CXCYWH)
_MASKS_FLOOR = Floor(2**14)  # elements
# Within these, the edges of a window are exact in float32.
_LONGEST_SIDE = 2**21
_LARGEST_SETTING = 4


def _are_ordinary(numbers: Sequence[Any], limit: float) -> bool:
    return all(type(each) in (int, float) and 0 <= each <= limit for each in numbers)


def _check_boxes(boxes: object, box_format: object, dtypes: Sequence[np.dtype]) -> Decline | None:
    """Decline anything but upright boxes `[N, 4]` of one of these dtypes."""
    view = plain(boxes)
    if isinstance(view, Decline):
        return view
    if not any(view.dtype is dtype for dtype in dtypes):
        return Decline("unsupported dtype")
    return None if view.shape[1:] == (4,) and box_format in _UPRIGHT else Decline("rotated or unusual boxes")


def _corners(boxes: Tensor, box_format: object) -> np.ndarray:
    """Return rows of (x1, y1, x2, y2), to be read only."""
    return View(v2.functional.convert_bounding_box_format(boxes.as_subclass(Tensor), box_format, _FORMATS.XYXY)).numpy()


@dataclass(slots=True)
class Window:
    left: int
    top: int
    width: int
    height: int


class Objects:
    """A sample's boxes, against which many windows are tried. Each step has the dtype that torch would give it."""

    def __init__(self, corners: np.ndarray) -> None:
        self.fractions = FLOAT64 if corners.dtype == FLOAT64 else FLOAT32
        self.low, self.high = corners[:, :2].T.copy(), corners[:, 2:].T.copy()  # a row for x, and one for y
        self.centres = (self.low + self.high).astype(self.fractions) * 0.5
        self.areas = np.multiply(*(self.high - self.low))
        self.largest_area = float(abs(np.multiply(*(self.high.astype(FLOAT64) - self.low))).max(initial=0))

    def chosen_by(self, window: Window, least_overlap: float) -> np.ndarray | None:
        """Mark the boxes whose centres are in the window. Return None unless one of those overlaps it enough."""
        # Most trials end here: a box cannot overlap by more than its share of the area. The 1% is for rounding.
        if self.largest_area < 0.99 * least_overlap * window.width * window.height:
            return None
        left, top = window.left, window.top
        edges = np.array([left, top, left + window.width, top + window.height], self.low.dtype)
        low, high = edges[:2, None], edges[2:, None]
        is_between = (low < self.centres) & (self.centres < high)
        is_inside = is_between[0] & is_between[1]
        sides = np.maximum(np.minimum(self.high, high) - np.maximum(self.low, low), 0)
        shared = sides[0] * sides[1]
        either = self.areas + (edges[2] - edges[0]) * (edges[3] - edges[1]) - shared
        is_too_little = np.divide(shared, either, dtype=self.fractions) < least_overlap  # a NaN is enough
        return is_inside if np.count_nonzero(is_inside & ~is_too_little) else None


@dataclass(slots=True)
class CropPlan:
    step: Any
    height: int
    width: int
    boxes: Any


def plan_iou_crop(step: Any, flat_inputs: list[Any]) -> CropPlan | Decline:
    height, width = _GEOMETRY.query_size(flat_inputs)
    boxes = _GEOMETRY.get_bounding_boxes(flat_inputs)
    if decline := _check_boxes(boxes, boxes.format, (FLOAT32, FLOAT64, INT64)):
        return decline
    if torch.get_default_dtype() is not torch.float32:
        return Decline("another default dtype")
    if not _are_ordinary([height, width], _LONGEST_SIDE):
        return unusual("canvas_size")
    if not _are_ordinary([step.min_scale, step.max_scale], _LARGEST_SETTING):
        return unusual("min_scale or max_scale")
    if type(step.options) not in (list, tuple) or not _are_ordinary(step.options, _LARGEST_SETTING):
        return unusual("sampler_options")
    return CropPlan(step, height, width, boxes)


def _windows(plan: CropPlan) -> Iterator[Window]:
    """Draw one round of trials, and yield those of a usable shape. A trial is drawn only when it is asked for."""
    step, single = plan.step, np.float32
    least, spread = single(step.min_scale), single(step.max_scale - step.min_scale)
    whole_width, whole_height = single(plan.width), single(plan.height)
    for _ in range(step.trials):
        across, down = map(single, torch.rand(2).tolist())
        width, height = int(whole_width * (least + spread * across)), int(whole_height * (least + spread * down))
        if step.min_aspect_ratio <= width / height <= step.max_aspect_ratio:
            across, down = map(single, torch.rand(2).tolist())
            left, top = int(single(plan.width - width) * across), int(single(plan.height - height) * down)
            if width != 0:
                yield Window(left, top, width, height)


def run_iou_crop(plan: CropPlan, variant: None) -> dict[str, Any]:
    options, boxes = plan.step.options, plan.boxes
    with np.errstate(all="ignore"):
        objects = Objects(_corners(boxes, boxes.format))
        while (least_overlap := options[int(torch.randint(0, len(options), (1,)))]) < 1:
            for window in _windows(plan):
                chosen = objects.chosen_by(window, least_overlap)
                if chosen is not None:
                    place = {"top": window.top, "left": window.left, "height": window.height, "width": window.width}
                    return place | {"is_within_crop_area": torch.tensor(chosen)}
    return {}  # an overlap of 1 stands for no crop


def _with_own_draws(function: Callable[..., object], *arguments: object) -> object:
    """Return a few results from one seed, and the draw that follows them. The user's own draws are not disturbed."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(1)
        return [function(*arguments) for _ in range(4)], torch.rand(1)


def _iou_crop_checks() -> Iterator[tuple[object, ...]]:
    corners = tensor_pattern(5, 4) + torch.tensor([0, 0, 256, 256], device="cpu")
    boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(523, 601))
    yield v2.RandomIoUCrop(sampler_options=[0.1, 0.5, 0.9, 1], trials=3), [Image.new("1", (601, 523)), boxes]


@dataclass(slots=True)
class SoundnessPlan:
    boxes: Tensor
    box_format: object
    canvas_size: Sequence[int]
    least_side: float
    least_area: float


def plan_sound_boxes(boxes: Any, box_format: object, canvas_size: Any, side: Any, area: Any) -> SoundnessPlan | Decline:
    if decline := _check_boxes(boxes, box_format, (FLOAT32, FLOAT64)):
        return decline
    if type(canvas_size) not in (list, tuple) or len(canvas_size) != 2 or not _are_ordinary(canvas_size, _LONGEST_SIDE):
        return unusual("canvas_size")
    if not _are_ordinary([side, area], _LONGEST_SIDE):
        return unusual("min_size or min_area")
    return SoundnessPlan(boxes, box_format, canvas_size, side, area)


def run_sound_boxes(plan: SoundnessPlan, variant: None) -> Tensor:
    """Mark the boxes that are large enough and lie on the canvas. NumPy's small calls cost less than torch's."""
    corners = _corners(plan.boxes, plan.box_format)
    height, width = plan.canvas_size
    with np.errstate(all="ignore"):
        is_on_canvas = (corners >= 0) & (corners <= np.array([width, height, width, height], corners.dtype))
        across, down = (corners[:, 2:] - corners[:, :2]).T
        is_large = (np.minimum(across, down) >= plan.least_side) & (across * down >= plan.least_area)
    return torch.tensor(is_on_canvas.all(axis=1) & is_large)


def _sound_boxes_checks() -> Iterator[tuple[object, ...]]:
    """Make boxes that just meet each rule, and others that just break one."""
    sound = [[0, 0, 30, 20], [5, 5, 7, 10], [5, 5, 10, 7]]
    small = [[5, 5, 6.9, 19], [5, 5, 19, 6.9], [5, 5, 8, 8.3]]
    outside = [[-0.1, 0, 9, 9], [0, -0.1, 9, 9], [0, 0, 30.1, 9], [0, 0, 9, 20.1]]
    yield torch.tensor(sound + small + outside, dtype=torch.float32, device="cpu"), _FORMATS.XYXY, (20, 30), 2, 10.0


@dataclass(slots=True)
class SelectionPlan:
    masks: Any
    is_kept: Tensor


def plan_kept_masks(step: Any, value: Any, params: dict[str, Any]) -> SelectionPlan | Decline:
    if type(value) is not tv_tensors.Mask or any(value is label for label in params["labels"] or ()):
        return NO_GAIN
    masks = plain(value)
    if isinstance(masks, Decline):
        return masks
    is_kept = plain(params["valid"])
    if isinstance(is_kept, Decline):
        return is_kept
    if len(masks.shape) != 3 or is_kept.shape != masks.shape[:1] or _MASKS_FLOOR.excludes(masks.size):
        return NO_GAIN  # such as a map of labels, which is not one mask for each box
    if params["valid"].dtype is not torch.bool:
        return unusual("valid")
    tensor = value.as_subclass(Tensor)
    if min(masks.shape[1:]) < 2 or not tensor.stride(1) > tensor.stride(2) > 0:  # stock's result is then not contiguous
        return Decline("unusual strides")
    return SelectionPlan(value, params["valid"])


def run_kept_masks(plan: SelectionPlan, variant: None) -> object:
    """Copy whole masks, where indexing by booleans works out an address for each pixel."""
    kept = plan.masks.as_subclass(Tensor).index_select(0, plan.is_kept.nonzero()[:, 0])
    return tv_tensors.wrap(kept, like=plan.masks)


def _kept_masks_checks() -> Iterator[tuple[object, ...]]:
    masks = tv_tensors.Mask(tensor_pattern(3, 4, 7, dtype="uint8")[:, :, 1:6])
    for is_kept in ([True, False, True], [False, True, False]):
        yield v2.SanitizeBoundingBoxes(), masks, {"valid": torch.tensor(is_kept, device="cpu"), "labels": None}


_IOU_CROP = Function(
    _GEOMETRY,
    "RandomIoUCrop.make_params(self, flat_inputs)",
    helpers=["query_size(flat_inputs)", "get_bounding_boxes(flat_inputs)"],
)
_SOUND_BOXES = Function(
    private_module("torchvision.transforms.v2.functional._misc"),
    "_get_sanitize_bounding_boxes_mask(bounding_boxes, format, canvas_size, min_size, min_area)",
)
_KEPT_MASKS = Function(
    private_module("torchvision.transforms.v2._misc"), "SanitizeBoundingBoxes.transform(self, inpt, params)"
)
TARGETS = [
    Target("random_iou_crop", _IOU_CROP, plan_iou_crop, run_iou_crop, _iou_crop_checks, observe=_with_own_draws),
    Target("sanitize_bounding_boxes", _SOUND_BOXES, plan_sound_boxes, run_sound_boxes, _sound_boxes_checks),
    Target("sanitize_bounding_boxes", _KEPT_MASKS, plan_kept_masks, run_kept_masks, _kept_masks_checks),
]

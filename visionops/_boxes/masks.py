"""The public overlap of masks."""

from .._core.admission import readable
from .._core.capture import outside_graphs
from .._core.checks import choice
from .._core.types import Array, Choice, Data
from .._core.views import View, check_size
from . import engine


def _checked(masks: Array, name: str) -> View:
    view = readable(masks, name)
    if len(view.shape) != 3:
        raise ValueError(f"{name} must have shape [N, H, W], not {view.shape}")
    if view.is_float:
        raise TypeError(f"{name} must be bool or integer, not {view.data.dtype}: threshold it, as in `{name} > 0.5`")
    _, height, width = view.shape
    if height * width > engine.MAX_MASK_PIXELS:
        raise ValueError(f"{name} is {height}x{width}, past the limit of {engine.MAX_MASK_PIXELS} pixels")
    check_size(view.shape, name)
    return view


def _is_column_major(masks: View) -> bool:
    return abs(masks.strides[1]) < abs(masks.strides[2])


def _transposed(masks: View) -> View:
    return View(masks.data.swapaxes(1, 2))


@outside_graphs("mask_iou", "Call it on the model's outputs, or multiply the flattened masks as matrices.")
def mask_iou(masks1: Data, masks2: Data, *, mode: Choice = "iou") -> Data:
    """Return the overlap of masks `[N, H, W]` with masks `[M, H, W]`, as float32 `[N, M]`.

    The masks are bool or integer, and any value but 0 is inside. An empty mask overlaps nothing. `mode` is "iou";
    "iof", the intersection over the area of the mask from `masks1`; or "ios", the intersection over the smaller mask.
    """
    measure = choice(mode, "mode", engine.AREA_MEASURES)
    first, second = _checked(masks1, "masks1"), _checked(masks2, "masks2")
    if first.shape[1:] != second.shape[1:]:
        raise ValueError(f"masks1 and masks2 must have one height and width, not {first.shape} and {second.shape}")
    if _is_column_major(first) and _is_column_major(second):  # as pycocotools decodes them
        first, second = _transposed(first), _transposed(second)
    return engine.mask_overlap(first, second, measure)  # type: ignore[return-value]

"""Resizes that wait until it is known which of their pixels are wanted.

An output depends only on its own taps, so any part of a resize has the bits of the whole. Whatever a library decides by
size, such as the order of its passes, is decided here by the whole size.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor
from torchvision.transforms import InterpolationMode

from visionops._core.limits import MAX_SIDE
from visionops._core.types import UINT8, Size
from visionops._core.views import View, allocate
from visionops._filters import engine
from visionops._filters.engine import Part
from visionops._kernels.filter.enums import Kernel

from .._pillow import filters
from .._shared.layouts import Layout
from .._shared.plans import Decline
from .._torchvision import resizing


def _changes_both_sides(before: Size, after: Size) -> bool:
    """Tell whether a resize has both passes. The few that lack one are left to run as they are."""
    return before[0] != after[0] and before[1] != after[1] and min(after) > 0 and max(after) <= MAX_SIDE


@dataclass(slots=True)
class PictureResize:
    """Pillow's resize of some rows and columns of an image."""

    source: View
    rows: range
    cols: range
    size: Size
    kernel: Kernel
    down_first: bool

    can_mirror = False

    def allocate(self, height: int, width: int) -> View:
        return allocate((height, width, self.source.shape[2]), UINT8, tensor=False)

    def write(self, target: View, rows: range, cols: range) -> None:
        down, across = Part(self.rows, self.size[0], rows), Part(self.cols, self.size[1], cols)
        engine.resize_part(self.source, target, self.kernel, down, across, down_first=self.down_first)


def of_picture(source: View, rows: range, cols: range, size: Size, mode: InterpolationMode) -> PictureResize | None:
    if mode not in filters.KERNELS_OF_MODES or not _changes_both_sides((len(rows), len(cols)), size):
        return None
    goes_down_first = filters.RESIZE.variant()
    if isinstance(goes_down_first, Decline):
        return None
    down_first = goes_down_first(len(cols), len(rows), size[1], size[0])
    return PictureResize(source, rows, cols, size, filters.KERNELS_OF_MODES[mode], down_first)


@dataclass(slots=True)
class TensorResize:
    """torch's resize of a whole tensor."""

    plan: resizing.NearestPlan | resizing.FilterPlan
    variant: resizing.Variant

    @property
    def can_mirror(self) -> bool:
        return isinstance(self.plan, resizing.NearestPlan)

    @property
    def layout(self) -> Layout:
        return resizing.result_of(self.plan, self.variant)

    def allocate(self, height: int, width: int) -> View:
        image = self.plan.image
        return allocate((*image.shape[:-2], height, width), UINT8, tensor=True, interleaved=image.has_whole_pixels())

    def write(self, target: View, rows: range, cols: range) -> None:
        plan = self.plan
        if isinstance(plan, resizing.FilterPlan):
            resizing.filter_into(target, plan, self.variant, (rows.start, cols.start))
            return
        down, across = (np.arange(each.start, each.stop, each.step) for each in (rows, cols))
        engine.pick(plan.image, target, channels_last=False, rows=plan.rows[down], cols=plan.cols[across])


def of_tensor(
    image: Tensor, size: Size, mode: InterpolationMode, antialias: Any, *, is_v2: bool
) -> TensorResize | None:
    if not _changes_both_sides((image.shape[-2], image.shape[-1]), size):
        return None
    if is_v2:
        target, plan = resizing.V2_RESIZE, resizing.plan_v2(image, size, mode, None, antialias)
    else:
        target, plan = resizing.V1_RESIZE, resizing.plan_v1(image, size, mode.value, antialias)
    if not isinstance(plan, (resizing.NearestPlan, resizing.FilterPlan)):
        return None
    variant = target.variant()
    return None if isinstance(variant, Decline) else TensorResize(plan, variant)

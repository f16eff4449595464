"""An image that is only described so far. Its pixels are made once, when something needs them.

It is a source of bytes, at most one resize, a window on that, a table of levels, and the type and strides that stock's
result would have by now. The window is a range of rows and one of columns. A flip turns a range round, a crop slices
it, and a padding stretches it past the `kept` part of the image.
"""

from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from visionops._core.limits import MAX_SIDE
from visionops._core.pictures import new
from visionops._core.types import Size
from visionops._core.views import View
from visionops._kernels.pixel.enums import EDGE, FILL, REFLECT, SYMMETRIC
from visionops._pixels.engine import copy_window
from visionops.transforms._steps import Move, fill_for, fills_of

from .. import _state
from .._pillow.common import NO_INFO
from .._shared.counters import record
from .._shared.layouts import Layout
from . import resizes, strides
from .levels import Levels

_OVERHANGS = {"constant": FILL, "edge": EDGE, "reflect": REFLECT, "symmetric": SYMMETRIC}
_NOTHING = range(0)
_PILLOWS_MODES = (InterpolationMode.LANCZOS, InterpolationMode.BOX, InterpolationMode.HAMMING)


def count(op: str, reason: str | None = None) -> None:
    if not _state.thread.is_checking:
        record(op, reason)


def _stretched(window: range, before: int, after: int) -> range:
    return range(window.start - before * window.step, window.stop + after * window.step, window.step)


def _shown(window: range, kept: range) -> range:
    """Return the part of `kept` that a window shows."""
    low, high = (window.start, window.stop) if window.step == 1 else (window.stop + 1, window.start + 1)
    if low >= kept.stop or high <= kept.start:
        return _NOTHING
    return range(max(low, kept.start), min(high, kept.stop))


def _within(window: range, part: range) -> range:
    """Count a window from the start of a part."""
    return range(window.start - part.start, window.stop - part.start, window.step)


def _joins_planes(source: View, target: View) -> bool:
    return target.is_tensor and target.has_whole_pixels() and not source.has_whole_pixels()


class Pending:
    """Each method that takes a step returns False, having changed nothing, if the step must run as it is."""

    __slots__ = (
        "channels",
        "cols",
        "holder",
        "is_copy",
        "is_readonly",
        "kept_cols",
        "kept_rows",
        "kind",
        "layout",
        "levels",
        "original",
        "overhang",
        "resize",
        "rows",
        "source",
    )

    def __init__(self, original: Any, source: View, channels: int, levels: Levels, layout: Layout | None) -> None:
        """`source` is [..., C, H, W] for a tensor, which has a layout. For the others it is [H, W, C]."""
        height, width = source.shape[:2] if layout is None else source.shape[-2:]
        self.original, self.source, self.channels, self.levels = original, source, channels, levels
        self.kind: type = type(original)
        self.layout = layout  # None until it is a tensor
        self.resize: resizes.PictureResize | resizes.TensorResize | None = None
        self.rows = self.kept_rows = range(height)
        self.cols = self.kept_cols = range(width)
        self.overhang = FILL
        self.is_copy = False  # whether stock would have left the caller's memory by now
        self.is_readonly = False  # as a PIL image is that stock has just padded through NumPy
        # A crop of a tensor is a view. This is the window and the layout of the tensor that it is a view of.
        self.holder: tuple[range, range, Layout] | None = None

    @property
    def size(self) -> Size:
        return len(self.rows), len(self.cols)

    def is_in_the_way_of(self, move: Move) -> bool:
        """Tell whether a move must start from real pixels. Only a crop may come before a resize."""
        if move.size is None or not self.is_copy:
            return False
        is_mirrored = self.rows.step < 0 or self.cols.step < 0
        return self.layout is not None or self.resize is not None or is_mirrored or self.levels.is_padded

    def move(self, step: Any, move: Move, *, is_v2: bool) -> bool:
        padding, crop, size, _, flip = move
        if self.kind is np.ndarray or (crop is not None and not self._can_crop(crop, padding)):
            return False
        if size is not None:
            return self._resize(step, crop, size, is_v2=is_v2)
        if flip:
            return self._flip(flip)
        if padding is not None and not self._pad(step, padding, is_v2=is_v2):
            return False
        if crop is not None:
            self._crop(*crop)
        return True

    def convert(self, step: Any) -> bool:
        """Take a step that changes each level alone, or only the type."""
        levels = self.levels.converted(step, self.kind)
        if levels is None or not isinstance(levels.ramp, Tensor):
            return False
        layout = self.layout
        if levels.is_copy or layout is None:
            layout = strides.converted(step, layout, self.original, (self.channels, *self.size))
            if layout is None:
                return False
            count(strides.op_of(step, self.kind))
            self._copy(layout)
        elif levels.table != self.levels.table:  # in place
            if self.holder is not None:
                return False
            count("normalize")
        elif self._is_flat() and type(levels.ramp) is not self.kind:
            return False
        self.levels, self.kind = levels, type(levels.ramp)
        return True

    def _is_flat(self) -> bool:
        """Tell whether this is a mask of [H, W], to which `source` adds a channel."""
        return type(self.original) is tv_tensors.Mask and self.original.ndim == 2

    def _copy(self, layout: Layout | None) -> None:
        """Note that stock would have made a new image."""
        self.layout, self.is_copy, self.holder = layout, True, None
        if layout is None:
            self.kind, self.is_readonly = Image.Image, False

    def _can_crop(self, crop: Any, padding: Any) -> bool:
        top, left, height, width = crop
        rows, cols = len(self.rows), len(self.cols)
        if padding is not None:
            rows, cols = rows + padding[1] + padding[3], cols + padding[0] + padding[2]
        if self.layout is None and Image.MAX_IMAGE_PIXELS is not None and height * width > Image.MAX_IMAGE_PIXELS:
            return False  # Pillow warns of a bomb
        return 0 <= top < top + height <= rows and 0 <= left < left + width <= cols

    def _crop(self, top: int, left: int, height: int, width: int) -> None:
        if self.layout is None:
            self._copy(None)
        else:
            self.holder = self.holder or (self.rows, self.cols, self.layout)
            self.layout = self.layout.narrow(-2, height).narrow(-1, width)
        self.rows, self.cols = self.rows[top : top + height], self.cols[left : left + width]

    def _flip(self, axis: int) -> bool:
        layout = None if self.layout is None else self.layout.clone()
        if layout is not None and not strides.can_allocate(layout):
            return False
        self._copy(layout)
        if axis == -1:
            self.cols = self.cols[::-1]
        else:
            self.rows = self.rows[::-1]
        return True

    def _pad(self, step: Any, padding: Any, *, is_v2: bool) -> bool:
        left, top, right, bottom = padding
        height, width = self.size
        mode = vars(step).get("padding_mode", "constant")
        overhang = _OVERHANGS.get(mode)
        if overhang is None or min(padding) < 0 or not 0 < max(padding) <= MAX_SIDE - max(height, width):
            return False
        if overhang is not FILL and (self.levels.is_padded or max(top, bottom) >= height or max(left, right) >= width):
            return False
        levels = self.levels.padded(fill_for(fills_of(step), self.kind), mode, is_v2=is_v2)
        if levels is None:
            return False
        layout = self.layout
        if layout is not None:
            if type(step) is v2.CenterCrop:  # it calls torch's padding in a way of its own
                return False
            layout = strides.padded(layout, padding, mode, is_v2=is_v2)
            if not strides.can_allocate(layout):
                return False
            count("pad")
        self._copy(layout)
        self.levels, self.overhang = levels, overhang
        self.is_readonly = overhang is not FILL and layout is None and bool(levels.ramp.readonly)
        self.kept_rows, self.kept_cols = _shown(self.rows, self.kept_rows), _shown(self.cols, self.kept_cols)
        self.rows, self.cols = _stretched(self.rows, top, bottom), _stretched(self.cols, left, right)
        return True

    def _resize(self, step: Any, crop: Any, size: Size, *, is_v2: bool) -> bool:
        """Take a resize, after a crop if there is one. `is_in_the_way_of` has made sure that no more came before."""
        top, left, height, width = crop or (0, 0, *self.size)
        mode = resizes.interpolation_of(step, is_v2=is_v2)
        if mode is None or (self.layout is None and step.antialias is False):  # for which torchvision warns
            return False
        if self.kind is tv_tensors.Mask:
            if mode is InterpolationMode.NEAREST_EXACT:  # whether a mask gets it depends on the step and the release
                return False
            mode = InterpolationMode.NEAREST
        if size == (height, width) and mode not in _PILLOWS_MODES:  # which may be refused even then
            if crop is not None:
                self._crop(*crop)
            return True

        rows, cols = self.rows[top : top + height], self.cols[left : left + width]
        resize: resizes.PictureResize | resizes.TensorResize | None
        if self.layout is None:
            resize = None if self.channels == 4 else resizes.of_picture(self.source, rows, cols, size, mode)
        else:
            part = self.source.data[..., rows.start : rows.stop, cols.start : cols.stop]
            resize = resizes.of_tensor(part, size, mode, step.antialias, is_v2=is_v2)  # type: ignore[arg-type]
        if resize is None:
            return False
        count("resize")
        self._copy(resize.layout if isinstance(resize, resizes.TensorResize) else None)
        self.resize = resize
        self.rows = self.kept_rows = range(size[0])
        self.cols = self.kept_cols = range(size[1])
        return True

    def made(self) -> Any:
        """Return the image that stock would have by now."""
        if not self.is_copy and self.holder is None and self.kind is type(self.original):
            return self.original
        if self.layout is None:
            return self._picture()
        rows, cols, layout = self.holder or (self.rows, self.cols, self.layout)
        whole = self.source
        if self.is_copy:
            whole = layout.allocate()
            self._write(whole, rows, cols)
        tensor: Any = whole.data
        if self.holder is not None:
            top, left = rows.index(self.rows[0]), cols.index(self.cols[0])
            tensor = tensor[..., top : top + len(self.rows), left : left + len(self.cols)]
        if self.kind is Tensor:
            return tensor
        return (tensor[0] if self._is_flat() else tensor).as_subclass(self.kind)

    def _picture(self) -> Image.Image:
        ramp = self.levels.ramp
        picture, pixels = new(self.original if ramp.info else NO_INFO, ramp.mode, (len(self.cols), len(self.rows)))
        self._write(pixels, self.rows, self.cols)
        if self.overhang is not FILL and ramp.mode == "RGB":  # stock's has been through NumPy, which resets this byte
            np.asarray(pixels)[..., 3] = 255
        if self.is_readonly:
            picture.readonly = 1
        return picture

    def _write(self, target: View, rows: range, cols: range) -> None:
        source, kept_rows, kept_cols, resize = self.source, self.kept_rows, self.kept_cols, self.resize
        if resize is not None:
            if self.overhang is FILL:
                kept_rows, kept_cols = _shown(rows, kept_rows), _shown(cols, kept_cols)
            is_all = self.overhang is FILL and len(kept_rows) == len(rows) and len(kept_cols) == len(cols)
            is_forwards = resize.can_mirror or rows.step == cols.step == 1
            is_alike = source.is_tensor == target.is_tensor and not _joins_planes(source, target)
            if is_all and is_forwards and is_alike and self.levels.table is None:
                resize.write(target, rows, cols)
                return
            if kept_rows and kept_cols:
                source = resize.allocate(len(kept_rows), len(kept_cols))
                resize.write(source, kept_rows, kept_cols)
                rows, cols = _within(rows, kept_rows), _within(cols, kept_cols)
                kept_rows, kept_cols = range(len(kept_rows)), range(len(kept_cols))
            else:
                kept_rows = kept_cols = _NOTHING
        fill, table = self.levels.fill, self.levels.table
        copy_window(source, target, (rows, cols), (kept_rows, kept_cols), self.overhang, fill, table)

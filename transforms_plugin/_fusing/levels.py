"""What a run of steps makes of each of the 256 levels, found by giving a ramp of them to stock's own steps.

The table is then exact on any build, and a step that refuses the ramp is left to refuse the image.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from visionops.transforms._steps import fill_for

from .. import _state
from .known import Facts

_MOST_BRANCHES = 32  # past that, a setting changes with every call, and the old tables are dropped


class Levels:
    """The ramp after some steps. A padding adds a 257th column, which holds its fill and follows the later steps."""

    __slots__ = ("branches", "fill", "is_copy", "is_padded", "last_layouts", "line", "ramp", "table")

    def __init__(self, ramp: Any, *, is_copy: bool = True) -> None:
        self.ramp = ramp
        self.is_copy = is_copy  # whether the last step wrote to new memory
        self.is_padded = False
        self.last_layouts: tuple[Any, Any] | None = None  # of the last image, before the step and after it
        self.table: bytes | None = None  # of float32; None while the levels are the bytes themselves
        self.fill: bytes | None = None
        self.line: bytes | None = None  # a guess at a formula for the table, which the kernel uses if it is exact
        self.branches: dict[Hashable, Levels | None] = {}  # by a step's key; None if it must run as it is
        if isinstance(ramp, Image.Image):
            pixels = ramp.tobytes("raw", "RGBX" if ramp.mode == "RGB" else ramp.mode)
            self.fill = pixels[256 * len(pixels) // ramp.width :]
        elif isinstance(ramp, Tensor):
            values = ramp.as_subclass(Tensor)[:, 0].numpy()
            self.table = values[:, :256].tobytes() if ramp.dtype is torch.float32 else None
            self.fill = values[:, 256:].tobytes()

    def converted(self, step: Any, facts: Facts) -> "Levels | None":
        """Return the levels after a step that changes values or types."""
        if facts.key not in self.branches:
            convert = functools.partial(step.transform, params={}) if facts.is_v2 else step
            levels = None if _warns(step, type(self.ramp)) else self._on_stock(convert)
            if levels is None or not isinstance(levels.ramp, Tensor):
                return self._branch(facts.key, None)
            levels.line = _line(self, levels, facts.numbers)
            return self._branch(facts.key, levels)
        return self.branches.get(facts.key)

    def padded(self, facts: Facts, kind: type) -> "Levels | None":
        """Return the levels after the padding of an image of this type. There is room for only one fill."""
        key = facts.key, kind
        if self.is_padded or key in self.branches:
            return self.branches.get(key)
        pad, fill = (v2 if facts.is_v2 else v1).functional.pad, fill_for(facts.fills, kind)
        levels = self._on_stock(lambda ramp: pad(ramp, [0, 0, 1, 0], fill, facts.padding_mode))
        if levels is not None:
            levels.is_padded, levels.line = True, self.line
            levels.branches[key] = levels  # the same fill may be added again
        return self._branch(key, levels)

    def _branch(self, key: Hashable, levels: "Levels | None") -> "Levels | None":
        if len(self.branches) >= _MOST_BRANCHES:
            self.branches.clear()
        self.branches[key] = levels
        return levels

    def _on_stock(self, step: Callable[[Any], Any]) -> "Levels | None":
        was_checking, _state.thread.is_checking = _state.thread.is_checking, True  # which turns the patches off
        try:
            return self._after(step)
        finally:
            _state.thread.is_checking = was_checking

    def _after(self, step: Callable[[Any], Any]) -> "Levels | None":
        given = self.ramp.clone() if isinstance(self.ramp, Tensor) else self.ramp  # a step may work in place
        try:
            ramp = step(given)
        except (IndexError, OverflowError, RuntimeError, TypeError, ValueError):
            return None
        is_copy = True
        if isinstance(ramp, Tensor):
            stays_bytes = ramp.dtype is torch.uint8 and self.table is None
            if not (stays_bytes or ramp.dtype is torch.float32):
                return None
            if isinstance(given, Tensor):
                if ramp.shape[:-1] != given.shape[:-1]:  # a mean of 3 channels spreads an image of 1
                    return None
                is_copy = ramp.data_ptr() != given.data_ptr()
        levels = Levels(ramp, is_copy=is_copy)
        levels.is_padded = self.is_padded
        return levels


def _line(before: Levels, after: Levels, numbers: Any) -> bytes | None:
    """Guess each channel's table as `(level*gain + level*rest - mean) / std`. `rest` makes a product a quotient."""
    if after.table is None or after.table == before.table:
        return before.line
    table = np.frombuffer(after.table, np.float32).reshape(-1, 256)
    line = np.empty((len(table), 4), np.float32)
    with np.errstate(all="ignore"):
        if before.table is None:
            gain = table[0, 1]
            is_product = (table[0] == np.arange(256, dtype=np.float32) * gain).all()
            line[:] = gain, 0 if is_product else 1 / 255 - float(gain), 0, 1
        elif before.line is not None and numbers is not None:
            line[:] = np.frombuffer(before.line, np.float32).reshape(-1, 4)
            line[:, 2], line[:, 3] = numbers
        else:
            return None
    return line.tobytes()


def _warns(step: Any, kind: type) -> bool:
    """Tell whether a step is told to scale an image of this type, but is given no dtype for it."""
    if type(step) is not v2.ToDtype or not isinstance(step.dtype, dict):
        return False
    return bool(step.scale) and kind is not tv_tensors.Mask and step.dtype.get(kind, step.dtype.get("others")) is None


@functools.lru_cache(maxsize=64)
def untouched(kind: type, channels: int) -> Levels:
    """Return the levels of an image of bytes before any step."""
    ramp = np.tile(np.arange(256, dtype=np.uint8)[:, None], (2, 1, channels))
    if kind is np.ndarray:
        return Levels(ramp)
    if kind is Image.Image:
        picture = Image.frombytes({1: "L", 3: "RGB", 4: "RGBA"}[channels], (256, 1), ramp[0].tobytes())
        picture.info["is_kept"] = True  # some steps drop an image's info
        return Levels(picture)
    return Levels(torch.from_numpy(ramp.transpose(2, 0, 1).copy()).as_subclass(kind))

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

from visionops.transforms._steps import CASTS, NORMALIZERS

from .. import _state

_MOST_BRANCHES = 32  # past that, a setting changes with every call, and the old tables are dropped
_NEW: Any = object()


class Levels:
    """The ramp after some steps. A padding adds a 257th column, which holds its fill and follows the later steps."""

    def __init__(self, ramp: Any, *, is_copy: bool = True) -> None:
        self.ramp = ramp
        self.is_copy = is_copy  # whether the last step wrote to new memory
        self.padding: Hashable = None  # the settings of the padding, if that was the last step
        self.is_padded = False
        self.table: bytes | None = None  # of float32; None while the levels are the bytes themselves
        self.fill: bytes | None = None
        self._branches: dict[Hashable, Levels | None] = {}
        if isinstance(ramp, Image.Image):
            pixels = ramp.tobytes("raw", "RGBX" if ramp.mode == "RGB" else ramp.mode)
            self.fill = pixels[256 * len(pixels) // ramp.width :]
        elif isinstance(ramp, Tensor):
            values = ramp.as_subclass(Tensor)[:, 0].numpy()
            self.table = values[:, :256].tobytes() if ramp.dtype is torch.float32 else None
            self.fill = values[:, 256:].tobytes()

    def converted(self, step: Any, kind: type) -> "Levels | None":
        """Return the levels after a step that changes values or types, or None if it must run as it is."""
        try:
            key = _settings(step, kind)
            levels = self._branches.get(key, _NEW)
        except TypeError:  # a setting cannot be hashed
            return None
        if levels is _NEW:
            convert = functools.partial(step.transform, params={}) if isinstance(step, v2.Transform) else step
            levels = self._branch(key, convert if _is_plain(key) else None)
        return levels

    def padded(self, fill: Any, mode: str, *, is_v2: bool) -> "Levels | None":
        """Return the levels after a padding, or None if it must run as it is. There is room for only one fill."""
        key = (repr(fill), mode, is_v2)
        if self.is_padded:
            return self if key == self.padding else None
        levels = self._branches.get(key, _NEW)
        if levels is _NEW:
            pad = (v2 if is_v2 else v1).functional.pad
            is_plain = _are_numbers(fill if isinstance(fill, (list, tuple)) else [fill])
            levels = self._branch(key, (lambda ramp: pad(ramp, [0, 0, 1, 0], fill, mode)) if is_plain else None)
            if levels is not None:
                levels.is_padded, levels.padding = True, key
        return levels

    def _branch(self, key: Hashable, step: Callable[[Any], Any] | None) -> "Levels | None":
        was_checking = _state.thread.is_checking
        try:
            _state.thread.is_checking = True  # so that the step runs on stock's own code
            levels = None if step is None else self._after(step)
        finally:
            _state.thread.is_checking = was_checking
        if len(self._branches) >= _MOST_BRANCHES:
            self._branches.clear()
        self._branches[key] = levels
        return levels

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


def _are_numbers(values: Any) -> bool:
    return all(isinstance(value, (float, int)) for value in values)


def _numbers(values: Any) -> tuple[Any, ...] | None:
    if type(values) is Tensor:  # as timm gives
        return tuple(values.tolist()) if values.ndim == 1 and values.is_cpu and not values.requires_grad else None
    return tuple(values) if type(values) is list or type(values) is tuple else None


def _settings(step: Any, kind: type) -> tuple[Any, ...] | None:
    """Return all that a step's effect on an image of this type depends on. None for a step that warns."""
    step_type = type(step)
    if step_type in NORMALIZERS:
        return step_type, _numbers(step.mean), _numbers(step.std), step.inplace
    if step_type not in CASTS:
        return (step_type,)
    dtype, scales = step.dtype, vars(step).get("scale", True)
    if not isinstance(dtype, dict):
        return step_type, dtype, scales
    dtype = dtype.get(kind, dtype.get("others", "missing"))
    return None if dtype is None and scales and kind is not tv_tensors.Mask else (step_type, dict, dtype, scales)


def _is_plain(key: tuple[Any, ...] | None) -> bool:
    """Tell whether a step cannot change while its key stays the same, as it could if a mean were a list of tensors."""
    if key is None or key[0] not in NORMALIZERS:
        return key is not None
    return all(values is not None and _are_numbers(values) for values in key[1:3])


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

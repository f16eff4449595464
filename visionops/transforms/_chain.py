"""Applies a chain of geometric steps to one image or mask.

A chain is one pass of the warp kernel, or of the separable one if it keeps the axes straight. Antialiasing
is separable too, so a chain that both turns the image and shrinks it with antialiasing takes a pass for each.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _engine, _geometry, _separable, _tensors
from .._arrays import FLOAT32, FLOAT64
from .._engine import BILINEAR, NEAREST
from .._geometry import IDENTITY, Matrix
from .._stock_warps import fill_elements
from ._steps import Size, Step


def resample(image: Tensor, steps: list[Step], kind: type, is_mask: bool, rescale: np.ndarray | None) -> Tensor:
    """kind selects among fills given by type. rescale is a gain and bias per channel, and makes the result float32."""
    if not steps and rescale is None:
        return image
    if not image.numel():
        size = steps[-1].size if steps else image.shape[-2:]
        return image.new_empty((*image.shape[:-2], *size), dtype=image.dtype if rescale is None else torch.float32)
    if is_mask:
        return _warp(image, steps, kind, NEAREST, None)

    shrink = next((index for index, step in enumerate(steps) if step.antialias), None)
    if shrink is None:
        taps = max([step.taps for step in steps], default=0)
        if taps in (0, BILINEAR) and all(step.fill is None for step in steps):
            return _scale(image, steps, rescale)
        return _warp(image, steps, kind, taps or NEAREST, rescale)

    stop = next((index for index in range(shrink, len(steps)) if steps[index].fill is not None), len(steps))
    start = shrink if any(step.fill is not None for step in steps[:shrink]) else 0
    image = resample(image, steps[:start], kind, False, None)
    if stop == len(steps):
        return _scale(image, steps[start:], rescale)
    return resample(_scale(image, steps[start:stop], None), steps[stop:], kind, False, rescale)


def _cropped(image: Tensor, steps: list[Step]) -> tuple[np.ndarray, list[Step]]:
    """Turn the leading crops and flips into a view and one flip, so that nothing they cut off can be read."""
    source, inverse, count = _tensors.view(image), IDENTITY, 0
    while count < len(steps) and not steps[count].taps and steps[count].fill is None:
        inverse = _geometry.multiply(inverse, steps[count].inverse)
        count += 1
    height, width = size = steps[count - 1].size if count else source.shape[-2:]
    across, down = inverse[0], inverse[4]
    left, top = int(inverse[2] + min(across * width, 0)), int(inverse[5] + min(down * height, 0))
    flip = (across, 0.0, inverse[2] - left, 0.0, down, inverse[5] - top, 0.0, 0.0, 1.0)
    return source[..., top : top + height, left : left + width], [Step(flip, size), *steps[count:]]


def _scale(image: Tensor, steps: list[Step], rescale: np.ndarray | None) -> Tensor:
    source, steps = _cropped(image, steps)
    inverse, radius_x, radius_y = IDENTITY, 1.0, 1.0
    for step in steps:
        inverse = _geometry.multiply(inverse, step.inverse)
        if step.antialias:
            radius_x, radius_y = max(radius_x, abs(inverse[0])), max(radius_y, abs(inverse[4]))
    height, width = steps[-1].size
    _engine.check_sides(height, width, "the output")
    down = _separable.Scaling(inverse[5], inverse[4], height, radius_y)
    across = _separable.Scaling(inverse[2], inverse[0], width, radius_x)
    return _separable.resize(source, down, across, source.dtype if rescale is None else FLOAT32, rescale)


def _stays_on(inverse: Matrix, output: Size, canvas: Size) -> bool:
    """Whether every output pixel lies wholly on a canvas. Both are convex, so the corners decide."""
    a, b, c, d, e, f, g, h, i = inverse
    for y in (0.5, output[0] - 0.5):
        for x in (0.5, output[1] - 0.5):
            depth = g * x + h * y + i
            across, down = a * x + b * y + c, d * x + e * y + f
            if not (
                0.5 * depth <= across <= (canvas[1] - 0.5) * depth and 0.5 * depth <= down <= (canvas[0] - 0.5) * depth
            ):
                return False
    return True


def _fill(step: Step, kind: type, image: Tensor, channels: int) -> bytes:
    fill = step.fill.get(kind, step.fill.get("others")) if isinstance(step.fill, dict) else step.fill
    values = [fill or 0] if fill is None or isinstance(fill, (int, float)) else list(fill)
    if len(values) not in (1, channels):
        raise ValueError(f"fill has {len(values)} values, but the {kind.__name__} has {channels} channels")
    return fill_elements(image.dtype, 2, *values) * (channels // len(values))


def _warp(image: Tensor, steps: list[Step], kind: type, taps: int, rescale: np.ndarray | None) -> Tensor:
    source, steps = _cropped(image, steps)
    size = steps[-1].size
    _engine.check_sides(source.shape[-2], source.shape[-1], "the image")
    _engine.check_sides(*size, "the output")
    result = target = _tensors.empty((*source.shape[:-2], *size), image.dtype if rescale is None else torch.float32)
    if source.ndim == 2:
        source, target = source[None], target[None]
    channels, copies = source.shape[-3], taps == NEAREST and rescale is None

    # What falls off a step's input takes that step's fill. For the first step to fill, that input is the
    # source itself unless it was resized, so the kernel's own border serves.
    inverse = IDENTITY
    canvases: list[tuple[float, ...]] = []
    fills: list[bytes] = []
    border, border_fill = _engine.REPLICATE, bytes(channels * source.itemsize)
    for index in range(len(steps) - 1, -1, -1):
        inverse = _geometry.multiply(steps[index].inverse, inverse)
        if steps[index].fill is None:
            continue
        canvas = steps[index - 1].size
        if index == 1:
            border, border_fill = _engine.CONSTANT, _fill(steps[index], kind, image, channels)
        elif not _stays_on(inverse, size, canvas):
            _engine.check_sides(*canvas, "an intermediate image")
            canvases.insert(0, (*_geometry.snapped(inverse), *canvas))
            fills.insert(0, _fill(steps[index], kind, image, channels))

    def elements(fill: bytes) -> Any:
        return fill if copies else np.frombuffer(fill, source.dtype).astype(FLOAT64)

    cuts = (np.array(canvases), elements(b"".join(fills))) if canvases else ()
    maps = _engine.matrices([_geometry.snapped(inverse)])
    _engine.resample(
        source, target, False, maps, taps, border, elements(border_fill), _engine.OWN, False, rescale, *cuts
    )
    return result

"""Applies a chain of links to one image or mask.

A chain is one pass of the warp kernel, or of a filter if it keeps the axes straight. It is cut in two
wherever one pass would give another picture than the steps do one by one.
"""

import functools
import math
import struct
from collections.abc import Sequence
from types import EllipsisType

import numpy as np
import torch
from torch import Tensor

from .._core.types import Matrix, Size
from .._core.views import View, allocate
from .._filters import engine as filters
from .._kernels.warp.enums import BICUBIC, BORDER_CONSTANT, BORDER_REPLICATE, NEAREST, Interpolation
from .._warps import engine, geometry, stock
from .._warps.geometry import IDENTITY
from .._warps.requests import Request
from ._links import Link
from ._steps import fill_for

_VISIBLE_COARSENESS = 1.25  # how much coarser than both ends of a chain an image in between must be, to show


def resample(image: Tensor, links: list[Link], kind: type, *, is_mask: bool, rescale: bytes | None) -> Tensor:
    """Apply a chain of links to an image or mask.

    kind selects among fills given by type. rescale is a gain and bias per channel, and makes the result float32.
    """
    if not image.numel():
        size = links[-1].size if links else image.shape[-2:]
        return image.new_empty((*image.shape[:-2], *size), dtype=image.dtype if rescale is None else torch.float32)
    if rescale is None and all(not link.taps and link.fills is None for link in links):
        return _moved(image, links)
    size = image.shape[-2], image.shape[-1]
    taps = NEAREST if is_mask else max([link.taps for link in links], default=0)
    padding = _last_padding(links)
    if (
        padding
        and _is_straight(links[:padding], taps, rescale)
        and not _first_cut(links[:padding], size, is_mask=is_mask)
    ):
        return _padded(image, links, padding, kind, taps, rescale)
    if cut := _first_cut(links, size, is_mask=is_mask):
        return resample(
            resample(image, links[:cut], kind, is_mask=is_mask, rescale=None),
            links[cut:],
            kind,
            is_mask=is_mask,
            rescale=rescale,
        )
    if links and geometry.crosses_horizon(links[0].inverse, *links[0].size):
        return resample(
            _past_horizon(image, links[0], kind, is_mask=is_mask), links[1:], kind, is_mask=is_mask, rescale=rescale
        )
    if _is_straight(links, taps, rescale) or (not is_mask and any(link.antialias for link in links)):
        return _straight(image, links, taps, rescale)
    return _warp(image, links, kind, Interpolation(taps or NEAREST), rescale)


def _first_cut(links: list[Link], size: Size, *, is_mask: bool) -> int:
    """Return the first link that must start from a finished image, or 0."""
    source, coarsest = [1.0, 1.0], [1.0, 1.0]  # the sides of these images' pixels, in pixels of the latest one
    fills = antialiases = False
    for index, link in enumerate(links):
        if geometry.crosses_horizon(link.inverse, *link.size):
            return index
        # Antialiasing is separable, and filling is not.
        fills, antialiases = fills or link.fills is not None, antialiases or (link.antialias and not is_mask)
        if fills and antialiases:
            return index
        if not link.taps:
            continue
        zoom = _zoom(link)
        source = [side * factor for side, factor in zip(source, zoom)]
        coarsest = [max(side * factor, 1) for side, factor in zip(coarsest, zoom)]
        if any(side > _VISIBLE_COARSENESS * max(finest, 1) for side, finest in zip(coarsest, source)):
            return index
        # An enlarging resize repeats the pixels at its input's edge, where one pass would look past them.
        if fills and link.fills is None and max(zoom) > 1 and not is_mask and _shows_fill(links[:index], size):
            return index
    return 0


def _zoom(link: Link) -> list[float]:
    """Return how much it enlarges across and down, in the middle of its output."""
    a, b, c, d, e, f, g, h, i = link.inverse
    x, y = link.size[1] / 2, link.size[0] / 2
    depth = g * x + h * y + i
    u, v = (a * x + b * y + c) / depth, (d * x + e * y + f) / depth
    return [depth / (math.hypot(p - u * r, q - v * r) or 1e-9) for p, q, r in ((a, d, g), (b, e, h))]


def _shows_fill(links: list[Link], size: Size) -> bool:
    """Tell whether any fill reaches the last link's output, up to its very edge."""
    inverse = IDENTITY
    for index in range(len(links) - 1, -1, -1):
        inverse = geometry.multiply(links[index].inverse, inverse)
        canvas = links[index - 1].size if index else size
        if links[index].fills is not None and not _stays_on(inverse, links[-1].size, canvas, 0):
            return True
    return False


def _past_horizon(image: Tensor, link: Link, kind: type, *, is_mask: bool) -> Tensor:
    planes = View(image if image.ndim > 2 else image[None])
    fill = tuple(_fill(link, kind, image, planes.shape[-3]))
    size, bilinear = (image.shape[-2], image.shape[-1]), link.taps != NEAREST and not is_mask
    maps, fusing = stock.perspective_maps(link.inverse[:8], size, None)
    result = stock.resample(planes, maps, size, fusing, version=2, bilinear=bilinear, fill=fill)
    return result.reshape(image.shape)


def _moved(image: Tensor, links: list[Link]) -> Tensor:
    """Apply a chain that only crops and flips. torch crops and flips at the speed of a copy."""
    if not links:
        return image
    window, (flip,) = _cropped(links, (image.shape[-2], image.shape[-1]))
    axes = [axis for axis, sign in ((-1, flip.inverse[0]), (-2, flip.inverse[4])) if sign < 0]
    return image[window].flip(axes) if axes else image[window].clone()


def _cropped(links: list[Link], size: Size) -> tuple[tuple[EllipsisType, slice, slice], list[Link]]:
    """Turn the leading crops and flips into a window and one flip, so that nothing they cut off can be read."""
    inverse, count = IDENTITY, 0
    while count < len(links) and not links[count].taps and links[count].fills is None:
        inverse = geometry.multiply(inverse, links[count].inverse)
        count += 1
    height, width = size = links[count - 1].size if count else size
    across, down = inverse[0], inverse[4]
    left, top = int(inverse[2] + min(across * width, 0)), int(inverse[5] + min(down * height, 0))
    flip = (across, 0.0, inverse[2] - left, 0.0, down, inverse[5] - top, 0.0, 0.0, 1.0)
    return (..., slice(top, top + height), slice(left, left + width)), [Link(flip, size), *links[count:]]


def _straight(image: Tensor, links: list[Link], taps: int, rescale: bytes | None) -> Tensor:
    """Apply a chain that only crops, flips and resizes."""
    result = _allocate(image, links[-1].size if links else (image.shape[-2], image.shape[-1]), rescale)
    _write_straight(image, links, taps, rescale, result)
    return result.data  # type: ignore[return-value]


def _allocate(image: Tensor, size: Size, rescale: bytes | None) -> View:
    engine.check_sides(*size, "the output")
    return allocate((*image.shape[:-2], *size), image.dtype if rescale is None else torch.float32, tensor=True)


def _write_straight(image: Tensor, links: list[Link], taps: int, rescale: bytes | None, target: View) -> None:
    window, links = _cropped(links, (image.shape[-2], image.shape[-1]))
    source = filters.with_whole_rows(View(View(image).numpy()[window]), channels_last=False)
    inverse, radius_x, radius_y = IDENTITY, 1.0, 1.0
    for link in links:
        inverse = geometry.multiply(inverse, link.inverse)
        if link.antialias:
            radius_x, radius_y = max(radius_x, abs(inverse[0])), max(radius_y, abs(inverse[4]))
    down, across = filters.Scaling(inverse[5], inverse[4], radius_y), filters.Scaling(inverse[2], inverse[0], radius_x)
    if taps == NEAREST:
        filters.scale_nearest(source, target, down, across)
    else:
        filters.scale(source, target, down, across, rescale)


def _is_straight(links: list[Link], taps: int, rescale: bytes | None) -> bool:
    """Tell whether the filter family can apply a chain, which is quicker than a warp."""
    if any(link.fills is not None for link in links):
        return False
    return rescale is None if taps == NEAREST else taps != BICUBIC


def _last_padding(links: list[Link]) -> int | None:
    """Return the last link that pads, if it comes after every resampling and there is one of those."""
    for index in range(len(links) - 1, 0, -1):
        if links[index].taps:
            return None
        if links[index].fills is not None:
            return index if any(link.taps for link in links[:index]) else None
    return None


def _padded(image: Tensor, links: list[Link], padding: int, kind: type, taps: int, rescale: bytes | None) -> Tensor:
    """Apply a straight chain and then padding, crops and flips. Only the part that is not fill is resampled."""
    moves = functools.reduce(geometry.multiply, [link.inverse for link in links[padding:]])
    canvas, size = links[padding - 1].size, links[-1].size
    top, bottom = _span_on_canvas(moves[5], moves[4], size[0], canvas[0])
    left, right = _span_on_canvas(moves[2], moves[0], size[1], canvas[1])
    result = _allocate(image, size, rescale)
    pixels = result.numpy()

    fill = np.array(_fill(links[padding], kind, image, image.shape[-3] if image.ndim > 2 else 1))
    if rescale is not None:
        gains, biases = np.frombuffer(rescale).reshape(-1, 2).T
        fill = fill * gains + biases
    fill = fill.astype(pixels.dtype)[:, None, None] if image.ndim > 2 else fill[0]
    pixels[..., :top, :] = pixels[..., bottom:, :] = fill
    pixels[..., top:bottom, :left] = pixels[..., top:bottom, right:] = fill

    if top < bottom and left < right:
        corner = geometry.multiply(moves, (1.0, 0.0, left, 0.0, 1.0, top, 0.0, 0.0, 1.0))
        inner = [*links[:padding], Link(corner, (bottom - top, right - left))]
        _write_straight(image, inner, taps, rescale, View(pixels[..., top:bottom, left:right]))
    return result.data  # type: ignore[return-value]


def _span_on_canvas(start: float, direction: float, outputs: int, inputs: int) -> tuple[int, int]:
    """Return the range of outputs that lie on a canvas, along an axis that is shifted by whole pixels and perhaps
    flipped.
    """
    first = int(-start if direction > 0 else start - inputs)
    return min(max(first, 0), outputs), min(max(first + inputs, 0), outputs)


def _stays_on(inverse: Matrix, output: Size, canvas: Size, inset: float = 0.5) -> bool:
    """Tell whether every output pixel lies wholly on a canvas. Both are convex, so the corners decide."""
    a, b, c, d, e, f, g, h, i = inverse
    for y in (inset, output[0] - inset):
        for x in (inset, output[1] - inset):
            depth = g * x + h * y + i
            across, down = a * x + b * y + c, d * x + e * y + f
            if not (
                0.5 * depth <= across <= (canvas[1] - 0.5) * depth and 0.5 * depth <= down <= (canvas[0] - 0.5) * depth
            ):
                return False
    return True


def _fill(link: Link, kind: type, image: Tensor, channels: int) -> Sequence[float]:
    fill = fill_for(link.fills or {}, kind)
    values = [fill] if isinstance(fill, (int, float)) else list(fill)
    return stock.cast_fill(image.dtype, 2, values * (channels // len(values)))


def _warp(image: Tensor, links: list[Link], kind: type, taps: Interpolation, rescale: bytes | None) -> Tensor:
    window, links = _cropped(links, (image.shape[-2], image.shape[-1]))
    source = View(View(image).numpy()[window])
    size, channels = links[-1].size, image.shape[-3] if image.ndim > 2 else 1

    # What falls off a link's input takes that link's fill. For the first link to fill, that input is the
    # source itself unless it was resized, so the kernel's own border serves.
    inverse, canvases = IDENTITY, b""
    fills: list[float] = []
    border, border_fill = BORDER_REPLICATE, [0.0] * channels
    for index in range(len(links) - 1, -1, -1):
        inverse = geometry.multiply(links[index].inverse, inverse)
        if links[index].fills is None:
            continue
        canvas = links[index - 1].size
        if index == 1:
            border, border_fill = BORDER_CONSTANT, list(_fill(links[index], kind, image, channels))
        elif not _stays_on(inverse, size, canvas):
            engine.check_sides(*canvas, "an intermediate image")
            canvases = struct.pack("11d", *geometry.snapped(inverse), *canvas) + canvases
            fills[:0] = _fill(links[index], kind, image, channels)

    maps = engine.matrices([geometry.snapped(inverse)])
    request = Request(maps, size, taps, border_fill + fills, border, rescale=rescale, canvases=canvases)
    return engine.resample(source, channels_last=False, request=request, tensor=True)  # type: ignore[return-value]

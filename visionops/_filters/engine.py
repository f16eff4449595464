"""Plans the filter family's jobs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .. import _kernels
from .._core.images import dimensions, resized
from .._core.types import FLOAT32, UINT8, Size
from .._core.views import View, allocate
from .._kernels.filter.enums import BOX_KERNEL, TRIANGLE_KERNEL, Kernel, Summing

_SLIVER_SIDES = 16, 2**16  # a sliver's short side is under the first, and its long side is over the second
_FEWEST_SHUFFLED_ROWS = 16  # planning the shuffles of a row costs as much as copying several

Box = Sequence[float]  # left, top, right and bottom


def with_whole_rows(image: View, *, channels_last: bool) -> View:
    """Return the image, or a copy, in a layout that the kernels read: planes of contiguous rows, or interleaved."""
    if image.is_aligned and image.has_whole_rows(channels_last=channels_last):
        return image
    return packed(image, channels_last=channels_last)


def packed(image: View, *, channels_last: bool) -> View:
    """Return a contiguous copy.

    NumPy and torch copy an element at a time unless a row is contiguous. Shuffles are several times quicker where its
    elements lie close together, as they do in `image[..., ::-1]`, `image[:, ::-1]` and `rgba[..., :3]`.
    """
    row_axes = 2 if channels_last and len(image.shape) > 2 else 1
    sides, strides = image.shape[-row_axes:], image.strides[-row_axes:]
    length = math.prod(sides)
    span = 1 + sum((side - 1) * abs(stride) for side, stride in zip(sides, strides)) // image.itemsize
    is_close = span * image.itemsize <= 4 * length
    if not (is_close and image.is_aligned and image.dtype is not None and image.size >= _FEWEST_SHUFFLED_ROWS * length):
        return image.converted(image.data.dtype)

    # Each row becomes the run of memory that it lies in, from which its elements are picked.
    places = np.arange(sides[0], dtype=np.int64) * (strides[0] // image.itemsize)
    if row_axes == 2:
        places = (places[:, None] + np.arange(sides[1]) * (strides[1] // image.itemsize)).ravel()
    lowest_first = np.flip(image.numpy(), tuple(axis for axis in range(-row_axes, 0) if strides[axis] < 0))
    rows_shape = image.shape[:-row_axes]
    runs = as_strided(lowest_first, (*rows_shape, span), (*image.strides[:-row_axes], image.itemsize))
    copy = allocate(image.shape, image.dtype, tensor=image.is_tensor, name="a contiguous copy")
    rows = copy.numpy().reshape(*rows_shape, length)
    pick(
        View(runs),
        View(rows),
        channels_last=False,
        rows=np.arange(rows_shape[-1], dtype=np.int64),
        cols=places - places.min(),
    )
    return copy


def allocate_like(source: View, *, channels_last: bool, size: Size, tensor: bool) -> View:
    """Return a result with the source's dtype, whose channels are interleaved if the source's are."""
    shape, interleaved = (
        resized(source.shape, size, channels_last=channels_last),
        not channels_last and source.has_whole_pixels(),
    )
    return allocate(shape, source.data.dtype, tensor=tensor, interleaved=interleaved)


def resize(
    source: View, target: View, *, channels_last: bool, kernel: Kernel, box: Box, down_first: bool = False
) -> None:
    """Resize a box as Pillow does. The box is rounded to float32, and bytes are rounded after each pass."""
    family = _kernels.active.filter
    _, height, width = dimensions(source.shape, channels_last=channels_last)
    _, new_height, new_width = dimensions(target.shape, channels_last=channels_last)
    down = family.box_taps(kernel, height, new_height, box[1], box[3])
    across = family.box_taps(kernel, width, new_width, box[0], box[2])
    if source.itemsize == 1 and (down or across):
        family.ByteResize(
            source, target, channels_last=channels_last, down=down, across=across, down_first=down_first
        ).complete()
    else:
        down = down or family.resampling_taps(BOX_KERNEL, height, height, 0, 1, 1)
        across = across or family.resampling_taps(BOX_KERNEL, width, width, 0, 1, 1)
        family.Separable(source, target, channels_last=channels_last, down=down, across=across, rescale=None).complete()


class Part(NamedTuple):
    """Along one axis, a resize of some of the source's `inputs` to `outputs` pixels, of which only some are `made`."""

    inputs: range
    outputs: int
    made: range


def resize_part(source: View, target: View, kernel: Kernel, down: Part, across: Part, *, down_first: bool) -> None:
    """Make a part of Pillow's resize of a crop of [H, W, C] bytes. Both sides must change."""
    family = _kernels.active.filter
    taps = []
    for inputs, outputs, made in (down, across):
        whole = family.box_taps(kernel, len(inputs), outputs, 0, len(inputs))
        taps.append(None if whole is None else whole.keep(made.start, made.stop, inputs.start))
    family.ByteResize(
        source, target, channels_last=True, down=taps[0], across=taps[1], down_first=down_first
    ).complete()


def is_sliver(height: int, width: int) -> bool:
    """Tell whether an image is so long and thin that the vector kernels' scratch would be many times its own memory."""
    return min(height, width) < _SLIVER_SIDES[0] and max(height, width) > _SLIVER_SIDES[1]


def resize_sliver(source: View, target: View, *, channels_last: bool, kernel: Kernel, box: Box) -> None:
    """Do as `resize` does, but with no scratch. Bytes go across first, and other dtypes along their long side first."""
    family = _kernels.active.filter
    image, result = source.numpy(), target.numpy()
    down_axis = -3 if channels_last and image.ndim > 2 else -2
    passes = [(down_axis + 1, box[0], box[2]), (down_axis, box[1], box[3])]
    if source.dtype != UINT8 and image.shape[down_axis] > image.shape[down_axis + 1]:
        passes.reverse()
    first_axis, shape = passes[0][0], list(image.shape)
    shape[first_axis] = result.shape[first_axis]
    between = allocate(
        tuple(shape), UINT8 if source.dtype == UINT8 else FLOAT32, tensor=False, name="a half-resized copy"
    ).numpy()
    for (axis, low, high), before, after in zip(passes, (image, between), (between, result)):
        inputs, outputs = before.shape[axis], after.shape[axis]
        taps = family.box_taps(kernel, inputs, outputs, low, high)
        taps = taps or family.resampling_taps(BOX_KERNEL, inputs, inputs, 0, 1, 1)
        family.SliverPass(View(np.moveaxis(before, axis, -1)), View(np.moveaxis(after, axis, -1)), taps).complete()


class BilinearFusing(NamedTuple):
    """Which multiplications a build of torch fuses with their additions, in a bilinear resize without antialiasing."""

    sums: bool  # and the positions in its corners kernel
    separable_positions: bool


BILINEAR_FUSINGS = [
    BilinearFusing(sums=True, separable_positions=True),
    BilinearFusing(sums=True, separable_positions=False),  # as in torch 2.9
    BilinearFusing(sums=False, separable_positions=False),
]


def resize_bilinear_as_torch(source: View, target: View, fusing: BilinearFusing, *, by_corners: bool) -> None:
    """Resize [..., C, H, W] in float32 without antialiasing, as torch's corners kernel or its separable one does."""
    fuses_positions = fusing.sums if by_corners else fusing.separable_positions
    _kernels.active.filter.Bilinear(
        source, target, by_corners=by_corners, fuses=fusing.sums, fuses_positions=fuses_positions
    ).complete()


def resize_as_torch(
    source: View,
    target: View,
    kernel: Kernel,
    size: Size,
    corner: tuple[int, int],
    *,
    antialias: bool,
    in_floats: bool,
    fuses: bool,
    summing: Summing,
) -> None:
    """Resize [..., C, H, W] as torch does. `fuses` is how it computes its weights, and `summing` how it adds floats.

    The whole result has this `size`. The target is the part of it whose top and left are `corner`.
    """
    family = _kernels.active.filter
    taps = []
    for inputs, outputs, first, count in zip(source.shape[-2:], size, corner, target.shape[-2:]):
        whole = family.torch_taps(kernel, inputs, outputs, antialias=antialias, is_single=in_floats, fuses=fuses)
        taps.append(whole if whole is None or count == outputs else whole.keep(first, first + count, 0))
    down, across = taps
    if in_floats:
        family.FloatResize(source, target, down, across, summing).complete()
    else:
        family.ByteResize(source, target, channels_last=False, down=down, across=across, down_first=False).complete()


def pick(source: View, target: View, *, channels_last: bool, rows: np.ndarray, cols: np.ndarray) -> None:
    """Copy the source's pixels at these rows and columns, which are contiguous int64."""
    _kernels.active.filter.Pick(
        source, target, channels_last=channels_last, rows=View(rows), cols=View(cols)
    ).complete()


def can_box_blur(sigma: float) -> bool:
    return _kernels.active.filter.can_blur(sigma)


def box_blur(source: View, target: View, sigma_x: float, sigma_y: float) -> None:
    _kernels.active.filter.BoxBlur(source, target, sigma_x, sigma_y).complete()


def smooth(source: View, target: View, *, channels_last: bool = True) -> None:
    _kernels.active.filter.Smooth(source, target, channels_last=channels_last).complete()


class Scaling(NamedTuple):
    """Along one axis, output i is centred on `start + (i + 0.5)*step` of the source."""

    start: float
    step: float
    radius: float  # of the triangle filter, in source pixels; 1 is plain linear interpolation


def scale(source: View, target: View, down: Scaling, across: Scaling, rescale: bytes | None) -> None:
    """Filter [..., C, H, W] of uint8 or float32 into planes, rounding only once. With a rescale they are float32."""
    family = _kernels.active.filter
    taps = [
        family.resampling_taps(TRIANGLE_KERNEL, inputs, outputs, each.start, each.step, each.radius)
        for inputs, outputs, each in zip(source.shape[-2:], target.shape[-2:], (down, across))
    ]
    family.Separable(source, target, channels_last=False, down=taps[0], across=taps[1], rescale=rescale).complete()


def scale_nearest(source: View, target: View, down: Scaling, across: Scaling) -> None:
    """Copy the pixel under each output's centre, from [..., C, H, W] of any dtype."""
    rows, cols = (
        np.minimum((np.arange(0.5, outputs) * each.step + each.start).astype(np.int64), inputs - 1)
        for inputs, outputs, each in zip(source.shape[-2:], target.shape[-2:], (down, across))
    )
    pick(source, target, channels_last=False, rows=rows, cols=cols)


def convolve(source: View, target: View, down: np.ndarray, across: np.ndarray, *, is_exact: bool = True) -> None:
    """Convolve with the outer product of two float32 vectors, with the image mirrored about its edge pixels."""
    vectors = (None, None) if is_exact and source.itemsize > 1 else (View(down), View(across))
    with np.errstate(all="ignore"):  # the outer weights underflow, whatever the user has asked NumPy to do about that
        weights = down[:, None] * across
    _kernels.active.filter.Convolve(source, target, View(weights), *vectors).complete()


def convolve_floats(source: View, target: View, weights: np.ndarray) -> None:
    _kernels.active.filter.Convolve(source, target, View(weights), None, None).complete()

"""The public resize."""

import struct

import numpy as np

from .._core.checks import choice, finite_numbers, size_pair
from .._core.compiler import outside_compiler
from .._core.images import Image, dimensions, resized
from .._core.limits import MAX_SIDE
from .._core.types import FLOAT32, UINT8, Choice, Data, Numbers, Sides, Size
from .._core.views import View, allocate, check_size
from .._kernels.filter import enums
from . import engine

_FILTERS = {
    "nearest": None,
    "nearest-exact": None,
    "box": enums.BOX_KERNEL,
    "bilinear": enums.TRIANGLE_KERNEL,
    "hamming": enums.HAMMING_KERNEL,
    "bicubic": enums.CUBIC_KERNEL,
    "lanczos": enums.LANCZOS_KERNEL,
}


def _single(value: float) -> float:
    """Round to float32. NumPy would report an underflow to a user who has asked it to."""
    return float(struct.unpack("f", struct.pack("f", value))[0])


def _box(box: Numbers | None, image: Image) -> list[float]:
    if box is None:
        return [0, 0, image.width, image.height]
    given = finite_numbers(box, "box")
    if given.shape != (4,):
        raise ValueError(f"box must be (left, top, right, bottom), not of shape {given.shape}")
    left, top, right, bottom = corners = [_single(side) for side in given.clip(-1, 2 * MAX_SIDE)]
    if not (0 <= left < right <= image.width and 0 <= top < bottom <= image.height):
        raise ValueError(
            f"box {given.tolist()} must have an area, and lie within the image, "
            f"which is {image.width} wide and {image.height} high"
        )
    return corners


def _nearest(low: float, high: float, outputs: int, inputs: int) -> np.ndarray:
    """Return the pixel under each output's centre. Pillow adds up the steps, which decides where ties go."""
    steps = np.full(outputs, _single(high - low) / outputs)
    steps[0] = low + steps[0] * 0.5
    return np.minimum(steps.cumsum().astype(np.int64), inputs - 1)


def _has_reversed_channels(image: View, *, channels_last: bool) -> bool:
    """Tell whether it is `image[..., ::-1]`, which is how OpenCV's users turn BGR into RGB."""
    return channels_last and len(image.shape) > 2 and image.shape[-1] > 1 and image.strides[-1] < 0


def _resized(image: View, *, channels_last: bool, size: Size, kernel: enums.Kernel | None, box: engine.Box) -> View:
    """Resize an image whose dtype the kernels take. No kernel means nearest."""
    _, height, width = dimensions(image.shape, channels_last=channels_last)
    left, top, right, bottom = box
    source = engine.with_whole_rows(image, channels_last=channels_last)
    target = engine.allocate_like(source, channels_last=channels_last, size=size, tensor=image.is_tensor)
    is_crop = (bottom - top, right - left) == size and left % 1 == top % 1 == 0
    if kernel is None or is_crop:
        rows, cols = _nearest(top, bottom, size[0], height), _nearest(left, right, size[1], width)
        engine.pick(source, target, channels_last=channels_last, rows=rows, cols=cols)
    elif engine.is_sliver(height, width) and target.size <= source.size:
        engine.resize_sliver(source, target, channels_last=channels_last, kernel=kernel, box=box)
    else:
        engine.resize(source, target, channels_last=channels_last, kernel=kernel, box=box)
    return target


@outside_compiler
def resize(
    image: Data,
    size: Sides,
    interpolation: Choice = "bilinear",
    *,
    box: Numbers | None = None,
    layout: Choice | None = None,
) -> Data:
    """Resize with Pillow's filters, which antialias. uint8 is rounded as Pillow rounds it, horizontal pass first.

    Args:
        image: a tensor `[..., C, H, W]`, an array `[..., H, W, C]`, or one plane `[H, W]`. It is uint8, uint16, or
            floats of at most 32 bits; "nearest" takes any dtype.
        size: the output's `(height, width)`, or one integer for both.
        interpolation: "nearest", "box", "bilinear", "hamming", "bicubic" or "lanczos", or an `InterpolationMode`.
        box: the part to resize, as `(left, top, right, bottom)` in pixels, which need not be whole.
        layout: "CHW" or "HWC", to override the default.
    """
    given = Image(image, layout)
    view, channels_last = given.view, given.channels_last
    size = size_pair(size, "size", MAX_SIDE)
    kernel = choice(interpolation, "interpolation", _FILTERS)
    is_filterable = view.itemsize <= 4 if view.is_float else view.dtype in (UINT8, np.uint16)
    if kernel is not None and not is_filterable:
        raise TypeError(
            f'image must be uint8, uint16 or floats of at most 32 bits, not {view.dtype}, except for "nearest"'
        )
    if max(given.height, given.width) > MAX_SIDE:
        raise ValueError(f"image is {given.height}x{given.width} pixels, past the limit of {MAX_SIDE} a side")
    shape = resized(view.shape, size, channels_last=channels_last)
    if not check_size(shape):
        return allocate(shape, view.data.dtype, tensor=view.is_tensor).data  # type: ignore[return-value]
    if not view.size:
        raise ValueError("image has no pixels")

    corners = _box(box, given)
    if kernel is not None and view.is_float and view.itemsize < 4:
        result = _resized(view.converted(FLOAT32), channels_last=channels_last, size=size, kernel=kernel, box=corners)
        with np.errstate(all="ignore"):  # small values underflow
            result = result.converted(view.data.dtype)
    elif _has_reversed_channels(view, channels_last=channels_last) and size[0] * size[1] < given.height * given.width:
        # The channels are resized in the order that they lie in, since the result is the cheaper one to copy.
        backwards = _resized(
            View(view.numpy()[..., ::-1]), channels_last=channels_last, size=size, kernel=kernel, box=corners
        )
        result = engine.packed(View(backwards.numpy()[..., ::-1]), channels_last=channels_last)
    else:
        result = _resized(view, channels_last=channels_last, size=size, kernel=kernel, box=corners)
    return result.data  # type: ignore[return-value]

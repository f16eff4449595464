"""The public resize."""

import numpy as np

from .._core.checks import choice, finite_numbers, size_pair
from .._core.compiler import outside_compiler
from .._core.images import Image, resized
from .._core.types import FLOAT32, UINT8, Choice, Data, Numbers, Sides
from .._core.views import allocate, check_size
from .._kernels.common import enums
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


def _box(box: Numbers | None, image: Image) -> list[float]:
    if box is None:
        return [0, 0, image.width, image.height]
    given = finite_numbers(box, "box")
    if given.shape != (4,):
        raise ValueError(f"box must be (left, top, right, bottom), not of shape {given.shape}")
    left, top, right, bottom = corners = given.clip(-1, 2 * engine.MAX_SIDE).astype(FLOAT32).tolist()
    if not (0 <= left < right <= image.width and 0 <= top < bottom <= image.height):
        raise ValueError(
            f"box {given.tolist()} must have an area, and lie within the image, "
            f"which is {image.width} wide and {image.height} high"
        )
    return corners


def _nearest(low: float, high: float, outputs: int, inputs: int) -> np.ndarray:
    """The pixel under each output's centre. Pillow adds up the steps, which decides where ties go."""
    steps = np.full(outputs, float(np.float32(high - low)) / outputs)
    steps[0] = low + steps[0] * 0.5
    return np.minimum(steps.cumsum().astype(np.int64), inputs - 1)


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
        image: a tensor `[..., C, H, W]`, an array `[..., H, W, C]`, or one plane `[H, W]`. It is uint8, or floats
            of at most 32 bits; "nearest" takes any dtype.
        size: the output's `(height, width)`, or one integer for both.
        interpolation: "nearest", "box", "bilinear", "hamming", "bicubic" or "lanczos", or an `InterpolationMode`.
        box: the part to resize, as `(left, top, right, bottom)` in pixels, which need not be whole.
        layout: "CHW" or "HWC", to override the default.
    """
    given = Image(image, layout)
    view, channels_last = given.view, given.channels_last
    height, width = size = size_pair(size, "size", engine.MAX_SIDE)
    kernel = choice(interpolation, "interpolation", _FILTERS)
    if kernel is not None and view.dtype != UINT8 and not (view.is_float and view.itemsize <= 4):
        raise TypeError(f'image must be uint8 or floats of at most 32 bits, not {view.dtype}, except for "nearest"')
    if max(given.height, given.width) > engine.MAX_SIDE:
        raise ValueError(f"image is {given.height}x{given.width} pixels, past the limit of {engine.MAX_SIDE} a side")
    shape = resized(view.shape, size, channels_last)
    if not check_size(shape):
        return allocate(shape, view.data.dtype, view.is_tensor).data  # type: ignore[return-value]
    if not view.size:
        raise ValueError("image has no pixels")

    left, top, right, bottom = corners = _box(box, given)
    is_half = kernel is not None and view.is_float and view.itemsize < 4
    source = view.converted(FLOAT32) if is_half else engine.with_whole_rows(view, channels_last)
    target = engine.allocate_like(source, channels_last, size, view.is_tensor)
    is_crop = (bottom - top, right - left) == size and left % 1 == top % 1 == 0
    if kernel is None or is_crop:
        rows, cols = _nearest(top, bottom, height, given.height), _nearest(left, right, width, given.width)
        engine.pick(source, target, channels_last, rows, cols)
    else:
        engine.resize(source, target, channels_last, kernel, corners)
    return (target.converted(view.data.dtype) if is_half else target).data  # type: ignore[return-value]

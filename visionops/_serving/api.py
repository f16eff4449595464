"""The public functions, and the reading of their regions."""

import numpy as np

from .._core.box_formats import COLUMNS, as_corners, as_xyxy, format_of
from .._core.capture import outside_graphs
from .._core.checks import finite_numbers, size_pair
from .._core.compiler import is_torch_tensor
from .._core.limits import MAX_SIDE
from .._core.types import Choice, Data, Matrix, Numbers, Sides, Size
from .._warps import geometry
from .frames import Frame

MAX_COORDINATE = 2**30
NOWHERE = (0.0, 0.0, -8.0, 0.0, 0.0, -8.0, 0.0, 0.0, 1.0)  # reads every pixel from well outside the image
LETTERBOX_GREY = 114  # of 255, which YOLO's detectors are trained on


def _checked_regions(regions: Numbers, fmt: str) -> np.ndarray:
    """Return boxes [K, columns] or matrices [K, 2 or 3, 3], in float64."""
    if is_torch_tensor(regions):
        regions = regions.detach()  # type: ignore[union-attr]
    values = finite_numbers(regions, "regions")
    if values.shape == (0,):
        return values.reshape(0, COLUMNS[fmt])
    if fmt == "xyxyxyxy" and values.shape[1:] == (4, 2):
        values = values.reshape(-1, 8)
    if values.shape[1:] not in ((COLUMNS[fmt],), (2, 3), (3, 3)):
        raise ValueError(f"regions must be {fmt!r} boxes [K, {COLUMNS[fmt]}], or matrices, not of shape {values.shape}")
    if values.size and np.abs(values).max() > MAX_COORDINATE:
        raise ValueError(f"regions must be within 2**30, but hold {np.abs(values).max():g}")
    return values


def _inverse(region: np.ndarray, fmt: str, source: Size, size: Size) -> Matrix:
    """Return the matrix from a crop's points to the image's. `region` is a matrix, or the 8 numbers of 4 corners."""
    height, width = size
    numbers = region.ravel().tolist()
    if region.ndim == 2:
        return geometry.visible_inverse((*numbers, 0.0, 0.0, 1.0)[:9], source, size)
    corners = list(zip(numbers[::2], numbers[1::2]))
    if fmt == "xyxyxyxy":
        return geometry.perspective_inverse(corners, [(0, 0), (width, 0), (width, height), (0, height)])
    (x, y), (right_x, right_y), _, (lower_x, lower_y) = corners
    x_row = (right_x - x) / width, (lower_x - x) / height, x
    y_row = (right_y - y) / width, (lower_y - y) / height, y
    return (*x_row, *y_row, 0.0, 0.0, 1.0)


def _inverses(regions: np.ndarray, fmt: str, source: Size, size: Size) -> list[Matrix]:
    inverses = []
    for region in regions if regions.ndim == 3 else as_corners(regions, fmt):
        try:
            inverses.append(_inverse(region, fmt, source, size))
        except ValueError:  # it is flat, as a detector's outputs sometimes are, and must not spoil the other crops
            inverses.append(NOWHERE)
    return inverses


@outside_graphs("crop_and_resize", "Call it before the model, or use nn.RoIAlign in the model.")
def crop_and_resize(
    image: Data,
    regions: Numbers,
    size: Sides,
    *,
    fmt: Choice = "xyxy",
    interpolation: Choice = "bilinear",
    antialias: bool = False,
    fill: Numbers = 0,
    mean: Numbers = 0,
    std: Numbers = 1,
    swap_rb: bool = False,
) -> Data:
    """Cut regions out of one image, and return them as a normalised float32 batch `[K, C, height, width]`.

    Args:
        image: an array `[H, W, C]`, a tensor `[C, H, W]`, or one plane. Integers have at most 16 bits, and are
            divided by their dtype's largest value.
        regions: boxes in the format `fmt`, which may overhang the image; or `[K, 2, 3]` or `[K, 3, 3]` matrices from
            the image's points to a crop's, as `warp` takes them. A matrix with no inverse gives a crop that is all
            fill, and so do four corners of which three lie on one line.
        size: each crop's `(height, width)`, or one integer for both.
        fmt: as in `box_iou`. The corners of "xyxyxyxy", as `[K, 8]` or `[K, 4, 2]`, go by a perspective to the crop's
            top left, top right, bottom right and bottom left.
        interpolation: "nearest", "bilinear" or "bicubic".
        antialias: average all the pixels of a box that shrinks. It is for upright boxes and "bilinear".
        fill: what lies outside the image, in the image's own units and order of channels.
        mean: is subtracted from each channel, in the result's order.
        std: then divides each channel.
        swap_rb: reverse three channels, as from OpenCV's BGR to RGB.
    """
    frame = Frame(
        image, interpolation=interpolation, antialias=antialias, fill=fill, mean=mean, std=std, swap_rb=swap_rb
    )
    size, box_format = size_pair(size, "size", MAX_SIDE), format_of(regions, fmt, "regions")
    values = _checked_regions(regions, box_format)
    are_upright = values.shape[1:] == (4,)
    if antialias and not are_upright:
        raise ValueError("antialias needs upright boxes for regions")
    batch, targets = frame.new_batch(len(values), size)
    if are_upright:
        for target, box in zip(targets, as_xyxy(values, box_format).tolist()):
            frame.draw_box(target, *box)
    elif len(values):
        frame.draw_warped(targets, _inverses(values, box_format, (frame.height, frame.width), size))
    return batch  # type: ignore[return-value]


def _fitted(side: int, scale: float) -> tuple[int, float]:
    """Return how many whole pixels a side of the image gets, and how far into the image they reach at that scale."""
    pixels = round(side * scale)
    return (pixels, pixels / scale) if pixels else (1, side)  # a sliver still shows


@outside_graphs("letterbox", "Call it before the model.")
def letterbox(
    image: Data,
    size: Sides,
    *,
    interpolation: Choice = "bilinear",
    antialias: bool = False,
    fill: Numbers | None = None,
    mean: Numbers = 0,
    std: Numbers = 1,
    swap_rb: bool = False,
) -> tuple[Data, float, tuple[int, int]]:
    """Fit an image into the middle of `size` without distorting it. Return `(batch, scale, (left, top))`.

    The batch is normalised float32 `[1, C, height, width]`. Its point `(x, y)` is the image's
    `((x - left) / scale, (y - top) / scale)`. A `fill` of None is the grey 114/255, in any dtype. The other arguments
    are as in `crop_and_resize`.
    """
    frame = Frame(
        image,
        interpolation=interpolation,
        antialias=antialias,
        fill=fill,
        mean=mean,
        std=std,
        swap_rb=swap_rb,
        usual_fill=LETTERBOX_GREY,
    )
    height, width = size = size_pair(size, "size", MAX_SIDE)
    scale = min(height / frame.height, width / frame.width)
    rows, y_end = _fitted(frame.height, scale)
    cols, x_end = _fitted(frame.width, scale)
    left, top = (width - cols) // 2, (height - rows) // 2
    batch, targets = frame.new_batch(1, size)
    frame.draw_box(frame.fill_around(targets[0], top, top + rows, left, left + cols), 0, 0, x_end, y_end)
    return batch, scale, (left, top)  # type: ignore[return-value]

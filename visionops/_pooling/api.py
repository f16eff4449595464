"""The public pooling ops."""

from typing import Any

import numpy as np

from .._core.admission import readable
from .._core.checks import choice, finite_number, integer, size_pair
from .._core.compiler import is_torch_tensor
from .._core.types import Boxes, Choice, Data, Sides
from .._core.views import View
from .._kernels.pool import enums
from . import engine
from .engine import Spec

MODES = {"avg": enums.MEAN, "max": enums.MAXIMUM, "max_corner": enums.MAXIMUM_CORNER}
CONVENTIONS = {"torchvision": enums.WHOLE_PIXELS_PS, "rfcn": enums.WHOLE_PIXELS_RFCN}


def make_spec(
    binning: int,
    reduction: int,
    *,
    position_sensitive: bool,
    output_size: Sides,
    spatial_scale: float,
    sampling_ratio: int = 0,
) -> Spec:
    return Spec(
        int(binning),
        int(reduction),
        position_sensitive,
        *size_pair(output_size, "output_size", engine.MAX_OUTPUT_SIDE),
        spatial_scale if type(spatial_scale) is float else finite_number(spatial_scale, "spatial_scale"),
        integer(sampling_ratio, "sampling_ratio", -(2**31), engine.MAX_SAMPLING_RATIO),
    )


def align_spec(output_size: Sides, spatial_scale: float, sampling_ratio: int, mode: Choice, *, aligned: bool) -> Spec:
    binning = enums.SAMPLED_ALIGNED if aligned else enums.SAMPLED
    return make_spec(
        binning,
        choice(mode, "mode", MODES),
        position_sensitive=False,
        output_size=output_size,
        spatial_scale=spatial_scale,
        sampling_ratio=sampling_ratio,
    )


def pool_spec(output_size: Sides, spatial_scale: float) -> Spec:
    return make_spec(
        enums.WHOLE_PIXELS,
        enums.MAXIMUM,
        position_sensitive=False,
        output_size=output_size,
        spatial_scale=spatial_scale,
    )


def ps_align_spec(output_size: Sides, spatial_scale: float, sampling_ratio: int) -> Spec:
    return make_spec(
        enums.SAMPLED_ALIGNED,
        enums.MEAN,
        position_sensitive=True,
        output_size=output_size,
        spatial_scale=spatial_scale,
        sampling_ratio=sampling_ratio,
    )


def ps_pool_spec(output_size: Sides, spatial_scale: float, convention: Choice) -> Spec:
    return make_spec(
        choice(convention, "convention", CONVENTIONS),
        enums.MEAN,
        position_sensitive=True,
        output_size=output_size,
        spatial_scale=spatial_scale,
    )


def pool(spec: Spec, input: Any, boxes: Boxes) -> Any:
    if is_torch_tensor(input):
        from . import ops

        return ops.pool(spec, input, boxes)
    return engine.forward(spec, *_arrays(input, boxes, 5))[0]


def _arrays(input: Any, boxes: Boxes, columns: int) -> tuple[View, View]:
    maps = readable(input, "input")
    if not maps.is_float:
        raise TypeError(f"input must have a floating-point dtype, not {maps.dtype}")
    if isinstance(boxes, (list, tuple)):
        boxes = engine.checked_box_list(boxes, columns - 1)
        rows = [np.c_[np.full(len(each), float(i)), readable(each, "boxes").numpy()] for i, each in enumerate(boxes)]
        boxes = np.concatenate([np.empty((0, columns)), *rows])
    return maps, readable(boxes, "boxes")


def roi_align(
    input: Data,
    boxes: Boxes,
    output_size: Sides,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    *,
    mode: Choice = "avg",
) -> Data:
    """Pool bilinear samples of each box into `[K, C, *output_size]`. Differentiable with respect to `input`.

    Args:
        input: feature maps `[N, C, H, W]`, with any strides.
        boxes: `[K, 5]` rows of (image index, x1, y1, x2, y2), or a list with one `[L, 4]` per image.
        output_size: bins, as one integer or `(height, width)`.
        spatial_scale: what turns box coordinates into the map's.
        sampling_ratio: samples per bin along each axis. 0 or less takes about one per pixel.
        aligned: put pixel centres at half-integer coordinates (ONNX's "half_pixel").
        mode: "avg"; "max", the largest sample; or "max_corner", ONNX's largest weighted corner.
    """
    return pool(align_spec(output_size, spatial_scale, sampling_ratio, mode, aligned=aligned), input, boxes)


def roi_align_rotated(
    input: Data, boxes: Boxes, output_size: Sides, spatial_scale: float = 1.0, sampling_ratio: int = -1
) -> Data:
    """Pool as aligned `roi_align` does, on a grid in each box's own axes. Differentiable with respect to `input`.

    `boxes` is `[K, 6]` rows of (image index, cx, cy, w, h, degrees counter-clockwise), or a list with one `[L, 5]`
    per image. The other arguments are as in `roi_align`.
    """
    spec = align_spec(output_size, spatial_scale, sampling_ratio, "avg", aligned=True)
    if is_torch_tensor(input):
        from . import ops

        return ops.pool_rotated(spec, input, boxes)  # type: ignore[arg-type, return-value]
    return engine.forward_rotated(spec, *_arrays(input, boxes, engine.ROTATED_COLUMNS))  # type: ignore[return-value]


def roi_pool(input: Data, boxes: Boxes, output_size: Sides, spatial_scale: float = 1.0) -> Data:
    """Return the largest pixel in each bin of each box, or NaN if the bin holds one.

    The arguments are as in `roi_align`.
    """
    return pool(pool_spec(output_size, spatial_scale), input, boxes)


def ps_roi_align(
    input: Data, boxes: Boxes, output_size: Sides, spatial_scale: float = 1.0, sampling_ratio: int = -1
) -> Data:
    """Pool as aligned `roi_align` does, but bin (i, j) of output channel d reads input channel `(d*height + i)*width +
    j`.
    """
    return pool(ps_align_spec(output_size, spatial_scale, sampling_ratio), input, boxes)


def ps_roi_pool(
    input: Data, boxes: Boxes, output_size: Sides, spatial_scale: float = 1.0, *, convention: Choice = "torchvision"
) -> Data:
    """Return the mean of each bin's pixels, with channels as in `ps_roi_align`.

    `convention` says how boxes are rounded and clamped: "torchvision", or "rfcn" for Caffe R-FCN and torch_npu.
    """
    return pool(ps_pool_spec(output_size, spatial_scale, convention), input, boxes)

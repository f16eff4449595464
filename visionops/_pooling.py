"""The public pooling ops."""

from typing import Any

import numpy as np

from . import _pool_engine as engine
from ._arrays import Data, as_array, cast_like, is_tensor
from ._checks import choice, finite_number, integer, size_pair
from ._pool_engine import Spec

MODES = {"avg": engine.MEAN, "max": engine.MAXIMUM, "max_corner": engine.MAXIMUM_CORNER}
CONVENTIONS = {"torchvision": engine.WHOLE_PIXELS_PS, "rfcn": engine.WHOLE_PIXELS_RFCN}


def make_spec(
    binning: int,
    reduction: int,
    position_sensitive: bool,
    output_size: Any,
    spatial_scale: Any,
    sampling_ratio: Any = 0,
) -> Spec:
    return Spec(
        binning,
        reduction,
        position_sensitive,
        *size_pair(output_size, "output_size", engine.MAX_OUTPUT_SIDE),
        spatial_scale if type(spatial_scale) is float else finite_number(spatial_scale, "spatial_scale"),
        integer(sampling_ratio, "sampling_ratio", -(2**31), engine.MAX_SAMPLING_RATIO),
    )


def check_box_list(boxes: Any) -> None:
    for index, each in enumerate(boxes):
        shape = getattr(each, "shape", None)
        if shape is None or len(shape) != 2 or shape[1] != 4:
            found = type(each).__name__ if shape is None else tuple(shape)
            raise ValueError(f"boxes[{index}] must be an array or tensor of shape [L, 4], not {found}")


def _pool(spec: Spec, input: Any, boxes: Any) -> Any:
    if is_tensor(input):
        from . import _pool_torch

        return _pool_torch.pool(spec, input, boxes)

    maps = as_array(input, "input")
    if maps.dtype.kind != "f":
        raise TypeError(f"input must have a floating-point dtype, not {maps.dtype}")
    if isinstance(boxes, (list, tuple)):
        check_box_list(boxes)
        rows = [np.c_[np.full(len(each), float(i)), as_array(each, "boxes")] for i, each in enumerate(boxes)]
        boxes = np.concatenate([np.empty((0, 5)), *rows])
    return cast_like(engine.forward(spec, maps, as_array(boxes, "boxes"), tensor=False)[0], maps)


def roi_align(
    input: Data,
    boxes: Any,
    output_size: Any,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    *,
    mode: str = "avg",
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
    binning = engine.SAMPLED_ALIGNED if aligned else engine.SAMPLED
    spec = make_spec(binning, choice(mode, "mode", MODES), False, output_size, spatial_scale, sampling_ratio)
    return _pool(spec, input, boxes)


def roi_pool(input: Data, boxes: Any, output_size: Any, spatial_scale: float = 1.0) -> Data:
    """The largest pixel in each bin of each box, or NaN if the bin holds one. The arguments are as in `roi_align`."""
    return _pool(make_spec(engine.WHOLE_PIXELS, engine.MAXIMUM, False, output_size, spatial_scale), input, boxes)


def ps_roi_align(
    input: Data, boxes: Any, output_size: Any, spatial_scale: float = 1.0, sampling_ratio: int = -1
) -> Data:
    """Aligned `roi_align` in which bin (i, j) of output channel d reads input channel `(d*height + i)*width + j`."""
    spec = make_spec(engine.SAMPLED_ALIGNED, engine.MEAN, True, output_size, spatial_scale, sampling_ratio)
    return _pool(spec, input, boxes)


def ps_roi_pool(
    input: Data, boxes: Any, output_size: Any, spatial_scale: float = 1.0, *, convention: str = "torchvision"
) -> Data:
    """The mean of each bin's pixels, with channels as in `ps_roi_align`.

    `convention` says how boxes are rounded and clamped: "torchvision", or "rfcn" for Caffe R-FCN and torch_npu.
    """
    binning = choice(convention, "convention", CONVENTIONS)
    return _pool(make_spec(binning, engine.MEAN, True, output_size, spatial_scale), input, boxes)

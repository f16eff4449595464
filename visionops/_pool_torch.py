"""Pooling for tensors, as torch.library custom ops with autograd and shape rules.

Exported programs store these ops by name, so their schemas and the enum values in them must not change.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import _pool_engine as engine
from ._arrays import as_array, cast_like
from ._pool_engine import Spec
from ._pooling import check_box_list
from ._tensors import check_dense_cpu, is_watched, values, view

_COMPUTED = (torch.float32, torch.float64)
_SPEC = "int binning, int reduction, bool position_sensitive, int height, int width, float scale, int sampling_ratio"

# Defined through Library, since the first call of a torch.library.custom_op spends a second importing Dynamo.
_library = torch.library.Library("visionops", "DEF")
_library.define(
    f"roi_pooling(Tensor input, Tensor rois, {_SPEC}, bool keep_winners) -> (Tensor, Tensor)",
    tags=[torch.Tag.pt2_compliant_tag],
)
_library.define(
    f"roi_pooling_backward(Tensor gradient, Tensor rois, Tensor winners, SymInt[] shape, {_SPEC}) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag],
)


def _readable(tensor: Tensor) -> Tensor | np.ndarray:
    """The tensor itself if the kernel can read it, which spares a view. Otherwise its values."""
    if tensor.dtype in _COMPUTED and not tensor.data_ptr() % tensor.itemsize:
        return tensor
    return values(tensor)


def forward(spec: Spec, input: Tensor, rois: Tensor, keep_winners: bool) -> tuple[Tensor, Any]:
    maps = _readable(input)
    pooled, winners = engine.forward(spec, maps, _readable(rois), True, keep_winners)
    return pooled if maps is input else cast_like(pooled, input), winners


def backward(spec: Spec, gradient: Tensor, rois: Tensor, winners: Tensor | None, shape: Sequence[int]) -> Tensor:
    indices = None if winners is None else view(winners)
    result = engine.backward(spec, values(gradient), _readable(rois), indices, tuple(shape))
    return cast_like(result, gradient)


def _forward_kernel(input: Tensor, rois: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    spec = Spec(*options[:-1])
    pooled, winners = forward(spec, input, rois, options[-1] and spec.reduction != engine.MEAN)
    return pooled, input.new_empty(0, dtype=torch.int32) if winners is None else winners


def _backward_kernel(gradient: Tensor, rois: Tensor, winners: Tensor, shape: Sequence[int], *options: Any) -> Tensor:
    spec = Spec(*options)
    return backward(spec, gradient, rois, None if spec.reduction == engine.MEAN else winners, shape)


def _forward_shapes(input: Tensor, rois: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    spec = Spec(*options[:-1])
    shape = engine.pooled_shape(spec, input.shape, rois.shape)
    keeps = options[-1] and spec.reduction != engine.MEAN
    return input.new_empty(shape), input.new_empty(shape if keeps else 0, dtype=torch.int32)


def _backward_shape(gradient: Tensor, rois: Tensor, winners: Tensor, shape: Sequence[int], *options: Any) -> Tensor:
    return gradient.new_empty(shape)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(inputs[1], output[1])
    ctx.shape, ctx.spec = inputs[0].shape, inputs[2:-1]
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, gradient: Tensor | None, _winners_gradient: None) -> tuple[Tensor | None, ...]:
    if gradient is not None:
        gradient = torch.ops.visionops.roi_pooling_backward(gradient, *ctx.saved_tensors, ctx.shape, *ctx.spec)
    return gradient, *[None] * (len(ctx.spec) + 2)


def _refuse_second_derivative(ctx: Any, gradient: Tensor) -> None:
    raise RuntimeError("visionops pooling has no second derivative")


_library.impl("roi_pooling", _forward_kernel, "CPU")
_library.impl("roi_pooling_backward", _backward_kernel, "CPU")
torch.library.register_fake("visionops::roi_pooling", _forward_shapes, lib=_library)
torch.library.register_fake("visionops::roi_pooling_backward", _backward_shape, lib=_library)
torch.library.register_autograd("visionops::roi_pooling", _differentiate, setup_context=_remember, lib=_library)
torch.library.register_autograd("visionops::roi_pooling_backward", _refuse_second_derivative, lib=_library)


def _as_tensor(boxes: Any) -> Tensor:
    tensor = boxes if isinstance(boxes, Tensor) else torch.from_numpy(np.array(as_array(boxes, "boxes"), np.float64))
    check_dense_cpu(tensor, "boxes")
    return tensor


def pool(spec: Spec, input: Tensor, boxes: Any) -> Tensor:
    check_dense_cpu(input, "input")
    if not input.is_floating_point():
        raise TypeError(f"input must have a floating-point dtype, not {input.dtype}")
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(input).tangent is not None:
        raise ValueError("input carries a forward-mode gradient, which pooling does not give")
    if isinstance(boxes, (list, tuple)):
        check_box_list(boxes)
        rows = [torch.nn.functional.pad(_as_tensor(each).double(), (1, 0), value=i) for i, each in enumerate(boxes)]
        boxes = torch.cat([input.new_empty((0, 5), dtype=torch.float64), *rows])
    rois = _as_tensor(boxes)
    watched = is_watched(input) or is_watched(rois)
    if not watched and type(input) is type(rois) is Tensor and not (input.is_neg() or rois.is_neg()):
        return forward(spec, input, rois, False)[0]  # the dispatcher would cost as much as pooling one box
    # Boxes are constants, as in torchvision. A captured graph may be trained later, so it keeps the winners too.
    return torch.ops.visionops.roi_pooling.default(input, rois.detach(), *spec, watched)[0]

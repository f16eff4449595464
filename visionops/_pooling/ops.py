"""Pooling for tensors, as torch.library custom ops with autograd and shape rules.

Exported programs store these ops by name, so their schemas and the enum values in them must not change.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._core.admission import admit, check_storage, is_watched, readable
from .._core.types import Array, Boxes
from .._core.views import View
from .._kernels.pool.enums import MEAN, SAMPLED_ALIGNED
from .._torch import onnx_nodes, private
from . import engine, onnx_forms
from .engine import Spec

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
_ROTATED_SPEC = "int height, int width, float scale, int sampling_ratio"
_library.define(
    f"roi_align_rotated(Tensor input, Tensor rois, {_ROTATED_SPEC}) -> Tensor", tags=[torch.Tag.pt2_compliant_tag]
)
_library.define(
    f"roi_align_rotated_backward(Tensor gradient, Tensor rois, SymInt[] shape, {_ROTATED_SPEC}) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag],
)


def _forward_kernel(input: Tensor, rois: Tensor, *numbers: Any) -> tuple[Array, Array]:
    spec = Spec(*numbers[:-1])
    pooled, winners = engine.forward(
        spec, View(input), View(rois), keeps_winners=numbers[-1] and spec.reduction != MEAN
    )
    return pooled, input.new_empty(0, dtype=torch.int32) if winners is None else winners


def _backward_kernel(gradient: Tensor, rois: Tensor, winners: Tensor, shape: Sequence[int], *numbers: Any) -> Array:
    spec = Spec(*numbers)
    maxima = None if spec.reduction == MEAN else View(winners)
    return engine.backward(spec, View(gradient), View(rois), maxima, tuple(shape))


def _refuse_onnx() -> None:
    """Raise if an op of ours would reach the ONNX exporter, which does not know it."""
    if onnx_nodes.is_exporting():
        raise RuntimeError(onnx_forms.NO_FORM)


def _forward_shapes(input: Tensor, rois: Tensor, *numbers: Any) -> tuple[Tensor, Tensor]:
    _refuse_onnx()
    spec = Spec(*numbers[:-1])
    shape = engine.pooled_shape(spec, input.shape, rois.shape)
    keeps = numbers[-1] and spec.reduction != MEAN
    return input.new_empty(shape), input.new_empty(shape if keeps else 0, dtype=torch.int32)


def _backward_shape(gradient: Tensor, rois: Tensor, winners: Tensor, shape: Sequence[int], *_spec: object) -> Tensor:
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


def _rotated_spec(*numbers: Any) -> Spec:
    return Spec(SAMPLED_ALIGNED, MEAN, False, *numbers)


def _rotated_kernel(input: Tensor, rois: Tensor, *numbers: Any) -> Array:
    return engine.forward_rotated(_rotated_spec(*numbers), View(input), View(rois))


def _rotated_backward_kernel(gradient: Tensor, rois: Tensor, shape: Sequence[int], *numbers: Any) -> Array:
    return engine.backward_rotated(_rotated_spec(*numbers), View(gradient), View(rois), tuple(shape))


def _rotated_shape(input: Tensor, rois: Tensor, *numbers: Any) -> Tensor:
    _refuse_onnx()
    return input.new_empty(
        engine.pooled_shape(_rotated_spec(*numbers), input.shape, rois.shape, engine.ROTATED_COLUMNS)
    )


def _rotated_backward_shape(gradient: Tensor, rois: Tensor, shape: Sequence[int], *_spec: object) -> Tensor:
    return gradient.new_empty(shape)


def _remember_rotated(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.shape, ctx.spec = inputs[0].shape, inputs[2:]


def _differentiate_rotated(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    gradient = torch.ops.visionops.roi_align_rotated_backward(gradient, *ctx.saved_tensors, ctx.shape, *ctx.spec)
    return gradient, *[None] * (len(ctx.spec) + 1)


def _register(name: str, kernel: Any, shapes: Any, derivative: Any, remember: Any = None) -> None:
    _library.impl(name, kernel, "CPU")
    torch.library.register_fake(f"visionops::{name}", shapes, lib=_library)
    torch.library.register_autograd(f"visionops::{name}", derivative, setup_context=remember, lib=_library)


_register("roi_pooling", _forward_kernel, _forward_shapes, _differentiate, _remember)
_register("roi_pooling_backward", _backward_kernel, _backward_shape, _refuse_second_derivative)
_register("roi_align_rotated", _rotated_kernel, _rotated_shape, _differentiate_rotated, _remember_rotated)
_register("roi_align_rotated_backward", _rotated_backward_kernel, _rotated_backward_shape, _refuse_second_derivative)


def _as_tensor(value: Array, name: str) -> Tensor:
    if torch.compiler.is_compiling():  # it cannot trace the checks, and the op has a kernel for the CPU alone
        return torch.as_tensor(value)
    if not isinstance(value, Tensor):
        return torch.from_numpy(np.array(readable(value, name).numpy(), np.float64))
    check_storage(value, name)
    return value


def _operands(input: Tensor, boxes: Boxes, columns: int) -> tuple[Tensor, Tensor]:
    """Check the maps and the boxes, and make them tensors. Boxes are constants, as in torchvision."""
    input = _as_tensor(input, "input")
    if not input.is_floating_point():
        raise TypeError(f"input must have a floating-point dtype, not {input.dtype}")
    if private.forward_ad_is_on() and private.has_tangent(input):
        raise ValueError("input carries a forward-mode gradient, which pooling does not give")
    if isinstance(boxes, (list, tuple)):
        boxes = engine.checked_box_list(boxes, columns - 1)
        pad = torch.nn.functional.pad
        rows = [pad(_as_tensor(each, "boxes").double(), (1, 0), value=i) for i, each in enumerate(boxes)]
        boxes = torch.cat([input.new_empty((0, columns), dtype=torch.float64), *rows])
    return input, _as_tensor(boxes, "boxes").detach()  # type: ignore[arg-type]


def pool(spec: Spec, input: Tensor, boxes: Boxes) -> Array:
    """Pool upright boxes, through torch's dispatcher only if something may be watching."""
    if not torch.compiler.is_compiling() and type(input) is type(boxes) is Tensor and not private.is_recording():
        maps, rois = admit(input), admit(boxes)
        if type(maps) is View and type(rois) is View and maps.is_float:
            return engine.forward(spec, maps, rois)[0]  # the dispatcher would cost as much as pooling one box
    input, constants = _operands(input, boxes, 5)
    if onnx_nodes.is_exporting():
        return onnx_forms.pool(spec, input, constants)
    if isinstance(boxes, (list, tuple)):
        return pool(spec, input, constants)
    # A captured graph may be trained later, so it keeps the winners too.
    keeps_winners = torch.compiler.is_compiling() or is_watched(input)
    return torch.ops.visionops.roi_pooling.default(input, constants, *spec, keeps_winners)[0]


def pool_rotated(spec: Spec, input: Tensor, boxes: Boxes) -> Tensor:
    _refuse_onnx()
    operands = _operands(input, boxes, engine.ROTATED_COLUMNS)
    numbers = spec.height, spec.width, spec.spatial_scale, spec.sampling_ratio
    return torch.ops.visionops.roi_align_rotated.default(*operands, *numbers)

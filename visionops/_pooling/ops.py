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
from .._kernels.common.enums import MEAN
from .._torch import private
from . import engine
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


def _forward_kernel(input: Tensor, rois: Tensor, *numbers: Any) -> tuple[Array, Array]:
    spec = Spec(*numbers[:-1])
    pooled, winners = engine.forward(spec, View(input), View(rois), numbers[-1] and spec.reduction != MEAN)
    return pooled, input.new_empty(0, dtype=torch.int32) if winners is None else winners


def _backward_kernel(gradient: Tensor, rois: Tensor, winners: Tensor, shape: Sequence[int], *numbers: Any) -> Array:
    spec = Spec(*numbers)
    maxima = None if spec.reduction == MEAN else View(winners)
    return engine.backward(spec, View(gradient), View(rois), maxima, tuple(shape))


def _forward_shapes(input: Tensor, rois: Tensor, *numbers: Any) -> tuple[Tensor, Tensor]:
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


_library.impl("roi_pooling", _forward_kernel, "CPU")
_library.impl("roi_pooling_backward", _backward_kernel, "CPU")
torch.library.register_fake("visionops::roi_pooling", _forward_shapes, lib=_library)
torch.library.register_fake("visionops::roi_pooling_backward", _backward_shape, lib=_library)
torch.library.register_autograd("visionops::roi_pooling", _differentiate, setup_context=_remember, lib=_library)
torch.library.register_autograd("visionops::roi_pooling_backward", _refuse_second_derivative, lib=_library)


def _as_tensor(value: Array, name: str) -> Tensor:
    if torch.compiler.is_compiling():  # it cannot trace the checks, and the op has a kernel for the CPU alone
        return torch.as_tensor(value)
    if not isinstance(value, Tensor):
        return torch.from_numpy(np.array(readable(value, name).numpy(), np.float64))
    check_storage(value, name)
    return value


def pool(spec: Spec, input: Tensor, boxes: Boxes) -> Array:
    if not torch.compiler.is_compiling() and type(input) is type(boxes) is Tensor and not private.is_recording():
        maps, rois = admit(input), admit(boxes)
        if type(maps) is View and type(rois) is View and maps.is_float:
            return engine.forward(spec, maps, rois)[0]  # the dispatcher would cost as much as pooling one box
    input = _as_tensor(input, "input")
    if not input.is_floating_point():
        raise TypeError(f"input must have a floating-point dtype, not {input.dtype}")
    if private.forward_ad_is_on() and private.has_tangent(input):
        raise ValueError("input carries a forward-mode gradient, which pooling does not give")
    if isinstance(boxes, (list, tuple)):
        engine.check_box_list(boxes)
        pad = torch.nn.functional.pad
        rows = [pad(_as_tensor(each, "boxes").double(), (1, 0), value=i) for i, each in enumerate(boxes)]
        return pool(spec, input, torch.cat([input.new_empty((0, 5), dtype=torch.float64), *rows]))
    # Boxes are constants, as in torchvision. A captured graph may be trained later, so it keeps the winners too.
    constants = _as_tensor(boxes, "boxes").detach()  # type: ignore[arg-type]
    keeps_winners = torch.compiler.is_compiling() or is_watched(input)
    return torch.ops.visionops.roi_pooling.default(input, constants, *spec, keeps_winners)[0]

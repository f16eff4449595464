"""Puts a standard ONNX operator into a model that torch.onnx.export is reading, with either of its exporters."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Attributes = dict[str, Any]  # integers, floats, strings, and lists of integers

_SUFFIXES = {int: "i", list: "i", float: "f", str: "s"}  # by which the TorchScript exporter knows an attribute's type
_FIRST_ALIGNED_OPSET = 16


def is_exporting() -> bool:
    """Tell whether torch.onnx.export is running. It is False in code that Dynamo traces."""
    return "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export()


def _for_opset(attributes: Attributes, opset: int) -> Attributes:
    """Fit an operator's attributes to an opset.

    An older RoiAlign has no choice of coordinates. Only the TorchScript exporter writes such opsets itself.
    """
    if opset >= _FIRST_ALIGNED_OPSET:
        return attributes
    if attributes.get("coordinate_transformation_mode") == "half_pixel":
        raise RuntimeError(f"aligned=True needs an opset_version of {_FIRST_ALIGNED_OPSET} or more, not {opset}")
    return {name: value for name, value in attributes.items() if name != "coordinate_transformation_mode"}


class _TracedNode(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, operator: str, attributes: Attributes, compute: Callable[..., Tensor], *inputs: Any
    ) -> Tensor:
        return compute(*inputs)

    @staticmethod
    def symbolic(graph: Any, operator: str, attributes: Attributes, compute: object, *inputs: Any) -> Any:
        attributes = _for_opset(attributes, graph.opset)
        typed = {f"{name}_{_SUFFIXES[type(value)]}": value for name, value in attributes.items()}
        return graph.op(operator, *inputs, **typed)


def node(
    operator: str,
    inputs: Sequence[Tensor],
    attributes: Attributes,
    *,
    dtype: torch.dtype,
    shape: Sequence[int],
    compute: Callable[..., Tensor],
) -> Tensor:
    """Add an operator to the model, and return its one output.

    The Dynamo exporter needs only its `dtype` and `shape`. The TorchScript one runs the model, so it calls `compute`
    with the inputs.
    """
    if torch.jit.is_tracing():
        return _TracedNode.apply(operator, attributes, compute, *inputs)
    return torch.onnx.ops.symbolic(operator, inputs, attributes, dtype=dtype, shape=shape)

"""Says whether a step may be fused now. Users edit pipelines between calls, and libraries replace functions."""

import operator
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from PIL import Image, ImageOps
from torchvision import tv_tensors
from torchvision.transforms import v2

from visionops.transforms import _steps
from visionops.transforms._steps import CASTS, GROUPS, NORMALIZERS, READERS, TO_TENSOR, TO_UNIT_TENSOR, WARPS

from .. import _pillow, _state, _torchvision
from .._shared.places import private_module

UNKNOWN = "it is not of a kind that is fused"
LISTS = (list, tuple, torch.nn.ModuleList)

_V1_MODULES = [
    private_module(f"torchvision.transforms.{name}") for name in ("functional", "_functional_pil", "_functional_tensor")
]
_V2_MODULES = [
    private_module(f"torchvision.transforms.v2.functional{name}")
    for name in ("", "._geometry", "._misc", "._type_conversion")
]
_KERNELS = getattr(private_module("torchvision.transforms.v2.functional._utils"), "_KERNEL_REGISTRY", {})
_IMAGE_TYPES = (torch.Tensor, Image.Image, tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask)
_METHODS = ("__call__", "forward", "transform", "make_params", "get_params", "check_inputs", "_call_kernel")
_NOT_FOR_IMAGES = ("bounding", "keypoints", "five", "ten_", "_visionops")
_PILLOWS = {"crop": (Image.Image, "crop"), "pad": (ImageOps, "expand"), "flip": (Image.Image, "transpose")}
_PILLOWS["resize"] = (Image.Image, "resize")


def _words(kind: type) -> list[str]:
    """List words that are in the names of the functions which a step calls."""
    if kind in TO_TENSOR:
        return ["to_tensor", "to_image"]
    if kind in CASTS:
        return ["dtype"]
    if kind in NORMALIZERS:
        return ["normalize"]
    if kind is v2.RandomZoomOut:
        return ["pad"]
    if kind in (v2.RandomShortestSize, v2.ScaleJitter):
        return ["resize"]
    words = [word for word in ("crop", "pad", "flip", "resize") if word in kind.__name__.lower()]
    return [*words, "pad"] if words == ["crop"] else words


def _ops(kind: type) -> list[str]:
    """List the ops whose work a fused step would do, as `skip` names them."""
    if kind in TO_TENSOR:
        return ["to_tensor"] if kind in TO_UNIT_TENSOR else ["pil_to_tensor", "to_image"]
    return ["to_dtype"] if kind in CASTS else [word for word in _words(kind) if word in ("resize", "pad", "normalize")]


def _is_a_librarys_own(function: object) -> bool:
    """Tell whether a function is torchvision's, torch's or Pillow's. A wrapper copies its name, not its globals."""
    if not isinstance(function, FunctionType):
        return False
    return function.__globals__.get("__name__", "").partition(".")[0] in ("torchvision", "torch", "PIL")


class _Kind:
    """What must hold for any step of one class to be fused."""

    def __init__(self, kind: type) -> None:
        self.ops = _ops(kind)
        # A resize asks its own target, so that one which fails its check does not hold back the others.
        others = [target for target in (*_torchvision.TARGETS, *_pillow.TARGETS) if target.op != "resize"]
        self.targets = [target for target in others if target.op in self.ops]
        self.watched: list[tuple[Callable[[Any], Any], object, object]] = []
        self.was_replaced = False

        words, is_v2 = _words(kind), issubclass(kind, v2.Transform)
        self._watch(kind, operator.attrgetter, [name for name in _METHODS if hasattr(kind, name)])
        for owner, name in (_PILLOWS[word] for word in words if word in _PILLOWS):
            self._watch(owner, operator.attrgetter, [name])
        for module in _V1_MODULES + _V2_MODULES * is_v2:
            names = [name for name, value in vars(module).items() if callable(value) and self._is_about(name, words)]
            self._watch(vars(module), operator.itemgetter, names)
        for functional, kernels in _KERNELS.items() if is_v2 else ():
            if self._is_about(functional.__name__, words):
                self._watch(kernels, operator.itemgetter, [each for each in _IMAGE_TYPES if each in kernels])
        namespace = vars(sys.modules[kind.__module__])
        if "F" in namespace:
            self.watched.append((operator.itemgetter("F"), namespace, namespace["F"]))

    @staticmethod
    def _is_about(name: str, words: list[str]) -> bool:
        return any(word in name for word in words) and not any(word in name for word in _NOT_FOR_IMAGES)

    def _watch(self, owner: object, getter: Any, names: list[Any]) -> None:
        if names:
            self.watched.append((getter(*names), owner, getter(*names)(owner)))
            self.was_replaced |= not all(_is_a_librarys_own(getter(name)(owner)) for name in names)

    def is_replaced(self) -> bool:
        try:
            for read, owner, expected in self.watched:
                if read(owner) != expected:
                    return True
        except (AttributeError, KeyError):
            return True
        return self.was_replaced


KINDS = {
    kind: _Kind(kind)
    for kind in (*READERS, *TO_TENSOR, *CASTS, *NORMALIZERS, v2.ToPureTensor, *GROUPS)
    if kind not in WARPS
}
V1_KINDS = frozenset(kind for kind in KINDS if not issubclass(kind, v2.Transform))


def obstacle(step: Any) -> str | None:
    """Return why a step must run as it is, or None if it may be fused."""
    kind = KINDS.get(type(step))
    if kind is None:
        return UNKNOWN
    if _state.skipped and not _state.skipped.isdisjoint(kind.ops) and not _state.thread.is_checking:
        return "its op is skipped"
    for target in kind.targets:
        if target.has_given_up:
            return "its op is left to its library"
    if kind.is_replaced():
        return "another library has replaced a function that it calls"
    reason = _steps.obstacle(step)
    if reason is None and type(step) in GROUPS:
        is_fusable = type(step.transforms) in LISTS and len(step.transforms) and not any(map(obstacle, step.transforms))
        return None if is_fusable else "it holds a step that is not fused"
    return reason

"""The steps that are fused: what each kind of them calls, and what is read from one step's settings."""

import contextlib
import functools
import sys
from types import BuiltinFunctionType, FunctionType
from typing import Any, Protocol

import numpy as np
import torch
from PIL import Image, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from visionops._kernels.pixel.enums import EDGE, FILL, REFLECT, SYMMETRIC, Overhang
from visionops.transforms import _draws, _steps
from visionops.transforms._steps import CASTS, GROUPS, NORMALIZERS, READERS, TO_TENSOR, TO_UNIT_TENSOR, WARPS

from .. import _pillow, _torchvision
from .._shared.places import private_module
from .._shared.targets import Target
from .._torchvision.images import V2_GEOMETRY

CLASSES = [kind for kind in (*READERS, *TO_TENSOR, *CASTS, *NORMALIZERS, v2.ToPureTensor, *GROUPS) if kind not in WARPS]

_OVERHANGS = {"constant": FILL, "edge": EDGE, "reflect": REFLECT, "symmetric": SYMMETRIC}
_V1_MODULES = [
    private_module(f"torchvision.transforms.{name}") for name in ("functional", "_functional_pil", "_functional_tensor")
]
_V2_MODULES = [
    private_module(f"torchvision.transforms.v2.functional.{name}")
    for name in ("_geometry", "_misc", "_type_conversion")
]
_KERNELS = getattr(private_module("torchvision.transforms.v2.functional._utils"), "_KERNEL_REGISTRY", {})
_IMAGE_TYPES = (torch.Tensor, Image.Image, tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask)
_METHODS = ("__call__", "forward", "transform", "make_params", "get_params", "check_inputs", "_call_kernel")
_NOT_FOR_IMAGES = ("bounding", "keypoints", "five", "ten_", "_visionops")
_PILLOWS = {"crop": (Image.Image, "crop"), "pad": (ImageOps, "expand"), "flip": (Image.Image, "transpose")}
_PILLOWS["resize"] = (Image.Image, "resize")


@functools.cache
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


def ops_of(kind: type) -> list[str]:
    """List the ops whose work a fused step would do, as `skip` names them."""
    if kind in TO_TENSOR:
        return ["to_tensor"] if kind in TO_UNIT_TENSOR else ["pil_to_tensor", "to_image"]
    return ["to_dtype"] if kind in CASTS else [word for word in _words(kind) if word in ("resize", "pad", "normalize")]


def _is_a_librarys_own(function: object) -> bool:
    """Tell whether a function is torchvision's, torch's or Pillow's. A wrapper copies its name, not its globals."""
    if not isinstance(function, FunctionType):
        return isinstance(function, BuiltinFunctionType)
    return function.__globals__.get("__name__", "").partition(".")[0] in ("torchvision", "torch", "PIL")


def _calls(kind: type, name: str) -> bool:
    """Tell whether a step of this kind may call a function of this name on an image."""
    if not any(word in name for word in _words(kind)):
        return False
    others = [word for word in ("center", "resized") if word not in kind.__name__.lower()]
    return not any(word in name for word in (*_NOT_FOR_IMAGES, *others))


@functools.cache
def functions_of(kind: type) -> list[tuple[dict[Any, Any], Any]]:
    """List the functions that a step may call on an image, each as the dict and the key where it is found."""
    is_v2 = issubclass(kind, v2.Transform)
    found: list[tuple[Any, Any]] = [
        (vars(torch), name) for name in ("rand", "randint") if kind.__name__.startswith("Random")
    ]
    # Of v1's functions, v2 looks up only its conversions as it runs.
    modules = _V2_MODULES * is_v2 + _V1_MODULES * (not is_v2 or kind in TO_TENSOR)
    for namespace in map(vars, modules):
        found += [(namespace, name) for name, value in namespace.items() if callable(value) and _calls(kind, name)]
    if is_v2:
        public = vars(v2.functional)
        for name in [name for name in public if _calls(kind, name) and (public[name] in _KERNELS or kind in TO_TENSOR)]:
            kernels = _KERNELS.get(public[name], {})
            found += [(public, name), *[(kernels, each) for each in _IMAGE_TYPES if each in kernels]]
    return found


def methods_of(kind: type) -> list[tuple[Any, str, Any]]:
    """List the methods that a step may call, each after its owner and its name."""
    places: list[tuple[Any, str]] = [(kind, name) for name in _METHODS if hasattr(kind, name)]
    places += [_PILLOWS[word] for word in _words(kind) if word in _PILLOWS]
    module = sys.modules[kind.__module__]
    places += [(module, "F")] if hasattr(module, "F") else []  # the module through which it calls its functions
    return [(owner, name, getattr(owner, name)) for owner, name in places]


def was_replaced(kind: type) -> bool:
    """Tell whether another library came before us, and replaced something that a step calls."""
    functions = [namespace[key] for namespace, key in functions_of(kind)]
    functions += [method for _, name, method in methods_of(kind) if name != "F"]
    return not all(map(_is_a_librarys_own, functions))


def targets_of(kind: type) -> list[Target]:
    """List the targets that stop a step's fusing if they fail their check. A resize asks the one that it needs."""
    ops = set(ops_of(kind)) - {"resize"}
    return [target for target in (*_torchvision.TARGETS, *_pillow.TARGETS) if target.op in ops]


def is_slow(kind: type) -> bool:
    """Tell whether a step gains from fusing even on a small image."""
    return kind not in (*_steps.FLIPS, v1.CenterCrop, v2.CenterCrop, v2.ToPureTensor) and ops_of(kind) != ["resize"]


class Facts(Protocol):
    """What is read from one step's settings. watching.pxi keeps it until they change."""

    obstacle: str | None  # why the step must run as it is
    is_v2: bool
    is_group: bool
    chance: float | None  # a toss under this applies the step
    tensors: list[tuple[Any, Any]]  # the tensors and arrays among its settings, with their numbers
    key: str  # the same for any two steps that change or fill levels alike
    op: str | None  # what a step that changes levels is counted as
    numbers: Any  # a Normalize's means and deviations
    reader: _steps.Reader | None  # None for such steps. The other fields are for steps that move pixels.
    draws: bool  # whether it is of v2, and has parameters to draw
    log_ratios: list[float] | None  # the bounds of a RandomResizedCrop's draw, if its settings are ordinary
    flip: _steps.Move | None
    interpolation: InterpolationMode | None  # None if torchvision would refuse it
    fills: _steps.Fills
    padding_mode: str
    overhang: Overhang | None  # None if its padding must run as it is


def read(step: Any, facts: Facts) -> None:
    """Fill in the facts of a step."""
    kind, settings = type(step), vars(step)
    facts.obstacle, facts.is_v2, facts.is_group = _steps.obstacle(step), isinstance(step, v2.Transform), kind in GROUPS
    if facts.obstacle is not None:
        return
    facts.chance = _draws.chance_of(step)
    if kind in READERS:
        _read_move(step, facts)
    elif not facts.is_group:
        facts.op = next(iter(ops_of(kind)), None)
        numbers = [_numbers(getattr(step, name), facts) for name in ("mean", "std")] if kind in NORMALIZERS else None
        facts.numbers = numbers
        facts.key = repr((kind, numbers, [settings.get(name) for name in ("inplace", "dtype", "scale")]))


def _read_move(step: Any, facts: Facts) -> None:
    settings = vars(step)
    facts.reader, facts.flip = READERS[type(step)], _steps.FLIPS.get(type(step))
    facts.draws = facts.is_v2 and type(step).make_params is not v2.Transform.make_params
    facts.fills, facts.padding_mode = dict(_steps.fills_of(step)), settings.get("padding_mode", "constant")
    facts.key = repr((facts.fills, facts.padding_mode, facts.is_v2))
    fills = [
        fill if isinstance(fill, (list, tuple)) else [0 if fill is None else fill] for fill in facts.fills.values()
    ]
    if isinstance(facts.padding_mode, str) and all(map(_are_plain, fills)):
        facts.overhang = _OVERHANGS.get(facts.padding_mode)
    if type(step) in (v1.RandomResizedCrop, v2.RandomResizedCrop) and _is_range(step.scale) and _is_range(step.ratio):
        logs = settings["_log_ratio"] if "_log_ratio" in settings else torch.log(torch.tensor(step.ratio))
        facts.log_ratios = logs.tolist()
    if type(settings.get("interpolation")) is InterpolationMode:
        facts.interpolation = step.interpolation
    elif "interpolation" in settings and facts.is_v2:
        with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError):
            facts.interpolation = V2_GEOMETRY._check_interpolation(step.interpolation)


def _are_plain(numbers: Any) -> bool:
    return all(isinstance(number, (float, int, np.floating)) for number in numbers)


def _is_range(bounds: Any) -> bool:
    return (
        type(bounds) in (list, tuple) and len(bounds) == 2 and _are_plain(bounds) and 0 < bounds[0] <= bounds[1] < 1e6
    )


def _numbers(values: Any, facts: Facts) -> object:
    """Return a mean or a deviation as a list. One whose change in place we could miss becomes an obstacle."""
    is_tensor = type(values) is torch.Tensor and values.is_cpu and not values.requires_grad  # as timm gives
    if (is_tensor or type(values) is np.ndarray) and values.ndim == 1:
        facts.tensors.append((values, values.tolist()))
        values = values.tolist()
    elif not facts.is_v2 and _are_plain([values]):
        values = [values]
    if type(values) in (list, tuple) and _are_plain(values) and all(abs(value) < 1e30 for value in values):
        return [float(value) for value in values]
    facts.obstacle = "its mean or std is not a list of plain numbers"
    return None

"""Compares an adapter with the installed original. Libraries change their arithmetic between releases and builds."""

import functools
import math
import platform
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from .. import _state
from .differences import describe, first_difference
from .guard import flushes_denormals
from .places import Place
from .plans import Answer, Decline

IS_ARM = platform.machine().lower() in ("aarch64", "arm64")

Variant = TypeVar("Variant")


class Checkable(Protocol):
    """What the check needs of a Target."""

    place: Place
    checks: Callable[[], Iterable[tuple[Any, ...]]] | None
    variants: Sequence[Any]

    @property
    def plan(self) -> Callable[..., Any]: ...

    @property
    def run(self) -> Callable[[Any, Any], Any]: ...

    @property
    def observe(self) -> Callable[..., object]: ...


@dataclass
class Match:
    variant: Any


@dataclass
class Mismatch:
    details: str  # the check's input, and the first difference


def pattern(*shape: int, dtype: str = "float32") -> np.ndarray:
    """Make scattered values from 0 to 255, without any random generator."""
    steps = np.arange(math.prod(shape), dtype=np.int64)
    return ((steps * steps * 31 + steps * 7919) % 1789 / 7).astype(dtype).reshape(shape)


def tensor_pattern(*shape: int, dtype: str = "float32") -> Tensor:
    return torch.from_numpy(pattern(*shape, dtype=dtype))


def likelier_first(plain: Variant, fused: Variant) -> tuple[Variant, Variant]:
    """Order two variants of a library's plain C, in case a check cannot tell them apart. Compilers for Arm fuse it."""
    return (fused, plain) if IS_ARM else (plain, fused)


def is_mocked(module: ModuleType) -> bool:
    """Tell whether a test's mock stands in the library. A check must neither call it nor believe its answers."""
    mock = sys.modules.get("unittest.mock")
    if mock is None:
        return False
    namespaces = (module, torch, torch.nn.functional, Tensor, Image.Image)
    values = [value for each in namespaces for value in list(vars(each).values())]
    if any(issubclass(kind, mock.NonCallableMock) for kind in set(map(type, values))):
        return True
    return any(type(value) is type(is_mocked) and "assert_called" in value.__dict__ for value in values)  # autospec


def settings() -> object:
    """Return the settings of this process under which an adapter may decline its own checks."""
    onednn: Any = torch.backends.mkldnn
    precisions = onednn.conv.fp32_precision, onednn.matmul.fp32_precision
    return torch.get_default_dtype(), flushes_denormals(), onednn.enabled, precisions, Image.MAX_IMAGE_PIXELS


def compare(target: Checkable) -> Match | Mismatch | Decline:
    """Find the first variant that gives the original's result on every check.

    If the adapter declines a check, nothing is known, and its Decline is returned.
    """
    was_checking, had_autocast = _state.thread.is_checking, torch.is_autocast_enabled("cpu")
    try:
        _state.thread.is_checking = True  # so that what the original calls is original too
        torch.set_autocast_enabled("cpu", False)
        with np.errstate(all="ignore"):
            return _compare_despite_errors(target)
    finally:
        _state.thread.is_checking = was_checking
        torch.set_autocast_enabled("cpu", had_autocast)


def _compare_despite_errors(target: Checkable) -> Match | Mismatch | Decline:
    """Take an error that repeats itself for a change in the library, and hand any other to the caller.

    The others come from signal handlers and from a lack of memory, and say nothing about the library.
    """
    try:
        return _compare(target)
    except (MemoryError, OSError):
        raise
    except Exception as error:
        first = error
    if any(words in str(first) for words in ("allocate", "bad_alloc", "could not create")):  # torch's and oneDNN's
        raise first
    try:
        _compare(target)
    except Exception as second:
        if repr(second) == repr(first):
            return Mismatch(f"the check raises {first!r}")
    raise first


def _compare(target: Checkable) -> Match | Mismatch | Decline:
    cases = [] if target.checks is None else list(target.checks())
    if not cases:
        return Decline("nothing to check it with")
    expected: dict[int, object] = {}
    closest, furthest = Mismatch("there is no variant"), -1
    for variant in target.variants:
        for number, arguments in enumerate(cases):
            declines: list[Decline] = []
            ours = target.observe(functools.partial(_adapt, target, variant, declines), *arguments)
            if declines:
                return declines[0]
            if number not in expected:
                expected[number] = target.observe(target.place.original, *arguments)
            difference = first_difference(ours, expected[number])
            if difference is not None:
                if number > furthest:  # the variant that got furthest is the likeliest to be near the truth
                    closest, furthest = Mismatch(f"for {describe(arguments)}, {difference}"), number
                break
        else:
            return Match(variant)
    return closest


def _adapt(target: Checkable, variant: object, declines: list[Decline], *arguments: object) -> object:
    """Return the adapter's result. If it computes none, add the reason to `declines`."""
    plan = target.plan(*arguments)
    if isinstance(plan, Answer):
        plan = Decline("its check computes nothing")
    outcome = plan if isinstance(plan, Decline) else target.run(plan, variant)
    if isinstance(outcome, Decline):
        declines.append(outcome)
    return outcome

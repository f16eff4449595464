"""Compares an adapter with the installed original. Libraries change their arithmetic between releases and builds."""

import copy
import functools
import math
import platform
import sys
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from . import _state
from ._guard import Fallback

IS_ARM = platform.machine().lower() in ("aarch64", "arm64")

Trial = TypeVar("Trial")


def pattern(*shape: int, dtype: str = "float32") -> np.ndarray:
    """Scattered values from 0 to 255, made without any random generator."""
    steps = np.arange(math.prod(shape), dtype=np.int64)
    return ((steps * steps * 31 + steps * 7919) % 1789 / 7).astype(dtype).reshape(shape)


def tensor_pattern(*shape: int, dtype: str = "float32") -> Tensor:
    return torch.from_numpy(pattern(*shape, dtype=dtype))


def likelier_first(plain: Trial, fused: Trial) -> tuple[Trial, Trial]:
    """Of two variants of a library's plain C, in case a check cannot tell them apart. Compilers for Arm fuse it."""
    return (fused, plain) if IS_ARM else (plain, fused)


def is_mocked(module: ModuleType) -> bool:
    """A check must neither call a test's mocks nor take their answers for the library's."""
    mock = sys.modules.get("unittest.mock")
    if mock is None:
        return False
    namespaces = (module, torch, torch.nn.functional, Tensor, Image.Image)
    values = [value for each in namespaces for value in list(vars(each).values())]
    if any(issubclass(kind, mock.NonCallableMock) for kind in set(map(type, values))):
        return True
    return any(type(value) is type(is_mocked) and "assert_called" in value.__dict__ for value in values)  # autospec


def _summary(result: Any) -> object:
    """Everything about a result that must match, in a form that == compares."""
    if isinstance(result, (tuple, list)):
        return [each if type(each) is int else _summary(each) for each in result]
    if isinstance(result, dict):
        return {name: _summary(each) for name, each in result.items()}
    if isinstance(result, Image.Image):
        pixels = result.tobytes("raw", "RGBX" if result.mode == "RGB" else result.mode)
        return type(result), result.mode, result.size, result.info, pixels
    if isinstance(result, Tensor):
        values = result.detach().numpy()
        strides = [stride for stride, side in zip(values.strides, values.shape) if side > 1 and values.size]
        any_nan = np.where(values == values, values, np.nan) if values.dtype.kind == "f" else values
        return values.dtype, values.shape, strides, any_nan.tobytes()
    return result


def first_match(
    original: Callable[..., Any],
    adapter: Callable[..., Any],
    trials: Sequence[Trial],
    checks: Callable[[], Iterable[tuple[Any, ...]]],
    changes_arguments: bool,
) -> Trial | None:
    """The first trial for which the adapter gives the original's result on every check that it does not decline."""
    expected: dict[int, object] = {}

    def outcome(function: Callable[..., Any], arguments: tuple[Any, ...]) -> object:
        if not changes_arguments:
            return _summary(function(*arguments))
        first = copy.deepcopy(arguments[0])
        return _summary([function(first, *arguments[1:]), first if isinstance(first, Tensor) else vars(first)])

    def agrees(trial: Trial, number: int, arguments: tuple[Any, ...]) -> bool:
        try:
            ours = outcome(functools.partial(adapter, trial), arguments)
        except Fallback:
            return True
        if number not in expected:
            expected[number] = outcome(original, arguments)
        return ours == expected[number]

    _state.thread.is_checking = True  # so that what the original calls is original too
    try:
        with torch.autocast("cpu", enabled=False), torch.no_grad():
            cases = list(enumerate(checks()))
            return next((trial for trial in trials if all(agrees(trial, *case) for case in cases)), None)
    except MemoryError:
        raise
    except Exception:  # an original that refuses what it used to take has changed too
        return None
    finally:
        _state.thread.is_checking = False

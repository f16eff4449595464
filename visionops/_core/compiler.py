"""Keeps torch.compile out of code that works on raw memory, without importing torch."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def is_compiling() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_compiling()


def is_torch_tensor(value: object) -> bool:
    """Tell whether a value is a tensor, as admission.is_tensor does, in code that the compiler can trace."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def outside_compiler(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make torch.compile call a function as it is."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_compiling():
            return torch.compiler.disable(function)(*args, **kwargs)
        return function(*args, **kwargs)

    return call

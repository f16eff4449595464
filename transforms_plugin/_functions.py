"""Patches a Python function by swapping its code.

The function keeps its identity, so registries, earlier imports, built models and pickles all follow.
"""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import torch

from . import _state
from ._guard import Fallback, check_modes


def _trampoline(*args: Any, _visionops_route: Any, **kwargs: Any) -> Any:
    # This code runs with torchvision's globals, so its one outside name arrives as a keyword default.
    return _visionops_route(args, kwargs)


def _copy(function: types.FunctionType) -> types.FunctionType:
    copy = types.FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__)
    functools.update_wrapper(copy, function)
    del copy.__wrapped__  # type: ignore[attr-defined]
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def check_parameters(function: Any, expected: list[str]) -> None:
    found = list(inspect.signature(function).parameters)
    if found != expected:
        raise TypeError(f"{function.__name__} takes ({', '.join(found)})")


class FunctionPatch:
    """Sends calls to an adapter that takes the original function, then the original's own parameters.

    An adapter raises Fallback to decline. With no op, calls are not counted.
    """

    def __init__(self, op: str | None, function: Any, adapter: Callable[..., Any]) -> None:
        if not isinstance(function, types.FunctionType) or function.__closure__ or hasattr(function, "__wrapped__"):
            raise TypeError(f"{getattr(function, '__name__', function)} is not a plain function")
        check_parameters(function, list(inspect.signature(adapter).parameters)[1:])
        self.function = function
        self.original = original = _copy(function)
        signature = inspect.signature(original)

        def route(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            # The compiler comes first, so that Dynamo traces nothing more of ours.
            if torch.compiler.is_compiling() or not _state.enabled:
                return original(*args, **kwargs)
            try:
                check_modes()
                result = adapter(original, *args, **kwargs)
            except Fallback as fallback:
                if op:
                    _state.record(op, fallback.args[0])
            except TypeError:
                if _binds(signature, args, kwargs):
                    raise
            else:
                if op:
                    _state.record(op)
                return result
            return original(*args, **kwargs)

        self.route = route

    def apply(self) -> None:
        function, original = self.function, self.original
        function.__dict__.update(__wrapped__=original, __prepare_scriptable__=lambda: original)
        function.__kwdefaults__ = {"_visionops_route": self.route}
        function.__code__ = _trampoline.__code__.replace(co_name=function.__name__)

    def revert(self) -> None:
        function = self.function
        function.__code__ = self.original.__code__
        function.__kwdefaults__ = self.original.__kwdefaults__
        del function.__dict__["__wrapped__"], function.__dict__["__prepare_scriptable__"]


def _binds(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """False for a call with the wrong arguments, which should get torchvision's own TypeError."""
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    return True

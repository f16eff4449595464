"""Patches a Python function by swapping its code.

The function keeps its identity, so registries, earlier imports, built models and pickles all follow.
"""

import functools
import importlib
import inspect
import types
from collections.abc import Callable
from typing import Any

import torch

from . import _state
from ._targets import Target

# The new code has the old parameters, since Dynamo remembers those by the function's identity. It runs with the
# library's globals, where `route` is put. The compiler is asked first, so that Dynamo traces nothing more of ours.
_TRAMPOLINE = """
def {name}({parameters}):
    if {route}.is_compiling() or {too_small} or (_result := {route}.attempt({parameters})) is NotImplemented:
        return {route}.original({parameters})
    return _result
"""


def _copy(function: types.FunctionType) -> types.FunctionType:
    copy = types.FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__)
    functools.update_wrapper(copy, function)
    del copy.__wrapped__  # type: ignore[attr-defined]
    return copy


def _check_parameters(function: Any, expected: list[str]) -> None:
    found = inspect.signature(function).parameters
    if list(found) != expected or any(each.kind is not each.POSITIONAL_OR_KEYWORD for each in found.values()):
        raise TypeError(f"{function.__name__} takes ({', '.join(found)})")


def patch_function(target: Target) -> Callable[[], None]:
    """Returns what undoes it. Raises, having changed nothing, if a name is missing or has another shape."""
    module_name, path = target.place.split(":")
    target.module = importlib.import_module(module_name)
    function: Any = functools.reduce(getattr, path.split("."), target.module)
    if not isinstance(function, types.FunctionType) or function.__closure__ or hasattr(function, "__wrapped__"):
        raise TypeError(f"{path} is not a plain function")
    parameters = target.parameters.split() if target.parameters else [*inspect.signature(target.adapter).parameters][1:]
    _check_parameters(function, parameters)
    for name, helper_parameters in target.helpers.items():
        _check_parameters(getattr(target.module, name), helper_parameters.split())

    target.original = original = _copy(function)
    route = f"_visionops_{function.__qualname__.replace('.', '_')}"
    too_small = f"({target.too_small}) and {route}.state.spares_slower" if target.too_small else "False"
    source = _TRAMPOLINE.format(
        name=function.__name__, parameters=", ".join(parameters), route=route, too_small=too_small
    )
    made: dict[str, Any] = {}
    exec(compile(source, "<transforms_plugin>", "exec"), made)

    # It stays after undoing, for a call that is under way.
    function.__globals__[route] = types.SimpleNamespace(
        is_compiling=torch.compiler.is_compiling,
        # After a graph break, Dynamo would trace its frames.
        attempt=torch.compiler.disable(target.attempt) if target.sees_tensors else target.attempt,
        original=original,
        state=_state,
    )
    function.__dict__.update(__wrapped__=original, __prepare_scriptable__=lambda: original)
    function.__code__ = made[function.__name__].__code__

    def undo() -> None:
        function.__code__ = original.__code__
        del function.__dict__["__wrapped__"], function.__dict__["__prepare_scriptable__"]

    return undo

"""The two kinds of place that the plugin replaces: a Python function, and a CPU kernel in torch's dispatcher.

Each is named with its parameters, as in "box_iou(boxes1, boxes2, fmt)". One that is missing or differs is left alone.
"""

import functools
import importlib
import inspect
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torchvision

from .guard import Floor, HiddenFromDynamo

# Takes the original's arguments. Returns the result, or NotImplemented if the original must give it.
Attempt = Callable[..., object]

# The new code has the old parameters, since Dynamo remembers those by the function's identity. It runs with the
# library's globals, where `route` is put. The compiler is asked first, so that Dynamo traces nothing more of ours.
_TRAMPOLINE = """
def {name}({parameters}):
    if not {route}.is_compiling(){above_floor}:
        _result = {route}.attempt({parameters})
        if _result is not NotImplemented:
            return _result
    return {route}.original({parameters})
"""


def private_module(name: str) -> Any:
    """Import a module that a later release may lack. An empty one then stands in, and its functions are not patched."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return types.ModuleType(name)


def _parse(signature: str) -> tuple[str, list[str]]:
    """Split "name(a, b)" into the name and the parameters."""
    name, _, parameters = signature.partition("(")
    return name, parameters.removesuffix(")").replace(",", " ").split()


def _find(module: types.ModuleType, signature: str) -> Any:
    """Return the function with this dotted name. Raise if it is missing, or has other parameters."""
    path, expected = _parse(signature)
    function: Any = functools.reduce(getattr, path.split("."), module)
    parameters = inspect.signature(function).parameters.values()
    found = [f"*{each.name}" if each.kind is each.VAR_POSITIONAL else each.name for each in parameters]
    if found != expected or any(
        each.kind not in (each.POSITIONAL_OR_KEYWORD, each.VAR_POSITIONAL) for each in parameters
    ):
        raise TypeError(f"{function.__name__} takes ({', '.join(found)})")
    return function


def _copy(function: types.FunctionType) -> types.FunctionType:
    copy = types.FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__)
    functools.update_wrapper(copy, function)
    del copy.__wrapped__  # type: ignore[attr-defined]
    return copy


class Place:
    """Something of a library's that the plugin can replace, and put back."""

    module: types.ModuleType  # where it is defined
    original: Callable[..., Any]  # the library's own code, once this has been patched

    def __init__(self) -> None:
        self._undo: Callable[[], None] | None = None

    @property
    def is_patched(self) -> bool:
        return self._undo is not None

    @property
    def is_absent(self) -> bool:
        """Tell whether this belongs to an optional library that the program has not imported."""
        return False

    def patch(self, attempt: Attempt) -> None:
        """Send calls to `attempt` first. Raises, having changed nothing, if the place is not as we know it."""
        self._undo = self._replace(attempt)

    def unpatch(self) -> None:
        if self._undo is not None:
            self._undo()
            self._undo = None

    def _replace(self, attempt: Attempt) -> Callable[[], None]:
        """Patch the place, and return what undoes that."""
        raise NotImplementedError


class Function(Place):
    """A Python function, whose code is swapped. It keeps its identity, so registries, imports and pickles follow.

    `helpers` are the private functions beside it that the adapter calls. If it `sees_tensors`, torch.compile is kept
    out of the adapter. What its `floor` excludes goes to the original at once, uncounted.
    """

    def __init__(
        self,
        module: types.ModuleType,
        signature: str,
        *,
        helpers: Sequence[str] = (),
        sees_tensors: bool = True,
        floor: Floor | None = None,
    ) -> None:
        super().__init__()
        self.module, self.signature, self.helpers, self.sees_tensors = module, signature, helpers, sees_tensors
        self.floor = floor
        self.path, self.parameters = _parse(signature)

    def _replace(self, attempt: Attempt) -> Callable[[], None]:
        function = _find(self.module, self.signature)
        if not isinstance(function, types.FunctionType) or function.__closure__ or hasattr(function, "__wrapped__"):
            raise TypeError(f"{self.path} is not a plain function")
        for helper in self.helpers:
            _find(self.module, helper)

        self.original = original = _copy(function)
        route = f"_visionops_{function.__qualname__.replace('.', '_')}"
        parameters = ", ".join(self.parameters)
        above_floor = "" if self.floor is None else f" and not {route}.floor.excludes({parameters})"
        source = _TRAMPOLINE.format(name=function.__name__, parameters=parameters, route=route, above_floor=above_floor)
        made: dict[str, Any] = {}
        exec(compile(source, "<transforms_plugin>", "exec"), made)

        # The route stays after undoing, for a call that is under way.
        function.__globals__[route] = types.SimpleNamespace(
            is_compiling=torch.compiler.is_compiling,
            attempt=HiddenFromDynamo(attempt) if self.sees_tensors else attempt,
            original=original,
            floor=self.floor,
        )
        function.__dict__.update(__wrapped__=original, __prepare_scriptable__=lambda: original)
        function.__code__ = made[function.__name__].__code__

        def undo() -> None:
            function.__code__ = original.__code__
            del function.__dict__["__wrapped__"], function.__dict__["__prepare_scriptable__"]

        return undo


class Kernel(Place):
    """The CPU kernel of an op in torch's dispatcher. Scripted, compiled and exported code follows, with no guard."""

    module = torchvision.ops

    def __init__(self, signature: str, *, namespace: str = "torchvision") -> None:
        super().__init__()
        self.signature, self.namespace = signature, namespace

    def _replace(self, attempt: Attempt) -> Callable[[], None]:
        name, expected = _parse(self.signature)
        op = getattr(getattr(torch.ops, self.namespace), name)
        found = [argument.name for argument in op.default._schema.arguments]
        if found != expected:
            raise TypeError(f"{self.namespace}::{name} takes ({', '.join(found)})")
        stock = torch.library.get_kernel(f"{self.namespace}::{name}", "CPU")
        self.original = functools.partial(stock.call_boxed, torch.DispatchKeySet(torch.DispatchKey.CPU))

        def kernel(keys: torch.DispatchKeySet, *arguments: object) -> object:
            result = attempt(*arguments)
            return stock.call_boxed(keys, *arguments) if result is NotImplemented else result

        library = torch.library.Library(self.namespace, "IMPL")
        undo = library._destroy
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            library.impl(name, HiddenFromDynamo(kernel), "CPU", with_keyset=True)
        return undo

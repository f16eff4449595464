"""A place that is a compiled function of OpenCV's. It has no code to swap, so the module's attribute is rebound."""

import copyreg
import functools
import pkgutil
import sys
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

import torch

from _transforms_plugin_startup import hook

from .._shared.places import Attempt, Place

_displaced: dict[str, BuiltinFunctionType] = {}  # by name, the originals whose attributes we have rebound


class Builtin(Place):
    """A function of `cv2`, which is patched now or when the program imports that.

    `is_too_small` is asked about the first argument before anything else, so that a small call costs little more.
    """

    def __init__(self, name: str, parameters: tuple[str, ...], is_too_small: Callable[[Any], bool]) -> None:
        super().__init__()
        self.name, self.parameters, self.is_too_small = name, parameters, is_too_small

    @property
    def is_absent(self) -> bool:
        return not hasattr(self, "original")

    def _replace(self, attempt: Attempt) -> Callable[[], None]:
        rebind = functools.partial(self._rebind, attempt)
        hook.watch("cv2", rebind)
        rebind()

        def undo() -> None:
            hook.unwatch("cv2", rebind)
            if isinstance(self._current(), _StandIn):  # or else another library has put its own function there
                setattr(self.module, self.name, self.original)
            _displaced.pop(self.name, None)
            if not _displaced and copyreg.dispatch_table.get(BuiltinFunctionType) is _reduce_builtin:
                del copyreg.dispatch_table[BuiltinFunctionType]

        return undo

    def _current(self) -> object:
        return getattr(sys.modules.get("cv2"), self.name, None)

    def _rebind(self, attempt: Attempt) -> None:
        """Stand in for OpenCV's own function. Another library's may read files in its own way, so it stays."""
        original = self._current()
        if not isinstance(original, BuiltinFunctionType):
            return
        self.module, self.original = sys.modules["cv2"], original
        _displaced[self.name] = original
        copyreg.dispatch_table.setdefault(BuiltinFunctionType, _reduce_builtin)
        setattr(self.module, self.name, _StandIn(self, attempt))


class _StandIn:
    """Is called as the original is. It is no Python function, since that would pickle only while it is in place."""

    def __init__(self, place: Builtin, attempt: Attempt) -> None:
        functools.update_wrapper(self, place.original)
        self.__module__ = "cv2"
        self._original, self._attempt = place.original, attempt
        self._parameters, self._is_too_small = place.parameters, place.is_too_small

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        in_order = self._in_order(arguments, keywords) if keywords else arguments
        is_plain = 0 < len(in_order) <= len(self._parameters) and not torch.compiler.is_compiling()
        if is_plain and not self._is_too_small(in_order[0]):
            result = self._attempt(*in_order)
            if result is not NotImplemented:
                return result
        return self._original(*arguments, **keywords)

    def _in_order(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """Pass every argument by position. Return none if the keywords are not the next parameters."""
        names = self._parameters[len(arguments) : len(arguments) + len(keywords)]
        return (*arguments, *[keywords[name] for name in names]) if set(names) == set(keywords) else ()

    def __reduce__(self) -> tuple[Any, ...]:
        return _by_name(self._original)

    def __repr__(self) -> str:
        return f"<cv2.{self._original.__name__}, patched by transforms_plugin>"


def _by_name(function: Callable[..., Any]) -> tuple[Any, ...]:
    """Pickle a function so that it loads as whatever `cv2` has under its name, with or without the plugin."""
    return pkgutil.resolve_name, (f"cv2:{function.__name__}",)


def _reduce_builtin(function: BuiltinFunctionType) -> str | tuple[Any, ...]:
    """Pickle a compiled function as usual, unless we have displaced it.

    The program may hold one from before patching. pickle would refuse it, as "not the same object" as the module's.
    """
    return _by_name(function) if _displaced.get(function.__name__) is function else function.__reduce__()

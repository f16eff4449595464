"""A function or kernel that the plugin replaces, and what is known about it in this process."""

import copy
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from . import _self_check, _state
from ._counters import record
from ._guard import Fallback

MISMATCH = "its results differ from ours"

_UNCHECKED: Any = object()
_warned: set[str] = set()


@dataclass(eq=False)
class Target:
    """The adapter takes this object and then the original's own parameters. It raises Fallback to decline.

    Just before it computes, it calls `variant`. The first time, that runs each of `checks`, a tuple of arguments,
    through both the adapter and the original.
    """

    op: str  # its name in stats(), skip and `visionops info`
    place: str  # "module:attribute.path" of a Python function, or "library::name" of a kernel
    adapter: Callable[..., Any]
    checks: Callable[[], Iterable[tuple[Any, ...]]] | None = None  # None if it never computes with exact=True
    variants: Sequence[Any] = (None,)  # of the arithmetic, in the order in which they are tried
    helpers: Mapping[str, str] = field(default_factory=dict)  # private functions beside it, with their parameters
    parameters: str | None = None  # the original's, if the adapter has other names for them
    is_counted: bool = True
    library: str = "torchvision"
    sees_tensors: bool = True  # so that torch.compile must be kept out of the adapter
    has_own_arithmetic: bool = True  # for exact=False
    changes_arguments: bool = False  # so that a check must compare them too
    # A condition on the parameters, for calls too small to repay any of our Python. They go to the original uncounted.
    too_small: str | None = None
    needs_vectors: bool = False  # since the portable kernels would be slower than the library
    is_possible: Callable[[], bool] | None = None  # asked before patching; it gives its own warning
    # A function that serves several ops has their names, and a way to tell from its arguments. None is no op of ours.
    other_ops: Sequence[str] = ()
    name_call: Callable[..., str | None] | None = None

    # Patching sets these.
    original: Callable[..., Any] = field(init=False, repr=False)
    module: ModuleType = field(init=False, repr=False)
    undo: Callable[[], None] | None = field(default=None, init=False, repr=False)
    problem: str | None = field(default=None, init=False)
    _variant: Any = field(default=_UNCHECKED, init=False, repr=False)

    @property
    def ops(self) -> tuple[str, ...]:
        return self.op, *self.other_ops

    def attempt(self, *arguments: object) -> object:
        """The call's result, or NotImplemented if the original must give it."""
        if not _state.enabled or _state.thread.is_checking:
            return NotImplemented
        op = self.op if self.name_call is None else self.name_call(*arguments)
        if op is None or op in _state.skipped:
            return NotImplemented
        try:
            result = self.adapter(self, *arguments)
        except Fallback as fallback:
            reason, instead = fallback.reason, fallback.instead
        else:
            if self.is_counted:
                record(op)
            return result
        if self.is_counted:
            record(op, reason)
        return NotImplemented if instead is None else instead()

    def variant(self) -> Any:
        """The one of `variants` that gives the original's bits, or None if exact=False asks for our own arithmetic."""
        if self.has_own_arithmetic and not _state.exact:
            return None
        if self._variant is _UNCHECKED:
            if self.problem is None:
                self._check()
            if self.problem is not None:
                raise Fallback(self.problem)
        return self._variant

    def _check(self) -> None:
        if _self_check.is_mocked(self.module):
            raise Fallback("mocked")  # no verdict: the next call asks again
        trials = [copy.copy(self) for _ in self.variants]
        for trial, variant in zip(trials, self.variants):
            trial._variant = variant
        match = _self_check.first_match(
            self.original, self.adapter, trials, self.checks or tuple, self.changes_arguments
        )
        if match is None:
            self.give_up(MISMATCH)
        else:
            self._variant = match._variant

    def give_up(self, problem: str) -> None:
        self.problem = problem
        if self.op not in _warned:
            _warned.add(self.op)
            warnings.warn(f"transforms_plugin leaves {self.op} to {self.library}: {problem}", RuntimeWarning, 2)

    def forget(self) -> None:
        self.problem, self._variant = None, _UNCHECKED

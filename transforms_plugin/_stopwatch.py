"""Finds the transforms that a dataset calls, and times each of them."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType, FunctionType
from typing import Any

import torch

from . import _counters

_LIBRARIES = ("torchvision.transforms", "timm.data", "albumentations")


@dataclass
class Timing:
    name: str
    seconds: float = 0
    paths: set[_counters.Key] = field(default_factory=set)


def _children(transform: object) -> Any:
    """Our own Compose is timed whole, since it does not call the steps that it fuses."""
    steps = None if type(transform).__module__ == "visionops.transforms" else getattr(transform, "transforms", None)
    return steps if isinstance(steps, (list, tuple, torch.nn.ModuleList)) else None


class Stopwatch:
    def __init__(self) -> None:
        self.overhead = 0.0  # of its own bookkeeping
        self.timings: dict[int, Timing] = {}  # by the transform's id
        self._leaves: list[Any] = []
        self._lists: dict[int, list[Any]] = {}
        self._is_busy = False

    def _add(self, transform: object) -> None:
        if (steps := _children(transform)) is not None:
            if isinstance(steps, list):
                self._lists[id(steps)] = steps
            for step in steps:
                self._add(step)
        elif id(transform) not in self.timings:
            self._leaves.append(transform)
            name = transform.__name__ if isinstance(transform, FunctionType) else type(transform).__name__
            self.timings[id(transform)] = Timing(name)

    @contextlib.contextmanager
    def finding(self) -> Iterator[None]:
        """Notes each outermost transform that is called, wherever the dataset keeps it."""
        outermost: list[FrameType] = []

        def watch(frame: FrameType, event: str, _: object) -> None:
            if outermost:
                if event == "return" and frame is outermost[0]:
                    outermost.clear()
            elif event == "call" and frame.f_code.co_name in ("__call__", "forward"):
                owner = frame.f_locals.get("self")
                if _children(owner) is not None or any(
                    kind.__module__.startswith(_LIBRARIES) for kind in type(owner).__mro__
                ):
                    outermost.append(frame)
                    self._add(owner)

        before = sys.getprofile()
        sys.setprofile(watch)
        try:
            yield
        finally:
            sys.setprofile(before)

    def _timed(self, function: Callable[..., Any], key: int | None = None) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            entered, timing = time.perf_counter(), self.timings.get(id(args[0]) if key is None else key)
            if timing is None or self._is_busy:
                return function(*args, **kwargs)
            counts, self._is_busy = _counters.own.copy(), True
            start = time.perf_counter()
            try:
                return function(*args, **kwargs)
            finally:
                seconds, self._is_busy = time.perf_counter() - start, False
                timing.seconds += seconds
                timing.paths.update(path for path, count in _counters.own.items() if count != counts.get(path))
                self.overhead += time.perf_counter() - entered - seconds

        return call

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Starts from 0. Objects are timed through their classes, and plain functions through their lists."""
        self.overhead, self.timings = 0, {key: Timing(timing.name) for key, timing in self.timings.items()}
        with contextlib.ExitStack() as undo:
            for kind in {type(leaf) for leaf in self._leaves if callable(leaf)}:
                had, call = vars(kind).get("__call__"), kind.__call__
                with contextlib.suppress(TypeError):  # a built-in type
                    kind.__call__ = self._timed(call)  # type: ignore[method-assign]
                    undo.callback(setattr, kind, "__call__", had) if had else undo.callback(delattr, kind, "__call__")
            for steps in self._lists.values():
                for place, step in enumerate(steps):
                    if isinstance(step, FunctionType):
                        steps[place] = self._timed(step, id(step))
                        undo.callback(steps.__setitem__, place, step)
            yield

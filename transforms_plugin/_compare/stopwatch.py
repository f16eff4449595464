"""Finds the transforms that a dataset calls, and times each kind of them, and decoding."""

import contextlib
import functools
import inspect
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch
from PIL import ImageFile

from .._shared import counters

DECODING, HAND_OVER = "decoding", "collating and handing over"

_LIBRARIES = ("torchvision.transforms", "timm.data", "albumentations")
_TORCHVISION_DECODERS = ("decode_image", "decode_jpeg", "decode_png", "decode_webp", "decode_gif")

# A call inside another is timed apart only if its row is deeper. So a file that a transform makes Pillow decode is not
# billed to that transform, while a transform inside a transform is.
_NO_DEPTH, _TRANSFORM_DEPTH = 0, 2
_DEPTHS = {None: _NO_DEPTH, HAND_OVER: 1, DECODING: 3}

# CPU time, which other programs on the machine do not change. Windows counts it only in ticks of 16 ms.
clock = time.perf_counter if sys.platform == "win32" else time.thread_time


@dataclass
class Timing:
    seconds: float = 0
    paths: set[counters.Key] = field(default_factory=set)


@dataclass
class Lap:
    """The time of one sample or batch: in all, and for each row of the report."""

    seconds: float
    rows: dict[str, Timing]


def _children(transform: object) -> Any:
    """Get the steps of a Compose or the like, or None. Our own is timed whole, since it fuses its steps."""
    steps = None if type(transform).__module__ == "visionops.transforms" else getattr(transform, "transforms", None)
    return steps if isinstance(steps, (list, tuple, torch.nn.ModuleList)) else None


def _is_function(step: object) -> bool:
    return inspect.isroutine(step) or isinstance(step, functools.partial)


def _name(step: Any) -> str:
    return getattr(step, "__name__", "partial") if _is_function(step) else type(step).__name__


def _is_transform(owner: object) -> bool:
    return _children(owner) is not None or any(kind.__module__.startswith(_LIBRARIES) for kind in type(owner).__mro__)


def _is_inside(frame: FrameType | None, outer: FrameType | None) -> bool:
    while frame is not None and frame is not outer:
        frame = frame.f_back
    return frame is not None


def _decoders() -> Iterator[tuple[Any, str]]:
    """List the functions that decode files, each as its owner and its name there."""
    yield ImageFile.ImageFile, "__init__"  # which reads the header
    formats = [ImageFile.ImageFile]
    while formats:
        kind = formats.pop()
        formats += kind.__subclasses__()
        if "load" in vars(kind):
            yield kind, "load"
    others: list[tuple[Any, str]] = [(torch.ops.image, name) for name in _TORCHVISION_DECODERS]
    others += [(sys.modules.get("cv2"), "imread"), (sys.modules.get("cv2"), "imdecode")]
    others += [(sys.modules["visionops"], "decode_image")]
    yield from [(owner, name) for owner, name in others if hasattr(owner, name)]


def _replace(owner: Any, name: str, wrap: Callable[[Any], Any], undo: contextlib.ExitStack) -> None:
    """Wrap an attribute until `undo` closes."""
    function, own = getattr(owner, name), vars(owner).get(name)
    with contextlib.suppress(TypeError):  # a built-in type
        setattr(owner, name, wrap(function))
        if own is None:
            undo.callback(delattr, owner, name)
        else:
            undo.callback(setattr, owner, name, own)


class Stopwatch:
    """It keeps classes and names, never transforms, since a dataset may build new ones for each sample."""

    def __init__(self) -> None:
        self._names = [DECODING]
        self._kinds: set[type] = set()
        self._holders_of_functions: set[type] = set()
        self._thread: int | None = None  # the one that is timed
        self._current: str | None = None  # the row that is being billed
        self._rows: dict[str, Timing] = {}
        self._overhead = self._began = 0.0

    def _add(self, transform: object) -> None:
        steps = _children(transform)
        if steps is not None:
            for step in steps:
                if _is_function(step):
                    self._holders_of_functions.add(type(transform))
                self._add(step)
        elif callable(transform):
            if not _is_function(transform):
                self._kinds.add(type(transform))
            if _name(transform) not in self._names:
                self._names.append(_name(transform))

    @contextlib.contextmanager
    def finding(self) -> Iterator[None]:
        """Note each outermost transform that is called, wherever the dataset keeps it."""
        outermost: FrameType | None = None

        def watch(frame: FrameType, event: str, _: object) -> None:
            nonlocal outermost
            if event == "call" and frame.f_code.co_name in ("__call__", "forward") and not _is_inside(frame, outermost):
                owner = frame.f_locals.get("self")
                if _is_transform(owner):
                    outermost = frame
                    self._add(owner)

        # A profiler's hook cannot be put back from Python. A debugger's or coverage's can.
        set_hook, before = (sys.setprofile, None) if sys.getprofile() is None else (sys.settrace, sys.gettrace())
        set_hook(watch)
        try:
            yield
        finally:
            set_hook(before)  # type: ignore[arg-type]
            outermost = None

    def bill(self, row: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function, and add its time and the paths that it took to a row."""
        outer = self._current
        is_deeper = _DEPTHS.get(row, _TRANSFORM_DEPTH) > _DEPTHS.get(outer, _TRANSFORM_DEPTH)
        if not is_deeper or threading.get_ident() != self._thread:
            return function(*args, **kwargs)
        entered, counts = clock(), counters.own.copy()
        timing = self._rows.setdefault(row, Timing())
        self._current = row
        began = clock()
        try:
            return function(*args, **kwargs)
        finally:
            seconds = clock() - began
            self._current = outer
            timing.seconds += seconds
            for (op, reason), count in counters.own.copy().items():
                if count != counts.get((op, reason)) and _belongs(op, row):
                    timing.paths.add((op, reason))
            with_overhead = clock() - entered
            self._overhead += with_overhead - seconds
            if outer is not None:
                self._rows[outer].seconds -= with_overhead

    def _timed_decoder(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def decode(*args: Any, **kwargs: Any) -> Any:
            return self.bill(DECODING, function, *args, **kwargs)

        return decode

    def _timed_transform(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(transform: object, /, *args: Any, **kwargs: Any) -> Any:
            if type(transform) not in self._kinds:  # a subclass that holds other transforms
                return method(transform, *args, **kwargs)
            return self.bill(_name(transform), method, transform, *args, **kwargs)

        return call

    def _timing_functions(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a Compose's call, so that the plain functions in its list are timed while it runs."""

        def call(holder: object, /, *args: Any, **kwargs: Any) -> Any:
            steps = _children(holder)
            if not isinstance(steps, list) or threading.get_ident() != self._thread:
                return method(holder, *args, **kwargs)
            functions = {place: step for place, step in enumerate(steps) if _is_function(step)}
            for place, function in functions.items():
                steps[place] = functools.partial(self.bill, _name(function), function)
            try:
                return method(holder, *args, **kwargs)
            finally:
                for place, function in functions.items():
                    steps[place] = function

        return call

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Time the decoders and the transforms that were found, on this thread."""
        with contextlib.ExitStack() as undo:
            for owner, name in _decoders():
                _replace(owner, name, self._timed_decoder, undo)
            for kind in self._kinds:
                _replace(kind, "__call__", self._timed_transform, undo)
            for kind in self._holders_of_functions:
                _replace(kind, "__call__", self._timing_functions, undo)
            self._thread = threading.get_ident()
            undo.callback(setattr, self, "_thread", None)
            yield

    def start_lap(self) -> None:
        self._rows = {name: Timing() for name in self._names}
        self._overhead, self._began = 0.0, clock()

    def end_lap(self) -> Lap:
        return Lap(clock() - self._began - self._overhead, self._rows)


def _belongs(op: str, row: str) -> bool:
    """Tell whether an op that ran during a row's call is that row's own."""
    if op.startswith("decode_"):
        return row == DECODING
    if op == "hand_over":  # which may run on another thread
        return row == HAND_OVER
    return row not in (DECODING, HAND_OVER)

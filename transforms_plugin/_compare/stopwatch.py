"""Times a thread's samples, and can watch where that time goes, by looking at its stack again and again.

No function of the user's or of a library's is wrapped, so any library's steps are seen, and a Compose still fuses.
"""

import contextlib
import functools
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from .._fusing import observing
from .._shared import counters
from . import stacks

# CPU time, which other programs on the machine do not change. Windows counts it only in ticks of 16 ms.
clock = time.perf_counter if sys.platform == "win32" else time.thread_time

FAST = "fast path"
_PAUSE, _SWITCH_INTERVAL = 2e-4, 1e-5  # seconds between looks, and that a look may wait for the GIL

Names = tuple[str, ...]  # of a row: one, or those of the steps of a fused run


class Lap:
    """One sample or batch."""

    def __init__(self) -> None:
        self.looks: list[tuple[Names, str, float]] = []  # a row, a function, and the seconds since the last look
        self.paths: defaultdict[Names, set[str]] = defaultdict(set)
        self.waits_for_workers = False
        self.hand_over_seconds = 0.0  # spent by other threads and by the trainer, besides `seconds`
        self.wall_seconds, self.seconds = time.perf_counter(), clock()  # when it began, until it ends


class Stopwatch:
    def __init__(self) -> None:
        self._thread = threading.get_ident()  # the one that is timed
        self._lap: Lap | None = None
        self._fused: tuple[Any, ...] = ()  # the steps that are running as one

    def start_lap(self) -> None:
        self._lap = Lap()

    def end_lap(self) -> Lap:
        lap, self._lap = self._lap, None
        assert lap is not None
        lap.seconds, lap.wall_seconds = clock() - lap.seconds, time.perf_counter() - lap.wall_seconds
        return lap

    def _look(self, stopped: threading.Event) -> None:
        """Weigh each look by the time since the last. On Linux that is CPU time, so waiting counts for nothing."""
        timed_clock: Callable[[], float] = time.perf_counter
        if sys.platform == "linux":
            timed_clock = functools.partial(time.clock_gettime, time.pthread_getcpuclockid(self._thread))
        now = timed_clock()
        while not stopped.wait(_PAUSE):
            lap, fused, frames = self._lap, self._fused, stacks.frames_from(sys._current_frames().get(self._thread))
            before, now = now, timed_clock()
            running = [frame.f_code.co_qualname for frame in frames]
            if lap is not None and frames and "Stopwatch._note" not in running:
                lap.looks.append((stacks.row_of(frames, fused), stacks.function_of(frames), now - before))
                lap.waits_for_workers |= "_MultiProcessingDataLoaderIter._next_data" in running
            del frames  # which would keep their tensors alive

    def _note(self, path: str, step: object = None) -> None:
        """Note a path that a step takes, or else that whatever is running takes."""
        if self._lap is not None and threading.get_ident() == self._thread:
            frames = stacks.frames_from(sys._getframe())
            self._lap.paths[stacks.row_of(frames, self._fused) if step is None else (stacks.name_of(step),)].add(path)

    def _note_call(self, op: str, reason: str | None) -> None:
        self._note(FAST if reason is None else f"falls back ({op}: {reason})")

    def _run_stage(self, steps: tuple[Any, ...], reason: str | None, call: Callable[[], Any]) -> Any:
        """Run a stage of a Compose: a fused run, or a step that is left out for a reason."""
        if reason is not None or threading.get_ident() != self._thread:
            self._note(f"not fused ({reason})", steps[0])
            return call()
        self._fused = steps
        try:
            self._note(FAST)
            return call()
        finally:
            self._fused = ()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Fill in the looks and the paths of laps. That slows them down."""
        stopped, interval = threading.Event(), sys.getswitchinterval()
        looker = threading.Thread(target=self._look, args=(stopped,), name="visionops-compare", daemon=True)
        looker.start()
        sys.setswitchinterval(_SWITCH_INTERVAL)
        counters.listeners.append(self._note_call)
        try:
            with observing(self._run_stage):
                yield
        finally:
            counters.listeners.remove(self._note_call)
            sys.setswitchinterval(interval)
            stopped.set()
            looker.join()

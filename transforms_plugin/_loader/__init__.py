"""What is patched in a DataLoader's workers: the hand-over of batches, and the allocator.

The user's own process gets only a hook, in a function that each worker calls as it starts.
"""

import multiprocessing
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

from torch.utils.data._utils import fetch, signal_handling, worker

from .. import _state
from .._shared.counters import record
from . import allocator, hand_over

OPS = (hand_over.OP, allocator.OP)
IDLE_SECONDS = 8.0  # after which a worker gives back what it has not used. An idle one looks every 5 s.

_LOOP = "_worker_loop"  # the function that a worker runs, in torch and in torchdata's copy of its DataLoader
_HOOKED = "_set_worker_signal_handlers"  # it comes before `worker_init_fn`, so the user's own settings win
_original: Callable[[], None] | None = getattr(signal_handling, _HOOKED, None)
try:
    _FETCHERS: tuple[Any, ...] = (fetch._MapDatasetFetcher, fetch._IterableDatasetFetcher)
    _WATCHDOG: Any = worker.ManagerWatchdog
except AttributeError:
    _original = None


class _Worker:
    """What has been done to this process, once it is a worker."""

    def __init__(self) -> None:
        self.is_started = self.keeps_memory = self._is_checked = False
        self._hand_over = hand_over.HandOver()
        self._problem: str | None = None  # why there are no leases here
        self._tidied_at, self._cpu_seconds = time.monotonic(), 0.0

    def start(self) -> None:
        if allocator.OP not in _state.skipped and not self.keeps_memory:
            reason = allocator.keep_freed_memory()
            self.keeps_memory = reason is None
            record(allocator.OP, reason)
        if not self.is_started:
            self.is_started = True
            for fetcher in _FETCHERS:
                fetcher.fetch = _handing_over(fetcher.fetch)
            _WATCHDOG.is_alive = _tidying(_WATCHDOG.is_alive)

    def fetch(self, fetcher: Any, original: Callable[[Any, Any], Any], index: Any) -> Any:
        """Fetch a batch for the worker's loop. The hand-over is checked at the first, after `worker_init_fn`."""
        if not self._is_checked:
            self._is_checked, self._problem = True, hand_over.problem()
        reason = self._problem or hand_over.sharing_problem()
        if reason is None:
            return self._hand_over.fetch(fetcher, original, index)
        record(hand_over.OP, reason)
        return original(fetcher, index)

    def tidy(self) -> None:
        """Give back unused memory, so that a validation loader's workers hold none during training."""
        if time.monotonic() - self._tidied_at < IDLE_SECONDS / 2:
            return
        self._hand_over.pool.forget_unused(IDLE_SECONDS)
        if self.keeps_memory and time.process_time() - self._cpu_seconds < 0.01:
            allocator.give_back()
        self._tidied_at, self._cpu_seconds = time.monotonic(), time.process_time()


_worker = _Worker()


def _handing_over(original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Wrap a fetcher's method. Only the worker's loop gets a parcel, and not a DataLoader inside the dataset."""

    def fetch(fetcher: Any, index: Any) -> Any:
        is_on = _state.enabled and hand_over.OP not in _state.skipped and _worker.is_started
        if is_on and sys._getframe(1).f_code.co_name == _LOOP and _is_main_thread():
            return _worker.fetch(fetcher, original, index)
        return original(fetcher, index)

    return fetch


def _tidying(original: Callable[[Any], bool]) -> Callable[[Any], bool]:
    """Wrap what a worker asks after each batch, and every few seconds while it waits."""

    def is_alive(watchdog: Any) -> bool:
        if _is_main_thread():
            _worker.tidy()
        return original(watchdog)

    return is_alive


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _is_worker_process() -> bool:
    """Tell whether this process is there to be a worker. Some loaders run workers as threads of the trainer."""
    is_in_loop = any(frame.f_code.co_name == _LOOP for frame, _ in traceback.walk_stack(sys._getframe()))
    return is_in_loop and _is_main_thread() and multiprocessing.parent_process() is not None


def _start_worker() -> None:
    assert _original is not None
    _original()
    if _state.enabled and _is_worker_process():
        _worker.start()


def apply() -> None:
    """Patch the workers that start from now on, and this process if it is one."""
    if _original is not None:
        setattr(signal_handling, _HOOKED, _start_worker)
        if _is_worker_process():
            _worker.start()


def revert() -> None:
    """Leave new workers alone. In a worker, `_state` turns the hand-over off, and glibc's settings cannot be undone."""
    if _original is not None:
        setattr(signal_handling, _HOOKED, _original)


def verdicts() -> dict[str, str | None]:
    """Check both patches. For each: None if a worker would use it, or else why it would not."""
    found: dict[str, str | None] = {}
    for op, problem in [(hand_over.OP, hand_over.problem), (allocator.OP, allocator.problem)]:
        if op in _state.skipped:
            reason: str | None = "skipped"
        elif _original is None:
            reason = "its internals are not the ones we know"
        else:
            reason = problem()
        found[op] = None if reason is None else f"left to torch: {reason}"
    return found


def _start_as_forked_child() -> None:
    """Drop a worker's buffers in a child of that worker, or both would lend them."""
    global _worker
    _worker = _Worker()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_as_forked_child)

"""What is patched in a DataLoader's workers: the hand-over of batches, and the allocator.

The user's own process gets only a hook, in a function that each worker calls as it starts.
"""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable

from torch.utils.data import get_worker_info
from torch.utils.data._utils import signal_handling

from .. import _state
from .._shared.counters import record
from . import allocator, hand_over

OPS = (hand_over.OP, allocator.OP)
IDLE_SECONDS = 10.0  # after which a worker gives back what it has not used

_HOOKED = "_set_worker_signal_handlers"  # it comes before `worker_init_fn`, so the user's own settings win
_original: Callable[[], None] | None = getattr(signal_handling, _HOOKED, None)


class _Worker:
    """What has been done to this process, once it is a worker."""

    def __init__(self) -> None:
        self.hand_over: hand_over.HandOver | None = None
        self.keeps_memory = False
        self._is_tidied = False

    def start(self) -> None:
        """Patch whatever is not skipped."""
        if hand_over.OP in _state.skipped:
            self.stop()
        elif self.hand_over is None:
            reason = hand_over.problem()
            if reason is None:
                self.hand_over = hand_over.HandOver()
                self.hand_over.install()
            else:
                record(hand_over.OP, reason)
        if allocator.OP not in _state.skipped and not self.keeps_memory:
            reason = allocator.keep_freed_memory()
            self.keeps_memory = reason is None
            record(allocator.OP, reason)
        if not self._is_tidied and (self.hand_over is not None or self.keeps_memory):
            self._is_tidied = True
            threading.Thread(target=self._tidy, name="visionops-tidy", daemon=True).start()

    def stop(self) -> None:
        """Go back to torch's hand-over. glibc's settings cannot be undone."""
        if self.hand_over is not None:
            self.hand_over.remove()
            self.hand_over = None

    def _tidy(self) -> None:
        """Give back unused memory for ever, so that a validation loader's workers hold none during training."""
        while True:
            before = time.process_time()
            time.sleep(IDLE_SECONDS / 2)
            current = self.hand_over  # the main thread may stop it
            if current is not None:
                current.pool.forget_unused(IDLE_SECONDS)
            was_idle = time.process_time() - before < IDLE_SECONDS / 1000
            if was_idle and self.keeps_memory:
                allocator.give_back()


_worker = _Worker()


def _start_worker() -> None:
    assert _original is not None
    _original()
    if _state.enabled:
        _worker.start()


def _is_worker_process() -> bool:
    is_child = multiprocessing.parent_process() is not None
    return is_child and get_worker_info() is not None and threading.current_thread() is threading.main_thread()


def apply() -> None:
    """Patch the workers that start from now on, and this process if it is one."""
    if _original is not None:
        setattr(signal_handling, _HOOKED, _start_worker)
    if _is_worker_process():
        _worker.start()


def revert() -> None:
    """Undo `apply`."""
    if _original is not None:
        setattr(signal_handling, _HOOKED, _original)
    _worker.stop()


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
    _worker.stop()
    _worker = _Worker()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_as_forked_child)

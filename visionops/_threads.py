"""The thread policy, and the one pool that runs kernels."""

import contextlib
import os
import sys
from collections import deque
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Protocol

from ._checks import integer

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

MAX_THREADS = 1024
_NANOSECONDS_PER_THREAD = 120_000  # less work than this does not repay a hand-off
_NANOSECONDS_PER_CHUNK = 20_000_000  # Ctrl-C is noticed between chunks
_CHUNKS_PER_THREAD = 8

_setting: int | None = None
_pool: "ThreadPoolExecutor | None" = None


class Job(Protocol):
    units: int

    def run(self, start: int, stop: int) -> None: ...


def set_num_threads(n: int | None) -> None:
    """Set how many threads a call may use. None restores the default. Results do not depend on it."""
    global _setting
    _setting = None if n is None else integer(n, "n", 1, MAX_THREADS)


def get_num_threads() -> int:
    """The explicit setting, else torch's when torch is loaded (1 in a DataLoader worker), else the usable cores."""
    if _setting is not None:
        return _setting
    torch = sys.modules.get("torch")
    if torch is not None:
        return int(torch.get_num_threads())
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run(job: Job, nanoseconds: float) -> None:
    """Run all of a job, given a rough estimate of its time on one thread."""
    units = job.units
    if nanoseconds < 2 * _NANOSECONDS_PER_THREAD or units < 2:
        job.run(0, units)
        return
    threads = min(get_num_threads(), units, int(nanoseconds / _NANOSECONDS_PER_THREAD))
    chunks = max(threads * _CHUNKS_PER_THREAD if threads > 1 else 1, int(nanoseconds / _NANOSECONDS_PER_CHUNK))
    if chunks == 1:
        job.run(0, units)
    else:
        _share(job, min(chunks, units), threads)


def _share(job: Job, chunks: int, threads: int) -> None:
    """The caller works too, and waits only for chunks that were begun, so a busy pool cannot stall it.

    Each thread has a stretch of its own, since neighbouring chunks share cache lines and fresh pages.
    When that is done it takes from the far ends of the others.
    """
    stretches = [deque(range(chunks * i // threads, chunks * (i + 1) // threads)) for i in range(threads)]
    outcomes: SimpleQueue[Exception | None] = SimpleQueue()
    process, units = os.getpid(), job.units

    def work(own: int) -> None:
        for other in range(threads):
            stretch = stretches[own - other]
            while stretch:
                try:
                    chunk = stretch.pop() if other else stretch.popleft()
                except IndexError:  # another thread took the last one
                    break
                try:
                    job.run(units * chunk // chunks, units * (chunk + 1) // chunks)
                except MemoryError as error:  # all that a built job raises in a helper
                    outcomes.put(error)
                else:
                    outcomes.put(None)

    try:
        with contextlib.suppress(RuntimeError):  # the interpreter is exiting, or is out of threads
            for helper in range(1, threads):
                _get_pool().submit(work, helper)
        work(0)
        for _ in range(chunks):
            if error := _next_outcome(outcomes, process):
                raise error
    finally:
        for stretch in stretches:  # after Ctrl-C, helpers stop at their next chunk
            stretch.clear()


def _next_outcome(outcomes: SimpleQueue[Exception | None], process: int) -> Exception | None:
    while os.getpid() == process:
        try:
            return outcomes.get(timeout=0.1)
        except Empty:
            continue
    raise RuntimeError("a signal handler forked this process in the middle of a visionops call")


def _get_pool() -> "ThreadPoolExecutor":
    global _pool
    if _pool is None:
        from concurrent.futures import ThreadPoolExecutor

        _pool = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="visionops")
    return _pool


def _forget_pool() -> None:
    global _pool
    _pool = None  # a forked child has none of its threads


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_pool)

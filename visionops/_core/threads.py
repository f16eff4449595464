"""The thread policy, and the one pool that runs kernels."""

import contextlib
import itertools
import os
import sys
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Protocol

from .checks import integer
from .quota import cpu_quota

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

MAX_THREADS = 1024
NANOSECONDS_PER_THREAD = 120_000  # less work than this does not repay a hand-off
_NANOSECONDS_PER_CHUNK = 10_000_000  # on average, at most: Ctrl-C is noticed between chunks
_NANOSECONDS_PER_TURN = 20_000  # what a chunk should last for each thread that waits its turn at the GIL
_CHUNKS_PER_THREAD = 8

_setting: int | None = None
_pool: "ThreadPoolExecutor | None" = None


class Job(Protocol):
    units: int
    nanoseconds: float  # a rough estimate, for one thread

    def run(self, start: int, stop: int) -> None: ...


def set_num_threads(n: int | None) -> None:
    """Set how many threads a call may use. None restores the default. Results do not depend on it."""
    global _setting
    _setting = None if n is None else integer(n, "n", 1, MAX_THREADS)


def get_num_threads() -> int:
    """The explicit setting, else torch's when torch is loaded (1 in a DataLoader worker), else the usable cores.

    The last two are cut to a container's CPU quota.
    """
    if _setting is not None:
        return _setting
    torch = sys.modules.get("torch")
    if torch is not None:
        return min(int(torch.get_num_threads()), cpu_quota())
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, cpu_quota())


def run(job: Job) -> None:
    """Run all of a job."""
    units, nanoseconds = job.units, job.nanoseconds
    if nanoseconds < 2 * NANOSECONDS_PER_THREAD or units < 2:
        job.run(0, units)
        return
    threads = min(get_num_threads(), units, int(nanoseconds / NANOSECONDS_PER_THREAD))
    rounds = 1
    if threads > 1:
        rounds = max(min(int(nanoseconds / (threads * threads * _NANOSECONDS_PER_TURN)), _CHUNKS_PER_THREAD), 2)
    rounds = max(rounds, int(nanoseconds / (threads * _NANOSECONDS_PER_CHUNK)))
    if rounds == 1:
        job.run(0, units)
    else:
        _share(job, min(rounds, units), threads)


def _share(job: Job, rounds: int, threads: int) -> None:
    """The caller works too, and waits only for chunks that were begun, so a busy pool cannot stall it.

    The units are cut into a stretch per thread, and each round takes a chunk from every stretch. So chunks that
    run together lie far apart, and share no cache line or fresh page. They shrink, so that threads end together.
    """
    tickets = itertools.count()
    outcomes: SimpleQueue[BaseException | None] = SimpleQueue()
    process, units, chunks, length = os.getpid(), job.units, rounds * threads, rounds * rounds

    def work() -> None:
        while (chunk := next(tickets)) < chunks:
            end, left = (chunk % threads + 1) * length, rounds - chunk // threads
            start = units * (end - left * left) // (threads * length)
            stop = units * (end - (left - 1) * (left - 1)) // (threads * length)
            if start < stop:
                job.run(start, stop)
            outcomes.put(None)

    def help_out() -> None:
        try:
            work()
        except BaseException as error:
            outcomes.put(error)

    try:
        with contextlib.suppress(RuntimeError):  # the interpreter is exiting, or is out of threads
            for _ in range(threads - 1):
                _get_pool().submit(help_out)
        work()
        for _ in range(chunks):
            if (error := _next_outcome(outcomes, process)) is not None:
                raise error
    finally:
        tickets = itertools.count(chunks)  # after Ctrl-C, helpers stop at their next chunk


def _next_outcome(outcomes: SimpleQueue[BaseException | None], process: int) -> BaseException | None:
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

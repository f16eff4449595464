"""The thread policy, and the one pool that runs kernels."""

import _thread
import contextlib
import functools
import itertools
import os
import sys
from collections.abc import Callable
from queue import SimpleQueue
from typing import Protocol

from .checks import integer
from .quota import cpu_quota

MAX_THREADS = 1024
NANOSECONDS_PER_THREAD = 120_000  # less work than this does not repay a hand-off
_NANOSECONDS_PER_CHUNK = 10_000_000  # on average, at most: Ctrl-C is noticed between chunks
_NANOSECONDS_PER_TURN = 20_000  # what a chunk should last for each thread that waits its turn at the GIL
_CHUNKS_PER_THREAD = 8

Task = Callable[[], None]

_setting: int | None = None
_idle_helpers: list[SimpleQueue[Task]] = []  # each waits for a task in a queue of its own


class Job(Protocol):
    units: int
    nanoseconds: float  # a rough estimate, for one thread

    def run(self, start: int, stop: int) -> None: ...


def set_num_threads(n: int | None) -> None:
    """Set how many threads a call may use. None restores the default. Results do not depend on it."""
    global _setting
    _setting = None if n is None else integer(n, "n", 1, MAX_THREADS)


def get_num_threads() -> int:
    """Return the explicit setting, else torch's when torch is loaded (1 in a DataLoader worker), else the usable cores.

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


class _Chunks:
    """A job's units, in chunks that threads take one at a time.

    The units are cut into a stretch per thread, and each round takes a chunk from every stretch. So chunks that
    run together lie far apart, and share no cache line or fresh page. They shrink, so that threads end together.
    """

    def __init__(self, job: Job, rounds: int, threads: int) -> None:
        self.job: Job | None = job  # None once the caller has left
        self.rounds, self.threads = rounds, threads
        self.tickets = itertools.count()
        self.error: BaseException | None = None

    def work(self) -> None:
        """Run chunks until none is left."""
        threads, rounds, length = self.threads, self.rounds, self.rounds * self.rounds
        for chunk in self.tickets:
            job = self.job
            if chunk >= rounds * threads or job is None or self.error is not None:
                return
            end, left = (chunk % threads + 1) * length, rounds - chunk // threads
            start = job.units * (end - left * left) // (threads * length)
            stop = job.units * (end - (left - 1) * (left - 1)) // (threads * length)
            if start < stop:
                job.run(start, stop)

    def help_out(self, busy: _thread.LockType) -> None:
        """Work on a helper thread, holding a lock meanwhile. Reporting a failure takes no memory."""
        if not busy.acquire(False):  # the caller has finished already
            return
        try:
            self.work()
        except BaseException as error:
            self.error = error
        finally:
            busy.release()


def _share(job: Job, rounds: int, threads: int) -> None:
    """Run a job on several threads. The caller works too, and waits only for helpers that have begun."""
    chunks, process = _Chunks(job, rounds, threads), os.getpid()
    locks = [_thread.allocate_lock() for _ in range(threads - 1)]
    try:
        # The interpreter may be exiting, or be out of threads or memory.
        with contextlib.suppress(RuntimeError, MemoryError):
            for busy in locks:
                _hand_to_helper(functools.partial(chunks.help_out, busy))
        chunks.work()
        for busy in locks:
            while not busy.acquire(timeout=0.1):
                if os.getpid() != process:
                    raise RuntimeError("a signal handler forked this process in the middle of a visionops call")
        if chunks.error is not None:
            raise chunks.error
    finally:
        # After Ctrl-C, helpers stop at their next chunk. And one that starts late keeps no image alive.
        chunks.job = chunks.error = None


def _hand_to_helper(task: Task) -> None:
    """Give a task to an idle helper, or to a new one."""
    try:
        _idle_helpers.pop().put(task)
    except IndexError:
        # threading.Thread.start waits for its thread, and does so for ever if that runs out of memory at once.
        _thread.start_new_thread(_serve, (task,))


def _serve(task: Task) -> None:
    """Run one task after another, on a helper thread."""
    inbox: SimpleQueue[Task] = SimpleQueue()
    while True:
        task()
        _idle_helpers.append(inbox)
        task = inbox.get()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle_helpers.clear)  # a forked child has none of the threads

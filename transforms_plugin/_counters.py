"""Counts the calls of this process, and of its descendants.

A process that starts another first makes a table in shared memory, which has no name in any folder. Every process adds
its calls to the tables of all its ancestors.
"""

import contextlib
import mmap
import os
import sys
import tempfile
import uuid
from collections import Counter, defaultdict
from multiprocessing import context, reduction
from typing import Any, TypedDict

import numpy as np

from visionops._core.tallies import TABLE_BYTES, Tally
from visionops._core.views import View

from ._state import switch_is_on

Key = tuple[str, str | None]  # an op, and why it fell back if it did


class OpStats(TypedDict):
    fast: int
    fallback: dict[str, int]


class _Table:
    """Its handle is a file descriptor, or on Windows the name of a mapping."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle
        if sys.platform == "win32":
            memory = mmap.mmap(-1, TABLE_BYTES, handle)
        else:
            memory = mmap.mmap(handle, TABLE_BYTES)
        self.tally = Tally(View(np.frombuffer(memory, np.uint8)))

    def __reduce__(self) -> tuple[Any, ...]:
        if sys.platform == "win32":
            return _Table, (self.handle,)
        return _received, (reduction.DupFd(self.handle),)


def _received(duplicate: Any) -> _Table:
    return _Table(duplicate.detach())


def _new_table() -> _Table:
    if sys.platform == "win32":
        return _Table(f"visionops-{uuid.uuid4()}")
    with open(os.memfd_create("visionops"), "rb+") if hasattr(os, "memfd_create") else tempfile.TemporaryFile() as file:
        file.truncate(TABLE_BYTES)
        return _Table(os.dup(file.fileno()))


own: defaultdict[Key, int] = defaultdict(int)
_logged: set[Key] = set()
_ancestors: list[_Table] = []
_descendants: list[_Table] = []  # one, unless two threads made the first at once
_forgotten: Counter[Key] = Counter()  # what the descendants had done at the last reset


def record(op: str, fallback_reason: str | None = None) -> None:
    key = (op, fallback_reason)
    own[key] += 1  # no call and no loop, so no other thread comes between
    for table in _ancestors:
        table.tally.add(key)
    if key not in _logged:
        _logged.add(key)
        if switch_is_on("VISIONOPS_VERBOSE"):
            path = "fast path" if fallback_reason is None else f"left to its library ({fallback_reason})"
            sys.stderr.write(f"visionops[{os.getpid()}]: {op}: {path}\n")


def stats(*, reset: bool = False, workers: bool = False) -> dict[str, OpStats]:
    """This process's calls: `{op: {"fast": count, "fallback": {reason: count}}}`.

    `workers=True` adds those of its descendants, running or ended. `reset=True` starts both counts again.
    """
    global _forgotten
    counts = Counter({key: own.pop(key, 0) for key in list(own)} if reset else own.copy())
    theirs: Counter[Key] = Counter()
    for table in _descendants if workers or reset else ():
        for key, count in table.tally.counts():
            theirs[key] += count
    if workers:
        counts += theirs - _forgotten
    if reset:
        _forgotten = theirs
    result: dict[str, OpStats] = {}
    for (op, reason), count in counts.items():
        entry = result.setdefault(op, {"fast": 0, "fallback": {}})
        if reason is None:
            entry["fast"] = count
        else:
            entry["fallback"][reason] = count
    return result


def _expect_children() -> None:
    if not _descendants:
        with contextlib.suppress(OSError):  # a worker that is not counted is better than one that does not start
            _descendants.append(_new_table())


def tables_for_child() -> list[_Table]:
    """Only while multiprocessing pickles a new process can they be sent."""
    if context.get_spawning_popen() is None:
        return []
    _expect_children()
    return _ancestors + _descendants[:1]


def report_to(tables: list[_Table]) -> None:
    _ancestors[:] = tables


def _start_as_forked_child() -> None:
    report_to(_ancestors + _descendants[:1])
    for collection in (own, _logged, _descendants, _forgotten):
        collection.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_expect_children, after_in_child=_start_as_forked_child)

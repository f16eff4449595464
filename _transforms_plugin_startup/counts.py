"""The counts of this process's calls, and of its descendants'.

A process that starts another first makes a table in shared memory, which has no name in any folder. Every process adds
its calls to the tables of all its ancestors. Slow imports stand in the functions that need them.
"""

import contextlib
import mmap
import os
import sys
from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from visionops._core.tallies import Tally

Key = tuple[str, str | None]  # an op, and why it fell back if it did

_TABLE_BYTES = 2**19  # room for a Tally, whose module imports NumPy. Untouched pages cost nothing.


def _identity(descriptor: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(descriptor)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class Table:
    """Memory that processes share. Its handle is a file descriptor, or on Windows the name of a mapping."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._tally: Tally | None = None
        if sys.platform == "win32":
            self._memory = mmap.mmap(-1, _TABLE_BYTES, handle)
        else:
            self._memory = mmap.mmap(handle, _TABLE_BYTES)
            self._identity = _identity(handle)

    def can_be_sent(self) -> bool:
        """Tell whether the handle is still this table's. A daemon closes every descriptor, and reuses the numbers."""
        return sys.platform == "win32" or _identity(self._handle) == self._identity

    def tally(self) -> "Tally":
        if self._tally is None:
            import numpy as np

            from visionops._core.tallies import TABLE_BYTES, Tally
            from visionops._core.views import View

            self._tally = Tally(View(np.frombuffer(self._memory, np.uint8, TABLE_BYTES)))
        return self._tally

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing import reduction

        if sys.platform == "win32":
            return Table, (self._handle,)
        return _received, (reduction.DupFd(self._handle),)


def _received(duplicate: Any) -> Table:
    return Table(duplicate.detach())


def _new_table() -> Table:
    if sys.platform == "win32":
        return Table(f"visionops-{os.urandom(16).hex()}")
    import tempfile

    with open(os.memfd_create("visionops"), "rb+") if hasattr(os, "memfd_create") else tempfile.TemporaryFile() as file:
        file.truncate(_TABLE_BYTES)
        return Table(os.dup(file.fileno()))


own: defaultdict[Key, int] = defaultdict(int)
ancestors: list[Table] = []
_descendants: list[Table] = []  # one, unless two threads made the first at once, or its descriptor was closed
_forgotten: Counter[Key] = Counter()  # what the descendants had done at the last reset


def totals(*, reset: bool, workers: bool) -> Counter[Key]:
    """Count this process's calls, and with `workers` those of its descendants too."""
    global _forgotten
    counts = Counter({key: own.pop(key, 0) for key in list(own)} if reset else own.copy())
    theirs: Counter[Key] = Counter()
    if workers or reset:
        for table in _descendants:
            for key, count in table.tally().counts():
                theirs[key] += count
    if workers:
        counts += theirs - _forgotten
    if reset:
        _forgotten = theirs
    return counts


def _expect_children() -> None:
    if not _descendants or not _descendants[-1].can_be_sent():
        with contextlib.suppress(OSError):  # a worker that is not counted is better than one that does not start
            _descendants.append(_new_table())


def tables_for_child() -> list[Table]:
    """List the tables that a spawned child is to add its calls to."""
    _expect_children()
    return [table for table in ancestors + _descendants[-1:] if table.can_be_sent()]


def report_to(tables: list[Table]) -> None:
    """Add this process's calls to these tables from now on."""
    ancestors[:] = tables


def _start_as_forked_child() -> None:
    report_to(ancestors + _descendants[-1:])
    for collection in (own, _descendants, _forgotten):
        collection.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_expect_children, after_in_child=_start_as_forked_child)

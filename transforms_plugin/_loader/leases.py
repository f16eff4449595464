"""Shared memory that a worker lends out, and uses again once nothing in any process can read it.

The kernel keeps that account. A buffer is a memfd. To lend it, the worker opens it a second time, which makes a new
open file description, and takes a shared `flock` on that. Such a lock lasts until the last descriptor and the last
mapping of its description are gone, in whichever processes they are. So the buffer is free exactly when the worker can
lock its own description exclusively.
"""

import contextlib
import os
import sys
import threading
import time
from typing import Any, NamedTuple

from torch import UntypedStorage

if sys.platform != "win32":
    import fcntl

MOST_BUFFERS = 128  # each costs the worker one descriptor
_MOST_ROOM = 4  # times a lease's size. A small tensor that the trainer keeps must not tie up a large buffer.


class Lease(NamedTuple):
    """Two mappings of the same bytes."""

    own: UntypedStorage  # to write through, since its pages are mapped already. It may be longer.
    lent: UntypedStorage  # to hand on. It holds the lock.


def _map_and_close(descriptor: int, size_bytes: int) -> Any:
    """Map a file as torch maps what a worker sends it. The storage keeps a duplicate of the descriptor."""
    try:
        return UntypedStorage._new_shared_fd_cpu(descriptor, size_bytes)  # type: ignore[attr-defined]
    finally:
        os.close(descriptor)


class _Buffer:
    def __init__(self, size_bytes: int) -> None:
        # A power of two, so that batches of changing sizes fit. Pages that are never written cost nothing.
        self.capacity = 1 << (size_bytes - 1).bit_length()
        with open(os.memfd_create("visionops-batch"), "rb+", buffering=0) as file:
            file.truncate(self.capacity)
            self._storage = _map_and_close(os.dup(file.fileno()), self.capacity)
        self._descriptor = self._storage._get_shared_fd()
        self._lent_bytes = size_bytes
        self.lent_at = 0.0

    def is_free(self) -> bool:
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        return True

    def fits(self, size_bytes: int) -> bool:
        return size_bytes <= self.capacity <= _MOST_ROOM * size_bytes

    def lend(self, size_bytes: int) -> Lease:
        with open(f"/proc/self/fd/{self._descriptor}", "rb+", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            lent = _map_and_close(os.dup(file.fileno()), size_bytes)
        self._lent_bytes, self.lent_at = size_bytes, time.monotonic()
        return Lease(self._storage, lent)

    def trim(self) -> None:
        """Free the pages past the last lease, before the buffer is left to whoever holds that."""
        with contextlib.suppress(OSError):
            os.ftruncate(self._descriptor, self._lent_bytes)


class Pool:
    """One worker's buffers. A buffer that the pool forgets lives on for as long as its last lease does."""

    def __init__(self) -> None:
        self._buffers: list[_Buffer] = []  # the most recently lent is last
        self._lock = threading.Lock()  # the worker collates on one thread, and pickles on another

    def lease(self, size_bytes: int) -> Lease:
        """Lend memory that nobody can read. Raise OSError or RuntimeError if the system has none to give."""
        with self._lock:
            buffer = self._take_free(size_bytes) or _Buffer(size_bytes)
            lease = buffer.lend(size_bytes)
            self._buffers.append(buffer)
            if len(self._buffers) > MOST_BUFFERS:
                self._buffers.pop(0).trim()
            return lease

    def _take_free(self, size_bytes: int) -> _Buffer | None:
        for buffer in reversed(self._buffers):  # so that any spare ones go unused, and are forgotten
            if buffer.fits(size_bytes) and buffer.is_free():
                self._buffers.remove(buffer)
                return buffer
        return None

    def forget_unused(self, seconds: float) -> None:
        """Forget the buffers that have not been lent for this long."""
        with self._lock:
            while self._buffers and self._buffers[0].lent_at <= time.monotonic() - seconds:
                self._buffers.pop(0).trim()


def locks_follow_mappings() -> bool:
    """Check that a mapping alone holds a lease, and that unmapping ends it. Sandboxes differ in this."""
    buffer = _Buffer(8)
    lease: Any = buffer.lend(8)
    own, lent = lease
    own.fill_(7)
    # torch keeps a descriptor beside its mapping. Pointing that number at the worker's own description leaves only
    # the mapping to hold the lock.
    os.dup2(own._get_shared_fd(), lent._get_shared_fd())
    if buffer.is_free() or not lent.is_shared() or lent.tolist() != [7] * 8:
        return False
    del lease, lent
    return buffer.is_free()

"""Shared memory that a worker lends out, and uses again once nothing in any process can read it.

The kernel keeps that account. A buffer is a memfd. Whoever borrows it opens it afresh through /proc, which makes a new
open file description, and takes a shared `flock` on that. Such a lock lasts until the last descriptor and the last
mapping of its description are gone, in whichever processes they are. So the buffer is free exactly when the worker can
lock its own description exclusively, unless a message that names it is still on its way. A byte after the data tells
of that.

A pool is used only by its worker's main thread.
"""

import ctypes
import functools
import mmap
import os
import sys
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import UntypedStorage

from _transforms_plugin_startup import parcels

if sys.platform != "win32":
    import fcntl
    import resource

MOST_BUFFERS = 128  # each costs the worker one descriptor
MOST_BATCHES_HELD = 16  # a buffer that is out for longer is left to whoever keeps it
# A fresh page costs several times as much as filling it, so a pool may hold more than it has lent: the larger of these.
SPARE_SHARE, SPARE_BYTES = 0.2, 2**25

_MOST_ROOM = 8  # a buffer's capacity over a lease's size, so that small tensors leave the large buffers to large ones
_MADV_REMOVE, _MADV_POPULATE_WRITE, _PR_GET_DUMPABLE = 9, 23, 3  # from Linux's headers


class Call:
    """A call that is made by whichever process unpickles this, and whose result takes its place."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self.function, self.arguments = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _new_file() -> int:
    descriptor = _libc().memfd_create(b"visionops-batch", 1)  # closed on exec. Some Pythons lack `os.memfd_create`.
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _whole_pages(size_bytes: int) -> int:
    return -(-size_bytes // mmap.PAGESIZE) * mmap.PAGESIZE


def _free_address_space() -> float:
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return float("inf")
    return limit - int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE


class Buffer:
    """A memfd, which stays mapped in the worker so that writing to it again takes no page faults."""

    def __init__(self, size_bytes: int) -> None:
        self.capacity = 2 * _whole_pages(size_bytes)  # for larger batches. Pages that are never written cost nothing.
        if _free_address_space() < 8 * self.capacity:  # a few buffers must leave the dataset most of it
            raise MemoryError
        with open(_new_file(), "rb+", buffering=0) as file:
            file.truncate(self.capacity + 1)
            self._storage = UntypedStorage._new_shared_fd_cpu(file.fileno(), self.capacity)  # type: ignore[attr-defined]
        self._descriptor = self._storage._get_shared_fd()  # a duplicate, which the storage closes
        self._path = f"/proc/{os.readlink('/proc/self')}/fd/{self._descriptor}"
        self.address = self._storage.data_ptr()
        self.lent_bytes = self.resident_bytes = self.batches_held = 0
        self.lent_at = 0.0

    def state(self) -> bytes:
        return os.pread(self._descriptor, 1, self.capacity)

    def is_locked(self) -> bool:
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        return False

    def keep_pages(self, size_bytes: int) -> None:
        """Have memory behind the first bytes, and none behind the rest. One call is quicker than a fault a page."""
        before, after = self.resident_bytes, _whole_pages(size_bytes)
        start, length = ctypes.c_void_p(self.address + min(before, after)), ctypes.c_size_t(abs(after - before))
        _libc().madvise(start, length, _MADV_POPULATE_WRITE if after > before else _MADV_REMOVE)
        self.resident_bytes = after

    def borrow(self) -> UntypedStorage:
        """Lend the buffer to this process. torch takes the storage for private memory, and copies it to share it."""
        storage = self._storage[: self.lent_bytes]
        weakref.finalize(storage, os.close, parcels.open_and_lock(self._path))
        return storage

    def send(self) -> Call:
        """Lend the buffer to the process that unpickles the result, which gets a storage."""
        os.pwrite(self._descriptor, parcels.SENT, self.capacity)
        return Call(parcels.receive, self._path, self.lent_bytes, self.capacity)


class Pool:
    """One worker's buffers. A buffer that the pool forgets lives on for as long as its last lease does."""

    def __init__(self) -> None:
        self._lent: list[Buffer] = []
        self._idle: list[Buffer] = []  # the one that came back last is last
        self._lent_before = 0  # bytes, at the end of the last batch
        self._has_grown = False  # during this batch

    def lease(self, size_bytes: int) -> Buffer:
        """Find memory that nobody can read. Borrow or send it before the next `take_back`.

        Raises MemoryError, OSError or RuntimeError if the system has none to give.
        """
        fitting = [each for each in reversed(self._idle) if size_bytes <= each.capacity <= _MOST_ROOM * size_bytes]
        if fitting:
            # The fewest fresh pages, and then the fewest to spare.
            buffer = min(fitting, key=lambda each: (max(size_bytes - each.resident_bytes, 0), each.resident_bytes))
            self._idle.remove(buffer)
        else:
            buffer = Buffer(size_bytes)
        buffer.lent_bytes, buffer.lent_at, buffer.batches_held = size_bytes, time.monotonic(), 0
        self._lent.append(buffer)
        if size_bytes > buffer.resident_bytes:
            # The rest of this batch is likely to need what the last one did.
            self._shrink(max(self._lent_before, self._lent_bytes()), size_bytes - buffer.resident_bytes)
            buffer.keep_pages(size_bytes)
            self._has_grown = True
        return buffer

    def _lent_bytes(self) -> int:
        return sum(buffer.lent_bytes for buffer in self._lent)

    def _shrink(self, needed_bytes: int, fresh_bytes: int = 0) -> None:
        """Free idle buffers, and then the unused ends of lent ones, until the pool holds little more than it needs."""
        bound = needed_bytes + max(SPARE_SHARE * needed_bytes, SPARE_BYTES)
        excess = fresh_bytes + sum(each.resident_bytes for each in self._lent + self._idle) - bound
        while excess > 0 and self._idle:
            excess -= self._idle.pop(0).resident_bytes
        for buffer in self._lent:
            unused_bytes = buffer.resident_bytes - buffer.lent_bytes
            if excess > 0 and unused_bytes > 0:
                buffer.keep_pages(buffer.lent_bytes)
                excess -= unused_bytes

    def take_back(self) -> None:
        """Find the buffers whose leases have ended."""
        lent, self._lent = self._lent, []
        for buffer in lent:
            # In this order: the trainer locks a buffer before it changes its state, and retires it before it unlocks.
            if buffer.state() == parcels.SENT or buffer.is_locked():
                self._lent.append(buffer)
            elif buffer.state() != parcels.RETIRED:
                self._idle.append(buffer)

    def end_batch(self) -> None:
        """Forget the buffers that the trainer seems to keep for good, and any past the most that a pool may have."""
        for buffer in self._lent:
            buffer.batches_held += 1
        self._forget([buffer for buffer in self._lent if buffer.batches_held > MOST_BATCHES_HELD])
        self._forget((self._idle + self._lent)[:-MOST_BUFFERS])
        self._lent_before = self._lent_bytes()
        if self._has_grown:  # a pool that does not grow keeps its idle buffers, for when the trainer falls behind again
            self._shrink(self._lent_before)
        self._has_grown = False

    def forget_unused(self, seconds: float) -> None:
        """Forget the buffers that have not been lent for this long."""
        self._forget([buffer for buffer in self._idle + self._lent if buffer.lent_at <= time.monotonic() - seconds])

    def _forget(self, buffers: list[Buffer]) -> None:
        for buffer in buffers:
            if buffer in self._idle:
                self._idle.remove(buffer)
            elif buffer.state() != parcels.SENT:  # the trainer has yet to open it, by our descriptor's number
                buffer.keep_pages(buffer.lent_bytes)
                self._lent.remove(buffer)


def _comes_free(buffer: Buffer) -> bool:
    """Wait briefly for a lease to end. A thread that samples stacks, as `compare`'s does, keeps it for a moment."""
    for _ in range(200):
        if not buffer.is_locked():
            return True
        time.sleep(0.001)
    return False


def problem() -> str | None:
    """Try a lease, and say what goes wrong. Sandboxes differ in this."""
    if _libc().prctl(_PR_GET_DUMPABLE, 0, 0, 0, 0) != 1:  # as after `setuid`
        return "other processes may not open this one's files"
    buffer = Buffer(8)
    buffer.lent_bytes = 8
    borrowed = torch.empty(0, dtype=torch.uint8, device="cpu").set_(buffer.borrow()).fill_(7)
    is_held_by_tensor = buffer.is_locked()
    del borrowed

    message = buffer.send()
    received = torch.empty(0, dtype=torch.uint8, device="cpu").set_(message.function(*message.arguments))
    descriptor, _ = received.untyped_storage()._share_fd_cpu_()
    # torch keeps a descriptor beside its mapping. Pointing that number at the worker's own description leaves only
    # the mapping to hold the lock.
    os.dup2(buffer._descriptor, descriptor)
    is_held_by_mapping, values = buffer.is_locked(), received.tolist()
    del received

    if not is_held_by_mapping or not _comes_free(buffer):
        return "file locks do not follow mappings here"
    if not is_held_by_tensor or buffer.state() != parcels.RETIRED or values != [7] * 8:
        return "its internals are not the ones we know"
    return None

"""The trainer's half of the hand-over, which rebuilds a batch that a DataLoader's worker has packed.

It stands here so that receiving a batch does not import `transforms_plugin`, which would patch a trainer that never
asked for it. `transforms_plugin/_loader/leases.py` explains the locks.
"""

import ctypes
import functools
import io
import os
import pickle
import sys
import weakref
from typing import TYPE_CHECKING, Any

if sys.platform != "win32":
    import fcntl
if TYPE_CHECKING:
    from torch import UntypedStorage

# The states of a worker's buffer, which it keeps in the byte after its data.
SENT = b"s"  # and not yet locked by the trainer
RECEIVED = b"r"
RETIRED = b"x"  # never to be lent again


def open_and_lock(path: str) -> int:
    """Open a buffer afresh, with the lock that keeps its worker from using it. Return the descriptor."""
    descriptor = os.open(path, os.O_RDWR)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def receive(path: str, size_bytes: int, state_offset: int) -> "UntypedStorage":
    """Map a worker's buffer as torch maps shared memory. The storage holds the lock for as long as it is mapped."""
    from torch import UntypedStorage

    descriptor = open_and_lock(path)
    try:
        storage = UntypedStorage._new_shared_fd_cpu(descriptor, size_bytes)  # type: ignore[attr-defined]
        os.pwrite(descriptor, RECEIVED, state_offset)
    finally:
        os.close(descriptor)
    storage._share_fd_cpu_ = functools.partial(_share_again, weakref.ref(storage), state_offset)
    return storage


def _share_again(storage: "weakref.ref[UntypedStorage]", state_offset: int) -> tuple[int, int]:
    """Give torch a storage's descriptor and size, to send to another process, and retire its buffer.

    That process will cache the storage under its file's inode. It would take any later batch in that file for this one.
    """
    from torch import UntypedStorage

    descriptor, size_bytes = UntypedStorage._share_fd_cpu_(storage())  # type: ignore[arg-type]
    os.pwrite(descriptor, RETIRED, state_offset)
    return descriptor, size_bytes


def bytes_of(storage: "UntypedStorage") -> bytes:
    return bytes((ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr()))


def storage_of(data: bytes) -> "UntypedStorage":
    import torch

    return torch.UntypedStorage.from_buffer(data, dtype=torch.uint8)


def numbered_storage(number: int) -> "UntypedStorage":
    """Stand for a storage in a batch's pickle. `open_parcel` looks the number up in place of calling this."""
    raise pickle.UnpicklingError(f"storage {number} belongs to a batch, and cannot be loaded without it")


class _BatchUnpickler(pickle.Unpickler):
    storages: list["UntypedStorage"]

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self.storages.__getitem__ if found is numbered_storage else found


def open_parcel(contents: "bytes | UntypedStorage", storages_offset: int) -> Any:
    """Rebuild a batch from two pickles: its own, and after that the list of its storages."""
    file = io.BytesIO(contents if isinstance(contents, bytes) else bytes_of(contents))
    file.seek(storages_offset)
    storages = pickle.load(file)
    file.seek(0)
    unpickler = _BatchUnpickler(file)
    unpickler.storages = storages
    return unpickler.load()

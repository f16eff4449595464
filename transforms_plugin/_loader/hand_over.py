"""Hands a worker's batches to the trainer in leased memory, where torch would make new shared memory for each.

Only the batch travels this way. What the worker's fetcher returns is packed at once into a parcel, by a pickler of our
own, and `_transforms_plugin_startup/parcels.py` rebuilds it. To spare a copy, `default_collate` stacks straight into a
lease while the loader's `collate_fn` runs.
"""

import ctypes
import functools
import io
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.utils.data._utils import collate
from torchvision import tv_tensors

from _transforms_plugin_startup import parcels
from visionops._torch import private

from .._shared.counters import record
from . import leases
from .leases import Buffer, Call

OP = "hand_over"
LARGEST_BY_VALUE = 8192  # bytes of a storage that is copied into the parcel, and so needs no descriptor
# Bytes of a parcel that goes down the queue's pipe. A write of up to 4 KB is atomic, so a worker that is killed cannot
# leave the trainer waiting for the other half.
LARGEST_PIPED = 3500

_TENSOR_TYPES = {Tensor, tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask, tv_tensors.BoundingBoxes}
_NO_LEASE = "out of descriptors or memory"


def _is_dense(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.layout is torch.strided and not tensor.is_nested


def _is_ordinary(samples: Sequence[Any]) -> bool:
    """Tell whether stacking these tensors would run no code but torch's, and give a plain dense tensor."""
    if not set(map(type, samples)) <= _TENSOR_TYPES or not _is_dense(samples[0]) or samples[0].is_quantized:
        return False
    return type(samples[0].new_empty(0)) is Tensor  # torchvision can be told to keep its types


def _while_unmoved(storage: UntypedStorage, read: Callable[[UntypedStorage], Any]) -> Any:
    """Read a storage under torch's lock. If it is on a queue of the user's too, another thread is about to move it."""
    return torch.storage._share_memory_lock_protected(read)(storage)


def sharing_problem() -> str | None:
    if torch.multiprocessing.get_sharing_strategy() != "file_descriptor":
        return "the file_system sharing strategy"  # whose users want no descriptor for each tensor
    return None


def problem() -> str | None:
    """Check that leases work here, and say why if they do not."""
    if sys.platform != "linux":
        return "not Linux"
    try:
        value = _while_unmoved(UntypedStorage([1, 2, 3], device="cpu"), parcels.bytes_of)
        if parcels.storage_of(value).tolist() != [1, 2, 3]:
            return "a storage sent by value differs"
        return leases.problem() or sharing_problem()
    except OSError as error:
        return f"no leases here ({error.strerror})"
    except MemoryError:
        return _NO_LEASE
    except (AttributeError, RuntimeError, TypeError):
        return "its internals are not the ones we know"


class _BatchPickler(ForkingPickler):
    """Pickles a batch as a queue would, but with a number in place of each storage. Views of one storage stay views."""

    def __init__(self, file: io.BytesIO, storages: list[UntypedStorage], shown_bytes: Counter[int]) -> None:
        super().__init__(file)
        self.storages, self.shown_bytes = storages, shown_bytes

    def reducer_override(self, value: Any) -> Any:
        if type(value) is UntypedStorage and value.device.type == "cpu":
            self.storages.append(value)
            return parcels.numbered_storage, (len(self.storages) - 1,)
        if isinstance(value, Tensor) and type(value).__torch_dispatch__ is Tensor.__torch_dispatch__:
            with torch._C.DisableTorchFunctionSubclass():
                if _is_dense(value):
                    self.shown_bytes[private.storage_handle(value.untyped_storage())] += value.nbytes
        return NotImplemented


class HandOver:
    """The state of one worker."""

    def __init__(self) -> None:
        self.pool = leases.Pool()
        self._stacked: weakref.WeakKeyDictionary[UntypedStorage, Buffer] = weakref.WeakKeyDictionary()  # this batch's
        self._collating_thread: int | None = None
        self._fallback: str | None = None  # why some of this batch goes torch's way

    def fetch(self, fetcher: Any, original: Callable[[Any, Any], Any], index: Any) -> Any:
        """Fetch a batch, and return what the worker is to put on its queue."""
        self._fallback = None
        file, storages, shown_bytes = io.BytesIO(), list[UntypedStorage](), Counter[int]()
        collate_fn = fetcher.collate_fn
        fetcher.collate_fn = functools.partial(self._collate, collate_fn)
        try:
            # The batch ends with this line. Whatever still uses one of its storages is then kept by the worker.
            _BatchPickler(file, storages, shown_bytes).dump(original(fetcher, index))
            return self._parcel(file, storages, shown_bytes)
        finally:
            fetcher.collate_fn = collate_fn
            self._stacked.clear()
            self.pool.end_batch()

    def _collate(self, collate_fn: Callable[[Any], Any], samples: Any) -> Any:
        """Run the loader's `collate_fn`, with our stacking in `default_collate` unless the user has put theirs."""
        table = collate.default_collate_fn_map
        if table.get(Tensor) is not collate.collate_tensor_fn:
            return collate_fn(samples)
        self.pool.take_back()
        table[Tensor], self._collating_thread = self._stack, threading.get_native_id()
        try:
            return collate_fn(samples)
        finally:
            self._collating_thread = None
            if table.get(Tensor) == self._stack:
                table[Tensor] = collate.collate_tensor_fn

    def _stack(self, samples: list[Any], *, collate_fn_map: Any = None) -> Tensor:
        """Stack samples into a lease, as `collate_tensor_fn` stacks them into new shared memory."""
        # Another thread has another native id, and so has a forked child.
        if threading.get_native_id() == self._collating_thread and _is_ordinary(samples):
            first = samples[0]
            shape, size_bytes = (len(samples), *first.shape), len(samples) * first.nbytes
            try:
                if size_bytes <= LARGEST_BY_VALUE:
                    return torch.stack(samples, 0, out=torch.empty(shape, dtype=first.dtype, device="cpu"))
                buffer = self.pool.lease(size_bytes)
                storage = buffer.borrow()
                self._stacked[storage] = buffer
                batch = torch.empty(0, dtype=first.dtype, device="cpu").set_(storage, 0, shape)  # type: ignore[call-overload]
                return torch.stack(samples, 0, out=batch)
            except (MemoryError, OSError, RuntimeError):  # for unequal shapes, torch goes on to raise its own error
                self._fallback = _NO_LEASE
        return collate.collate_tensor_fn(samples, collate_fn_map=collate_fn_map)

    def _parcel(self, file: io.BytesIO, storages: list[UntypedStorage], shown_bytes: Counter[int]) -> Call:
        """Add its storages to a batch's pickle."""
        self.pool.take_back()
        storages_offset = file.tell()
        packed = []
        for storage in storages:
            pack = functools.partial(self._pack, shown_bytes=shown_bytes[private.storage_handle(storage)])
            packed.append(_while_unmoved(storage, pack))
        ForkingPickler(file).dump(packed)
        contents = file.getvalue()
        leased = self._send_copy(contents, len(contents)) if len(contents) > LARGEST_PIPED else None
        record(OP, self._fallback)
        return Call(parcels.open_parcel, leased or contents, storages_offset)

    def _pack(self, storage: UntypedStorage, shown_bytes: int) -> Call | UntypedStorage:
        """Choose how a storage travels, given how much of it the batch's tensors show. As itself is torch's way."""
        size_bytes = storage.nbytes()
        if size_bytes == 0:
            return storage
        if storage.is_shared():
            self._fallback = self._fallback or "a storage is shared already"
            return storage
        if size_bytes <= LARGEST_BY_VALUE:
            return Call(parcels.storage_of, parcels.bytes_of(storage))
        is_kept = private.storage_users(private.storage_handle(storage)) > 1
        if is_kept and size_bytes > 2 * shown_bytes:  # such as a dataset, which torch moves to shared memory once
            self._fallback = "a small part of a storage that the worker keeps"
            return storage
        if not is_kept and storage in self._stacked:
            return self._stacked[storage].send()
        return self._send_copy(storage.data_ptr(), size_bytes) or storage

    def _send_copy(self, source: bytes | int, size_bytes: int) -> Call | None:
        """Copy some bytes, or those at an address, into a lease."""
        try:
            buffer = self.pool.lease(size_bytes)
        except (MemoryError, OSError, RuntimeError):
            self._fallback = _NO_LEASE
            return None
        ctypes.memmove(buffer.address, source, size_bytes)
        return buffer.send()

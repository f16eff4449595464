"""Hands a worker's batches to its parent in leased memory, where torch would make new shared memory for each.

Two things are replaced, in the worker only: the stacking in `default_collate`, and the pickling of a storage, which
serves any other `collate_fn`. The parent receives what torch itself would send, so nothing is patched there.
"""

import ctypes
import functools
import io
import pickle
import sys
import weakref
from collections.abc import Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.multiprocessing import reductions
from torch.utils.data._utils import collate
from torchvision import tv_tensors

from .. import _state
from .._shared.counters import record
from .leases import Lease, Pool, locks_follow_mappings

OP = "hand_over"
LARGEST_BY_VALUE = 8192  # bytes. Sending a descriptor costs a handshake over a socket, of about 0.5 ms.
_LARGEST_SLICED = 2**25  # bytes. A larger storage that is sent for a small part of itself is taken for a dataset.

_TENSOR_TYPES = {Tensor, tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask, tv_tensors.BoundingBoxes}
_storage_from_bytes = functools.partial(UntypedStorage.from_buffer, dtype=torch.uint8)


def _reducer_of(kind: type) -> object:
    return ForkingPickler(io.BytesIO()).dispatch_table.get(kind)  # type: ignore[attr-defined]


def _by_value(storage: UntypedStorage) -> tuple[Any, ...]:
    return _storage_from_bytes, (ctypes.string_at(storage.data_ptr(), storage.nbytes()),)


def _on(storage: UntypedStorage, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape)  # type: ignore[call-overload]


def _is_ordinary(batch: Sequence[Any]) -> bool:
    """Tell whether stacking these tensors would run no code but torch's, and give a plain dense tensor."""
    if not set(map(type, batch)) <= _TENSOR_TYPES:
        return False
    first = batch[0]
    if not first.is_cpu or first.layout is not torch.strided or first.is_nested or first.is_quantized:
        return False
    return type(first.new_empty(0)) is Tensor  # torchvision can be told to keep its types


def _sharing_problem() -> str | None:
    if torch.multiprocessing.get_sharing_strategy() != "file_descriptor":
        return "the file_system sharing strategy"
    return None


def problem() -> str | None:
    """Check that leases work here, and say why if they do not."""
    if sys.platform != "linux":
        return "not Linux"
    try:
        if (_reducer_of(Tensor), _reducer_of(UntypedStorage)) != (reductions.reduce_tensor, reductions.reduce_storage):
            return "the pickling of tensors has been replaced"
        if collate.default_collate_fn_map[Tensor] is not collate.collate_tensor_fn:
            return "the collation of tensors has been replaced"
        if not locks_follow_mappings():
            return "file locks do not follow mappings here"
        rebuild, arguments = pickle.loads(pickle.dumps(_by_value(UntypedStorage([1, 2, 3], device="cpu"))))
        if rebuild(*arguments).tolist() != [1, 2, 3]:
            return "a storage sent by value differs"
    except OSError as error:
        return f"no leases here ({error.strerror})"
    except (AttributeError, KeyError, RuntimeError, TypeError):
        return "its internals are not the ones we know"
    return _sharing_problem()


class HandOver:
    """The state of one worker."""

    def __init__(self) -> None:
        self.pool = Pool()
        self._is_installed = False
        self._lasting: weakref.WeakSet[UntypedStorage] = weakref.WeakSet()  # storages that are not to be copied again

    def install(self) -> None:
        self._is_installed = True
        collate.default_collate_fn_map[Tensor] = self.stack
        ForkingPickler.register(Tensor, self.reduce_tensor)
        ForkingPickler.register(UntypedStorage, self.reduce_storage)

    def remove(self) -> None:
        self._is_installed = False  # for a copy that the user made of the collation's table
        collate.default_collate_fn_map[Tensor] = collate.collate_tensor_fn
        ForkingPickler.register(Tensor, reductions.reduce_tensor)
        ForkingPickler.register(UntypedStorage, reductions.reduce_storage)

    def _lease(self, size_bytes: int) -> Lease | None:
        """Take a lease, or count the reason why there is none."""
        reason = _sharing_problem()
        if reason is None:
            try:
                lease = self.pool.lease(size_bytes)
            except (OSError, RuntimeError):
                reason = "out of descriptors or memory"
            else:
                record(OP)
                return lease
        record(OP, reason)
        return None

    def stack(self, batch: list[Any], *, collate_fn_map: Any = None) -> Tensor:
        """Stack samples into a lease, as `collate_tensor_fn` stacks them into new shared memory."""
        if _state.enabled and self._is_installed and _is_ordinary(batch):
            shape, dtype = (len(batch), *batch[0].shape), batch[0].dtype
            size_bytes = len(batch) * batch[0].nbytes
            if 0 < size_bytes <= LARGEST_BY_VALUE and _sharing_problem() is None:
                return torch.stack(batch, 0, out=torch.empty(shape, dtype=dtype, device="cpu"))
            lease = self._lease(size_bytes) if size_bytes else None
            if lease is not None:
                torch.stack(batch, 0, out=_on(lease.own, shape, dtype))
                return _on(lease.lent, shape, dtype)
        return collate.collate_tensor_fn(batch, collate_fn_map=collate_fn_map)

    def reduce_tensor(self, tensor: Tensor) -> Any:
        """Pickle a tensor as torch does, but note a small slice of a large storage, as of a dataset in memory."""
        if tensor.is_cpu and tensor.layout is torch.strided and not tensor.is_nested:
            storage = tensor.untyped_storage()
            if storage.nbytes() > max(_LARGEST_SLICED, 2 * tensor.nbytes):
                self._lasting.add(storage)
        return reductions.reduce_tensor(tensor)

    def reduce_storage(self, storage: UntypedStorage) -> Any:
        """Pickle a storage by value if it is small, and otherwise as a copy in a lease.

        Pickle asks once for each storage in a message, so views of one storage stay views.
        """
        size_bytes = storage.nbytes()
        if not _state.enabled or storage.device.type != "cpu" or size_bytes == 0 or storage.is_shared():
            return reductions.reduce_storage(storage)
        if size_bytes <= LARGEST_BY_VALUE and _sharing_problem() is None:
            record(OP)
            return _by_value(storage)
        if storage in self._lasting:
            # torch moves the storage itself into shared memory, once. We would copy it for every batch.
            record(OP, "the storage outlives its batch")
            return reductions.reduce_storage(storage)
        lease = self._lease(size_bytes)
        if lease is None:
            return reductions.reduce_storage(storage)
        self._lasting.add(storage)
        ctypes.memmove(lease.own.data_ptr(), storage.data_ptr(), size_bytes)
        return reductions.reduce_storage(lease.lent)

"""Gives a large result the memory of an earlier one that nobody holds any more.

Fresh pages cost a third of a large warp. The C library maps a block past 32 MB anew each time, and
glibc 2.36 seldom reuses one of torch's aligned blocks either. The memory stays torch's own, so a result can
still be resized or shared.
"""

import contextlib
import functools
import operator
import sys
import sysconfig
import weakref
from collections import deque

import torch
from torch import Tensor

from . import private

SMALLEST_BYTES = 2**22
LARGEST_BYTES = 2**26
_MOST_BLOCKS = 3  # a loop still holds its last result while it makes the next


class _Block:
    """The memory of a result, and how it looks when it is new."""

    def __init__(self, size_bytes: int) -> None:
        self.storage = torch.UntypedStorage(size_bytes, device="cpu")
        self.size_bytes, self.new_counts, self.new_memory = size_bytes, self._counts(), self._memory()
        self.loan: weakref.ref[Tensor] | None = None

    def _counts(self) -> tuple[int, ...]:
        """Count references from tensors, and to the storage's one Python object.

        No other thread can run inside `map`.
        """
        counters = private.storage_users, sys.getrefcount
        return tuple(map(operator.call, counters, (private.storage_handle(self.storage), self.storage)))

    def _memory(self) -> tuple[int, ...]:
        return self.storage.data_ptr(), self.storage.nbytes(), self.storage.resizable(), self.storage.is_shared()

    def is_held(self) -> bool:
        return self._counts() != self.new_counts

    def is_worth_keeping(self) -> bool:
        """Tell whether to keep a block as its tensor dies. It may have grown, or may yet grow in other hands."""
        is_shared = any(count > new + 1 for count, new in zip(self._counts(), self.new_counts))  # 1 is that tensor
        return not is_shared and self._memory() == self.new_memory

    def fits(self, size_bytes: int) -> bool:
        return size_bytes == self.size_bytes and self._memory() == self.new_memory

    def tensor(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.empty(0, dtype=dtype, device="cpu").set_(self.storage).resize_(shape)


_blocks: deque[_Block] = deque(maxlen=_MOST_BLOCKS)


@functools.cache
def is_possible() -> bool:
    """Tell whether this torch shows each way of holding memory.

    Its counts are private, so they are tried, not trusted.
    """
    if sysconfig.get_config_var("Py_GIL_DISABLED"):  # another thread could act between the reading of two counts
        return False
    try:
        for hold in (lambda tensor: tensor, Tensor.detach, Tensor.untyped_storage):
            block = _Block(8)
            holder = hold(block.tensor((8,), torch.uint8))
            if not block.is_held():
                return False
            del holder
            if block.is_held():
                return False
    except (AttributeError, RuntimeError, TypeError):
        return False
    return True


def empty(shape: tuple[int, ...], dtype: torch.dtype, size_bytes: int) -> Tensor:
    """Make a tensor, on a free block if one fits.

    A block is out of the queue while it is examined, so no two threads get it. Idle ones that do not fit go.
    """
    for _ in range(_MOST_BLOCKS):
        try:
            block = _blocks.popleft()
        except IndexError:
            break
        if block.is_held():
            _blocks.append(block)
        elif block.fits(size_bytes):
            return _lend(block, shape, dtype)
        del block
    return _lend(_Block(size_bytes), shape, dtype)


def _lend(block: _Block, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    tensor = block.tensor(shape, dtype)
    block.loan = weakref.ref(tensor, _take_back)
    _blocks.append(block)
    return tensor


def _take_back(loan: "weakref.ref[Tensor]") -> None:
    for block in list(_blocks):
        if block.loan is loan and not block.is_worth_keeping():
            with contextlib.suppress(ValueError):  # another thread took it out
                _blocks.remove(block)

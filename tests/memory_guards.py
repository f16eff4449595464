"""Arrays that lie against pages which may not be touched."""

import contextlib
import ctypes
import math
import mmap
import sys

import numpy as np
import pytest

from visionops._core import views

needs_mprotect = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
needs_overcommit = pytest.mark.skipif(sys.platform != "linux", reason="needs memory that is free until it is touched")
at_either_end = pytest.mark.parametrize("at_end", [False, True], ids=["start", "end"])


def guarded(array, at_end):
    """A copy that lies flush against a page which may not be touched."""
    page = mmap.PAGESIZE
    size = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for offset in (0, page + size):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), ctypes.c_size_t(page), 0) == 0
    start = page + (size - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def untouched_zeros(shape, dtype):
    """An array that may be larger than the machine's memory, if little of it is used."""
    no_reserve = 0x4000  # Linux's MAP_NORESERVE
    memory = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE | no_reserve)
    return np.frombuffer(memory, dtype).reshape(shape)


@contextlib.contextmanager
def guarded_outputs(at_end):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(views, "new_array", lambda shape, dtype: guarded(np.empty(shape, dtype), at_end))
        yield

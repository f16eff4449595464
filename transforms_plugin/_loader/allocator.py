"""Has glibc keep a worker's freed memory for its next samples, instead of giving it back and faulting it in again."""

import ctypes
import os
import platform

OP = "allocator"
LARGEST_KEPT_BLOCK = 2**25  # bytes, and the most that glibc allows. A larger block is mapped anew each time.
MOST_KEPT = 2**29  # free bytes at the top of the heap

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_SETTINGS = ("trim_threshold", "mmap_threshold", "top_pad", "mmap_max")  # those that ours would undo or disturb


def _address(function: object) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value  # type: ignore[arg-type]


def problem() -> str | None:
    """Say why the allocator is to be left alone, if it is. This changes nothing."""
    if platform.libc_ver()[0] != "glibc":
        return "not glibc"
    # This is what torch calls. `malloc` would not tell, since Debian's Python has a stub of that name for glibc's.
    if _address(ctypes.CDLL(None).posix_memalign) != _address(ctypes.CDLL("libc.so.6").posix_memalign):
        return "another malloc is loaded"
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    for setting in _SETTINGS:
        if f"MALLOC_{setting.upper()}_" in os.environ or f"glibc.malloc.{setting}" in tunables:
            return f"the environment sets {setting}"
    return None


def keep_freed_memory() -> str | None:
    """Change glibc's settings for the rest of this process's life, or say why not."""
    reason = problem()
    if reason is not None:
        return reason
    mallopt = ctypes.CDLL(None).mallopt
    # In this order, since setting either one stops glibc from raising the first by itself.
    if not mallopt(_M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK) or not mallopt(_M_TRIM_THRESHOLD, MOST_KEPT):
        return "glibc refuses the settings"
    return None


def give_back() -> None:
    """Return the free memory to the system."""
    ctypes.CDLL(None).malloc_trim(0)

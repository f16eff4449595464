"""The CPU time that Linux's control groups allow this process, as a container's limit does."""

import functools
import math
import os
import sys


def _words(path: str) -> list[str]:
    try:
        with open(path, errors="replace") as file:
            return file.read().split()
    except OSError:
        return []


def read_quota(membership: str, root: str) -> int:
    """In cores, rounded up. A group's ancestors bind it too, and a container sees its own group at the root."""
    cores = sys.maxsize
    for entry in _words(membership):
        controllers, _, group = entry.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        folder, names = ("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]) if controllers else ("", ["cpu.max"])
        parts = group.split("/")
        for depth in range(len(parts)):
            words = [word for name in names for word in _words(os.path.join(root, folder, *parts[: depth + 1], name))]
            if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):  # no limit is "max" or -1
                cores = min(cores, math.ceil(int(words[0]) / int(words[1])))
    return cores


@functools.cache
def cpu_quota() -> int:
    return read_quota("/proc/self/cgroup", "/sys/fs/cgroup")

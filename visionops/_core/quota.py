"""The CPU time that Linux's control groups allow this process, as a container's limit does."""

import functools
import math
import os
import re
import sys
from collections.abc import Iterator

# By the type of the file system, the files that hold a group's quota and its period.
_LIMIT_FILES = {"cgroup": ["cpu.cfs_quota_us", "cpu.cfs_period_us"], "cgroup2": ["cpu.max"]}


def _text(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _own_groups(membership: str) -> dict[str, str]:
    """Return the process's group in each version that may limit the CPU, from lines of `number:controllers:group`."""
    groups = {}
    for line in membership.splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers:
            groups["cgroup2"] = group
        elif "cpu" in controllers.split(","):
            groups["cgroup"] = group
    return groups


def _unescaped(path: str) -> str:
    """Decode a path from the table of mounts, where a space is a backslash and three octal digits."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _mounts(table: str) -> Iterator[tuple[str, str, str]]:
    """List each mount that may hold CPU limits: its type, the group at its top, and its folder."""
    for line in table.splitlines():
        place, _, system = line.partition(" - ")
        fields, details = place.split(), system.split()
        if len(fields) < 5 or len(details) < 2:
            continue
        kind, options = details[0], details[-1].split(",")
        if kind == "cgroup2" or (kind == "cgroup" and "cpu" in options):
            yield kind, _unescaped(fields[3]), _unescaped(fields[4])


def _visible_folders(group: str, top: str, folder: str) -> Iterator[str]:
    """Return the folders of a group and of its ancestors, as far up as a mount shows them."""
    yield folder
    prefix = top.rstrip("/") + "/"
    if group.startswith(prefix):
        for name in group.removeprefix(prefix).split("/"):
            folder = os.path.join(folder, name)
            yield folder


def read_quota(membership_file: str, mounts_file: str) -> int:
    """Return the least limit on the process's group or on an ancestor, in cores, rounded up."""
    groups, cores = _own_groups(_text(membership_file)), sys.maxsize
    for kind, top, mount_point in _mounts(_text(mounts_file)):
        if kind not in groups:
            continue
        for folder in _visible_folders(groups[kind], top, mount_point):
            words = [word for name in _LIMIT_FILES[kind] for word in _text(os.path.join(folder, name)).split()]
            if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):  # no limit is "max" or -1
                cores = min(cores, math.ceil(int(words[0]) / int(words[1])))
    return cores


@functools.cache
def cpu_quota() -> int:
    return read_quota("/proc/self/cgroup", "/proc/self/mountinfo")

"""The process's switches and counters."""

import os
import sys
import threading
from collections import defaultdict
from typing import TypedDict


class OpStats(TypedDict):
    fast: int
    fallback: dict[str, int]


class _Thread(threading.local):
    is_checking = False


def switch_is_on(name: str) -> bool:
    return os.environ.get(name, "").strip().lower() not in ("", "0", "false", "no", "off")


enabled = False
exact = True
skipped: frozenset[str] = frozenset()
thread = _Thread()

_counts: defaultdict[tuple[str, str | None], int] = defaultdict(int)
_logged: set[tuple[str, str | None]] = set()


def record(op: str, fallback_reason: str | None = None) -> None:
    key = (op, fallback_reason)
    _counts[key] += 1  # no call and no loop, so no other thread comes between
    if key not in _logged:
        _logged.add(key)
        if switch_is_on("VISIONOPS_VERBOSE"):
            path = "fast path" if fallback_reason is None else f"left to its library ({fallback_reason})"
            sys.stderr.write(f"visionops[{os.getpid()}]: {op}: {path}\n")


def stats(*, reset: bool = False) -> dict[str, OpStats]:
    """This process's calls: `{op: {"fast": count, "fallback": {reason: count}}}`.

    DataLoader workers count their own; `VISIONOPS_VERBOSE=1` shows what they do.
    """
    counts = {key: _counts.pop(key, 0) for key in list(_counts)} if reset else _counts.copy()
    result: dict[str, OpStats] = {}
    for (op, reason), count in counts.items():
        entry = result.setdefault(op, {"fast": 0, "fallback": {}})
        if reason is None:
            entry["fast"] = count
        else:
            entry["fallback"][reason] = count
    return result


def _start_afresh() -> None:
    _counts.clear()
    _logged.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)

"""Counts each op's fast calls and fallbacks."""

import os
import sys
from collections.abc import Callable
from typing import TypedDict

from _transforms_plugin_startup.counts import Key, ancestors, own, totals

from .._state import switch_is_on


class OpStats(TypedDict):
    fast: int
    fallback: dict[str, int]


listeners: list[Callable[[str, str | None], None]] = []  # each is told of every call that is counted
_logged: set[Key] = set()


def record(op: str, reason: str | None = None) -> None:
    """Count a call of `op`: a fast one, or one that was left to its library for this reason."""
    key = (op, reason)
    own[key] += 1  # no call and no loop, so no other thread comes between
    for table in ancestors:
        table.tally().add(key)
    for listener in listeners:
        listener(op, reason)
    if key not in _logged:
        _logged.add(key)
        if switch_is_on("VISIONOPS_VERBOSE"):
            path = "fast path" if reason is None else f"left to its library ({reason})"
            sys.stderr.write(f"visionops[{os.getpid()}]: {op}: {path}\n")


def stats(*, reset: bool = False, workers: bool = False) -> dict[str, OpStats]:
    """Return this process's calls: `{op: {"fast": count, "fallback": {reason: count}}}`.

    `workers=True` adds those of its descendants, running or ended. `reset=True` starts both counts again.
    """
    result: dict[str, OpStats] = {}
    for (op, reason), count in totals(reset=reset, workers=workers).items():
        entry = result.setdefault(op, {"fast": 0, "fallback": {}})
        if reason is None:
            entry["fast"] = count
        else:
            entry["fallback"][reason] = count
    return result


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_logged.clear)

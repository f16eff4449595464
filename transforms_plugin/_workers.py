"""Starts spawned and forkserver children in their parent's state. Forked ones have it already.

multiprocessing copies the current process's `_config` into each new Process, and pickles it with the Process.
The child unpickles it after importing the main module, so the parent's state wins over anything set there.
"""

import multiprocessing
from typing import Any

from . import _counters, _state
from ._patching import patch, unpatch


class _StateCarrier:
    def __reduce__(self) -> tuple[Any, ...]:
        return _adopt, (_state.enabled, _state.exact, sorted(_state.skipped), _counters.tables_for_child())


def _adopt(enabled: bool, exact: bool, skip: list[str], tables: list[Any]) -> _StateCarrier:
    _counters.report_to(tables)
    if enabled:
        patch(exact=exact, skip=skip)
    else:
        unpatch()
    return _StateCarrier()  # for this child's own children


def pass_state_to_children() -> None:
    multiprocessing.current_process()._config["transforms_plugin"] = _StateCarrier()  # type: ignore[attr-defined]

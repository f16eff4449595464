"""Starts spawned and forkserver children in their parent's state. Forked ones have it already.

multiprocessing copies the current process's `_config` into each new Process, and pickles it with the Process.
The child unpickles it after importing the main module, so the parent's state wins over anything set there.
A child that has not imported torch by then only keeps the state, for when it does and for its own children.
"""

import multiprocessing
from collections.abc import Callable
from typing import Any, NamedTuple

from . import counts, hook


class Settings(NamedTuple):
    enabled: bool = True
    exact: bool = True
    skip: tuple[str, ...] = ()


class _Plugin(NamedTuple):
    read: Callable[[], Settings]
    apply: Callable[[Settings], None]


_inherited = Settings()
_plugin: _Plugin | None = None  # once it is imported


class _Carrier:
    def __reduce__(self) -> tuple[Any, ...]:
        settings = _inherited if _plugin is None else _plugin.read()
        # Only while multiprocessing pickles a new process can descriptors be sent.
        is_spawning = multiprocessing.context.get_spawning_popen() is not None
        return _adopt, (settings, counts.tables_for_child() if is_spawning else [])


def _adopt(settings: Settings, tables: list[counts.Table]) -> _Carrier:
    global _inherited
    _inherited = settings
    counts.report_to(tables)
    if _plugin is not None:
        _plugin.apply(settings)
    elif settings.enabled:
        hook.arm()
    else:
        hook.disarm()
    return _Carrier()  # for this child's own children


def pass_to_children() -> None:
    """Have every child that multiprocessing starts from now on adopt this process's state."""
    multiprocessing.current_process()._config["transforms_plugin"] = _Carrier()  # type: ignore[attr-defined]


def start_plugin(read: Callable[[], Settings], apply: Callable[[Settings], None]) -> None:
    """Give the plugin its first settings, as it is imported. `read` and `apply` get and set them."""
    global _plugin
    hook.disarm()
    apply(_inherited)
    _plugin = _Plugin(read, apply)
    pass_to_children()

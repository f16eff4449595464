"""Reads and sets the state that a spawned or forkserver child takes from its parent."""

from _transforms_plugin_startup import inheritance
from _transforms_plugin_startup.inheritance import Settings

from . import _state
from ._patching import patch, unpatch


def _read() -> Settings:
    return Settings(_state.enabled, _state.exact, tuple(sorted(_state.skipped)))


def _apply(settings: Settings) -> None:
    if settings.enabled:
        patch(exact=settings.exact, skip=settings.skip)
    else:
        unpatch()


def start() -> None:
    """Patch as this process's parent did, or else with the defaults, and have its children follow."""
    inheritance.start_plugin(_read, _apply)

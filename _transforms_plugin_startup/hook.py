"""Imports the plugin as soon as the program's own import of torch or torchvision has finished."""

import importlib
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_WATCHED = ("torch", "torchvision")


class _Finder:
    """Stands first on `sys.meta_path`. It lets the other finders find a watched package, and wraps their loader."""

    def __init__(self) -> None:
        self.is_armed = False
        self.under_way: set[str] = set()  # torchvision imports torch, and must finish too

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _WATCHED or not self.is_armed:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for a package's own loader, until the package is run."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        _finder.under_way.add(module.__name__)
        try:
            self._loader.exec_module(module)
        finally:
            _finder.under_way.discard(module.__name__)
        if _finder.is_armed and not _finder.under_way:
            _import_plugin()


_finder = _Finder()


def _import_plugin() -> None:
    """Import the plugin. The program did not ask for it, so a failure must not be an error of the program's."""
    disarm()
    try:
        importlib.import_module("transforms_plugin")
    except (ImportError, ValueError) as error:  # no torchvision, or a bad VISIONOPS_SKIP
        warnings.warn(f"transforms_plugin is off in this process: {error}", RuntimeWarning, stacklevel=2)


def arm() -> None:
    """Import the plugin when torch has been imported, which may be now."""
    if "torch" in sys.modules:
        _import_plugin()
        return
    _finder.is_armed = True
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def disarm() -> None:
    """Stop waiting for torch. The finder stays in its list, which another thread may be going through."""
    _finder.is_armed = False

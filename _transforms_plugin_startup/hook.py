"""Acts as soon as the program's own import of a package has finished. After torch, it imports the plugin."""

import importlib
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_TORCH_PACKAGES = ("torch", "torchvision")


class _Finder:
    """Stands first on `sys.meta_path`. It lets the other finders find a watched package, and wraps their loader."""

    def __init__(self) -> None:
        self.callbacks: dict[str, list[Callable[[], None]]] = {}  # by the name of a package
        self.under_way: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not self.callbacks.get(name) or name in self.under_way:  # cv2 imports its compiled part by its own name
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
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
        name = module.__name__
        module.__loader__ = module.__spec__.loader = self._loader
        _finder.under_way.add(name)
        try:
            self._loader.exec_module(module)
        finally:
            _finder.under_way.discard(name)
        for callback in list(_finder.callbacks[name]):
            callback()


_finder = _Finder()


def watch(package: str, callback: Callable[[], None]) -> None:
    """Call back when a package's import has finished."""
    callbacks = _finder.callbacks.setdefault(package, [])
    if callback not in callbacks:
        callbacks.append(callback)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def unwatch(package: str, callback: Callable[[], None]) -> None:
    """Undo `watch`. The finder stays in its list, which another thread may be going through."""
    if callback in _finder.callbacks.get(package, ()):
        _finder.callbacks[package].remove(callback)


def _follow_torch() -> None:
    if _finder.under_way.isdisjoint(_TORCH_PACKAGES):  # torchvision imports torch, and must finish too
        _import_plugin()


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
    for package in _TORCH_PACKAGES:
        watch(package, _follow_torch)


def disarm() -> None:
    """Stop waiting for torch."""
    for package in _TORCH_PACKAGES:
        unwatch(package, _follow_torch)

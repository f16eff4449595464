"""Turns the plugin on and off."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

import torchvision

from . import _state

if TYPE_CHECKING:
    from ._targets import Patch

_applied: "list[Patch]" = []
_warned = False


def patch(*, exact: bool = True) -> None:
    """Route torchvision through visionops. Importing the plugin calls this; calling it again only sets `exact`.

    With `exact=False`, results come from visionops' own arithmetic, which differs where torchvision's is flawed.
    """
    if _state.switch_is_on("VISIONOPS_DISABLE"):
        return
    if not _applied:
        _apply_all()
    _state.exact = bool(exact)
    _state.enabled = bool(_applied)


def _apply_all() -> None:
    global _warned
    try:
        from ._targets import find_patches  # imported here, since it relies on private names

        for each in find_patches():
            each.apply()
            _applied.append(each)
    except (AttributeError, ImportError, RuntimeError, TypeError) as error:
        unpatch()
        if not _warned:
            _warned = True
            warnings.warn(
                f"transforms_plugin does not recognise the internals of torchvision {torchvision.__version__} "
                f"({error}), so torchvision runs its own code",
                RuntimeWarning,
                stacklevel=3,
            )


def unpatch() -> None:
    """Restore everything that `patch` changed."""
    _state.enabled = False
    while _applied:
        _applied.pop().revert()


def is_patched() -> bool:
    """Whether calls made now reach visionops."""
    return _state.enabled


@contextlib.contextmanager
def disabled() -> Iterator[None]:
    """Run a block on torchvision's own code. This acts on the whole process, and on workers started inside it."""
    was_enabled, _state.enabled = _state.enabled, False
    try:
        yield
    finally:
        # Never back to False: blocks in two threads may overlap, and the first to end restores.
        _state.enabled = (was_enabled or _state.enabled) and bool(_applied)


def describe() -> str:
    """How closely patched warps match stock on this machine."""
    from ._probe import finding

    order, identical = finding()
    if not identical:
        return "within rounding of stock"
    return "identical to stock" + ("" if order.kernels is None else " (on the portable kernels, as torch is unfused)")

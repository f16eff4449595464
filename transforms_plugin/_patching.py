"""Turns the plugin on and off."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from visionops import _kernels

from . import _pillow, _state, _torchvision
from ._dispatcher import patch_kernel
from ._functions import patch_function
from ._guard import Fallback, check_modes
from ._targets import Target

TARGETS = _torchvision.TARGETS + _pillow.TARGETS

_is_applied = False


def _names(target: Target, op: str) -> set[str]:
    """Any of which skips this op of the target's."""
    return {op, op.removesuffix("_backward"), *["pillow"] * (target.library == "Pillow")}


def _skipped(given: Iterable[str], source: str) -> set[str]:
    names = list(given.split(",") if isinstance(given, str) else given)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{source} must hold the names of ops, not {given!r}")
    skipped = {name.strip().lower() for name in names} - {""}
    known = {name for target in TARGETS for op in target.ops for name in _names(target, op)}
    if unknown := skipped - known:
        raise ValueError(f"{source} names {', '.join(sorted(unknown))}, but the ops are: {', '.join(sorted(known))}")
    return skipped


def patch(*, exact: bool = True, skip: Iterable[str] = ()) -> None:
    """Route torchvision and Pillow through visionops. Importing calls this; calling it again sets both options.

    With `exact=False`, results come from visionops' own arithmetic, which differs where torchvision's is flawed.
    `skip` names ops to leave alone, as `stats()` names them, or "pillow" for all PIL images. VISIONOPS_SKIP adds to it.
    """
    global _is_applied
    if _state.switch_is_on("VISIONOPS_DISABLE"):
        return
    skipped = _skipped(skip, "skip") | _skipped(os.environ.get("VISIONOPS_SKIP", ""), "VISIONOPS_SKIP")
    _state.exact, _state.skipped = bool(exact), frozenset(skipped)
    _state.enabled = _is_applied = True
    for target in TARGETS:
        if all(_names(target, op) & skipped for op in target.ops):
            _revert(target)
        elif target.undo is None:
            _apply(target)


def _apply(target: Target) -> None:
    target.forget()
    if target.needs_vectors and _kernels.active.name == "portable" and _state.spares_slower:
        target.problem = "the portable kernels would not be faster"
        return
    if target.is_possible is not None and not target.is_possible():
        target.problem = "its images are not laid out as we know them"
        return
    try:
        target.undo = patch_kernel(target) if "::" in target.place else patch_function(target)
    except (AttributeError, ImportError, RuntimeError, TypeError, ValueError) as error:
        if target.is_counted:  # the others only spare some time
            target.give_up(f"its internals are not the ones we know ({error})")


def _revert(target: Target) -> None:
    if target.undo is not None:
        target.undo()
        target.undo = None


def unpatch() -> None:
    """Restore everything that `patch` changed."""
    global _is_applied
    _state.enabled = _is_applied = False
    for target in TARGETS:
        _revert(target)


def is_patched() -> bool:
    """Whether calls made now reach visionops."""
    return _state.enabled


@contextlib.contextmanager
def disabled() -> Iterator[None]:
    """Run a block on the libraries' own code. This acts on the whole process, and on workers started inside it."""
    was_enabled, _state.enabled = _state.enabled, False
    try:
        yield
    finally:
        # Never back to False: blocks in two threads may overlap, and the first to end restores.
        _state.enabled = (was_enabled or _state.enabled) and _is_applied


def verdicts() -> dict[str, str | None]:
    """Checks every op now. For each: None if it is identical, or else why some of it is left to its library."""
    found: dict[str, str | None] = {}
    for target in TARGETS:
        for op in target.ops if target.is_counted and target.checks is not None else ():
            reason = "skipped" if _names(target, op) & _state.skipped else _problem(target)
            found[op] = found.get(op) or (reason and f"left to {target.library}: {reason}")
    return found


def _problem(target: Target) -> str | None:
    try:
        if "::" not in target.place and target.sees_tensors:
            check_modes()
        target.variant()
    except Fallback as fallback:
        return fallback.reason
    return None

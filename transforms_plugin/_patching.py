"""Turns the plugin on and off."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from visionops import _kernels

from . import _fusing, _loader, _opencv, _pillow, _state, _torch, _torchvision
from ._shared.guard import check_modes
from ._shared.places import Function, Place
from ._shared.plans import Decline
from ._shared.targets import Target, choosing_among

TARGETS: list[Target] = [*_torchvision.TARGETS, *_torch.TARGETS, *_pillow.TARGETS, *_fusing.TARGETS, *_opencv.TARGETS]
_PLACES: dict[Place, list[Target]] = {}
for _target in TARGETS:
    _PLACES.setdefault(_target.place, []).append(_target)

_is_applied = False


def _names(target: Target) -> set[str]:
    """Return the names that skip a target."""
    names = {target.op, target.op.removesuffix("_backward")}
    if target.library.name in ("Pillow", "OpenCV"):
        names.add(target.library.name.lower())
    return names


def _skipped(given: Iterable[str], source: str) -> set[str]:
    """Check the names of ops to skip. `source` says where they came from."""
    names = list(given.split(",") if isinstance(given, str) else given)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{source} must hold the names of ops, not {given!r}")
    skipped = {name.strip().lower() for name in names} - {""}
    known = {name for target in TARGETS for name in _names(target)}
    known |= set(_loader.OPS)
    if unknown := skipped - known:
        raise ValueError(f"{source} names {', '.join(sorted(unknown))}, but the ops are: {', '.join(sorted(known))}")
    return skipped


def patch(*, exact: bool = True, skip: Iterable[str] = ()) -> None:
    """Patch torchvision, Pillow, OpenCV and DataLoader workers. Importing calls this; a later call sets both options.

    With `exact=False`, results come from visionops' own arithmetic, without torchvision's conventions.
    `skip` names ops to leave alone, as `stats()` names them, or "pillow" or "opencv" for all of that library.
    VISIONOPS_SKIP adds to it.
    """
    global _is_applied
    if _state.switch_is_on("VISIONOPS_DISABLE"):
        return
    skipped = _skipped(skip, "skip") | _skipped(os.environ.get("VISIONOPS_SKIP", ""), "VISIONOPS_SKIP")
    _state.exact, _state.skipped = bool(exact), frozenset(skipped)
    _state.enabled = _is_applied = True
    for target in TARGETS:
        target.is_skipped = bool(_names(target) & skipped)
    for place, targets in _PLACES.items():
        if all(target.is_skipped for target in targets):
            place.unpatch()
        elif not place.is_patched:
            _apply(place, targets)
    _loader.apply()


def _apply(place: Place, targets: list[Target]) -> None:
    """Patch one place. Where that cannot be done, leave its ops to their library."""
    attempt = choosing_among(targets)
    problem, details = _problem_with_library(targets[0]), None
    if problem is None:
        try:
            place.patch(attempt)
        except (AttributeError, ImportError, RuntimeError, TypeError, ValueError) as error:
            problem, details = "its internals are not the ones we know", str(error)
    for target in targets:
        target.forget()
        if problem is not None:  # only the loss of an op itself needs a warning
            target.give_up(problem, details if target.is_the_op else None)


def _problem_with_library(target: Target) -> str | None:
    if target.library.needs_vectors and _kernels.active.name == "portable" and _state.spares_slower:
        return "the portable kernels would not be faster"
    return target.library.find_problem()


def unpatch() -> None:
    """Restore everything that `patch` changed."""
    global _is_applied
    _state.enabled = _is_applied = False
    for place in _PLACES:
        place.unpatch()
    _loader.revert()


def is_patched() -> bool:
    """Tell whether calls made now reach visionops."""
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
    """Check every op now. Each gets None if it is identical, or else why some of it is left to its library."""
    found: dict[str, str | None] = {}
    for target in TARGETS:
        if target.checks is None or target.place.is_absent:
            continue
        problem = _problem(target)
        if target.is_the_op and found.get(target.op) is None:
            found[target.op] = None if problem is None else f"left to {target.library.name}: {problem}"
    return found | _loader.verdicts()


def _problem(target: Target) -> str | None:
    is_guarded = isinstance(target.place, Function) and target.place.sees_tensors
    variant = (check_modes() if is_guarded else None) or target.variant()
    return variant.reason if isinstance(variant, Decline) else None

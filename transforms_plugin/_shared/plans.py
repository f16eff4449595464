"""What an adapter's `plan` may return in place of a plan, and the tests that many plans share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .. import _state


@dataclass(slots=True)
class Decline:
    """Leaves a call to its library."""

    reason: str  # as stats() shows it. If an argument is the cause, it names that argument.
    instead: Callable[[], object] | None = None  # makes the library's call in a way that avoids one of its faults


@dataclass(slots=True)
class Answer:
    """A result that needs no computing, such as the input itself."""

    result: object


# For a call that the library already does about as quickly as we could. stats() does not count it.
NOT_WORTH_IT = Decline("nothing to gain")


def applies_floors() -> bool:
    """Tell whether calls that we would not speed up stay with the library. In self-checks and some tests, none does."""
    return _state.spares_slower and not _state.thread.is_checking


def is_below(size: int, floor: int) -> bool:
    """Tell whether a call is too small to repay our Python."""
    return size < floor and applies_floors()


def is_above(size: int, ceiling: int) -> bool:
    """Tell whether a call has so many channels or images that the library is quicker."""
    return size > ceiling and applies_floors()


def real(value: object, limit: float = 1e6) -> float | None:
    """Return a number of Python's or NumPy's as a float. Anything else gives None, as do NaN and what is too large."""
    if isinstance(value, (float, int, np.floating, np.integer)) and -limit < value < limit:
        return float(value)
    return None


def unusual(argument: str) -> Decline:
    """Decline an argument that the library refuses, or reads in some way of its own."""
    return Decline(f"unusual {argument}")

"""What an adapter's `plan` returns, and the tests that many plans share."""

from dataclasses import dataclass

import numpy as np

from visionops._core.views import View

from .layouts import Layout


@dataclass(slots=True)
class ImagePlan:
    """What every plan of an op on an image tensor says. Each op adds its own numbers."""

    image: View  # [..., C, H, W]
    result: Layout  # the shape, dtype and strides that stock's result would have


@dataclass(slots=True)
class Decline:
    """Leaves a call to its library."""

    reason: str  # as stats() shows it. If an argument is the cause, it names that argument.
    is_counted: bool = True


@dataclass(slots=True)
class Answer:
    """A result that needs no computing, such as the input itself."""

    result: object


NO_GAIN = Decline("nothing to gain", is_counted=False)  # the library already does the call as quickly as we could


def real(value: object, limit: float = 1e6) -> float | None:
    """Return a number of Python's or NumPy's as a float. Anything else gives None, as do NaN and what is too large."""
    if isinstance(value, (float, int, np.floating, np.integer)) and -limit < value < limit:
        return float(value)
    return None


def unusual(argument: str) -> Decline:
    """Decline an argument that the library refuses, or reads in some way of its own."""
    return Decline(f"unusual {argument}")

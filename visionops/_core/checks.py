"""Checks of plain arguments. Every error names the argument."""

import operator
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from .admission import is_tensor, readable
from .types import Size

Option = TypeVar("Option")


def integer(value: object, name: str, low: int, high: int) -> int:
    try:
        whole = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not low <= whole <= high:
        raise ValueError(f"{name} must be between {low} and {high}, not {whole}")
    return whole


def size_pair(value: object, name: str, high: int) -> Size:
    """Return (height, width), from a pair or from one integer for both."""
    if type(value) is int and 1 <= value <= high:
        return value, value
    try:
        sides = (value, value) if isinstance(value, (int, np.integer)) else tuple(value)  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"{name} must be an integer or (height, width), not {value!r}") from None
    if len(sides) != 2:
        raise ValueError(f"{name} must be an integer or (height, width), not {value!r}")
    return integer(sides[0], name, 1, high), integer(sides[1], name, 1, high)


def numbers(value: object, name: str) -> np.ndarray:
    """Return any nest of real numbers, arrays and tensors, as an array."""
    if is_tensor(value):
        return readable(value, name).numpy()
    if isinstance(value, (list, tuple)):
        value = [item if isinstance(item, (int, float)) else numbers(item, name) for item in value]
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers of at most 64 bits, not {value!r}")
    return array


def finite_numbers(value: object, name: str) -> np.ndarray:
    array = numbers(value, name).astype(np.float64)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds NaN or infinity")
    return array


def finite_number(value: object, name: str) -> float:
    if (type(value) is float or type(value) is int) and abs(value) < 1e300:
        return float(value)
    array = finite_numbers(value, name)
    if array.size != 1:
        raise ValueError(f"{name} must be one number, not {array.size}")
    return float(array.item())


def choice(value: object, name: str, choices: Mapping[str, Option]) -> Option:
    """Look up a string in any letter case, or an enum member whose value is one."""
    key = value if type(value) is str else getattr(value, "value", value)
    if isinstance(key, str) and key.lower() in choices:
        return choices[key.lower()]
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
